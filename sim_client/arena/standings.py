"""From results per case to standings, with confidence intervals over the seeds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import t as student

from linkpilot.sim_client.arena.peers import BEST_SHIPPED, TUNED_OLLA

GROUP = ["suite", "traffic", "target"]
CASE = ["channel", "reports"]
FIGURES = ["goodput", "outage", "oracle"]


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
    loss: Estimate  # 1 − goodput / the oracle's, averaged over cases
    ratio: Estimate  # the baseline's loss over this one's
    over_tuned: Estimate  # goodput over the tuned rival's, less 1
    worst_over_tuned: float  # in the worst case, averaged over seeds
    worst_outage: float  # over the target, in the worst case, averaged over seeds
    worst_run_outage: float  # in the worst single run

    @property
    def title(self) -> str:
        return f"{self.suite} channels, {self.traffic}, {100 * self.target:g}% outage"


def results_table(rows: Sequence[tuple[object, ...]]) -> pd.DataFrame:
    """One row per run and contestant: GROUP, CASE, the seed, the contestant and FIGURES."""
    return pd.DataFrame(rows, columns=[*GROUP, *CASE, "seed", "contestant", *FIGURES])


def standings(
    results: pd.DataFrame, baseline: str = BEST_SHIPPED, rival: str = TUNED_OLLA
) -> list[Standing]:
    return [
        standing
        for _, group in results.groupby(GROUP, sort=False)
        for standing in _standings_of_group(group, baseline, rival)
    ]


def _standings_of_group(group: pd.DataFrame, baseline: str, rival: str) -> list[Standing]:
    suite, traffic, target = group.iloc[0][GROUP]
    wide = group.pivot(index=[*CASE, "seed"], columns="contestant", values=FIGURES)
    loss = (1 - wide["goodput"] / wide["oracle"]).groupby("seed").mean()
    found = []
    for name in group["contestant"].unique():
        over_tuned = wide["goodput", name] / wide["goodput", rival] - 1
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
                over_tuned=estimate(over_tuned.groupby("seed").mean()),
                worst_over_tuned=over_tuned.groupby(CASE).mean().min(),
                worst_outage=outage.groupby(CASE).mean().max(),
                worst_run_outage=outage.max(),
            )
        )
    return found


def estimate(by_seed: "pd.Series[float]") -> Estimate:
    spread = student.ppf(0.975, len(by_seed) - 1) * by_seed.std() / np.sqrt(len(by_seed))
    return Estimate(float(by_seed.mean()), float(spread))
