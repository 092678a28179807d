"""Agrawal, Juneja and Koolen: regret against ln T, beside their lower bound and a simpler rule.

The paper has no experiment, so the instances are ours. In each, the arm with the best mean has
a bad tail. B is the largest true second moment, rounded up.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import stats

from linkpilot.api import Outcomes, Pilot, Profile
from linkpilot.api.columns import Floats, Ints
from linkpilot.policies.mean_cvar import MeanCvar, MomentBound
from linkpilot.sim_client.reproduce.pulls import Advance, Curve, count_pulls, long_horizons

PUBLISHED, DEFAULT, TRUNCATION = "published", "default (forgets)", "truncation LCB"
_OBJECTIVE = MeanCvar(level=0.95)
_BLOCK_STEPS = 1000
_GROWTH_PER_INDEX = 0.02


@dataclass(frozen=True)
class _Arm:
    """Its loss comes from one of several scipy distributions, by chance."""

    laws: tuple[Any, ...]
    chances: tuple[float, ...] = (1.0,)

    def draw(self, shape: tuple[int, ...], rng: Generator) -> Floats:
        which = rng.choice(len(self.laws), shape, p=self.chances)
        return np.choose(which, [law.rvs(shape, random_state=rng) for law in self.laws])

    def second_moment(self) -> float:
        return float(np.dot(self.chances, [law.moment(2) for law in self.laws]))

    def discrete(self) -> tuple[Floats, Floats]:
        """Atoms and weights, finest in the tail."""
        tails = np.append(np.linspace(1, 0.1, 200, endpoint=False), np.geomspace(0.1, 1e-12, 600))
        atoms = [law.isf(np.sqrt(tails[:-1] * tails[1:])) for law in self.laws]
        return np.concatenate(atoms), np.outer(self.chances, -np.diff(tails)).ravel()


def _lognormal(median: float, sigma: float) -> Any:
    return stats.lognorm(sigma, scale=median)


INSTANCES = {
    "lognormal": [_Arm((_lognormal(*each),)) for each in [(5, 0.3), (4, 0.7), (8, 0.3)]],
    "Pareto": [_Arm((stats.pareto(b, scale=x),)) for x, b in [(3, 4), (2, 2.2), (4, 3)]],
    "rare spikes": [
        _Arm((_lognormal(6, 0.2),)),
        _Arm((_lognormal(3, 0.2), _lognormal(60, 0.3)), (0.98, 0.02)),
        _Arm((_lognormal(9, 0.2),)),
    ],
}


@dataclass(frozen=True, kw_only=True)
class Instance:
    objectives: list[float]  # of each arm
    moment_bound: float
    horizons: list[int]
    curves: dict[str, Curve]  # Σ pulls × (the arm's objective − the best)
    bound_per_log: float  # Theorem 1: the least regret / ln T in the limit
    growth_per_log: dict[str, float]  # regret added per unit of ln T, between the last two horizons


def step_count(longest: int) -> int:
    return 2 * len(INSTANCES) * longest


def reproduce(
    pilot: Pilot, longest: int, runs: int, rng: Generator, advance: Advance
) -> dict[str, Instance]:
    horizons = [100, 300, *long_horizons(longest)]
    return {
        name: _play(pilot, arms, horizons, runs, rng, advance) for name, arms in INSTANCES.items()
    }


def _play(
    pilot: Pilot, arms: list[_Arm], horizons: list[int], runs: int, rng: Generator, advance: Advance
) -> Instance:
    bound = math.ceil(max(arm.second_moment() for arm in arms))
    losses = _losses(arms, runs, rng)

    def feedback(links: Ints, chosen: Ints) -> Outcomes:
        return Outcomes(link=links, arm=chosen, loss=next(losses)[chosen, links])

    pulls, labels = {}, [str(index) for index in range(len(arms))]
    for name, moment_bound in (PUBLISHED, bound), (DEFAULT, None):
        profile = Profile(
            name="second-paper",
            labels=labels,
            cvar_level=_OBJECTIVE.level,
            moment_bound=moment_bound,
        )
        pulls[name] = np.array(count_pulls(pilot, profile, feedback, runs, horizons, advance))
    pulls[TRUNCATION] = np.stack([_truncation(arms, bound, horizons, rng) for _ in range(runs)], 1)
    atoms, weights = zip(*(arm.discrete() for arm in arms), strict=True)
    values = np.array(list(map(_OBJECTIVE.value, atoms, weights)))
    curves = {name: Curve.of(list(made @ (values - values.min()))) for name, made in pulls.items()}
    last_span = math.log(horizons[-1] / horizons[-2])
    return Instance(
        objectives=values.tolist(),
        moment_bound=bound,
        horizons=horizons,
        curves=curves,
        bound_per_log=_OBJECTIVE.regret_lower_bound(atoms, weights, known=MomentBound(bound)),
        growth_per_log={
            name: (curve.regret[-1] - curve.regret[-2]) / last_span
            for name, curve in curves.items()
        },
    )


def _losses(arms: list[_Arm], runs: int, rng: Generator) -> Iterator[Floats]:
    """Yield each step's losses[arm, run]."""
    while True:
        yield from np.stack([arm.draw((_BLOCK_STEPS, runs), rng) for arm in arms], axis=1)


def _truncation(arms: list[_Arm], bound: float, horizons: list[int], rng: Generator) -> Floats:
    """One run's pulls[horizon, arm]. Like the policy, it renews an index as the count grows."""
    losses = [arm.draw((horizons[-1],), rng) for arm in arms]
    pulls, snapshots = np.ones(len(arms), np.int64), []
    indices, epoch = np.empty(len(arms)), 0
    for horizon in horizons:
        while (step := int(pulls.sum())) < horizon:
            if step >= epoch:
                epoch = 2 ** step.bit_length()
                indices[:] = [
                    _index(x[:n], bound, epoch) for x, n in zip(losses, pulls, strict=True)
                ]
            arm = int(indices.argmin())
            pulls[arm] += min(math.ceil(_GROWTH_PER_INDEX * pulls[arm]), min(horizon, epoch) - step)
            indices[arm] = _index(losses[arm][: pulls[arm]], bound, epoch)
        snapshots.append(pulls.copy())
    return np.array(snapshots, np.float64)


def _index(losses: Floats, bound: float, step: int) -> float:
    """Clip the losses, and subtract the mean's error times the objective's steepest slope."""
    nats, tail = math.log(step), 1 - _OBJECTIVE.level
    clipped = np.minimum(losses, math.sqrt(bound * len(losses) / nats))
    quantile = np.quantile(clipped, _OBJECTIVE.level, method="inverted_cdf")
    value = clipped.mean() + quantile + np.maximum(clipped - quantile, 0).mean() / tail
    return float(value - (1 + 1 / tail) * math.sqrt(2 * bound * nats / len(losses)))
