"""The state of a link that learns each arm's distribution of losses. Losses are above the floor."""

from typing import NamedTuple

import numpy as np

from linkpilot.policies.interface import Records

ARM = np.dtype(
    [
        ("index", np.float64),  # the lower bound on the objective
        ("estimate", np.float64),
        ("total_cost", np.float64),  # Σ φ_z(loss) since the last change: pulls × the objective
        ("total", np.float64),  # pulls since then
        ("count", np.float32),  # as remembered
        ("value_at_risk", np.float32),  # smoothed
        ("staleness", np.float32),  # the index is solved again at 1
        ("rise", np.float32),  # evidence, in nats, that the losses have risen
        ("fall", np.float32),
        ("spike", np.float32),
        ("mean_log", np.float32),  # of the reported losses above the floor
        ("log_count", np.float32),  # how many of them that mean remembers
        ("deviation", np.float32),  # of the last log loss from that mean; it decays
        ("advised_at", np.uint32),  # on the link's clock
        ("unanswered", np.uint16),  # transmissions advised since the last outcome
        ("in_flight", np.uint16),  # recent decisions with no feedback yet
        ("size", np.uint8),  # atoms in use
        ("contradicts", np.bool_),  # the moment bound
        ("is_silent", np.bool_),  # it has timed out, and had no outcome since
        ("is_probed", np.bool_),  # it has been advised while silent
    ],
    align=True,
)

LINK = np.dtype(
    [
        ("plan_key", np.uint64),  # the targets, hold and allowed arms that `best` was chosen for
        ("settings_key", np.uint64),  # the targets that the indices were solved for
        ("outcomes", np.float64),
        ("epoch", np.float64),  # the n of the thresholds: outcomes, rounded up to a power of two
        ("regret", np.float64),  # reported so far, since the last change
        ("least_cost", np.float64),  # the best arm's objective, as `regret` has it
        ("uncounted", np.float32),  # outcomes that `regret` does not cover yet
        ("unaged", np.float32),
        ("ceiling", np.float32),  # the loss of a NACK; 0 until a loss above the floor is reported
        ("covariance", np.float32),  # of an arm's successive deviations
        ("variance", np.float32),  # of the deviations
        ("tracked", np.float32),  # losses that these two remember
        ("undecayed", np.float32),  # losses since the deviations last decayed
        ("longest_wait", np.float32),  # lately, for an outcome, in transmissions
        ("last_wait", np.float32),
        ("wait_jitter", np.float32),  # mean difference between successive waits
        ("clock", np.uint32),  # transmissions advised; it wraps
        ("until_probe", np.int32),  # transmissions
        ("since_expiry", np.int16),  # decisions
        ("best", np.int16),
        ("fallback", np.int16),
        ("is_current", np.bool_),  # `best` and `fallback` are
    ],
    align=True,
)

SETTINGS = np.dtype(
    [
        ("key", np.uint64),  # a digest of the rest
        ("mean_weight", np.float64),
        ("cvar_weight", np.float64),
        ("level", np.float64),
        ("floor", np.float64),
        ("power", np.float64),  # 1 + ε of a moment bound, or 0 without one
        ("unit", np.float64),  # the loss whose power is that bound, or 1
    ],
    align=True,
)


class State(NamedTuple):
    links: Records  # LINK[link]
    arms: Records  # ARM[link, arm]
    atoms: Records  # ATOM[link, arm, atom]
