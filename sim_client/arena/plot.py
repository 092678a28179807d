"""Standings as a picture: each contestant's loss to the oracle, in a panel for each group."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from linkpilot.sim_client.arena.peers import TOLERANCE
from linkpilot.sim_client.arena.standings import Standing
from linkpilot.sim_client.entrants import POLICIES
from linkpilot.sim_client.objective import Objective

_OURS, _PEERS = "#0b6bcb", "#a9b1ba"
_COLUMNS = 2


def plot_standings(standings: Sequence[Standing], objective: Objective | None, path: Path) -> None:
    panels = [list(group) for _, group in groupby(standings, lambda each: each.title)]
    rows = -(-len(panels) // _COLUMNS)
    figure = Figure(figsize=(11, 0.5 + rows * (0.9 + 0.26 * len(panels[0]))), layout="constrained")
    for index, panel in enumerate(panels):
        _draw_panel(figure.add_subplot(rows, _COLUMNS, index + 1), panel)
    caption = (
        f"The gap to the oracle in {objective}, with its 95% interval."
        if objective
        else "Goodput lost to the oracle, with its 95% interval. Hatched: outage was over"
        f" {TOLERANCE} times the target in some case."
    )
    figure.supxlabel(caption, fontsize="medium")
    figure.savefig(path, dpi=120)


def _draw_panel(axes: Axes, panel: Sequence[Standing]) -> None:
    bars = axes.barh(
        [each.contestant for each in panel],
        [each.loss.value for each in panel],
        xerr=[each.loss.margin for each in panel],
        color=[_OURS if each.contestant in POLICIES else _PEERS for each in panel],
        hatch=["///" * bool(each.worst_outage > TOLERANCE) for each in panel],
        edgecolor="white",
    )
    axes.bar_label(bars, fmt="{:.1%}", padding=3, fontsize="small")
    axes.set_title(
        panel[0].title.replace(": ", ":\n"), loc="left", fontsize="medium", fontweight="bold"
    )
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.margins(x=0.18)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
