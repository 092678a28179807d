"""A bank of 16 filters for one SNR, each with its own idea of how the channel moves.

A filter's state is Gaussian: level, fade, the fade's slope, and the bias of reports.

- The level is a random walk. The fade is stationary, from rough to smooth like a Doppler fade.
- SNR = level + ln(1 + skew × fade) / skew. With skew the fade is nearer an amplitude than a dB
  figure, so fades are deep and quick while peaks are low and calm, as in Rayleigh fading.
- Level, fade and bias also jump now and then, and a `floor` of losses hits every rate.

All evidence is a step function of the SNR (see `Evidence`), for which the posterior's mean and
covariance are exact: assumed-density filtering. Each filter is weighted by how well it predicted.
"""

from typing import NamedTuple

from linkpilot.policies.jit import inlined
from linkpilot.policies.tracker.lanes import (
    LANES_FIELD,
    Lanes,
    Row,
    if_positive,
    least,
    most,
    sqrt,
    total,
)
from linkpilot.policies.tracker.normal import exp, log, sine_and_cosine, tail_and_density

# Covariances are named by the initials of level, fade, slope and bias.
_COVARIANCES = ("ll", "lf", "ls", "lb", "ff", "fs", "fb", "ss", "sb", "bb")
BANK_FIELDS = [
    (name, LANES_FIELD)
    for name in ("level", "fade", "slope", "bias", *_COVARIANCES, "weight", "floor")
]

_MAX_VARIANCE = 100.0  # dB²: a level or bias that is this uncertain is simply unknown
_MIN_VARIANCE = 1e-5
_MAX_JUMP_CHANCE = 0.5
_LEAST_LIKELIHOOD = 1e-9  # evidence less likely than this moves nothing
_FADE_RANGE = (-3.0, 1.5)  # of skew × dB, beyond which the warp is taken as straight
_RUNAWAY = 1e5
_SURE_BIAS_VARIANCE, _LOST_BIAS_DB = 4.0, 9.0
_NEGLIGIBLE = 1e-8
_FORGOTTEN_MEMORIES = 20.0


class Forecast(NamedTuple):
    """Each filter's belief about one moment."""

    level: Lanes
    fade: Lanes
    level_variance: Lanes
    covariance: Lanes
    fade_variance: Lanes
    from_fade: Lanes  # how the moment's fade follows from the state
    from_slope: Lanes


class Evidence(NamedTuple):
    """A likelihood with three values: for an SNR below, inside and above an interval.

    An ACK is (0, 1, 1) around the arm's threshold, a NACK (1, 0, 0), a report (0, 1, 0).
    """

    anchor_db: Lanes  # where the SNR is linearised
    low_db: Lanes
    high_db: Lanes
    below: Lanes
    inside: Lanes
    above: Lanes
    noise_variance: Lanes  # softens both edges


class Surprise(NamedTuple):
    """The bank's log-likelihood of some evidence, differentiated by the SNR."""

    gradient: float
    curvature: float  # the second derivative


@inlined
def start(bank: Row, filters: Row, level_db: float, deviation_db: float, bias_db: float) -> None:
    zero = 0 * filters.prior
    bank.level, bank.ll, bank.bb = zero + level_db, zero + deviation_db**2, zero + bias_db**2
    bank.ff = bank.ss = filters.fade_db * filters.fade_db
    bank.fade = bank.slope = bank.bias = zero
    bank.lf = bank.ls = bank.lb = bank.fs = bank.fb = bank.sb = zero
    bank.weight, bank.floor = filters.prior, filters.floor


@inlined
def _flushed(x: Lanes) -> Lanes:
    """What decays for ever must reach 0 before it becomes subnormal, and slow."""
    return if_positive(abs(x) - _NEGLIGIBLE, x, 0)


@inlined
def age(bank: Row, filters: Row, elapsed_s: float) -> None:
    """Move every filter forward in time."""
    a, turn, d = _transition(filters, elapsed_s)
    bank.fade, bank.slope = _turned(bank.fade, bank.slope, a, turn, d)
    bank.lf, bank.ls = _turned(bank.lf, bank.ls, a, turn, d)
    bank.fb, bank.sb = _turned(bank.fb, bank.sb, a, turn, d)
    settled = filters.fade_db * filters.fade_db
    ff, sf = _turned(bank.ff - settled, bank.fs, a, turn, d)
    fs, ss = _turned(bank.fs, bank.ss - settled, a, turn, d)
    bank.ff = most(a * ff + turn * fs + settled, _MIN_VARIANCE)
    bank.fs = a * sf + turn * ss
    bank.ss = most(d * ss - turn * sf + settled, _MIN_VARIANCE)
    bank.ll += least(filters.drift * elapsed_s, most(_MAX_VARIANCE - bank.ll, 0))
    bank.bb += least(filters.bias_drift * elapsed_s, most(_MAX_VARIANCE - bank.bb, 0))


