"""The best mixture whose shares are multiples of 1 / steps: equation (19) of Tatli and Tajer.

That is an integer program. Arms that another beats on both rate and success are dropped, and a
grid that is then small is searched in full. On a larger one, the exact optimum is rounded and
improved one step at a time until no move helps.
"""

import numpy as np

from linkpilot.policies.distortions import best_mixture, preference
from linkpilot.policies.interface import Floats, Ints
from linkpilot.policies.jit import borrowing, kernel

_MOST_SEARCHED_POINTS = 10_000
_TIE = 1 + 1e-12  # ties go to the higher rates
_MOST_MOVES = 64
_MOST_CLIMBED_ARMS = 128  # beyond, a move costs too much and the grid is fine enough to round to


@kernel
def best_on_grid(
    kind: int,
    parameter: float,
    rates: Floats,
    success: Floats,
    order: Ints,
    steps: int,
    mixture: Floats,
) -> None:
    """Write each arm's share. Other arguments are those of `distortions.best_mixture`."""
    arms, shares = np.empty(len(rates), np.int64), np.empty(len(rates))
    parts = best_mixture(kind, parameter, rates, success, order, arms, shares)
    for arm in order:
        mixture[arm] = 0.0
    for place in range(parts):
        mixture[arms[place]] = shares[place]
    if parts == 1:
        return
    count, most_reliable, points = 0, 0.0, 1.0
    for arm in order:
        if success[arm] > most_reliable:
            points *= (steps + count) / count if count else 1.0
            arms[count], shares[count], most_reliable = arm, mixture[arm], success[arm]
            count += 1
    if points <= _MOST_SEARCHED_POINTS:
        _search(kind, parameter, rates, success, arms[:count], steps, shares[:count])
    else:
        _round_and_climb(kind, parameter, rates, success, arms[:count], steps, shares[:count])
    for place in range(count):
        mixture[arms[place]] = shares[place]


@kernel
def _search(
    kind: int,
    parameter: float,
    rates: Floats,
    success: Floats,
    arms: Ints,
    steps: int,
    best: Floats,
) -> None:
    units, most, last = np.empty(len(arms)), -1.0, len(arms) - 1
    shares = np.empty(len(arms))
    for place in range(len(arms)):
        units[place] = 0 if place else steps
    while True:
        for place in range(len(arms)):
            shares[place] = units[place] / steps
        value = preference(kind, parameter, rates, success, arms, shares)
        if value > most * _TIE:
            most = value
            for place in range(len(arms)):
                best[place] = shares[place]
        # The next composition: the last unit that can still move down does, and gathers the rest.
        giver = last - 1
        while giver >= 0 and units[giver] == 0:
            giver -= 1
        if giver < 0:
            return
        rest, units[last] = units[last], 0
        units[giver] -= 1
        units[giver + 1] = rest + 1


@borrowing
def _round_and_climb(
    kind: int,
    parameter: float,
    rates: Floats,
    success: Floats,
    arms: Ints,
    steps: int,
    shares: Floats,
) -> None:
    running, given, step = 0.0, 0.0, 1 / steps
    for place in range(len(arms)):
        running += shares[place]
        units = np.floor(running * steps + 0.5) - given
        shares[place], given = units / steps, given + units
    most = preference(kind, parameter, rates, success, arms, shares)
    for _ in range(_MOST_MOVES if len(arms) <= _MOST_CLIMBED_ARMS else 0):
        best_giver, best_taker = -1, -1
        for giver in range(len(arms)):
            for taker in range(len(arms) if shares[giver] > step / 2 else 0):
                before = shares[giver], shares[taker]
                shares[giver] -= step
                shares[taker] += step
                value = preference(kind, parameter, rates, success, arms, shares)
                shares[giver], shares[taker] = before
                if value > most * _TIE:
                    most, best_giver, best_taker = value, giver, taker
        if best_giver < 0:
            return
        shares[best_giver] = np.floor(shares[best_giver] * steps - 0.5) / steps
        shares[best_taker] += step
