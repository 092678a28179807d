"""Playing many independent runs of a profile, one to a link, with immediate feedback."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from linkpilot.api import Outcomes, Pilot, Profile
from linkpilot.api.columns import Floats, Ints

Advance = Callable[[float], None]
_STEPS_PER_ADVANCE = 1000


@dataclass(frozen=True)
class Curve:
    """Regret at each horizon: the mean over runs, and its standard error."""

    regret: list[float]
    error: list[float]

    @classmethod
    def of(cls, by_horizon: Sequence[Floats]) -> "Curve":
        errors = [float(runs.std(ddof=1) / np.sqrt(len(runs))) for runs in by_horizon]
        return cls([float(runs.mean()) for runs in by_horizon], errors)


def count_pulls(
    pilot: Pilot,
    profile: Profile,
    feedback: Callable[[Ints, Ints], Outcomes],
    runs: int,
    horizons: Sequence[int],
    advance: Advance,
) -> list[Floats]:
    """Each horizon's pulls[run, arm]. `feedback(links, arms)` plays one step."""
    links, outcomes, snapshots = np.arange(runs), None, []
    pulls = np.zeros((runs, pilot.put_profile(profile).arm_count))
    for step in range(1, horizons[-1] + 1):
        arms = pilot.step(profile.name, links, outcomes=outcomes).arm
        outcomes = feedback(links, arms)
        pulls[links, arms] += 1
        if step in horizons:
            snapshots.append(pulls.copy())
        if step % _STEPS_PER_ADVANCE == 0:
            advance(_STEPS_PER_ADVANCE)
    advance(horizons[-1] % _STEPS_PER_ADVANCE)
    pilot.delete_profile(profile.name)
    return snapshots


def long_horizons(longest: int) -> list[int]:
    """Half-decades from 1,000, ending at the longest."""
    halves = [lead * 10**power for power in range(3, 9) for lead in (1, 3)]
    return [*(horizon for horizon in halves if horizon < longest), longest]
