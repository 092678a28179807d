"""An objective as the one record that kernels read."""

import zlib

import numpy as np

from linkpilot.policies.distortions import DUAL_POWER, KINDS, LOWER_TAIL, UPPER_TAIL
from linkpilot.policies.interface import Floats, Problem, Records

# Kinds beyond the distortions'.
SHORTFALL, DELIVERY_TIME = 100, 101
_LOSSES = {"shortfall": SHORTFALL, "delivery-time": DELIVERY_TIME}

_MOST_CANDIDATES = 64
_CHORD = 0.02
_CHORDS_PER_BEND = 4
_MOST_ATTEMPTS = 3  # at the lowest rate, that a VaR of delivery time may span

SETTINGS = np.dtype(
    [
        ("kind", np.int64),
        ("parameter", np.float64),  # a distortion's, or the CVaR's level
        ("chord", np.float64),  # a distortion's slope is taken over chances this far each way
        ("has_tail", np.bool_),  # it is mean + CVaR, of which lower-tail is the CVaR alone
        ("tail_share", np.float64),
        ("key", np.uint32),  # a digest of the next three
        ("mean_weight", np.float64),  # α₁ of α₁ + α₂ = 1
        ("cvar_weight", np.float64),  # α₂
        ("tail_weight", np.float64),  # β = α₂ / tail_share
        ("weight_sum", np.float64),  # as the profile gave them
        ("price", np.float64),  # what a rare NACK costs besides its own rate, in that rate
        ("top_rate", np.float64),
        ("candidate_count", np.int64),
        ("candidates", np.float64, (_MOST_CANDIDATES,)),  # for the VaR, each as a rate
    ],
    align=True,
)


def build_settings(problem: Problem) -> Records:
    """One SETTINGS record. That of goodput is all zero."""
    settings = np.zeros(1, SETTINGS)
    if problem.objective == "goodput":
        return settings
    if problem.objective in KINDS:
        kind, parameter = KINDS[problem.objective], problem.objective_parameter or 0.0
    elif problem.loss in _LOSSES:
        kind, parameter = _LOSSES[str(problem.loss)], problem.cvar_level
    else:
        raise ValueError(f"the {problem.loss} loss does not follow from ACK/NACK")
    settings["kind"], settings["parameter"] = kind, parameter
    settings["top_rate"] = problem.rates.max()
    if kind == LOWER_TAIL:
        _set_tail(settings, problem.rates, 0.0, 1.0, parameter)
    elif kind in _LOSSES.values():
        _set_tail(settings, problem.rates, problem.mean_weight, problem.cvar_weight, 1 - parameter)
    else:
        settings["chord"] = min(_CHORD, _narrowest_bend(kind, parameter) / _CHORDS_PER_BEND)
    return settings


def _narrowest_bend(kind: int, parameter: float) -> float:
    """The range of chances within which a distortion's slope changes most."""
    if kind == UPPER_TAIL:
        return max(min(parameter, 1 - parameter), 1e-9)
    return 1 / parameter if kind == DUAL_POWER else 1.0


def _set_tail(settings: Records, rates: Floats, mean: float, cvar: float, share: float) -> None:
    weights = np.array([mean, cvar, cvar / max(share, 1e-9)]) / (mean + cvar)
    settings["has_tail"], settings["key"] = True, zlib.crc32(weights.tobytes())
    settings["mean_weight"], settings["cvar_weight"], settings["tail_weight"] = weights
    settings["weight_sum"], settings["price"] = mean + cvar, weights[2] - weights[1]
    settings["tail_share"] = share
    levels = np.unique(rates)
    count = min(len(levels), _MOST_CANDIDATES - 1)
    # The first is for a link whose NACKs fill the tail whatever it sends, so that only the mean is
    # left to gain. With no weight on that, it should rather go on looking for a safer arm.
    lowest = 0.0 if mean > 0 else levels[0]
    if settings["kind"] == DELIVERY_TIME:
        lowest = levels[0] / _MOST_ATTEMPTS
    places = np.linspace(0, len(levels) - 1, count).round().astype(np.int64)
    settings["candidates"][0, : count + 1] = lowest, *levels[places]
    settings["candidate_count"] = count + 1
