"""An episode under way: what its link sends, and what comes back."""

import math

import numpy as np
from episodes import EPISODE

from linkpilot.policies.jit import inlined, viewing
from linkpilot.policies.tracker.conditioning import learn_report
from linkpilot.policies.tracker.lanes import borrowed
from linkpilot.policies.tracker.learning import learn_outcome
from linkpilot.service.link_index import scramble

_IN_FLIGHT = 2048
RUN = np.dtype(
    [
        *((name, EPISODE[name]) for name in EPISODE.names),
        ("decided", "i8"),
        ("sent", "i8"),
        ("heard", "i8"),
        ("reports", "i8"),
        ("now_s", "f8"),
        ("sent_slots", "i4", (_IN_FLIGHT,)),
        ("sent_rungs", "i1", (_IN_FLIGHT,)),
        ("acked", "u1", (_IN_FLIGHT,)),
    ],
    align=True,
)

_CQI_RANGE_DB = (-8.0, 24.0)
_PAUSE_SLOTS = (20.0, 20_000.0)


@viewing
def series_of(pool, run):
    return borrowed(pool)[run.series]


@inlined
def uniform(run, stream, index):
    """The same for every contestant, whatever else it has drawn."""
    bits = scramble(run.seed + np.uint64(8 * index + stream) * np.uint64(0x9E3779B97F4A7C15))
    return (np.float64(bits >> np.uint64(12)) + 0.5) * 2.0**-52


@inlined
def snr_db_at(run, series_db, slot):
    index = (run.first_slot + slot) % (2 * len(series_db))
    raised_db = run.raised_db + run.spell_db * (run.spell_slots[0] <= slot < run.spell_slots[1])
    return series_db[min(index, 2 * len(series_db) - 1 - index) if run.motion else 0] + raised_db


@inlined
def true_chance(run, rung, snr_db):
    logit = (snr_db - run.thresholds_db[rung]) / run.scale_db
    return run.ceilings[rung] / (1 + math.exp(min(-logit, 50.0)))


@inlined
def hear(link, run, series_db, rows):
    """Give the link all that has come back by now."""
    run.now_s = run.slot * run.slot_s
    known_slot = run.slot - run.delay_slots
    _hear_outcomes(link, run, rows[0][0], known_slot)
    if run.report_slots and run.reports * run.report_slots <= known_slot < run.last_report_slot:
        run.reports = known_slot // run.report_slots + 1
        _hear_report(link, run, series_db, rows[1][0], (run.reports - 1) * run.report_slots)


@inlined
def _hear_outcomes(link, run, outcome, known_slot):
    """As counts, for each stretch on one rung."""
    while run.heard < run.sent and run.sent_slots[run.heard % _IN_FLIGHT] <= known_slot:
        first, acks = run.heard, 0
        rung = run.sent_rungs[first % _IN_FLIGHT]
        while run.heard < run.sent and run.sent_slots[run.heard % _IN_FLIGHT] <= known_slot:
            if run.sent_rungs[run.heard % _IN_FLIGHT] != rung:
                break
            acks += run.acked[run.heard % _IN_FLIGHT]
            run.heard += 1
        if uniform(run, 1, first) > run.feedback_loss:
            ends = run.sent_slots[first % _IN_FLIGHT] + run.sent_slots[(run.heard - 1) % _IN_FLIGHT]
            outcome.arm, outcome.acks = link.ladder[rung].arm, acks
            outcome.nacks = run.heard - first - acks
            outcome.time_s = run.now_s if run.untimed else ends / 2 * run.slot_s
            learn_outcome(link, outcome, run.now_s)


@inlined
def _hear_report(link, run, series_db, measurement, slot):
    radius = math.sqrt(-2 * math.log(uniform(run, 2, slot)))
    noise_db = run.report_noise_db * radius * math.cos(2 * math.pi * uniform(run, 3, slot))
    seen_db = snr_db_at(run, series_db, 0 if run.reports_stuck else slot) + run.report_bias_db
    report_db = np.rint((seen_db + noise_db) / run.report_step_db) * run.report_step_db
    measurement.low_db = measurement.high_db = report_db
    if run.reports_cqi:
        lowest_db, highest_db = _CQI_RANGE_DB
        measurement.low_db = min(report_db, highest_db) - 1 if report_db > lowest_db else -np.inf
        measurement.high_db = max(report_db, lowest_db) + 1 if report_db < highest_db else np.inf
    measurement.time_s = run.now_s if run.untimed else slot * run.slot_s
    learn_report(link.own, link.tuning, measurement, run.now_s)


@inlined
def send(run, series_db, rung):
    """One decision's transmissions. Returns the ACKs that they were expected to earn."""
    expected = 0.0
    for _ in range(run.hold):
        chance, place = true_chance(run, rung, snr_db_at(run, series_db, run.slot)), run.sent
        run.sent_slots[place % _IN_FLIGHT], run.sent_rungs[place % _IN_FLIGHT] = run.slot, rung
        run.acked[place % _IN_FLIGHT] = uniform(run, 0, place) < chance
        expected += chance
        run.sent += 1
        run.slot += 1
        if run.duty < 1:
            run.slot += int(math.log(uniform(run, 4, place)) / math.log(1 - run.duty))
    run.decided += 1
    if run.decided % run.schedule == 0 and uniform(run, 5, run.decided) < run.pause_chance:
        shortest, longest = _PAUSE_SLOTS
        run.slot += int(shortest * (longest / shortest) ** uniform(run, 6, run.decided))
    return expected


@inlined
def last_sent_slot(run, back):
    return run.sent_slots[(run.sent - 1 - back) % _IN_FLIGHT]
