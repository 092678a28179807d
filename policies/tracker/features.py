"""A link as the network sees it.

Every SNR is given relative to the bank's forecast, in units of that forecast's deviation, so that
what was learnt at one level and scale serves at any other.
"""

import math

from linkpilot.policies.jit import inlined
from linkpilot.policies.tracker.bank import Forecast, mean_snr_db, snr_and_variance
from linkpilot.policies.tracker.clock import slot_s
from linkpilot.policies.tracker.history import DB_STEP, GAP_STEP_S, SHARE_STEP
from linkpilot.policies.tracker.lanes import LANES, Lanes, least, most, sqrt, total
from linkpilot.policies.tracker.network import Singles
from linkpilot.policies.tracker.normal import log
from linkpilot.policies.tracker.packing import gathered, load, store
from linkpilot.policies.tracker.state import Link

SPACE = 8 * LANES  # for the inputs, which are written 16 at a time

_LIMIT = 4.0  # the network has seen little beyond it
_LEAST_UNIT_DB = 0.5
_LADDER_UNIT_DB = 8.0


@inlined
def describe(
    link: Link, seen: Forecast, ahead_s: float, held: float, price: float, inputs: Singles
) -> None:
    own, tuning = link.own, link.tuning
    snr_db, variance = snr_and_variance(tuning, seen)
    mean_db = total(own.weight * snr_db)
    apart_db = snr_db - mean_db
    spread = total(own.weight * (variance + apart_db * apart_db)) + own.curve_variance
    scale = 1 / (math.sqrt(spread) + _LEAST_UNIT_DB)
    blocks = (
        2 * sqrt(own.weight),
        2 * sqrt(load(own.usual_weight, 0) * SHARE_STEP),
        _squashed(apart_db * scale),
        _squashed((load(own.trend, 0) * DB_STEP - mean_db) * scale),
        0.7 * log((abs(load(own.swing, 0)) * DB_STEP + 0.05) * scale) + 0.7,
        0.5 * log(_magnitudes(link, spread, ahead_s, held, price)),
        _squashed(_distances(link, mean_db, scale)),
        3 * sqrt(_shares(link)),
    )
    for block, values in enumerate(blocks):
        store(inputs, block * LANES, least(most(values, -_LIMIT), _LIMIT))


@inlined
def _squashed(x: Lanes) -> Lanes:
    return x / sqrt(1 + x * x / 9)


@inlined
def _magnitudes(link: Link, spread: float, ahead_s: float, held: float, price: float) -> Lanes:
    """Positive, and about 1 on a typical link."""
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
            own.delay_s * 300 + 0.1,
            report_age_s * 100 + 0.1 if reported else 1.0,
            abs(own.report_gap) * (GAP_STEP_S * 100) + 0.02 if reported else 1.0,
            own.report_noise + own.report_step_db**2 / 12 if reported else 1.0,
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
            (own.lately_advised * DB_STEP - mean_db) * scale,
            (link.ladder[own.steady_rung].threshold_db - mean_db) * scale,
            (own.last_report * DB_STEP - expected_report_db) * reported,
            (own.report_before * DB_STEP - expected_report_db) * reported,
            (mean_snr_db(own) - mean_db) * scale,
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
        )
    )
