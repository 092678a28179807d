"""Profiles by name, each with what the hot path needs of it worked out once."""

import math
import secrets
from collections.abc import Sequence
from dataclasses import fields

import numpy as np
from numpy.typing import NDArray

from linkpilot.api.errors import ConflictError, InvalidError, NotFoundError, suggestion
from linkpilot.api.expansion import expand
from linkpilot.api.limits import check_limit, check_name
from linkpilot.api.presets import PRESET_NAMES
from linkpilot.api.profile import Profile
from linkpilot.api.safest import safest_first
from linkpilot.policies.interface import Problem
from linkpilot.policies.registry import POLICIES, build_policy
from linkpilot.service.screening import REASONS, RULES, Verdict
from linkpilot.service.slices import Costs

# What can change while links keep their learning.
_ADJUSTABLE = {
    "max_outage",
    "objective_parameter",
    "mean_weight",
    "cvar_weight",
    "cvar_level",
    "learn_from_retransmissions",
    "dtx_is_nack",
    "seed",
}


class Setup:
    """An expanded profile, ready to run."""

    def __init__(self, profile: Profile) -> None:
        name = str(profile.policy)
        if name not in POLICIES:
            raise InvalidError(f"unknown policy {name[:100]!r}{suggestion(name, POLICIES)}")
        problem = _problem(profile)
        try:
            self.policy = build_policy(name, problem)
        except ValueError as error:
            raise InvalidError(f"profile {profile.name!r}: {error}") from None
        self.profile = profile
        self.seed = np.uint64(secrets.randbits(64) if profile.seed is None else profile.seed)
        self.arm_rates = np.tile(problem.rates, profile.beams)
        self.recent_window = 100 / problem.max_outage
        edges_db = profile.cqi_edges_db
        self.cqi_bounds_db = np.array([-math.inf, *edges_db, math.inf] if edges_db else [])
        self.safest_first = safest_first(profile)
        self.rules = _rules(profile)
        self.blocked_by_default = self.blocked_except(None)
        self.costs = Costs.of(self.policy)

    def blocked_except(self, allowed: Sequence[int] | None) -> NDArray[np.uint64]:
        profile = self.profile
        blocked = np.full(profile.arm_count, allowed is not None)
        if allowed is not None:
            if not all(0 <= arm < profile.arm_count for arm in allowed):
                raise InvalidError(f"allowed arms must lie between 0 and {profile.arm_count - 1}")
            blocked[list(allowed)] = False
        blocked.reshape(profile.beams, -1)[:, list(profile.excluded_arms)] = True
        if blocked.all():
            raise InvalidError("a link needs at least one allowed arm that is not excluded")
        whole_words = np.pad(blocked, (0, -len(blocked) % 64))
        return np.packbits(whole_words, bitorder="little").view(np.uint64)

    def reason(self, verdict: Verdict) -> str:
        profile = self.profile
        return REASONS[verdict].format(
            last_arm=profile.arm_count - 1,
            last_beam=profile.beams - 1,
            loss_floor=profile.loss_floor,
            cqi_range=f"cqi must be a whole number from 0 to {len(profile.cqi_edges_db)}"
            if profile.cqi_edges_db
            else "the profile has no CQI table; send snr_db",
        )


class Catalog:
    def __init__(self, max_profiles: int) -> None:
        self.setups: dict[str, Setup] = {}
        self._max_profiles = max_profiles

    def find(self, name: str) -> Setup:
        """A profile that was put, or else the preset of that name, which is not added here."""
        check_name("the profile's name", name)
        if name in self.setups:
            return self.setups[name]
        if name in PRESET_NAMES:
            return Setup(expand(Profile(name=name, preset=name)))
        hint = suggestion(name, [*self.setups, *PRESET_NAMES], "`linkpilot profiles` or `presets`")
        raise NotFoundError(f"no profile or preset is named {name!r}{hint}")

    def prepare(self, profile: Profile) -> Setup:
        """What putting this profile would install. Raises if that would be refused."""
        profile = expand(profile)
        current = self.setups.get(profile.name)
        if current is None:
            self.check_room()
            return Setup(profile)
        changed = [key for key, old in vars(current.profile).items() if old != vars(profile)[key]]
        if fixed := [key for key in changed if key not in _ADJUSTABLE]:
            raise ConflictError(
                f"profile {profile.name!r} exists with other {', '.join(fixed)}; "
                "delete it first, or use another name"
            )
        return Setup(profile) if changed else current

    def check_room(self) -> None:
        check_limit("profiles (max_profiles)", len(self.setups) + 1, self._max_profiles)


def _problem(profile: Profile) -> Problem:
    values = {field.name: getattr(profile, field.name) for field in fields(Problem)}
    values |= {
        "rates": np.array(profile.rates or [1.0] * len(profile.labels)),
        "thresholds_db": np.array(profile.thresholds_db) if profile.thresholds_db else None,
        "groups": np.array(profile.groups, np.int64) if profile.groups else None,
        "neighbours": np.array(profile.neighbours, np.int64).reshape(-1, 2),
    }
    return Problem(**{name: value for name, value in values.items() if value is not None})


def _rules(profile: Profile) -> NDArray[np.void]:
    floor = -math.inf if profile.loss_floor is None else profile.loss_floor
    row = (
        profile.arm_count,
        profile.beams,
        floor if profile.loss == "reported" else math.nan,
        profile.learn_from_retransmissions,
        profile.dtx_is_nack,
    )
    return np.array([row], RULES)
