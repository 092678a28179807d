"""The parts of a policy on ACK/NACK that do not depend on its objective."""

import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linkpilot.policies.always_on.ladders import build_ladders
from linkpilot.policies.always_on.state import ARM, LINK, PART, SETTINGS, State
from linkpilot.policies.bernoulli import anytime_radius, kl_lower, kl_upper
from linkpilot.policies.interface import (
    CHOICE,
    Blocked,
    Explanation,
    Floats,
    Ints,
    Policy,
    Problem,
    Records,
    clear_rows,
)
from linkpilot.policies.interface import State as AnyState

_MISS_CHANCE = 0.025  # of each end of an interval in an explanation
_HALF_LIFE = 1500.0  # outcomes
_PROBE_GAP = 64  # decisions
_LEAST_PROBE_ROUND = 1024  # decisions, so that a few arms are not probed more often than many
_USUAL_OUTAGE = 0.1
_DEEP_DEBT = 48  # NACKs; more where there are many ladders to search,
_MOST_FOR_SEARCH = 128  # up to this many


class AlwaysOn(Policy[State]):
    def __init__(
        self, problem: Problem, kind: int, parameter: float, parts: int, max_outage: float = 1.0
    ) -> None:
        super().__init__(problem)
        self._parts = parts
        self._rates = np.tile(np.asarray(problem.rates, np.float64), problem.beams)
        self._rungs, self._starts = build_ladders(problem)
        # Kernels hold the GIL, so one call at a time uses these.
        self._scratch, self._hull = np.empty((4, len(self._rates))), np.empty_like(self._rungs)
        ladders = len(self._starts) - 1
        # Forgetting and probing are paid for in NACKs: do less where fewer are allowed, or where
        # there are many ladders to look after.
        thrift = max(1.0, _USUAL_OUTAGE / max_outage)
        self._settings = keyed_settings(
            SETTINGS,
            _HALF_LIFE * thrift * max(1.0, np.sqrt(ladders / 4)),
            max(_PROBE_GAP, _LEAST_PROBE_ROUND / problem.arm_count) * thrift,
            _DEEP_DEBT + min(2 * ladders, _MOST_FOR_SEARCH),
            kind,
            parameter,
            problem.mean_weight,
            problem.cvar_weight,
        )

    def new_state(self, links: int) -> State:
        return State(
            np.zeros(links, LINK),
            np.zeros((links, self.problem.arm_count), ARM),
            np.zeros((links, self._parts), PART),
        )

    def reset(self, state: State, slots: Ints, seeds: NDArray[np.uint64], now_s: float) -> None:
        clear_rows(state, slots)
        state.links["held_arm"][slots] = state.links["former_arm"][slots] = -1
        state.links["staleness"][slots] = 1
        state.arms["upper"][slots] = np.nan

    def state_ranges(self) -> dict[str, tuple[float, float]]:
        arms = 0, self.problem.arm_count - 1
        return {
            "links.parts": (0, self._parts),
            "links.probed_arm": (-1, arms[1]),
            "links.fallback": arms,
            "links.anchor": arms,
            "links.leader": arms,
            "plans.arm": arms,
        }

    def explain(self, state: State, blocked: Blocked, slot: int, now_s: float) -> Explanation:
        """In terms of the chance of an ACK."""
        link, _ = copy_of_link(self, state, blocked, slot, now_s)
        parts = link.plans[0, : link.links["parts"][0]]
        acks = state.arms["acks"][slot].astype(np.float64)
        counts = acks + state.arms["nacks"][slot]
        estimates = np.divide(acks, counts, out=np.full(len(counts), np.nan), where=counts > 0)
        lower, upper = _success_intervals(counts, estimates)
        mixture = np.bincount(parts["arm"], parts["share"], len(counts))
        return Explanation(
            counts=counts,
            estimates=estimates,
            lower=lower,
            upper=upper,
            mixture=mixture / mixture.sum(),
            details=self._details(link),
        )

    def _details(self, link: State) -> dict[str, float]:
        return {}


def keyed_settings(dtype: np.dtype[Any], *values: float) -> Records:
    """One record for the kernels. Its first field is a digest of the values that follow."""
    return np.array([(zlib.crc32(np.array(values, np.float64).tobytes()) << 32, *values)], dtype)


def copy_of_link(
    policy: Policy[AnyState], state: AnyState, blocked: Blocked, slot: int, now_s: float
) -> tuple[AnyState, int]:
    """A copy of one link after its next decision, and so with a current plan; and that arm."""
    link = type(state)(*(array[slot : slot + 1].copy() for array in state))
    arms = np.empty((1, 1), np.int64)
    policy.choose(link, blocked[slot : slot + 1].copy(), np.zeros(1, CHOICE), arms, 1, now_s)
    return link, int(arms[0, 0])


def _success_intervals(counts: Floats, estimates: Floats) -> tuple[Floats, Floats]:
    lower, upper = np.zeros(len(counts)), np.ones(len(counts))
    for arm in np.flatnonzero(counts):
        radius = anytime_radius(counts[arm], _MISS_CHANCE)
        lower[arm], upper[arm] = kl_lower(estimates[arm], radius), kl_upper(estimates[arm], radius)
    return lower, upper
