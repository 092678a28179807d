"""How one link learns from an outcome or a report."""

import math
from typing import NamedTuple

from linkpilot.policies.interface import Records
from linkpilot.policies.jit import inlined, vector_kernel
from linkpilot.policies.tracker.bank import (
    Forecast,
    Surprise,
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
    is_heeded,
    slot_s,
    start_clock,
    time_of_outcome,
    time_of_report,
    uses_per_advice,
)
from linkpilot.policies.tracker.evidence import (
    at_least_above,
    counted_outcomes,
    moved_since,
    refitted,
    report,
    single_outcome,
    start_reports,
    trail_reports,
)
from linkpilot.policies.tracker.floor import confirmed_floor, excused_loss, record_audit
from linkpilot.policies.tracker.ladder import (
    forget_group,
    forget_rung,
    health,
    learn_group,
    learn_rung,
)
from linkpilot.policies.tracker.lanes import Lanes, Row, least, most, sqrt, total
from linkpilot.policies.tracker.normal import cdf
from linkpilot.policies.tracker.price import charge, forgive
from linkpilot.policies.tracker.regret import book_regret
from linkpilot.policies.tracker.scouting import look_past_holes, note_scouting
from linkpilot.policies.tracker.state import Link, safest_rung, threshold_db
from linkpilot.policies.tracker.tally import weigh_tally

_FLOOR_RANGE = (1e-5, 0.9)
_WEAR_PER_SWEEP = 64.0  # rungs are aged together, once this much has built up
_FIRST_FLOOR_WORTH = 20.0  # transmissions
_INTERLEAVED = 4.0  # a few transmissions are unlikely to have been spread over a long round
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


class Heard(NamedTuple):
    """An outcome in the tracker's terms."""

    rung: int
    sent: float  # transmissions; an aggregate is one
    worth: float  # in independent outcomes
    lost: float  # as a share
    sent_s: float
    escaped: bool  # an aggregate of which a part arrived, so it did not collide


class Verdict(NamedTuple):
    """What the bank made of an outcome."""

    clear: float  # the chance that it had given the SNR of being high enough
    chance: float  # of an ACK on a healthy rung
    blamed: float  # the share of the transmissions that it now takes the floor to have lost
    surprise: Surprise


@vector_kernel
def learn_outcome(link: Link, outcome: Row, now_s: float) -> None:
    own, tuning = link.own, link.tuning
    heard = _hear(link, outcome, now_s)
    counts = link.rungs[heard.rung]
    verdict = _condition(link, heard)
    if tuning.contended:
        weigh_tally(own, counts, tuning, heard.lost, verdict.chance * health(counts, tuning))
    _learn_corrections(link, heard, verdict)
    _settle(link, heard, verdict)
    note_scouting(own, heard.rung, heard.lost, verdict.clear * health(counts, tuning))
    counts.tried += heard.sent
    counts.acked += heard.sent * (1 - heard.lost)
    own.wear += heard.worth
    outcome.regret = 0.0
    if own.wear >= max(_WEAR_PER_SWEEP, len(link.rungs)):
        outcome.regret = _sweep(link) * (outcome.acks + outcome.nacks) / heard.sent


@inlined
def _hear(link: Link, outcome: Row, now_s: float) -> Heard:
    """Neighbouring transmissions share some luck, and parts of one frame most of it."""
    count = float(outcome.acks + outcome.nacks)
    aggregate = outcome.aggregate and count > 1
    sent = 1.0 if aggregate else count
    shared = link.tuning.aggregate_sharing if aggregate else link.tuning.count_sharing
    return Heard(
        link.ladder[outcome.arm].rung_of_arm,
        sent,
        1.0 if aggregate and outcome.acks == 0 else count / (1 + shared * (count - 1)),
        outcome.nacks / count,
        time_of_outcome(link.own, outcome.arm, sent, outcome.time_s, now_s),
        aggregate and outcome.acks > 0,
    )


