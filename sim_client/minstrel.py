"""The rule of Minstrel-HT, which Linux runs on Wi-Fi, written from its description.

Every 50 ms it smooths the success of each rate that was tried, and ranks rates by
min(success, 0.9) × rate, or 0 below 10%. Every 20 ms it probes: the next faster rate of some
group, or a faster one at random, or now and then a slower one. After failures a frame is retried
at the second best rate, and then at the most robust.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from linkpilot.api.columns import Floats, Ints
from linkpilot.policies.jit import kernel

_UPDATE_S = 0.05
_PROBE_S = 0.02
_SMOOTHING = 0.25
_USELESS, _ROBUST, _AS_GOOD_AS_SURE, _NO_NEED_TO_PROBE = 0.1, 0.75, 0.9, 0.95
_TRIES_PER_STAGE = 2
_NEXT_UP, _FASTER, _SLOWER = range(3)
_PROBES = (_NEXT_UP, _FASTER, _NEXT_UP, _FASTER, _NEXT_UP, _SLOWER)

_TIMERS = np.dtype(
    [
        ("update_at_s", np.float64),
        ("probe_at_s", np.float64),
        ("probes", np.int64),
        ("failures", np.int64),  # attempts in a row that delivered nothing
    ]
)


class Minstrel(NamedTuple):
    """One link."""

    rates: Floats  # allowing for airtime; 0 for an arm that may not be used
    groups: Ints
    retries_slower: bool  # whether failures move down the chain
    counts: Floats  # [(acks, sent), arm] since the last update
    success: Floats  # NaN until tried
    chain: Ints  # the best, the second best and the most robust arm
    timers: NDArray[Any]


def new_minstrel(
    rates: ArrayLike, groups: ArrayLike | None = None, *, retries_slower: bool = True
) -> Minstrel:
    rate = np.array(rates, np.float64)
    slowest = np.argmin(np.where(rate > 0, rate, np.inf))
    return Minstrel(
        rate,
        np.zeros(len(rate), np.int64) if groups is None else np.array(groups, np.int64),
        retries_slower,
        np.zeros((2, len(rate))),
        np.full(len(rate), np.nan),
        np.full(3, slowest),
        np.zeros(1, _TIMERS),
    )


@kernel
def minstrel_choose(link: Minstrel, time_s: float, rng: Generator) -> tuple[int, bool]:
    """The next arm, and whether it is a probe."""
    timers = link.timers[0]
    if time_s >= timers.update_at_s:
        timers.update_at_s = time_s + _UPDATE_S
        _smooth(link)
        _rank(link)
    if time_s >= timers.probe_at_s:
        timers.probe_at_s = time_s + _PROBE_S
        timers.probes += 1
        candidates = _worth_probing(link, _PROBES[timers.probes % len(_PROBES)])
        if len(candidates):
            return int(candidates[int(rng.random() * len(candidates))]), True
    stage = min(timers.failures // _TRIES_PER_STAGE, 2) if link.retries_slower else 0
    return int(link.chain[stage]), False


@kernel
def minstrel_observe(link: Minstrel, arm: int, acks: int, nacks: int) -> None:
    link.counts[0, arm] += acks
    link.counts[1, arm] += acks + nacks
    link.timers[0].failures = 0 if acks else link.timers[0].failures + 1


@kernel
def _smooth(link: Minstrel) -> None:
    for arm in range(len(link.rates)):
        if link.counts[1, arm]:
            seen, before = link.counts[0, arm] / link.counts[1, arm], link.success[arm]
            link.success[arm] = seen if np.isnan(before) else before + _SMOOTHING * (seen - before)
    link.counts[:] = 0


@kernel
def _rank(link: Minstrel) -> None:
    scores = np.zeros(3)
    for arm, rate in enumerate(link.rates):
        success = _success(link, arm)
        score = rate * min(success, _AS_GOOD_AS_SURE) * (success >= _USELESS)
        if score > scores[0]:
            link.chain[1], scores[1] = (link.chain[0] if scores[0] else arm), scores[0]
            link.chain[0], scores[0] = arm, score
        elif score > scores[1]:
            link.chain[1], scores[1] = arm, score
        robustness = 1 + score if success >= _ROBUST else success
        if rate > 0 and robustness > scores[2]:
            link.chain[2], scores[2] = arm, robustness


@kernel
def _success(link: Minstrel, arm: int) -> float:
    """An untried rate is taken to do as well as the faster ones of its group."""
    if not np.isnan(link.success[arm]):
        return float(link.success[arm])
    best = 0.0
    for other, success in enumerate(link.success):
        if link.groups[other] == link.groups[arm] and link.rates[other] > link.rates[arm]:
            best = success if success > best else best
    return best


@kernel
def _worth_probing(link: Minstrel, kind: int) -> list[int]:
    best, second, robust = link.chain
    found = []
    for arm, rate in enumerate(link.rates):
        if kind == _NEXT_UP:
            wanted = _is_next_up(link, arm, link.rates[best])
        elif link.success[arm] > _NO_NEED_TO_PROBE:
            wanted = False
        elif kind == _FASTER:
            wanted = rate > min(link.rates[best], link.rates[second])
        else:
            wanted = link.rates[robust] / 3 < rate < link.rates[best]
        if wanted and arm != best:
            found.append(arm)
    return found


@kernel
def _is_next_up(link: Minstrel, arm: int, above: float) -> bool:
    for other, rate in enumerate(link.rates):
        if link.groups[other] == link.groups[arm] and above < rate < link.rates[arm]:
            return False
    return bool(link.rates[arm] > above)
