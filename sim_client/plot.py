"""A run over time: the channel, what each contender chose, and what that cost."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from linkpilot.api.columns import Floats
from linkpilot.sim_client.entrants import GOODPUT_TRACKER
from linkpilot.sim_client.loop import ORACLE
from linkpilot.sim_client.report import Report, goodput_shares
from linkpilot.sim_client.scenario import Scenario
from linkpilot.sim_client.tally import VALUE, Tally

# Okabe and Ito's colours for the policies; shipped baselines are grey.
_COLOURS = {
    "tracker": "#0072B2",
    "param-ucb-m": "#E69F00",
    "ra-klinf-lcb": "#009E73",
    GOODPUT_TRACKER: "#56B4E9",
}
_BASELINE_STYLES = (("0.25", "-"), ("0.6", "-"), ("#CC79A7", "-"))


class _Panel(NamedTuple):
    quantity: str
    label: str
    curve: Callable[[Floats, Floats], Floats]  # from each stretch's sum and count


def _so_far(sums: Floats, counts: Floats) -> Floats:
    return np.asarray(sums.cumsum() / counts.cumsum())


def _percent_so_far(sums: Floats, counts: Floats) -> Floats:
    return 100 * _so_far(sums, counts)


def _total(sums: Floats, counts: Floats) -> Floats:
    return sums.cumsum()


def _panels(scenario: Scenario) -> list[_Panel]:
    unit = scenario.unit
    if scenario.is_latency:
        return [
            _Panel("latency", f"Mean latency so far\n({unit})", _so_far),
            _Panel("best_path_share", "On the best path\nso far (%)", _percent_so_far),
            _Panel("regret", f"Total regret\n({unit})", _total),
        ]
    which = ", link 0" if scenario.links > 1 and not scenario.links_are_segments else ""
    score = _Panel("regret", f"Total regret\n({unit})", _total)
    if objective := scenario.conditions.objective:
        label = f"{objective.objective} so far\n({objective.unit(unit)})"
        score = _Panel(VALUE, label, np.divide)
    return [
        _Panel("snr_db", f"SNR{which}\n(dB)", np.divide),
        _Panel("rate", f"Rate{which}\n({unit})", np.divide),
        _Panel("outage", "Outage so far\n(%)", _percent_so_far),
        score,
    ]


def plot_run(path: Path, title: str, scenario: Scenario, tally: Tally, report: Report) -> None:
    panels = [
        panel
        for panel in _panels(scenario)
        if any(tally.has(result.name, panel.quantity) for result in report.results)
    ]
    figure = Figure(figsize=(9, 1 + 1.45 * len(panels)), dpi=100, layout="constrained")
    rows: Sequence[Axes] = figure.subplots(len(panels), sharex=True)
    for axes, panel in zip(rows, panels, strict=True):
        _draw(axes, panel, scenario, tally, report)
    rows[-1].set_xlabel("Packets" if scenario.is_latency else "Time (s)")
    figure.align_ylabels()
    _save(figure, path, title)


def plot_comparison(path: Path, title: str, reports: dict[str, Report]) -> None:
    """Bars of the goodput that each contender loses to the oracle, by channel."""
    figure = Figure(figsize=(9, 3.6), dpi=100, layout="constrained")
    axes = figure.subplots()
    by_contender = list(zip(*map(goodput_shares, reports.values()), strict=True))
    width, greys = 0.84 / len(by_contender), (colour for colour, _ in _BASELINE_STYLES)
    for rank, shares in enumerate(by_contender):
        result = shares[0][0]
        bars = axes.bar(
            np.arange(len(reports)) + (rank + 0.5) * width - 0.42,
            [100 * (1 - share) for _, share in shares],
            width,
            color=_COLOURS.get(result.name) or next(greys),
            label=result.label,
        )
        axes.bar_label(bars, fmt="%.0f", fontsize=7.5)
    axes.set_xticks(range(len(reports)), list(reports))
    axes.set_ylabel("Goodput lost to the oracle (%)")
    axes.spines[["top", "right"]].set_visible(False)
    _save(figure, path, title)


def _save(figure: Figure, path: Path, title: str) -> None:
    figure.axes[0].set_title(title, loc="left", parse_math=False)
    handles, labels = figure.axes[-1].get_legend_handles_labels()
    columns = 6 if len(labels) <= 6 else 4  # a seventh would not fit on one line
    figure.legend(
        handles, labels, loc="outside lower center", ncols=columns, frameon=False, fontsize=8.5
    )
    figure.savefig(path)


def _draw(axes: Axes, panel: _Panel, scenario: Scenario, tally: Tally, report: Report) -> None:
    styles = dict(zip((each.name for each in scenario.baselines), _BASELINE_STYLES, strict=False))
    styles |= {name: (colour, "-") for name, colour in _COLOURS.items()}
    styles[ORACLE] = ("black", "-" if panel.quantity == "snr_db" else "--")
    for rank, result in enumerate(report.results):
        if tally.has(result.name, panel.quantity):
            time_s, sums, counts = tally.series(result.name, panel.quantity)
            colour, dashes = styles[result.name]
            axes.plot(
                time_s / scenario.slot_s if scenario.is_latency else time_s,
                panel.curve(sums, counts),
                color=colour,
                linestyle=dashes,
                linewidth=1.6 if rank == 0 and panel.quantity != "rate" else 1,
                label=result.label,
                zorder=10 - rank,
            )
    if panel.quantity == "outage" and report.max_outage:
        target = 100 * report.max_outage
        worst = max(100 * tally.means(each.name)["outage"] for each in report.results)
        axes.axhline(target, color="#D55E00", linewidth=0.8)
        axes.annotate(
            "baselines'\ntarget" if scenario.conditions.objective else "target",
            (1, target),
            xycoords=("axes fraction", "data"),
            color="#D55E00",
            xytext=(3, 0),
            textcoords="offset points",
            va="center",
            fontsize=8.5,
        )
        axes.set_ylim(0, min(1.6 * max(target, worst), 100))  # a cold start would flatten the rest
    axes.set_ylabel(panel.label, fontsize=9)
    axes.margins(x=0)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
