"""The Wi-Fi links that the tracker is fitted on: a wide random family, and its closed loop."""

import math
from typing import NamedTuple

import numpy as np
from common import any_fading, between, one_link, pick
from numpy.random import Generator
from scipy.special import expit

from linkpilot.policies.jit import kernel
from linkpilot.policies.tracker.choosing import advise
from linkpilot.policies.tracker.learning import learn_outcome, start_link
from linkpilot.policies.tracker.state import link_at
from linkpilot.policies.tracker.tuning import Constants
from linkpilot.sim_client.arena.wifi.channels import LoggedWifi, SyntheticWifi
from linkpilot.sim_client.arena.wifi.medium import (
    FRAME_MBIT,
    TICK_S,
    Medium,
    is_running,
    lossless_mbps,
    new_attempts,
    send,
)
from linkpilot.sim_client.channels.snr import Bursts, Shadowing, Steps, sample

# Preset -> how often it is drawn, and the range of its mean SNR in dB.
_PRESETS = {
    "802.11g": (6, 6, 22),
    "802.11a": (1, 6, 22),
    "802.11n-20mhz-1ss-gi800": (2, 8, 22),
    "802.11n-20mhz-2ss-gi800": (2, 8, 26),
    "802.11ac-80mhz-1ss-gi400": (1, 8, 28),
    "802.11n-upto-40mhz-2ss-gi400": (2, 10, 28),
    "802.11ac-upto-80mhz-2ss-gi400": (2, 14, 34),
    "802.11ax-upto-80mhz-3ss-gi800": (0.5, 18, 38),
}
_HOPELESS = 1.6  # times the target: a few links that nothing could save must not steer the fit
_LEGACY_TICKS, _AGGREGATED_TICKS, _LOGGED_TICKS = 5_000, 10_000, 12_000
_LENIENT_TARGETS = {0.1: 6, 0.5: 3}
FITTED_LOG = "wifiack_ath9k_corner.csv"


class WifiTrial(NamedTuple):
    kind: str
    preset: str
    max_outage: float
    medium: Medium
    best_success: np.ndarray  # [tick]
    oracle_mbps: float
    wait_s: float  # for other stations, before each attempt
    clip_chance: float  # that a hidden station takes part of an aggregate

    def play(self, constants: Constants, seed: int) -> tuple[float, float]:
        medium = self.medium._replace(luck=_LUCKS[seed % len(_LUCKS)])
        link = one_link(self.preset, lossless_mbps(medium), self.max_outage, constants)
        mbps, outage, unavoidable = _play(
            *link, medium, self.best_success, self.wait_s, self.clip_chance, seed
        )
        # Where the target can be kept, collisions count against it too.
        excused = unavoidable if unavoidable > 0.7 * self.max_outage else 0
        return mbps / self.oracle_mbps, min((outage - excused) / self.max_outage, _HOPELESS)


_LUCKS = np.random.default_rng(0).random((16, 2, 100_003))


@kernel
def _play(
    links,
    rungs,
    groups,
    objective,
    tuning,
    ladder,
    blocked,
    rows,
    medium,
    best_success,
    wait_s,
    clip_chance,
    seed,
):
    np.random.seed(seed)
    outcome, choice, advice = rows[0][0], rows[2][0], rows[3]
    link = link_at(links, rungs, groups, objective, tuning, ladder, blocked, 0)
    start_link(link.own, link.groups, link.tuning, 0.0)
    attempts, turn = new_attempts(medium), 0
    frames_delivered = delivered = deliverable = 0.0
    while is_running(medium, attempts, turn):
        time_s = attempts.time_s[turn]
        advise(link, choice, advice, 1, time_s)
        arm, tick = advice[0], int(time_s / TICK_S)
        frames, clear = medium.frames[arm], 1 - medium.collision_chance[tick]
        outcome.arm, outcome.time_s, outcome.aggregate = arm, time_s, frames > 1
        outcome.acks = send(medium, attempts, turn, arm, frames)
        if np.random.random() < clip_chance:
            outcome.acks = math.ceil(outcome.acks * math.sqrt(np.random.random()))
        outcome.nacks = frames - outcome.acks
        frames_delivered += frames * clear * medium.success[tick, arm]
        clear *= 1 - clip_chance / 3 * (frames > 1)
        delivered += clear * medium.success[tick, arm]
        deliverable += clear * best_success[tick]
        turn += 1
        learn_outcome(link, outcome, attempts.time_s[turn])
        attempts.time_s[turn] += wait_s
    mbps = frames_delivered * FRAME_MBIT / (attempts.time_s[turn] - turn * wait_s)
    return mbps, 1 - delivered / turn, 1 - deliverable / turn


