"""How the network's outputs should change, for each lesson."""

import numpy as np
from episodes import MOST_RUNGS

from linkpilot.policies.jit import inlined, vector_kernel
from linkpilot.policies.tracker.lanes import (
    LANES,
    if_positive,
    least,
    most,
    total,
    with_lanes,
    within,
)
from linkpilot.policies.tracker.learnt import (
    BUMP_UNITS,
    IS_FLOOR,
    MOST_OUTPUT,
    read_curves,
    read_floor,
    units_db,
)
from linkpilot.policies.tracker.normal import exp, log
from linkpilot.policies.tracker.packing import load, scratch, store

NEWS_WORTH = 1.1  # makes up for what news is worth beyond the horizon

_CURVES_BY_RUNG = LANES * MOST_RUNGS
_RUNGS = np.arange(MOST_RUNGS, dtype=np.float32)
_SUREST = 1e-5
_MOST_GRADIENT = 50.0
_RIDGE = 2e-6  # the bumps overlap, and would wander where they cancel


@vector_kernel
def find_gradients(lessons, all_outputs, gradients):
    """Returns the mean log loss of the forecasts, and the mean that the bumps explain."""
    loss = explained = 0.0
    for row, record in enumerate(lessons):
        lesson, own = with_lanes(record), all_outputs[row]
        outputs = load(own, 0), load(own, LANES), load(own, 2 * LANES), load(own, 3 * LANES)
        own_loss, by_share, by_centre, by_slope, by_floor = _forecast_gradients(lesson, outputs)
        loss += own_loss * lesson.weight
        # Least squares on what the draw changed: Nie and Wager's R-learner (2021).
        units = load(BUMP_UNITS, 0)
        news = units * lesson.news * lesson.importance
        claimed, found = total(outputs[3] * news), NEWS_WORTH * lesson.advantage * lesson.importance
        weight = lesson.weight * lesson.answered
        by_height = weight * (claimed - found) * news + if_positive(units, _RIDGE * outputs[3], 0)
        explained += weight * claimed * (2 * found - claimed)
        scale = 0.5 * lesson.importance * lesson.weight
        found_for = (
            scale * by_share,
            scale * by_centre,
            scale * by_slope,
            scale * by_floor + by_height,
        )
        for part, gradient in enumerate(found_for):
            # An output beyond its bound has no effect, so it is pulled back instead.
            excess = outputs[part] - within(outputs[part], MOST_OUTPUT - 1)
            store(gradients[row], part * LANES, within(gradient, _MOST_GRADIENT) + 0.05 * excess)
    return loss / len(lessons), explained / len(lessons)


@inlined
def _forecast_gradients(lesson, outputs):
    """Returns the plain log loss, and then the gradients of the emphasised one."""
    curves, floor = (
        read_curves(outputs, lesson.origins_db, lesson.unit_db),
        read_floor(outputs, lesson.floor),
    )
    shares, rungs = curves.share * (1 - floor), int(lesson.rungs)
    clears, chances = scratch(_CURVES_BY_RUNG, np.float32), scratch(MOST_RUNGS, np.float32)
    for rung in range(MOST_RUNGS):
        clear = 1 / (1 + exp((lesson.thresholds_db[rung] - curves.centre_db) * curves.slope))
        store(clears, rung * LANES, clear)
        chances[rung] = total(shares * clear)
    by_chance, loss, by_all = scratch(MOST_RUNGS, np.float32), 0.0, 0.0
    for first in range(0, MOST_RUNGS, LANES):
        chance, truth = load(chances, first), load(lesson.chances, first)
        is_rung, sure = rungs - load(_RUNGS, first), least(most(chance, _SUREST), 1 - _SUREST)
        slope = (sure - truth) / (sure * (1 - sure) + 10 * _SUREST)
        store(by_chance, first, if_positive(is_rung, _emphasis(sure, lesson.stakes) * slope, 0))
        by_all += total(load(by_chance, first) * chance)
        loss -= total(if_positive(is_rung, truth * log(sure) + (1 - truth) * log(1 - sure), 0))
    by_share = by_centre = by_slope = 0 * shares
    for rung in range(rungs):
        clear = load(clears, rung * LANES)
        pull = by_chance[rung] * shares * clear
        by_share += pull
        pull *= (1 - clear) * curves.slope
        by_centre += pull
        by_slope += pull * (curves.centre_db - lesson.thresholds_db[rung])
    by_share -= by_all * curves.share
    by_floor = -by_all * floor * load(IS_FLOOR, 0)
    return loss, by_share, by_centre * units_db(lesson.unit_db), by_slope, by_floor


@inlined
def _emphasis(chance, stakes):
    """An error counts most where decisions are made: the nearer to 1, the more a loss costs.

    The rule stays proper, since the emphasis goes by the forecast and not by the truth.
    """
    risk = (1 - chance) * stakes
    near = 4 * chance * chance * chance * chance * least(risk * 60 + 0.2, 1)
    return (0.3 + near * stakes / (1 + 10 * risk * (1 - 1 / stakes))) / stakes**0.4
