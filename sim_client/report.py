"""What a run comes to."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from linkpilot.sim_client.entrants import GOODPUT_TRACKER
from linkpilot.sim_client.episodes.latency import path_share
from linkpilot.sim_client.loop import ORACLE
from linkpilot.sim_client.objective import Objective
from linkpilot.sim_client.scenario import Scenario
from linkpilot.sim_client.scoring import gain
from linkpilot.sim_client.tally import Tally

OUTAGE_SLACK = 1.15  # a baseline further over the target than this is no fair reference


@dataclass(frozen=True, kw_only=True)
class RateResult:
    """Means per transmission."""

    name: str
    label: str
    goodput: float
    outage: float
    excess_outage: float
    regret: float  # the oracle's goodput less this one's
    gain: float | None  # in goodput, as a share of the reference baseline's


@dataclass(frozen=True, kw_only=True)
class RateObjectiveResult(RateResult):
    """Its regret and its gain are in the objective, and a gain is above 0 if it does better."""

    value: float  # the mean over links of each one's objective


@dataclass(frozen=True, kw_only=True)
class LatencyResult:
    name: str
    label: str
    latency: float
    cvar: float
    regret: float  # mean + CVaR of each packet's path, less that of the best path
    best_path_share: float
    path_shares: list[tuple[str, float]]  # by label


@dataclass(frozen=True, kw_only=True)
class LatencyObjectiveResult(LatencyResult):
    value: float  # the weighted sum of the mean and the CVaR


@dataclass(frozen=True, kw_only=True)
class Report:
    unit: str
    transmissions: int  # scored, for each contender
    max_outage: float | None
    reference: str | None  # the baseline that gains are measured against
    results: Sequence[RateResult | LatencyResult]  # the oracle is last
    measured: Sequence[str]
    modelled: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class ObjectiveReport(Report):
    """Its `max_outage` is what the baselines aimed at."""

    objective: Objective


def summarise(
    scenario: Scenario, policies: Sequence[str], tally: Tally, links: slice = slice(None)
) -> Report:
    labels = {
        each: "tracker, for goodput" if each == GOODPUT_TRACKER else each for each in policies
    }
    labels |= {each.name: each.label for each in scenario.baselines}
    labels[ORACLE] = "best path in hindsight" if scenario.is_latency else ORACLE
    means = {name: tally.means(name, links) for name in labels}
    objective = scenario.conditions.objective
    results: Sequence[RateResult | LatencyResult]
    if scenario.is_latency:
        max_outage = reference = None
        results = [_latency_result(name, labels[name], means[name], scenario) for name in labels]
    elif objective and tally.deliveries:
        max_outage = scenario.conditions.max_outage
        values = {name: tally.deliveries.value(name, links) for name in labels}
        baselines = [GOODPUT_TRACKER, *(each.name for each in scenario.baselines)]
        played = filter(values.__contains__, baselines)
        reference = max(played, key=lambda name: objective.sense * values[name], default=None)
        results = [
            _objective_result(name, labels[name], means[name], values, reference, objective.sense)
            for name in labels
        ]
    else:
        max_outage = scenario.conditions.max_outage
        reference = _reference(
            {each.name: means[each.name] for each in scenario.baselines}, max_outage
        )
        base = means[reference]["goodput"] if reference else 0
        results = [
            RateResult(
                name=name,
                label=labels[name],
                gain=own["goodput"] / base - 1 if base > 1e-9 else None,
                **own,
            )
            for name, own in means.items()
        ]
    report = Report(
        unit=scenario.unit,
        transmissions=tally.transmissions(links),
        max_outage=max_outage,
        reference=reference,
        results=results,
        measured=scenario.measured,
        modelled=scenario.modelled,
    )
    return ObjectiveReport(**vars(report), objective=objective) if objective else report


def goodput_shares(report: Report) -> list[tuple[RateResult, float]]:
    """Each contender, and its goodput as a share of the oracle's."""
    *results, oracle = (each for each in report.results if isinstance(each, RateResult))
    return [(each, each.goodput / oracle.goodput) for each in results]


def _objective_result(
    name: str,
    label: str,
    means: dict[str, float],
    values: dict[str, float],
    reference: str | None,
    sense: int,
) -> RateObjectiveResult:
    value = values[name]
    gained = float(gain(sense, value, values[reference])) if reference else math.nan
    return RateObjectiveResult(
        name=name,
        label=label,
        value=value,
        gain=None if math.isnan(gained) else gained,
        **means | {"regret": sense * (values[ORACLE] - value)},
    )


def _latency_result(
    name: str, label: str, means: dict[str, float], scenario: Scenario
) -> LatencyResult:
    shares = [(each, means.pop(path_share(path))) for path, each in enumerate(scenario.arms.labels)]
    result = LatencyResult(name=name, label=label, path_shares=shares, **means)
    if not scenario.conditions.objective:
        return result
    risk = scenario.conditions.latency_risk
    value = risk.mean_weight * result.latency + risk.cvar_weight * result.cvar
    return LatencyObjectiveResult(**vars(result), value=value)


def _reference(baselines: dict[str, dict[str, float]], max_outage: float) -> str | None:
    """The baseline with the most goodput among those that keep the target, or else among all."""

    def merit(name: str) -> tuple[bool, float]:
        means = baselines[name]
        return means["excess_outage"] <= OUTAGE_SLACK * max_outage, means["goodput"]

    return max(baselines, key=merit, default=None)
