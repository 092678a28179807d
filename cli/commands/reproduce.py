"""`linkpilot reproduce`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from linkpilot.cli import options

if TYPE_CHECKING:
    from linkpilot.sim_client.reproduce.first_paper import FirstPaper
    from linkpilot.sim_client.reproduce.pulls import Curve
    from linkpilot.sim_client.reproduce.second_paper import Instance


class Paper(StrEnum):
    FIRST = "param-ucb-m"
    SECOND = "ra-klinf-lcb"


def register(app: typer.Typer) -> None:
    app.command()(reproduce)


def reproduce(
    paper: Annotated[Paper | None, typer.Option(help="One paper.", show_default="both")] = None,
    horizon: Annotated[
        int, typer.Option(min=2000, max=1_000_000, help="The longest run, in decisions.")
    ] = 100_000,
    runs: Annotated[int, typer.Option(min=2, max=1000, help="Of each policy.")] = 40,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")] = 0,
    plots: Annotated[
        Path, typer.Option(metavar="FOLDER", file_okay=False, help="Where to draw the plots.")
    ] = Path("reproduction"),
    as_json: options.Json = False,
) -> None:
    """Run both papers' experiments, and say where their claims hold. Takes a minute or two."""
    import numpy as np

    from linkpilot.cli.output import print_json, progress
    from linkpilot.service import Engine
    from linkpilot.sim_client.reproduce import first_paper, second_paper
    from linkpilot.sim_client.reproduce.plots import plot_first_paper, plot_second_paper

    plots.mkdir(parents=True, exist_ok=True)
    found: dict[str, object] = {}
    if paper != Paper.SECOND:
        with progress("Param-UCB-M", first_paper.step_count(horizon)) as advance:
            first = first_paper.reproduce(
                Engine(), horizon, runs, np.random.default_rng(seed), advance
            )
        plot_first_paper(first, plots / f"{Paper.FIRST}.png")
        found[Paper.FIRST.value] = first
        if not as_json:
            _print_example(first)
            _print_experiment(first)
    if paper != Paper.FIRST:
        with progress("RA-KLinf-LCB", second_paper.step_count(horizon)) as advance:
            second = second_paper.reproduce(
                Engine(), horizon, runs, np.random.default_rng(seed), advance
            )
        plot_second_paper(second, plots / f"{Paper.SECOND}.png")
        found[Paper.SECOND.value] = second
        for name, instance in () if as_json else second.items():
            _print_instance(name, instance)
    if as_json:
        print_json(found)
    else:
        print("Plots:", ", ".join(str(plots / f"{name}.png") for name in found))


def _print_example(found: "FirstPaper") -> None:
    from linkpilot.cli.output import print_table

    mixture, single = found.example_mixture, found.example_best_arm
    columns = zip(found.example_rates, found.example_arm_values, mixture.shares, strict=True)
    print_table(
        ("rate", "U alone", "share"),
        [(f"{rate:g}", f"{value:.3f}", f"{share:.0%}") for rate, value, share in columns],
        title="Param-UCB-M, section 3.2: the best mixture on a two-state channel",
        notes=[
            f"The mixture has U = {mixture.value:.4f} (the paper: 2.16667), goodput "
            f"{mixture.goodput:.2f} and outage {mixture.outage:.0%}.",
            f"The best single rate has U = {single.value:.4f}, goodput {single.goodput:.2f} "
            f"and outage {single.outage:.0%}.\n",
        ],
    )


def _print_experiment(found: "FirstPaper") -> None:
    from linkpilot.cli.output import print_table
    from linkpilot.sim_client.reproduce.first_paper import PUBLISHED

    rows = _rows(found.horizons, found.curves, ".3f", found.theorem_rate)
    rows.append(["slope", *(f"{slope:.2f}" for slope in found.slopes.values())])
    leads = [
        f"  {name}: " + (f"from T = {horizon:,}" if horizon else "not by the longest horizon")
        for name, horizon in found.leads_from.items()
    ]
    always_leads = any(found.leads_from[name] == found.horizons[0] for name in PUBLISHED)
    holds = "holds" if always_leads else "does not hold"
    print_table(
        ("T", *found.curves, "(ln T / T)^⅓"),
        rows,
        title="Param-UCB-M, Appendix E: regret per decision ± its standard error",
        notes=[
            "The grid step is κ(ln T / T)^⅓. Slope is that of ln regret in ln T, from T = 1,000.",
            f"The paper has Param-UCB-M ahead of UCB1 from T = 50. That {holds} here. It leads:",
            "\n".join(leads) + "\n",
        ],
    )


def _print_instance(name: str, found: "Instance") -> None:
    import math

    from linkpilot.cli.output import print_table

    bounds = [found.bound_per_log * math.log(horizon) for horizon in found.horizons]
    rows = _rows(found.horizons, found.curves, ",.0f", bounds)
    growth = *found.growth_per_log.values(), found.bound_per_log
    rows.append(["per ln T", *(f"{each:,.0f}" for each in growth)])
    objectives = ", ".join(f"{value:.1f}" for value in found.objectives)
    print_table(
        ("T", *found.curves, "lower bound"),
        rows,
        title=f"RA-KLinf-LCB, {name}: total regret ± its standard error",
        notes=[
            f"The arms' mean + CVaR: {objectives}. B = {found.moment_bound:g}. The last row is "
            "growth between the last two horizons.",
            "The bound is a limit, which a finite run can undercut. The default keeps retrying "
            "arms in case they change, so its regret grows in proportion to T.\n",
        ],
    )


def _rows(
    horizons: list[int], curves: dict[str, "Curve"], spec: str, theory: list[float]
) -> list[list[str]]:
    return [
        [
            f"{horizon:,}",
            *(f"{each.regret[row]:{spec}} ± {each.error[row]:{spec}}" for each in curves.values()),
            f"{theory[row]:{spec}}",
        ]
        for row, horizon in enumerate(horizons)
    ]
