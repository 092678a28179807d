"""A Wi-Fi link that always has data, so that a slow or failed attempt costs its airtime.

Contention takes the same time before every attempt: the window does not double after a loss.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from linkpilot.api.columns import Floats, Ints
from linkpilot.policies.jit import kernel

TICK_S = 0.001  # the channel is sampled this often
FRAME_MBIT = 1500 * 8 / 1e6
_MOST_FRAMES = 64  # that a block acknowledgement covers
_LONGEST_AGGREGATE_S = 0.004
_LUCK = 100_003  # a prime, so that attempts do not meet the same draws again

# DIFS, the mean back-off, the preamble, SIFS and the acknowledgement.
OFDM_OVERHEAD_S = 180e-6
DSSS_OVERHEAD_S = 470e-6


class Medium(NamedTuple):
    """All that is settled before a run. Kernels take it as it is."""

    success: Floats  # [tick, arm]: of each frame, unless the attempt collides
    collision_chance: Floats  # [tick]: a collision loses every frame of an attempt
    frames: Ints  # [arm]: in a full attempt
    frame_s: Floats  # [arm]
    overhead_s: Floats  # [arm]: of an attempt
    luck: Floats  # [2, draw]: for collisions and for frames


class Attempts(NamedTuple):
    time_s: Floats
    arms: Ints
    frames: Ints


def build_medium(
    success: Floats,
    collision_chance: float,
    rates_mbps: Floats,
    overhead_s: Floats,
    aggregates: bool,
    rng: Generator,
) -> Medium:
    frame_s = FRAME_MBIT / rates_mbps
    frames = np.clip(_LONGEST_AGGREGATE_S // frame_s, 1, _MOST_FRAMES if aggregates else 1)
    return Medium(
        np.ascontiguousarray(success),
        np.full(len(success), collision_chance),
        frames.astype(np.int64),
        frame_s,
        overhead_s,
        rng.random((2, _LUCK)),
    )


def lossless_mbps(medium: Medium) -> Floats:
    """What each arm delivers if nothing is lost. Every contestant is given these as its rates."""
    return np.asarray(
        medium.frames * FRAME_MBIT / (medium.overhead_s + medium.frames * medium.frame_s)
    )


@kernel
def new_attempts(medium: Medium) -> Attempts:
    """Room for as many as could fit in a run."""
    most = int(len(medium.success) * TICK_S / (medium.overhead_s + medium.frame_s).min()) + 2
    return Attempts(np.zeros(most), np.zeros(most, np.int64), np.zeros(most, np.int64))


@kernel
def is_running(medium: Medium, attempts: Attempts, turn: int) -> bool:
    return bool(attempts.time_s[turn] / TICK_S < len(medium.success))


@kernel
def send(medium: Medium, attempts: Attempts, turn: int, arm: int, frames: int) -> int:
    """Record an attempt and when the next begins. Returns how many frames were acknowledged."""
    time_s = attempts.time_s[turn]
    attempts.arms[turn], attempts.frames[turn] = arm, frames
    attempts.time_s[turn + 1] = time_s + medium.overhead_s[arm] + frames * medium.frame_s[arm]
    tick = int(time_s / TICK_S)
    acks = 0
    if medium.luck[0, turn % _LUCK] >= medium.collision_chance[tick]:
        for frame in range(frames):
            draw = (turn * _MOST_FRAMES + frame) % _LUCK
            acks += medium.luck[1, draw] < medium.success[tick, arm]
    return acks
