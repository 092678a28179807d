"""Pictures of the reproductions."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from linkpilot.sim_client.reproduce import first_paper, second_paper
from linkpilot.sim_client.reproduce.pulls import Curve

# Okabe and Ito's colours; the baselines are grey.
_GREY = "0.5"
_COLOURS = {
    **dict(zip(first_paper.PUBLISHED, ("#D55E00", "#E69F00"), strict=True)),
    first_paper.ALWAYS_ON: "#0072B2",
    second_paper.PUBLISHED: "#D55E00",
    second_paper.DEFAULT: "#0072B2",
}


def plot_first_paper(found: first_paper.FirstPaper, path: Path) -> None:
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    appendix, scaling = figure.subplots(1, 2)
    _draw(appendix, found.horizons[: len(first_paper.PAPERS_HORIZONS)], found.curves)
    appendix.set(xlabel="Horizon T", ylabel="Regret per decision", ylim=0)
    appendix.set_title("Appendix E's horizons", loc="left")
    _draw(scaling, found.horizons, found.curves)
    scaling.plot(found.horizons, found.theorem_rate, "k--", linewidth=1, label="(ln T / T)^⅓")
    scaling.set(xlabel="Horizon T", xscale="log", yscale="log")
    scaling.set_title("Beside Theorem 2's rate", loc="left")
    _save(figure, path)


def plot_second_paper(found: dict[str, second_paper.Instance], path: Path) -> None:
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    for axes, (name, instance) in zip(figure.subplots(1, len(found)), found.items(), strict=True):
        _draw(axes, instance.horizons, instance.curves)
        bound = instance.bound_per_log * np.log(instance.horizons)
        axes.plot(instance.horizons, bound, "k--", linewidth=1, label="lower bound, in the limit")
        # Scaled to the policies, on which growth like ln T is a straight line.
        highest = max(instance.curves[second_paper.PUBLISHED].regret[-1], bound[-1])
        axes.set(xlabel="Decisions T", xscale="log", ylim=(0, 3 * highest))
        _name_ends_off_the_scale(axes, instance.curves)
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.set_title(name, loc="left")
    figure.axes[0].set_ylabel("Total regret")
    _save(figure, path)


def _draw(axes: Axes, horizons: list[int], curves: dict[str, Curve]) -> None:
    for name, curve in curves.items():
        regret, error = np.array([curve.regret, curve.error])[:, : len(horizons)]
        colour = _COLOURS.get(name, _GREY)
        axes.plot(horizons, regret, ".-", color=colour, label=name)
        axes.fill_between(
            horizons, regret - 2 * error, regret + 2 * error, color=colour, alpha=0.15, lw=0
        )
    axes.spines[["top", "right"]].set_visible(False)


def _name_ends_off_the_scale(axes: Axes, curves: dict[str, Curve]) -> None:
    ends = {name: curve.regret[-1] for name, curve in curves.items()}
    for line, name in enumerate(name for name in ends if ends[name] > axes.get_ylim()[1]):
        colour, place = _COLOURS.get(name, _GREY), (0.03, 0.94 - 0.07 * line)
        axes.annotate(
            f"ends at {ends[name]:,.0f}",
            place,
            xycoords="axes fraction",
            color=colour,
            size="small",
        )


def _save(figure: Figure, path: Path) -> None:
    handles, labels = figure.axes[-1].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)
    figure.savefig(path, dpi=90)
