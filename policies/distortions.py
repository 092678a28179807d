"""Preference metrics of Tatli and Tajer, and the mixture of rate arms that maximises each.

A distortion h reweights the chance of exceeding each level: U = ∫ h(P(X > x)) dx. In kernels it
is a kind and one parameter. Arguments are those of `mixtures`, and are as unchecked.
"""

import math

import numpy as np

from linkpilot.policies.interface import Floats, Ints
from linkpilot.policies.jit import borrowing, kernel
from linkpilot.policies.mixtures import best_goodput, pair_goodput, pair_reaching, peak, upper_hull

MEAN, UPPER_TAIL, LOWER_TAIL, POWER, DUAL_POWER, QUADRATIC, TABULATED = range(7)
GOODPUT = -1  # the mean, under a limit on outage; for `preference` and `shortfall` only
KINDS = {
    "mean": MEAN,
    "upper-tail": UPPER_TAIL,
    "lower-tail": LOWER_TAIL,
    "power": POWER,
    "dual-power": DUAL_POWER,
    "quadratic": QUADRATIC,
}
_LOG_PRICE_RANGE = 40.0
_BISECTIONS = 22  # the blend that follows squares the error that they leave


@kernel
def distort(kind: int, parameter: float, chance: float) -> float:
    chance = min(max(chance, 0.0), 1.0)
    if kind == UPPER_TAIL:
        return min(chance / (1 - parameter), 1.0)
    if kind == LOWER_TAIL:
        return max(0.0, 1 - (1 - chance) / parameter)
    if kind == POWER:
        return math.pow(chance, parameter)
    if kind == DUAL_POWER:
        return 1 - math.pow(1 - chance, parameter)
    if kind == QUADRATIC:
        return (1 + parameter - parameter * chance) * chance
    return chance


@borrowing
def preference(
    kind: int, parameter: float, rates: Floats, success: Floats, arms: Ints, shares: Floats
) -> float:
    """U of the mixture that gives shares[i] to arms[i]. The arms come by falling rate."""
    value, tail, height = 0.0, 0.0, 0.0
    for place, arm in enumerate(arms):
        if shares[place] > 0:
            tail += shares[place] * success[arm]
            below, height = height, distort(kind, parameter, tail)
            value += rates[arm] * (height - below)
    return value


@borrowing
def best_mixture(
    kind: int,
    parameter: float,
    rates: Floats,
    success: Floats,
    order: Ints,
    arms: Ints,
    shares: Floats,
) -> int:
    """Write the best mixture's arms, by falling rate, and their shares. Return how many."""
    count = upper_hull(rates, success, order, arms)
    top = peak(rates, success, arms, count)
    if kind == UPPER_TAIL:
        safe, risky, share = pair_reaching(success, arms, 0, top, 1 - parameter)
        arms[0], shares[0] = risky, share if share > 0 else 1.0
        if share == 0:
            return 1
        arms[1], shares[1] = safe, 1 - share
        return 2
    if kind in (MEAN, LOWER_TAIL):
        arms[0], shares[0] = _best_arm(kind, parameter, rates, success, order, arms[top]), 1.0
        return 1
    shares[0] = parameter  # read before any share is written
    concave_shares(kind, shares[:1], rates, success, arms[: top + 1], shares)
    return top + 1


@borrowing
def shortfall(
    kind: int, parameter: float, rates: Floats, order: Ints, record: Floats, arms: Ints
) -> tuple[float, float]:
    """Estimate the regret of a link's pulls, summed over them, and the best mixture's value.

    The rows of `record` are each arm's pulls, its share of ACKs, a modest estimate of that share,
    and scratch. The modest estimates pick the best mixture, so that luck does not.
    """
    pulls, seen, modest, shares, total = record[0], record[1], record[2], record[3], 0.0
    for count in pulls:
        total += count
    for place, arm in enumerate(order):
        shares[place] = pulls[arm] / max(total, 1.0)
    achieved = preference(kind, parameter, rates, seen, order, shares)
    if kind == GOODPUT:
        safe, risky, share, _ = best_goodput(rates, modest, order, parameter, arms)
        best = pair_goodput(rates, seen, safe, risky, share)
    else:
        parts = best_mixture(kind, parameter, rates, modest, order, arms, shares)
        best = preference(kind, parameter, rates, seen, arms[:parts], shares)
    return total * (best - achieved), best


