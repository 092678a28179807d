"""Everything about a run except who competes in it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from linkpilot.api import InvalidError, Profile
from linkpilot.policies.mean_cvar import MeanCvar
from linkpilot.sim_client.contenders import Contender
from linkpilot.sim_client.entrants import USUAL_MAX_OUTAGE, serving_policies
from linkpilot.sim_client.episodes.base import Episode
from linkpilot.sim_client.episodes.rates import Rules
from linkpilot.sim_client.objective import Objective, filled_for_run

CVAR_LEVEL = 0.95
_EPISODE_VALUES = 10_000_000  # this bounds a run's memory
_OWN_VALUES = 4  # luck, the oracle and so on, which an episode keeps for each slot and link
_MAX_DELAY_SLOTS = 1_000


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """What the user can set about the radio and its feedback."""

    objective: Objective | None = None  # None is goodput, or for latency mean + CVaR
    max_outage: float = USUAL_MAX_OUTAGE  # with an objective, only baselines aim at it
    delay_s: float = 0.003  # from a transmission to when its result can be used
    feedback_loss: float = 0.0  # the share of results that never come back
    report_period_s: float = 0.01  # 0 for no reports
    olla_step_db: float | None = None  # on a NACK, for one more baseline
    seed: int = 0

    def __post_init__(self) -> None:
        check_between("--max-outage", self.max_outage, 1e-6, 0.99)
        check_between("--delay", self.delay_s, 0, 3600)
        check_between("--feedback-loss", self.feedback_loss, 0, 1)
        check_between("--report-period", self.report_period_s, 0, 3600)
        if self.olla_step_db is not None:
            check_between("--olla-step", self.olla_step_db, 1e-4, 20)
        check_between("--seed", self.seed, 0, 1e18)

    def for_arms(self, arms: Profile) -> "Conditions":
        return replace(self, objective=filled_for_run(self.objective, arms))

    @property
    def latency_risk(self) -> MeanCvar:
        return self.objective.risk if self.objective else MeanCvar(level=CVAR_LEVEL)

    def rules(self, slot_s: float) -> Rules:
        """Durations become whole slots, and a result is never known within its own slot."""
        delay_slots = max(whole_slots(self.delay_s, slot_s), 1)
        if delay_slots > _MAX_DELAY_SLOTS:
            raise InvalidError(f"--delay is {delay_slots:,} slots; at most {_MAX_DELAY_SLOTS:,}")
        report_slots = whole_slots(self.report_period_s, slot_s)
        return Rules(
            objective=self.objective,
            max_outage=self.max_outage,
            delay_slots=delay_slots,
            report_slots=report_slots,
        )


@dataclass(frozen=True, kw_only=True)
class Scenario:
    arms: Profile  # a profile that names only its arms
    unit: str  # of goodput, or of latency
    conditions: Conditions
    slot_s: float
    slots: int | None  # on the run's time line; None is without end
    links: int
    links_are_segments: bool = False  # parts of one link's time line, played side by side
    steps: int | None  # slots to play, which is fewer than `slots` when links are segments
    episodes: Iterator[Episode]
    baselines: list[Contender]
    measured: list[str] = field(default_factory=list)  # sentences for the report
    modelled: list[str] = field(default_factory=list)

    @property
    def is_latency(self) -> bool:
        return not (self.arms.preset or self.arms.rates)

    @property
    def policies(self) -> tuple[str, ...]:
        """Those that can serve these arms and the objective."""
        return serving_policies(self.arms, self.conditions.objective)


def link_slots_that_fit(values_per_slot: int) -> int:
    """The slots × links of an episode whose channel has this many beams, rates or paths."""
    return _EPISODE_VALUES // (values_per_slot + _OWN_VALUES)


def whole_slots(duration_s: float, slot_s: float) -> int:
    """Rounded up, but not for the sake of a floating-point error."""
    return math.ceil(round(duration_s / slot_s, 6))


def check_between(option: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InvalidError(f"{option} must be from {low:g} to {high:g}, not {value:g}")


def rate_unit(preset: str) -> str:
    return "Mbit/s" if preset.startswith("802.11") else "bit/RE"
