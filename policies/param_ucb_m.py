"""Param-UCB-M (Tatli and Tajer) without a horizon: play the best mixture of optimistic arms.

Each arm is credited with an upper bound on its chance of an ACK, the best mixture for those
chances is solved exactly, and undersampling realises it. The objective is the most goodput within
`max_outage`, or one of the paper's preference metrics, which limit nothing.

The paper's guarantee is for `published_param_ucb_m`, which a horizon selects. docs/theory.md
gives each departure from it.
"""

from typing import Any, NamedTuple

from linkpilot.policies.always_on.ladders import find_leader, write_hopes, write_modest_estimates
from linkpilot.policies.always_on.memory import (
    age,
    is_overdue_to_age,
    learn,
    restart,
    signals_change,
)
from linkpilot.policies.always_on.outage import (
    aim,
    allowed_outage,
    begin_round,
    charge,
    judge_target,
    must_be_safe,
)
from linkpilot.policies.always_on.plan import answer, next_arm, prepare, set_part
from linkpilot.policies.always_on.policy import AlwaysOn
from linkpilot.policies.always_on.regret import book_regret, is_due_to_count_regret, write_totals
from linkpilot.policies.always_on.state import Record, State
from linkpilot.policies.distortions import GOODPUT, KINDS, POWER, best_mixture, shortfall
from linkpilot.policies.interface import Barred, Blocked, Floats, Ints, Policy, Problem, Records
from linkpilot.policies.jit import borrowing
from linkpilot.policies.mixtures import best_under_outage, falling_rate_order
from linkpilot.policies.published_param_ucb_m import PublishedParamUcbM

_FALLBACK_OUTAGE = 0.1  # under a preference metric, which has no target of its own
_MOST_PARTS = 16


class _Solving(NamedTuple):
    """What a plan is solved on. Made inside a kernel: from Python it would be slow to dispatch."""

    rates: Floats
    order: Ints  # arms by falling rate
    hopes: Floats  # each arm's chance of an ACK, with the benefit of the doubt
    modest: Floats  # and without
    hull: Ints  # scratch


def build(problem: Problem) -> Policy[Any]:
    if problem.objective != "goodput" and problem.objective not in KINDS:
        raise ValueError(f"param-ucb-m cannot serve the objective {problem.objective!r}")
    if problem.horizon is None:
        return ParamUcbM(problem)
    if problem.objective == "goodput":
        raise ValueError("Param-UCB-M as published cannot keep max_outage")
    return PublishedParamUcbM(problem, problem.horizon)


class ParamUcbM(AlwaysOn):
    def __init__(self, problem: Problem) -> None:
        if problem.objective == "goodput":
            super().__init__(problem, GOODPUT, problem.max_outage, 2, problem.max_outage)
        else:
            kind = KINDS[problem.objective]
            # Only a curved distortion mixes more than two arms.
            parts = _MOST_PARTS if kind >= POWER else 2
            super().__init__(problem, kind, problem.objective_parameter or 0.0, parts)
        self._order = falling_rate_order(self._rates)

    def observe(self, state: State, blocked: Blocked, outcomes: Records, now_s: float) -> None:
        tables = self._settings, self._rates, self._order, self._scratch, self._hull
        _observe(state.links, state.arms, blocked, outcomes, *tables)

    def choose(
        self, state: State, blocked: Blocked, choices: Records, arms: Ints, hold: int, now_s: float
    ) -> None:
        tables = (
            self._settings,
            self._rates,
            self._order,
            self._rungs,
            self._starts,
            self._scratch,
            self._hull,
        )
        _choose(state.links, state.arms, state.plans, blocked, choices, arms, hold, *tables)

    def _details(self, link: State) -> dict[str, float]:
        if self.problem.objective != "goodput":
            return {}
        return {
            "outage_debt": float(link.links["debt"][0]),
            "allowed_outage": max(float(link.links["allowed_outage"][0]), self.problem.max_outage),
        }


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
    order: Ints,
    rungs: Ints,
    starts: Ints,
    scratch: Floats,
    hull: Ints,
) -> None:
    settings, hopes, modest = all_settings[0], scratch[0], scratch[1]
    is_goodput, max_outage, is_limited = settings["kind"] == GOODPUT, settings["parameter"], False
    for row in range(len(choices)):
        choice = choices[row]
        slot, choice["exploring"] = choice["slot"], False
        link = links[slot]
        prepare(link, arms, blocked, slot, settings, hold)
        begin_round(link, hold * chosen.shape[1])
        for turn in range(chosen.shape[1]):
            if link["staleness"] >= 1:
                link["staleness"] = 0.0
                known, barred = arms[slot], blocked[slot]
                find_leader(link, known, barred, rates, rungs, starts)
                write_hopes(link, known, barred, rates, rungs, starts, hold, hopes)
                write_modest_estimates(known, barred, modest)
                solving = _Solving(rates, order, hopes, modest, hull)
                if is_goodput:
                    _plan_goodput(link, known, plans[slot], settings, solving)
                else:
                    _plan_preference(link, known, plans[slot], settings, solving)
            committed = link["per_round"] * (turn + 1) / chosen.shape[1]
            is_limited = is_goodput and must_be_safe(link, arms[slot], max_outage, committed)
            if is_limited:
                set_part(plans[slot, 0], arms[slot], link["anchor"], 1.0, 0.0)
                link["parts"], link["since_probe"] = 1, 0
            chosen[row, turn] = next_arm(link, arms, plans, blocked, rates, settings, choice)
        link["staleness"] += is_limited
        choice["unreachable"] = link["allowed_outage"] > 0


