"""Other link adapters' rules, written from their descriptions. Each plays one whole case.

A rule hears every outcome by itself even where linkpilot gets only counts. It is given
success[transmission, arm] to draw its outcomes from, and returns the arms that it sent.
"""

import math

import numpy as np
from numpy.random import Generator

from linkpilot.api.columns import Floats, Ints
from linkpilot.policies.jit import kernel, vector_kernel
from linkpilot.policies.mixtures import best_under_outage
from linkpilot.sim_client.arena.cases import Script
from linkpilot.sim_client.olla import Ladder, Records, olla_choose, olla_measure, olla_observe
from linkpilot.sim_client.radio import STEEP_DB, logistic_scale_db

_SCALE_DB = logistic_scale_db(STEEP_DB)
_OAI_WINDOW_S = 0.1
_OAI_FIRST_MCS, _OAI_LEAST_MCS = 9, 6
_SALAD_HISTORY = 15
_GRID_STEP_DB = 0.5


@kernel
def _news(script: Script, turn: int) -> range:
    """The transmissions whose outcomes arrive just before this one."""
    return range(script.heard[turn - 1] if turn else 0, script.heard[turn])


@kernel
def _highest_rung(ladder: Ladder, snr_db: float, loss: float) -> int:
    """The fastest rung whose nominal loss at this SNR is at most `loss`."""
    usable_db = snr_db - _SCALE_DB * math.log((1 - loss) / loss)
    return max(int(np.searchsorted(ladder.thresholds_db, usable_db, side="right")) - 1, 0)


@kernel
def play_olla(script: Script, success: Floats, ladder: Ladder, state: Records) -> Ints:
    """Returns arms[rule, transmission], for each rule in `state`."""
    arms = np.empty((len(state), len(success)), np.int64)
    for turn in range(len(success)):
        for rule in range(len(state)):
            for sent in _news(script, turn):
                acked = int(script.luck[sent] < success[sent, arms[rule, sent]])
                olla_observe(state, rule, ladder, arms[rule, sent], acked, 1 - acked)
            olla_measure(state, rule, script.report_db[turn])
            arms[rule, turn] = (
                olla_choose(state, rule, ladder) if script.decides[turn] else arms[rule, turn - 1]
            )
    return arms


