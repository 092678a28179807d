"""Keeping `max_outage`, which optimism alone would overspend.

NACKs beyond the target build up a debt, and the debt tightens the target. If even the lowest
rate misses the target, the link is flagged, and only excess outage counts as debt.
"""

import math

from linkpilot.policies.always_on.memory import count, estimate, modest_estimate
from linkpilot.policies.always_on.state import Record
from linkpilot.policies.bernoulli import kl
from linkpilot.policies.interface import Floats, Records
from linkpilot.policies.jit import borrowing, inlined, kernel

_MOST_BEYOND_DEEP = 100.0  # NACKs; the rest is forgiven, so that repayment is never long
_DEBT_PER_PLAN = 4.0
_SHADOW_HALF_LIFE = 3000.0  # outcomes of arms not advised that halve the debt
# Outcomes of the anchor, times max_outage, that settle whether it keeps the target.
_FEW_TRIALS, _MANY_TRIALS = 6.0, 20.0
_PROOF_NATS, _HINT_NATS = 6.0, 1.0
_RECENT_CHANGE = 2000.0  # transmissions
_LUCK = 4.0  # NACKs added to any other arm, since the best of many estimates flatters


@inlined
def allowed_outage(link: Record, max_outage: float) -> float:
    return max(float(link["allowed_outage"]), max_outage)


@borrowing
def aim(link: Record, arms: Records, hopes: Floats, settings: Record) -> tuple[float, bool, bool]:
    """The outage to solve for, whether to solve on hopes, and whether the anchor must play."""
    max_outage, anchor = settings["parameter"], arms[link["anchor"]]
    allowed = allowed_outage(link, max_outage)
    # Large rows move the debt in large steps, so they need it deeper.
    depth = link["debt"] / (settings["deep_debt"] + 2 * max_outage * link["row_size"])
    # Tightening past what some arm is known to give would only send the link down to low rates.
    least = min(_least_outage(link, arms, hopes), allowed)
    in_doubt = link["allowed_outage"] > 0 or (depth >= 0.5 and least >= allowed)
    needs_anchor = in_doubt and not _is_settled(anchor, max_outage)
    if depth < 1:
        return max(allowed - max_outage * depth, least), True, needs_anchor
    # Optimism has had its turn: stop probing, forget fast, and repay with arms known to work.
    link["since_probe"], link["steady"] = 0, 0.0
    # If even that fails, the channel moves faster than estimates do.
    if depth >= 2 and link["total"] < _RECENT_CHANGE:
        needs_anchor |= anchor["acks"] + 1 >= (1 - least) * count(anchor) - 2 * math.sqrt(
            anchor["nacks"]
        )
    return max(allowed - max_outage / 2, least), False, needs_anchor


@inlined
def charge(link: Record, outcome: Record, advised: bool, settings: Record) -> None:
    """Book an outcome. What the scheduler chose for itself is not this policy's to repay."""
    transmissions = outcome["acks"] + outcome["nacks"]
    if not advised:
        link["debt"] /= 1 + 0.7 * transmissions / _SHADOW_HALF_LIFE
        return
    link["row_size"] += (transmissions - link["row_size"]) / 8
    overspent = outcome["nacks"] - allowed_outage(link, settings["parameter"]) * transmissions
    if link["allowed_outage"] > 0 and outcome["arm"] == link["anchor"]:
        overspent = -settings["parameter"] * transmissions  # the anchor's outage is never excess
    most = settings["deep_debt"] + _MOST_BEYOND_DEEP + 2 * link["row_size"]
    if outcome["aggregate"]:
        overspent /= max(link["row_size"], transmissions / 4)
    debt = min(max(link["debt"] + overspent, 0.0), most)
    link["staleness"] += abs(debt - link["debt"]) / _DEBT_PER_PLAN
    link["debt"] = debt


@kernel
def _is_settled(anchor: Record, max_outage: float) -> bool:
    """Whether more outcomes of the anchor would tell little about the least outage there is."""
    trials = count(anchor) * max_outage
    return trials >= _MANY_TRIALS or (
        trials >= _FEW_TRIALS and _nats(anchor, max_outage) >= _HINT_NATS
    )


@inlined
def _nats(anchor: Record, max_outage: float) -> float:
    return count(anchor) * kl(estimate(anchor), 1 - max_outage)


@borrowing
def judge_target(link: Record, arms: Records, chances: Floats, max_outage: float) -> None:
    """Decide whether any allowed arm can keep the target, and if not, what outage to allow."""
    anchor = arms[link["anchor"]]
    most_reliable = estimate(anchor)
    for index, arm in enumerate(arms):
        if chances[index] > most_reliable:
            most_reliable = max(most_reliable, arm["acks"] / (count(arm) + _LUCK))
    floor = 1 - most_reliable
    if floor <= max_outage:
        link["allowed_outage"] = 0.0
        return
    is_shown = _is_settled(anchor, max_outage) or _nats(anchor, max_outage) >= _PROOF_NATS
    if link["allowed_outage"] == 0 and not is_shown:
        return
    # A near miss may be noise, so the excess is granted by degrees.
    noise = math.sqrt(max_outage * (1 - max_outage) / (count(anchor) + 1))
    excess = max(noise, 2 * (floor - max_outage) - noise)
    link["allowed_outage"] = floor + min(excess, max_outage)


@borrowing
def _least_outage(link: Record, arms: Records, chances: Floats) -> float:
    """The outage of the allowed arm that is most reliable beyond about two standard errors.

    Where the target is out of reach the errors are added, so that near ties go to high rates.
    """
    proven, reliability = 0.0, 0.0
    for index, arm in enumerate(arms):
        if chances[index] > proven and arm["acks"] > proven * count(arm):
            lower = arm["acks"] / (count(arm) + 1 + 2 * math.sqrt(arm["nacks"]))
            if lower > proven:
                proven, reliability = lower, modest_estimate(arm)
    return 1 - (proven if link["allowed_outage"] > 0 else reliability)
