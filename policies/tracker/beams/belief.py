"""One beam's SNR as a histogram of 16 bins.

What a probe shows is one-sided, and a beam is either far down or near the best. No Gaussian
holds that, and a histogram takes Bayes' rule exactly.
"""

import math

from linkpilot.policies.jit import inlined
from linkpilot.policies.tracker.lanes import LANES, Lanes, Row, if_positive, least, most, total
from linkpilot.policies.tracker.normal import exp, log

_NEVER_RULED_OUT = 1e-7
_MOST_BLUR = 0.3


@inlined
def normalised(weights: Lanes) -> Lanes:
    return weights * (1 / total(weights))


@inlined
def bump(tuning: Row, mean_db: float, deviation_db: float) -> Lanes:
    """A bell curve, no narrower than the bins can show."""
    centre_db = min(max(mean_db, tuning.lowest_db), tuning.highest_db)
    z = (tuning.snr_db - centre_db) * (1 / max(deviation_db, 0.4 * tuning.bin_db))
    return normalised(exp(-0.5 * z * z))


@inlined
def useless(tuning: Row) -> Lanes:
    """All belief in the lowest bin."""
    return if_positive(tuning.usable, 0, 1)


@inlined
def mean_and_variance(tuning: Row, belief: Lanes) -> tuple[float, float]:
    mean_db = total(belief * tuning.snr_db)
    apart_db = tuning.snr_db - mean_db
    return mean_db, total(belief * apart_db * apart_db)


@inlined
def ack_chance(tuning: Row, threshold_db: float, curve_db: float) -> Lanes:
    """For each bin."""
    chance = 1 / (1 + exp((threshold_db - tuning.snr_db) * (1 / curve_db)))
    return least(chance, tuning.usable)


@inlined
def outcome_likelihood(chance: Lanes, count: float, lost: float) -> Lanes:
    """Of losing the share `lost` of `count` independent transmissions."""
    if count == 1:
        return chance + lost * (1 - 2 * chance)
    logarithm = (1 - lost) * log(most(chance, _NEVER_RULED_OUT)) + lost * log(1 - chance)
    # Taken relative to a likely bin's, so that it stays within the range of `exp`.
    return exp(count * (logarithm - total(normalised(exp(4 * logarithm)) * logarithm)))


@inlined
def report_likelihood(tuning: Row, low_db: float, high_db: float) -> Lanes:
    deviation_db = max(tuning.report_db, 0.4 * tuning.bin_db)
    low_db, high_db = min(low_db, tuning.highest_db), max(high_db, tuning.lowest_db)
    z = most(most(low_db - tuning.snr_db, tuning.snr_db - high_db), 0) * (1 / deviation_db)
    return exp(-0.5 * z * z)


@inlined
def conditioned(belief: Lanes, likelihood: Lanes, relevance: float) -> Lanes:
    """Bayes' rule, for evidence that still describes the beam with chance `relevance`."""
    posterior = normalised((belief + _NEVER_RULED_OUT) * (likelihood + _NEVER_RULED_OUT**2))
    return belief + relevance * (posterior - belief)


@inlined
def blur(beam: Row, variance_bins: float) -> None:
    """Let the level wander. `beam` is a plain record, whose bins can be indexed.

    Nothing leaves the lowest bin, which reaches far down.
    """
    share = -_MOST_BLUR * math.expm1(-variance_bins / (2 * _MOST_BLUR))
    belief = beam.belief
    falling = share * belief[1]
    belief[0] += falling
    for lane in range(1, LANES - 1):
        next_falling = share * (belief[lane + 1] - belief[lane])
        belief[lane] += next_falling - falling
        falling = next_falling
    belief[LANES - 1] -= falling
