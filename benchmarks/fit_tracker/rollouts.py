"""Links that play the network's own advice at a set price, and keep some decisions as lessons.

A lesson holds each rung's true chance, for the forecast, and how much better things went after it
than a critic expected, for the worth of news. So that this can be put down to the rung that was
sent, rungs are drawn at random, the more rarely the worse they seem.
"""

import math

import numba
import numpy as np
from closed_loop import RUN, hear, last_sent_slot, send, series_of, snr_db_at, true_chance, uniform
from common import kernel_rows
from critic import criticise, find_advantages, foretell
from episodes import EPISODE, MOST_RUNGS, draw_episodes

from linkpilot.policies.jit import inlined, vector_kernel
from linkpilot.policies.tracker.choosing import FREE, dutiful_rung, lead_s, look_ahead, settle_on
from linkpilot.policies.tracker.clock import slot_s, uses_per_advice
from linkpilot.policies.tracker.extremes import landmarks_db
from linkpilot.policies.tracker.ladder import health
from linkpilot.policies.tracker.lanes import LANES, LANES_FIELD, total, with_lanes
from linkpilot.policies.tracker.learning import start_link
from linkpilot.policies.tracker.learnt import HOPELESS_PROBE, bumps, news_worth
from linkpilot.policies.tracker.network import SPACE
from linkpilot.policies.tracker.normal import exp, log
from linkpilot.policies.tracker.outlook import highest_chance, success
from linkpilot.policies.tracker.packing import load, scratch, store
from linkpilot.policies.tracker.price import note_doubt
from linkpilot.policies.tracker.state import link_at, threshold_db

_BY_RUNG = ("f4", (MOST_RUNGS,))
LESSON = np.dtype(
    [
        ("space", "i2", (SPACE + LANES,)),
        ("thresholds_db", *_BY_RUNG),
        ("origins_db", LANES_FIELD),  # of the curves
        ("unit_db", "f4"),
        ("stakes", "f4"),  # what a loss costs, over the rate that it fails to deliver
        ("answered", "f4"),  # 1 if its news has had time to come back
        ("chances", *_BY_RUNG),  # on a healthy rung
        ("news", LANES_FIELD),  # each bump at the rung that was sent, less its mean over the draw
        ("rungs", "f4"),
        ("floor", "f4"),  # the bank's
        ("importance", "f4"),
        ("weight", "f4"),  # makes up for unusual draws and losses being kept more often
        ("value", "f4"),  # the critic's
        ("advantage", "f4"),
        ("turn", "i4"),
    ]
)
_PLAYER = np.dtype([("space", LESSON["space"]), ("usual_rate", "f8"), ("usual_regret", "f8")])

# The share of ordinary decisions that is kept. Those close together teach much the same.
KEPT = {"slot": 0.12, "scheduled": 0.12, "held": 0.25, "long held": 0.45, "sparse": 0.18}

_REGRET_OFFSET = 0.3  # a gain counts relative to a link's usual regret plus this
_GAP_POWER = 1.3
_MOST_STAKES = 60.0
_FIRST_DECISIONS = 12  # of a link: few, but every user sees them
_MOST_WANDERING = 1.5  # of the price's logarithm
_UNANSWERED_TURNS = 24  # the last ones, whose news has not come back
_EPISODE_BYTES = EPISODE.itemsize
_QUEUED = 2000


class Herd:
    """Links of one tracker and one kind of traffic, which play one episode after another."""

    def __init__(self, tracker, traffic: str, reported: bool, links: int, pool, rng) -> None:
        self.tracker, self.links, self._kept, self._pool = tracker, links, KEPT[traffic], pool
        self._draw = lambda: draw_episodes(rng, _QUEUED, tracker, traffic, reported, pool)
        self._arrays = (*tracker.new_state(links), tracker.tuning, tracker.ladder)
        self._arrays += (np.zeros((links, 1), np.uint64),)
        self._links = np.zeros(links, RUN), np.zeros(links, _PLAYER)
        self._queue = self._draw(), np.zeros(1, np.int64)

    def play(self, slots, turns: int, critic, whim: float, lessons) -> tuple[int, float]:
        """Returns how many `lessons` it has filled, and the sum of the links' mean rewards."""
        if self._queue[1] >= _QUEUED:
            self._queue = self._draw(), np.zeros(1, np.int64)
        world = self._arrays, *self._links, self._queue, self._pool, kernel_rows()
        return _without_gil(world, slots, turns, critic, whim, self._kept, lessons)


