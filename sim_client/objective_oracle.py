"""The oracle of `oracle.py` for other objectives: the best map from a context to a mixture.

Given what an ACK is worth at each rate, the best rate for each context is plain. The objectives
differ in how that worth is found.

- A concave preference: its gradient at the distribution so far (Frank and Wolfe's method).
- The lower tail and the shortfall: min(rate, z), for the best quantile z. Each rate is tried as z.
- Delivery time is a ratio, which Dinkelbach's method minimises for each z of a grid. This is a
  search: it prices each context by its own chance of an ACK, while a score pools them by rate.
"""

from collections.abc import Iterator

import numpy as np

from linkpilot.api.columns import Floats, Ints
from linkpilot.policies.distortions import KINDS, distort
from linkpilot.policies.jit import kernel
from linkpilot.policies.mean_cvar import MeanCvar
from linkpilot.sim_client.objective import Objective
from linkpilot.sim_client.scoring import delivery_cost, delivery_time_quantile, value_of

_FRANK_WOLFE_STEPS = 2_000  # the error falls as their inverse
_LEAST_TAIL = 1e-10  # over a narrower width, rounding would swamp a slope
_DELIVERY_QUANTILES = 48


def best_shares(objective: Objective, rates: Floats, sent: Floats, acks: Floats) -> Floats:
    """shares[context, rate], from sent[context] and the acks[context, rate] on offer."""
    if objective.loss == "delivery-time":
        maps = _delivery_maps(objective.risk, rates, sent, acks)
    elif objective.loss == "shortfall":
        risk = objective.risk
        maps = _lower_tail_maps(risk.mean_weight, risk.cvar_weight / (1 - risk.level), rates, acks)
    elif objective.objective == "lower-tail":
        maps = _lower_tail_maps(0, 1, rates, acks)
    else:
        kind, order = KINDS[str(objective.objective)], np.argsort(rates)
        return _frank_wolfe(
            kind, objective.objective_parameter or 0.0, rates, order, acks / sent.sum()
        )

    def merit(arms: Ints) -> float:
        return objective.sense * value_of(objective, rates, *_outcome(arms, sent, acks))

    return np.eye(len(rates))[max(maps, key=merit)]


def _outcome(arms: Ints, sent: Floats, acks: Floats) -> Floats:
    """[(sent, acks), rate] of the map that plays arms[context]."""
    earned = acks[np.arange(len(arms)), arms]
    return np.array([np.bincount(arms, each, acks.shape[1]) for each in (sent, earned)], np.float64)


def _lower_tail_maps(
    mean_weight: float, tail_weight: float, rates: Floats, acks: Floats
) -> Iterator[Ints]:
    yield np.argmax(acks * rates, axis=1)  # the quantile is 0, and only the mean is left to gain
    for edge in np.unique(rates):
        worth = mean_weight * rates + tail_weight * np.minimum(rates, edge)
        yield np.argmax(acks * worth, axis=1)


def _delivery_maps(risk: MeanCvar, rates: Floats, sent: Floats, acks: Floats) -> Iterator[Ints]:
    safest, contexts = np.argmax(acks, axis=1), np.arange(len(acks))
    yield safest
    if not acks.any():
        return
    longest = delivery_time_quantile(risk.level, rates, *_outcome(safest, sent, acks))
    for edge in np.geomspace(1 / rates.max(), 2 * longest, _DELIVERY_QUANTILES):
        cost = delivery_cost(risk, edge, rates, sent[:, None], acks)
        best, least, arms = safest, np.inf, safest
        while (packets := acks[contexts, arms].sum()) and (
            ratio := cost[contexts, arms].sum() / packets
        ) < least:
            best, least, arms = arms, ratio, np.argmin(cost - ratio * acks, axis=1)
        yield best


@kernel
def _frank_wolfe(kind: int, parameter: float, rates: Floats, rising: Ints, acks: Floats) -> Floats:
    """`acks` are per transmission. Slopes are taken across one step, which smooths a kink in h."""
    shares, delivered, worth = np.zeros(acks.shape), np.zeros(len(rates)), rates.copy()
    for turn in range(_FRANK_WOLFE_STEPS):
        step = 2 / (turn + 2)
        for arm in range(len(rates)):
            delivered[arm] *= 1 - step
        for context in range(len(acks)):
            best = 0
            for arm in range(len(rates)):
                if worth[arm] * acks[context, arm] > worth[best] * acks[context, best]:
                    best = arm
            shares[context, best] += (
                2 * (turn + 1) / (_FRANK_WOLFE_STEPS * (_FRANK_WOLFE_STEPS + 1))
            )
            delivered[best] += step * acks[context, best]
        tails, rate_below, worth_below = np.cumsum(delivered[rising[::-1]])[::-1], 0.0, 0.0
        for place, arm in enumerate(rising):
            tail = tails[place]
            width = step * max(tail, _LEAST_TAIL)
            low, high = max(tail - width, 0.0), min(tail + width, 1.0)
            slope = (distort(kind, parameter, high) - distort(kind, parameter, low)) / (high - low)
            worth[arm] = worth_below + slope * (rates[arm] - rate_below)
            rate_below, worth_below = rates[arm], worth[arm]
    return shares
