"""What a run of attempts was worth, and the most that any could have been."""

import math

import numpy as np

from linkpilot.sim_client.arena.peers import Result, merit_of, objective_oracle
from linkpilot.sim_client.arena.wifi.medium import (
    FRAME_MBIT,
    TICK_S,
    Attempts,
    Medium,
    lossless_mbps,
)
from linkpilot.sim_client.objective import Objective


def score(medium: Medium, attempts: Attempts, objective: Objective | None = None) -> Result:
    """Mbit/s, and the excess outage of attempts, by expectation: luck only steers the learning.

    An objective is taken of the rate delivered at each moment, so attempts count by airtime.
    """
    sent = attempts.frames > 0
    time_s, arms, frames = attempts.time_s[sent], attempts.arms[sent], attempts.frames[sent]
    ticks = (time_s / TICK_S).astype(np.int64)
    clear = 1 - medium.collision_chance[ticks]
    chance = clear * medium.success[ticks, arms]
    airtime_s = medium.overhead_s[arms] + frames * medium.frame_s[arms]
    # A probe of one frame delivers less than its arm's rate.
    every_mbps = np.append(FRAME_MBIT * frames / airtime_s, lossless_mbps(medium).max())
    rates, which = np.unique(every_mbps, return_inverse=True)
    return Result(
        FRAME_MBIT * (frames * chance).sum() / attempts.time_s[len(time_s)],
        np.mean(clear * medium.success.max(axis=1)[ticks] - chance),
        merit_of(objective, rates, which[:-1], chance, airtime_s),
    )


def oracle(medium: Medium, objective: Objective | None) -> Result:
    if objective is None:
        return Result(oracle_mbps(medium), math.nan)
    success = medium.success * (1 - medium.collision_chance[:, None])
    return objective_oracle(objective, np.arange(len(success)), success, lossless_mbps(medium))


def oracle_mbps(medium: Medium) -> float:
    """It knows every rate's chance at every moment, and has no target."""
    best_mbps = (medium.success * lossless_mbps(medium)).max(axis=1)
    return float(np.mean(best_mbps * (1 - medium.collision_chance)))
