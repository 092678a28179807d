"""Tatli and Tajer: the example of section 3.2, the experiment of Appendix E, and Theorem 2's rate.

The appendix gives the rates, γ and ρ. It leaves out the chances of success, taken here from
section 3.2, and the constant in ε = O((ln T / T)^⅓), for which two are tried.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from linkpilot.api import Outcomes, Pilot, Profile
from linkpilot.api.columns import Floats, Ints
from linkpilot.policies.preference import Distortion, Mixture
from linkpilot.policies.published_param_ucb_m import grid_steps
from linkpilot.sim_client.reproduce.pulls import Advance, Curve, count_pulls, long_horizons

PAPERS_HORIZONS = [50, 100, 250, 500, 750]
BASELINE, ALWAYS_ON = "UCB1", "always-on"
PUBLISHED = {"published, κ = 1": 1.0, "published, κ = 0.5": 0.5}
_EXAMPLE_RATES, _EXAMPLE_SUCCESS = [1, 1.5, 2, 2.5, 3, 3.5], [1, 1, 1, 0.6, 0.6, 0]
_RATES, _SUCCESS = np.array([2.0, 3.0, 4.0]), np.array([1, 0.6, 0])
_GAMMA = 0.1
_METRIC = Distortion("upper-tail", _GAMMA)
# The grid is searched at every step, so long horizons get fewer runs. They vary less, too.
_MOST_STEPS_PER_HORIZON, _FEWEST_RUNS = 400_000, 8


@dataclass(frozen=True, kw_only=True)
class FirstPaper:
    example_rates: list[float]
    example_arm_values: list[float]
    example_mixture: Mixture
    example_best_arm: Mixture
    horizons: list[int]
    curves: dict[str, Curve]  # 13/6 − U of the pulls so far
    theorem_rate: list[float]  # (ln T / T)^⅓
    slopes: dict[str, float]  # of ln regret in ln T, from T = 1,000; the theorem's too
    leads_from: dict[str, int | None]  # the horizon from which a policy stays ahead of UCB1


def step_count(longest: int) -> int:
    return len(PUBLISHED) * sum(PAPERS_HORIZONS + long_horizons(longest)) + longest


def reproduce(
    pilot: Pilot, longest: int, runs: int, rng: Generator, advance: Advance
) -> FirstPaper:
    horizons = PAPERS_HORIZONS + long_horizons(longest)

    def feedback(links: Ints, arms: Ints) -> Outcomes:
        acked = rng.random(len(arms)) < _SUCCESS[arms]
        return Outcomes(link=links, arm=arms, acks=acked, nacks=~acked)

    def published(horizon: int, scale: float) -> Floats:
        profile = _profile(horizon, 1 / grid_steps(horizon, len(_RATES), scale))
        affordable = min(runs, max(_MOST_STEPS_PER_HORIZON // horizon, _FEWEST_RUNS))
        return count_pulls(pilot, profile, feedback, affordable, [horizon], advance)[0]

    pulls = {BASELINE: _ucb1(horizons, runs, rng)}
    for name, scale in PUBLISHED.items():
        pulls[name] = [published(horizon, scale) for horizon in horizons]
    pulls[ALWAYS_ON] = count_pulls(pilot, _profile(), feedback, runs, horizons, advance)
    curves = {name: Curve.of([_regret(each) for each in made]) for name, made in pulls.items()}
    rate = [(math.log(horizon) / horizon) ** (1 / 3) for horizon in horizons]
    regrets = {name: curve.regret for name, curve in curves.items()}
    return FirstPaper(
        example_rates=_EXAMPLE_RATES,
        example_arm_values=(_EXAMPLE_RATES * _METRIC(_EXAMPLE_SUCCESS)).tolist(),
        example_mixture=_METRIC.best_mixture(_EXAMPLE_RATES, _EXAMPLE_SUCCESS),
        example_best_arm=_METRIC.best_arm(_EXAMPLE_RATES, _EXAMPLE_SUCCESS),
        horizons=horizons,
        curves=curves,
        theorem_rate=rate,
        slopes={
            name: _slope(horizons, each) for name, each in (regrets | {"theorem": rate}).items()
        },
        leads_from={
            name: _leads_from(horizons, regrets[name], regrets[BASELINE])
            for name in (*PUBLISHED, ALWAYS_ON)
        },
    )


def _profile(horizon: int | None = None, grid_step: float | None = None) -> Profile:
    return Profile(
        name="first-paper",
        rates=_RATES.tolist(),
        objective="upper-tail",
        objective_parameter=_GAMMA,
        horizon=horizon,
        grid_step=grid_step,
    )


def _ucb1(horizons: list[int], runs: int, rng: Generator) -> list[Floats]:
    """Auer's rule on the rewards as they are, as the paper's baseline."""
    pulls, snapshots, each_run = np.ones((runs, len(_RATES))), [], np.arange(runs)
    rewards = _RATES * (rng.random(pulls.shape) < _SUCCESS)
    for step in range(len(_RATES) + 1, horizons[-1] + 1):
        arms = np.argmax(rewards / pulls + np.sqrt(2 * math.log(step) / pulls), axis=1)
        pulls[each_run, arms] += 1
        rewards[each_run, arms] += _RATES[arms] * (rng.random(runs) < _SUCCESS[arms])
        if step in horizons:
            snapshots.append(pulls.copy())
    return snapshots


def _regret(pulls: Floats) -> Floats:
    best = _METRIC.best_mixture(_RATES, _SUCCESS).value
    return np.array([best - _METRIC.of_rates(_RATES, _SUCCESS, run).value for run in pulls])


def _slope(horizons: list[int], regrets: list[float]) -> float:
    logs = np.log(np.array([horizons, regrets]))[:, len(PAPERS_HORIZONS) :]
    return float(np.polyfit(logs[0], logs[1], 1)[0])


def _leads_from(horizons: list[int], ours: list[float], theirs: list[float]) -> int | None:
    behind = np.flatnonzero(np.greater_equal(ours, theirs))
    first = int(behind[-1]) + 1 if len(behind) else 0
    return horizons[first] if first < len(horizons) else None
