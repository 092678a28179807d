"""Mean + CVaR of a discrete distribution, and its least and greatest values over a KL ball."""

import math

from linkpilot.policies.bernoulli import kl
from linkpilot.policies.interface import Floats
from linkpilot.policies.jit import borrowing, kernel
from linkpilot.policies.klinf.dual import (
    GREATEST,
    LEAST,
    Ball,
    Objective,
    Support,
    extreme_at,
    least_mean,
    penalised,
)

_GOLDEN = (math.sqrt(5) - 1) / 2
# Beyond this many atoms, neighbouring quantiles are skipped, and the bound is widened to match.
_MOST_ENUMERATED = 4096
_WIDENING = 0.01


@borrowing
def quantile_index(weights: Floats, level: float) -> int:
    """Which atom is the value at risk."""
    above = 0.0
    for index in range(len(weights) - 1, 0, -1):
        above += weights[index]
        if above > 1 - level:
            return index
    return 0


@borrowing
def mean_plus_cvar(objective: Objective, atoms: Floats, weights: Floats) -> float:
    _, _, level = objective
    z, total = atoms[quantile_index(weights, level)], 0.0
    for index, atom in enumerate(atoms):
        total += weights[index] * penalised(objective, z, atom)
    return total


@kernel
def published_radius(count: float, nats: float) -> float:
    """The paper's threshold over the count, for a lower bound that misses with chance e^−nats."""
    return (nats + 2 * math.log1p(count) + 1) / count


@borrowing
def misses_class(ball: Ball, power: float) -> bool:
    """Whether every distribution in the ball has E|X|^P > 1."""
    atoms, weights, radius, heights = ball
    for index, atom in enumerate(atoms):
        heights[index] = math.pow(abs(atom), power)
    return not least_mean(heights, weights, radius)[0] <= 1


@borrowing
def least(objective: Objective, ball: Ball, support: Support) -> float:
    """The index. The ball must meet the class.

    The best z is an atom, or the point that spare mass moves to. Over z there can be several local
    minima, so every candidate is tried that the ball could make the π-quantile, unless one above
    rules it out: the bound falls no faster than α₂ as z does.
    """
    atoms, weights, radius, _ = ball
    edge, power = support
    _, cvar_weight, level = objective
    tail = 1 - level
    # Only where a moment bound pulls negative losses in can the quantile rise.
    first = len(atoms) - 1 if atoms[0] < 0 < power else quantile_index(weights, level)
    best = last = extreme_at(atoms[first], LEAST, objective, ball, support, math.inf)
    if cvar_weight == 0:
        return best
    lowest = -math.pow(level, -1 / power) if power > 0 else edge
    if power > 0 and atoms[first] < 0:
        best = min(best, _least_between(atoms[first], 0.0, LEAST, objective, ball, support))
    plain = mean_plus_cvar(objective, atoms, weights) if len(atoms) > _MOST_ENUMERATED else best
    last_z, above, slack = atoms[first], 0.0, 0.0
    for weight in weights[first + 1 :]:
        above += weight
    for index in range(first - 1, -2, -1):
        above += weights[index + 1]
        if above > tail and kl(min(above, 1.0), tail) > radius:
            break
        z = atoms[index] if index >= 0 else min(lowest, atoms[0])
        slack = max(slack, _WIDENING * (plain - best)) if len(atoms) > _MOST_ENUMERATED else 0.0
        if last - cvar_weight * (last_z - z) >= best - slack:
            continue
        if power > 0 and z < 0 and slack == 0:
            top = min(atoms[index + 1], 0.0)
            best = min(best, _least_between(z, top, LEAST, objective, ball, support))
        last, last_z = extreme_at(z, LEAST, objective, ball, support, best), z
        best = min(best, last)
    return best - slack


@borrowing
def greatest(objective: Objective, ball: Ball, support: Support) -> float:
    """The upper end of an interval. The ball must meet the class. This is convex in z."""
    ceiling, power = support
    _, cvar_weight, level = objective
    atoms, _, _, _ = ball
    low, high = atoms[0], ceiling
    if power > 0:
        low, high = -math.pow(level, -1 / power), math.pow(1 - level, -1 / power)
    if cvar_weight == 0:
        return extreme_at(high, GREATEST, objective, ball, support, math.inf)
    return _least_between(low, high, GREATEST, objective, ball, support)


@borrowing
def _least_between(
    low: float, high: float, side: float, objective: Objective, ball: Ball, support: Support
) -> float:
    """Golden section over z."""
    best_z = low + _GOLDEN * (high - low)
    best = extreme_at(best_z, side, objective, ball, support, math.inf)
    for _ in range(20 if side == LEAST else 45):
        far_end = low if best_z - low > high - best_z else high
        z = far_end + _GOLDEN * (best_z - far_end)
        value = extreme_at(z, side, objective, ball, support, math.inf)
        if value < best:
            z, best_z, best = best_z, z, value
        low, high = (z, high) if z < best_z else (low, z)
    return best
