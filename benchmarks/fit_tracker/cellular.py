"""The cellular links that the tracker is fitted on: a wide random family, and its closed loop."""

import math
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import any_fading, between, one_link, pick
from numpy.random import Generator

from linkpilot.api import get_preset
from linkpilot.policies.jit import kernel
from linkpilot.policies.tracker.choosing import advise
from linkpilot.policies.tracker.conditioning import learn_report
from linkpilot.policies.tracker.learning import learn_outcome, start_link
from linkpilot.policies.tracker.state import link_at
from linkpilot.policies.tracker.tuning import Constants
from linkpilot.sim_client.arena.cases import RUN_SLOTS, Case, Traffic, build_case
from linkpilot.sim_client.arena.traces import FITTED_ON, TraceChannel
from linkpilot.sim_client.channels.snr import (
    SLOT_S,
    Bursts,
    Shadowing,
    SnrChannel,
    Steps,
    sample,
)
from linkpilot.sim_client.logs.traces import SnrTrace
from linkpilot.sim_client.oracle import best_map, snr_bins
from linkpilot.sim_client.radio import Radio, logistic_scale_db

# What is settled for each transmission, small enough to keep thousands of runs in memory.
STEP = np.dtype(
    [
        ("time_s", "f4"),
        ("snr_db", "f4"),
        ("report_db", "f4"),
        ("report_time_s", "f4"),
        ("heard", "u2"),
        ("decides", "?"),
    ]
)


class CellularTrial(NamedTuple):
    kind: str
    preset: str
    max_outage: float
    steps: np.ndarray
    thresholds_db: np.ndarray
    ceilings: np.ndarray  # each arm's chance of an ACK at a very high SNR
    scale_db: float
    oracle: float  # goodput
    unavoidable: float  # the most reliable arm's outage

    def play(self, constants: Constants, seed: int) -> tuple[float, float]:
        rates = np.array(get_preset(self.preset).rates)
        luck = np.random.default_rng(seed).random(len(self.steps))
        truth = self.steps, self.thresholds_db, self.ceilings, self.scale_db, luck
        arms, chances = _play(*one_link(self.preset, rates, self.max_outage, constants), truth)
        excess = 1 - chances.mean() - self.unavoidable
        return np.mean(rates[arms] * chances) / self.oracle, excess / self.max_outage


@kernel
def _play(links, rungs, groups, tuning, ladder, blocked, rows, truth):
    steps, thresholds_db, ceilings, scale_db, luck = truth
    outcome, measurement, choice, advice = rows[0][0], rows[1][0], rows[2][0], rows[3]
    link = link_at(links, rungs, groups, tuning, ladder, blocked, 0)
    start_link(link.own, link.groups, link.tuning, 0.0)
    arms, chances = np.empty(len(steps), np.int64), np.empty(len(steps))
    heard = 0
    for turn, step in enumerate(steps):
        now_s = np.float64(step.time_s)
        while heard < step.heard:
            first, acks = heard, 0
            while heard < step.heard and arms[heard] == arms[first]:
                acks += luck[heard] < chances[heard]
                heard += 1
            outcome.arm, outcome.acks, outcome.nacks = arms[first], acks, heard - first - acks
            outcome.time_s = (steps[first].time_s + steps[heard - 1].time_s) / 2
            learn_outcome(link, outcome, now_s)
        if not math.isnan(step.report_db):
            measurement.low_db = measurement.high_db = step.report_db
            measurement.time_s = step.report_time_s
            learn_report(link.own, link.tuning, measurement, now_s)
        if step.decides:
            advise(link, choice, advice, 1, now_s)
        arm = arms[turn] = advice[0]
        chances[turn] = ceilings[arm] / (
            1 + math.exp((thresholds_db[arm] - step.snr_db) / scale_db)
        )
    return arms, chances


def synthetic(rng: Generator, slots: int) -> tuple[str, np.ndarray]:
    shadowing = Shadowing(rng.uniform(1.5, 6), between(rng, 0.2, 8))
    steps = Steps(rng.uniform(3, 12), between(rng, 0.3, 4))
    length_s = between(rng, 0.005, 0.3)
    bursts = Bursts(rng.uniform(4, 18), length_s, max(length_s * between(rng, 2, 20), 0.08))
    effects = {
        "still": (),
        "shadowing": (shadowing,),
        "steps": (steps,),
        "bursts": (bursts,),
        "fading": (any_fading(rng),),
        "mixed": (any_fading(rng), (shadowing, steps, bursts)[rng.integers(3)]),
        "sweep": (),
    }
    odds = {
        "still": 3,
        "shadowing": 3,
        "steps": 3,
        "bursts": 3,
        "fading": 6,
        "mixed": 2,
        "sweep": 1,
    }
    kind = pick(rng, odds)
    snr_db = sample(SnrChannel(15, effects[kind], 8), slots, 1, rng)[:, 0]
    if kind == "sweep":
        turns = np.arange(slots) * SLOT_S / between(rng, 0.5, 16) + rng.random()
        snr_db += rng.uniform(3, 10) * np.sin(2 * np.pi * turns)
    return kind, snr_db