@numba.njit(nogil=True)
def _without_gil(*arguments):
    return _play(*arguments)


@vector_kernel
def _play(world, slots, turns, critics, whim, kept, lessons):
    arrays, runs, players, queue, pool, rows = world
    rewards, values, discounts = np.empty(turns), np.empty(turns), np.empty(turns)
    table, filled, reward = np.zeros((4, MOST_RUNGS), np.float32), 0, 0.0
    futures = np.empty(turns * LANES, np.float32)
    for slot in slots:
        link, run, player, first = link_at(*arrays, slot), runs[slot], players[slot], filled
        for turn in range(turns):
            if run.decided >= run.decisions:
                _restart(arrays, runs, slot, queue, pool)
                player.usual_rate = _usual_rate(link, run, series_of(pool, run))
            series_db = series_of(pool, run)
            if turn == 0 or run.decided == 0:
                foretell(run, series_db, futures[turn * LANES :])
            if run.decided % run.schedule == 0:
                hear(link, run, series_db, rows)
            plan, rung, odds, rewards[turn] = _decide(link, run, player, whim, table)
            future = load(futures, turn * LANES)
            values[turn], discount = criticise(link, run, player, critics[0], plan, future)
            send(run, series_db, rung)
            discounts[turn] = discount * (run.decided < run.decisions)
            importance = 1 / (max(player.usual_regret, 0.0) + _REGRET_OFFSET)
            reward += rewards[turn] * importance / turns
            keeping = max(kept, min(1 - 1.5 * odds, 5 * kept), _shock(link, run, series_db, plan))
            is_new = run.decided < _FIRST_DECISIONS
            is_kept = is_new or uniform(run, 7, 2 * run.decided) < keeping
            if is_kept and plan.outlook.is_learnt and filled < len(lessons):
                lesson, filled = lessons[filled], filled + 1
                _write_lesson(link, run, player, series_db, plan, rung, table, lesson)
                lesson.importance, lesson.turn = importance, turn
                lesson.weight = 2 / (run.decided + 1) + kept if is_new else kept / keeping
        find_advantages(rewards, values, discounts)
        for lesson in lessons[first:filled]:
            lesson.value, lesson.advantage = values[lesson.turn], rewards[lesson.turn]
            lesson.answered = lesson.turn < turns - _UNANSWERED_TURNS
    return filled, reward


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
    link = link_at(*arrays, slot)
    start_link(link.own, link.groups, link.tuning, 0.0)


@inlined
def _usual_rate(link, run, series_db):
    usual_rate = 0.2
    for part in range(128):
        sampled = int(part / 128 * run.decisions * run.hold / run.duty)
        snr_db, rate = snr_db_at(run, series_db, sampled), link.ladder[0].rate
        for rung in range(len(link.ladder)):
            rate = link.ladder[rung].rate if run.thresholds_db[rung] < snr_db else rate
        usual_rate += rate / 128
    return usual_rate


@inlined
def _decide(link, run, player, whim, table):
    """As `advise` does. Returns the plan, the rung, the odds that it had, and the mean reward.

    The rows of `table` get each rung's health, chance of a high enough SNR, odds and value.
    """
    own, ladder, top = link.own, link.ladder, len(link.ladder) - 1
    held, price = uses_per_advice(own), _price(run) * player.usual_rate
    own.debt = own.queue = 0  # no target is kept here, so nothing may call up the guard
    ahead_s = lead_s(link, held, run.now_s) + run.decided % run.schedule * slot_s(own)
    plan = look_ahead(link, ahead_s, held, price, player.space)
    note_doubt(own, link.tuning, plan.doubt_db, held)

    # What could be had by knowing the SNR. Being linear in the chances, it is a fair baseline.
    knowing, fastest, ceiling = 0.0, -price, highest_chance(plan.outlook)
    for rung in range(top + 1):
        table[0, rung] = health(link.rungs[rung], link.tuning)
        table[1, rung] = success(link, plan.outlook, rung) / ceiling
    for rung in range(top + 1):
        chance = ceiling * table[0, rung] * table[1, rung]
        table[2, rung], table[3, rung] = 0, (ladder[rung].rate + price) * chance
        knowing += max(ladder[rung].rate - fastest, 0.0) * chance
        fastest = max(fastest, ladder[rung].rate)

    rung = dutiful_rung(link, plan, held, False)
    if rung == FREE:
        temperature = whim * (max(player.usual_regret, 0.0) + 0.1) * player.usual_rate
        rung = _drawn(link, plan, temperature, table, uniform(run, 7, 2 * run.decided + 1))
        own.since_probe *= rung == own.steady_rung
    else:
        table[2, rung] = 1
    reward = -knowing / player.usual_rate
    for each in range(top + 1):
        reward += table[2, each] * table[3, each] / player.usual_rate
    player.usual_regret -= max(0.002, 1 / (run.decided + 1)) * (reward + player.usual_regret)
    settle_on(link, plan.outlook, rung, ceiling * table[0, rung] * table[1, rung], run.now_s)
    odds = table[2, rung]
    if run.overridden:
        rung = min(max(rung + np.random.randint(-8, 9), 0), top)
    return plan, rung, odds, reward


