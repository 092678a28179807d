"""Links that play the network's own advice at a fixed price, and record what it can learn.

Every decision is recorded, to judge its boldness by what followed. A few are also kept as lessons,
with each rung's true chance, for the corrections.
"""

import math

import numba
import numpy as np
from closed_loop import RUN, hear, last_sent_slot, send, series_of, snr_db_at, uniform
from common import kernel_rows
from episodes import EPISODE, MOST_RUNGS

from linkpilot.policies.jit import inlined, vector_kernel
from linkpilot.policies.tracker.choosing import lead_s, settle_on
from linkpilot.policies.tracker.clock import is_unheard, slot_s, uses_per_advice
from linkpilot.policies.tracker.features import SPACE, describe
from linkpilot.policies.tracker.history import DB_STEP
from linkpilot.policies.tracker.ladder import health
from linkpilot.policies.tracker.lanes import (
    LANES,
    LANES_FIELD,
    if_positive,
    most,
    total,
    with_lanes,
)
from linkpilot.policies.tracker.learning import start_link
from linkpilot.policies.tracker.learnt import STAKES, corrected, odds_of
from linkpilot.policies.tracker.network import INPUTS, evaluate
from linkpilot.policies.tracker.normal import exp
from linkpilot.policies.tracker.outlook import chance_of, outlook
from linkpilot.policies.tracker.packing import load, store
from linkpilot.policies.tracker.state import link_at, threshold_db

_BY_RUNG = ("f4", (MOST_RUNGS,))
DECISION = np.dtype(
    [
        ("inputs", "f4", (SPACE,)),  # beyond INPUTS: what only the critic knows
        ("rewards", LANES_FIELD),  # at once, of each stake
        ("chosen", LANES_FIELD),  # 1 for the stakes that lead to the rung that was sent
        ("chosen_odds", "f4"),
        ("reward", "f4"),  # expected of the odds
        ("earned", "f4"),  # the same by the true chances
        ("discount", "f4"),  # 0 at an episode's end
        ("importance", "f4"),
    ]
)
LESSON = np.dtype(
    [
        ("inputs", "f4", (SPACE,)),
        *((name, LANES_FIELD) for name in ("level", "fade", "level_variance", "covariance")),
        *((name, LANES_FIELD) for name in ("fade_variance", "extra_variance", "weight", "ceiling")),
        *((name, *_BY_RUNG) for name in ("thresholds_db", "healths", "chances")),
        ("rungs", "f4"),
        ("importance", "f4"),
    ]
)

_HORIZON = 100.0  # decisions, when each is used once
_USUAL_SWING_DB = 1.0
_REGRET_OFFSET = 0.3  # a gain counts relative to a link's usual regret plus this
_EPISODE_BYTES = EPISODE.itemsize


class Herd:
    """Links of one ladder and one kind of traffic. Each starts a new episode when its last ends."""

    def __init__(self, tracker, links: int, episodes: np.ndarray) -> None:
        self.tracker, self.state = tracker, tracker.new_state(links)
        self.runs, self._queue = np.zeros(links, RUN), (episodes, np.zeros(1, np.int64))

    def play(self, links: slice, pool, decisions, lessons, lesson_gap: int) -> None:
        """Fill decisions[link, turn], and lessons[link, turn // lesson_gap]."""
        state, runs = [array[links] for array in self.state], self.runs[links]
        arrays = (*state, self.tracker.tuning, self.tracker.ladder, np.zeros((len(runs), 1), "u8"))
        _without_gil(arrays, runs, self._queue, pool, kernel_rows(), decisions, lessons, lesson_gap)


@numba.njit(nogil=True)
def _without_gil(*arguments):
    _play(*arguments)


