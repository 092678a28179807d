"""What a link's transmissions are worth under an objective, by expectation.

All that matters of them is how many were sent at each rate, and how many ACKs those earn on
average. A preference, and the shortfall, are taken of the distribution of delivered rates, in
which a NACK delivers 0. Delivery time is taken over packets: each keeps to its rate until it is
acknowledged, so that a rate's transmissions carry as many packets as they earn ACKs.
"""

import math

import numpy as np

from linkpilot.api.columns import Floats, Ints
from linkpilot.policies.mean_cvar import MeanCvar
from linkpilot.policies.preference import Discrete, Distortion
from linkpilot.sim_client.objective import Objective

_BISECTIONS = 40


def sent_and_acks(bins: Ints, chance: Floats, length: int, weight: Floats | None = None) -> Floats:
    """Sum transmissions, and their chances of an ACK, into [(sent, acks), bin]."""
    sent = np.ones(len(bins)) if weight is None else weight
    return np.array([np.bincount(bins, each, length) for each in (sent, sent * chance)], np.float64)


def value_of(objective: Objective, rates: Floats, sent: Floats, acks: Floats) -> float:
    """From one link's sent[rate] and acks[rate]."""
    if objective.loss == "delivery-time":
        return _delivery_time(objective.risk, rates, sent, acks)
    delivered, weights = np.append(rates, 0), np.append(acks, max(np.sum(sent - acks), 0))
    if objective.loss == "shortfall":
        return objective.risk.value(rates.max() - delivered, weights)
    preference = Distortion(str(objective.objective), objective.objective_parameter)
    return preference.value(Discrete(delivered, weights))


def gain(sense: int, value: Floats | float, reference: Floats | float) -> Floats:
    """How much better a value is, as a share of the reference. NaN if that is 0 or infinite."""
    usable = np.where((reference > 1e-9) & np.isfinite(reference), reference, np.nan)
    return np.asarray(sense * (value / usable - 1))


def _delivery_time(risk: MeanCvar, rates: Floats, sent: Floats, acks: Floats) -> float:
    if not acks.any():
        return math.inf
    edge = delivery_time_quantile(risk.level, rates, sent, acks)
    cost = delivery_cost(risk, edge, rates, sent, acks)
    return float(risk.cvar_weight * edge + cost.sum() / acks.sum())


def delivery_time_quantile(level: float, rates: Floats, sent: Floats, acks: Floats) -> float:
    """The time within which the share `level` of packets get through."""
    late_packets, nack = (1 - level) * acks.sum(), 1 - _ack_chance(sent, acks)
    low, high = 0.0, float(np.sum(sent / rates) / late_packets)  # by Markov's inequality
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        is_short = acks @ nack ** np.floor(middle * rates) > late_packets
        low, high = (middle, high) if is_short else (low, middle)
    return high


def delivery_cost(risk: MeanCvar, edge: float, rates: Floats, sent: Floats, acks: Floats) -> Floats:
    """Each rate's part of mean + CVaR in Rockafellar and Uryasev's form, summed over its packets.

    With geometric attempts of which m end by `edge`, the time beyond it comes to
    sent × (1 − p)^m × (1 − p × (edge × rate − m)) / rate.
    """
    chance = _ack_chance(sent, acks)
    attempts, part_of_next = np.divmod(edge * rates, 1)
    beyond = (1 - chance) ** attempts * (1 - chance * part_of_next)
    weight = risk.mean_weight + risk.cvar_weight * beyond / (1 - risk.level)
    return np.asarray(weight * sent / rates)


def _ack_chance(sent: Floats, acks: Floats) -> Floats:
    return np.minimum(acks / np.where(sent > 0, sent, 1), 1)
