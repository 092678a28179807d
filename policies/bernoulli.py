"""Confidence bounds on the chance of an ACK."""

import math

from linkpilot.policies.jit import kernel

_TOLERANCE = 1e-4  # of the interval's width; Newton's next step would be its square


@kernel
def kl(seen: float, truth: float) -> float:
    """The divergence of Bernoulli(seen) from Bernoulli(truth), in nats."""
    hits = seen * math.log(seen / truth) if seen > 0 else 0.0
    misses = (1 - seen) * math.log((1 - seen) / (1 - truth)) if seen < 1 else 0.0
    return hits + misses


@kernel
def kl_upper(seen: float, radius: float) -> float:
    """The largest u with kl(seen, u) <= radius."""
    if seen >= 1 or radius <= 0:
        return seen
    if seen <= 0:
        return -math.expm1(-radius)
    # Three upper bounds. kl is convex in u, so Newton descends from the least and never overshoots.
    upper = min(
        seen + radius + math.sqrt(radius * (radius + 2 * seen)),
        seen + math.sqrt(2 * radius * (1 - seen)),
        1 - (1 - seen) * math.exp((seen * math.log(seen) - radius) / (1 - seen)),
    )
    while seen < upper < 1:
        step = (kl(seen, upper) - radius) * upper * (1 - upper) / (upper - seen)
        upper -= step
        if not step > _TOLERANCE * (upper - seen):
            break
    return upper


@kernel
def kl_lower(seen: float, radius: float) -> float:
    """The least u with kl(seen, u) <= radius."""
    return 1 - kl_upper(1 - seen, radius)


@kernel
def anytime_radius(count: float, miss_chance: float) -> float:
    """A radius that holds at every count at once, except with this chance.

    It is the regret of the best mixture over a two-asset portfolio, plus Ville's inequality.
    """
    return (math.log(2 / miss_chance) + 0.5 * math.log1p(count)) / count
