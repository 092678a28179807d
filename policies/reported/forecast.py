"""What an arm's last loss says about its next one: an autoregression of log losses.

An arm's log loss is its long-run mean plus a deviation, which decays while the arm is not heard
from. The forecast counts as far as the link's successive deviations are correlated: not at all on
independent losses, which leaves the index as it is, and much where queues and handovers persist.
"""

import math

import numpy as np

from linkpilot.policies.always_on.state import Record
from linkpilot.policies.interface import Records
from linkpilot.policies.jit import borrowing
from linkpilot.policies.reported.sketch import nack_share

_DEVIATION_MEMORY, _CORRELATION_MEMORY = 100.0, 2000.0  # the link's losses
_PRIOR_LOSSES = 5.0  # in favour of a correlation of 1


@borrowing
def track(link: Record, arm: Record, loss: float) -> None:
    """Take in a reported loss above the floor."""
    arm["log_count"] = min(arm["log_count"] + 1, max(arm["count"], 1.0))
    log_loss = math.log(loss)
    arm["mean_log"] += (log_loss - arm["mean_log"]) / arm["log_count"]
    # Rounded as the mean is, so that a constant loss has no deviation.
    deviation = np.float32(log_loss) - arm["mean_log"]
    link["tracked"] = min(link["tracked"] + 1, _CORRELATION_MEMORY)
    link["covariance"] += (arm["deviation"] * deviation - link["covariance"]) / link["tracked"]
    link["variance"] += (deviation**2 - link["variance"]) / link["tracked"]
    arm["deviation"] = deviation
    link["undecayed"] += 1
    link["is_current"] = False


@borrowing
def decay_deviations(link: Record, arms: Records) -> None:
    kept, link["undecayed"] = math.exp(-link["undecayed"] / _DEVIATION_MEMORY), 0.0
    for arm in arms:
        # Flushed before it turns subnormal, which is slow.
        arm["deviation"] *= kept if abs(arm["deviation"]) > 1e-9 else 0.0


@borrowing
def forecast_weight(link: Record) -> float:
    if link["variance"] == 0:
        return 0.0
    correlation = min(link["covariance"] / link["variance"], 1.0)
    prior = _PRIOR_LOSSES / (_PRIOR_LOSSES + link["tracked"])
    return float(max(prior + (1 - prior) * correlation, 0.0))


@borrowing
def forecast_ratio(arm: Record, atoms: Records, settings: Record, nack_loss: float) -> float:
    """The objective if all packets that arrive meet the forecast loss, over the arm's estimate."""
    if arm["log_count"] == 0 or arm["estimate"] == 0:
        return 1.0
    loss = min(math.exp(arm["mean_log"] + arm["deviation"]), nack_loss)
    lost = nack_share(arm, atoms)
    mean = loss + lost * (nack_loss - loss)
    cvar = loss + min(lost / (1 - settings["level"]), 1.0) * (nack_loss - loss)
    return float(
        (settings["mean_weight"] * mean + settings["cvar_weight"] * cvar) / arm["estimate"]
    )
