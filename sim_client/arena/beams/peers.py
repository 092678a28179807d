"""The peers' results in one case, each with its settings chosen in hindsight.

Their OLLA aims at the target or below, but they keep their goodput even where they miss it.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from linkpilot.api import get_preset
from linkpilot.sim_client.arena.beams.cases import BeamCase
from linkpilot.sim_client.arena.beams.rules import (
    Sampling,
    Sweeping,
    play_discounted_thompson,
    play_sweeps,
)
from linkpilot.sim_client.arena.cellular import PRESET
from linkpilot.sim_client.arena.peers import BOLD_TARGET_SHARES, Result, best_of
from linkpilot.sim_client.objective import Objective
from linkpilot.sim_client.olla import OllaRule, ladder_of, new_olla

BETTER_PEER = "better of the two"
SWEEPS, THOMPSON = "periodic sweeps + OLLA", "discounted Thompson"
RECOVERY = "sweeps with recovery"

Settings = tuple[float, ...]
Axes = Sequence[Sequence[float]]

# A search starts from the first value on each axis.
_OLLA: Axes = ((0.5, 1.0, 0.75, 0.3, 0.15), (0.25, 0.01, 0.03, 0.06, 0.125, 0.5, 1.0, 2.0))
_PERIODIC: Axes = (
    (0.2, 0.025, 0.05, 0.1, 0.14, 0.28, 0.4, 0.8, 1.6, 100.0, math.inf),
    (1.0, 0.0, 3.0),
    (0.0, 0.4, 0.75),
)
_RECOVERING: Axes = (
    (0.05, 0.01, 0.025, 0.1, 0.2, math.inf),
    (12.0, 5.0, 8.0, 20.0, 40.0, math.inf),
    (0.2, 0.05, 0.1, 0.4, math.inf),
)
_SAMPLING: Axes = (
    (0.03, 0.003, 0.01, 0.1, 0.3, 1.0, 10.0),
    (0.15, 0.02, 0.05, 0.1, 0.22, 0.3, 0.5),
    (0.5, 0.1, 2.0),
)


def peer_results(
    case: BeamCase,
    max_outage: float,
    declared: bool,
    *,
    bandits: bool = True,
    objective: Objective | None = None,
) -> dict[str, Result]:
    preset = get_preset(PRESET)
    rates, ladder = np.array(preset.rates), ladder_of(preset.rates, preset.thresholds_db)
    course = case.course
    shares, steps_db = _OLLA
    tuned: Axes = ((*shares, *BOLD_TARGET_SHARES), steps_db) if objective else _OLLA

    def sweeps(target_share: float, step_db: float, *settings: float) -> Result:
        olla = new_olla([OllaRule(target_share * max_outage, step_db, stops_at_ends=True)], ladder)
        return case.score(
            play_sweeps(course, ladder, olla, Sweeping(*settings), declared), objective
        )

    def thompson(target_share: float, step_db: float, *settings: float) -> Result:
        rule = OllaRule(target_share * max_outage, step_db, stops_at_ends=True)
        ollas = np.repeat(new_olla([rule], ladder), course.snr_db.shape[1])
        rng = np.random.default_rng(0)
        return case.score(
            play_discounted_thompson(course, rates, ladder, ollas, Sampling(*settings), rng),
            objective,
        )

    periodic, settings = _search(sweeps, (*tuned, *_PERIODIC))
    recovering, _ = _search(sweeps, (*tuned, *_PERIODIC, *_RECOVERING), settings)
    named = {SWEEPS: periodic}
    if bandits:
        named[THOMPSON], _ = _search(thompson, (*tuned, *_SAMPLING))
    return {
        BETTER_PEER: best_of(named.values()),
        **named,
        RECOVERY: best_of([periodic, recovering]),
    }


def _search(
    play: Callable[..., Result], axes: Axes, start: Settings = ()
) -> tuple[Result, Settings]:
    """Improve one setting at a time, until none helps."""
    played = cache(play)
    best, before = (*start, *(axis[0] for axis in axes[len(start) :])), None
    while best != before:
        before = best
        for index in reversed(range(len(axes))):
            others = [(*best[:index], each, *best[index + 1 :]) for each in axes[index]]
            best = max([best, *others], key=lambda each: played(*each).rank)
    return played(*best), best
