"""The arms in order of threshold, and what a link has learnt of each that the table does not say.

A rung is an arm's place in that order. Each rung has an offset to its threshold and a health: the
share of expected ACKs that it delivers. Each group of rungs has an offset with a variance, because
how a width or a stream count fares at a given SNR is known only roughly.
"""

import numpy as np

from linkpilot.policies.interface import Problem, Records
from linkpilot.policies.jit import borrowing, inlined
from linkpilot.policies.mixtures import falling_rate_order
from linkpilot.policies.objectives.history import WORTH_FIELDS
from linkpilot.policies.tracker.bank import Surprise
from linkpilot.policies.tracker.lanes import Row
from linkpilot.policies.tracker.packing import MOST_SHORT, in_steps

RUNG = np.dtype(
    [
        ("rate", np.float64),
        ("threshold_db", np.float64),
        ("most_worth_below", np.float64),  # in its group, up to this rung
        ("most_worth_above", np.float64),  # and from this rung on
        ("arm", np.int64),
        ("group", np.int64),
        ("group_start", np.int64),
        ("group_end", np.int64),  # the next group's first rung
        ("rung_of_arm", np.int64),  # of the arm whose number is this row's
        ("by_rate", np.int64),  # the rungs from the fastest down
        ("sure_worth", np.float64),  # of an ACK that is certain, which beams are compared by
        *WORTH_FIELDS,
    ],
    align=True,
)
RUNG_STATE = np.dtype(
    [
        ("offset", np.int16),  # in OFFSET_STEP_DB
        ("due", np.int16),  # ACKs that the bank expected of late, in _ACK_STEP
        ("missing", np.int16),  # those of them that did not come
        ("tried", np.float32),  # recent transmissions; an aggregate is one
        ("acked", np.float32),
    ]
)
GROUP_STATE = np.dtype([("offset_db", np.float32), ("variance", np.float32)])

OFFSET_STEP_DB = 6 / MOST_SHORT

_MAX_GROUP_OFFSET_DB = 60.0
_LEAST_HEALTH = 0.02
_FORGOTTEN = 1e-6
_ACK_STEP = 1 / 50


def build_rungs(problem: Problem) -> Records:
    if problem.thresholds_db is None:
        raise ValueError("the tracker needs thresholds_db: the SNR at which each rate loses half")
    labels = np.zeros(len(problem.rates)) if problem.groups is None else problem.groups
    groups = np.unique(labels, return_inverse=True)[1]
    order = np.lexsort((-problem.rates, problem.thresholds_db, groups))
    rungs = np.zeros(len(order), RUNG)
    rungs["arm"], rungs["rung_of_arm"] = order, np.argsort(order)
    rungs["rate"], rungs["threshold_db"] = problem.rates[order], problem.thresholds_db[order]
    rungs["group"] = groups[order]
    rungs["group_start"] = np.searchsorted(rungs["group"], rungs["group"])
    rungs["group_end"] = np.searchsorted(rungs["group"], rungs["group"], side="right")
    rungs["by_rate"] = falling_rate_order(rungs["rate"])
    rungs["worth"] = rungs["sure_worth"] = rungs["rate"]
    bound_worths(rungs)
    return rungs


@borrowing
def bound_worths(rungs: Records) -> None:
    """Note the most that an ACK is worth on either side of each rung, which ends searches early."""
    below = above = 0.0
    for up in range(len(rungs)):
        down = len(rungs) - 1 - up
        below = max(rungs[up].worth, below if up > rungs[up].group_start else 0.0)
        above = max(rungs[down].worth, above if down < rungs[down].group_end - 1 else 0.0)
        rungs[up].most_worth_below, rungs[down].most_worth_above = below, above


@inlined
def health(own: Row, tuning: Row) -> float:
    return max(1 - _believed(own, tuning, own.missing), _LEAST_HEALTH)


@inlined
def surplus(own: Row, tuning: Row) -> float:
    """ACKs beyond those expected, as a share of them: the floor does not hit this rung in full."""
    return _believed(own, tuning, -own.missing)


@inlined
def _believed(own: Row, tuning: Row, steps: int) -> float:
    """As a share of the ACKs due. A small one is noise or the bank's to explain: play it down."""
    if steps <= 0:
        return 0.0
    acks, due = steps * _ACK_STEP, own.due * _ACK_STEP + tuning.health_prior
    doubt = tuning.health_doubt**2
    return float(acks**3 * (1 + doubt) / (due * (acks**2 + doubt * due**2)))


@inlined
def learn_rung(
    own: Row, tuning: Row, count: float, lost: float, chance: float, pull: float
) -> None:
    """`chance` is that of an ACK had the rung been healthy, and `pull` the surprise's gradient."""
    kept = tuning.health_memory / (tuning.health_memory + count)
    own.due = in_steps(own.due * kept + count * chance / _ACK_STEP)
    own.missing = in_steps(own.missing * kept + count * (chance - 1 + lost) / _ACK_STEP)
    own.offset = in_steps(own.offset - tuning.rung_gain * pull / OFFSET_STEP_DB)


@inlined
def learn_group(group: Row, surprise: Surprise) -> None:
    offset_db = group.offset_db - group.variance * surprise.gradient
    group.offset_db = min(max(offset_db, -_MAX_GROUP_OFFSET_DB), _MAX_GROUP_OFFSET_DB)
    group.variance *= min(max(1 + group.variance * surprise.curvature, 0.1), 2.0)


@inlined
def forget_rung(own: Row, tuning: Row, wear: float) -> None:
    kept = 1 / (1 + wear * tuning.health_decay)
    own.due, own.missing = (
        in_steps(np.trunc(own.due * kept)),
        in_steps(np.trunc(own.missing * kept)),
    )
    own.offset = in_steps(own.offset / (1 + wear * tuning.rung_decay))


@inlined
def forget_group(group: Row, tuning: Row, wear: float) -> None:
    kept = 1 / (1 + wear * tuning.group_decay)
    group.offset_db = group.offset_db * kept if abs(group.offset_db) > _FORGOTTEN else 0
    group.variance += (1 - kept * kept) * (tuning.group_variance - group.variance)
