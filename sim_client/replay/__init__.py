"""A measured log as a scenario: what was measured sets the channel, and the rest is modelled.

One link would need a round trip for every transmission. So a long log is cut into segments that
run side by side as links of their own, each after an unscored warm-up on the slots before it.
"""
