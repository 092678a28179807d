"""The tracker for many beams: one serves, and the rest are watched.

The one-beam tracker picks the rate on the serving beam. Every beam also has a coarse `belief`
about its SNR, which `drift` lets fade towards where a user's paths are likely to go next.
`choosing` serves the beam that is worth most, and probes another when news of it is worth a slot.
"""
