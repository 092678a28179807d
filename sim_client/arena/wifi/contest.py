"""Every contestant on every Wi-Fi channel, as one table of results."""

import secrets
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product

import numpy as np
import pandas as pd
from numpy.random import Generator

from linkpilot.api import Kind, Outcomes, Pilot, Preset, Profile, get_preset
from linkpilot.sim_client.arena.peers import Result
from linkpilot.sim_client.arena.standings import CASE, FIGURES, GROUP
from linkpilot.sim_client.arena.wifi.channels import WifiChannel
from linkpilot.sim_client.arena.wifi.medium import (
    FRAME_MBIT,
    TICK_S,
    Attempts,
    Medium,
    is_running,
    lossless_mbps,
    new_attempts,
    send,
)
from linkpilot.sim_client.arena.wifi.rules import play_minstrel, play_thompson
from linkpilot.sim_client.minstrel import new_minstrel

BETTER_RULE = "better of the two rules"
TUNED_SAMPLER = "tuned sampler"
MINSTREL, SAMPLER = "Minstrel-HT's rule", "ns-3's sampler's rule"
_DECAYS_HZ = (1.0, 0.1, 0.3, 3.0, 10.0)  # the first is ns-3's own


def run_wifi_contest(
    pilot: Pilot,
    suites: Mapping[str, Mapping[str, WifiChannel]],
    policies: Sequence[str],
    targets: Sequence[float],
    seeds: Sequence[int],
    advance: Callable[[float], None] = lambda cases: None,
) -> pd.DataFrame:
    """One row per case and contestant. The peers have no target, and are held to none."""
    rows = []
    for suite, channels in suites.items():
        for (name, channel), seed in product(channels.items(), seeds):
            rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
            medium, preset = channel.draw(rng), get_preset(channel.preset)
            peers, oracle = peer_results(medium, preset, rng), oracle_mbps(medium)
            for target in targets:
                ours = {
                    policy: score(medium, play_pilot(pilot, medium, preset, policy, target))
                    for policy in policies
                }
                case = (suite, "saturated", target, name, False, seed)
                rows += [(*case, who, *result, oracle) for who, result in (ours | peers).items()]
                advance(1)
    return pd.DataFrame(rows, columns=[*GROUP, *CASE, "seed", "contestant", *FIGURES])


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


def peer_results(medium: Medium, preset: Preset, rng: Generator) -> dict[str, Result]:
    rates = lossless_mbps(medium)
    rates[list(preset.excluded_arms)] = 0

    def best_of(runs: Iterable[Attempts]) -> Result:
        return max(score(medium, attempts) for attempts in runs)

    minstrel = best_of(
        play_minstrel(medium, new_minstrel(rates, preset.groups, retries_slower=chain), lone, rng)
        for chain, lone in product((True, False), repeat=2)
    )
    samplers = [score(medium, play_thompson(medium, rates, each, rng)) for each in _DECAYS_HZ]
    return {
        BETTER_RULE: max(minstrel, samplers[0]),
        MINSTREL: minstrel,
        SAMPLER: samplers[0],
        TUNED_SAMPLER: max(samplers),
    }


def play_pilot(
    pilot: Pilot, medium: Medium, preset: Preset, policy: str, max_outage: float
) -> Attempts:
    name = f"arena-{secrets.token_hex(4)}"
    arms = vars(preset) | {"rates": lossless_mbps(medium).tolist()}
    pilot.put_profile(Profile(name=name, **arms, policy=policy, max_outage=max_outage, seed=0))
    attempts, turn, outcomes, link = new_attempts(medium), 0, None, np.zeros(1, np.uint64)
    try:
        while is_running(medium, attempts, turn):
            time_s = attempts.time_s[turn]
            arm = int(pilot.step(name, link, outcomes=outcomes, time_s=time_s, cell=name).arm[0])
            frames = int(medium.frames[arm])
            acks = send(medium, attempts, turn, arm, frames)
            kind = Kind.AGGREGATE if frames > 1 else Kind.FIRST
            outcomes = Outcomes(link, arm, acks, frames - acks, time_s=time_s, kind=kind)
            turn += 1
    finally:
        pilot.delete_profile(name)
    return attempts
