"""The users that the beam tracker is fitted on: a wide random family, apart from the arena's."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from linkpilot.api import get_preset
from linkpilot.policies.interface import Problem
from linkpilot.sim_client.arena.beams.cases import BeamCase, build_beam_cases
from linkpilot.sim_client.arena.beams.channels import (
    FITTED_ON,
    Beams,
    LoggedBeams,
    SyntheticBeams,
    neighbours,
)
from linkpilot.sim_client.arena.cases import Traffic
from linkpilot.sim_client.arena.cellular import PRESET
from linkpilot.sim_client.channels.beams import BeamChannel
from linkpilot.sim_client.channels.snr import Bursts, Fading
from linkpilot.sim_client.radio import Radio

_SLOTS = 10_000


class Trial(NamedTuple):
    traits: dict
    problem: Problem
    case: BeamCase
    oracle: float


def any_channel(rng: Generator) -> SyntheticBeams:
    def between(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    length_s = between(0.08, 1.0)
    blockage = Bursts(rng.uniform(12, 35), length_s, max(length_s * between(2, 8), 0.4))
    fading = Fading(between(5, 200), between(1, 10) if rng.random() < 0.15 else between(15, 200))
    oversampling = 1 if rng.random() < 0.6 else between(1.3, 4)
    channel = BeamChannel(
        beams=rng.choice([8, 16, 32, 64], p=[0.15, 0.25, 0.25, 0.35]).item(),
        oversampling=oversampling,
        peak_db=rng.uniform(9, 27),
        beams_per_s=0 if rng.random() < 0.15 else between(0.3, 9) * oversampling**0.5,
        reflections=rng.integers(1, 4),
        reflection_loss_db=(rng.uniform(3, 8), rng.uniform(9, 16)),
        blockage=blockage if rng.random() < 0.65 else None,
        fading=fading if rng.random() < 0.85 else None,
    )
    shuffled = rng.random() < 0.2
    return SyntheticBeams(channel, declared=not shuffled or rng.random() < 0.25, shuffled=shuffled)


def any_traffic(rng: Generator) -> Traffic:
    every_slot = Traffic(rng.choice([1, 4, 6, 6, 8, 12]).item(), slots=_SLOTS)
    others = (
        replace(every_slot, hold=20),
        replace(every_slot, hold=20),
        replace(every_slot, hold=100),
        replace(every_slot, duty=0.2, slots=2 * _SLOTS),
    )
    return every_slot if rng.random() < 0.8 else others[rng.integers(len(others))]


def draw_trials(beams: Beams, rng: Generator) -> list[Trial]:
    """One for each kind of reporting."""
    preset, traffic = get_preset(PRESET), any_traffic(rng)
    radio = Radio.draw(preset.thresholds_db, rng, rng.uniform(0.9, 2.6))
    problem = Problem(
        rates=np.array(preset.rates),
        thresholds_db=np.array(preset.thresholds_db),
        beams=beams.count,
        neighbours=np.array(neighbours(beams), np.int64).reshape(-1, 2),
        max_outage=0.1 if rng.random() < 0.9 else 0.02,
    )
    cases = build_beam_cases(beams.snr_db(traffic.slots, rng), radio, traffic, rng)
    oracle = next(iter(cases.values())).oracle(problem.max_outage)
    traits = {
        "beams": beams,
        "traffic": traffic,
        "scheduled": traffic.hold > 20 or rng.random() < 0.5,
    }
    return [
        Trial(traits | {"reports": name}, problem, each, oracle) for name, each in cases.items()
    ]


def draw_users(count: int, traces: Path | None, rng: Generator) -> list[list[Trial]]:
    logged = [LoggedBeams.read(traces / f"{name}.csv").strongest() for name in FITTED_ON if traces]
    return [
        draw_trials(logged[0] if logged and index % 16 == 15 else any_channel(rng), rng)
        for index in range(count)
    ]
