"""A link as the network sees it.

For a decision every SNR is given relative to the bank's forecast, in units of that forecast's
deviation, so that what was learnt at one level and scale serves at any other.
"""

import math

import numpy as np

from linkpilot.policies.jit import inlined
from linkpilot.policies.tracker.bank import Forecast, snr_and_variance
from linkpilot.policies.tracker.clock import slot_s
from linkpilot.policies.tracker.extremes import landmarks_db
from linkpilot.policies.tracker.history import (
    DB_STEP,
    FIT_STEP,
    GAP_STEP_S,
    LOUDNESS_STEP_DB,
    SECONDS,
    SHARE_STEP,
    echoes,
)
from linkpilot.policies.tracker.lanes import LANES, Lanes, Row, sqrt, total
from linkpilot.policies.tracker.layers import Shorts, feed
from linkpilot.policies.tracker.network import FEATURES_AT, MOST_INPUT, STATISTICS_AT
from linkpilot.policies.tracker.normal import log
from linkpilot.policies.tracker.packing import gathered, load, scratch
from linkpilot.policies.tracker.state import Link

_LEAST_UNIT_DB = 0.5
_LADDER_UNIT_DB = 8.0
_IS_EXTREME = np.array([0] * 10 + [1] * 6, np.float32)  # the lanes that `_shares` leaves free
_RECORDS, _RECORDS_BELOW = LANES // 2, 4  # rungs around the steady one


@inlined
def describe_statistics(link: Link, held: float, space: Shorts) -> None:
    """What changes slowly: how the channel moves, and how the caller calls."""
    own = link.own
    fit, usual_db = load(own.fit, 0) * (FIT_STEP * 60), own.trend[SECONDS] * DB_STEP
    blocks = (
        0.7 * fit / sqrt(abs(fit) + 0.1),
        0.8 * log(load(own.loudness, 0) * LOUDNESS_STEP_DB + 0.05),
        _squashed((load(own.trend, 0) - own.trend[SECONDS]) * (DB_STEP / 3)),
        0.5 * log(_habits(link, held)),
        _squashed((landmarks_db(own, usual_db) - usual_db) * (1 / 3)),
    )
    _feed_all(space, STATISTICS_AT, blocks)


@inlined
def describe_moment(
    link: Link, seen: Forecast, ahead_s: float, held: float, price: float, space: Shorts
) -> tuple[float, float]:
    """Returns the origin of SNRs, and their unit in dB."""
    own, tuning = link.own, link.tuning
    snr_db, variance = snr_and_variance(tuning, seen)
    variance += own.curve_variance
    mean_db = total(own.weight * snr_db)
    apart_db = snr_db - mean_db
    spread = total(own.weight * (variance + apart_db * apart_db))
    unit_db = math.sqrt(spread) + _LEAST_UNIT_DB
    scale = 1 / unit_db
    echo, turned = echoes(own, ahead_s)
    blocks = (
        2 * sqrt(own.weight),
        _squashed(apart_db * scale),
        0.5 * log(variance * (1 / spread)),
        _squashed(echo * (0.7 * DB_STEP * scale)),
        _squashed(turned * (0.7 * DB_STEP * scale)),
        _squashed((load(own.trend, 0) * DB_STEP - mean_db) * (0.7 * scale)),
        0.5 * log(_records(link)),
        0.5 * log(_magnitudes(link, spread, ahead_s, held, price)),
        _squashed(_distances(link, mean_db, scale)),
        3 * sqrt(_shares(link))
        + _squashed((landmarks_db(own, mean_db) - mean_db) * load(_IS_EXTREME, 0) * (0.5 * scale)),
    )
    _feed_all(space, FEATURES_AT, blocks)
    return mean_db, unit_db


@inlined
def _feed_all(space: Shorts, start: int, blocks: tuple[Lanes, ...]) -> None:
    for block, values in enumerate(blocks):
        feed(space, start + block * LANES, values, -MOST_INPUT, MOST_INPUT)


@inlined
def _squashed(x: Lanes) -> Lanes:
    return x / sqrt(1 + x * x * (1 / 9))


