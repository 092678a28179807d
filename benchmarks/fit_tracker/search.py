"""An evolution strategy over the constants' logarithms.

Each pair of mirrored perturbations plays one trial with the same luck, and the constants follow
the gradient that the pairs estimate. With some 400 noisy constants, that learns far more from a
second of CPU than scoring each candidate on the whole family would. Those that the trials say
little about would wander, so all are pulled back toward their start, and the path is averaged.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
from numpy.random import Generator

from linkpilot.policies.tracker.tuning import Constants

PAIRS = 128
PULL_BACK = 0.006
SPREAD = 0.55  # of a perturbation
SPREADS = {
    "fade_db": 0.2,
    "fade_hz": 0.35,
    "smoothness": 0.03,  # more would be cut off at 1, and push it down
    "ringing": 0.35,
    "skew": 0.3,
    "steepness": 0.12,
    "first_deviation_db": 0.25,
    "bias_db": 0.3,
    "health_doubt": 0.25,
    "boldness": 0.4,
    "probe_optimism": 0.3,
    "probe_gap": 0.3,
    "price": 0.3,
    "daring": 0.25,
    "saving": 0.8,
    "debt_scale": 0.3,
    "most_pressure": 0.3,
    "foresight": 0.8,
    "settling": 0.8,
    "scout_gap": 0.2,
    "tally_kept_on_moving": 0.1,
    "distress_from": 0.25,
    "prior": 0.7,
    "jump_hz": 0.7,
    "report_outliers": 1.0,
    # The promise is not traded for goodput.
    "slack_share": 0,
    "reserve": 0,
    "loyalty": 0,
}
LIMITS = {
    "smoothness": (0.01, 1),
    "skew": (0.005, 0.2),
    "floor": (2e-5, 0.4),
    "curiosity": (0.01, 2),
    "count_blur": (0.2, 5),
    "report_outliers": (1e-7, 0.2),
    "most_mixing": (1e-4, 0.5),
    "floor_kept": (1e-3, 1),
    "count_sharing": (1e-3, 0.9),
    "aggregate_sharing": (0.1, 0.9),
    "probe_gap": (1.5, 200),
    # Holes and healed rates are rare among the trials, but must be found in good time.
    "scout_gap": (15, 20_000),
    "scout_thinning": (1, 12),
    "slack": (1, 30),
    "audit_rate_share": (0.05, 0.4),
    "audit_gap": (3, 45),
    "clipping": (0.05, 0.8),
    "held_probe_gap": (1, 200),
    "held_burst": (1, 200),
    "tally_decay": (1e-6, 0.1),
    "tally_hope": (0.01, 0.9),
    "tally_kept_on_moving": (0.1, 1),
    "guard_db": (0.02, 2),
    "curve_gain": (1e-4, 0.3),
    "report_gain": (1e-3, 0.3),
    "early_report_gain": (1e-2, 5),
    "health_doubt": (0.02, 1),
}
_ANY = (1e-7, 1e5)
# A gain counts relative to the trial's loss plus this, so that calm channels are not given up.
_LOSS_OFFSET = 0.12
_CLIPPED_DIFFERENCE = 0.3  # one wild run must not steer a whole step


class Trial(Protocol):
    def play(self, constants: Constants, seed: int) -> tuple[float, float]:
        """Goodput as a share of the oracle's, and outage as a share of the target."""


def score(goodput: float, outage: float) -> float:
    """Outage beyond the target earns nothing, and beyond the promise's 1.1 it costs dearly."""
    return goodput - 0.3 * max(outage - 1, 0) - 0.8 * max(outage - 1.1, 0)


def cost(goodput: float, outage: float) -> float:
    return float(np.log(max(1 - score(goodput, outage), 0) + _LOSS_OFFSET))


def mean_cost(constants: Constants, trials: Sequence[Trial]) -> float:
    return float(np.mean([cost(*trial.play(constants, seed)) for seed, trial in enumerate(trials)]))


def improve(
    constants: Constants, names: Sequence[str], trials: Sequence[Trial], pace: float, rng: Generator
) -> Iterator[Constants]:
    """Yield the constants after each step, without end. Only those named change."""
    sizes = [len(constants[name]) for name in names]
    ends = np.cumsum(sizes)
    point = np.log(np.concatenate([constants[name] for name in names]))
    reach = np.repeat([SPREADS.get(name, SPREAD) for name in names], sizes)
    low, high = np.log(np.repeat([LIMITS.get(name, _ANY) for name in names], sizes, axis=0)).T

    def constants_at(logarithms: np.ndarray) -> Constants:
        values = np.exp(np.clip(logarithms, low, high))
        return dict(constants) | {
            name: values[end - size : end]
            for name, size, end in zip(names, sizes, ends, strict=True)
        }

    start, average = point.copy(), point.copy()
    for step in itertools.count(1):
        noise = rng.standard_normal((PAIRS, len(point)))
        # Moving a constant of all filters, or at both targets, is a direction worth sampling.
        noise = 0.95 * noise + 0.3 * np.repeat(rng.standard_normal((PAIRS, len(names))), sizes, 1)
        costs = np.empty((PAIRS, 2))
        for pair, index in enumerate(rng.choice(len(trials), PAIRS, replace=False)):
            seed = rng.integers(2**32)
            for side, sign in enumerate((1, -1)):
                tried = constants_at(point + sign * reach * noise[pair])
                costs[pair, side] = cost(*trials[index].play(tried, seed))
        gains = np.clip(costs[:, 1] - costs[:, 0], -_CLIPPED_DIFFERENCE, _CLIPPED_DIFFERENCE)
        gradient = gains @ noise / np.linalg.norm(gains)  # in standard errors
        point = np.clip(point + pace * reach * gradient + PULL_BACK * (start - point), low, high)
        average += (point - average) * min(4 / step, 1)
        yield constants_at(average)
