"""What a run comes to."""

from collections.abc import Sequence
from dataclasses import dataclass

from linkpilot.sim_client.episodes.latency import path_share
from linkpilot.sim_client.loop import ORACLE
from linkpilot.sim_client.scenario import Scenario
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
class LatencyResult:
    name: str
    label: str
    latency: float
    cvar: float
    regret: float  # mean + CVaR of each packet's path, less that of the best path
    best_path_share: float
    path_shares: list[tuple[str, float]]  # by label


@dataclass(frozen=True, kw_only=True)
class Report:
    unit: str
    transmissions: int  # scored, for each contender
    max_outage: float | None
    reference: str | None  # the baseline that gains are measured against
    results: Sequence[RateResult | LatencyResult]  # the oracle is last
    measured: Sequence[str]
    modelled: Sequence[str]


def summarise(
    scenario: Scenario, policies: Sequence[str], tally: Tally, links: slice = slice(None)
) -> Report:
    labels = {policy: policy for policy in policies}
    labels |= {each.name: each.label for each in scenario.baselines}
    labels[ORACLE] = "best path in hindsight" if scenario.is_latency else ORACLE
    means = {name: tally.means(name, links) for name in labels}
    results: Sequence[RateResult | LatencyResult]
    if scenario.is_latency:
        max_outage = reference = None
        results = [_latency_result(name, labels[name], means[name], scenario) for name in labels]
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
    return Report(
        unit=scenario.unit,
        transmissions=tally.transmissions(links),
        max_outage=max_outage,
        reference=reference,
        results=results,
        measured=scenario.measured,
        modelled=scenario.modelled,
    )


def goodput_shares(report: Report) -> list[tuple[RateResult, float]]:
    """Each contender, and its goodput as a share of the oracle's."""
    *results, oracle = (each for each in report.results if isinstance(each, RateResult))
    return [(each, each.goodput / oracle.goodput) for each in results]


def _latency_result(
    name: str, label: str, means: dict[str, float], scenario: Scenario
) -> LatencyResult:
    shares = [(each, means.pop(path_share(path))) for path, each in enumerate(scenario.arms.labels)]
    return LatencyResult(name=name, label=label, path_shares=shares, **means)


def _reference(baselines: dict[str, dict[str, float]], max_outage: float) -> str | None:
    """The baseline with the most goodput among those that keep the target, or else among all."""

    def merit(name: str) -> tuple[bool, float]:
        means = baselines[name]
        return means["excess_outage"] <= OUTAGE_SLACK * max_outage, means["goodput"]

    return max(baselines, key=merit, default=None)
