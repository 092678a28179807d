"""`linkpilot arena`: score policies against other link adapters' rules."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from linkpilot.cli.options import check_plot_path

if TYPE_CHECKING:
    from linkpilot.sim_client.arena.standings import Standing

_LEGEND = (
    "Loss is the share of the oracle's goodput that was not delivered, ± a 95% interval.",
    "Ratio is the loss of {against} over this one's. Outage is the worst case's.",
    "The peers are rules written from their descriptions, with settings chosen in hindsight.",
)


def register(app: typer.Typer) -> None:
    app.command()(arena)


def arena(
    suite: Annotated[
        Literal["cellular", "beams", "wifi"], typer.Option(help="Which links to play.")
    ] = "cellular",
    traces: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="Also play this folder's CSV logs."),
    ] = None,
    policy: Annotated[
        list[str] | None, typer.Option(help="May be repeated.  [default: tracker]")
    ] = None,
    max_outage: Annotated[
        list[float] | None,
        typer.Option(help="May be repeated.  [default: 0.1, and for cellular 0.01]"),
    ] = None,
    traffic: Annotated[
        list[str] | None,
        typer.Option(
            help="every-slot (the default), prompt, late, refresh-10ms, refresh-100ms or sparse."
            " May be repeated."
        ),
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, max=1000, help="Runs of each case.")] = 4,
    bandits: Annotated[
        bool, typer.Option(help="Include the Thompson samplers. On Wi-Fi, ns-3's always plays.")
    ] = True,
    against: Annotated[
        str | None,
        typer.Option(
            metavar="PEER", help="Whose loss the ratios divide.", show_default="the first peer"
        ),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Draw the losses to this file.")
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the standings and every run as JSON.")
    ] = False,
) -> None:
    """Score policies against OLLA, beam sweeps, Minstrel and other rules."""
    from linkpilot.cli.output import print_json, progress
    from linkpilot.service import Engine
    from linkpilot.sim_client.arena import cellular
    from linkpilot.sim_client.arena.plot import plot_standings
    from linkpilot.sim_client.arena.standings import standings
    from linkpilot.sim_client.arena.suites import SUITES

    check_plot_path(plot)
    chosen = SUITES[suite]
    if traffic and not chosen.has_traffic:
        raise typer.BadParameter(f"links of the {suite} suite always send", param_hint="--traffic")
    chosen.check_peer(against or chosen.baseline)
    measured, left_out = chosen.measured_channels(traces) if traces else ([], {})
    contest = cellular.Contest(
        channels=[*chosen.synthetic_channels(), *measured],
        policies=list(dict.fromkeys(policy or cellular.Contest.policies)),
        targets=list(dict.fromkeys(max_outage or chosen.targets)),
        traffic=list(dict.fromkeys(traffic or cellular.Contest.traffic)),
        seeds=range(seeds),
        bandits=bandits,
    )
    with progress("Playing", contest.case_count) as advance:
        results = chosen.run(Engine(), contest, advance)
    table = standings(results, against or chosen.baseline, chosen.rival)
    if as_json:
        print_json({"standings": table, "runs": results.to_dict("records"), "left_out": left_out})
    else:
        _print_standings(table, chosen.rival)
        print("\n".join(_LEGEND).format(against=against or "the first peer"))
        for name, why in left_out.items():
            print(f"Left out {name}: {why}")
    if plot:
        plot_standings(table, contest.policies, plot)


def _print_standings(table: Sequence["Standing"], rival: str) -> None:
    from linkpilot.cli.output import print_table

    headers = ("", "loss", "ratio", f"over {rival}", "worst case", "outage / target")
    for title, group in groupby(table, lambda each: each.title):
        rows = [
            (
                each.contestant,
                f"{each.loss:.1%}",
                f"{each.ratio:.2f}",
                f"{each.over_tuned:+.1%}",
                f"{each.worst_over_tuned:+.1%}",
                f"{each.worst_outage:.2f}",
            )
            for each in group
        ]
        print_table(headers, rows, title=title)
