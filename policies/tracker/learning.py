"""How one link learns from an outcome or a report."""

import math

from linkpilot.policies.interface import Records
from linkpilot.policies.jit import inlined, vector_kernel
from linkpilot.policies.tracker.bank import (
    Evidence,
    Forecast,
    age,
    averaged,
    forecast,
    margin,
    reweigh,
    start,
    update,
)
from linkpilot.policies.tracker.clock import (
    held_s,
    start_clock,
    time_of_outcome,
    time_of_report,
    uses_per_advice,
)
from linkpilot.policies.tracker.evidence import (
    counted_outcomes,
    refitted,
    report,
    single_outcome,
    start_reports,
)
from linkpilot.policies.tracker.floor import excused_share, record_audit
from linkpilot.policies.tracker.ladder import (
    forget_group,
    forget_rung,
    health,
    learn_group,
    learn_rung,
)
from linkpilot.policies.tracker.lanes import Lanes, Row, least, most, sqrt, total
from linkpilot.policies.tracker.normal import cdf
from linkpilot.policies.tracker.price import charge
from linkpilot.policies.tracker.regret import book_regret
from linkpilot.policies.tracker.state import Link, safest_rung, threshold_db

_FLOOR_RANGE = (1e-5, 0.9)
_WEAR_PER_SWEEP = 64.0  # rungs are aged together, once this much has built up
_SURE = 0.95
_REPORT_LASTS_S = 0.5


@inlined
def start_link(own: Row, groups: Records, tuning: Row, now_s: float) -> None:
    """The link's rows must be zero."""
    middle_db = (tuning.lowest_db + tuning.highest_db) / 2
    start(own, tuning, middle_db, tuning.first_deviation_db, tuning.bias_db)
    start_clock(own, now_s)
    start_reports(own, tuning.first_report_noise, now_s)
    own.curve_variance = tuning.first_curve_variance
    for group in groups:
        group.variance = tuning.group_variance


@inlined
def _advance(own: Row, tuning: Row, time_s: float) -> tuple[Forecast, float]:
    """Bring the bank up to a moment, unless it is past it. Returns also the time that took."""
    elapsed_s = max(time_s - own.bank_s, 0.0)
    if elapsed_s > 0:
        age(own, tuning, elapsed_s)
        own.bank_s = time_s
        own.since_nack_s = min(own.since_nack_s + elapsed_s, 1.0)
        own.wear = min(own.wear + elapsed_s * tuning.wear_per_s, 1e9)
    return forecast(own, tuning, time_s - own.bank_s), elapsed_s


@vector_kernel
def learn_outcome(link: Link, outcome: Row, now_s: float) -> None:
    own, tuning = link.own, link.tuning
    rung = link.ladder[outcome.arm].rung_of_arm
    count = float(outcome.acks + outcome.nacks)
    lost = outcome.nacks / count
    worth = _worth(tuning, count, lost, outcome.aggregate)
    sent = 1.0 if outcome.aggregate else count
    sent_s = time_of_outcome(own, outcome.arm, sent, outcome.time_s, now_s)
    clear = _condition(link, rung, worth, lost, sent_s, held_s(own) if sent > 1 else 0.0)
    _settle(link, rung, sent, lost, clear)
    link.rungs[rung].tried += count
    link.rungs[rung].acked += outcome.acks
    own.wear += worth
    outcome.regret = _sweep(link) if own.wear >= max(_WEAR_PER_SWEEP, len(link.rungs)) else 0.0


@inlined
def _worth(tuning: Row, count: float, lost: float, aggregate: bool) -> float:
    """In independent outcomes. Neighbours share some luck, and parts of one frame nearly all."""
    if aggregate and lost * (1 - lost) == 0:
        return 1.0
    shared = tuning.aggregate_sharing if aggregate else tuning.count_sharing
    return float(count / (1 + shared * (count - 1)))


