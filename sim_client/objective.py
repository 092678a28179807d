"""An objective other than goodput, which a run's policies serve and its report scores by."""

import re
from dataclasses import asdict, dataclass, fields, replace

from linkpilot.api import InvalidError, Profile
from linkpilot.api.expansion import expand
from linkpilot.policies.mean_cvar import MeanCvar

_FIELD_IN_MESSAGE = re.compile(
    r"objective_parameter|max_outage|cvar_level|mean_weight|cvar_weight|^loss\b"
)


@dataclass(frozen=True, kw_only=True)
class Objective:
    """These fields of a Profile. Only an objective that `filled` has returned can be scored by."""

    objective: str | None = None
    objective_parameter: float | None = None
    loss: str | None = None
    cvar_level: float | None = None
    mean_weight: float | None = None
    cvar_weight: float | None = None

    def filled(self, arms: Profile, max_outage: float | None = None) -> "Objective | None":
        """Checked, and with the defaults that a server gives it on these arms. None is goodput."""
        try:
            profile = expand(replace(self.applied_to(arms), max_outage=max_outage))
        except InvalidError as error:
            raise InvalidError(_in_terms_of_options(str(error), arms.name)) from None
        if profile.objective == "goodput":
            return None
        return Objective(**{each.name: getattr(profile, each.name) for each in fields(self)})

    def applied_to(self, arms: Profile) -> Profile:
        given = {name: value for name, value in asdict(self).items() if value is not None}
        return replace(arms, **given)

    @property
    def sense(self) -> int:
        """1 for a preference, of which more is better, and −1 for a loss."""
        return -1 if self.loss else 1

    @property
    def risk(self) -> MeanCvar:
        """Of the mean-cvar objective."""
        return MeanCvar(
            mean_weight=self.mean_weight or 0.0,
            cvar_weight=self.cvar_weight or 0.0,
            level=self.cvar_level or 0.0,
        )

    def unit(self, rate_unit: str) -> str:
        """Delivery time is in attempts over a rate."""
        return f"1/({rate_unit})" if self.loss == "delivery-time" else rate_unit

    def __str__(self) -> str:
        if self.loss:
            terms = f"{self.mean_weight:g} × mean + {self.cvar_weight:g} × CVaR"
            return f"{terms} at {self.cvar_level:g} of the {self.loss} loss"
        parameter = f" at {self.objective_parameter:g}" if self.objective_parameter else ""
        return f"the {self.objective} preference{parameter}"


def filled_for_run(objective: Objective | None, arms: Profile) -> Objective | None:
    """As `Objective.filled`, for a run that reports ACKs if its arms are rates, or else latency."""
    if objective is None:
        return None
    has_rates = bool(arms.preset or arms.rates)
    if not has_rates and objective.objective not in (None, "mean-cvar"):
        raise InvalidError(
            f"--objective {objective.objective} needs rates; latency takes mean-cvar"
        )
    filled = objective.filled(arms)
    if has_rates and objective.loss == "reported":
        raise InvalidError(
            "--loss reported needs latencies; with ACKs give shortfall or delivery-time"
        )
    return filled


def _in_terms_of_options(message: str, profile_name: str) -> str:
    cause = message.removeprefix(f"profile {profile_name!r}: ")
    return _FIELD_IN_MESSAGE.sub(lambda field: "--" + field[0].replace("_", "-"), cause)
