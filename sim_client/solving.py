"""The best mixture for a channel whose statistics are known, and what it trades."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from linkpilot.api import InvalidError, Profile
from linkpilot.api.columns import Floats
from linkpilot.policies.preference import Distortion, Mixture, best_goodput
from linkpilot.sim_client.radio import STEEP_DB, curve

_FADE_QUANTILES = 400
_SPREAD_QUANTILES = 200


@dataclass(frozen=True, kw_only=True)
class Solution:
    objective: str
    parameter: float | None  # max_outage, or the distortion's
    arms: list[int]  # the profile's, less those that it excludes; other lists follow this one
    labels: list[str]
    rates: Floats
    success: Floats
    mixture: Mixture
    best_arm: Mixture  # under the same objective


def success_chances(
    thresholds_db: Floats, snr_db: float, spread_db: float, k_factor: float | None
) -> Floats:
    """Average the error curves over shadowing and, given a K-factor, Rician fading."""
    levels_db, weights = np.array([snr_db]), np.ones(1)
    if spread_db:
        scores = np.linspace(-6, 6, _SPREAD_QUANTILES)
        levels_db, weights = snr_db + spread_db * scores, stats.norm.pdf(scores)
    if k_factor is not None:
        # Even in the logit, so that deep fades, which decide small outages, are resolved.
        edges = stats.logistic.cdf(np.linspace(-16, 12, _FADE_QUANTILES + 1))
        powers = stats.ncx2.ppf((edges[:-1] + edges[1:]) / 2, 2, 2 * k_factor) / (2 + 2 * k_factor)
        levels_db = np.add.outer(levels_db, 10 * np.log10(powers)).ravel()
        weights = np.outer(weights, np.diff(edges)).ravel()
    chances = [
        np.average(curve(levels_db - each, STEEP_DB), weights=weights) for each in thresholds_db
    ]
    return np.clip(chances, 0, 1)


def solve(profile: Profile, success: Floats) -> Solution:
    """For an expanded profile, and each of its arms' chance of an ACK."""
    if len(success) != len(profile.rates):
        raise InvalidError(f"there are {len(profile.rates)} rates but {len(success)} chances")
    if not ((success >= 0) & (success <= 1)).all():
        raise InvalidError("each chance of success must lie from 0 to 1")
    arms = np.setdiff1d(np.arange(len(success)), profile.excluded_arms)
    rates, success = np.array(profile.rates)[arms], success[arms]
    if profile.max_outage is None:
        metric = Distortion(str(profile.objective), profile.objective_parameter)
        mixture, best_arm = metric.best_mixture(rates, success), metric.best_arm(rates, success)
    else:
        mixture = best_goodput(rates, success, profile.max_outage)
        needed = (1 if mixture.reachable else success.max()) - profile.max_outage - 1e-12
        best = np.argmax(np.where(success >= needed, rates * success, -1))
        best_arm = Distortion("mean").of_rates(rates, success, np.arange(len(arms)) == best)
    return Solution(
        objective=str(profile.objective),
        parameter=profile.max_outage or profile.objective_parameter,
        arms=arms.tolist(),
        labels=[profile.labels[arm] for arm in arms],
        rates=rates,
        success=success,
        mixture=mixture,
        best_arm=best_arm,
    )
