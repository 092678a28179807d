"""What both families of trials need."""

from functools import cache

import numpy as np
from numpy.random import Generator

from linkpilot.api import get_preset
from linkpilot.policies.interface import CHOICE, MEASUREMENT, OUTCOME, Problem
from linkpilot.policies.tracker.policy import Tracker
from linkpilot.policies.tracker.tuning import Constants, build_tuning
from linkpilot.sim_client.channels.snr import Fading


def between(rng: Generator, low: float, high: float) -> float:
    """Even on a logarithmic scale."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def pick(rng: Generator, odds: dict):
    weights = np.array(list(odds.values()), float)
    return list(odds)[rng.choice(len(odds), p=weights / weights.sum())]


def any_fading(rng: Generator, doppler_hz: tuple[float, float] = (2, 250)) -> Fading:
    k_factor = 0 if rng.random() < 0.5 else between(rng, 1, 15)
    return Fading(between(rng, *doppler_hz), k_factor, pick(rng, {1: 7, 2: 2, 4: 1}))


def one_link(preset: str, rates: np.ndarray, max_outage: float, constants: Constants) -> tuple:
    """The arrays that `link_at` takes, then one row of each kind for a kernel to fill."""
    tracker = _tracker(preset, tuple(rates), max_outage)
    tuning = build_tuning(tracker.problem, tracker.ladder, constants)
    blocked = np.zeros((1, len(rates) // 64 + 1), np.uint64)
    for arm in get_preset(preset).excluded_arms:
        blocked[0, arm // 64] |= np.uint64(1 << arm % 64)
    return *tracker.new_state(1), tuning, tracker.ladder, blocked, kernel_rows()


def kernel_rows(schedule: int = 1) -> tuple:
    """An outcome, a measurement, a choice and its arms."""
    rows = (np.zeros(1, kind) for kind in (OUTCOME, MEASUREMENT, CHOICE))
    return *rows, np.zeros(schedule, np.int64)


@cache
def _tracker(preset_name: str, rates: tuple[float, ...], max_outage: float) -> Tracker:
    preset = get_preset(preset_name)
    return Tracker(
        Problem(
            rates=np.array(rates),
            thresholds_db=np.array(preset.thresholds_db),
            groups=np.array(preset.groups) if preset.groups else None,
            contended=preset.contended,
            max_outage=max_outage,
        )
    )