@inlined
def _price(run):
    """It wanders, as that of a link which keeps a target does."""
    radians = run.decided * run.hold / (300 + 3000 * uniform(run, 6, 0)) + run.first_slot
    return run.price * math.exp(_MOST_WANDERING * uniform(run, 5, 0) * math.sin(radians))


@inlined
def _drawn(link, plan, temperature, table, left):
    """Inverse gap weighting (Foster and Rakhlin, 2020), among the rungs that `best_probe` tries."""
    gaps = scratch(MOST_RUNGS, np.float32)
    for first in range(0, MOST_RUNGS, LANES):
        store(gaps, first, 0 * plan.counsel.heights)
    steady = end = link.own.steady_rung
    best = -1.0
    while end < len(link.ladder) and (end == steady or table[1, end] > HOPELESS_PROBE):
        gaps[end] = table[3, end] + table[0, end] * news_worth(plan.counsel, table[1, end])
        best, end = max(best, gaps[end]), end + 1
    for first in range(0, MOST_RUNGS, LANES):
        store(gaps, first, exp(-_GAP_POWER * log(1 + abs(best - load(gaps, first)) / temperature)))
    whole, drawn = 0.0, steady
    for rung in range(steady, end):
        whole += gaps[rung]
    for rung in range(steady, end):
        table[2, rung] = gaps[rung] / whole
        drawn, left = rung if left >= 0 else drawn, left - table[2, rung]
    return drawn


@inlined
def _shock(link, run, series_db, plan):
    """A loss that was thought unlikely has a large gradient, so none should go unsampled."""
    snr_db = snr_db_at(run, series_db, last_sent_slot(run, 0))
    loss = 1 - true_chance(run, link.own.steady_rung, snr_db)
    return min(0.03 * loss / (1.003 - plan.chance), 1.0)


@inlined
def _write_lesson(link, run, player, series_db, plan, sent, table, record):
    lesson, counsel = with_lanes(record), plan.counsel
    for index in range(len(player.space)):
        record.space[index] = player.space[index]
    _find_true_chances(run, series_db, record.chances)
    news = table[0, sent] * bumps(table[1, sent])
    for rung in range(len(link.ladder)):
        record.thresholds_db[rung] = threshold_db(link, rung)
        record.chances[rung] = min(record.chances[rung] / table[0, rung], 1.0)
        if table[2, rung] > 0:
            news -= table[2, rung] * table[0, rung] * bumps(table[1, rung])
    lesson.news = news * (counsel.news_unit / player.usual_rate * (not run.overridden))
    lesson.origins_db, lesson.unit_db = landmarks_db(link.own, counsel.origin_db), counsel.unit_db
    lesson.stakes = min(1 + plan.price / player.usual_rate, _MOST_STAKES)
    lesson.rungs, lesson.floor = len(link.ladder), total(link.own.weight * link.own.floor)


@inlined
def _find_true_chances(run, series_db, chances):
    for first in range(0, MOST_RUNGS, LANES):
        thresholds_db = load(run.thresholds_db, first)
        clear = 0 * thresholds_db
        for back in range(run.hold):
            snr_db = snr_db_at(run, series_db, last_sent_slot(run, back))
            clear += 1 / (1 + exp((thresholds_db - snr_db) / run.scale_db))
        store(chances, first, clear * load(run.ceilings, first) / run.hold)
