"""Every contestant on every channel of beams, as one table of results."""

import secrets
import zlib
from collections.abc import Callable, Mapping, Sequence
from itertools import product

import numpy as np
import pandas as pd

from linkpilot.api import Pilot, Profile, get_preset
from linkpilot.sim_client.arena.beams.cases import BeamCase, build_beam_cases
from linkpilot.sim_client.arena.beams.channels import Beams, neighbours
from linkpilot.sim_client.arena.beams.entrant import play_pilot
from linkpilot.sim_client.arena.beams.peers import peer_results
from linkpilot.sim_client.arena.cases import TRAFFIC
from linkpilot.sim_client.arena.cellular import PRESET
from linkpilot.sim_client.arena.standings import CASE, FIGURES, GROUP
from linkpilot.sim_client.radio import SHALLOW_DB, STEEP_DB, Radio


def draw_cases(name: str, beams: Beams, traffic: str, seed: int) -> dict[str, BeamCase]:
    """Curves are steep and shallow by turns."""
    identity = zlib.crc32(name.encode())
    rng = np.random.default_rng([seed, identity])
    width_db = (STEEP_DB, SHALLOW_DB)[(seed + identity) % 2]
    radio = Radio.draw(get_preset(PRESET).thresholds_db, rng, width_db)
    snr_db = beams.snr_db(TRAFFIC[traffic].slots, rng)
    return build_beam_cases(snr_db, radio, TRAFFIC[traffic], rng)


def run_beam_contest(
    pilot: Pilot,
    suites: Mapping[str, Mapping[str, Beams]],
    policies: Sequence[str],
    targets: Sequence[float],
    traffic: Sequence[str],
    seeds: Sequence[int],
    advance: Callable[[float], None] = lambda cases: None,
) -> pd.DataFrame:
    """One row per case and contestant, with its goodput, its outage and the oracle's goodput."""
    rows = []
    for suite, channels in suites.items():
        for kind, target, (name, beams), seed in product(traffic, targets, channels.items(), seeds):
            cases = draw_cases(name, beams, kind, seed)
            courses = [case.course for case in cases.values()]
            played = {
                policy: play_pilot(pilot, _profile(beams, policy, target), courses)
                for policy in policies
            }
            oracle = next(iter(cases.values())).oracle(target)
            for index, (reporting, case) in enumerate(cases.items()):
                results = {policy: case.score(arms[index]) for policy, arms in played.items()}
                results |= peer_results(case, target, beams.declared)
                key = (suite, kind, target, name, reporting, seed)
                rows += [(*key, who, *result, oracle) for who, result in results.items()]
            advance(1)
    return pd.DataFrame(rows, columns=[*GROUP, *CASE, "seed", "contestant", *FIGURES])


def _profile(beams: Beams, policy: str, target: float) -> Profile:
    return Profile(
        name=f"arena-{secrets.token_hex(4)}",
        preset=PRESET,
        beams=beams.count,
        neighbours=neighbours(beams),
        policy=policy,
        max_outage=target,
        seed=0,
    )
