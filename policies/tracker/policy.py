"""The tracker for one beam: loops over rows around `learning` and `choosing`."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from linkpilot.policies.interface import (
    CHOICE,
    Blocked,
    Explanation,
    Ints,
    Policy,
    Problem,
    Records,
    clear_rows,
)
from linkpilot.policies.jit import inlined, kernel
from linkpilot.policies.objectives.explaining import in_losses, running_details
from linkpilot.policies.objectives.history import new_history
from linkpilot.policies.tracker.choosing import advise
from linkpilot.policies.tracker.conditioning import learn_report
from linkpilot.policies.tracker.explaining import explain_link
from linkpilot.policies.tracker.ladder import GROUP_STATE, RUNG_STATE, build_rungs
from linkpilot.policies.tracker.lanes import with_lanes
from linkpilot.policies.tracker.learning import learn_outcome, start_link
from linkpilot.policies.tracker.packing import fetch_soon
from linkpilot.policies.tracker.state import LINK, TrackerState, has_target, link_at
from linkpilot.policies.tracker.tuning import build_tuning, fitted_constants
from linkpilot.policies.tracker.weighing import note_delivery

_DECISIONS_SAMPLED = 100


class Tracker(Policy[TrackerState]):
    """Draws no random numbers: probes and schedules follow counters."""

    plans_schedules, scans_every_arm = True, False

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.ladder = build_rungs(problem)
        self.tuning = build_tuning(problem, self.ladder, fitted_constants(problem.contended))

    def new_state(self, links: int) -> TrackerState:
        return TrackerState(
            np.zeros(links, LINK),
            np.zeros((links, len(self.ladder)), RUNG_STATE),
            np.zeros((links, self.ladder["group"][-1] + 1), GROUP_STATE),
            new_history(self.problem, links),
        )

    def reset(
        self, state: TrackerState, slots: Ints, seeds: NDArray[np.uint64], now_s: float
    ) -> None:
        clear_rows(state, slots)
        _start(state.links, state.groups, self.tuning, slots, now_s)

    def state_ranges(self) -> dict[str, tuple[float, float]]:
        rungs = (0, len(self.ladder) - 1)
        return {"links.steady_rung": rungs, "links.lead_rung": rungs, "links.audit_rung": rungs}

    def observe(
        self, state: TrackerState, blocked: Blocked, outcomes: Records, now_s: float
    ) -> None:
        _observe(*state, self.tuning, self.ladder, blocked, outcomes, now_s)

    def measure(self, state: TrackerState, measurements: Records, now_s: float) -> None:
        _measure(state.links, self.tuning, measurements, now_s)

    def choose(
        self,
        state: TrackerState,
        blocked: Blocked,
        choices: Records,
        arms: Ints,
        hold: int,
        now_s: float,
    ) -> None:
        _choose(*state, self.tuning, self.ladder, blocked, choices, arms, hold, now_s)

    def explain(
        self, state: TrackerState, blocked: Blocked, slot: int, now_s: float
    ) -> Explanation:
        return in_losses(self.problem, self.explain_chances(state, blocked, slot, now_s))

    def explain_chances(
        self, state: TrackerState, blocked: Blocked, slot: int, now_s: float
    ) -> Explanation:
        """As `explain`, with estimates of the chance of an ACK whatever the objective."""
        link = TrackerState(*(array[slot : slot + 1] for array in state))
        blocked = blocked[slot : slot + 1]
        # The mixture is what a copy of the link would advise if it heard nothing more.
        # Objectives other than goodput then mix only within a schedule.
        is_goodput = self.problem.objective == "goodput"
        arms = np.empty(
            (_DECISIONS_SAMPLED, 1) if is_goodput else (1, _DECISIONS_SAMPLED), np.int64
        )
        choices = np.zeros(len(arms), CHOICE)
        self.choose(
            TrackerState(*(array.copy() for array in link)), blocked, choices, arms, 1, now_s
        )
        mixture = np.bincount(arms.ravel(), minlength=len(self.ladder)) / arms.size
        told = explain_link(link, self.tuning, self.ladder, blocked, now_s, mixture)
        if is_goodput:
            return told
        settings, rates = self.tuning["objective"], self.ladder["rate"]
        details = told.details | running_details(self.problem, settings, link.objective[0], rates)
        del details["outage_price"]
        return replace(told, details=details)


@inlined
def _fetch_next(links: Records, rungs: Records, rows: Records, row: int) -> None:
    slot = rows[min(row + 1, len(rows) - 1)].slot
    fetch_soon(links, slot)
    fetch_soon(rungs, slot)


@kernel
def _start(links: Records, groups: Records, tuning: Records, slots: Ints, now_s: float) -> None:
    for slot in slots:
        start_link(with_lanes(links[slot]), groups[slot], with_lanes(tuning[0]), now_s)


@kernel
def _observe(
    links: Records,
    rungs: Records,
    groups: Records,
    objective: Records,
    tuning: Records,
    ladder: Records,
    blocked: Blocked,
    outcomes: Records,
    now_s: float,
) -> None:
    for row, outcome in enumerate(outcomes):
        _fetch_next(links, rungs, outcomes, row)
        link = link_at(links, rungs, groups, objective, tuning, ladder, blocked, outcome.slot)
        learn_outcome(link, outcome, now_s)
        if not has_target(link):
            note_delivery(link, outcome)


@kernel
def _measure(links: Records, tuning: Records, measurements: Records, now_s: float) -> None:
    for measurement in measurements:
        learn_report(with_lanes(links[measurement.slot]), with_lanes(tuning[0]), measurement, now_s)


@kernel
def _choose(
    links: Records,
    rungs: Records,
    groups: Records,
    objective: Records,
    tuning: Records,
    ladder: Records,
    blocked: Blocked,
    choices: Records,
    arms: Ints,
    hold: int,
    now_s: float,
) -> None:
    for row, choice in enumerate(choices):
        _fetch_next(links, rungs, choices, row)
        link = link_at(links, rungs, groups, objective, tuning, ladder, blocked, choice.slot)
        advise(link, choice, arms[row], hold, now_s)
