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
def price_and_margin(link: Row, tuning: Row, top_rate: float, held: float) -> tuple[float, float]:
    """What an outage costs, in the rates' unit, and the dB to add to every threshold."""
    overdraft = max(link.debt - _slack(link, tuning), 0.0) / _burst(tuning, held)
    logarithm = link.settled_price + _pressure(link, tuning, held) + overdraft * tuning.guard_price
    logarithm = min(max(logarithm, _LOG_PRICE_RANGE[0]), _LOG_PRICE_RANGE[1])
    unit = link.usual_rate + tuning.top_rate_share * top_rate
    return tuning.price * unit * math.exp(logarithm), overdraft * tuning.guard_db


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
