"""The best that any link adapter could have done, chosen in hindsight.

The oracle knows the true curves and the exact SNR of one feedback delay ago, and plays the best
map from that SNR to a mixture of arms whose excess outage is within the target. At a price λ on
outage the best arm for each SNR is the largest (rate + λ) × success. Bisection finds the price at
which the target binds, and mixing the maps on either side of it meets the target exactly.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from linkpilot.api.columns import Floats, Ints
from linkpilot.policies.jit import kernel

_SNR_BIN_DB = 0.25  # finer bins would let the map memorise single slots
_HIGHEST_PRICE = 1e6  # in units of the fastest rate
_BISECTIONS = 44


class Expected(NamedTuple):
    """What a series of choices earns on average, for each slot."""

    goodput: Floats
    outage: Floats
    excess_outage: Floats  # beyond what the most reliable arm would have lost


def expected(arms: Ints, success: Floats, rates: ArrayLike) -> Expected:
    """Score arms[slot] against success[slot, arm]."""
    chance = success[np.arange(len(arms)), arms]
    return Expected(np.asarray(rates)[arms] * chance, 1 - chance, success.max(axis=1) - chance)


class Mixture(NamedTuple):
    """Two maps from a context to an arm, and how often to follow the bolder."""

    bold: Ints
    safe: Ints
    bold_share: float


def delayed(series: NDArray[Any], slots: int) -> NDArray[Any]:
    """What is known in each slot of series[slot, ...]. The first is known from the start."""
    return series[np.maximum(np.arange(len(series)) - slots, 0)]


def snr_bins(snr_db: Floats) -> Ints:
    bins = np.floor(snr_db / _SNR_BIN_DB).astype(np.int64)
    return np.asarray(bins - bins.min())


def best_map(context: Ints, success: Floats, rates: ArrayLike, max_outage: float) -> Expected:
    """The oracle that knows context[slot], a small whole number, before each slot."""
    rate = np.asarray(rates, np.float64)
    totals = sum_by_context(context, success, np.zeros((context.max() + 1, len(rate))))
    mixture = best_mixture(totals, rate, np.sum(success.max(axis=1) - max_outage))
    bold, safe = (np.array(expected(arms[context], success, rate)) for arms in mixture[:2])
    return Expected(*(mixture.bold_share * bold + (1 - mixture.bold_share) * safe))


def best_mixture(totals: Floats, rates: Floats, needed_acks: float) -> Mixture:
    """totals[context, arm] are the ACKs that each arm would have earned in each context."""

    def arms_at(price: float) -> Ints:
        return np.asarray(np.argmax(totals * (rates + price), axis=1))

    def acks_at(price: float) -> float:
        return float(totals[np.arange(len(totals)), arms_at(price)].sum())

    low, high = 0.0, 0.0 if acks_at(0) >= needed_acks else _HIGHEST_PRICE * rates.max()
    for _ in range(_BISECTIONS if high else 0):
        middle = (low + high) / 2
        low, high = (low, middle) if acks_at(middle) >= needed_acks else (middle, high)
    spare, cost = acks_at(high) - needed_acks, acks_at(high) - acks_at(low)
    return Mixture(arms_at(low), arms_at(high), min(max(spare / cost, 0), 1) if cost > 0 else 0.0)


@kernel
def sum_by_context(context: Ints, success: Floats, totals: Floats) -> Floats:
    for slot in range(len(context)):
        for arm in range(success.shape[1]):
            totals[context[slot], arm] += success[slot, arm]
    return totals
