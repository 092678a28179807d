"""Every contestant on every Wi-Fi channel, as one table of results."""

import zlib
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from linkpilot.api import Pilot, get_preset
from linkpilot.sim_client.arena.cellular import Contest
from linkpilot.sim_client.arena.standings import result_rows, results_table
from linkpilot.sim_client.arena.traces import FITTED_ON, read_folder
from linkpilot.sim_client.arena.wifi.channels import WIFI_CHANNELS, LoggedWifi, WifiChannel
from linkpilot.sim_client.arena.wifi.entrant import arms_of, play_pilot
from linkpilot.sim_client.arena.wifi.peers import peer_results
from linkpilot.sim_client.arena.wifi.scoring import oracle, score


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
    rows, objective = [], contest.objective
    runs = list(product(contest.channels, contest.seeds))
    for channel, seed in runs:
        rng = np.random.default_rng([seed, zlib.crc32(channel.name.encode())])
        medium, preset = channel.wifi.draw(rng), get_preset(channel.wifi.preset)
        peers, best = peer_results(medium, preset, rng, objective), oracle(medium, objective)
        for target in contest.played_targets:
            ours = {
                policy: score(medium, play_pilot(pilot, medium, profile), objective)
                for policy, profile in contest.profiles(arms_of(medium, preset), target).items()
            }
            case = (channel.suite, "saturated", target, channel.name, False, seed)
            rows += result_rows(case, ours | peers, best)
        advance(contest.case_count / len(runs))
    return results_table(rows, objective)