@inlined
def _transition(filters: Row, elapsed_s: float) -> tuple[Lanes, Lanes, Lanes]:
    """A damped oscillator: (fade, slope) is multiplied by [[a, turn], [−turn, d]]."""
    memories = least(filters.fade_hz * elapsed_s, _FORGOTTEN_MEMORIES)
    kept = exp(-memories)
    sine, cosine = sine_and_cosine(memories * filters.ringing)
    level, swing = kept * cosine, kept * sine / filters.ringing
    lean = swing * filters.smoothness
    return level + lean, swing * filters.coupling, level - lean


@inlined
def _turned(fade: Lanes, slope: Lanes, a: Lanes, turn: Lanes, d: Lanes) -> tuple[Lanes, Lanes]:
    return _flushed(a * fade + turn * slope), _flushed(d * slope - turn * fade)


@inlined
def forecast(bank: Row, filters: Row, ahead_s: float) -> Forecast:
    """Look ahead of the bank's own time, or behind it for evidence that came out of order.

    Looking behind adds no drift: that error would be the same for a long run of outcomes.
    """
    if ahead_s == 0:
        zero = 0 * bank.level
        return Forecast(bank.level, bank.fade, bank.ll, bank.lf, bank.ff, zero + 1, zero)
    a, turn, _ = _transition(filters, abs(ahead_s))
    drift = least(filters.drift * max(ahead_s, 0.0), _MAX_VARIANCE)
    return _project(bank, filters, a, turn if ahead_s > 0 else -turn, drift)


@inlined
def _project(bank: Row, filters: Row, a: Lanes, b: Lanes, drift: Lanes) -> Forecast:
    settled = filters.fade_db * filters.fade_db
    known = a * a * (settled - bank.ff) - 2 * a * b * bank.fs + b * b * (settled - bank.ss)
    return Forecast(
        bank.level,
        a * bank.fade + b * bank.slope,
        bank.ll + drift,
        a * bank.lf + b * bank.ls,
        most(settled - known, 0),
        a,
        b,
    )


@inlined
def averaged(bank: Row, filters: Row, seen: Forecast, span_s: float) -> tuple[Forecast, Lanes]:
    """The mean SNR over a span around a forecast's moment, and the variance within that span."""
    kept = 1 / (1 + filters.averaging_hz * span_s)
    drift = least(filters.drift * (span_s / 6), _MAX_VARIANCE)
    mean = _project(bank, filters, kept * seen.from_fade, kept * seen.from_slope, drift)
    within = filters.fade_db * filters.fade_db * (1 - kept)
    return (
        Forecast(
            mean.level,
            mean.fade,
            seen.level_variance,
            mean.covariance,
            most(mean.fade_variance - within, 0),
            mean.from_fade,
            mean.from_slope,
        ),
        within + drift,
    )