@borrowing
def _best_arm(
    kind: int, parameter: float, rates: Floats, success: Floats, order: Ints, best: int
) -> int:
    """A convex h never mixes. `best` stands if no arm is worth more."""
    most = rates[best] * distort(kind, parameter, success[best])
    for arm in order:
        value = rates[arm] * distort(kind, parameter, success[arm])
        if value > most:
            best, most = arm, value
    return best


@kernel
def concave_shares(
    kind: int, shape: Floats, rates: Floats, success: Floats, arms: Ints, shares: Floats
) -> None:
    """Share out among the hull's arms from its highest rate to its peak.

    In terms of the tails S_j = P(X >= rate j), U is separable, and the shares' sum is linear.
    So bisect on that constraint's price, and blend the two brackets, which settles kinks in h.
    `shape` holds the parameter, or for TABULATED the negated slopes of h between `knot`s.
    """
    if len(arms) == 1:
        shares[0] = 1.0
        return
    too_much, too_little, tails = np.empty(len(arms)), np.empty(len(arms)), np.empty(len(arms))
    for place in range(len(arms)):
        too_much[place], too_little[place] = 1.0, 0.0
    over, under = 1 / success[arms[0]], 0.0
    unit = rates[arms[-1]] * success[arms[-1]]
    low, high = -_LOG_PRICE_RANGE, _LOG_PRICE_RANGE
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        total = _tails_at(unit * math.exp(middle), kind, shape, rates, success, arms, tails)
        if total >= 1:
            low, over, too_much, tails = middle, total, tails, too_much
        else:
            high, under, too_little, tails = middle, total, tails, too_little
    blend, above = (1 - under) / (over - under), 0.0
    for place, arm in enumerate(arms):
        tail = blend * too_much[place] + (1 - blend) * too_little[place]
        shares[place], above = max(tail - above, 0.0) / success[arm], tail


@borrowing
def _tails_at(
    price: float,
    kind: int,
    shape: Floats,
    rates: Floats,
    success: Floats,
    arms: Ints,
    tails: Floats,
) -> float:
    """Write the best tails at this price, and return the sum of the shares that they imply."""
    total, attempts_below, rate_below = 0.0, 0.0, 0.0
    for place in range(len(arms) - 1, -1, -1):
        attempts, rate = 1 / success[arms[place]], rates[arms[place]]
        cost = attempts - attempts_below
        tails[place] = _where_slope_is(kind, shape, price * cost / (rate - rate_below))
        total += cost * tails[place]
        attempts_below, rate_below = attempts, rate
    return total


@borrowing
def _where_slope_is(kind: int, shape: Floats, slope: float) -> float:
    """The u in [0, 1] that maximises h(u) − slope × u."""
    if kind == TABULATED:
        return knot(_count_below(shape, -slope), len(shape))
    if kind == QUADRATIC:
        chance = (1 + shape[0] - slope) / (2 * shape[0])
    else:
        root = math.pow(slope / shape[0], 1 / (shape[0] - 1))
        chance = root if kind == POWER else 1 - root
    return float(min(max(chance, 0.0), 1.0))


@borrowing
def _count_below(rising: Floats, limit: float) -> int:
    # np.searchsorted would add a second to every user's first start.
    low, high = 0, len(rising)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if rising[middle] < limit else (low, middle)
    return low


@kernel
def knot(index: int, pieces: int) -> float:
    """Where a tabulated h is sampled: densest at 0 and 1, where distortions bend most."""
    return math.sin(0.5 * math.pi * index / pieces) ** 2
