"""Which arms get the benefit of the doubt.

Optimism about every arm costs a few NACKs for each, again and again: at hundreds of arms, more
than the outage target allows. But the rates of one beam and group form a ladder that is climbed
from below, so only the next few rungs are hoped for. This orders exploration and assumes nothing:
the other arms keep their own estimates, and `plan` probes them in turn.
"""

import numpy as np

from linkpilot.policies.always_on.memory import count, estimate, modest_estimate, upper_bound
from linkpilot.policies.always_on.state import Record
from linkpilot.policies.interface import Barred, Floats, Ints, Problem, Records, is_barred
from linkpilot.policies.jit import borrowing, inlined
from linkpilot.policies.mixtures import BLOCKED

_WORKS = 0.5  # remembered ACKs
_REACH = 3  # rungs above the highest that works, on the leader's ladder; one on the others
_HOLD_THAT_HALVES_OPTIMISM = 48


def build_ladders(problem: Problem) -> tuple[Ints, Ints]:
    """The arms by ladder and rising rate, and where each ladder starts and the last one ends."""
    rates = problem.rates
    groups = problem.groups if problem.groups is not None else np.zeros(len(rates), np.int64)
    rungs = (np.arange(problem.beams)[:, None] * len(rates) + np.lexsort((rates, groups))).ravel()
    lengths = np.tile(np.unique(groups, return_counts=True)[1], problem.beams)
    return rungs, np.append(0, np.cumsum(lengths))


@inlined
def is_swamped(arm: Record) -> bool:
    """So much feedback is on its way that more optimism would only repeat the same question."""
    return bool(arm["in_flight"] >= max(1.0, count(arm)))


@inlined
def optimism_at(hold: int) -> float:
    """A held arm costs `hold` transmissions to learn what a few would have taught."""
    return float(1 / np.sqrt(1 + 3 * (hold - 1) / _HOLD_THAT_HALVES_OPTIMISM))


@borrowing
def find_leader(
    link: Record, arms: Records, barred: Barred, rates: Floats, rungs: Ints, starts: Ints
) -> None:
    """Set the link's leader and anchor. Before any ACK, both are the lowest allowed rate."""
    best = -np.inf
    for ladder in range(len(starts) - 1):
        lowest = -1
        for rung in range(starts[ladder], starts[ladder + 1]):
            arm = rungs[rung]
            if not is_barred(barred, arm):
                lowest = arm if lowest < 0 else lowest
                goodput = rates[arm] * modest_estimate(arms[arm])
                merit = goodput if goodput > 0 else -rates[arm]
                if merit > best:
                    best, link["leader"], link["anchor"] = merit, arm, lowest


@borrowing
def write_hopes(
    link: Record,
    arms: Records,
    barred: Barred,
    rates: Floats,
    rungs: Ints,
    starts: Ints,
    hold: int,
    hopes: Floats,
) -> None:
    """Write the chance of an ACK that each arm is credited with. Call `find_leader` first."""
    optimism = optimism_at(hold)
    leaders_reach = _REACH if optimism > 0.5 else _REACH - 1
    leading_rate = rates[link["leader"]]
    for ladder in range(len(starts) - 1):
        challenger, highest_working, reach = -1, starts[ladder] - 1, 1
        for rung in range(starts[ladder], starts[ladder + 1]):
            arm = rungs[rung]
            if not is_barred(barred, arm):
                highest_working = rung if arms[arm]["acks"] >= _WORKS else highest_working
                reach = leaders_reach if arm == link["leader"] else reach
                # However its low rungs did, a ladder may answer the leader with one of its own.
                if challenger < 0 or rates[challenger] <= leading_rate:
                    challenger = arm
        beyond, rate_below = 0, 0.0
        for rung in range(starts[ladder], starts[ladder + 1]):
            arm = rungs[rung]
            if is_barred(barred, arm):
                hopes[arm] = BLOCKED
                continue
            # Arms that tie in rate say nothing of each other, so they count as one rung.
            beyond += rung > highest_working and rates[arm] > rate_below
            rate_below = rates[arm]
            hopes[arm] = estimate(arms[arm])
            if (beyond <= reach or arm == challenger) and not is_swamped(arms[arm]):
                upper = upper_bound(link, arms[arm], len(starts) - 1)
                weight = optimism if count(arms[arm]) >= 1 else 1.0
                hopes[arm] += weight * (upper - hopes[arm])


@borrowing
def write_modest_estimates(arms: Records, barred: Barred, chances: Floats) -> None:
    for index, arm in enumerate(arms):
        chances[index] = BLOCKED if is_barred(barred, index) else modest_estimate(arm)
