"""The price of an outage, which keeps `max_outage`.

Playing the largest (rate + price) × success is the Lagrangian form of the best mixture under the
target, and the best price is a constant. So it is steered slowly, by the link's debt: its losses
beyond the target. A debt that outgrows what the promise allows also buys a margin in dB.
"""

import math

import numpy as np

from linkpilot.policies.jit import inlined
from linkpilot.policies.tracker.lanes import Row

PRICE_FIELDS = [
    ("debt", np.float32),  # in lost transmissions
    ("settled_price", np.float32),  # the logarithm's slow part
    ("usual_rate", np.float32),  # the price's unit
    ("usual_doubt_db", np.float32),  # the deviation of the SNR at decisions, which scales it too
    ("sent", np.float32),  # stops at the length of the promise
]

_PROMISED_LOSSES = 1000.0  # the promise holds over this many losses' worth of transmissions
_MAX_CREDIT = 40.0  # with the slack, under the tenth by which the promise may be missed
_LOG_PRICE_RANGE = (-6.0, 7.0)
_MAX_MARGIN_DB = 15.0


@inlined
def charge(link: Row, tuning: Row, rate: float, count: float, lost: float, held: float) -> None:
    """Add `count` transmissions, of which `lost` count against the target.

    `held` is how many transmissions follow one advice: their losses come in bursts.
    """
    link.sent = min(link.sent + count, _PROMISED_LOSSES / tuning.max_outage)
    link.usual_rate += (rate - link.usual_rate) * min(count / min(link.sent, tuning.rate_memory), 1)
    overspent = lost - tuning.aim * tuning.max_outage * count
    most_debt = _slack(link, tuning) + _MAX_MARGIN_DB * _burst(tuning, held) / tuning.guard_db
    link.debt = min(max(link.debt + overspent, -_MAX_CREDIT), most_debt)
    pace = min(count * tuning.max_outage * tuning.settling, 1.0)
    settled = link.settled_price + pace * _pressure(link, tuning, held)
    link.settled_price = min(max(settled, -tuning.settled_range), tuning.settled_range)


@inlined
def note_doubt(link: Row, tuning: Row, doubt_db: float, held: float) -> None:
    """The less a link knows of its SNR, the more rate it must give up to avoid one outage."""
    gain = min(held / min(link.sent + 1, tuning.rate_memory), 1)
    link.usual_doubt_db += gain * (doubt_db - link.usual_doubt_db)


@inlined
def outage_price(link: Row, tuning: Row, held: float) -> float:
    """What an outage costs, in the rates' unit."""
    guard = tuning.guard_price * _overdraft(link, tuning, held)
    logarithm = link.settled_price + _pressure(link, tuning, held) + guard
    logarithm = min(max(logarithm, _LOG_PRICE_RANGE[0]), _LOG_PRICE_RANGE[1])
    rate = link.usual_rate + tuning.top_rate_share * tuning.top_rate
    doubt_db = link.usual_doubt_db + tuning.least_doubt_db
    return float(tuning.price * rate * doubt_db * math.exp(logarithm))


@inlined
def guard_db(link: Row, tuning: Row, held: float) -> float:
    """What to add to every threshold."""
    return float(tuning.guard_db * _overdraft(link, tuning, held))


@inlined
def _overdraft(link: Row, tuning: Row, held: float) -> float:
    return float(max(link.debt - _slack(link, tuning), 0.0) / _burst(tuning, held))


@inlined
def _pressure(link: Row, tuning: Row, held: float) -> float:
    scale = tuning.debt_scale + tuning.debt_scale_growth * math.sqrt(link.sent * tuning.max_outage)
    return float(link.debt / (scale * _burst(tuning, held)))


@inlined
def _slack(link: Row, tuning: Row) -> float:
    return float(tuning.slack + tuning.slack_share * link.sent * tuning.max_outage)


@inlined
def _burst(tuning: Row, held: float) -> float:
    return math.sqrt(1 + tuning.burstiness * (held - 1))
