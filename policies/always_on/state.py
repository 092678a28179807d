"""The state of a link that learns each arm's chance of an ACK."""

from typing import Any, NamedTuple

import numpy as np

from linkpilot.policies.interface import Records
from linkpilot.policies.outage import QUEUE_FIELDS

Record = Any
"""One element of a record array. Inside a kernel it is a reference, not a copy."""


ARM = np.dtype(
    [
        ("acks", np.float32),  # as remembered
        ("nacks", np.float32),
        ("upper", np.float32),  # bound on the chance of an ACK; NaN when out of date
        ("rise", np.float32),  # evidence, in nats, that this arm has become better
        ("total_acks", np.float32),  # since the last change of channel, never discounted
        ("total", np.float32),
        ("in_flight", np.uint16),  # recent decisions with no feedback yet
        ("unanswered", np.uint16),  # the same, of any age
    ],
    align=True,
)

LINK = np.dtype(
    [
        ("plan_key", np.uint64),  # the targets, hold and allowed arms that the plan was made for
        *QUEUE_FIELDS,
        ("staleness", np.float32),  # the plan is remade at 1
        ("fall", np.float32),  # evidence, in nats, that the channel has become worse
        ("remembered", np.float32),  # outcomes over all arms, when the bounds were last dropped
        ("unaged", np.float32),  # age since then
        ("regret", np.float32),  # reported so far, since the last change of channel
        ("total", np.float32),  # transmissions since the last change of channel
        ("uncounted", np.float32),  # those that `regret` does not cover yet
        ("debt", np.float32),  # NACKs beyond the target
        ("allowed_outage", np.float32),  # above max_outage while that is unreachable; else 0
        ("row_size", np.float32),  # the usual count in an outcome
        ("per_round", np.float32),  # transmissions that may follow the last decision
        ("in_round", np.float32),  # those heard of since
        ("steady", np.float32),  # age since anything surprising; memory lengthens with it
        ("unaged_rows", np.int32),
        ("since_probe", np.int32),  # decisions
        ("since_expiry", np.int16),
        ("probed_arm", np.int16),
        ("held_arm", np.int16),  # the last outcome's, if advised and still so; else -1
        ("former_arm", np.int16),  # held until the last decision, so its outcomes are in flight
        ("fallback", np.int16),
        ("anchor", np.int16),  # the lowest allowed rate beside the best arm
        ("leader", np.int16),  # the arm with the most estimated goodput
        ("parts", np.int16),  # how many of the link's PART rows are in use
        ("probing", np.bool_),  # the last probe has not been answered
    ],
    align=True,
)

PART = np.dtype(
    [
        ("share", np.float32),
        ("credit", np.float32),  # how far this part is behind its share, in decisions
        ("arm", np.int16),
        ("exploring", np.bool_),
    ],
    align=True,
)

SETTINGS = np.dtype(
    [
        ("key", np.uint64),  # a digest of the rest
        ("half_life", np.float64),  # outcomes
        ("probe_gap", np.int64),  # decisions
        ("deep_debt", np.float64),  # NACKs, at which the target has tightened to nothing
        ("kind", np.int64),  # which objective; each policy numbers its own
        ("parameter", np.float64),  # max_outage, a distortion's parameter, or the CVaR level
        ("mean_weight", np.float64),
        ("cvar_weight", np.float64),
    ],
    align=True,
)


class State(NamedTuple):
    links: Records  # LINK[link]
    arms: Records  # ARM[link, arm]
    plans: Records  # PART[link, part]: the mixture being played
