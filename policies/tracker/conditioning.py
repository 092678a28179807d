"""Bring the bank to the moment of an outcome or a report, and condition it on that."""

import math
from typing import NamedTuple

from linkpilot.policies.jit import inlined, vector_helper
from linkpilot.policies.tracker.bank import (
    Evidence,
    Forecast,
    Surprise,
    age,
    averaged,
    forecast,
    has_diverged,
    margin,
    reweigh,
    share_bias,
    start,
    update,
)
from linkpilot.policies.tracker.clock import (
    held_s,
    slot_s,
    time_of_report,
)
from linkpilot.policies.tracker.evidence import (
    MOST_REPORTS,
    VERY_LATE_S,
    at_least_above,
    counted_outcomes,
    moved_since,
    refitted,
    report,
    reports_each_outcome,
    single_outcome,
    trail_reports,
)
from linkpilot.policies.tracker.extremes import (
    start_extremes,
    stretch_to_outcome,
    stretch_to_report,
)
from linkpilot.policies.tracker.history import remember_outcome, remember_report, remember_snr
from linkpilot.policies.tracker.ladder import health
from linkpilot.policies.tracker.lanes import LANES, Lanes, Row, least, most, sqrt, total
from linkpilot.policies.tracker.normal import cdf
from linkpilot.policies.tracker.state import Link, threshold_db

_FLOOR_RANGE = (1e-5, 0.9)
_FIRST_FLOOR_WORTH = 20.0  # transmissions
_FIRST_NOISE_WORTH = 10.0  # reports
_INTERLEAVED = 4.0  # a few transmissions are unlikely to have been spread over a long round
_REPORT_LASTS_S = 0.5
_UNREPORTED_JUMP_S = 0.01  # how long such a jump may have gone unseen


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


@inlined
def condition_on_outcome(link: Link, heard: Heard) -> Verdict:
    own, tuning = link.own, link.tuning
    seen, elapsed_s = _advance(own, tuning, heard.sent_s)
    within = 0 * own.weight
    if heard.sent > 1:
        span_s = min(held_s(own), _INTERLEAVED * heard.sent * slot_s(own))
        seen, within = averaged(own, tuning, seen, span_s)
    evidence, curve, floor = _evidence_of(link, heard, seen, within)
    clear, chance = total(own.weight * curve), total(own.weight * curve * (1 - own.floor))

    # A rise goes unseen while ACKs are expected anyway, so a bold ACK may be showing an old one.
    unseen_s = tuning.unseen_rise * own.since_nack_s * (1 - heard.lost) * (1 - clear)
    window_s = elapsed_s + tuning.least_window_s + unseen_s
    # Reports in every slot would show any jump, so one that only outcomes show is in the bias.
    is_reported = reports_each_outcome(own) and own.outcome_lag_s < VERY_LATE_S
    window_s += is_reported * _UNREPORTED_JUMP_S
    likelihood, surprise = _checked(
        own,
        tuning,
        update(own, tuning, seen, evidence, heard.worth == 1, 0.0, window_s, 1.0 * is_reported),
    )
    # Online EM for the floor: it takes the blame as far as the SNR was high enough.
    high = least(evidence.above * curve / likelihood, 1)
    if heard.escaped:
        likelihood, blamed = likelihood * (1 - own.floor), high * heard.lost
    else:
        blamed = high * heard.lost * own.floor / floor + (1 - high) * least(own.floor, heard.lost)
    likelihood = reweigh(own, tuning, likelihood, _forgotten(tuning, elapsed_s))
    _learn_floor(own, tuning, blamed, 1.0 if heard.escaped else heard.worth)
    _keep_in_reach(own, tuning, heard.sent_s)
    own.since_nack_s *= heard.lost == 0
    tried_db = threshold_db(link, heard.rung)
    remember_outcome(own, tried_db, heard.lost)
    stretch_to_outcome(own, tried_db, heard.lost)
    remember_snr(own, elapsed_s, likelihood)
    return Verdict(clear, chance, total(own.weight * blamed), surprise)


@inlined
def _evidence_of(
    link: Link, heard: Heard, seen: Forecast, within: Lanes
) -> tuple[Evidence, Lanes, Lanes]:
    """Also each filter's chance that the SNR is high enough, and of a loss even so."""
    own, tuning = link.own, link.tuning
    zero = 0 * own.weight
    doubt = link.groups[link.ladder[heard.rung].group].variance
    threshold = zero + threshold_db(link, heard.rung) + moved_since(own, own.bank_s - heard.sent_s)
    mean_db, variance, gain = margin(tuning, seen, threshold)
    within *= gain * gain
    width = tuning.curve_variance + own.curve_variance + within
    shared_floor = zero + _FLOOR_RANGE[0] if heard.escaped else own.floor
    floor = 1 - (1 - shared_floor) * health(link.rungs[heard.rung], tuning)
    if heard.worth == 1:
        evidence = single_outcome(threshold, heard.lost == 0, floor, width + doubt)
    else:
        blur = width * tuning.count_blur / math.sqrt(heard.worth) + within * tuning.count_spread
        evidence = counted_outcomes(
            threshold, heard.worth, heard.lost, floor, sqrt(width), blur + doubt
        )
    if heard.escaped and heard.lost > 0:  # a hidden station may have clipped it, at any SNR
        evidence = at_least_above(evidence, tuning.clipping * own.floor)
    return evidence, cdf(mean_db / sqrt(variance + width + doubt)), floor


@vector_helper
def learn_report(own: Row, tuning: Row, measurement: Row, now_s: float) -> None:
    if own.reports == 0 and own.rounds == 0:
        # Skewed filters linearise badly far from their level, so start near the first report.
        near_db = measurement.high_db if measurement.low_db == -math.inf else measurement.low_db
        own.level = 0 * own.level + near_db
    taken_s = time_of_report(own, measurement.time_s, now_s)
    seen, elapsed_s = _advance(own, tuning, taken_s)
    evidence = report(own, tuning, measurement.low_db, measurement.high_db)
    window_s = tuning.report_window * abs(taken_s - own.report_at_s) + tuning.least_window_s
    likelihood, surprise = _checked(
        own, tuning, update(own, tuning, seen, evidence, False, 1.0, window_s, 0.0)
    )
    likelihood = reweigh(own, tuning, likelihood, _forgotten(tuning, elapsed_s))
    share_bias(own)
    gap_s = max(taken_s - own.report_at_s, 0.0)
    trail_reports(own, gap_s)
    reported_db = total(evidence.anchor_db) / LANES
    remember_report(own, reported_db, gap_s)
    stretch_to_report(own, reported_db)
    remember_snr(own, elapsed_s, likelihood)
    own.report_at_s = max(own.report_at_s, taken_s)
    own.reports = min(own.reports + 1, MOST_REPORTS)
    gain = tuning.report_gain + tuning.early_report_gain / (own.reports + _FIRST_NOISE_WORTH)
    own.report_noise = refitted(own.report_noise, surprise, gain)


@inlined
def start_bank(own: Row, tuning: Row) -> None:
    middle_db = (tuning.lowest_db + tuning.highest_db) / 2
    start(own, tuning, middle_db, tuning.first_deviation_db, tuning.bias_db)
    start_extremes(own, middle_db)


@inlined
def _checked(own: Row, tuning: Row, updated: tuple[Lanes, Surprise]) -> tuple[Lanes, Surprise]:
    """A bank that has run away starts again, before the rest of the link can learn from it."""
    if not has_diverged(own):
        return updated
    start_bank(own, tuning)
    return 0 * own.weight + 1, Surprise(0.0, 0.0)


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
