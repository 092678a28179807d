"""Mean + CVaR of a loss as a library: values, confidence intervals, KLinf and the regret bound.

From Agrawal, Juneja and Koolen, "Regret-Minimization in Risk-Averse Bandits". A distribution is
`losses` with optional `weights`, in any order. Bad input raises ValueError.

>>> round(MeanCvar(level=0.8).value([1, 2, 6], weights=[0.6, 0.3, 0.1]), 6)
5.8
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from linkpilot.policies import two_valued
from linkpilot.policies.bernoulli import anytime_radius, kl_lower
from linkpilot.policies.checks import distribution, finite, require, within
from linkpilot.policies.interface import Floats
from linkpilot.policies.klinf import bounds
from linkpilot.policies.klinf.dual import Objective

_LEAST_NATS, _MOST_NATS = 1e-12, 700.0


class ContradictedBoundError(ValueError):
    """No distribution that keeps the moment bound is near enough to the losses."""


class Interval(NamedTuple):
    lower: float
    estimate: float
    upper: float


class Intervals(NamedTuple):
    mean: Interval
    cvar: Interval
    objective: Interval


@dataclass(frozen=True)
class Range:
    """Losses of at least `floor` and at most `ceiling`. With no ceiling, nothing bounds above."""

    floor: float = 0.0
    ceiling: float = math.inf

    def __post_init__(self) -> None:
        finite("floor", self.floor)
        require(self.floor <= self.ceiling, f"the ceiling {self.ceiling} is below the floor")


@dataclass(frozen=True)
class MomentBound:
    """The paper's class: E|loss|^(1 + epsilon) <= bound. Losses may be of either sign."""

    bound: float
    epsilon: float = 1.0

    def __post_init__(self) -> None:
        within("bound", self.bound, 0, math.inf)
        within("epsilon", self.epsilon, 0, math.inf)


LossClass = Range | MomentBound
_NOT_NEGATIVE = Range()


