"""From results per case to standings, with confidence intervals over the seeds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import t as student

from linkpilot.sim_client.arena.peers import BEST_SHIPPED, TUNED_OLLA, Result
from linkpilot.sim_client.objective import Objective
from linkpilot.sim_client.scoring import gain

GROUP = ["suite", "traffic", "target"]
CASE = ["channel", "reports"]
FIGURES = ["goodput", "outage", "oracle"]
VALUES = ["value", "oracle_value"]  # of an objective other than goodput
NO_TARGET = 1.0  # such an objective caps nothing


@dataclass(frozen=True)
class Estimate:
    """A figure, and half the width of its 95% interval: NaN from a single seed."""

    value: float
    margin: float

    def __format__(self, spec: str) -> str:
        margin = "" if np.isnan(self.margin) else f" ±{self.margin:{spec.lstrip('+')}}"
        return f"{self.value:{spec}}{margin}"


@dataclass(frozen=True)
class Standing:
    """One contestant in one group of cases. A case is a channel, with or without reports."""

    suite: str
    traffic: str
    target: float
    contestant: str
    loss: (
        Estimate  # 1 − value / the oracle's, or for a loss 1 − the oracle's / value; mean of cases
    )
    ratio: Estimate  # the baseline's loss over this one's
    over_tuned: Estimate  # the gain over the tuned rival, as a share of its value
    worst_over_tuned: float  # in the worst case, averaged over seeds
    worst_outage: float  # over the target, in the worst case, averaged over seeds
    worst_run_outage: float  # in the worst single run

    @property
    def title(self) -> str:
        cap = "any" if self.target == NO_TARGET else f"{100 * self.target:g}%"
        return f"{self.suite} channels, {self.traffic}, {cap} outage"


def result_rows(
    run: tuple[object, ...], results: dict[str, Result], oracle: Result
) -> list[tuple[object, ...]]:
    """`run` is GROUP, CASE and the seed."""
    return [
        (*run, name, each.goodput, each.outage, oracle.goodput, abs(each.merit), abs(oracle.merit))
        for name, each in results.items()
    ]


def results_table(rows: Sequence[tuple[object, ...]], objective: Objective | None) -> pd.DataFrame:
    """One row per run and contestant, with FIGURES and, given an objective, VALUES."""
    table = pd.DataFrame(rows, columns=[*GROUP, *CASE, "seed", "contestant", *FIGURES, *VALUES])
    return table if objective else table.drop(columns=VALUES)


def standings(
    results: pd.DataFrame,
    baseline: str = BEST_SHIPPED,
    rival: str = TUNED_OLLA,
    objective: Objective | None = None,
) -> list[Standing]:
    if objective is None:
        results = results.assign(value=results["goodput"], oracle_value=results["oracle"])
    return [
        standing
        for _, group in results.groupby(GROUP, sort=False)
        for standing in _standings_of_group(group, baseline, rival, objective)
    ]


def _standings_of_group(
    group: pd.DataFrame, baseline: str, rival: str, objective: Objective | None
) -> list[Standing]:
    suite, traffic, target = group.iloc[0][GROUP]
    sense = objective.sense if objective else 1
    wide = group.pivot(index=[*CASE, "seed"], columns="contestant", values=["outage", *VALUES])
    less, more = (wide[each] for each in VALUES[::sense])
    # Where the oracle too is worth nothing, nothing is lost to it.
    loss = (1 - less / more).fillna(0).groupby("seed").mean()

    def gain_over_rival(name: str, by: list[str]) -> "pd.Series[float]":
        # A tail can be worth next to nothing in one run, so its values are averaged first.
        values = wide["value"].groupby(by).mean() if objective else wide["value"]
        gains = gain(sense, values[name].to_numpy(), values[rival].to_numpy())
        return pd.Series(gains, values.index).groupby(by).mean()

    found = []
    for name in group["contestant"].unique():
        outage = wide["outage", name] / target
        ratio = loss[baseline].mean() / loss[name].mean()
        # The delta method: a ratio of means varies as these residuals do.
        residuals = (loss[baseline] - ratio * loss[name]) / loss[name].mean()
        found.append(
            Standing(
                suite,
                traffic,
                target,
                name,
                loss=estimate(loss[name]),
                ratio=Estimate(ratio, estimate(residuals).margin),
                over_tuned=estimate(gain_over_rival(name, ["seed"])),
                worst_over_tuned=gain_over_rival(name, CASE).min(),
                worst_outage=outage.groupby(CASE).mean().max(),
                worst_run_outage=outage.max(),
            )
        )
    return found


def estimate(by_seed: "pd.Series[float]") -> Estimate:
    spread = student.ppf(0.975, len(by_seed) - 1) * by_seed.std() / np.sqrt(len(by_seed))
    return Estimate(float(by_seed.mean()), float(spread))
