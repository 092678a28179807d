"""Param-UCB-M as Tatli and Tajer give it (Algorithm 1), for a still channel and a known horizon T.

1. Pull every arm ⌈ρεT/4⌉ times.
2. Raise each arm's mean reward by √(2 ln T / pulls).
3. Find the best mixture of those arms on the ε-grid.
4. Pull the arm that is furthest behind its share of all pulls so far.

The paper's feedback is immediate. Here step 2 counts outcomes, and steps 1 and 4 decisions.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linkpilot.policies.always_on.memory import weighed
from linkpilot.policies.always_on.plan import plan_key
from linkpilot.policies.always_on.policy import copy_of_link, keyed_settings
from linkpilot.policies.always_on.regret import REGRET_PERIOD, write_record
from linkpilot.policies.always_on.state import Record
from linkpilot.policies.distortions import KINDS, shortfall
from linkpilot.policies.grid import best_on_grid
from linkpilot.policies.interface import (
    Barred,
    Blocked,
    Explanation,
    Floats,
    Ints,
    Policy,
    Problem,
    Records,
    clear_rows,
    is_barred,
)
from linkpilot.policies.jit import borrowing, kernel
from linkpilot.policies.mixtures import BLOCKED, falling_rate_order

_ARM = np.dtype([(name, np.float64) for name in ("acks", "count", "pulls", "share")])
_LINK = np.dtype(
    [
        ("plan_key", np.uint64),  # what the shares were solved for; 0 once an outcome has come
        ("pulls", np.float64),
        ("count", np.float64),
        ("uncounted", np.float64),  # outcomes that `regret` does not cover yet
        ("regret", np.float64),
    ]
)
_SETTINGS = np.dtype(
    [
        ("key", np.uint64),
        ("kind", np.int64),
        ("parameter", np.float64),
        ("steps", np.int64),  # 1 / ε
        ("forced_pulls", np.float64),  # of each arm
        ("log_horizon", np.float64),
    ]
)


class State(NamedTuple):
    links: Records  # _LINK[link]
    arms: Records  # _ARM[link, arm]


def grid_steps(horizon: int, arm_count: int, scale: float = 1.0) -> int:
    """1 / ε, for the ε = scale × (ln T / T)^⅓ that balances Theorem 2, and at most 1 / K."""
    return max(math.ceil((horizon / math.log(max(horizon, 2))) ** (1 / 3) / scale), arm_count)


class PublishedParamUcbM(Policy[State]):
    def __init__(self, problem: Problem, horizon: int) -> None:
        super().__init__(problem)
        self._rates = np.tile(np.asarray(problem.rates, np.float64), problem.beams)
        self._order = falling_rate_order(self._rates)
        self._steps = grid_steps(horizon, problem.arm_count)
        if problem.grid_step is not None:
            self._steps = math.ceil(round(1 / problem.grid_step, 6))
        exploration = 0.9 if problem.forced_exploration is None else problem.forced_exploration
        self._forced_pulls = math.ceil(round(exploration * horizon / (4 * self._steps), 9))
        self._log_horizon = math.log(horizon)
        objective = KINDS[problem.objective], problem.objective_parameter or 0.0
        self._settings = keyed_settings(
            _SETTINGS, *objective, self._steps, self._forced_pulls, self._log_horizon
        )

    def new_state(self, links: int) -> State:
        return State(np.zeros(links, _LINK), np.zeros((links, self.problem.arm_count), _ARM))

    def reset(self, state: State, slots: Ints, seeds: NDArray[np.uint64], now_s: float) -> None:
        clear_rows(state, slots)

    def observe(self, state: State, blocked: Blocked, outcomes: Records, now_s: float) -> None:
        links, known = state
        _observe(links, known, blocked, outcomes, self._settings, self._rates, self._order)

    def choose(
        self, state: State, blocked: Blocked, choices: Records, arms: Ints, hold: int, now_s: float
    ) -> None:
        links, known = state
        _choose(
            links, known, blocked, choices, arms, hold, self._settings, self._rates, self._order
        )

    def explain(self, state: State, blocked: Blocked, slot: int, now_s: float) -> Explanation:
        """The bounds are the paper's radius, as chances of an ACK."""
        arms = copy_of_link(self, state, blocked, slot, now_s)[0].arms[0]
        with np.errstate(divide="ignore", invalid="ignore"):
            estimates = arms["acks"] / arms["count"]
            radius = np.sqrt(2 * self._log_horizon / arms["count"]) / self._rates
        return Explanation(
            counts=arms["count"],
            estimates=estimates,
            lower=np.fmax(estimates - radius, 0.0),
            upper=np.fmin(estimates + radius, 1.0),
            mixture=arms["share"],
            details={"grid_step": 1 / self._steps, "forced_pulls": float(self._forced_pulls)},
            arm_details={"pulls": state.arms["pulls"][slot].copy()},
        )


