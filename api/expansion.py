"""Check a profile and fill in its defaults."""

import math
from dataclasses import replace
from itertools import pairwise
from typing import Any

from linkpilot.api.errors import InvalidError, suggestion
from linkpilot.api.limits import MAX_ARMS, MAX_BEAMS, MAX_LOSS, MAX_SNR_DB, check_limit, check_name
from linkpilot.api.mappings import from_mapping
from linkpilot.api.presets import get_preset
from linkpilot.api.profile import Profile

# Distortion -> its parameter's default, and the open interval that it lies in.
_DISTORTIONS = {
    "upper-tail": (0.1, 0.0, 1.0),
    "lower-tail": (0.2, 0.0, 1.0),
    "power": (0.5, 0.0, 1.0),
    "dual-power": (2.0, 1.0, 1000.0),
    "quadratic": (0.5, 0.0, math.nextafter(1.0, 2.0)),
}
OBJECTIVES = ("goodput", "mean-cvar", "mean", *_DISTORTIONS)
_LOSSES = ("reported", "shortfall", "delivery-time")
_RISK_FIELDS = ("loss", "mean_weight", "cvar_weight", "cvar_level")
_LOSS_CLASS_FIELDS = ("loss_floor", "moment_bound", "moment_epsilon")
_PUBLISHED_FIELDS = ("horizon", "grid_step", "forced_exploration")


def typed(profile: Profile) -> Profile:
    """The same profile with plain tuples and numbers, whatever sequences it was given."""
    if not isinstance(profile, Profile):
        raise InvalidError(f"expected a Profile, not {type(profile).__name__}")
    check_name("the profile's name", profile.name)
    plain = from_mapping(Profile, vars(profile), f"profile {profile.name!r}")
    return Profile(**{name: _frozen(value) for name, value in vars(plain).items()})


def expand(profile: Profile) -> Profile:
    """A complete profile that needs no preset. Expanding it again changes nothing."""
    profile = typed(profile)
    try:
        _require(profile.name != "", "it needs a name")
        _require(profile.seed is None or 0 <= profile.seed < 2**64, "seed must be 0 to 2**64 - 1")
        return _with_objective_fields(_with_policy(_with_beams(_with_arms(_with_preset(profile)))))
    except InvalidError as error:
        raise InvalidError(f"profile {profile.name!r}: {error}") from None


def _with_preset(profile: Profile) -> Profile:
    if profile.preset is None:
        return profile
    preset = get_preset(profile.preset)
    _require(profile.rates in ((), preset.rates), "give a preset or rates, not both")
    filled = {name: getattr(profile, name) or value for name, value in vars(preset).items()}
    filled["excluded_arms"] = (*preset.excluded_arms, *profile.excluded_arms)
    return replace(profile, **filled)


def _with_arms(profile: Profile) -> Profile:
    count = len(profile.rates) or len(profile.labels)
    _require(count > 0, "it needs arms: a preset, rates or labels")
    check_limit("arms", count, MAX_ARMS)
    for name in ("labels", "thresholds_db", "groups"):
        given = len(getattr(profile, name))
        _require(given in (0, count), f"it has {count} arms but {given} {name}")
    for label in profile.labels:
        check_name("a label", label)
    for rate in profile.rates:
        _require_between("each rate", rate, 1e-12, 1e15)
    for snr_db in (*profile.thresholds_db, *profile.cqi_edges_db):
        _require_between("each threshold and CQI edge", snr_db, -MAX_SNR_DB, MAX_SNR_DB)
    check_limit("cqi_edges_db", len(profile.cqi_edges_db), 255)
    _require(all(a < b for a, b in pairwise(profile.cqi_edges_db)), "cqi_edges_db must rise")
    _require(bool(profile.rates) or not profile.thresholds_db, "thresholds_db need rates")
    for name in ("groups", "excluded_arms"):
        in_range = all(0 <= each < count for each in getattr(profile, name))
        _require(in_range, f"{name} must lie between 0 and {count - 1}")
    excluded = tuple(sorted(set(profile.excluded_arms)))
    _require(len(excluded) < count, "excluded_arms leaves no arm")
    labels = profile.labels or tuple(f"{rate:g}" for rate in profile.rates)
    return replace(profile, labels=labels, excluded_arms=excluded)


def _with_beams(profile: Profile) -> Profile:
    _require(profile.beams >= 1, "beams must be at least 1")
    check_limit("beams", profile.beams, MAX_BEAMS)
    check_limit("arms (beams × rates)", profile.arm_count, MAX_ARMS)
    if profile.neighbours is None:
        return replace(profile, neighbours=tuple(pairwise(range(profile.beams))))
    check_limit("pairs of neighbours", len(profile.neighbours), 16 * MAX_BEAMS)
    for pair in profile.neighbours:
        _require(
            len(pair) == len(set(pair)) == 2 and all(0 <= beam < profile.beams for beam in pair),
            f"neighbours are pairs of different beams below {profile.beams}, not {pair[:3]}",
        )
    pairs = {tuple(sorted(pair)) for pair in profile.neighbours}
    return replace(profile, neighbours=tuple(sorted(pairs)))


