"""RA-KLinf-LCB on reported losses: with a floor, or as published with a moment bound."""

import math

import numpy as np
from numpy.typing import NDArray

from linkpilot.policies.always_on.policy import copy_of_link, keyed_settings
from linkpilot.policies.interface import (
    Blocked,
    Explanation,
    Floats,
    Ints,
    Policy,
    Problem,
    Records,
    clear_rows,
)
from linkpilot.policies.mean_cvar import (
    ContradictedBoundError,
    Intervals,
    MeanCvar,
    MomentBound,
    Range,
)
from linkpilot.policies.reported import choosing, learning
from linkpilot.policies.reported.ceiling import nack_loss, own_limit
from linkpilot.policies.reported.forecast import forecast_weight
from linkpilot.policies.reported.sketch import ATOM, MOST_ATOMS, NACK
from linkpilot.policies.reported.state import ARM, LINK, SETTINGS, State

_MOST_NOTED_ARMS = 8
_NO_CEILING = (
    "A floor alone puts no upper end on mean or CVaR. upper_if_no_worse assumes that no loss "
    "exceeds the largest that this link remembers; a moment_bound gives ends that always hold."
)


class ReportedLosses(Policy[State]):
    plans_schedules = True

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._objective = MeanCvar(
            mean_weight=problem.mean_weight,
            cvar_weight=problem.cvar_weight,
            level=problem.cvar_level,
        )
        self._moment, self._floor, power, unit = None, problem.loss_floor or 0.0, 0.0, 1.0
        if problem.moment_bound is not None:
            self._moment = MomentBound(problem.moment_bound, problem.moment_epsilon or 1.0)
            self._floor, power = 0.0, 1 + self._moment.epsilon
            unit = math.pow(self._moment.bound, 1 / power)
        weights = problem.mean_weight, problem.cvar_weight, problem.cvar_level
        self._settings = keyed_settings(SETTINGS, *weights, self._floor, power, unit)

    def new_state(self, links: int) -> State:
        arms = self.problem.arm_count
        return State(
            np.zeros(links, LINK),
            np.zeros((links, arms), ARM),
            np.zeros((links, arms, MOST_ATOMS + 1), ATOM),
        )

    def reset(self, state: State, slots: Ints, seeds: NDArray[np.uint64], now_s: float) -> None:
        clear_rows(state, slots)

    def observe(self, state: State, blocked: Blocked, outcomes: Records, now_s: float) -> None:
        learning.observe(state.links, state.arms, state.atoms, blocked, outcomes, self._settings)

    def choose(
        self, state: State, blocked: Blocked, choices: Records, arms: Ints, hold: int, now_s: float
    ) -> None:
        links, known, atoms = state
        choosing.choose(links, known, atoms, blocked, choices, arms, hold, self._settings)

    def state_ranges(self) -> dict[str, tuple[float, float]]:
        arms = 0, self.problem.arm_count - 1
        return {"links.best": arms, "links.fallback": arms, "arms.size": (0, MOST_ATOMS)}

    def moment_bound_violations(self, state: State, slots: Ints) -> int:
        return int(state.arms["contradicts"][slots].any(axis=1).sum()) if self._moment else 0

    def explain(self, state: State, blocked: Blocked, slot: int, now_s: float) -> Explanation:
        link, best = copy_of_link(self, state, blocked, slot, now_s)
        arms, arm_count = state.arms[slot], self.problem.arm_count
        ends, capped = np.full((3, 3, arm_count), np.nan), np.full(arm_count, np.nan)
        tried = np.flatnonzero(arms["size"]).tolist()
        samples = {arm: self._sample(state, slot, arm) for arm in tried}
        largest = max((losses.max() for losses, _ in samples.values()), default=self._floor)
        contradicting = np.flatnonzero(link.arms["contradicts"][0]).tolist()
        for arm, sample in samples.items():
            ends[:, :, arm] = self._intervals(*sample, largest)
        notes = [self._complaint(arm, *samples[arm]) for arm in contradicting[:_MOST_NOTED_ARMS]]
        mean, cvar, (lower, estimates, upper) = ends
        if self._moment is None:
            capped, notes = upper.copy(), [_NO_CEILING, *self._cautions(state, slot)]
            ends[:, 2] += np.inf
        details = {"upper_if_no_worse": capped}
        for name, part in ("mean", mean), ("cvar", cvar):
            details |= {name: part[1], f"{name}_lower": part[0], f"{name}_upper": part[2]}
        return Explanation(
            counts=arms["count"].astype(np.float64),
            estimates=estimates,
            lower=lower,
            upper=upper,
            mixture=np.equal(np.arange(arm_count), best).astype(np.float64),
            details={} if self._moment else {"forecast_weight": forecast_weight(link.links[0])},
            arm_details=details,
            notes=tuple(notes),
        )

    def _cautions(self, state: State, slot: int) -> list[str]:
        """Why an arm is not ranked as its figures suggest."""
        notes = []
        for index, (arm, atoms) in enumerate(zip(state.arms[slot], state.atoms[slot], strict=True)):
            losses, limit = atoms["loss"][: arm["size"]], own_limit(arm, atoms)
            if arm["is_silent"]:
                notes.append(f"Arm {index} is silent: its outcomes are overdue. Any one ends that.")
            if 0 < limit < (top := losses[losses < NACK].max(initial=0)):
                notes.append(
                    f"Arm {index} has a lone loss of {top + self._floor:.4g}, which counts as "
                    f"{limit + self._floor:.4g} until another confirms it."
                )
        return notes[:_MOST_NOTED_ARMS]

    def _sample(self, state: State, slot: int, arm: int) -> tuple[Floats, Floats]:
        atoms = state.atoms[slot, arm, : state.arms["size"][slot, arm]]
        losses = np.where(atoms["loss"] == NACK, nack_loss(state.links[slot]), atoms["loss"])
        return losses.astype(np.float64) + self._floor, atoms["weight"].astype(np.float64)

    def _intervals(self, losses: Floats, counts: Floats, ceiling: float) -> Intervals | Floats:
        try:
            known = self._moment or Range(self._floor, ceiling)
            return self._objective.intervals(losses, counts, known=known)
        except ContradictedBoundError:
            ends = np.full((3, 3), np.nan)
            ends[:, 1] = [part.value(losses, counts) for part in self._objective.parts()]
            return ends

    def _complaint(self, arm: int, losses: Floats, counts: Floats) -> str:
        power = float(self._settings["power"][0])
        return (
            f"Arm {arm} contradicts moment_bound={self.problem.moment_bound:g}: its mean "
            f"|loss|^{power:g} is {np.average(np.abs(losses) ** power, weights=counts):.4g}. "
            "It is ranked under its own moment instead, with no guarantee. Raise moment_bound."
        )