@inlined
def _condition(link: Link, heard: Heard) -> Verdict:
    own, tuning = link.own, link.tuning
    doubt = link.groups[link.ladder[heard.rung].group].variance
    seen, elapsed_s = _advance(own, tuning, heard.sent_s)
    within = zero = 0 * own.weight
    if heard.sent > 1:
        seen, within = averaged(
            own, tuning, seen, min(held_s(own), _INTERLEAVED * heard.sent * slot_s(own))
        )
    threshold = zero + threshold_db(link, heard.rung) + moved_since(own, own.bank_s - heard.sent_s)
    mean_db, variance, gain = margin(tuning, seen, threshold)
    within *= gain * gain
    width = tuning.curve_variance + own.curve_variance + within
    curve = cdf(mean_db / sqrt(variance + width + doubt))
    clear, chance = total(own.weight * curve), total(own.weight * curve * (1 - own.floor))
    shared_floor = zero + _FLOOR_RANGE[0] if heard.escaped else own.floor
    floor = 1 - (1 - shared_floor) * health(link.rungs[heard.rung], tuning)
    if heard.worth == 1:
        evidence = single_outcome(threshold, heard.lost == 0, floor, width + doubt)
    else:
        noise = width * tuning.count_blur / math.sqrt(heard.worth) + within * tuning.count_spread
        evidence = counted_outcomes(
            threshold, heard.worth, heard.lost, floor, sqrt(width), noise + doubt
        )
    if heard.escaped and heard.lost > 0:  # a hidden station may have clipped it, at any SNR
        evidence = at_least_above(evidence, tuning.clipping * own.floor)

    # A rise goes unseen while ACKs are expected anyway, so a bold ACK may be showing an old one.
    unseen_s = tuning.unseen_rise * own.since_nack_s * (1 - heard.lost) * (1 - clear)
    window_s = elapsed_s + tuning.least_window_s + unseen_s
    likelihood, surprise = update(own, tuning, seen, evidence, heard.worth == 1, 0.0, window_s)
    # Online EM for the floor: it takes the blame as far as the SNR was high enough.
    high = least(evidence.above * curve / likelihood, 1)
    blamed = high * heard.lost * own.floor / floor + (1 - high) * least(own.floor, heard.lost)
    if heard.escaped:
        likelihood, blamed = likelihood * (1 - own.floor), high * heard.lost
    reweigh(own, tuning, likelihood, _forgotten(tuning, elapsed_s))
    _learn_floor(own, tuning, blamed, 1.0 if heard.escaped else heard.worth)
    _keep_in_reach(own, tuning, heard.sent_s)
    own.since_nack_s *= heard.lost == 0
    return Verdict(clear, chance, total(own.weight * blamed), surprise)


@inlined
def _learn_corrections(link: Link, heard: Heard, verdict: Verdict) -> None:
    """Of the table: the curves' width, and the rung's and its group's own figures."""
    own, tuning, surprise = link.own, link.tuning, verdict.surprise
    own.curve_variance = refitted(own.curve_variance, surprise, tuning.curve_gain)
    chance = verdict.clear * (1 - verdict.blamed) if heard.escaped else verdict.chance
    learn_rung(link.rungs[heard.rung], tuning, heard.worth, heard.lost, chance, surprise.gradient)
    learn_group(link.groups[link.ladder[heard.rung].group], surprise)


@inlined
def _forgotten(tuning: Row, elapsed_s: float) -> float:
    return float(min(tuning.mixing + tuning.mixing_hz * elapsed_s, tuning.most_mixing))


@inlined
def _learn_floor(own: Row, tuning: Row, blamed: Lanes, worth: float) -> None:
    step = (tuning.floor_gain + tuning.early_floor_gain / (own.sent + _FIRST_FLOOR_WORTH)) * worth
    lowest = most(tuning.floor * tuning.floor_kept, _FLOOR_RANGE[0])
    moved = own.floor + (blamed - own.floor) * step / (1 + step)
    own.floor = least(most(moved, lowest), _FLOOR_RANGE[1])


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
    regret = book_regret(link, 1 / (1 + link.own.wear * link.tuning.tally_decay))
    look_past_holes(link.own, link.rungs, link.ladder[link.own.steady_rung].group_end - 1)
    link.own.wear = 0
    return regret


@inlined
def _settle(link: Link, heard: Heard, verdict: Verdict) -> None:
    """Charge the losses that a safer arm could have avoided, if the arm was the one advised."""
    own, tuning = link.own, link.tuning
    excused = excused_loss(own, tuning, verdict.blamed)
    forgive(own, tuning, heard.sent, confirmed_floor(own, tuning))
    if heard.rung == safest_rung(link):
        excused = heard.lost
        if verdict.clear > _SURE:
            record_audit(own, tuning, heard.sent, heard.sent * heard.lost)
    if is_heeded(own, link.ladder[heard.rung].arm):
        charged = heard.sent * (heard.lost - excused)
        charge(own, tuning, link.ladder[heard.rung].rate, heard.sent, charged, uses_per_advice(own))


@vector_kernel
def learn_report(own: Row, tuning: Row, measurement: Row, now_s: float) -> None:
    if own.reports == 0 and own.rounds == 0:
        # Skewed filters linearise badly far from their level, so start near the first report.
        near_db = measurement.high_db if measurement.low_db == -math.inf else measurement.low_db
        own.level = 0 * own.level + near_db
    taken_s = time_of_report(own, measurement.time_s, now_s)
    seen, elapsed_s = _advance(own, tuning, taken_s)
    evidence = report(own, tuning, measurement.low_db, measurement.high_db)
    window_s = tuning.report_window * abs(taken_s - own.report_at_s) + tuning.least_window_s
    likelihood, surprise = update(own, tuning, seen, evidence, False, 1.0, window_s)
    reweigh(own, tuning, likelihood, _forgotten(tuning, elapsed_s))
    trail_reports(own, max(taken_s - own.report_at_s, 0.0))
    own.report_at_s = max(own.report_at_s, taken_s)
    own.reports = min(own.reports + 1, 1e6)
    gain = tuning.report_gain + tuning.early_report_gain / (own.reports + 10)
    own.report_noise = refitted(own.report_noise, surprise, gain)
