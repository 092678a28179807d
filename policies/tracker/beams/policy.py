"""The tracker for many beams: loops over rows around `learning` and `choosing`."""

from collections.abc import Mapping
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
from linkpilot.policies.jit import kernel
from linkpilot.policies.objectives.explaining import in_losses
from linkpilot.policies.tracker.beams.choosing import advise_beams
from linkpilot.policies.tracker.beams.drift import age_beams, start_search
from linkpilot.policies.tracker.beams.explaining import explain_beams
from linkpilot.policies.tracker.beams.learning import learn_beam_outcome
from linkpilot.policies.tracker.beams.reports import learn_beam_report
from linkpilot.policies.tracker.beams.serving import heed_blocked
from linkpilot.policies.tracker.beams.state import (
    BEAM,
    SEARCH,
    Arrays,
    BeamState,
    Shared,
    beam_link_at,
)
from linkpilot.policies.tracker.beams.tuning import FITTED, build_beam_tuning, build_neighbours
from linkpilot.policies.tracker.policy import Tracker
from linkpilot.policies.tracker.state import TrackerState, has_target
from linkpilot.policies.tracker.weighing import note_delivery

_DECISIONS_SAMPLED = 200


class BeamTracker(Policy[BeamState]):
    """Draws no random numbers."""

    plans_schedules, scans_every_arm = True, False

    def __init__(self, problem: Problem, constants: Mapping[str, float] = FITTED) -> None:
        super().__init__(problem)
        self.one_beam = Tracker(replace(problem, beams=1))
        ladder = self.one_beam.ladder
        beam_tuning = build_beam_tuning(problem, ladder, constants)
        self.shared = Shared(self.one_beam.tuning, ladder, beam_tuning, build_neighbours(problem))

    def new_state(self, links: int) -> BeamState:
        return BeamState(
            *self.one_beam.new_state(links),
            np.zeros((links, -(-len(self.problem.rates) // 64)), np.uint64),
            np.zeros(links, SEARCH),
            np.zeros((links, self.problem.beams), BEAM),
        )

    def reset(self, state: BeamState, slots: Ints, seeds: NDArray[np.uint64], now_s: float) -> None:
        clear_rows(state, slots)
        self.one_beam.reset(_of_serving_beam(state), slots, seeds, now_s)
        _start(tuple(state), tuple(self.shared), slots, now_s)

    def state_ranges(self) -> dict[str, tuple[float, float]]:
        return self.one_beam.state_ranges() | {
            "searches.serving": (0, self.problem.beams - 1),
            "beams.tried_rate": (0, len(self.problem.rates) - 1),
        }

    def observe(self, state: BeamState, blocked: Blocked, outcomes: Records, now_s: float) -> None:
        _observe(tuple(state), tuple(self.shared), blocked, outcomes, now_s)

    def measure(self, state: BeamState, measurements: Records, now_s: float) -> None:
        _measure(tuple(state), tuple(self.shared), measurements, now_s)

    def choose(
        self,
        state: BeamState,
        blocked: Blocked,
        choices: Records,
        arms: Ints,
        hold: int,
        now_s: float,
    ) -> None:
        _choose(tuple(state), tuple(self.shared), blocked, choices, arms, hold, now_s)

    def explain(self, state: BeamState, blocked: Blocked, slot: int, now_s: float) -> Explanation:
        copy = BeamState(*(array[slot : slot + 1].copy() for array in state))
        arms = np.empty((1, _DECISIONS_SAMPLED), np.int64)
        self.choose(copy, blocked[slot : slot + 1], np.zeros(1, CHOICE), arms, 1, now_s)
        serving = self.one_beam.explain_chances(
            _of_serving_beam(copy), copy.blocked_rates, 0, now_s
        )
        return in_losses(self.problem, explain_beams(copy, self.shared, serving, arms[0]))


def _of_serving_beam(state: BeamState) -> TrackerState:
    return TrackerState(*state[: len(TrackerState._fields)])


@kernel
def _start(state: Arrays, shared: Arrays, slots: Ints, now_s: float) -> None:
    for slot in slots:
        start_search(beam_link_at(state, shared, slot), now_s)


@kernel
def _observe(
    state: Arrays, shared: Arrays, blocked: Blocked, outcomes: Records, now_s: float
) -> None:
    for outcome in outcomes:
        link = beam_link_at(state, shared, outcome.slot)
        heed_blocked(link, blocked)
        age_beams(link, now_s)
        learn_beam_outcome(link, outcome, now_s)
        if not has_target(link.serving):
            note_delivery(link.serving, outcome)


@kernel
def _measure(state: Arrays, shared: Arrays, measurements: Records, now_s: float) -> None:
    for measurement in measurements:
        link = beam_link_at(state, shared, measurement.slot)
        age_beams(link, now_s)
        learn_beam_report(link, measurement, now_s)


@kernel
def _choose(
    state: Arrays,
    shared: Arrays,
    blocked: Blocked,
    choices: Records,
    arms: Ints,
    hold: int,
    now_s: float,
) -> None:
    for row, choice in enumerate(choices):
        link = beam_link_at(state, shared, choice.slot)
        heed_blocked(link, blocked)
        age_beams(link, now_s)
        advise_beams(link, blocked, choice, arms[row], hold, now_s)
