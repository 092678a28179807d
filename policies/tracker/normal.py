"""Elementary functions and the normal distribution for Lanes, good to about one part in 10,000."""

import math

from linkpilot.policies.jit import inlined
from linkpilot.policies.tracker.lanes import (
    Lanes,
    exponent,
    if_positive,
    power_of_two,
    rounded,
    sqrt,
    within,
)

_LOG2_E = 1 / math.log(2)
_DENSITY_AT_ZERO = 1 / math.sqrt(2 * math.pi)
# Products of results must stay clear of subnormal numbers, which some processors are slow at.
_EXPONENT_RANGE = 40.0


@inlined
def exp(x: Lanes) -> Lanes:
    """Saturates at 2 ** ±40."""
    binary = within(x * _LOG2_E, _EXPONENT_RANGE)
    whole = rounded(binary)
    part = binary - whole
    square = part * part
    series = 1 + 0.69312798 * part + square * (0.24023682 + 0.05587096 * part + 0.00959018 * square)
    return power_of_two(whole) * series


@inlined
def log(x: Lanes) -> Lanes:
    whole = exponent(x * math.sqrt(2))
    near_one = x * power_of_two(-whole)
    ratio = (near_one - 1) / (near_one + 1)
    square = ratio * ratio
    return whole / _LOG2_E + ratio * (2 + square * (2 / 3 + 0.4 * square))


@inlined
def sine_and_cosine(angle: Lanes) -> tuple[Lanes, Lanes]:
    quarter = (angle - 2 * math.pi * rounded(angle * (0.5 / math.pi))) * 0.25
    square = quarter * quarter
    sine = quarter * (1 - square * (1 / 6 - square * (1 / 120 - square / 5040)))
    cosine = 1 - square * (1 / 2 - square * (1 / 24 - square / 720))
    sine, cosine = 2 * sine * cosine, 1 - 2 * sine * sine
    return 2 * sine * cosine, 1 - 2 * sine * sine


@inlined
def tail_and_density(z: Lanes) -> tuple[Lanes, Lanes]:
    """Φ(−|z|) and φ(z)."""
    density = _DENSITY_AT_ZERO * exp(-0.5 * z * z)
    t = 3 / (3 + abs(z))
    square = t * t
    upper = 0.27974592 + 0.22458283 * t + square * (0.21620701 - 0.13828267 * t)
    mills_ratio = t * (0.33291209 + 0.33814877 * t + square * upper)
    return density * mills_ratio, density


@inlined
def cdf(z: Lanes) -> Lanes:
    tail, _ = tail_and_density(z)
    return if_positive(z, 1 - tail, tail)


@inlined
def rough_quantile(chance: Lanes) -> Lanes:
    """The inverse of Φ, to within 0.06 for chances from 0.0001 to 0.9999."""
    logit = log(chance / (1 - chance))
    return logit / sqrt(2.3 + 0.39 * abs(logit))
