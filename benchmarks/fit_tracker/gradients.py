"""How the network's outputs should change, for each lesson and each decision."""

import math

from linkpilot.policies.jit import inlined, kernel, vector_kernel
from linkpilot.policies.tracker.bank import Forecast
from linkpilot.policies.tracker.lanes import LANES, least, most, total, with_lanes
from linkpilot.policies.tracker.learnt import MOST_LOGIT, MOST_SHARPENING, corrected, odds_of
from linkpilot.policies.tracker.outlook import Outlook, curves
from linkpilot.policies.tracker.packing import load, store

_SUREST = 1e-5
_MOST_GRADIENT = 50.0
_MOST_SHIFT = 8.0
_MOST_ODDS_RATIO = 3.0


@inlined
def _excess(x, bound):
    return x - least(most(x, -bound), bound)


@vector_kernel
def correction_gradients(lessons, tunings, outputs, gradients):
    """Of the log loss over all rungs, which counts most where decisions are made: near 1.

    Returns the mean of the plain log loss.
    """
    tuning, loss = with_lanes(tunings[0]), 0.0
    for row, record in enumerate(lessons):
        lesson, output = with_lanes(record), outputs[row]
        reweighing, shift, sharpening = load(output, 0), load(output, LANES), load(output, 32)
        view = corrected(_outlook_of(lesson, tuning), reweighing, shift, sharpening)
        by_weight = by_shift = by_sharpening = 0 * shift
        for rung in range(int(lesson.rungs)):
            clear, z = curves(tuning, view, record.thresholds_db[rung], 0.0)
            shares = view.weight * view.ceiling * record.healths[rung]
            chance, truth = total(shares * clear), record.chances[rung]
            sure = min(max(chance, _SUREST), 1 - _SUREST)
            emphasis = 0.3 + 4 * sure**4 * min((1 - sure) * 100 + 0.2, 1.0)
            slope = emphasis * (sure - truth) / (sure * (1 - sure) + 10 * _SUREST)
            by_logit = slope * shares * clear * (1 - clear)
            by_weight += slope * (shares * clear - view.weight * chance)
            by_shift += by_logit * (view.steepness + 3 * tuning.lightness * z * z)
            by_sharpening += by_logit * view.steepness * z
            if row % 16 == 0:
                loss -= truth * math.log(sure) + (1 - truth) * math.log(1 - sure)
        # An output beyond its bound has no effect, so it is pulled back instead.
        parts = (
            (by_weight, _excess(reweighing, MOST_LOGIT - 1)),
            (by_shift, _excess(shift, _MOST_SHIFT)),
            (by_sharpening, 10 * _excess(sharpening, MOST_SHARPENING - 0.1)),
        )
        for part, (gradient, excess) in enumerate(parts):
            weighed = 0.5 * lesson.importance * gradient
            bounded = weighed - _excess(weighed, _MOST_GRADIENT)
            store(gradients[row], part * LANES, bounded + 0.02 * excess)
    return loss * 16 / len(lessons)


@inlined
def _outlook_of(lesson, tuning):
    zero = 0 * lesson.level
    variances = lesson.level_variance, lesson.covariance, lesson.fade_variance
    seen = Forecast(lesson.level, lesson.fade, *variances, zero, zero)
    shape = lesson.weight, lesson.ceiling, zero, tuning.steepness
    return Outlook(seen, zero, lesson.extra_variance, *shape, 0.0, 0.0, 0.0)


@vector_kernel
def boldness_gradients(decisions, advantages, barrier, outputs, gradients):
    """The policy gradient: exact for what a stake earns at once, sampled for what follows.

    `barrier` keeps every stake in play, or the costly ones would go before their worth is known.
    """
    for row, record in enumerate(decisions):
        decision, logits = with_lanes(record), load(outputs[row], 0)
        odds = odds_of(logits)
        chosen = total(odds * decision.chosen)
        at_once = odds * (decision.rewards - total(odds * decision.rewards))
        played = max(decision.chosen_odds, chosen / _MOST_ODDS_RATIO)
        later = advantages[row] / played * odds * (decision.chosen - chosen)
        kept_in_play = barrier * (odds - 1 / LANES) + 0.001 * _excess(logits, MOST_LOGIT - 3)
        store(gradients[row], 0, kept_in_play - decision.importance * (at_once + later))


@kernel
def find_advantages(decisions, values, trace, advantages):
    """Generalised advantage estimation, along each row of [link, turn]."""
    for link in range(len(decisions)):
        advantage = advantages[link, -1] = 0.0
        for turn in range(decisions.shape[1] - 2, -1, -1):
            reward, discount = decisions[link, turn].reward, decisions[link, turn].discount
            ahead = discount * (values[link, turn + 1] + discount**trace * advantage)
            advantage = reward + ahead - values[link, turn] if discount else 0.0
            advantages[link, turn] = advantage
