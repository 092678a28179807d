"""The price of an outage, which keeps `max_outage`.

Playing the largest (rate + price) × success is the Lagrangian form of the best mixture under the
target, and the best price is a constant. So it is steered slowly, by the link's debt: its losses
beyond the target. A debt that outgrows what the promise allows also buys a margin in dB.
Should all that fail, `outage` holds the link to its safest arm.
"""

import math

import numpy as np

from linkpilot.policies.jit import inlined
from linkpilot.policies.outage import QUEUE_FIELDS, enqueue, margin_db, reserve
from linkpilot.policies.tracker.clock import by_hold, slot_s
from linkpilot.policies.tracker.evidence import VERY_LATE_S
from linkpilot.policies.tracker.lanes import Row

PRICE_FIELDS = [
    ("debt", np.float32),  # in lost transmissions
    ("settled_price", np.float32),  # the logarithm's slow part
    ("usual_rate", np.float32),  # the price's unit
    ("usual_doubt_db", np.float32),  # the deviation of the SNR at decisions, which scales it too
    *QUEUE_FIELDS,
]

_MAX_CREDIT = 40.0  # with the slack, under the tenth by which the promise may be missed
_SAVED_SHARE = 0.2  # of the losses allowed so far
_LOG_PRICE_RANGE = (-6.0, 7.0)
_MOST_FORESEEN = 10.0  # times the target
_MAX_MARGIN_DB = 15.0
_CONVINCING_ACKS = 50.0
_HOPELESS_BY = 0.03  # a floor this far above the target
_FORGIVENESS = 0.05  # share of the debt, for each loss beyond that


@inlined
def count_nacks(link: Row, tuning: Row, count: float, nacks: float) -> None:
    """Call this before `charge`, with every NACK whatever its cause."""
    enqueue(link, tuning.max_outage, count, nacks, link.sent_per_round)


@inlined
def charge(link: Row, tuning: Row, rate: float, count: float, lost: float, held: float) -> None:
    """Add `count` transmissions, of which `lost` count against the target.

    `held` is how many transmissions follow one advice: their losses come in bursts.
    """
    link.usual_rate += (rate - link.usual_rate) * min(count / min(link.sent, tuning.rate_memory), 1)
    allowed, burst = tuning.max_outage * count, _burst(link, tuning, held)
    overspent = lost - allowed
    most_debt = _slack(link, tuning) + _MAX_MARGIN_DB * burst / tuning.guard_db
    most_credit = _MAX_CREDIT + _reserve(link, tuning, held)
    link.debt = min(max(link.debt + overspent, -most_credit), most_debt)
    pace = min(count * tuning.max_outage * tuning.settling, 1.0)
    settled = link.settled_price + pace * _pressure(link, tuning, held, burst) / burst
    link.settled_price = min(max(settled, -tuning.settled_range), tuning.settled_range)


@inlined
def foresee(link: Row, tuning: Row, count: float, expected: float) -> None:
    """Steer the price by the losses `expected` of these transmissions, sooner than debt could."""
    allowed = tuning.max_outage * count
    excess = min(expected - allowed, _MOST_FORESEEN * max(allowed, tuning.max_outage))
    so_far = tuning.foresight_prior + link.sent * tuning.max_outage + allowed
    link.settled_price += tuning.foresight * excess / so_far


@inlined
def forgive(link: Row, tuning: Row, count: float, floor: float) -> None:
    """Write off debt that was run up by the share `floor` being lost whatever the advice."""
    hopeless = floor - tuning.max_outage - _HOPELESS_BY
    if hopeless > 0:
        kept = 1 / (1 + count * hopeless * _FORGIVENESS)
        link.debt = min(link.debt, link.debt * kept)


@inlined
def revoke_excuses(link: Row, acks: float) -> None:
    """ACKs on a safest arm that has never failed show that excused losses were avoidable."""
    link.debt += max(link.queue - link.debt, 0.0) * acks / (acks + _CONVINCING_ACKS)


@inlined
def note_doubt(link: Row, tuning: Row, doubt_db: float, held: float) -> None:
    """The less a link knows of its SNR, the more rate it must give up to avoid one outage."""
    gain = min(held / min(link.sent + 1, tuning.rate_memory), 1)
    link.usual_doubt_db += gain * (doubt_db - link.usual_doubt_db)


@inlined
def outage_price(link: Row, tuning: Row, held: float) -> float:
    """What an outage costs, in the rates' unit."""
    burst = _burst(link, tuning, held)
    guard = tuning.guard_price * _overdraft(link, tuning, held, burst)
    logarithm = link.settled_price + _pressure(link, tuning, held, burst) + guard
    logarithm = min(max(logarithm, _LOG_PRICE_RANGE[0]), _LOG_PRICE_RANGE[1])
    rate = link.usual_rate + tuning.top_rate_share * tuning.top_rate
    doubt_db = link.usual_doubt_db + tuning.least_doubt_db
    return float(
        by_hold(tuning.price, tuning.held_price, held) * rate * doubt_db * math.exp(logarithm)
    )


@inlined
def guard_db(link: Row, tuning: Row, held: float) -> float:
    """What to add to every threshold."""
    steered_db = tuning.guard_db * _overdraft(link, tuning, held, _burst(link, tuning, held))
    return float(steered_db + margin_db(link, tuning.max_outage, max(held, link.sent_per_round)))


@inlined
def _overdraft(link: Row, tuning: Row, held: float, burst: float) -> float:
    return float(max(link.debt + _reserve(link, tuning, held) - _slack(link, tuning), 0.0) / burst)


@inlined
def _pressure(link: Row, tuning: Row, held: float, burst: float) -> float:
    """The price's logarithm follows the debt, but levels off: beyond that the guard acts."""
    scale = tuning.debt_scale + tuning.debt_scale_growth * math.sqrt(link.sent * tuning.max_outage)
    pressure = (link.debt + _reserve(link, tuning, held)) / (scale * burst)
    return float(pressure / math.sqrt(1 + (max(pressure, 0.0) / tuning.most_pressure) ** 2))


@inlined
def _reserve(link: Row, tuning: Row, held: float) -> float:
    """Credit that is saved up little by little, against bad luck and a lost holding time."""
    allowed = link.sent * tuning.max_outage
    wanted = tuning.saving * math.sqrt(allowed) + tuning.reserve * (held - 1)
    for_round = reserve(link, tuning.max_outage, max(held, link.sent_per_round))
    return float(min(wanted, _SAVED_SHARE * allowed) + for_round)


@inlined
def _slack(link: Row, tuning: Row) -> float:
    return float(tuning.slack + tuning.slack_share * link.sent * tuning.max_outage)


@inlined
def _burst(link: Row, tuning: Row, held: float) -> float:
    """How many times longer than usual a run of losses is, before the link can react to it."""
    unheard = max(link.outcome_lag_s - VERY_LATE_S, 0.0) / max(slot_s(link), 1e-6)
    return by_hold(1.0, tuning.held_burst, max(held, link.sent_per_round) + unheard)
