"""A solution as a picture."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from linkpilot.policies.preference import best_goodput
from linkpilot.sim_client.solving import Solution


def plot_solution(found: Solution, path: Path) -> None:
    """Goodput against outage: each arm, and the most that a mixture gets within each outage."""
    outages, goodputs = 1 - found.success, found.rates * found.success
    limits = np.unique(np.append(outages, 1.0))
    frontier = [best_goodput(found.rates, found.success, limit).goodput for limit in limits]
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.plot(limits, frontier, color="#0072B2", label="most goodput within this outage")
    axes.plot(outages, goodputs, "o", color="0.55", markersize=4, label="one arm")
    for name, point, marker in (
        ("best single arm", found.best_arm, "s"),
        ("best mixture", found.mixture, "*"),
    ):
        axes.plot(
            point.outage, point.goodput, marker, markersize=11, mfc="none", mew=1.5, label=name
        )
    for arm in np.flatnonzero(found.mixture.shares + found.best_arm.shares > 0.005):
        axes.annotate(
            found.labels[arm],
            (outages[arm], goodputs[arm]),
            xytext=(8, -11),
            textcoords="offset points",
            fontsize="small",
            parse_math=False,
        )
    if found.objective == "goodput":
        axes.axvline(found.parameter or 0, color="0.3", linestyle=":", label="outage target")
    axes.set(xlabel="Outage", ylabel="Goodput", ylim=0)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=100)