@dataclass(frozen=True, kw_only=True)
class MeanCvar:
    """mean_weight × the mean + cvar_weight × the mean of the worst 1 − level of losses."""

    mean_weight: float = 1.0
    cvar_weight: float = 1.0
    level: float = 0.95

    def __post_init__(self) -> None:
        weights = finite("the weights", [self.mean_weight, self.cvar_weight])
        require(weights.min() >= 0 < weights.max(), "weights must be at least 0, and not both 0")
        within("level", self.level, 0, 1)

    def value(self, losses: ArrayLike, weights: ArrayLike | None = None) -> float:
        return bounds.mean_plus_cvar(self._terms, *distribution(losses, weights))

    def lower_bound(
        self,
        losses: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        radius: float,
        known: LossClass = _NOT_NEGATIVE,
    ) -> float:
        """The index: the least value in the class within `radius` nats; inf if there is none."""
        within("radius", radius, 0, math.inf)
        return self._lower(*_in_class(losses, weights, known), float(radius), known)

    def upper_bound(
        self,
        losses: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        radius: float,
        known: LossClass,
    ) -> float:
        """The greatest value in the class within `radius` nats; −inf if there is none."""
        within("radius", radius, 0, math.inf)
        return self._upper(*_in_class(losses, weights, known), float(radius), known)

    def intervals(
        self,
        losses: ArrayLike,
        counts: ArrayLike | None = None,
        *,
        known: LossClass = _NOT_NEGATIVE,
        confidence: float = 0.95,
    ) -> Intervals:
        """Intervals from independent samples. Each holds at every sample size at once.

        `counts` says how often each loss was seen. Raises ContradictedBoundError if the losses
        rule out a MomentBound at this confidence.
        """
        within("confidence", confidence, 0, 1)
        atoms, weights = _in_class(losses, counts, known)
        count = float(np.size(losses) if counts is None else np.sum(np.asarray(counts, float)))
        miss_chance = (1 - confidence) / 2
        below = bounds.published_radius(count, -math.log(miss_chance))
        above = below + math.log1p(count) / count
        if isinstance(known, Range):
            below = anytime_radius(count, miss_chance)

        def interval(objective: MeanCvar) -> Interval:
            lower = objective._lower(atoms, weights, below, known)
            if lower == math.inf:
                raise ContradictedBoundError(f"the losses contradict {known}")
            estimate = bounds.mean_plus_cvar(objective._terms, atoms, weights)
            return Interval(lower, estimate, objective._upper(atoms, weights, above, known))

        return Intervals(*map(interval, self.parts()))

    def parts(self) -> tuple["MeanCvar", "MeanCvar", "MeanCvar"]:
        """The mean alone, CVaR alone, and this."""
        mean = replace(self, mean_weight=1, cvar_weight=0)
        return mean, replace(self, mean_weight=0, cvar_weight=1), self

    def klinf_lower(
        self,
        losses: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        at_most: float,
        known: LossClass = _NOT_NEGATIVE,
    ) -> float:
        """The least KL from the distribution to one in the class whose value is `at_most` this."""
        finite("at_most", at_most)
        atoms, shares = _in_class(losses, weights, known)
        return _least_radius(lambda nats: self._lower(atoms, shares, nats, known) <= at_most)

    def klinf_upper(
        self,
        losses: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        at_least: float,
        known: LossClass,
    ) -> float:
        """The least KL from the distribution to one in the class whose value is `at_least` this."""
        finite("at_least", at_least)
        atoms, shares = _in_class(losses, weights, known)
        return _least_radius(lambda nats: self._upper(atoms, shares, nats, known) >= at_least)

    def regret_lower_bound(
        self,
        arms: Sequence[ArrayLike],
        weights: Sequence[ArrayLike] | None = None,
        *,
        known: LossClass = _NOT_NEGATIVE,
    ) -> float:
        """The least regret / ln T that any uniformly good policy has in the limit (Theorem 1).

        Each arm is its losses, with its own row of `weights`.
        """
        require(len(arms) > 0, "there must be at least one arm")
        require(weights is None or len(weights) == len(arms), "give one row of weights per arm")
        rows = [(arm, None if weights is None else weights[i]) for i, arm in enumerate(arms)]
        laws = [_in_class(*row, known) for row in rows]
        for index, law in enumerate(laws):
            if self._lower(*law, _LEAST_NATS, known) == math.inf:
                raise ContradictedBoundError(f"arm {index} lies outside {known}")
        values = [self.value(*law) for law in laws]
        best, total = min(values), 0.0
        for law, value in zip(laws, values, strict=True):
            if value > best and (nats := self.klinf_lower(*law, at_most=best, known=known)) > 0:
                total += (value - best) / nats
        return total

    def two_point(
        self, nack_chance: float, ack_loss: float, nack_loss: float, *, radius: float = 0.0
    ) -> float:
        """The value of a loss with two known values or, given a radius, its index."""
        finite("the losses", [ack_loss, nack_loss])
        require(ack_loss <= nack_loss, "a NACK must lose at least as much as an ACK")
        nack = _least_nack_chance(nack_chance, radius)
        return self._weigh(*two_valued.two_point(nack, ack_loss + 0.0, nack_loss + 0.0, self.level))

    def delivery_time(self, nack_chance: float, rate: float, *, radius: float = 0.0) -> float:
        """The value of attempts until an ACK over the rate or, given a radius, its index."""
        within("rate", rate, 0, math.inf)
        nack = _least_nack_chance(nack_chance, radius)
        return self._weigh(*two_valued.delivery_time(nack, float(rate), self.level))

    @property
    def _terms(self) -> Objective:
        return float(self.mean_weight), float(self.cvar_weight), float(self.level)

    def _weigh(self, mean: float, cvar: float) -> float:
        terms = (self.mean_weight, mean), (self.cvar_weight, cvar)
        return sum(weight * term for weight, term in terms if weight)

    def _lower(self, atoms: Floats, weights: Floats, radius: float, known: LossClass) -> float:
        if isinstance(known, Range):
            ball = atoms, weights, radius, np.empty(len(atoms))
            return bounds.least(self._terms, ball, (float(known.floor), 0.0))
        return self._in_unit_class(bounds.least, atoms, weights, radius, known, math.inf)

    def _upper(self, atoms: Floats, weights: Floats, radius: float, known: LossClass) -> float:
        if isinstance(known, MomentBound):
            return self._in_unit_class(bounds.greatest, atoms, weights, radius, known, -math.inf)
        if known.ceiling == math.inf:
            return math.inf
        ball = atoms, weights, radius, np.empty(len(atoms))
        return bounds.greatest(self._terms, ball, (float(known.ceiling), 0.0))

    def _in_unit_class(
        self,
        bound: Callable[..., float],
        atoms: Floats,
        weights: Floats,
        radius: float,
        known: MomentBound,
        if_empty: float,
    ) -> float:
        power = 1.0 + known.epsilon
        unit = math.pow(known.bound, 1 / power)
        ball = atoms / unit, weights, radius, np.empty(len(atoms))
        if bounds.misses_class(ball, power):
            return if_empty
        return unit * bound(self._terms, ball, (0.0, power))


def _in_class(
    losses: ArrayLike, weights: ArrayLike | None, known: LossClass
) -> tuple[Floats, Floats]:
    require(isinstance(known, LossClass), "known must be a Range or a MomentBound")
    atoms, shares = distribution(losses, weights)
    if isinstance(known, Range):
        require(atoms[0] >= known.floor, f"the loss {atoms[0]:g} is below the floor {known.floor}")
        require(atoms[-1] <= known.ceiling, f"the loss {atoms[-1]:g} is above the ceiling")
    return atoms, shares


def _least_nack_chance(seen: float, radius: float) -> float:
    require(0 <= seen <= 1, f"nack_chance must lie between 0 and 1, not {seen}")
    require(0 <= radius < math.inf, f"radius must be finite and at least 0, not {radius}")
    return kl_lower(float(seen), float(radius))


def _least_radius(reaches: Callable[[float], bool]) -> float:
    """Bisection rather than a faster search, since a bound can jump from infinity."""
    low, high = _LEAST_NATS, _MOST_NATS
    if reaches(low):
        return 0.0
    while high > low * (1 + 1e-7):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if reaches(middle) else (middle, high)
    return high if high < _MOST_NATS else math.inf
