"""Drives a policy directly, for many links at once, on channels given as chances of an ACK."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from linkpilot.api.presets import get_preset
from linkpilot.policies.interface import CHOICE, OUTCOME, Problem
from linkpilot.policies.mixtures import best_goodput, falling_rate_order, pair_goodput
from linkpilot.policies.registry import build_policy
from linkpilot.sim_client.radio import STEEP_DB, curve

NR = get_preset("nr-table2")


@dataclass
class Run:
    """Arrays are [step, link]."""

    arms: np.ndarray
    choices: np.ndarray
    success: np.ndarray  # the true chance of each chosen arm
    goodput: np.ndarray  # expected


class Driver:
    def __init__(self, name, problem, links=16, seed=0):
        self.name, self.policy, self.links = name, build_policy(name, problem), links
        self.rates = np.tile(problem.rates, problem.beams)
        self.state = self.policy.new_state(links)
        self.slots = np.arange(links)
        self.policy.reset(self.state, self.slots, self.slots.astype(np.uint64) + seed, 0.0)
        self.blocked = np.zeros((links, -(-problem.arm_count // 64)), np.uint64)
        self.rng = np.random.default_rng(seed)
        self.waiting = deque()
        self.now_s = self.regret = 0.0

    def retarget(self, problem):
        self.policy = build_policy(self.name, problem)

    def allow(self, arms):
        barred = np.ones(self.blocked.shape[1] * 64, bool)
        barred[list(arms)] = False
        self.blocked[:] = np.packbits(barred, bitorder="little").view(np.uint64)

    def choose(self, count=1, hold=1):
        choices, arms = np.zeros(self.links, CHOICE), np.full((self.links, count), -1)
        choices["slot"] = self.slots
        self.policy.choose(self.state, self.blocked, choices, arms, hold, self.now_s)
        return arms, choices

    def outcomes(self, arm, acks=0, nacks=0, loss=np.nan, aggregate=False):
        rows = np.zeros(self.links, OUTCOME)
        rows["slot"], rows["arm"], rows["acks"], rows["nacks"] = self.slots, arm, acks, nacks
        rows["loss"], rows["aggregate"], rows["time_s"] = loss, aggregate, self.now_s
        return rows

    def observe(self, rows):
        self.policy.observe(self.state, self.blocked, rows, self.now_s)
        self.regret += rows["regret"].sum() / self.links

    def explain(self, slot=0):
        return self.policy.explain(self.state, self.blocked, slot, self.now_s)

    def run(self, success, steps, *, delay=0, lost=0.0, hold=1, frames=1):
        """Each decision is held for `hold` transmissions, or sends one aggregate of `frames`."""
        success = np.asarray(success, float)
        arms, choices = np.empty((steps, self.links), int), np.empty((steps, self.links), CHOICE)
        for step in range(steps):
            chosen, choices[step] = self.choose(hold=hold)
            arms[step] = chosen[:, 0]
            acks = self.rng.binomial(hold, success[arms[step]]) * frames
            rows = self.outcomes(arms[step], acks, hold * frames - acks, aggregate=frames > 1)
            self.waiting.append(rows[self.rng.random(self.links) >= lost] if lost else rows)
            self.now_s += 0.001 * hold
            while len(self.waiting) > delay:
                self.observe(self.waiting.popleft())
        return Run(arms, choices, success[arms], (success * self.rates)[arms])

    def run_losses(self, draw, steps):
        """`draw(rng, arms)` gives a loss for each chosen arm. Returns the arms, [step, link]."""
        arms = np.empty((steps, self.links), int)
        for step in range(steps):
            arms[step] = self.choose()[0][:, 0]
            self.observe(self.outcomes(arms[step], loss=draw(self.rng, arms[step])))
        return arms


def goodput_problem(rates, **fields):
    return Problem(rates=np.asarray(rates, float), **fields)


def nr_problem(**fields):
    return goodput_problem(NR.rates, thresholds_db=np.array(NR.thresholds_db), **fields)


def nr_success(snr_db, width_db=STEEP_DB):
    return curve(snr_db - np.array(NR.thresholds_db), width_db)


def risk_problem(rates, **fields):
    defaults = {"objective": "mean-cvar", "loss": "shortfall", "cvar_level": 0.8}
    return goodput_problem(rates, **defaults | fields)


def optimal_goodput(rates, success, max_outage=0.1):
    rates, success = np.asarray(rates, float), np.asarray(success, float)
    hull = np.empty(len(rates), np.int64)
    *pair, _ = best_goodput(rates, success, falling_rate_order(rates), max_outage, hull)
    return pair_goodput(rates, success, *pair)
