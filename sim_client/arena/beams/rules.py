"""The usual ways to choose a beam. Each plays one whole case, and returns the arms that it sent."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from linkpilot.api.columns import Floats, Ints
from linkpilot.policies.jit import kernel, vector_kernel
from linkpilot.sim_client.arena.beams.cases import SILENT, Course
from linkpilot.sim_client.olla import Ladder, Records, olla_choose, olla_measure, olla_observe

_DRAWS = 65_536
_LEAST_COUNT = 1e-4
_STILL_DOWN_DB = 6  # this far below the beam that failed, a link has not recovered
_LARGE_CHANGE_DB = 5


class Sweeping(NamedTuple):
    period_s: float  # between sweeps of all beams; infinite if reports are enough
    hysteresis_db: float
    smoothing: float  # weight of the earlier measurements of the serving beam
    local_period_s: float = math.inf  # between sweeps of the serving beam and its neighbours
    failures: float = math.inf  # losses in a row that give a beam up, and start a sweep
    recovery_period_s: float = math.inf  # between sweeps until it recovers from such a failure


class Sampling(NamedTuple):
    memory_s: float
    spread: float  # of a draw after one outcome, as a share of the fastest rate
    prior_count: float  # outcomes, all of no goodput, that each beam starts from


@kernel
def is_acked(course: Course, turn: int, beam: int, rate: int) -> bool:
    return bool(course.snr_db[turn, beam] - course.thresholds_db[rate] > course.handicap_db[turn])


@kernel
def play_sweeps(
    course: Course, ladder: Ladder, olla: Records, rule: Sweeping, adjoin: bool
) -> Ints:
    """Serve the beam that measured best, at the rate that OLLA picks from its measurement.

    A sweep spends one slot on each beam, and learns its SNR. Reports cost nothing.
    """
    script, rates = course.script, len(course.thresholds_db)
    turns, beams = course.snr_db.shape
    arms, sounded = np.full(turns, SILENT), np.full(turns, -1)
    table_db, table_report = np.full(beams, -np.inf), np.zeros(beams)
    serving = heard = reports = losses = next_beam = end_beam = rate = 0
    swept_s = local_s = -np.inf if rule.period_s < np.inf else 0.0
    lost_db, failed = -np.inf, False
    for turn in range(turns):
        fresh = False
        for sent in range(heard, script.heard[turn]):
            if sounded[sent] >= 0:
                measured_db = course.snr_db[sent, sounded[sent]] + course.sounded_db[sent]
                _note(table_db, sounded[sent], measured_db, serving, rule)
                table_report[sounded[sent]], fresh = reports, True
            elif arms[sent] // rates == serving:
                acked = int(is_acked(course, sent, serving, arms[sent] % rates))
                olla_observe(olla, 0, ladder, arms[sent] % rates, acked, 1 - acked)
                losses = 0 if acked else losses + 1
        heard = script.heard[turn]
        while reports < course.reports_known[turn]:
            reports, fresh = reports + 1, True
            for beam, report_db in enumerate(course.reports_db[reports - 1]):
                if not np.isnan(report_db):
                    _note(table_db, beam, report_db, serving, rule)
                    table_report[beam] = reports
                elif reports - table_report[beam] >= course.reports_per_sweep:
                    table_db[beam] = -np.inf
        if losses >= rule.failures:
            lost_db, table_db[serving] = max(lost_db, table_db[serving]), -np.inf
            losses, fresh, failed = 0, True, rule.period_s < np.inf
            olla[0].offset_db += rule.failures * olla[0].step_on_nack_db
        if fresh:
            best = int(np.argmax(table_db))
            if table_db[best] > table_db[serving] + rule.hysteresis_db:
                serving, losses = best, 0
            if table_db[serving] > -np.inf:
                olla_measure(olla, 0, table_db[serving])

        time_s = script.time_s[turn]
        if script.decides[turn]:
            rate = olla_choose(olla, 0, ladder)
            period_s = rule.period_s
            if table_db[serving] < lost_db - _STILL_DOWN_DB:
                period_s = min(period_s, rule.recovery_period_s)
            if next_beam == end_beam and (failed or time_s >= swept_s + period_s):
                next_beam, end_beam, swept_s, local_s, failed = 0, beams, time_s, time_s, False
            elif next_beam == end_beam and adjoin and time_s >= local_s + rule.local_period_s:
                next_beam, end_beam, local_s = max(serving - 1, 0), min(serving + 2, beams), time_s
        if next_beam < end_beam:
            sounded[turn], next_beam = next_beam, next_beam + 1
        else:
            arms[turn] = serving * rates + rate
    return arms


@kernel
def _note(table_db: Floats, beam: int, measured_db: float, serving: int, rule: Sweeping) -> None:
    """Small changes on the serving beam are smoothed, and large ones are taken at once."""
    change_db = table_db[beam] - measured_db
    is_smoothed = beam == serving and abs(change_db) < _LARGE_CHANGE_DB
    table_db[beam] = measured_db + (rule.smoothing * change_db if is_smoothed else 0.0)


@vector_kernel
def play_discounted_thompson(
    course: Course, rates: Floats, ladder: Ladder, ollas: Records, rule: Sampling, rng: Generator
) -> Ints:
    """Draw each beam's goodput from a normal posterior whose counts decay, and play the largest.

    Each beam has its own OLLA, so that the sampler need not explore rates as well. A report
    counts as an outcome at the rate that it would get.
    """
    script = course.script
    turns, beams = course.snr_db.shape
    arms, rewards = np.empty(turns, np.int64), rates / rates.max()
    counts, sums = np.zeros(beams, np.float32), np.zeros(beams, np.float32)
    noise = (rule.spread * rng.standard_normal(_DRAWS + beams)).astype(np.float32)
    draws = np.empty(beams, np.float32)
    prior, least = np.float32(rule.prior_count), np.float32(_LEAST_COUNT)
    heard = reports = 0
    decided_s = 0.0
    for turn in range(turns):
        for sent in range(heard, script.heard[turn]):
            beam, rate = divmod(arms[sent], len(rates))
            acked = int(is_acked(course, sent, beam, rate))
            olla_observe(ollas, beam, ladder, rate, acked, 1 - acked)
            counts[beam] += 1
            sums[beam] += acked * rewards[rate]
        heard = script.heard[turn]
        while reports < course.reports_known[turn]:
            for beam, report_db in enumerate(course.reports_db[reports]):
                if not np.isnan(report_db):
                    olla_measure(ollas, beam, np.float64(report_db))
                    counts[beam] += 1
                    sums[beam] += rewards[olla_choose(ollas, beam, ladder)]
            reports += 1
        kept = np.float32(math.exp((decided_s - script.time_s[turn]) / rule.memory_s))
        decided_s, drawn = script.time_s[turn], noise[int(rng.random() * _DRAWS) :]
        for beam in range(beams):
            counts[beam], sums[beam] = (
                max(counts[beam] * kept, least),
                max(sums[beam] * kept, least),
            )
            weight = np.float32(1) / (counts[beam] + prior)
            draws[beam] = sums[beam] * weight + drawn[beam] * np.sqrt(weight)
        beam = int(np.argmax(draws))
        arms[turn] = beam * len(rates) + olla_choose(ollas, beam, ladder)
    return arms
