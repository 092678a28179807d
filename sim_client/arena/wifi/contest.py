"""Every contestant on every Wi-Fi channel, as one table of results."""

import zlib
from collections.abc import Callable, Iterable
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

from linkpilot.api import Kind, Outcomes, Pilot, Preset, Profile, get_preset
from linkpilot.sim_client.arena.cellular import Contest
from linkpilot.sim_client.arena.peers import Result
from linkpilot.sim_client.arena.standings import results_table
from linkpilot.sim_client.arena.traces import FITTED_ON, read_folder
from linkpilot.sim_client.arena.wifi.channels import WIFI_CHANNELS, LoggedWifi, WifiChannel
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
from linkpilot.sim_client.guest import unique_name
from linkpilot.sim_client.minstrel import new_minstrel

BETTER_RULE = "better of the two rules"
TUNED_SAMPLER = "tuned sampler"
MINSTREL, SAMPLER = "Minstrel-HT's rule", "ns-3's sampler's rule"
_DECAYS_HZ = (1.0, 0.1, 0.3, 3.0, 10.0)  # the first is ns-3's own


class Channel(NamedTuple):
    suite: str
    name: str
    wifi: WifiChannel


def synthetic_channels() -> list[Channel]:
    return [Channel("synthetic Wi-Fi", *each) for each in WIFI_CHANNELS.items()]


def measured_channels(folder: Path) -> tuple[list[Channel], dict[str, str]]:
    logs, left_out = read_folder(folder, LoggedWifi.read, FITTED_ON, "802.11b/g packets")
    return [Channel("logged Wi-Fi", *each) for each in logs.items()], left_out


def run_contest(
    pilot: Pilot, contest: Contest[Channel], advance: Callable[[float], None] = lambda cases: None
) -> pd.DataFrame:
    """One row per case and contestant. The peers have no target, and are held to none."""
    rows = []
    runs = list(product(contest.channels, contest.seeds))
    for channel, seed in runs:
        rng = np.random.default_rng([seed, zlib.crc32(channel.name.encode())])
        medium, preset = channel.wifi.draw(rng), get_preset(channel.wifi.preset)
        peers, oracle = peer_results(medium, preset, rng), oracle_mbps(medium)
        for target in contest.targets:
            ours = {
                policy: score(medium, play_pilot(pilot, medium, preset, policy, target))
                for policy in contest.policies
            }
            case = (channel.suite, "saturated", target, channel.name, False, seed)
            rows += [(*case, who, *result, oracle) for who, result in (ours | peers).items()]
        advance(contest.case_count / len(runs))
    return results_table(rows)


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
    name = unique_name("arena")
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
