"""Preferences over arms of any distribution: the Choquet integral, and the mixture that tops it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linprog
from scipy.special import ndtr

from linkpilot.policies.checks import distribution, finite, within
from linkpilot.policies.interface import Floats

_LEVELS_FOR_VALUE, _LEVELS_FOR_SEARCH, _FEWEST_LEVELS = 40_000, 4_000, 100
_GAP = 1e-8  # of the range of values: how far from the optimum the search may stop
_MOST_CUTS = 400


class Discrete:
    """Values in any order; equally likely unless `weights` are given."""

    def __init__(self, values: ArrayLike, weights: ArrayLike | None = None) -> None:
        self.values, self.weights = distribution(values, weights)

    def levels(self, count: int) -> Floats:
        """Points that span the distribution, between which `above` is smooth."""
        return self.values

    def above(self, levels: Floats) -> Floats:
        """P(X > level)."""
        tails = np.append(np.cumsum(self.weights[::-1])[::-1], 0.0)
        return tails[np.searchsorted(self.values, levels, "right")]


@dataclass(frozen=True)
class Gaussian:
    mean: float
    deviation: float = 1.0

    def __post_init__(self) -> None:
        finite("mean", self.mean)
        within("deviation", self.deviation, 0, np.inf)

    def levels(self, count: int) -> Floats:
        # A power distortion weighs the upper tail for as far as a double can hold it.
        scores = np.sinh(np.linspace(np.arcsinh(-9), np.arcsinh(38), count))
        return np.asarray(self.mean + self.deviation * scores)

    def above(self, levels: Floats) -> Floats:
        return ndtr((self.mean - levels) / self.deviation)


@dataclass(frozen=True)
class Exponential:
    mean: float

    def __post_init__(self) -> None:
        within("mean", self.mean, 0, np.inf)

    def levels(self, count: int) -> Floats:
        return self.mean * np.expm1(np.linspace(0, np.log(740), count))

    def above(self, levels: Floats) -> Floats:
        return np.exp(-np.maximum(levels, 0) / self.mean)


Law = Discrete | Gaussian | Exponential
Distort = Callable[[Floats], Floats]


def preference(h: Distort, arms: list[Law], shares: Floats) -> float:
    used = np.flatnonzero(shares)
    lowest, points, widths = _quadrature([arms[arm] for arm in used], _LEVELS_FOR_VALUE)
    tails = np.zeros(len(points))
    for arm in used:
        tails += shares[arm] * arms[arm].above(points)
    return lowest + float(widths @ h(tails))


def best_shares(h: Distort, arms: list[Law]) -> Floats:
    """For a concave h. Cutting planes, which a kink does not stall and which bound their error."""
    _, points, widths = _quadrature(arms, _LEVELS_FOR_SEARCH)
    tails = np.array([arm.above(points) for arm in arms])
    best = shares = np.full(len(arms), 1 / len(arms))
    if not (scale := widths @ h(best @ tails)) > 0:
        return best
    widths, most, cuts, limits = widths / scale, -np.inf, [], []
    for _ in range(_MOST_CUTS):
        mixed = shares @ tails
        value, slopes = float(widths @ h(mixed)), tails @ (widths * _slope(h, mixed))
        best, most = (shares, value) if value > most else (best, most)
        cuts.append(np.append(-slopes, 1.0))
        limits.append(value - slopes @ shares)
        corner, ceiling = _top_of_cuts(np.array(cuts), np.array(limits))
        if ceiling - most < _GAP:
            break
        # Halfway steadies the search, and keeps off the edges, where h may be infinitely steep.
        shares = (best + corner) / 2
    trimmed = np.where(best > 1e-6, best, 0.0)
    return np.asarray(trimmed / trimmed.sum())


def _quadrature(arms: list[Law], budget: int) -> tuple[float, Floats, Floats]:
    """The lowest level, and the points and weights of two-point Gauss rules above it."""
    count = max(budget // len(arms), _FEWEST_LEVELS)
    levels = np.unique(np.concatenate([arm.levels(count) for arm in arms]))
    widths, offset = np.diff(levels), 0.5 / np.sqrt(3)
    points = levels[:-1] + widths * np.array([[0.5 - offset], [0.5 + offset]])
    return float(levels[0]), points.ravel(), np.tile(widths / 2, 2)


def _slope(h: Distort, chances: Floats) -> Floats:
    step = np.maximum(1e-7 * chances, 1e-300)
    low, high = np.maximum(chances - step, 0), np.minimum(chances + step, 1)
    return np.asarray((h(high) - h(low)) / (high - low))


def _top_of_cuts(cuts: Floats, limits: Floats) -> tuple[Floats, float]:
    """The highest point under the cuts: its shares, and its height."""
    height = np.append(np.zeros(cuts.shape[1] - 1), 1.0)
    top = linprog(-height, cuts, limits, [1 - height], [1.0], options={"presolve": False})
    if top.x is None:
        raise ValueError(f"these arms are too far apart in scale to mix: {top.message}")
    return np.maximum(top.x[:-1], 0), float(top.x[-1])
