"""How low and how high a link's SNR goes, as its losses, ACKs and reports have shown directly.

A channel that interference switches between two levels never falls below the lower one. Gaussian
filters cannot know that, and overshoot at every burst. Each level here is an expectile: it moves
quickly outward and slowly back. They are held in steps of DB_STEP.
"""

import numpy as np

from linkpilot.policies.jit import inlined
from linkpilot.policies.tracker.history import DB_STEP, SECONDS, moved
from linkpilot.policies.tracker.lanes import Lanes, Row, total
from linkpilot.policies.tracker.packing import gathered, in_steps

EXTREME_FIELDS = [
    ("low_loss", np.int16),  # thresholds
    ("lowest_loss", np.int16),
    ("highest_ack", np.int16),
    ("low_report", np.int16),  # with their bias
    ("lowest_report", np.int16),
    ("highest_report", np.int16),
    ("usual_bias", np.int16),
]

_UNTRIED_DB = 4.0
_BIAS_GAIN = 0.01
_HALF_A_SECOND, _DEEP_TROUGHS, _TROUGHS, _PEAKS = 2, 7, 9, 15  # among the history's trends


@inlined
def _expectile(steps: int, goal: float, falling: float, rising: float) -> int:
    return moved(steps, goal, falling if goal < steps else rising)


@inlined
def start_extremes(own: Row, snr_db: float) -> None:
    snr = snr_db / DB_STEP
    own.low_loss = own.lowest_loss = in_steps(snr + _UNTRIED_DB / DB_STEP)
    own.highest_ack = in_steps(snr - _UNTRIED_DB / DB_STEP)
    own.low_report = own.lowest_report = own.highest_report = in_steps(snr + own.usual_bias)


@inlined
def stretch_to_outcome(own: Row, threshold_db: float, lost: float) -> None:
    tried = threshold_db / DB_STEP
    if lost > 0:
        own.low_loss = _expectile(own.low_loss, tried, 0.4, 0.03)
        own.lowest_loss = _expectile(own.lowest_loss, tried, 0.6, 0.004)
        own.highest_ack = _expectile(own.highest_ack, tried, 0.02, 0.0)
    if lost < 0.5:
        own.highest_ack = _expectile(own.highest_ack, tried, 0.0, 0.3)


@inlined
def stretch_to_report(own: Row, snr_db: float) -> None:
    reported = snr_db / DB_STEP
    if own.reports == 0:
        start_extremes(own, snr_db)
    own.low_report = _expectile(own.low_report, reported, 0.15, 0.01)
    own.lowest_report = _expectile(own.lowest_report, reported, 0.3, 0.002)
    own.highest_report = _expectile(own.highest_report, reported, 0.008, 0.15)
    gain = max(1 / (own.reports + 1), _BIAS_GAIN)
    own.usual_bias = moved(own.usual_bias, total(own.weight * own.bias) / DB_STEP, gain)


@inlined
def landmarks_db(own: Row, snr_db: float) -> Lanes:
    """Eight times the SNR that is given, then two averages and the six extremes."""
    now, trend, bias, reported = snr_db / DB_STEP, own.trend, own.usual_bias, own.reports > 0
    return DB_STEP * gathered(
        (
            now,
            now,
            now,
            now,
            now,
            now,
            now,
            now,
            trend[_HALF_A_SECOND],
            trend[SECONDS],
            own.low_loss,
            own.lowest_loss,
            own.highest_ack,
            own.low_report - bias if reported else trend[_TROUGHS],
            own.lowest_report - bias if reported else trend[_DEEP_TROUGHS],
            own.highest_report - bias if reported else trend[_PEAKS],
        )
    )
