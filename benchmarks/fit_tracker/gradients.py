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
)
from linkpilot.policies.tracker.learnt import (
    BUMP_UNITS,
    CURVES,
    IS_FLOOR,
    MOST_OUTPUT,
    read_outputs,
)
from linkpilot.policies.tracker.normal import exp, log
from linkpilot.policies.tracker.packing import load, scratch, store

NEWS_WORTH = 1.1  # makes up for what news is worth beyond the horizon

_RUNGS = np.arange(MOST_RUNGS, dtype=np.float32)
_THREE_LANES, _CURVES_BY_RUNG = 3 * LANES, CURVES * MOST_RUNGS
_SUREST = 1e-5
_MOST_GRADIENT = 50.0
_RIDGE = 2e-6  # the bumps overlap, and would wander where they cancel


@vector_kernel
def find_gradients(lessons, outputs, gradients):
    """Returns the mean log loss of the forecasts, and the mean that the bumps explain."""
    loss = explained = 0.0
    for row, record in enumerate(lessons):
        first, second = load(outputs[row], 0), load(outputs[row], LANES)
        shares, centres, slopes, floor = read_outputs(first, second, record.floor)
        loss += _forecast_gradients(record, shares, centres, slopes, floor, gradients[row])
        # Least squares on what the draw changed: Nie and Wager's R-learner (2021).
        lesson, units = with_lanes(record), load(BUMP_UNITS, 0)
        news = units * lesson.news * lesson.importance
        claimed, found = total(second * news), NEWS_WORTH * lesson.advantage * lesson.importance
        by_height = lesson.weight * (claimed - found) * news + if_positive(
            units, _RIDGE * second, 0
        )
        explained += lesson.weight * claimed * (2 * found - claimed)
        # An output beyond its bound has no effect, so it is pulled back instead.
        by_first = 0.5 * lesson.importance * load(gradients[row], 0)
        by_second = 0.5 * lesson.importance * load(gradients[row], LANES) + by_height
        store(gradients[row], 0, _bounded(by_first) + 0.05 * _excess(first, MOST_OUTPUT - 1))
        store(gradients[row], LANES, _bounded(by_second) + 0.05 * _excess(second, MOST_OUTPUT - 1))
    return loss / len(lessons), explained / len(lessons)


@inlined
def _forecast_gradients(record, shares, centres, slopes, floor, gradients):
    """Of the log loss over all rungs, which counts most where decisions are made: near 1.

    Here the lanes are rungs. Returns the plain log loss.
    """
    curves, clears = scratch(_THREE_LANES, np.float32), scratch(_CURVES_BY_RUNG, np.float32)
    store(curves, 0, shares * (1 - floor))
    store(curves, LANES, centres)
    store(curves, 2 * LANES, slopes)
    by_chance, loss, by_all = scratch(MOST_RUNGS, np.float32), 0.0, 0.0
    for first in range(0, MOST_RUNGS, LANES):
        chance, truth = 0 * shares, load(record.chances, first)
        for curve in range(CURVES):
            margin = curves[LANES + curve] - load(record.thresholds, first)
            clear = 1 / (1 + exp(-margin * curves[2 * LANES + curve]))
            store(clears, curve * MOST_RUNGS + first, clear)
            chance += curves[curve] * clear
        is_rung, sure = (
            record.rungs - load(_RUNGS, first),
            least(most(chance, _SUREST), 1 - _SUREST),
        )
        emphasis = 0.3 + 4 * sure * sure * sure * sure * least((1 - sure) * 100 + 0.2, 1)
        slope = emphasis * (sure - truth) / (sure * (1 - sure) + 10 * _SUREST)
        store(by_chance, first, if_positive(is_rung, slope, 0))
        by_all += total(load(by_chance, first) * chance)
        loss -= total(if_positive(is_rung, truth * log(sure) + (1 - truth) * log(1 - sure), 0))
    store(gradients, LANES, -by_all * floor * load(IS_FLOOR, 0))
    for curve in range(CURVES):
        by_share = by_centre = by_slope = 0 * shares
        for first in range(0, MOST_RUNGS, LANES):
            clear = load(clears, curve * MOST_RUNGS + first)
            pull = load(by_chance, first) * curves[curve] * clear
            by_share += pull
            pull *= (1 - clear) * curves[2 * LANES + curve]
            by_centre += pull
            by_slope += pull * (curves[LANES + curve] - load(record.thresholds, first))
        gradients[curve] = total(by_share) - by_all * curves[curve] / (1 - floor)
        gradients[CURVES + curve], gradients[LANES + curve] = total(by_centre), total(by_slope)
    return loss


@inlined
def _excess(x, bound):
    return x - least(most(x, -bound), bound)


@inlined
def _bounded(gradient):
    return least(most(gradient, -_MOST_GRADIENT), _MOST_GRADIENT)
