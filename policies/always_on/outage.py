"""Keeping `max_outage`, which optimism alone would overspend.

NACKs beyond the target build up a debt, and the debt tightens the target. If no arm can keep
it, the link is flagged, and only excess outage counts as debt. The anchor, which is the lowest rate
on the leader's ladder, is the first arm asked.
"""

import math

from linkpilot.policies.always_on.memory import count, estimate, modest_estimate
from linkpilot.policies.always_on.state import Record
from linkpilot.policies.bernoulli import kl
from linkpilot.policies.interface import Floats, Records
from linkpilot.policies.jit import borrowing, inlined, kernel
from linkpilot.policies.outage import enqueue, headroom, reserve

_MOST_BEYOND_DEEP = 100.0  # NACKs; the rest is forgiven, so that repayment is never long
_DEBT_PER_PLAN = 4.0
_SHADOW_LIFETIME = 4000.0  # outcomes of arms not advised over which a debt fades
# Outcomes of an arm, times max_outage, that settle whether it keeps the target: few will do if
# they give this much evidence.
_FEW_TRIALS, _MANY_TRIALS, _SETTLING_NATS = 6.0, 35.0, 2.0
_FEW_ARMS = 16
_RECENT_CHANGE = 2000.0  # transmissions
_LUCK = 4.0  # NACKs added to a little tried arm, since the best of many estimates flatters


@inlined
def allowed_outage(link: Record, max_outage: float) -> float:
    return max(float(link["allowed_outage"]), max_outage)


@borrowing
def aim(
    link: Record, arms: Records, hopes: Floats, rates: Floats, settings: Record
) -> tuple[float, bool, int]:
    """The outage to solve for, whether to solve on hopes, and an arm to play instead, or -1."""
    max_outage, anchor = settings["parameter"], arms[link["anchor"]]
    allowed = allowed_outage(link, max_outage)
    # Large rows move the debt in large steps, so they need it deeper.
    depth = link["debt"] / (settings["deep_debt"] + 2 * max_outage * link["row_size"])
    # Tightening past what some arm is known to give would only send the link down to low rates.
    known = _least_outage(arms, hopes, rates)
    least, may_be_safest, instead = min(known, allowed), _may_reach(anchor, 1 - known), -1
    if link["allowed_outage"] > 0 or (depth >= 0.5 and known >= allowed):
        instead = _unheard_witness(link, arms, hopes, max_outage)
        if may_be_safest and not _is_settled(anchor, max_outage):
            instead = link["anchor"]
    if depth < 1:
        return max(allowed - max_outage * depth, least), True, instead
    # Optimism has had its turn: stop probing, forget fast, and repay with arms known to work.
    link["since_probe"], link["steady"] = 0, 0.0
    # If even that fails, the channel moves faster than estimates do.
    if depth >= 2 and link["total"] < _RECENT_CHANGE and may_be_safest:
        instead = link["anchor"]
    return max(allowed - max_outage / 2, least), False, instead


@borrowing
def _unheard_witness(link: Record, arms: Records, hopes: Floats, max_outage: float) -> int:
    """An arm that may yet keep the target, or -1. Among many arms the anchor speaks for all."""
    for index, arm in enumerate(arms):
        is_witness = index == link["anchor"] or (len(arms) <= _FEW_ARMS and hopes[index] >= 0)
        if is_witness and _may_reach(arm, 1 - max_outage) and not _is_settled(arm, max_outage):
            return index
    return -1


@inlined
def _doubt(arm: Record) -> float:
    """About two standard errors of an arm's NACKs."""
    return 1 + 2 * math.sqrt(arm["nacks"])


@inlined
def _may_reach(arm: Record, success: float) -> bool:
    return bool(arm["acks"] + _doubt(arm) >= success * count(arm))


