"""A link in its objective's terms."""

from dataclasses import replace

import numpy as np

from linkpilot.policies.interface import Explanation, Floats, Problem, Records
from linkpilot.policies.mean_cvar import MeanCvar
from linkpilot.policies.objectives.settings import DELIVERY_TIME, SHORTFALL
from linkpilot.policies.preference import Distortion
from linkpilot.policies.two_valued import delivery_time, two_point

_MOST_ATTEMPTS = 200  # of a packet; any more count as this many


def running_details(
    problem: Problem, settings: Records, history: Records, rates: Floats
) -> dict[str, float]:
    """The objective of what one link has lately sent, and the VaR that it aims at.

    `rates` are in the order of the history's rows.
    """
    sent = history["sent"][: len(rates)].astype(np.float64)
    acked = np.minimum(history["acked"][: len(rates)], sent)
    details = {}
    if sent.sum() > 0:
        details["objective_value"] = _running_value(problem, rates, sent, acked)
    values = history["value"][: settings["candidate_count"][0]]
    if values.any():
        var, kind = float(settings["candidates"][0, values.argmax()]), settings["kind"][0]
        as_loss = 1 / var if kind == DELIVERY_TIME else float(rates.max()) - var
        details["value_at_risk"] = as_loss if kind in (SHORTFALL, DELIVERY_TIME) else var
    return details


def _running_value(problem: Problem, rates: Floats, sent: Floats, acked: Floats) -> float:
    rates, acked, sent = rates[sent > 0], acked[sent > 0], sent[sent > 0]
    success = acked / sent
    if problem.objective != "mean-cvar":
        distortion = Distortion(problem.objective, problem.objective_parameter)
        return distortion.of_rates(rates, success, sent).value
    objective = MeanCvar(
        mean_weight=problem.mean_weight, cvar_weight=problem.cvar_weight, level=problem.cvar_level
    )
    if problem.loss == "shortfall":
        losses = problem.rates.max() - np.append(rates, 0)
        return objective.value(losses, np.append(acked, (sent - acked).sum()))
    if not acked.any():
        return np.inf
    # As if each packet kept to one rate, and its attempts were independent.
    attempts = np.arange(1, _MOST_ATTEMPTS + 1)[:, None]
    packets = -np.diff(acked * (1 - success) ** (attempts - 1), axis=0, append=0)
    return objective.value((attempts / rates).ravel(), packets.ravel())


def in_losses(problem: Problem, success: Explanation) -> Explanation:
    """Under mean + CVaR, turn estimates of each arm's chance of an ACK into that objective's."""
    if problem.objective != "mean-cvar":
        return success
    objectives, details = [], success.arm_details | {"ack_chance": success.estimates}
    for end, chances in (
        ("", success.estimates),
        ("_lower", success.upper),
        ("_upper", success.lower),
    ):
        mean, cvar = _mean_and_cvar(problem, chances)
        details |= {f"mean{end}": mean, f"cvar{end}": cvar}
        weighted = (problem.mean_weight, mean), (problem.cvar_weight, cvar)
        objectives.append(np.sum([weight * part for weight, part in weighted if weight], axis=0))
    estimates, lower, upper = objectives
    return replace(success, estimates=estimates, lower=lower, upper=upper, arm_details=details)


def _mean_and_cvar(problem: Problem, chances: Floats) -> Floats:
    parts, level = np.full((2, len(chances)), np.nan), problem.cvar_level
    rates, top_rate = np.tile(problem.rates, problem.beams), float(problem.rates.max())
    for arm in np.flatnonzero(~np.isnan(chances)):
        nack, rate = 1 - chances[arm], float(rates[arm])
        if problem.loss == "delivery-time":
            parts[:, arm] = delivery_time(nack, rate, level)
        else:
            parts[:, arm] = two_point(nack, top_rate - rate, top_rate, level)
    return parts
