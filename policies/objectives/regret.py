"""How far a link's pulls fall short of the best on a still channel, as the bandits count it."""

import numpy as np

from linkpilot.policies.distortions import distort, shortfall
from linkpilot.policies.interface import Floats, Ints
from linkpilot.policies.jit import kernel
from linkpilot.policies.objectives.history import Row
from linkpilot.policies.objectives.settings import DELIVERY_TIME, SHORTFALL
from linkpilot.policies.two_valued import delivery_time, two_point

# One try of a dead arm has an infinite delivery time, which would be the whole of the regret.
LEAST_SUCCESS_IN_REGRET = 0.05


@kernel
def total_regret(
    settings: Row, rates: Floats, order: Ints, pulls: Floats, success: Floats
) -> float:
    """Summed over the pulls. `order` and `success` are as in `mixtures`."""
    if settings.kind not in (SHORTFALL, DELIVERY_TIME):
        record, arms = np.empty((4, len(rates))), np.empty(len(rates), np.int64)
        for arm, chance in enumerate(success):
            record[0, arm], record[1, arm], record[2, arm] = pulls[arm], max(chance, 0.0), chance
        return shortfall(settings.kind, settings.parameter, rates, order, record, arms)[0]
    least, sent, lost = np.inf, 0.0, 0.0
    for arm, chance in enumerate(success):
        loss = arm_loss(settings, rates[arm], max(chance, 0.0))
        least = min(least, loss) if chance >= 0 else least
        sent, lost = sent + pulls[arm], lost + pulls[arm] * loss
    return lost - sent * least


@kernel
def arm_loss(settings: Row, rate: float, chance: float) -> float:
    """The objective of one arm alone, as a loss, less a constant that all arms share."""
    if settings.kind == SHORTFALL:
        mean, cvar = two_point(1 - chance, -rate, 0.0, settings.parameter)
    elif settings.kind == DELIVERY_TIME:
        nack = 1 - max(chance, LEAST_SUCCESS_IN_REGRET)
        mean, cvar = delivery_time(nack, rate, settings.parameter)
    else:
        return -rate * distort(settings.kind, settings.parameter, chance)
    return float(settings.weight_sum * (settings.mean_weight * mean + settings.cvar_weight * cvar))
