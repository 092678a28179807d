"""What a run of attempts was worth, and the most that any could have been."""

import numpy as np

from linkpilot.sim_client.arena.peers import Result
from linkpilot.sim_client.arena.wifi.medium import (
    FRAME_MBIT,
    TICK_S,
    Attempts,
    Medium,
    lossless_mbps,
)


def score(medium: Medium, attempts: Attempts) -> Result:
    """Mbit/s, and the excess outage of attempts, by expectation: luck only steers the learning."""
    sent = attempts.frames > 0
    time_s, arms, frames = attempts.time_s[sent], attempts.arms[sent], attempts.frames[sent]
    ticks = (time_s / TICK_S).astype(np.int64)
    clear = 1 - medium.collision_chance[ticks]
    chance = clear * medium.success[ticks, arms]
    return Result(
        FRAME_MBIT * (frames * chance).sum() / attempts.time_s[len(time_s)],
        np.mean(clear * medium.success.max(axis=1)[ticks] - chance),
    )


def oracle_mbps(medium: Medium) -> float:
    """It knows every rate's chance at every moment, and has no target."""
    best_mbps = (medium.success * lossless_mbps(medium)).max(axis=1)
    return float(np.mean(best_mbps * (1 - medium.collision_chance)))