@inlined
def _condition(
    link: Link, rung: int, worth: float, lost: float, sent_s: float, span_s: float
) -> float:
    """Update all beliefs, and return the chance that they gave the SNR of being high enough."""
    own, tuning = link.own, link.tuning
    group = link.groups[link.ladder[rung].group]
    seen, elapsed_s = _advance(own, tuning, sent_s)
    within = 0 * own.weight
    if span_s > 0:
        seen, within = averaged(own, tuning, seen, span_s)
    threshold = threshold_db(link, rung) + 0 * own.weight
    mean_db, variance, gain = margin(tuning, seen, threshold)
    within *= gain * gain
    width = tuning.curve_variance + own.curve_variance + within
    curve = cdf(mean_db / sqrt(variance + width + group.variance))
    clear, chance = total(own.weight * curve), total(own.weight * curve * (1 - own.floor))
    floor = 1 - (1 - own.floor) * health(link.rungs[rung], tuning)
    if worth == 1:
        evidence = single_outcome(threshold, lost == 0, floor, width + group.variance)
    else:
        noise = width * tuning.count_blur / math.sqrt(worth) + within * tuning.count_spread
        evidence = counted_outcomes(
            threshold, worth, lost, floor, sqrt(width), noise + group.variance
        )

    # A rise goes unseen while ACKs are expected anyway, so a bold ACK may be showing an old one.
    unseen_s = tuning.unseen_rise * own.since_nack_s * (1 - lost) * (1 - clear)
    window_s = elapsed_s + tuning.least_window_s + unseen_s
    likelihood, surprise = update(own, tuning, seen, evidence, worth == 1, 0.0, window_s)
    reweigh(own, tuning, likelihood, _forgotten(tuning, elapsed_s))
    _learn_floor(own, tuning, evidence, curve / likelihood, floor, worth, lost)
    _keep_in_reach(own, tuning, sent_s)
    own.curve_variance = refitted(own.curve_variance, surprise, tuning.curve_gain)
    own.since_nack_s *= lost == 0
    learn_rung(link.rungs[rung], tuning, worth, lost, chance, surprise.gradient)
    learn_group(group, surprise)
    return clear


@inlined
def _forgotten(tuning: Row, elapsed_s: float) -> float:
    return float(min(tuning.mixing + tuning.mixing_hz * elapsed_s, tuning.most_mixing))


@inlined
def _learn_floor(
    own: Row, tuning: Row, evidence: Evidence, clear: Lanes, floor: Lanes, worth: float, lost: float
) -> None:
    """Online EM. `clear` × `above` is the chance that the SNR was high enough."""
    blamed = least(evidence.above * clear, 1)
    seen = blamed * lost * own.floor / floor + (1 - blamed) * least(own.floor, lost)
    step = tuning.floor_gain * worth
    moved = own.floor + (seen - own.floor) * step / (1 + step)
    own.floor = least(
        most(moved, most(tuning.floor * tuning.floor_kept, _FLOOR_RANGE[0])), _FLOOR_RANGE[1]
    )


@inlined
def _keep_in_reach(own: Row, tuning: Row, time_s: float) -> None:
    """Beyond the ladder outcomes say nothing, and a level that wanders there is slow to return."""
    if own.reports == 0 or time_s - own.report_at_s > _REPORT_LASTS_S:
        lowest_db = tuning.lowest_db - tuning.reach_below_db
        highest_db = tuning.highest_db + tuning.reach_above_db + 2 * tuning.fade_db
        own.level = least(most(own.level, lowest_db), highest_db)


@vector_kernel
def _sweep(link: Link) -> float:
    """Age the rungs and groups, and return the regret since the last sweep."""
    for rung in link.rungs:
        forget_rung(rung, link.tuning, link.own.wear)
    for group in link.groups:
        forget_group(group, link.tuning, link.own.wear)
    link.own.wear = 0
    return book_regret(link)


@inlined
def _settle(link: Link, rung: int, count: float, lost: float, clear: float) -> None:
    """Charge the losses that a safer arm could have avoided."""
    own, tuning = link.own, link.tuning
    excused = excused_share(own, tuning)
    if rung == safest_rung(link):
        excused = lost
        if clear > _SURE:
            record_audit(own, tuning, count, count * lost)
    charge(
        own, tuning, link.ladder[rung].rate, count, count * (lost - excused), uses_per_advice(own)
    )


@vector_kernel
def learn_report(own: Row, tuning: Row, measurement: Row, now_s: float) -> None:
    taken_s = time_of_report(own, measurement.time_s, now_s)
    seen, elapsed_s = _advance(own, tuning, taken_s)
    evidence = report(own, tuning, measurement.low_db, measurement.high_db)
    window_s = tuning.report_window * abs(taken_s - own.report_at_s) + tuning.least_window_s
    likelihood, surprise = update(own, tuning, seen, evidence, False, 1.0, window_s)
    reweigh(own, tuning, likelihood, _forgotten(tuning, elapsed_s))
    own.report_at_s = max(own.report_at_s, taken_s)
    own.reports = min(own.reports + 1, 1e6)
    gain = tuning.report_gain + tuning.early_report_gain / (own.reports + 10)
    own.report_noise = refitted(own.report_noise, surprise, gain)
