"""Preference metrics and their best mixtures, as a library. Bad input raises ValueError.

From Tatli and Tajer, "Preference-centric Bandits in Wireless Communications". Its example:

>>> best = Distortion("upper-tail", 0.1).best_mixture(rates=[2, 3], success=[1, 0.6])
>>> best.shares.round(2).tolist(), round(best.value, 4), round(best.outage, 2)
([0.75, 0.25], 2.1667, 0.1)
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from linkpilot.policies import checks, distortions, laws, mixtures
from linkpilot.policies.checks import require, vector, within
from linkpilot.policies.grid import best_on_grid
from linkpilot.policies.interface import Floats
from linkpilot.policies.laws import Discrete, Exponential, Gaussian, Law

__all__ = ["Discrete", "Distortion", "Exponential", "Gaussian", "Mixture", "best_goodput"]

# Each parameter's default, and the open interval that it lies in.
_PARAMETERS = {
    "upper-tail": (0.1, 0.0, 1.0),
    "lower-tail": (0.2, 0.0, math.nextafter(1.0, 2.0)),
    "power": (0.5, 0.0, 1.0),
    "dual-power": (2.0, 1.0, math.inf),
    "quadratic": (0.5, 0.0, math.nextafter(1.0, 2.0)),
}
_PIECES = 2**16  # of the line that stands in for a caller's own h in the solver


@dataclass(frozen=True, kw_only=True)
class Mixture:
    """Of rate arms."""

    shares: Floats  # in the order of the rates
    value: float  # of the objective
    goodput: float
    outage: float
    reachable: bool = True  # False if no arm can keep max_outage


def best_goodput(
    rates: ArrayLike, success: ArrayLike, max_outage: float = 0.1, *, excess: bool = True
) -> Mixture:
    """The most goodput with outage at most `max_outage`.

    If no arm can keep that, it applies to the excess over the most reliable arm's outage, as in
    the service. With `excess=False` the answer is then that arm alone.
    """
    require(0 <= max_outage <= 1, f"max_outage must lie between 0 and 1, not {max_outage}")
    paid, chances = _rate_arms(rates, success)
    solve = mixtures.best_goodput if excess else mixtures.best_under_outage
    order, hull = mixtures.falling_rate_order(paid), np.empty(len(paid), np.int64)
    safe, risky, share, reachable = solve(paid, chances, order, float(max_outage), hull)
    shares = np.bincount([safe, risky], [1 - share, share], len(paid)).astype(np.float64)
    return _mixture(paid, chances, shares, float(shares @ (paid * chances)), reachable)


class Distortion:
    """A function h on chances, and the preference U = ∫ h(P(X > x)) dx that it defines.

    | h            | h(u)                  | Prefers                                 |
    | "mean"       | u                     | goodput                                 |
    | "upper-tail" | min(u / (1 − s), 1)   | the mean of all but the worst share s   |
    | "lower-tail" | max(1 − (1 − u)/s, 0) | the mean of the worst share s           |
    | "power"      | u^s                   | high rates, however rarely they succeed |
    | "dual-power" | 1 − (1 − u)^s         | the best of s tries                     |
    | "quadratic"  | (1 + s)u − su²        | goodput plus s × spread                 |

    Or pass your own: a concave function of one float that rises from h(0) = 0 to h(1) = 1.
    """

    def __init__(self, h: str | Callable[[float], float], parameter: float | None = None) -> None:
        require(parameter is None or h in _PARAMETERS, f"{h!r} takes no parameter")
        self._parameter, self._slopes = 0.0, np.empty(0)
        if callable(h):
            self._kind, self._function = distortions.TABULATED, np.vectorize(h, [np.float64])
            self._slopes = self._tabulate()
            return
        names = ", ".join(distortions.KINDS)
        require(h in distortions.KINDS, f"unknown distortion {h!r}; choose from {names}")
        if h in _PARAMETERS:
            default, low, high = _PARAMETERS[h]
            self._parameter = float(default if parameter is None else parameter)
            within(f"the parameter of {h}", self._parameter, low, high)
        self._kind = distortions.KINDS[h]
        scalar = partial(distortions.distort, self._kind, self._parameter)
        self._function = np.vectorize(scalar, [np.float64])

    def __call__(self, chances: ArrayLike) -> Floats:
        return np.asarray(self._function(np.clip(checks.finite("chances", chances), 0, 1)))

    def value(self, arms: Law | Sequence[Law], shares: ArrayLike | None = None) -> float:
        """U of one distribution, or of a mixture of several; evenly, unless `shares` are given."""
        listed = _laws(arms)
        given = np.ones(len(listed)) if shares is None else shares
        return laws.preference(self, listed, checks.shares("shares", given, len(listed)))

    def of_rates(self, rates: ArrayLike, success: ArrayLike, shares: ArrayLike) -> Mixture:
        """Describe a mixture of arms that pay their rate with their chance of success, or 0."""
        paid, chances = _rate_arms(rates, success)
        mixed = checks.shares("shares", shares, len(paid))
        weights = np.append(mixed * chances, mixed @ (1 - chances))
        return _mixture(paid, chances, mixed, self.value(Discrete(np.append(paid, 0), weights)))

    def best_arm(self, rates: ArrayLike, success: ArrayLike) -> Mixture:
        paid, chances = _rate_arms(rates, success)
        best = np.argmax(paid * self(chances))
        return self.of_rates(paid, chances, np.arange(len(paid)) == best)

    def best_mixture(
        self, rates: ArrayLike, success: ArrayLike, *, grid_steps: int | None = None
    ) -> Mixture:
        """Of rate arms. With `grid_steps`, shares are multiples of 1 / grid_steps."""
        paid, chances = _rate_arms(rates, success)
        given = self._kind, self._parameter, paid, chances, mixtures.falling_rate_order(paid)
        arms, shares = np.empty(len(paid), np.int64), np.empty(len(paid))
        if grid_steps is not None:
            require(self._kind != distortions.TABULATED, "a grid needs a named distortion")
            is_whole = isinstance(grid_steps, Real) and grid_steps % 1 == 0
            require(is_whole and 0 < grid_steps < 2**31, "grid_steps must be a whole number from 1")
            best_on_grid(*given, int(grid_steps), shares)
            return self.of_rates(paid, chances, shares)
        if self._kind == distortions.TABULATED:
            parts = mixtures.peak(paid, chances, arms, mixtures.upper_hull(*given[2:], arms)) + 1
            distortions.concave_shares(
                self._kind, self._slopes, paid, chances, arms[:parts], shares
            )
        else:
            parts = distortions.best_mixture(*given, arms, shares)
        return self.of_rates(paid, chances, np.bincount(arms[:parts], shares[:parts], len(paid)))

    def best_shares(self, arms: Sequence[Law]) -> Floats:
        """The best mixture of any discrete, Gaussian and exponential arms."""
        listed = _laws(arms)
        if self._kind in (distortions.MEAN, distortions.LOWER_TAIL):
            best = np.argmax([self.value(arm) for arm in listed])
            return np.asarray(np.arange(len(listed)) == best, np.float64)
        return laws.best_shares(self, listed)

    def _tabulate(self) -> Floats:
        """Check h, and return its slopes between the solver's knots, negated."""
        knots = np.array([distortions.knot(index, _PIECES) for index in range(_PIECES + 1)])
        heights = checks.finite("h", self(knots))
        require(np.allclose(heights[[0, -1]], [0, 1], 0, 1e-9), "h(0) must be 0 and h(1) must be 1")
        require(np.diff(heights).min() > -1e-12, "h must not fall")
        coarse = slice(None, None, 64)  # where knots crowd, rounding would pass for a bend
        bends = np.diff(np.diff(heights[coarse]) / np.diff(knots[coarse]))
        require(bends.max() < 1e-7, "h must be concave")
        return np.sort(-np.diff(heights) / np.diff(knots))


def _rate_arms(rates: ArrayLike, success: ArrayLike) -> tuple[Floats, Floats]:
    paid = vector("rates", rates)
    chances = vector("chances of success", success, len(paid))
    require(paid.min() > 0, "rates must be above 0")
    require(chances.min() >= 0 and chances.max() <= 1, "chances of success must lie from 0 to 1")
    return paid, chances


def _laws(arms: Law | Sequence[Law]) -> list[Law]:
    listed = [arms] if isinstance(arms, Law) else list(arms)
    are_laws = bool(listed) and all(isinstance(arm, Law) for arm in listed)
    require(are_laws, "give one or more of Discrete, Gaussian and Exponential")
    return listed


def _mixture(
    rates: Floats, success: Floats, shares: Floats, value: float, reachable: bool = True
) -> Mixture:
    goodput, outage = float(shares @ (rates * success)), float(shares @ (1 - success))
    return Mixture(shares=shares, value=value, goodput=goodput, outage=outage, reachable=reachable)