@inlined
def charge(link: Record, outcome: Record, advised: bool, settings: Record) -> None:
    """Book an outcome. What the scheduler chose for itself is not this policy's to repay."""
    transmissions = outcome["acks"] + outcome["nacks"]
    if not advised:
        link["debt"] /= 1 + transmissions / _SHADOW_LIFETIME
        link["queue"] = min(link["queue"], link["debt"] - _saved(link, settings))
        return
    link["row_size"] += (transmissions - link["row_size"]) / 8
    overspent = outcome["nacks"] - allowed_outage(link, settings["parameter"]) * transmissions
    if link["allowed_outage"] > 0 and outcome["arm"] == link["anchor"]:
        overspent = -settings["parameter"] * transmissions  # the anchor's outage is never excess
    most = settings["deep_debt"] + _MOST_BEYOND_DEEP + 2 * link["row_size"]
    if outcome["aggregate"]:
        overspent /= max(link["row_size"], transmissions / 4)
    sent, max_outage = 1.0 if outcome["aggregate"] else transmissions, settings["parameter"]
    excess = outcome["nacks"] / transmissions - (allowed_outage(link, max_outage) - max_outage)
    excess *= outcome["arm"] != link["anchor"]
    saved = _saved(link, settings)
    link["in_round"] += sent
    enqueue(link, max_outage, sent, sent * excess, link["per_round"])
    debt = min(max(link["debt"] + overspent + _saved(link, settings) - saved, 0.0), most)
    link["staleness"] += abs(debt - link["debt"]) / _DEBT_PER_PLAN
    link["debt"] = debt


@inlined
def begin_round(link: Record, told: int) -> None:
    """A caller may hold its advice without saying so, and then does as it did last time."""
    link["per_round"], link["in_round"] = max(told, link["in_round"]), 0.0


@inlined
def _saved(link: Record, settings: Record) -> float:
    return reserve(link, settings["parameter"], max(link["per_round"], 1.0))


@inlined
def must_be_safe(link: Record, arms: Records, max_outage: float, committed: float) -> bool:
    """An anchor that fails is no refuge, and would stop the search for a beam that works."""
    is_sound = _may_reach(arms[link["anchor"]], 1 - max_outage)
    return is_sound and committed > headroom(link, max_outage, link["per_round"])


@kernel
def _is_settled(arm: Record, max_outage: float) -> bool:
    """Whether more outcomes would tell little about whether this arm keeps the target."""
    trials = count(arm) * max_outage
    if not _FEW_TRIALS <= trials < _MANY_TRIALS:
        return trials >= _MANY_TRIALS
    return count(arm) * kl(estimate(arm), 1 - max_outage) >= _SETTLING_NATS


@borrowing
def judge_target(link: Record, arms: Records, chances: Floats, max_outage: float) -> None:
    """Decide whether any allowed arm can keep the target, and if not, what outage to allow."""
    anchor = arms[link["anchor"]]
    most_reliable = estimate(anchor)
    for index, arm in enumerate(arms):
        if chances[index] > most_reliable:
            luck = 0.0 if count(arm) * max_outage >= _FEW_TRIALS else _LUCK
            most_reliable = max(most_reliable, arm["acks"] / (count(arm) + luck))
    floor = 1 - most_reliable
    if floor <= max_outage:
        link["allowed_outage"] = 0.0
        return
    if link["allowed_outage"] == 0 and _unheard_witness(link, arms, chances, max_outage) >= 0:
        return
    # A near miss may be noise, so the excess is granted by degrees.
    noise = math.sqrt(max_outage * (1 - max_outage) / (count(anchor) + 1))
    excess = max(noise, 2 * (floor - max_outage) - noise)
    link["allowed_outage"] = floor + min(excess, max_outage)


@borrowing
def _least_outage(arms: Records, chances: Floats, rates: Floats) -> float:
    """The outage of the highest allowed rate that no arm has been shown to beat in reliability."""
    proven, reliability, highest = 0.0, 0.0, 0.0
    for index, arm in enumerate(arms):
        if chances[index] > proven and arm["acks"] > proven * count(arm):
            proven = max(proven, arm["acks"] / (count(arm) + _doubt(arm)))
    for index, arm in enumerate(arms):
        if chances[index] > 0 and rates[index] > highest and modest_estimate(arm) >= proven:
            reliability, highest = modest_estimate(arm), rates[index]
    return 1 - reliability
