"""What a link has been through lately, which the bank forgets and the network can use.

It is all held in 16 bits, as whole steps of DB_STEP or SHARE_STEP, to keep a link under 2 kB.
"""

import numpy as np

from linkpilot.policies.jit import inlined
from linkpilot.policies.tracker.bank import mean_snr_db
from linkpilot.policies.tracker.lanes import Lanes, Row, if_positive, least, most, rounded
from linkpilot.policies.tracker.packing import MOST_SHORT, SHORT_LANES_FIELD, in_steps, load, store

DB_STEP, SHARE_STEP, GAP_STEP_S = 1 / 400, 1 / MOST_SHORT, 1e-4

HISTORY_FIELDS = [
    ("trend", SHORT_LANES_FIELD),  # averages of the SNR, over the times below
    ("swing", SHORT_LANES_FIELD),  # how far it usually is from each
    ("usual_weight", SHORT_LANES_FIELD),  # of each filter
    ("last_tried", np.int16),  # thresholds: of the latest outcome,
    ("last_failed", np.int16),  # of the latest loss,
    ("lately_passed", np.int16),  # about the highest to get through of late,
    ("lately_advised", np.int16),  # and of advice that may be in flight
    ("last_report", np.int16),
    ("report_before", np.int16),
    ("report_gap", np.int16),
    ("last_losses", np.int16),  # shares: of the last few outcomes,
    ("usual_losses", np.int16),  # of many,
    ("last_risk", np.int16),  # and the chance of a loss that was taken with the latest advice,
    ("recent_risk", np.int16),  # with what may be in flight,
    ("usual_risk", np.int16),  # and over as long as usual_losses
    ("moments", np.uint16),  # how many have been remembered
    ("phase", np.uint16),  # turns by the golden ratio, and stands in for a random number
]

# Ten plain averages. Then three that follow the troughs, and three the peaks.
_PLAIN_S = 0.0015 * 2.35 ** np.arange(10)
RISE_S = np.array([*_PLAIN_S, 0.1, 1.0, 6.0, 0.004, 0.02, 0.2], np.float32)
FALL_S = np.array([*_PLAIN_S, 0.004, 0.02, 0.2, 0.1, 1.0, 6.0], np.float32)

_A_TENTH_OF_A_SECOND = 5  # among them
_MOVING_DB = 0.9
_SWING_SLOWNESS = 0.1
_LEAST_WEIGHT_GAIN = 0.001
_USUAL_GAIN = 0.01
_MOST_MOMENTS = 30_000
_PHASES, _GOLDEN_TURN = 65_536, 40_503


@inlined
def remember_snr(own: Row, elapsed_s: float) -> None:
    """The bank's present belief, which held for this long. A new link takes plain means."""
    if elapsed_s == 0 and own.moments > 0:
        return
    own.moments = min(own.moments + 1, _MOST_MOMENTS)
    first = 2 / (own.moments + 1)
    trend, swing, usual = load(own.trend, 0), load(own.swing, 0), load(own.usual_weight, 0)
    rise = mean_snr_db(own) / DB_STEP - trend
    memory_s = if_positive(rise, load(RISE_S, 0), load(FALL_S, 0))
    gain = elapsed_s / (elapsed_s + memory_s)
    swing += most(gain * _SWING_SLOWNESS, first) * (abs(rise) * (own.moments > 1) - swing)
    usual += max(_LEAST_WEIGHT_GAIN, first) * (own.weight / SHARE_STEP - usual)
    # Rounding up or down by turns lets a slow average move by less than a step.
    dither = turn_phase(own) - 0.5
    store(own.trend, 0, _short(trend + most(gain, first) * rise + dither))
    store(own.swing, 0, _short(swing + dither))
    store(own.usual_weight, 0, _short(usual + dither))


@inlined
def forget_levels(own: Row) -> None:
    """For a bank that has been moved to another SNR. How the channel swings is kept."""
    steps = mean_snr_db(own) / DB_STEP
    store(own.trend, 0, _short(steps + 0 * own.weight))
    own.last_tried = own.lately_passed = own.lately_advised = in_steps(steps)


@inlined
def remember_outcome(own: Row, threshold_db: float, lost: float) -> None:
    own.last_tried = tried = in_steps(threshold_db / DB_STEP)
    if lost > 0 or own.moments == 0:
        own.last_failed = tried
    passed = moved(own.lately_passed, min(tried, own.lately_passed), 0.1)
    own.lately_passed = max(passed, tried) if lost < 0.5 else passed
    own.last_losses = moved(own.last_losses, lost / SHARE_STEP, 0.4)
    own.usual_losses = moved(own.usual_losses, lost / SHARE_STEP, _USUAL_GAIN)


@inlined
def remember_report(own: Row, snr_db: float, gap_s: float) -> None:
    own.report_before, own.last_report = own.last_report, in_steps(snr_db / DB_STEP)
    own.report_gap = in_steps(gap_s / GAP_STEP_S)


@inlined
def remember_advice(own: Row, threshold_db: float, risk: float) -> None:
    own.lately_advised = moved(own.lately_advised, threshold_db / DB_STEP, 0.3)
    own.last_risk = in_steps(risk / SHARE_STEP)
    own.recent_risk = moved(own.recent_risk, own.last_risk, 0.2)
    own.usual_risk = moved(own.usual_risk, own.last_risk, _USUAL_GAIN)


@inlined
def is_moving(own: Row) -> bool:
    return bool(own.swing[_A_TENTH_OF_A_SECOND] * DB_STEP > _MOVING_DB)


@inlined
def turn_phase(own: Row) -> float:
    """The next of a sequence that covers 0 to 1 evenly."""
    own.phase = (own.phase + _GOLDEN_TURN) % _PHASES
    return float(own.phase / _PHASES)


@inlined
def moved(steps: int, goal: float, gain: float) -> int:
    return in_steps(steps + gain * (goal - steps))


@inlined
def _short(steps: Lanes) -> Lanes:
    return rounded(least(most(steps, -MOST_SHORT), MOST_SHORT))