def _with_policy(profile: Profile) -> Profile:
    """Fill the objective and the policy, each from the other and from the fields given."""
    objective = _default_objective(profile) if profile.objective is None else profile.objective
    if objective not in OBJECTIVES:
        raise InvalidError(f"unknown objective {objective!r}{suggestion(objective, OBJECTIVES)}")
    policy = _default_policy(profile, objective) if profile.policy is None else profile.policy
    serves = {
        "param-ucb-m": objective != "mean-cvar",
        "ra-klinf-lcb": objective == "mean-cvar",
        "tracker": True,
    }
    able = " or ".join(name for name in serves if serves[name])
    _require(
        serves.get(policy, True), f"{policy} does not serve the {objective} objective; use {able}"
    )
    takes_labels = objective == "mean-cvar" and policy != "tracker"
    _require(bool(profile.rates) or takes_labels, f"{policy} needs rates, not labels alone")
    _require(
        bool(profile.thresholds_db) or policy != "tracker",
        "tracker needs error curves: a preset, or thresholds_db",
    )
    return replace(profile, objective=objective, policy=policy)


def _default_objective(profile: Profile) -> str:
    risk_aware = not profile.rates or _given(profile, *_RISK_FIELDS, *_LOSS_CLASS_FIELDS)
    if profile.policy == "ra-klinf-lcb" or (profile.policy in (None, "tracker") and risk_aware):
        return "mean-cvar"
    if profile.horizon is not None and profile.max_outage is None:
        return "upper-tail"
    return "goodput"


def _default_policy(profile: Profile, objective: str) -> str:
    if objective == "mean-cvar":
        return "ra-klinf-lcb"
    if objective == "goodput" and profile.thresholds_db and profile.horizon is None:
        return "tracker"
    return "param-ucb-m"


def _with_objective_fields(profile: Profile) -> Profile:
    objective = f"the {profile.objective} objective"
    if profile.objective != "goodput":
        _refuse(profile, f"{objective}, which caps nothing", "max_outage")
    if profile.objective not in _DISTORTIONS:
        _refuse(profile, objective, "objective_parameter")
    if profile.policy != "param-ucb-m":
        _refuse(profile, str(profile.policy), *_PUBLISHED_FIELDS)
    if profile.objective == "mean-cvar":
        return _with_loss_class(_with_risk(profile))
    _refuse(profile, objective, *_RISK_FIELDS, *_LOSS_CLASS_FIELDS)
    if profile.objective == "goodput":
        profile = _filled(profile, "max_outage", 0.1, 1e-7, 1.0)
    elif profile.objective in _DISTORTIONS:
        profile = _filled(profile, "objective_parameter", *_DISTORTIONS[profile.objective])
    return _with_horizon(profile)


def _with_horizon(profile: Profile) -> Profile:
    if profile.horizon is None:
        _refuse(profile, "a profile with no horizon", *_PUBLISHED_FIELDS)
        return profile
    _require(
        profile.objective != "goodput",
        "a horizon selects Param-UCB-M as published, which cannot keep max_outage",
    )
    _require_between("horizon", profile.horizon, 1, 2**53)
    if profile.grid_step is not None:
        _require_between("grid_step", profile.grid_step, 1e-6, 1.0)
    return _filled(profile, "forced_exploration", 0.9, 0.0, 4.0)


def _with_risk(profile: Profile) -> Profile:
    reported = not profile.rates or _given(profile, *_LOSS_CLASS_FIELDS)
    loss = profile.loss or ("reported" if reported else "shortfall")
    if loss not in _LOSSES:
        raise InvalidError(f"unknown loss {loss!r}{suggestion(loss, _LOSSES)}")
    _require(bool(profile.rates) or loss == "reported", f"the {loss} loss needs rates")
    _require(
        loss != "reported" or profile.policy != "tracker",
        "tracker does not serve the reported loss; use shortfall, delivery-time or ra-klinf-lcb",
    )
    weights = [1.0 if each is None else each for each in (profile.mean_weight, profile.cvar_weight)]
    _require(
        all(0 <= each <= 1e6 for each in weights) and any(weights),
        "mean_weight and cvar_weight must lie between 0 and 1e6, and not both be 0",
    )
    profile = replace(profile, loss=loss, mean_weight=weights[0], cvar_weight=weights[1])
    # A two-valued loss stops telling arms apart once NACKs pass 1 - level, so leave more room.
    return _filled(profile, "cvar_level", 0.8 if loss == "shortfall" else 0.95, 0.0, 1.0)


def _with_loss_class(profile: Profile) -> Profile:
    if profile.loss != "reported":
        _refuse(profile, f"the {profile.loss} loss", *_LOSS_CLASS_FIELDS)
        return profile
    if profile.moment_bound is None:
        _refuse(profile, "a profile with no moment_bound", "moment_epsilon")
        return _filled(profile, "loss_floor", 0.0, -MAX_LOSS, MAX_LOSS)
    _refuse(profile, "a profile with a moment_bound", "loss_floor")
    _require_between("moment_bound", profile.moment_bound, 0.0, MAX_LOSS)
    return _filled(profile, "moment_epsilon", 1.0, 0.01, 8.0)


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _given(profile: Profile, *names: str) -> list[str]:
    return [name for name in names if getattr(profile, name) is not None]


def _filled(profile: Profile, name: str, default: float, low: float, high: float) -> Profile:
    value: Any = default if getattr(profile, name) is None else getattr(profile, name)
    _require_between(name, value, low, high)
    return replace(profile, **{name: value})


def _refuse(profile: Profile, subject: str, *names: str) -> None:
    if given := _given(profile, *names):
        raise InvalidError(f"{given[0]} does not apply to {subject}")


def _require_between(name: str, value: float, low: float, high: float) -> None:
    _require(low < value < high, f"{name} must lie between {low:g} and {high:g}, not {value}")


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise InvalidError(message)
