"""An evolution strategy over the constants' logarithms.

Each pair of mirrored perturbations plays one trial with the same luck, and Adam follows the
gradient that the pairs estimate. With some 400 noisy constants, that learns far more from a
second of CPU than scoring each candidate on the whole family would.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from family import Trial
from loop import play
from numpy.random import Generator

from linkpilot.policies.tracker.tuning import Constants

PAIRS = 256
SPREAD = 0.3  # of a perturbation
# The promise is not traded for goodput, so these keep the values that they were given.
FIXED = {"aim", "slack_share"}
# Constants that the score is this much more sensitive to.
FINE = {"steepness": 4, "probe_gap": 1.5, "fade_db": 1.5, "skew": 1.5, "smoothness": 2}
LIMITS = {
    "smoothness": (0.01, 1),
    "skew": (0.005, 0.2),
    "floor": (2e-5, 0.4),
    "curiosity": (0.01, 2),
    "report_outliers": (1e-7, 0.2),
    "most_mixing": (1e-4, 0.5),
    "floor_kept": (1e-3, 1),
    "count_sharing": (1e-3, 0.9),
    "aggregate_sharing": (0.1, 0.9),
    "probe_gap": (1.5, 200),
    "probe_pace": (0.01, 1),
    "scout_gap": (20, 20_000),
    "slack": (1, 30),
    "guard_db": (0.02, 2),
    "curve_gain": (1e-4, 0.3),
    "report_gain": (1e-3, 0.3),
    "early_report_gain": (1e-2, 5),
    "health_doubt": (0.02, 1),
}
_ANY = (1e-7, 1e5)
_CLIPPED_DIFFERENCE = 0.08  # one wild run must not steer a whole step


def score(goodput: float, outage: float) -> float:
    """Outage beyond the target earns nothing, and near the promise's 1.1 it costs dearly."""
    return goodput - 0.12 * max(outage - 1, 0) - 0.8 * np.clip(outage - 1.05, 0, 0.5)


def improve(
    constants: Constants, trials: Sequence[Trial], steps: int, pace: float, rng: Generator
) -> Iterator[tuple[Constants, float]]:
    """Yield the constants after each step, with the mean score of its perturbations."""
    names = list(constants)
    sizes = [len(constants[name]) for name in names]
    ends = np.cumsum(sizes)
    point = np.log(np.concatenate([constants[name] for name in names]))
    reach = np.repeat([(name not in FIXED) / FINE.get(name, 1) for name in names], sizes)
    low, high = np.log(np.repeat([LIMITS.get(name, _ANY) for name in names], sizes, axis=0)).T

    def constants_at(logarithms: np.ndarray) -> Constants:
        values = np.exp(np.clip(logarithms, low, high))
        return {
            name: values[end - size : end]
            for name, size, end in zip(names, sizes, ends, strict=True)
        }

    momentum, power = np.zeros_like(point), np.zeros_like(point)
    for step in range(1, steps + 1):
        noise = rng.standard_normal((PAIRS, len(point)))
        # Moving a constant of all filters, or at both targets, is a direction worth sampling.
        noise = 0.9 * noise + 0.44 * np.repeat(rng.standard_normal((PAIRS, len(names))), sizes, 1)
        scores = np.empty((PAIRS, 2))
        for pair, index in enumerate(rng.choice(len(trials), PAIRS, replace=False)):
            luck = rng.random(len(trials[index].steps))
            for side, sign in enumerate((1, -1)):
                tried = constants_at(point + sign * SPREAD * reach * noise[pair])
                scores[pair, side] = score(*play(trials[index], tried, luck))
        gains = np.clip(scores[:, 0] - scores[:, 1], -_CLIPPED_DIFFERENCE, _CLIPPED_DIFFERENCE)
        gradient = gains @ noise / PAIRS
        momentum += 0.3 * (gradient - momentum)
        power += max(0.02, 1 / step) * (gradient**2 - power)
        slowing = min(1, 2 * (1 - step / steps) + 0.1)
        point = np.clip(point + pace * slowing * reach * momentum / np.sqrt(power), low, high)
        yield constants_at(point), float(scores.mean())
