"""RA-KLinf-LCB (Agrawal, Juneja and Koolen): play the least lower bound on mean + CVaR of a loss.

From ACK/NACK the loss depends on one chance, so the paper's index is the objective at a KL bound
on that chance. `shortfall` is the highest rate minus what was delivered; `delivery-time` is the
attempts until an ACK over the rate. Reported losses are served by the `reported` package.
"""

import math
from typing import Any

from linkpilot.policies.always_on.ladders import find_leader, write_hopes, write_modest_estimates
from linkpilot.policies.always_on.memory import (
    age,
    is_overdue_to_age,
    learn,
    restart,
    signals_change,
)
from linkpilot.policies.always_on.plan import answer, next_arm, prepare, set_part
from linkpilot.policies.always_on.policy import AlwaysOn
from linkpilot.policies.always_on.regret import book_regret, is_due_to_count_regret, write_totals
from linkpilot.policies.always_on.state import Record, State
from linkpilot.policies.interface import (
    Barred,
    Blocked,
    Explanation,
    Floats,
    Ints,
    Policy,
    Problem,
    Records,
)
from linkpilot.policies.jit import borrowing, inlined
from linkpilot.policies.objectives.explaining import in_losses
from linkpilot.policies.objectives.regret import LEAST_SUCCESS_IN_REGRET
from linkpilot.policies.reported.policy import ReportedLosses
from linkpilot.policies.two_valued import delivery_time, two_point

_SHORTFALL, _DELIVERY_TIME = range(2)
_LOSSES = {"shortfall": _SHORTFALL, "delivery-time": _DELIVERY_TIME}


def build(problem: Problem) -> Policy[Any]:
    if problem.objective != "mean-cvar":
        raise ValueError(f"ra-klinf-lcb cannot serve the objective {problem.objective!r}")
    return RaKlinfLcb(problem) if problem.loss in _LOSSES else ReportedLosses(problem)


class RaKlinfLcb(AlwaysOn):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem, _LOSSES[str(problem.loss)], problem.cvar_level, 1)

    def observe(self, state: State, blocked: Blocked, outcomes: Records, now_s: float) -> None:
        _observe(
            state.links, state.arms, blocked, outcomes, self._settings, self._rates, self._scratch
        )

    def choose(
        self, state: State, blocked: Blocked, choices: Records, arms: Ints, hold: int, now_s: float
    ) -> None:
        tables = self._settings, self._rates, self._rungs, self._starts, self._scratch
        _choose(state.links, state.arms, state.plans, blocked, choices, arms, hold, *tables)

    def explain(self, state: State, blocked: Blocked, slot: int, now_s: float) -> Explanation:
        return in_losses(self.problem, super().explain(state, blocked, slot, now_s))


@inlined
def _objective(settings: Record, rate: float, success: float) -> float:
    """Mean + CVaR; for the shortfall, less a constant that all arms share."""
    if settings["kind"] == _SHORTFALL:
        mean, cvar = two_point(1 - success, -rate, 0.0, settings["parameter"])
    elif success > 1e-9:
        mean, cvar = delivery_time(1 - success, rate, settings["parameter"])
    else:
        return math.inf
    return float(settings["mean_weight"] * mean + settings["cvar_weight"] * cvar)


@borrowing
def _least(settings: Record, rates: Floats, chances: Floats, first: int) -> int:
    """The arm with the least objective. Where CVaR alone is weighed it ties; goodput decides."""
    best, least = first, _objective(settings, rates[first], chances[first])
    for arm in range(len(rates)):
        if chances[arm] > 0:
            value = _objective(settings, rates[arm], chances[arm])
            gains = rates[arm] * chances[arm] > rates[best] * chances[best]
            if value < least or (value == least and gains):
                best, least = arm, value
    return best


@borrowing
def _choose(
    links: Records,
    arms: Records,
    plans: Records,
    blocked: Blocked,
    choices: Records,
    chosen: Ints,
    hold: int,
    all_settings: Records,
    rates: Floats,
    rungs: Ints,
    starts: Ints,
    scratch: Floats,
) -> None:
    settings, chances = all_settings[0], scratch[0]
    for row in range(len(choices)):
        choice = choices[row]
        slot, choice["exploring"], choice["unreachable"] = choice["slot"], False, False
        link = links[slot]
        prepare(link, arms, blocked, slot, settings, hold)
        for turn in range(chosen.shape[1]):
            if link["staleness"] >= 1:
                link["staleness"], link["parts"] = 0.0, 1
                known, barred = arms[slot], blocked[slot]
                find_leader(link, known, barred, rates, rungs, starts)
                write_modest_estimates(known, barred, chances)
                link["fallback"] = _least(settings, rates, chances, link["anchor"])
                write_hopes(link, known, barred, rates, rungs, starts, hold, chances)
                best = _least(settings, rates, chances, link["anchor"])
                set_part(plans[slot, 0], known, best, 1.0, chances[best])
            chosen[row, turn] = next_arm(link, arms, plans, blocked, rates, settings, choice)


@borrowing
def _observe(
    links: Records,
    arms: Records,
    blocked: Blocked,
    outcomes: Records,
    all_settings: Records,
    rates: Floats,
    scratch: Floats,
) -> None:
    settings = all_settings[0]
    for outcome in outcomes:
        slot, outcome["regret"] = outcome["slot"], 0.0
        link, arm = links[slot], arms[slot, outcome["arm"]]
        if signals_change(link, arm, outcome):
            outcome["regret"] = _regret(link, arms[slot], blocked[slot], settings, rates, scratch)
            restart(link, arms[slot], rates, outcome["arm"])
        learn(link, arm, outcome)
        answer(link, arm, outcome, settings["probe_gap"])
        if is_due_to_count_regret(link):
            outcome["regret"] += _regret(link, arms[slot], blocked[slot], settings, rates, scratch)
        if is_overdue_to_age(link, len(rates)):
            age(link, arms[slot], settings["half_life"])


@borrowing
def _regret(
    link: Record, arms: Records, barred: Barred, settings: Record, rates: Floats, scratch: Floats
) -> float:
    """What to add to the estimate of Σ pulls × (the arm's objective − the best arm's)."""
    write_totals(arms, barred, scratch)
    pulls, seen, modest = scratch[0], scratch[1], scratch[2]
    least_success = LEAST_SUCCESS_IN_REGRET if settings["kind"] == _DELIVERY_TIME else 0.0
    best = _least(settings, rates, modest, link["anchor"])
    least, regret = _objective(settings, rates[best], max(seen[best], least_success)), 0.0
    for arm in range(len(arms)):
        if pulls[arm] > 0:
            value = _objective(settings, rates[arm], max(seen[arm], least_success))
            regret += pulls[arm] * (value - least)
    return book_regret(link, arms, regret, least)