def wifi_trial(rng: Generator, log: LoggedWifi) -> WifiTrial:
    return _logged_trial(rng, log) if rng.random() < 0.25 else _synthetic_trial(rng)


def _logged_trial(rng: Generator, log: LoggedWifi) -> WifiTrial:
    """A stretch of the log, either way in time, and often lossier or with wider swings."""
    medium = log.draw(rng)
    success = medium.success[:: rng.choice([-1, 1])][:_LOGGED_TICKS]
    shared = sample(Shadowing(rng.uniform(0, 1.2), 3.0), len(success), 1, rng, TICK_S)
    success = success ** pick(rng, {1: 3, 2: 1, 4: 1.5}) * expit(rng.uniform(-1, 4) + shared)
    medium = medium._replace(
        success=success.astype(np.float32),
        collision_chance=np.zeros(len(success)),
        luck=_LUCKS[0],
    )
    best = medium.success.max(axis=1), (success * lossless_mbps(medium)).max(axis=1).mean()
    return WifiTrial("logged", log.preset, pick(rng, _LENIENT_TARGETS), medium, *best, 0.0, 0.0)


def _synthetic_trial(rng: Generator) -> WifiTrial:
    preset = pick(rng, {name: odds for name, (odds, _, _) in _PRESETS.items()})
    shadowing = Shadowing(rng.uniform(1, 5), between(rng, 0.5, 6))
    motions = {
        "still": (),
        "shadowing": (shadowing,),
        "steps": (Steps(rng.uniform(4, 12), between(rng, 1, 5)),),
        "fading": (any_fading(rng, (0.5, 30)), shadowing),
    }
    troubles = {
        "clean": {},
        "busy": {"busy": Bursts(1, between(rng, 0.2, 1), between(rng, 0.5, 2))},
        "hidden": {"hidden_hz": between(rng, 30, 400)},
        "broken": {"broken_share": rng.uniform(0.1, 0.5)},
        "jammed": {"jammed": Bursts(1, between(rng, 1, 3), between(rng, 1, 4))},
        "apart": {"group_effects": (Shadowing(rng.uniform(1, 3), 1.5),)},
        "ragged": {},
    }
    motion = pick(rng, {"still": 3, "shadowing": 3, "steps": 1.5, "fading": 3})
    odds = {"clean": 8, "busy": 1.5, "hidden": 1, "broken": 2, "jammed": 1, "apart": 1, "ragged": 5}
    trouble = pick(rng, odds)
    collisions = pick(rng, {0.0: 3, 0.03: 2, rng.uniform(0.05, 0.45): 3})
    mean_db = rng.uniform(*_PRESETS[preset][1:])
    medium = SyntheticWifi(preset, mean_db, motions[motion], collisions, **troubles[trouble]).draw(
        rng
    )
    ticks = _LEGACY_TICKS if medium.frames.max() == 1 else _AGGREGATED_TICKS
    success = medium.success[:ticks] * (_ragged(rng, medium, ticks) if trouble == "ragged" else 1)
    medium = medium._replace(
        success=success.astype(np.float32),
        collision_chance=medium.collision_chance[:ticks].copy(),
        luck=_LUCKS[0],
    )
    oracle = (medium.success * lossless_mbps(medium)).max(axis=1) * (1 - medium.collision_chance)
    # Ceilings that wander apart leave over 1% of excess outage to anything but the oracle.
    max_outage = pick(rng, _LENIENT_TARGETS | {0.01: 2 * (trouble != "ragged")})
    kind = f"{trouble} {motion}"
    wait_s = between(rng, 0.004, 0.04) if rng.random() < (0.6 if collisions > 0.1 else 0.1) else 0.0
    clip_chance = rng.uniform(0.1, 0.4) if collisions and rng.random() < 0.25 else 0.0
    best = medium.success.max(axis=1), oracle.mean()
    return WifiTrial(kind, preset, max_outage, medium, *best, wait_s, clip_chance)


def _ragged(rng: Generator, medium: Medium, ticks: int) -> np.ndarray:
    """Every rate has a ceiling of its own, which wanders."""
    arms = medium.success.shape[1]
    wander = sample(Shadowing(rng.uniform(0.1, 1), between(rng, 1.5, 6)), ticks, arms, rng, TICK_S)
    return expit(rng.normal(rng.uniform(-1.5, 1.5), rng.uniform(0.5, 1.5), arms) + wander)