def measured(rng: Generator, slots: int, traces: list[TraceChannel]) -> tuple[str, np.ndarray]:
    """A log at another speed and level, in straight lines or in steps, under any fading."""
    quick = [each for each in traces if each.trace.period_s < 0.5]
    trace = rng.choice(quick if rng.random() < 0.35 else traces).trace
    time_s, snr_db = trace.time_s * between(rng, 0.6, 1.6), trace.snr_db
    if trace.period_s < 0.5 and rng.random() < 0.5:
        time_s, snr_db = np.repeat(time_s, 2)[1:], np.repeat(snr_db, 2)[:-1]
    fading = any_fading(rng) if rng.random() < 0.85 else None
    channel = TraceChannel(SnrTrace(time_s, snr_db), fading)
    return "trace", channel.snr_db(slots, rng) + rng.uniform(-3, 4)


def any_traffic(rng: Generator) -> tuple[str, Traffic]:
    delay = pick(rng, {1: 2, 2: 1, 4: 2, 6: 6, 8: 2, 12: 1, 20: 0.5})
    duty = between(rng, 0.005, 0.2)
    kinds = {
        "slot": Traffic(delay),
        "held": Traffic(delay, hold=pick(rng, {5: 1, 20: 4, 50: 1})),
        "long": Traffic(delay, hold=pick(rng, {100: 1, 200: 3}), slots=3 * RUN_SLOTS),
        "sparse": Traffic(delay, duty=duty, slots=min(int(5000 / duty), 300_000)),
    }
    kind = pick(rng, {"slot": 70, "held": 12, "long": 10, "sparse": 8})
    return kind, kinds[kind]


def any_radio(rng: Generator, nominal_db: np.ndarray) -> Radio:
    tilt_db = rng.normal(0, 0.02) * (nominal_db - nominal_db.mean())
    apart_db = rng.normal(0, pick(rng, {0.15: 3, 0.35: 1}), len(nominal_db))
    return Radio(
        thresholds_db=nominal_db + rng.uniform(-1.5, 3) + tilt_db + apart_db,
        width_db=between(rng, 0.6, 2.8),
        report_bias_db=rng.normal(0, 1.3),
        report_noise_db=pick(rng, {0.0: 4, 0.5: 3, 1.0: 1.5, 2.0: 0.5}),
        report_step_db=pick(rng, {2.0: 6, 1.0: 1, 0.01: 2}),
    )


def cellular_trial(rng: Generator, traces: list[TraceChannel]) -> CellularTrial:
    preset = pick(rng, {"nr-table2": 8, "nr-table1": 1, "lte": 1})
    pace, traffic = any_traffic(rng)
    radio = any_radio(rng, np.array(get_preset(preset).thresholds_db))
    period = pick(rng, {0: 10, 20: 7, 1: 1, 5: 0.5, 10: 1, 40: 1, 160: 0.7})
    if pace == "slot" and rng.random() < 0.08:  # a link-level simulator, which hides nothing
        radio = replace(radio, report_noise_db=0.0, report_step_db=0.01)
        traffic, period = Traffic(1, slots=RUN_SLOTS // 2), 1
    max_outage = pick(rng, {0.1: 10, 0.01: 9, 0.03: 1})
    from_log = traces and rng.random() < 0.5
    kind, snr_db = (
        measured(rng, traffic.slots, traces) if from_log else synthetic(rng, traffic.slots)
    )
    ceilings = np.ones(len(radio.thresholds_db))
    reported_db = snr_db
    fault = pick(rng, {"": 85, "floor": 4, "hole": 3, "stuck": 3, "blackout": 2, "above": 3})
    if fault == "floor":
        ceilings *= 1 - between(rng, 0.002, 0.4) if rng.random() < 0.5 else rng.uniform(0.6, 0.85)
    elif fault == "hole":
        kind, snr_db = "still", sample(SnrChannel(18, (Shadowing(0.5, 2),), 6), len(snr_db), 1, rng)
        reported_db = snr_db = snr_db[:, 0]
        first = np.searchsorted(radio.thresholds_db, snr_db[0]) - rng.integers(0, 8)
        ceilings[first : first + rng.integers(1, 5)] = rng.uniform(0, 0.7)
    elif fault:
        kind, depth_db = "still", rng.uniform(8, 18) if fault == "stuck" else rng.uniform(25, 45)
        depth_db *= -0.5 if fault == "above" else 1
        reported_db = np.full(len(snr_db), rng.uniform(14, 24))
        snr_db = reported_db + sample(Bursts(depth_db, 0.5, 0.5), len(snr_db), 1, rng)[:, 0]
        reported_db, period = (reported_db, 20) if fault == "stuck" else (snr_db, period)
    reports_db = radio.reports_db(reported_db, period, rng)
    case = build_case(snr_db, radio, reports_db, traffic, traffic.sent_slots(rng), rng)
    label = f"{fault or kind} {pace} {'reports' if period else 'acks'}"
    return as_trial(label, preset, max_outage, case, ceilings)


def as_trial(label: str, preset: str, max_outage: float, case: Case, ceilings) -> CellularTrial:
    steps = np.zeros(len(case.snr_db), STEP)
    for name in STEP.names:
        steps[name] = case.snr_db if name == "snr_db" else getattr(case.script, name)
    success = case.radio.success(case.snr_db) * ceilings
    oracle = best_map(snr_bins(case.earlier_db), success, get_preset(preset).rates, max_outage)
    truth = case.radio.thresholds_db, ceilings, logistic_scale_db(case.radio.width_db)
    unavoidable = 1 - success.max(axis=1).mean()
    return CellularTrial(
        label, preset, max_outage, steps, *truth, oracle.goodput.mean(), unavoidable
    )


def training_traces(folder: Path) -> list[TraceChannel]:
    return [TraceChannel.read(folder / f"{name}.csv") for name in sorted(FITTED_ON)]
