"""What an objective remembers of a link, and the table of arms that it shares with an estimator."""

from typing import Any

import numpy as np

from linkpilot.policies.interface import Problem, Records
from linkpilot.policies.jit import inlined

Row = Any
"""One record of a structured array, by reference."""

MEMORY = 4000.0  # transmissions, over which a link's distribution is judged
_FORGOTTEN = 1e-6

# Row i is about the i-th arm in the table, and about the i-th candidate for the VaR. The counts
# in the last row, which has no arm, are of decisions and of the ACKs that were forecast for them.
HISTORY = np.dtype(
    [
        ("sent", np.float32),  # recent transmissions; an aggregate is one
        ("acked", np.float32),
        ("value", np.float32),  # the sum of what recent decisions could have had with this VaR
        ("key", np.uint32),  # of the settings that `value` was summed under
    ]
)

# The table also has each arm's `rate`, and `by_rate`: its rows from the fastest down.
# These fields are working space, for one link at a time.
WORTH_FIELDS = [
    ("chance", np.float64),  # of an ACK, from the estimator; 0 on an arm that is not allowed
    ("calibrated", np.float64),  # the chance that the objective goes by
    ("worth", np.float64),  # of an ACK, from the objective
    ("planned", np.float64),  # the weight of its transmissions in the schedule so far
    ("planned_acks", np.float64),  # and of the ACKs that are expected of them
    ("by_chance", np.int64),  # the rows that no faster one matches, from the least reliable up
]


def new_history(problem: Problem, links: int) -> Records:
    """HISTORY[link, row]. Goodput needs none."""
    rows = 0 if problem.objective == "goodput" else len(problem.rates) + 1
    return np.zeros((links, rows), HISTORY)


@inlined
def kept_after(transmissions: float) -> float:
    return MEMORY / (MEMORY + transmissions)


@inlined
def note_outcome(history: Records, arm: int, sent: float, lost: float) -> None:
    """The share `lost` of these transmissions failed."""
    history[arm].sent += sent
    history[arm].acked += sent * (1 - lost)
    kept = kept_after(sent)
    for row in history:
        # Left to fade for ever, counts would become subnormal, which is slow.
        row.sent = row.sent * kept if row.sent > _FORGOTTEN else 0.0
        row.acked = row.acked * kept if row.acked > _FORGOTTEN else 0.0