@vector_kernel
def _play(arrays, runs, queue, pool, rows, decisions, lessons, lesson_gap):
    chances, table = np.empty(MOST_RUNGS, np.float32), np.empty(2 * LANES, np.float32)
    for slot, run in enumerate(runs):
        link, lesson_turn = link_at(*arrays, slot), np.random.randint(lesson_gap)
        for turn in range(decisions.shape[1]):
            if run.decided >= run.decisions:
                _restart(arrays, runs, slot, queue, pool)
            series_db = series_of(pool, run)
            if run.decided % run.schedule == 0:
                hear(link, run, series_db, rows)
            decision = with_lanes(decisions[slot, turn])
            inputs = decisions[slot, turn].inputs
            plain, rung = _decide(link, run, inputs, decision, chances, table)
            if run.overridden:
                rung = min(max(rung + np.random.randint(-8, 9), 0), len(link.ladder) - 1)
            send(run, series_db, rung)
            _find_true_chances(run, series_db, chances)
            decision.earned = _earned(link, run, chances, table)
            decision.discount *= run.decided < run.decisions
            if turn % lesson_gap == lesson_turn:
                lesson = lessons[slot, turn // lesson_gap]
                lesson.inputs[:] = decisions[slot, turn].inputs
                lesson.importance = decision.importance
                lesson.chances[:] = chances
                _write_lesson(link, plain, lesson)


@vector_kernel
def _restart(arrays, runs, slot, queue, pool):
    episodes, taken = queue
    links, rungs, groups = arrays[:3]
    links[slot : slot + 1].view(np.uint8)[:] = 0
    rungs[slot].view(np.uint8)[:] = 0
    groups[slot].view(np.uint8)[:] = 0
    run_bytes = runs[slot : slot + 1].view(np.uint8)
    run_bytes[:] = 0
    run_bytes[:_EPISODE_BYTES] = episodes[taken[0] % len(episodes) :][:1].view(np.uint8)
    taken[0] += 1
    link, run = link_at(*arrays, slot), runs[slot]
    start_link(link.own, link.groups, link.tuning, 0.0)
    run.usual_rate = 0.2
    for part in range(128):
        sampled = int(part / 128 * run.decisions * run.hold / run.duty)
        snr_db, rate = snr_db_at(run, series_of(pool, run), sampled), link.ladder[0].rate
        for rung in range(len(link.ladder)):
            rate = link.ladder[rung].rate if run.thresholds_db[rung] < snr_db else rate
        run.usual_rate += rate / 128


@inlined
def _decide(link, run, inputs, decision, chances, table):
    """As `advise` does without scouts and audits, but working out every stake's rung."""
    own, ladder = link.own, link.ladder
    held, price = uses_per_advice(own), run.price * run.usual_rate
    own.debt = 0  # no target is kept here, so nothing may call up the guard
    ahead_s = lead_s(link, held, run.now_s) + run.decided % run.schedule * slot_s(own)
    plain = outlook(link, ahead_s, held, 0.0, 0.0)
    describe(link, plain.seen, ahead_s, held, price, inputs)
    reweighing, shift, sharpening, boldness = evaluate(link.tuning.weights, inputs)
    view, odds = corrected(plain, reweighing, shift, sharpening), odds_of(boldness)

    # What could be had by knowing the SNR. Being linear in the chances, it is a fair baseline.
    best_value, knowing, fastest = -1.0, 0.0, -price
    for rung in range(len(ladder)):
        chances[rung] = chance_of(link, view, rung)
    for rung in range(len(ladder)):
        knowing += max(ladder[rung].rate - fastest, 0.0) * chances[rung]
        fastest = max(fastest, ladder[rung].rate)
        if (ladder[rung].rate + price) * chances[rung] > best_value:
            own.steady_rung, best_value = rung, (ladder[rung].rate + price) * chances[rung]
    rate = ladder[own.steady_rung].rate
    stakes = 1 + 0 * odds if is_unheard(own) else load(STAKES, 0)
    prices, rungs, values, best = stakes * (price + rate) - rate, 0 * odds, 0 * odds, 0 * odds - 1
    for rung in range(len(ladder)):
        bold = (ladder[rung].rate + prices) * chances[rung]
        rungs = if_positive(bold - best, rung, rungs)
        values = if_positive(bold - best, (ladder[rung].rate + price) * chances[rung], values)
        best = most(best, bold)

    rung = _drawn(table, odds, rungs, uniform(run, 7, run.decided))
    own.since_probe = (own.since_probe + 1) * (rung == own.steady_rung)
    settle_on(link, view, rung, chances[rung], run.now_s)
    decision.rewards = (values - knowing) / run.usual_rate
    decision.chosen = if_positive(abs(rungs - rung), 0, 1)
    decision.chosen_odds = total(odds * decision.chosen)
    decision.reward = total(odds * decision.rewards)
    run.usual_regret -= max(0.002, 1 / (run.decided + 1)) * (decision.reward + run.usual_regret)
    decision.importance = 1 / (max(run.usual_regret, 0.0) + _REGRET_OFFSET)
    # News lasts longer on a calm link, where the rewards to come are also less noisy.
    calm = min(max(_USUAL_SWING_DB / (abs(own.swing[4]) * DB_STEP + 0.1), 0.8), 5.0)
    horizon = _HORIZON * calm / run.hold**0.35 / (1 if run.duty == 1 else 1.5)
    decision.discount = 1 / (1 + 1 / horizon)
    inputs[INPUTS] = math.log(run.usual_rate / rate)
    inputs[INPUTS + 1] = math.log(run.price + 0.02) / 2
    inputs[INPUTS + 2] = math.log(1 / (1 - decision.discount) / _HORIZON)
    return plain, rung


@inlined
def _drawn(table, odds, rungs, left):
    store(table, 0, odds)
    store(table, LANES, rungs)
    for stake in range(LANES):
        left -= table[stake]
        if left < 0:
            return int(table[LANES + stake])
    return int(table[LANES])


@inlined
def _write_lesson(link, plain, record):
    lesson, seen = with_lanes(record), plain.seen
    lesson.level, lesson.fade, lesson.covariance = seen.level, seen.fade, seen.covariance
    lesson.level_variance, lesson.fade_variance = seen.level_variance, seen.fade_variance
    lesson.extra_variance, lesson.weight = plain.extra_variance, plain.weight
    lesson.ceiling, lesson.rungs = plain.ceiling, len(link.ladder)
    for rung in range(len(link.ladder)):
        record.thresholds_db[rung] = threshold_db(link, rung)
        record.healths[rung] = health(link.rungs[rung], link.tuning)


@inlined
def _earned(link, run, chances, table):
    price = run.price * run.usual_rate
    earned, fastest = 0.0, -price
    for stake in range(LANES):
        rung = int(table[LANES + stake])
        earned += table[stake] * (link.ladder[rung].rate + price) * chances[rung]
    for rung in range(len(link.ladder)):
        earned -= max(link.ladder[rung].rate - fastest, 0.0) * chances[rung]
        fastest = max(fastest, link.ladder[rung].rate)
    return earned / run.usual_rate


@inlined
def _find_true_chances(run, series_db, chances):
    for first in range(0, MOST_RUNGS, LANES):
        thresholds_db = load(run.thresholds_db, first)
        clear = 0 * thresholds_db
        for back in range(run.hold):
            snr_db = snr_db_at(run, series_db, last_sent_slot(run, back))
            clear += 1 / (1 + exp((thresholds_db - snr_db) / run.scale_db))
        store(chances, first, clear * load(run.ceilings, first) / run.hold)