@kernel
def play_oai(
    script: Script, success: Floats, ladder: Ladder, target: float, as_shipped: bool
) -> Ints:
    """OpenAirInterface's: one step every 100 ms if the smoothed loss is off the target by half.

    As shipped it starts at MCS 9, does not step below 6, and each report caps it. Otherwise it
    starts from the first report, or else from the middle of the ladder, and has no limits.
    """
    arms, cap = np.empty(len(success), np.int64), len(ladder.arms) - 1
    rung, least = (_OAI_FIRST_MCS, _OAI_LEAST_MCS) if as_shipped else (len(ladder.arms) // 2, 0)
    smoothed, lost, count, window_end_s = target, 0, 0, _OAI_WINDOW_S
    reported = False
    for turn in range(len(arms)):
        for sent in _news(script, turn):
            lost += script.luck[sent] >= success[sent, arms[sent]]
            count += 1
        if not math.isnan(script.report_db[turn]):
            supported = _highest_rung(ladder, script.report_db[turn], target)
            if as_shipped:
                cap = supported
            elif not reported:
                rung, reported = supported, True
        if script.time_s[turn] >= window_end_s and count:
            smoothed = 0.9 * smoothed + 0.1 * lost / count
            rung = min(rung, cap)
            rung += int(smoothed < 0.5 * target and rung < cap)
            rung -= int(smoothed > 1.5 * target and rung > least)
            lost, count, window_end_s = 0, 0, script.time_s[turn] + _OAI_WINDOW_S
        arms[turn] = ladder.arms[min(rung, cap)] if script.decides[turn] else arms[turn - 1]
    return arms


@kernel
def play_salad(
    script: Script,
    success: Floats,
    ladder: Ladder,
    target: float,
    learning_rate: float,
    reports: bool,
    rng: Generator,
) -> Ints:
    """SALAD's (arXiv 2510.05784). With `reports`, its estimate also moves as they do.

    The estimate is kept near the ladder and losses on the safest arm are not integrated, which
    spares it the wind-up that the plain rule has.
    """
    rungs = np.empty(len(success), np.int64)
    lowest_db, highest_db = ladder.thresholds_db[0] - 3, ladder.thresholds_db[-1] + 3
    estimate_db = report_db = (lowest_db + highest_db) / 2
    errors, variances = np.zeros(_SALAD_HISTORY), np.full(_SALAD_HISTORY, 1e-9)
    integral = 0.0
    for turn in range(len(rungs)):
        for sent in _news(script, turn):
            lost = script.luck[sent] >= success[sent, ladder.arms[rungs[sent]]]
            margin = (estimate_db - ladder.thresholds_db[rungs[sent]]) / _SCALE_DB
            predicted = min(max(1 / (1 + math.exp(margin)), 0.05), 0.95)
            estimate_db += learning_rate * (predicted - lost) / min(max(_SCALE_DB, 0.5), 2)
            estimate_db = min(max(estimate_db, lowest_db), highest_db)
            integral += (target - lost) * (rungs[sent] > 0)
            errors[sent % _SALAD_HISTORY] = predicted - lost
            variances[sent % _SALAD_HISTORY] = predicted * (1 - predicted)
        if reports and not math.isnan(script.report_db[turn]):
            estimate_db += script.report_db[turn] - report_db
            report_db = script.report_db[turn]
        if script.decides[turn]:
            probes = errors.sum() > 0.25 * math.sqrt(variances.sum()) and rng.random() < 0.15
            loss = min(max((0.95 if probes else target) + 0.02 * integral, 0.001), 0.99)
            rungs[turn] = _highest_rung(ladder, estimate_db, loss)
        else:
            rungs[turn] = rungs[turn - 1]
    return np.asarray(ladder.arms[rungs])


@vector_kernel
def play_latent_thompson(
    script: Script,
    success: Floats,
    rates: Floats,
    thresholds_db: Floats,
    blur: float,
    back_off_db: float,
    rng: Generator,
) -> Ints:
    """Latent Thompson sampling (arXiv 2010.08651), on a grid of offsets from the last report.

    After each outcome, the share `blur` of each point's belief moves to either neighbour. The
    rule has no target, so `back_off_db` is added to let it keep one.
    """
    grid_db = np.arange(thresholds_db.min() - 3, thresholds_db.max() + 9, _GRID_STEP_DB)
    curves = np.empty((len(rates), len(grid_db)))
    for arm in range(len(rates)):
        for point in range(len(grid_db)):
            margin = (grid_db[point] - thresholds_db[arm]) / (2 * _SCALE_DB)
            curves[arm, point] = 1e-3 + 0.998 / (1 + math.exp(-margin))
    belief, before = np.ones(len(grid_db)), np.empty(len(grid_db))
    arms, reported = np.empty(len(success), np.int64), np.empty(len(success), np.int64)
    last, shift = len(grid_db) - 1, 0
    for turn in range(len(arms)):
        for sent in _news(script, turn):
            lost = script.luck[sent] >= success[sent, arms[sent]]
            for point in range(len(belief)):
                chance = curves[arms[sent], min(max(point + reported[sent], 0), last)]
                before[point] = belief[point] * (1 - chance if lost else chance) + 1e-12
            scale = 1 / before.sum()
            for point in range(len(belief)):
                beside = before[max(point - 1, 0)] + before[min(point + 1, last)]
                belief[point] = scale * ((1 - 2 * blur) * before[point] + blur * beside)
        if not math.isnan(script.report_db[turn]):
            shift = round((script.report_db[turn] - grid_db[last // 2]) / _GRID_STEP_DB)
        reported[turn] = shift
        if script.decides[turn]:
            drawn = _draw(belief, rng) + shift - round(back_off_db / _GRID_STEP_DB)
            arms[turn] = _best_goodput(rates, curves, min(max(drawn, 0), last))
        else:
            arms[turn] = arms[turn - 1]
    return arms


@kernel
def _draw(weights: Floats, rng: Generator) -> int:
    left = rng.random() * weights.sum()
    for index in range(len(weights)):
        left -= weights[index]
        if left <= 0:
            break
    return index


@kernel
def _best_goodput(rates: Floats, curves: Floats, point: int) -> int:
    best, best_goodput = 0, 0.0
    for arm in range(len(rates)):
        goodput = rates[arm] * (curves[arm, point] - 1e-3)
        if goodput > best_goodput:
            best, best_goodput = arm, goodput
    return best


@kernel
def play_constrained_thompson(
    script: Script,
    success: Floats,
    rates: Floats,
    order: Ints,
    target: float,
    kept: float,
    rng: Generator,
) -> Ints:
    """Constrained Thompson sampling (arXiv 1902.11102). Each outcome scales counts by `kept`."""
    arms = np.empty(len(success), np.int64)
    counts, drawn = np.zeros((2, len(rates))), np.empty(len(rates))
    vertices = np.empty(len(rates), np.int64)
    for turn in range(len(arms)):
        for sent in _news(script, turn):
            counts *= kept
            counts[int(script.luck[sent] < success[sent, arms[sent]]), arms[sent]] += 1
        if script.decides[turn]:
            for arm in range(len(rates)):
                drawn[arm] = rng.beta(1 + counts[1, arm], 1 + counts[0, arm])
            safe, risky, share, _ = best_under_outage(rates, drawn, order, target, vertices)
            arms[turn] = risky if rng.random() < share else safe
        else:
            arms[turn] = arms[turn - 1]
    return arms
