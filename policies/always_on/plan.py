"""Playing a cached mixture: when to remake it, and which arm comes next."""

import numpy as np

from linkpilot.policies.always_on.ladders import is_swamped
from linkpilot.policies.always_on.memory import age, count, estimate, is_due_to_age
from linkpilot.policies.always_on.state import Record
from linkpilot.policies.interface import Barred, Blocked, Floats, Records, is_barred
from linkpilot.policies.jit import borrowing, inlined

IN_FLIGHT_HALF_LIFE = 64  # decisions; feedback that takes much longer is presumed lost
_MOST_COUNTED = 60_000
_POOR = 0.75  # a chance of success
_SURPRISE_NATS = 5.0  # evidence of a rise that is worth following up
_DOUBT = 0.1  # an arm credited with this much above its estimate is played to learn about it


@borrowing
def plan_key(settings_key: int, blocked: Blocked, slot: int, hold: int) -> int:
    """A digest of all that a plan depends on besides what the link has learnt."""
    key = np.uint64(settings_key) + np.uint64(hold)
    for word in range(blocked.shape[1]):
        key = (key ^ (key >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15) ^ blocked[slot, word]
    return key  # type: ignore[return-value]


@borrowing
def prepare(
    link: Record, arms: Records, blocked: Blocked, slot: int, settings: Record, hold: int
) -> None:
    """Bring a link up to date before its decisions."""
    if is_due_to_age(link, settings["half_life"]):
        age(link, arms[slot], settings["half_life"])
    key = plan_key(settings["key"], blocked, slot, hold)
    if key != link["plan_key"]:
        link["plan_key"], link["staleness"] = key, 1.0


@borrowing
def set_part(part: Record, arms: Records, arm: int, share: float, hope: float) -> None:
    part["arm"], part["share"] = arm, share
    part["exploring"] = count(arms[arm]) < 1 or hope - estimate(arms[arm]) > _DOUBT


@borrowing
def next_part(plans: Records, slot: int, parts: int) -> Record:
    """Undersampling: credit each part with its share, and charge the richest one decision.

    The published rule repays all history when the mixture moves, in one burst of the risky arm.
    Credits stay near zero, so the arms interleave.
    """
    richest, most = 0, -np.inf
    for place in range(parts):
        part = plans[slot, place]
        part["credit"] += part["share"]
        if part["share"] > 0 and part["credit"] > most:
            richest, most = place, part["credit"]
    plans[slot, richest]["credit"] -= 1
    return plans[slot, richest]


@borrowing
def next_arm(
    link: Record,
    arms: Records,
    plans: Records,
    blocked: Blocked,
    rates: Floats,
    settings: Record,
    choice: Record,
) -> int:
    """Make one decision from the plan, or now and then a probe, and note it as in flight."""
    slot, arm = choice["slot"], -1
    link["since_probe"] += 1
    if link["since_probe"] >= settings["probe_gap"]:
        link["since_probe"] = 0
        arm = _next_probe(link, arms[slot], blocked[slot], rates)
        link["probing"] = arm >= 0
    if arm >= 0:
        choice["exploring"] = True
    else:
        part = next_part(plans, slot, link["parts"])
        arm = part["arm"]
        choice["exploring"] |= part["exploring"]
    _issue(link, arms[slot, arm])
    link["former_arm"] = -1
    if arm != link["held_arm"]:
        link["former_arm"], link["held_arm"] = link["held_arm"], -1
    link["since_expiry"] += 1
    if link["since_expiry"] >= IN_FLIGHT_HALF_LIFE:
        _expire(link, arms[slot])
    choice["fallback"] = link["fallback"]
    return arm


@borrowing
def _next_probe(link: Record, arms: Records, barred: Barred, rates: Floats) -> int:
    """The next arm in turn that would beat the fallback if it had healed; -1 if there is none."""
    to_beat = rates[link["fallback"]] * estimate(arms[link["fallback"]])
    if link["remembered"] + link["unaged"] == 0:
        return -1
    if link["allowed_outage"] > 0:
        to_beat = 0.0  # any arm that keeps the target would do better
    for step in range(1, len(arms) + 1):
        arm = (link["probed_arm"] + step) % len(arms)
        if rates[arm] > to_beat and arm != link["fallback"] and not is_barred(barred, arm):
            link["probed_arm"] = arm
            return int(arm)
    return -1


@inlined
def _issue(link: Record, arm: Record) -> None:
    was_swamped = is_swamped(arm)
    arm["in_flight"] += 1
    arm["unanswered"] = min(arm["unanswered"] + 1, _MOST_COUNTED)
    if is_swamped(arm) != was_swamped:
        link["staleness"] = 1.0


@borrowing
def _expire(link: Record, arms: Records) -> None:
    link["since_expiry"] = 0
    for arm in arms:
        if arm["in_flight"] > 0:
            if is_swamped(arm):
                link["staleness"] = 1.0
            arm["in_flight"] //= 2


@inlined
def answer(link: Record, arm: Record, outcome: Record, probe_gap: int) -> bool:
    """Match an outcome with earlier decisions, and say whether its arm was advised."""
    advised = arm["unanswered"] > 0 or outcome["arm"] == link["held_arm"]
    link["held_arm"] = outcome["arm"] if advised else -1
    was_probe = link["probing"] and outcome["arm"] == link["probed_arm"]
    link["probing"] &= not was_probe
    # A poor arm may have healed: ask again at once, until it fails or the evidence suffices.
    is_news = was_probe or arm["rise"] > _SURPRISE_NATS
    if is_news and estimate(arm) < _POOR and outcome["nacks"] <= outcome["acks"] // 4:
        link["probed_arm"], link["since_probe"] = outcome["arm"] - 1, probe_gap
    answered = 1 if outcome["aggregate"] else outcome["acks"] + outcome["nacks"]
    arm["in_flight"] = max(arm["in_flight"] - answered, 0)
    arm["unanswered"] = max(arm["unanswered"] - answered, 0)
    return bool(advised or outcome["arm"] == link["former_arm"])
