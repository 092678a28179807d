"""Which arm is safest on a link of which nothing has been learnt."""

from typing import NamedTuple

import numpy as np

from linkpilot.api.columns import Ints
from linkpilot.api.profile import Profile


class Safest(NamedTuple):
    arm: int  # the profile's
    allowed_arms: Ints  # for each link of a step; empty if every link is allowed `arm`


def safest_first(profile: Profile) -> Ints:
    """An expanded profile's arms, less those excluded, by threshold or else by rate."""
    risks = profile.thresholds_db or profile.rates or [0.0] * len(profile.labels)
    order = np.argsort(risks, kind="stable")
    order = order[~np.isin(order, profile.excluded_arms)]
    return np.add.outer(order, len(risks) * np.arange(profile.beams)).ravel()