@inlined
def margin(filters: Row, seen: Forecast, threshold_db: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The SNR's mean over a threshold and its variance, and the dB per unit of fade there."""
    gap_db = threshold_db - seen.level
    warped = least(most(filters.skew * gap_db, _FADE_RANGE[0]), _FADE_RANGE[1])
    gain = exp(-warped)
    mean_db = gain * seen.fade + (gain - 1 + warped) * filters.inverse_skew - gap_db
    variance = seen.level_variance + gain * (2 * seen.covariance + gain * seen.fade_variance)
    return mean_db, most(variance, 0), gain


@inlined
def snr_and_variance(filters: Row, seen: Forecast) -> tuple[Lanes, Lanes]:
    """Roughly: the warp is taken as straight around the fade's mean."""
    amplitude = most(1 + filters.skew * seen.fade, 0.2)
    gain = 1 / most(amplitude, 0.5)
    variance = seen.level_variance + gain * (2 * seen.covariance + gain * seen.fade_variance)
    return seen.level + log(amplitude) * filters.inverse_skew, most(variance, 0)


@inlined
def _likelihood(
    evidence: Evidence, centre_db: Lanes, variance: Lanes, one_edge: bool
) -> tuple[Lanes, Lanes, Lanes]:
    """The evidence's likelihood for a Gaussian SNR, and its two derivatives by the mean."""
    scale = 1 / sqrt(variance)
    z = (centre_db - evidence.low_db) * scale
    tail, density = tail_and_density(z)
    rise = evidence.inside - evidence.below
    plateau, tails = if_positive(z, evidence.inside, evidence.below), if_positive(z, -tail, tail)
    tails, first, second = rise * tails, rise * density, -rise * density * z
    if not one_edge:
        z = (centre_db - evidence.high_db) * scale
        tail, density = tail_and_density(z)
        rise = evidence.above - evidence.inside
        plateau = if_positive(z, evidence.above, plateau)
        tails += rise * if_positive(z, -tail, tail)
        first += rise * density
        second -= rise * density * z
    return most(plateau + tails, 0), first * scale, second * scale * scale


@inlined
def update(
    bank: Row,
    filters: Row,
    seen: Forecast,
    evidence: Evidence,
    one_edge: bool,
    is_report: float,
    jump_window_s: float,
    unreported: float,
) -> tuple[Lanes, Surprise]:
    """Condition on evidence, with and without a jump, and return each filter's likelihood.

    `one_edge` promises that `above` equals `inside`. `is_report` is 1 if the bias applies, else 0.
    `unreported` is 1 if the bias undoes any jump in the level, else 0.
    """
    mean_db, variance, gain = margin(filters, seen, evidence.anchor_db - is_report * bank.bias)
    a, b = gain * seen.from_fade, gain * seen.from_slope
    # Each state's covariance with what was observed.
    level = bank.ll + a * bank.lf + b * bank.ls + is_report * bank.lb
    fade = bank.lf + a * bank.ff + b * bank.fs + is_report * bank.fb
    slope = bank.ls + a * bank.fs + b * bank.ss + is_report * bank.sb
    bias = bank.lb + a * bank.fb + b * bank.sb
    variance = most(variance + is_report * (2 * bias + bank.bb), 0) + evidence.noise_variance
    bias += is_report * bank.bb

    level_jump = filters.level_jump * most(1 - bank.ll / _MAX_VARIANCE, 0)
    bias_jump = filters.bias_jump * most(1 - bank.bb / _MAX_VARIANCE, 0)
    fade_jump = filters.fade_jump * most(1 - bank.ff / _MAX_VARIANCE, 0)
    level_by, fade_by, bias_by = level_jump, a * fade_jump, is_report * bias_jump
    wider = variance + level_by + a * fade_by + bias_by
    undone = unreported * level_jump
    bias_by -= undone
    chance = least(filters.jump_hz * jump_window_s, _MAX_JUMP_CHANCE)

    calm, calm_first, calm_second = _likelihood(
        evidence, evidence.anchor_db + mean_db, variance, one_edge
    )
    leap, leap_first, leap_second = _likelihood(
        evidence, evidence.anchor_db + mean_db, wider, one_edge
    )
    likelihood = (1 - chance) * calm + chance * leap + _LEAST_LIKELIHOOD
    jumped = chance / likelihood
    stayed = (1 - chance) / likelihood
    pull = jumped * leap_first
    first = stayed * calm_first + pull
    bend = jumped * leap_second
    second = stayed * calm_second + bend
    jumped *= leap

    bank.level += level * first + level_by * pull
    bank.fade += fade * first + fade_by * pull
    bank.slope += slope * first
    bank.bias += bias * first + bias_by * pull
    # The covariance changes by c (shared c + cross k)ᵀ + k (cross c + own k)ᵀ, where c holds the
    # covariances above and k what a jump adds to them.
    shared = most(second - first * first, -0.999 / variance)
    cross, own = bend - first * pull, bend - pull * pull
    lc, lk = shared * level + cross * level_by, cross * level + own * level_by
    fc, fk = shared * fade + cross * fade_by, cross * fade + own * fade_by
    bc, bk = shared * bias + cross * bias_by, cross * bias + own * bias_by
    bank.ll = most(bank.ll + level * lc + level_by * lk + jumped * level_jump, _MIN_VARIANCE)
    bank.ff = most(bank.ff + fade * fc + fade_by * fk + jumped * fade_jump, _MIN_VARIANCE)
    bank.bb = most(
        bank.bb + bias * bc + bias_by * bk + jumped * (bias_jump + undone),
        _MIN_VARIANCE,
    )
    bank.ss = most(bank.ss + slope * slope * shared, _MIN_VARIANCE)
    bank.lf += level * fc + level_by * fk
    bank.lb += level * bc + level_by * bk - jumped * undone
    bank.fb += fade * bc + fade_by * bk
    bank.ls += slope * lc
    bank.fs += slope * fc
    bank.sb += slope * bc

    weight = bank.weight * likelihood
    weight *= 1 / total(weight)
    gradient = total(weight * first)
    return likelihood, Surprise(gradient, total(weight * second) - gradient * gradient)


@inlined
def reweigh(bank: Row, filters: Row, likelihood: Lanes, forgotten: float) -> Lanes:
    """Bayes' rule over the filters, with a share `forgotten` going back to the prior.

    Returns each filter's likelihood over the whole bank's.
    """
    likelihood *= 1 / total(bank.weight * likelihood)
    bank.weight = bank.weight * likelihood * (1 - forgotten) + forgotten * filters.prior
    return likelihood


@inlined
def share_bias(bank: Row) -> None:
    """Once the bank is sure that reports are far off, tell the filters that cannot follow so far.

    Otherwise only the restless filter that found out would count, however still the channel.
    """
    apart_db = bank.bias - total(bank.weight * bank.bias)
    if total(bank.weight * (apart_db * apart_db + bank.bb)) < _SURE_BIAS_VARIANCE:
        lost = if_positive(abs(apart_db) - _LOST_BIAS_DB, 1, 0)
        bank.level += lost * (mean_snr_db(bank) - bank.level - bank.fade)
        bank.bias -= lost * apart_db


@inlined
def has_diverged(bank: Row) -> bool:
    """The updates are approximate, and about one long run in 200,000 has ended in NaN."""
    means = abs(bank.level) + abs(bank.fade) + abs(bank.slope) + abs(bank.bias)
    return not total(means + bank.ll + bank.ff + bank.ss + bank.bb) < _RUNAWAY


@inlined
def mean_snr_db(bank: Row) -> float:
    return total(bank.weight * (bank.level + bank.fade))
