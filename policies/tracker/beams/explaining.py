"""One link with many beams, as the tracker sees it."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from linkpilot.policies.interface import Explanation, Floats, Ints, Records
from linkpilot.policies.tracker.beams.state import BeamState, Shared

_BOUNDS = (0.025, 0.975)


def explain_beams(
    state: BeamState, shared: Shared, serving: Explanation, next_arms: Ints
) -> Explanation:
    """Widen the serving beam's explanation to all beams. `state` holds one link."""
    search, beams, tuning = state.searches[0], state.beams[0], shared.beam_tuning[0]
    belief, snr_db = beams["belief"].astype(np.float64), tuning["snr_db"].astype(np.float64)
    success = expit((snr_db[:, None] - serving.arm_details["threshold_db"]) / tuning["curve_db"])
    success[0] = 0
    estimates = np.minimum(belief @ success, 1)
    low_bin, high_bin = ((belief.cumsum(axis=1) >= share).argmax(axis=1) for share in _BOUNDS)

    def with_serving(columns: Floats, own: Floats) -> Floats:
        columns[search["serving"]] = own
        return columns.ravel()

    def on_each_arm(by_beam: Floats) -> Floats:
        return np.repeat(by_beam, success.shape[1])

    return replace(
        serving,
        counts=with_serving(_latest_counts(beams, success.shape[1]), serving.counts),
        lower=with_serving(np.minimum(success[low_bin], estimates), serving.lower),
        upper=with_serving(np.maximum(success[high_bin], estimates), serving.upper),
        estimates=with_serving(estimates, serving.estimates),
        mixture=np.bincount(next_arms, minlength=estimates.size) / len(next_arms),
        details=serving.details
        | {
            "serving_beam": float(search["serving"]),
            "beam_switches": float(search["switches"]),
            "best_path_db": float(search["best_db"]),
        },
        arm_details={name: np.tile(each, len(beams)) for name, each in serving.arm_details.items()}
        | {"beam_snr_db": on_each_arm(belief @ snr_db)},
        notes=tuple(f"on every beam, {note}" for note in serving.notes),
    )


def _latest_counts(beams: Records, rates: int) -> Floats:
    """A resting beam remembers only the outcomes of the rate that it last tried."""
    counts = np.zeros((len(beams), rates))
    counts[np.arange(len(beams)), beams["tried_rate"]] = beams["tried"]
    return counts
