"""A trial's closed loop, compiled together with the tracker's own kernels."""

import math
from functools import cache

import numpy as np
from family import Trial

from linkpilot.api import get_preset
from linkpilot.policies.interface import CHOICE, MEASUREMENT, OUTCOME, Problem
from linkpilot.policies.jit import kernel
from linkpilot.policies.tracker.choosing import advise
from linkpilot.policies.tracker.learning import learn_outcome, learn_report, start_link
from linkpilot.policies.tracker.policy import Tracker
from linkpilot.policies.tracker.state import link_at
from linkpilot.policies.tracker.tuning import Constants, build_tuning


@cache
def tracker_for(preset_name: str, max_outage: float) -> Tracker:
    preset = get_preset(preset_name)
    return Tracker(
        Problem(
            rates=np.array(preset.rates),
            thresholds_db=np.array(preset.thresholds_db),
            groups=np.array(preset.groups) if preset.groups else None,
            contended=preset.contended,
            max_outage=max_outage,
        )
    )


def play(trial: Trial, constants: Constants, luck: np.ndarray) -> tuple[float, float]:
    """Goodput as a share of the oracle's, and excess outage as a share of the target."""
    tracker = tracker_for(trial.preset, trial.max_outage)
    tuning = build_tuning(tracker.problem, tracker.ladder, constants)
    blocked = np.zeros((1, len(tracker.ladder) // 64 + 1), np.uint64)
    rows = np.zeros(1, OUTCOME), np.zeros(1, MEASUREMENT), np.zeros(1, CHOICE)
    truth = trial.steps, trial.thresholds_db, trial.ceilings, trial.scale_db, trial.frames, luck
    arms, chances = _play(*tracker.new_state(1), tuning, tracker.ladder, blocked, rows, truth)
    goodput = np.mean(tracker.problem.rates[arms] * chances)
    return goodput / trial.oracle, (1 - chances.mean() - trial.unavoidable) / trial.max_outage


@kernel
def _play(links, rungs, groups, tuning, ladder, blocked, rows, truth):
    steps, thresholds_db, ceilings, scale_db, frames, luck = truth
    outcome, measurement, choice = rows[0][0], rows[1][0], rows[2][0]
    link = link_at(links, rungs, groups, tuning, ladder, blocked, 0)
    start_link(link.own, link.groups, link.tuning, 0.0)
    arms, chances, advice = (
        np.empty(len(steps), np.int64),
        np.empty(len(steps)),
        np.zeros(1, np.int64),
    )
    curves = np.empty(len(steps))
    heard = 0
    for turn, step in enumerate(steps):
        now_s = np.float64(step.time_s)
        while heard < step.heard:
            first, acks = heard, 0
            while heard < step.heard and arms[heard] == arms[first]:
                acks += luck[heard] < chances[heard]
                heard += 1
                if frames > 1:
                    break
            outcome.arm, outcome.acks, outcome.nacks = arms[first], acks, heard - first - acks
            if frames > 1:
                # A collision takes the whole aggregate, and noise takes its parts one by one.
                clear = luck[first] * curves[first] < chances[first]
                outcome.acks = np.random.binomial(frames, curves[first]) if clear else 0
                outcome.nacks, outcome.aggregate = frames - outcome.acks, True
            outcome.time_s = (steps[first].time_s + steps[heard - 1].time_s) / 2
            learn_outcome(link, outcome, now_s)
        if not math.isnan(step.report_db):
            measurement.low_db = measurement.high_db = step.report_db
            measurement.time_s = step.report_time_s
            learn_report(link.own, link.tuning, measurement, now_s)
        if step.decides:
            advise(link, choice, advice, 1, now_s)
        arm = arms[turn] = advice[0]
        epoch = turn * len(ceilings) // len(steps)
        curves[turn] = 1 / (1 + math.exp((thresholds_db[epoch, arm] - step.snr_db) / scale_db))
        chances[turn] = ceilings[epoch, arm] * curves[turn]
    return arms, chances