@borrowing
def _choose(
    links: Records,
    arms: Records,
    blocked: Blocked,
    choices: Records,
    chosen: Ints,
    hold: int,
    all_settings: Records,
    rates: Floats,
    order: Ints,
) -> None:
    settings = all_settings[0]
    for row in range(len(choices)):
        choice = choices[row]
        slot, choice["exploring"], choice["unreachable"] = choice["slot"], False, False
        link, known, barred = links[slot], arms[slot], blocked[slot]
        key = plan_key(settings["key"], blocked, slot, hold)
        if key != link["plan_key"]:
            link["plan_key"] = key
            _plan(known, barred, settings, rates, order)
        for turn in range(chosen.shape[1]):
            link["pulls"] += hold
            arm = _furthest_behind(known, barred, order, 0.0)
            if known[arm]["pulls"] < settings["forced_pulls"]:
                choice["exploring"] = True
            else:
                arm = _furthest_behind(known, barred, order, link["pulls"])
            known[arm]["pulls"] += hold
            chosen[row, turn] = arm
        choice["fallback"] = _most_reliable(known, barred, order)


@kernel
def _plan(arms: Records, barred: Barred, settings: Record, rates: Floats, order: Ints) -> None:
    """U grows with every arm's mean, so the inner maximum of (19) is at the upper bounds."""
    upper, mixture = np.empty(len(arms)), np.empty(len(arms))
    for index, arm in enumerate(arms):
        upper[index] = BLOCKED if is_barred(barred, index) else 1.0
        if upper[index] > 0 and arm["count"] > 0:
            radius = math.sqrt(2 * settings["log_horizon"] / arm["count"])
            upper[index] = min(arm["acks"] / arm["count"] + radius / rates[index], 1.0)
    kind, parameter, steps = settings["kind"], settings["parameter"], settings["steps"]
    best_on_grid(kind, parameter, rates, upper, order, steps, mixture)
    for index, arm in enumerate(arms):
        arm["share"] = mixture[index]


@borrowing
def _furthest_behind(arms: Records, barred: Barred, order: Ints, pulls: float) -> int:
    """The allowed arm with the greatest pulls × share − its own pulls; on a tie, the lower rate."""
    best, most = 0, -math.inf
    for arm in order:
        behind = pulls * arms[arm]["share"] - arms[arm]["pulls"]
        if behind >= most - 1e-9 and not is_barred(barred, arm):
            best, most = arm, behind
    return best


@borrowing
def _most_reliable(arms: Records, barred: Barred, order: Ints) -> int:
    best, most = 0, 0.0
    for arm in order:
        reliability = arms[arm]["acks"] / (arms[arm]["count"] + 1)
        if reliability >= most and not is_barred(barred, arm):
            best, most = arm, reliability
    return best


@kernel
def _observe(
    links: Records,
    arms: Records,
    blocked: Blocked,
    outcomes: Records,
    all_settings: Records,
    rates: Floats,
    order: Ints,
) -> None:
    kind, parameter = all_settings[0]["kind"], all_settings[0]["parameter"]
    record, hull = np.empty((4, len(rates))), np.empty(len(rates), np.int64)
    for outcome in outcomes:
        slot, outcome["regret"] = outcome["slot"], 0.0
        link, known = links[slot], arms[slot]
        acks, nacks = weighed(outcome)
        known[outcome["arm"]]["acks"] += acks
        known[outcome["arm"]]["count"] += acks + nacks
        link["count"] += acks + nacks
        link["uncounted"] += acks + nacks
        link["plan_key"] = 0
        if link["uncounted"] >= min(REGRET_PERIOD, link["count"] / 4):
            for index, arm in enumerate(known):
                write_record(record, blocked[slot], index, arm["acks"], arm["count"])
            regret, _ = shortfall(kind, parameter, rates, order, record, hull)
            outcome["regret"] = regret - link["regret"]
            link["regret"], link["uncounted"] = regret, 0.0
