"""Outcomes and reports, each as a step function of the SNR that the bank can condition on."""

import math

import numpy as np

from linkpilot.policies.jit import inlined
from linkpilot.policies.tracker.bank import Evidence, Surprise
from linkpilot.policies.tracker.history import DB_STEP, GAP_STEP_S
from linkpilot.policies.tracker.lanes import Lanes, Row, if_positive, least, most, total
from linkpilot.policies.tracker.normal import exp, log, rough_quantile
from linkpilot.policies.tracker.packing import in_steps

REPORT_FIELDS = [
    ("report_at_s", np.float64),
    ("trailing_db", np.float32),  # about the reported level when the latest outcome was sent
    ("outcome_lag_s", np.float32),  # how far outcomes are behind reports
    ("report_step_db", np.float32),  # the least change seen: reports are rounded to this
    ("report_noise", np.float32),  # dB²
    ("reports", np.uint16),  # stops at MOST_REPORTS
]

MOST_REPORTS = 60_000
VERY_LATE_S = 0.03
_CONSTANT_REPORTS_S = 0.0012
_RAREST = 1e-4
_COARSEST_STEP_DB = 2.0
_FINEST_STEP_DB = 0.15
_NOISE_RANGE = (0.01, 16.0)


@inlined
def single_outcome(threshold_db: Lanes, acked: bool, floor: Lanes, variance: Lanes) -> Evidence:
    zero = 0 * floor
    below, above = (zero, 1 - floor) if acked else (zero + 1, floor)
    return Evidence(threshold_db, threshold_db, threshold_db, below, above, above, variance)


@inlined
def counted_outcomes(
    threshold_db: Lanes, count: float, lost: float, floor: Lanes, width_db: Lanes, noise: Lanes
) -> Evidence:
    """The binomial likelihood of losing the share `lost` of `count`, relative to its peak.

    It is 1 where the curve's loss is within Wilson's interval, and above that the chance that
    the floor alone lost so many.
    """
    middle = (count * lost + 0.5) / (count + 1)
    reach = math.sqrt(count * lost * (1 - lost) + 0.25) / (count + 1)
    most_lost = least(most((middle + reach - floor) / (1 - floor), reach), 1 - _RAREST)
    least_lost = least(most((middle - reach - floor) / (1 - floor), _RAREST), most_lost)
    low_db = threshold_db - width_db * rough_quantile(most_lost)
    high_db = threshold_db - width_db * rough_quantile(least_lost)
    missed = lost * log(floor / max(lost, 1e-9)) + (1 - lost) * log(
        (1 - floor) / max(1 - lost, 1e-9)
    )
    above = exp(count * missed)
    inside = if_positive(lost - floor, 1, above)
    below = inside if lost >= 1 else 0 * inside
    return Evidence(threshold_db, low_db, high_db, below, inside, above, noise)


@inlined
def at_least_above(evidence: Evidence, likelihood: Lanes) -> Evidence:
    anchor_db, low_db, high_db, below, inside, above, noise = evidence
    return Evidence(
        anchor_db, low_db, high_db, below, inside, most(above, least(likelihood, inside)), noise
    )


@inlined
def report(link: Row, filters: Row, low_db: float, high_db: float) -> Evidence:
    """A CQI's interval as it is, or the interval that an SNR was rounded from."""
    if low_db == high_db:
        change_db = abs(in_steps(low_db / DB_STEP) - link.last_report) * DB_STEP
        if link.reports > 0 and change_db > 1.5 * DB_STEP:
            link.report_step_db = max(min(link.report_step_db, change_db), _FINEST_STEP_DB)
        low_db, high_db = low_db - link.report_step_db / 2, high_db + link.report_step_db / 2
    zero = 0 * filters.prior
    below, above = 1.0 * (low_db == -np.inf), 1.0 * (high_db == np.inf)
    if below:
        low_db = high_db - _COARSEST_STEP_DB
    if above:
        high_db = low_db + _COARSEST_STEP_DB
    return Evidence(
        zero + (low_db + high_db) / 2,
        zero + low_db,
        zero + high_db,
        most(filters.report_outliers, below),
        zero + 1,
        most(filters.report_outliers, above),
        zero + link.report_noise,
    )


@inlined
def reports_each_outcome(link: Row) -> bool:
    return bool(link.reports > 1 and link.report_gap * GAP_STEP_S < _CONSTANT_REPORTS_S)


@inlined
def trail_reports(link: Row, elapsed_s: float) -> None:
    """The bank keeps no history, but an average with a memory of the lag trails a trend by it."""
    if link.rounds == 0 and link.reports > 0:
        return  # the first outcome, however late, will be as old as the first report
    gain = elapsed_s / (elapsed_s + link.outcome_lag_s) if link.outcome_lag_s > VERY_LATE_S else 1
    link.trailing_db += gain * (_reported_level_db(link) - link.trailing_db)


@inlined
def moved_since(link: Row, lag_s: float) -> float:
    """How far reports have moved the level since a very late outcome was sent."""
    link.outcome_lag_s = lag_s
    if lag_s > VERY_LATE_S and link.reports > 0:
        return float(_reported_level_db(link) - link.trailing_db)
    return 0.0


@inlined
def _reported_level_db(link: Row) -> float:
    return total(link.weight * (link.level + link.bias))


@inlined
def start_reports(link: Row, noise: float, now_s: float) -> None:
    link.report_at_s, link.report_step_db, link.report_noise = now_s, _COARSEST_STEP_DB, noise


@inlined
def refitted(variance: float, surprise: Surprise, gain: float) -> float:
    """Move a noise variance along the gradient of the log-likelihood, in its logarithm."""
    step = gain * min(max(variance * (surprise.gradient**2 + surprise.curvature), -1.0), 3.0)
    return min(max(variance * (1 + step), _NOISE_RANGE[0]), _NOISE_RANGE[1])
