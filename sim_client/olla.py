"""Outer-loop link adaptation, the rule that most schedulers run today.

Send the fastest arm whose nominal loss at (last report + offset) is within the target. A NACK
lowers the offset by a step and an ACK raises it by step × target / (1 − target), so the offset
settles where outage equals the target.

With no report to lean on, OLLA as shipped would be stuck within its clamp. Here it starts in the
middle of the ladder and may reach both ends, which makes it a stronger baseline.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from linkpilot.api.columns import Floats, Ints
from linkpilot.policies.jit import kernel
from linkpilot.sim_client.radio import STEEP_DB, logistic_scale_db

Records = NDArray[Any]
_CQI_STEP_DB = 2.0
_PAST_THE_LADDER_DB = 3.0  # the table may be this far off


class OllaRule(NamedTuple):
    target: float
    step_on_nack_db: float
    limit_db: float = 20.0
    stops_at_ends: bool = False  # no step outward on the fastest or the safest arm


def sionna_rule(target: float = 0.1) -> OllaRule:
    return OllaRule(target, 1.0)


def srsran_rule(target: float = 0.01, *, downlink: bool = True) -> OllaRule:
    """The downlink counts in CQI steps and the uplink in dB."""
    unit_db, limit = (_CQI_STEP_DB, 4) if downlink else (1.0, 5)
    return OllaRule(target, 0.001 * unit_db * (1 - target) / target, limit * unit_db, True)


class Ladder(NamedTuple):
    """The arms worth sending, from the safest to the fastest."""

    arms: Ints
    thresholds_db: Floats


def ladder_of(rates: ArrayLike, thresholds_db: ArrayLike, excluded: Sequence[int] = ()) -> Ladder:
    rate, threshold_db = np.asarray(rates, np.float64), np.asarray(thresholds_db, np.float64)
    order = np.lexsort((-rate, threshold_db))
    order = order[~np.isin(order, excluded)]
    arms = order[np.diff(np.maximum.accumulate(rate[order]), prepend=-np.inf) > 0]
    return Ladder(arms, threshold_db[arms])


_LINK = np.dtype(
    [
        ("report_db", np.float64),
        ("offset_db", np.float64),
        ("margin_db", np.float64),  # from an arm's threshold to where it loses the target
        ("step_on_ack_db", np.float64),
        ("step_on_nack_db", np.float64),
        ("limit_db", np.float64),
        ("blind_limit_db", np.float64),  # in force until the first report, then 0
        ("stops_at_ends", np.bool_),
    ],
    align=True,
)


def new_olla(rules: Sequence[OllaRule], ladder: Ladder) -> Records:
    """The state of one link per rule."""
    target, step_db, limit_db, stops_at_ends = np.array(rules, np.float64).T
    lowest_db, highest_db = ladder.thresholds_db[[0, -1]]
    state = np.zeros(len(rules), _LINK)
    state["report_db"] = (lowest_db + highest_db) / 2
    state["margin_db"] = logistic_scale_db(STEEP_DB) * np.log((1 - target) / target)
    state["step_on_ack_db"] = step_db * target / (1 - target)
    state["step_on_nack_db"] = step_db
    state["limit_db"] = limit_db
    state["blind_limit_db"] = (highest_db - lowest_db) / 2 + _PAST_THE_LADDER_DB
    state["stops_at_ends"] = stops_at_ends
    return state


@kernel
def olla_choose(state: Records, link: int, ladder: Ladder) -> int:
    own = state[link]
    usable_db = own["report_db"] + own["offset_db"] - own["margin_db"]
    rung = len(ladder.arms) - 1
    while rung > 0 and ladder.thresholds_db[rung] > usable_db:
        rung -= 1
    return int(ladder.arms[rung])


@kernel
def olla_observe(
    state: Records, link: int, ladder: Ladder, arm: int, acks: int, nacks: int
) -> None:
    own = state[link]
    if own["stops_at_ends"]:
        acks *= arm != ladder.arms[-1]
        nacks *= arm != ladder.arms[0]
    offset_db = own["offset_db"] + acks * own["step_on_ack_db"] - nacks * own["step_on_nack_db"]
    limit_db = max(own["limit_db"], own["blind_limit_db"])
    own["offset_db"] = min(max(offset_db, -limit_db), limit_db)


@kernel
def olla_measure(state: Records, link: int, report_db: float) -> None:
    """NaN means that there was no report."""
    if not np.isnan(report_db):
        own = state[link]
        if own["blind_limit_db"]:
            own["offset_db"] = own["blind_limit_db"] = 0.0
        own["report_db"] = report_db
