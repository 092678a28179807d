"""The best mixture of rate arms, in one pass over them.

Arm i pays rates[i] with chance success[i]. A mixture's chance of an ACK and its goodput are both
linear in its shares, so every optimum lies on the upper hull of the points (success, goodput).

Rates may be unsorted or tied: `order` is `falling_rate_order(rates)`. A success of BLOCKED leaves
an arm out, and at least one arm must be left in. `vertices` is scratch space, one int64 per arm.
Nothing here checks its input; `linkpilot.policies.preference` does.
"""

import numpy as np

from linkpilot.policies.interface import Floats, Ints
from linkpilot.policies.jit import borrowing

BLOCKED = -1.0
# 1 − 0.3 is a hair above 0.7 or below it, and neither should decide whether a target is met.
_ROUNDING = 1e-12

Pair = tuple[int, int, float]
"""The safer arm, the riskier arm, and the riskier arm's share. One arm is (arm, arm, 0)."""


def falling_rate_order(rates: Floats) -> Ints:
    return np.argsort(-rates, kind="stable")


@borrowing
def upper_hull(rates: Floats, success: Floats, order: Ints, vertices: Ints) -> int:
    """Write the hull's arms by falling rate and rising success, and return how many there are.

    If nothing ever succeeds, the hull is the lowest allowed rate.
    """
    count, most_reliable = 0, 0.0
    for arm in order:
        chance = success[arm]
        if not chance > most_reliable:
            if count == 0 and chance == 0:
                vertices[0] = arm
            continue
        most_reliable = chance
        while count > 0:
            last = vertices[count - 1]
            base = success[vertices[count - 2]] if count > 1 else 0.0
            base_goodput = base * rates[vertices[count - 2]] if count > 1 else 0.0
            rise_to_last = success[last] * rates[last] - base_goodput
            rise_to_arm = chance * rates[arm] - base_goodput
            if rise_to_last * (chance - base) > rise_to_arm * (success[last] - base):
                break
            count -= 1
        vertices[count] = arm
        count += 1
    return max(count, 1)


@borrowing
def peak(rates: Floats, success: Floats, vertices: Ints, count: int) -> int:
    """Where on the hull goodput is highest; on a tie, the more reliable vertex."""
    for place in range(count - 1):
        arm, safer = vertices[place], vertices[place + 1]
        if rates[safer] * success[safer] < rates[arm] * success[arm]:
            return place
    return count - 1


@borrowing
def pair_reaching(success: Floats, vertices: Ints, first: int, last: int, needed: float) -> Pair:
    """The point between two places on the hull whose success is nearest to `needed`."""
    for place in range(first, last + 1):
        safe = vertices[place]
        if success[safe] >= needed - _ROUNDING:
            if place == first or success[safe] <= needed:
                return safe, safe, 0.0
            risky = vertices[place - 1]
            return safe, risky, (success[safe] - needed) / (success[safe] - success[risky])
    return vertices[last], vertices[last], 0.0


@borrowing
def best_under_outage(
    rates: Floats, success: Floats, order: Ints, max_outage: float, vertices: Ints
) -> tuple[int, int, float, bool]:
    """The Pair with the most goodput at outage <= max_outage, and whether there is one.

    If there is none, the most reliable arm.
    """
    count = upper_hull(rates, success, order, vertices)
    first = peak(rates, success, vertices, count)
    safe, risky, share = pair_reaching(success, vertices, first, count - 1, 1 - max_outage)
    return safe, risky, share, success[vertices[count - 1]] >= 1 - max_outage - _ROUNDING


@borrowing
def best_goodput(
    rates: Floats, success: Floats, order: Ints, max_outage: float, vertices: Ints
) -> tuple[int, int, float, bool]:
    """As `best_under_outage`, but a target that no arm can keep applies to excess outage."""
    safe, risky, share, reachable = best_under_outage(rates, success, order, max_outage, vertices)
    if not reachable:
        allowed = 1 - success[safe] + max_outage
        safe, risky, share, _ = best_under_outage(rates, success, order, allowed, vertices)
    return safe, risky, share, reachable


@borrowing
def pair_goodput(rates: Floats, success: Floats, safe: int, risky: int, share: float) -> float:
    return float((1 - share) * rates[safe] * success[safe] + share * rates[risky] * success[risky])