@inlined
def _habits(link: Link, held: float) -> Lanes:
    """Positive, and about 1 on a typical link."""
    own, reported = link.own, link.own.reports > 0
    return gathered(
        (
            held,
            own.sent_per_round,
            slot_s(own) * 2000 + 0.05,
            own.delay_s * 300 + 0.1,
            own.moments / 1000 + 0.002,
            own.curve_variance * 5,
            own.usual_losses * (SHARE_STEP * 20) + 0.05,
            own.swing * DB_STEP + 0.05,
            total(own.weight * own.floor) * 200 + 0.02,
            own.audited / 30 + 0.05,
            (own.audit_losses + 0.1) / (own.audited + 10) * 100,
            own.seen_dips * 300 + 0.03,
            max(own.trend[SECONDS] * DB_STEP - link.tuning.lowest_db, 0.0) / 15 + 0.1,
            20.0 if reported else 1.0,
            abs(own.report_gap) * (GAP_STEP_S * 100) + 0.02 if reported else 1.0,
            _report_variance(own) if reported else 1.0,
        )
    )


@inlined
def _report_variance(own: Row) -> float:
    return float(own.report_noise + own.report_step_db**2 / 12)


@inlined
def _records(link: Link) -> Lanes:
    """Of each rung nearby: how much it was tried, and then its odds of a loss."""
    steady, values = link.own.steady_rung, scratch(LANES, np.float32)
    first, last = link.ladder[steady].group_start, link.ladder[steady].group_end - 1
    for index in range(_RECORDS):
        counts = link.rungs[min(max(steady + index - _RECORDS_BELOW, first), last)]
        values[index] = (counts.tried + 1) / 10
        values[_RECORDS + index] = 5 * (abs(counts.tried - counts.acked) + 0.2) / (counts.acked + 1)
    return load(values, 0)


@inlined
def _magnitudes(link: Link, spread: float, ahead_s: float, held: float, price: float) -> Lanes:
    """As `_habits`."""
    own = link.own
    reported = own.reports > 0
    report_age_s = max(own.bank_s + ahead_s - own.report_at_s, 0.0)
    return gathered(
        (
            spread / 2,
            ahead_s * 300 + 0.1,
            held,
            own.sent_per_round,
            slot_s(own) * 2000 + 0.05,
            own.moments / 1000 + 0.002,
            price / link.ladder[own.steady_rung].rate + 0.02,
            own.curve_variance * 5,
            total(own.weight * own.ll) / spread * 5 + 0.002,
            own.since_nack_s * 30 + 0.03,
            own.since_probe / 10 + 0.1,
            own.usual_rate / link.ladder[own.steady_rung].rate + 0.05,
            report_age_s * 100 + 0.1 if reported else 1.0,
            report_age_s / (abs(own.report_gap) * GAP_STEP_S + 0.001) + 0.2 if reported else 1.0,
            _report_variance(own) if reported else 1.0,
            total(own.weight * own.bb) * 3 + 0.01 if reported else 1.0,
        )
    )


@inlined
def _distances(link: Link, mean_db: float, scale: float) -> Lanes:
    own, tuning = link.own, link.tuning
    reported = scale * (own.reports > 0)
    expected_report_db = mean_db + total(own.weight * own.bias)
    return gathered(
        (
            (own.last_tried * DB_STEP - mean_db) * scale,
            (own.last_failed * DB_STEP - mean_db) * scale,
            (own.lately_passed * DB_STEP - mean_db) * scale,
            (own.last_advised * DB_STEP - mean_db) * scale,
            (own.lately_advised * DB_STEP - mean_db) * scale,
            (own.boldest_advised * DB_STEP - mean_db) * scale,
            (link.ladder[own.steady_rung].threshold_db - mean_db) * scale,
            (own.last_report * DB_STEP - expected_report_db) * reported,
            (own.report_before * DB_STEP - expected_report_db) * reported,
            (own.last_snr * DB_STEP - mean_db) * scale,
            total(own.weight * own.fade) * scale,
            total(own.weight * own.slope) * scale,
            (mean_db - tuning.lowest_db) / _LADDER_UNIT_DB,
            (tuning.highest_db - mean_db) / _LADDER_UNIT_DB,
            (tuning.highest_db - mean_db) * scale,
            (own.usual_losses - own.usual_risk) * (SHARE_STEP * 15),
        )
    )


@inlined
def _shares(link: Link) -> Lanes:
    own = link.own
    return gathered(
        (
            own.last_losses * SHARE_STEP,
            own.usual_losses * SHARE_STEP,
            own.last_risk * SHARE_STEP,
            own.recent_risk * SHARE_STEP,
            own.usual_risk * SHARE_STEP,
            total(own.weight * own.floor),
            0.2 * (own.reports > 0),
            0.2 * (own.advised_in_round > 0),
            0.2 * (own.since_nack_s == 0),
            link.ladder[own.steady_rung].rate / link.tuning.top_rate / 2,
        )
    )
