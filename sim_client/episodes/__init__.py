"""The truth about a stretch of slots on many links, settled before anyone decides.

Every contender meets the same channel and the same luck. An episode answers two questions: what
comes back from these arms, and what were they worth? A long run is a series of episodes.
"""
