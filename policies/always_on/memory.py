"""Counts that follow a moving channel.

Old outcomes fade with a half-life, which brings abandoned arms back into play. CUSUM tests catch
what is too sudden for that, and cut every count down to a hint.
"""

import math

import numpy as np

from linkpilot.policies.always_on.regret import clear_totals
from linkpilot.policies.always_on.state import Record
from linkpilot.policies.bernoulli import kl_upper
from linkpilot.policies.interface import Floats, Records
from linkpilot.policies.jit import borrowing, inlined, kernel

_ALARM_NATS = 9.0
_FALL = 0.15  # the change looked for: this share of ACKs turns into NACKs,
_RISE = 0.5  # or this share of NACKs into ACKs
_HINT = 2.0  # outcomes per arm that survive a change
_LONGEST_MEMORY = 6.0  # half-lives stretch up to this many times on a steady channel
OLDEST_ROW = 16.0  # a row of many transmissions is still one look at the channel
_OPTIMISM = 0.6  # of the KL-UCB+ threshold; forgetting and probes insure against the rest
_AGEINGS_PER_HALF_LIFE = 8
_ERRORS_PER_PLAN = 0.4  # the plan is remade when an estimate may have moved this many errors,
_ACKS_PER_PLAN, _NACKS_PER_PLAN = 0.75, 0.25  # or an arm's count has grown by these shares
_MOST_UNAGED_ROWS = 1024


@inlined
def count(arm: Record) -> float:
    return float(arm["acks"] + arm["nacks"])


@inlined
def estimate(arm: Record) -> float:
    return float(arm["acks"] / count(arm)) if arm["acks"] > 0 else 0.0


@inlined
def modest_estimate(arm: Record) -> float:
    """As if the next outcome were a NACK, so that a lucky first ACK does not lead."""
    return float(arm["acks"] / (count(arm) + 1))


@kernel
def upper_bound(link: Record, arm: Record, ladders: int) -> float:
    """The KL-UCB+ bound: an arm is doubted less the larger its part of all outcomes."""
    if math.isnan(arm["upper"]):
        arm["upper"] = 1.0
        if arm["nacks"] > 0:
            outcomes = link["remembered"] + link["unaged"]
            nats = _OPTIMISM * math.log(math.e + outcomes / (ladders * count(arm)))
            arm["upper"] = kl_upper(estimate(arm), nats / count(arm))
    return float(arm["upper"])


@inlined
def weighed(outcome: Record) -> tuple[float, float]:
    """An outcome's ACKs and NACKs as evidence: the parts of one frame count as one trial."""
    acks, nacks = float(outcome["acks"]), float(outcome["nacks"])
    parts = acks + nacks if outcome["aggregate"] else 1.0
    return acks / parts, nacks / parts


@inlined
def signals_change(link: Record, arm: Record, outcome: Record) -> bool:
    """Add an outcome to the evidence of a rise or a fall, and say whether either suffices."""
    acks, nacks = weighed(outcome)
    known = count(arm)
    odds = (arm["acks"] + 0.5) / (arm["nacks"] + 0.5)
    fall, rise = acks * math.log(1 - _FALL), nacks * math.log(1 - _RISE)
    if nacks > 0:
        fall += nacks * math.log(1 + _FALL * odds)
    if acks > 0:
        rise += acks * math.log(1 + _RISE / odds)
    # A row can contradict only as much as was known before it.
    trust = known / (known + acks + nacks)
    link["fall"] = max(0.0, link["fall"] + trust * fall)
    arm["rise"] = max(0.0, arm["rise"] + trust * rise)
    return bool(max(link["fall"], arm["rise"]) > _ALARM_NATS)


@borrowing
def restart(link: Record, arms: Records, rates: Floats, alarming_arm: int) -> None:
    """After a change of channel, keep only a hint of what each arm was like.

    After a rise, old NACKs would only hold the link back. After a fall, it starts again from half
    the rate, since climbing costs far fewer NACKs than sliding down.
    """
    has_fallen = link["fall"] > _ALARM_NATS
    link["remembered"] = link["unaged"] = link["fall"] = link["steady"] = 0.0
    link["allowed_outage"] = 0.0
    link["staleness"] = 1.0
    for index, arm in enumerate(arms):
        _scale(link, arm, _HINT / max(count(arm), _HINT))
        arm["rise"] = 0.0
        if not has_fallen:
            arm["nacks"] = 0.0
        elif rates[index] > rates[alarming_arm] / 2:
            arm["acks"] = 0.0
    clear_totals(link, arms)


@inlined
def learn(link: Record, arm: Record, outcome: Record) -> None:
    acks, nacks = weighed(outcome)
    transmissions = outcome["acks"] + outcome["nacks"]
    arm["acks"] += acks
    arm["nacks"] += nacks
    arm["upper"] = np.nan
    arm["total_acks"] += outcome["acks"]
    arm["total"] += transmissions
    link["total"] += transmissions
    link["uncounted"] += transmissions
    link["unaged"] += min(acks + nacks, OLDEST_ROW)
    link["unaged_rows"] += 1
    link["staleness"] += _news(arm, acks, nacks)


@inlined
def _news(arm: Record, acks: float, nacks: float) -> float:
    """How much an outcome dates the plan: by its squared pull on the estimate, and by growth."""
    pull = acks * arm["nacks"] / (arm["acks"] + 1) + nacks * arm["acks"] / (arm["nacks"] + 1)
    # A NACK ends or shortens the benefit of the doubt, even if it leaves the estimate at 0.
    growth = acks / _ACKS_PER_PLAN + nacks / _NACKS_PER_PLAN
    return float((pull / _ERRORS_PER_PLAN**2 + growth) / count(arm))


@inlined
def is_due_to_age(link: Record, half_life: float) -> bool:
    """Asked before a decision, so that a history sent in one go fades evenly."""
    return bool(link["unaged"] > min(half_life / _AGEINGS_PER_HALF_LIFE, link["remembered"]))


@inlined
def is_overdue_to_age(link: Record, arm_count: int) -> bool:
    """For a link that reports and never asks."""
    return bool(link["unaged_rows"] > _MOST_UNAGED_ROWS + arm_count)


@borrowing
def age(link: Record, arms: Records, half_life: float) -> None:
    link["steady"] = min(link["steady"] + link["unaged"], _LONGEST_MEMORY * half_life)
    kept = 0.5 ** min(link["unaged"] / max(half_life, link["steady"]), 1.0)
    link["remembered"] = link["unaged"] = link["unaged_rows"] = 0
    link["staleness"] = 1.0
    for arm in arms:
        _scale(link, arm, kept)


@inlined
def _scale(link: Record, arm: Record, factor: float) -> None:
    # Flushed before they turn subnormal, which is slow.
    arm["acks"] *= factor if arm["acks"] > 1e-6 else 0.0
    arm["nacks"] *= factor if arm["nacks"] > 1e-6 else 0.0
    arm["upper"] = np.nan
    link["remembered"] += count(arm)
