"""What a link has been through lately, which the bank forgets and the network can use.

It is all held in 16 bits, as whole numbers of the steps below, to keep a link under 2 kB.
"""

import numpy as np

from linkpilot.policies.jit import inlined
from linkpilot.policies.tracker.bank import mean_snr_db
from linkpilot.policies.tracker.lanes import (
    LANES,
    Lanes,
    Row,
    if_positive,
    least,
    most,
    rounded,
    sqrt,
    within,
)
from linkpilot.policies.tracker.normal import exp, log, sine_and_cosine
from linkpilot.policies.tracker.packing import MOST_SHORT, SHORT_LANES_FIELD, in_steps, load, store

DB_STEP, SHARE_STEP, GAP_STEP_S = 1 / 400, 1 / MOST_SHORT, 1e-4
LOUDNESS_STEP_DB, FIT_STEP = DB_STEP / 4, 2 / MOST_SHORT

HISTORY_FIELDS = [
    ("trend", SHORT_LANES_FIELD),  # averages of the SNR, over the times below
    ("echo", SHORT_LANES_FIELD),  # resonators that its changes strike, at the pitches below
    ("echo_turned", SHORT_LANES_FIELD),  # their imaginary parts
    ("loudness", SHORT_LANES_FIELD),  # their usual size: the channel's Doppler spectrum
    ("fit", SHORT_LANES_FIELD),  # each filter's usual log-likelihood, less the whole bank's
    ("last_snr", np.int16),
    ("swing", np.int16),  # how far it usually is from its average over a tenth of a second
    ("last_tried", np.int16),  # thresholds: of the latest outcome,
    ("last_failed", np.int16),  # of the latest loss,
    ("lately_passed", np.int16),  # about the highest to get through of late,
    ("last_advised", np.int16),  # of the latest advice,
    ("lately_advised", np.int16),  # of advice that may be in flight,
    ("boldest_advised", np.int16),  # and about the highest of that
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
    ("fresh_for", np.uint8),  # moments, until the link's character is due to be worked out again
]

# Four plain averages. Then six that follow the troughs, and six the peaks.
_PLAIN_S = (0.02, 0.1, 0.6, 4.0)
_SLOW_S, _QUICK_S = (0.05, 0.3, 1.0, 6.0, 1.0, 6.0), (0.004, 0.004, 0.02, 0.02, 0.2, 0.5)
RISE_S = np.array([*_PLAIN_S, *_SLOW_S, *_QUICK_S], np.float32)
FALL_S = np.array([*_PLAIN_S, *_QUICK_S, *_SLOW_S], np.float32)
A_TENTH_OF_A_SECOND, SECONDS = 1, 3  # among them

PITCH_HZ = (2 * 1.36 ** np.arange(LANES)).astype(np.float32)
_DAMPING = 0.2  # per radian, so that each resonator's band reaches the next one's
_SILENT_RADIANS = 60.0
_SETTLING_MOMENTS = 10  # until then the belief moves because it is new

_MOVING_DB = 0.9
_SWING_SLOWNESS = 0.1
_LEAST_GAIN = 0.0005  # of the long-run statistics
_MOST_SURPRISE = 4.0
_USUAL_GAIN, _GAP_GAIN = 0.01, 0.3
_MOST_MOMENTS = 30_000
_PHASES, _GOLDEN_TURN = 65_536, 40_503


@inlined
def remember_snr(own: Row, elapsed_s: float, likelihood: Lanes) -> None:
    """The bank's new belief, this long after its last, and how well each filter foresaw it.

    A new link takes plain means.
    """
    # Rounding up or down by turns lets a slow average move by less than a step.
    own.phase = (own.phase + _GOLDEN_TURN) % _PHASES
    dither, snr = own.phase / _PHASES - 0.5, in_steps(mean_snr_db(own) / DB_STEP)
    gain = max(1.5 / (own.moments + 2), _LEAST_GAIN)

    echo, turned = echoes(own, elapsed_s)
    echo += (snr - own.last_snr) * (own.moments > _SETTLING_MOMENTS)
    own.last_snr = snr
    loudness, fit = load(own.loudness, 0), load(own.fit, 0)
    loudness += gain * (
        sqrt(echo * echo + turned * turned) * (DB_STEP / LOUDNESS_STEP_DB) - loudness
    )
    surprise = within(log(likelihood), _MOST_SURPRISE)
    fit += gain * (surprise * (1 / FIT_STEP) - fit)
    store(own.echo, 0, _short(echo + dither))
    store(own.echo_turned, 0, _short(turned + dither))
    store(own.loudness, 0, _short(loudness + dither))
    store(own.fit, 0, _short(fit + dither))
    if elapsed_s > 0 or own.moments == 0:
        _follow(own, elapsed_s, dither)


@inlined
def _follow(own: Row, elapsed_s: float, dither: float) -> None:
    own.moments = min(own.moments + 1, _MOST_MOMENTS)
    own.fresh_for -= own.fresh_for > 0
    first = 2 / (own.moments + 1)
    apart = abs(own.last_snr - own.trend[A_TENTH_OF_A_SECOND]) * (own.moments > 1)
    slow = _SWING_SLOWNESS * elapsed_s / (elapsed_s + _PLAIN_S[A_TENTH_OF_A_SECOND])
    own.swing = in_steps(own.swing + max(slow, first) * (apart - own.swing) + dither)
    trend = load(own.trend, 0)
    rise = own.last_snr - trend
    gain = elapsed_s / (elapsed_s + if_positive(rise, load(RISE_S, 0), load(FALL_S, 0)))
    store(own.trend, 0, _short(trend + most(gain, first) * rise + dither))


@inlined
def echoes(own: Row, ahead_s: float) -> tuple[Lanes, Lanes]:
    """What the resonators will hold, if nothing strikes them."""
    radians = least(load(PITCH_HZ, 0) * (2 * np.pi * ahead_s), _SILENT_RADIANS)
    kept, (sine, cosine) = exp(-_DAMPING * radians), sine_and_cosine(radians)
    echo, turned = kept * load(own.echo, 0), kept * load(own.echo_turned, 0)
    return cosine * echo - sine * turned, sine * echo + cosine * turned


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
    own.report_gap = moved(own.report_gap, gap_s / GAP_STEP_S, _GAP_GAIN if own.reports > 1 else 1)


@inlined
def remember_advice(own: Row, threshold_db: float, risk: float) -> None:
    own.last_advised = advised = in_steps(threshold_db / DB_STEP)
    own.lately_advised = moved(own.lately_advised, advised, 0.3)
    own.boldest_advised = max(moved(own.boldest_advised, advised, 0.12), advised)
    own.last_risk = in_steps(risk / SHARE_STEP)
    own.recent_risk = moved(own.recent_risk, own.last_risk, 0.2)
    own.usual_risk = moved(own.usual_risk, own.last_risk, _USUAL_GAIN)


@inlined
def is_moving(own: Row) -> bool:
    return bool(own.swing * DB_STEP > _MOVING_DB)


@inlined
def moved(steps: int, goal: float, gain: float) -> int:
    return in_steps(steps + gain * (goal - steps))


@inlined
def _short(steps: Lanes) -> Lanes:
    return rounded(within(steps, MOST_SHORT))
