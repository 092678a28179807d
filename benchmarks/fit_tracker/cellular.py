"""Cellular episodes as trials for the search: the whole tracker, keeping its target."""

from typing import NamedTuple

import numpy as np
from closed_loop import RUN, hear, last_sent_slot, send, series_of, snr_db_at, true_chance
from common import kernel_rows, pick
from episodes import EPISODE, LADDERS, TRAFFIC, draw_episodes, tracker_of
from numpy.random import Generator
from scipy.special import expit

from linkpilot.policies.jit import vector_kernel
from linkpilot.policies.tracker.choosing import advise
from linkpilot.policies.tracker.learning import start_link
from linkpilot.policies.tracker.policy import Tracker
from linkpilot.policies.tracker.state import link_at
from linkpilot.policies.tracker.tuning import Constants, build_tuning
from linkpilot.sim_client.oracle import best_map, snr_bins

FITTED_NAMES = (
    *("price", "held_price", "top_rate_share", "least_doubt_db", "rate_memory"),
    *("debt_scale", "debt_scale_growth", "most_pressure", "settling", "settled_range"),
    *("foresight", "foresight_prior", "reserve", "held_burst"),
    *("saving", "slack", "guard_price", "guard_db", "daring", "probe_shadow", "optimism"),
)
_ORACLE_SLOTS = 6_000


class CellularTrial(NamedTuple):
    tracker: Tracker
    episode: np.ndarray  # one row
    pool: np.ndarray
    oracle: float  # goodput

    def play(self, constants: Constants, seed: int) -> tuple[float, float]:
        tracker, run = self.tracker, np.zeros(1, RUN)
        run[list(EPISODE.names)] = self.episode
        run["seed"] += np.uint64(seed)
        tuning = build_tuning(tracker.problem, tracker.ladder, constants)
        arrays = *tracker.new_state(1), tuning, tracker.ladder, np.zeros((1, 1), np.uint64)
        goodput, excess = _play(arrays, run, self.pool, kernel_rows(run["schedule"][0]))
        target = tracker.problem.max_outage
        outage, allowed = excess / target, run["sent"][0] * target
        # An overshoot may be luck in a short run, but in one as long as the promise it breaks it.
        gravity = 0.7 + 1.5 * min(allowed / 600, 1)
        return goodput / self.oracle, outage + (gravity - 1) * max(outage - 1, 0)


@vector_kernel
def _play(arrays, runs, pool, rows):
    link, run, arms = link_at(*arrays, 0), runs[0], rows[3]
    start_link(link.own, link.groups, link.tuning, 0.0)
    series_db, goodput, excess = series_of(pool, run), 0.0, 0.0
    while run.decided < run.decisions:
        hear(link, run, series_db, rows)
        advise(link, rows[2][0], arms, 1, run.now_s)
        for arm in arms:
            rung = link.ladder[arm].rung_of_arm
            acks = send(run, series_db, rung)
            goodput += acks * link.ladder[rung].rate
            excess -= acks
            for back in range(run.hold):
                excess += true_chance(run, 0, snr_db_at(run, series_db, last_sent_slot(run, back)))
    return goodput / run.sent, excess / run.sent


def cellular_trial(rng: Generator, pool: np.ndarray) -> CellularTrial:
    tracker = tracker_of(pick(rng, LADDERS), pick(rng, {0.1: 10, 0.01: 10, 0.03: 1}))
    episode = draw_episodes(rng, 1, tracker, pick(rng, TRAFFIC), rng.random() < 0.5, pool)
    episode["pause_chance"] = episode["spell_db"] = 0  # the oracle below could not follow
    episode["feedback_loss"] *= episode["feedback_loss"] < 1  # nor can a target be kept blind
    hold, duty = episode["hold"][0], episode["duty"][0]
    # Long holds lose in bursts, so that only a long run can be held to the target.
    least_sent = 8000 * duty**0.3 if hold < 100 else 1000 / tracker.problem.max_outage
    episode["decisions"] = max(episode["decisions"][0], least_sent / hold)
    return as_trial(tracker, episode, pool)


def as_trial(tracker: Tracker, episode: np.ndarray, pool: np.ndarray) -> CellularTrial:
    own, rungs = episode[0], len(tracker.ladder)
    length = own["decisions"] * own["hold"] / own["duty"]
    slots = own["first_slot"] + np.linspace(0, length, _ORACLE_SLOTS, endpoint=False).astype(int)
    there_and_back = np.concatenate([pool[own["series"]], pool[own["series"], ::-1]])
    snr_db, earlier_db = (
        there_and_back.take((slots - back) * own["motion"], mode="wrap").astype(float)
        + own["raised_db"]
        for back in (0, own["delay_slots"])
    )
    margins_db = snr_db[:, None] - own["thresholds_db"][:rungs]
    success = own["ceilings"][:rungs] * expit(margins_db / own["scale_db"])
    rates, max_outage = tracker.ladder["rate"], tracker.problem.max_outage
    oracle = best_map(snr_bins(earlier_db), success, rates, max_outage).goodput.mean()
    return CellularTrial(tracker, episode, pool, max(oracle, rates[0]))
