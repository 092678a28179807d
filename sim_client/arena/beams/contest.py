"""Every contestant on every channel of beams, as one table of results."""

from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from linkpilot.api import Pilot, Profile
from linkpilot.sim_client.arena.beams.cases import BeamCase, build_beam_cases
from linkpilot.sim_client.arena.beams.channels import (
    BEAM_CHANNELS,
    FITTED_ON,
    STRONGEST,
    Beams,
    LoggedBeams,
    neighbours,
)
from linkpilot.sim_client.arena.beams.entrant import play_pilot
from linkpilot.sim_client.arena.beams.peers import peer_results
from linkpilot.sim_client.arena.cases import TRAFFIC
from linkpilot.sim_client.arena.cellular import PRESET, Contest, draw_radio
from linkpilot.sim_client.arena.standings import result_rows, results_table
from linkpilot.sim_client.arena.traces import read_folder


class Channel(NamedTuple):
    suite: str
    name: str
    beams: Beams


def synthetic_channels() -> list[Channel]:
    return [Channel("synthetic", *each) for each in BEAM_CHANNELS.items()]


def measured_channels(folder: Path) -> tuple[list[Channel], dict[str, str]]:
    """A log of very many beams is played a second time with only its strongest."""
    logs, left_out = read_folder(folder, LoggedBeams.read, FITTED_ON, "beams")
    logs |= {
        f"{name}, {STRONGEST} strongest": log.strongest()
        for name, log in logs.items()
        if log.count > STRONGEST
    }
    return [Channel("measured", *each) for each in logs.items()], left_out


def draw_cases(channel: Channel, traffic: str, seed: int) -> dict[str, BeamCase]:
    radio, rng = draw_radio(channel.name, seed)
    snr_db = channel.beams.snr_db(TRAFFIC[traffic].slots, rng)
    return build_beam_cases(snr_db, radio, TRAFFIC[traffic], rng)


def run_contest(
    pilot: Pilot, contest: Contest[Channel], advance: Callable[[float], None] = lambda cases: None
) -> pd.DataFrame:
    """One row per case and contestant, with its goodput, its outage and the oracle's goodput."""
    rows, objective = [], contest.objective
    runs = list(product(contest.traffic, contest.played_targets, contest.channels, contest.seeds))
    for traffic, target, channel, seed in runs:
        cases = draw_cases(channel, traffic, seed)
        courses = [case.course for case in cases.values()]
        played = {
            policy: play_pilot(pilot, profile, courses)
            for policy, profile in contest.profiles(_arms(channel.beams), target).items()
        }
        oracle = next(iter(cases.values())).referee(target, objective).oracle()
        for index, (reporting, case) in enumerate(cases.items()):
            results = {
                policy: case.score(arms[index], objective) for policy, arms in played.items()
            }
            results |= peer_results(
                case,
                contest.aim(target),
                channel.beams.declared,
                bandits=contest.bandits,
                objective=objective,
            )
            suite = f"{reporting}: {channel.suite}"
            key = (suite, traffic, target, channel.name, bool(len(case.course.reports_db)), seed)
            rows += result_rows(key, results, oracle)
        advance(contest.case_count / len(runs))
    return results_table(rows, objective)


def _arms(beams: Beams) -> Profile:
    return Profile(name="arena", preset=PRESET, beams=beams.count, neighbours=neighbours(beams))