@borrowing
def _plan_goodput(
    link: Record, arms: Records, plan: Records, settings: Record, solving: _Solving
) -> None:
    rates, order, hopes, modest, hull = solving
    max_outage = settings["parameter"]
    judge_target(link, arms, hopes, max_outage)
    link["fallback"] = _fallback(link, rates, modest, allowed_outage(link, max_outage))
    target, trusts_hopes, instead = aim(link, arms, hopes, rates, settings)
    chances = hopes if trusts_hopes else modest
    safe, risky, share, _ = best_under_outage(rates, chances, order, target, hull)
    if instead >= 0:
        safe, share = instead, 0.0
    link["parts"] = 2
    set_part(plan[0], arms, safe, 1 - share, chances[safe])
    set_part(plan[1], arms, risky, share, chances[risky])


@borrowing
def _plan_preference(
    link: Record, arms: Records, plan: Records, settings: Record, solving: _Solving
) -> None:
    rates, order, hopes, modest, hull = solving
    link["fallback"] = _fallback(link, rates, modest, _FALLBACK_OUTAGE)
    shares = modest  # reused as scratch, now that the fallback is set
    count = best_mixture(settings["kind"], settings["parameter"], rates, hopes, order, hull, shares)
    link["parts"] = min(count, len(plan))
    # On a hull too long for the plan, the highest rates hand their shares to the next one down.
    surplus = count - link["parts"]
    for place in range(count):
        if place < surplus:
            shares[place + 1] += shares[place]
        else:
            set_part(plan[count - 1 - place], arms, hull[place], shares[place], hopes[hull[place]])


@borrowing
def _fallback(link: Record, rates: Floats, modest: Floats, outage: float) -> int:
    """The best arm that has shown it can keep this outage by itself, or else the anchor."""
    best, most = link["anchor"], 0.0
    for arm in range(len(rates)):
        if modest[arm] >= 1 - outage and rates[arm] * modest[arm] > most:
            best, most = arm, rates[arm] * modest[arm]
    return int(best)


@borrowing
def _observe(
    links: Records,
    arms: Records,
    blocked: Blocked,
    outcomes: Records,
    all_settings: Records,
    rates: Floats,
    order: Ints,
    scratch: Floats,
    hull: Ints,
) -> None:
    settings = all_settings[0]
    tables = settings, rates, order, scratch, hull
    for outcome in outcomes:
        slot, outcome["regret"] = outcome["slot"], 0.0
        link, arm = links[slot], arms[slot, outcome["arm"]]
        if signals_change(link, arm, outcome):
            outcome["regret"] = _regret(link, arms[slot], blocked[slot], *tables)
            restart(link, arms[slot], rates, outcome["arm"])
        learn(link, arm, outcome)
        advised = answer(link, arm, outcome, settings["probe_gap"])
        if settings["kind"] == GOODPUT:
            charge(link, outcome, advised, settings)
        if is_due_to_count_regret(link):
            outcome["regret"] += _regret(link, arms[slot], blocked[slot], *tables)
        if is_overdue_to_age(link, len(rates)):
            age(link, arms[slot], settings["half_life"])


@borrowing
def _regret(
    link: Record,
    arms: Records,
    barred: Barred,
    settings: Record,
    rates: Floats,
    order: Ints,
    scratch: Floats,
    hull: Ints,
) -> float:
    """What to add to the estimate of how far the link has fallen short of the best mixture."""
    kind, parameter = settings["kind"], settings["parameter"]
    if kind == GOODPUT:
        parameter = allowed_outage(link, parameter)
    write_totals(arms, barred, scratch)
    regret, best = shortfall(kind, parameter, rates, order, scratch, hull)
    return book_regret(link, arms, regret, best)
