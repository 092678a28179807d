"""`linkpilot arena`: score policies against other link adapters' rules."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from linkpilot.cli.options import ObjectiveOptions, check_plot_path, with_objective

if TYPE_CHECKING:
    from linkpilot.sim_client.arena.standings import Standing
    from linkpilot.sim_client.objective import Objective


def register(app: typer.Typer) -> None:
    app.command()(with_objective(arena))


def arena(
    objective_options: ObjectiveOptions,
    suite: Annotated[
        Literal["cellular", "beams", "wifi"], typer.Option(help="Which links to play.")
    ] = "cellular",
    traces: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="Also play this folder's CSV logs."),
    ] = None,
    policy: Annotated[
        list[str] | None,
        typer.Option(help="May be repeated.  [default: tracker, or all that serve --objective]"),
    ] = None,
    max_outage: Annotated[
        list[float] | None,
        typer.Option(help="For goodput. May be repeated.  [default: 0.1, and for cellular 0.01]"),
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
    from linkpilot.sim_client.objective import filled_for_run

    check_plot_path(plot)
    asked = objective_options.asked(has_max_outage=bool(max_outage))
    chosen, objective = SUITES[suite], filled_for_run(asked, cellular.ARMS)
    if traffic and not chosen.has_traffic:
        raise typer.BadParameter(f"links of the {suite} suite always send", param_hint="--traffic")
    chosen.check_peer(against or chosen.baseline)
    measured, left_out = chosen.measured_channels(traces) if traces else ([], {})
    contest = cellular.Contest(
        channels=[*chosen.synthetic_channels(), *measured],
        objective=objective,
        policies=policy or (),
        targets=list(dict.fromkeys(max_outage or chosen.targets)),
        traffic=list(dict.fromkeys(traffic or cellular.Contest.traffic)),
        seeds=range(seeds),
        bandits=bandits,
    )
    with progress("Playing", contest.case_count) as advance:
        results = chosen.run(Engine(), contest, advance)
    table = standings(results, against or chosen.baseline, chosen.rival, objective)
    if as_json:
        document = {"standings": table, "runs": results.to_dict("records"), "left_out": left_out}
        print_json(document | ({"objective": objective} if objective else {}))
    else:
        _print_standings(table, chosen.rival, objective)
        print(*_legend(against or "the first peer", objective), sep="\n")
        for name, why in left_out.items():
            print(f"Left out {name}: {why}")
    if plot:
        plot_standings(table, objective, plot)


def _legend(against: str, objective: "Objective | None") -> Iterator[str]:
    from linkpilot.sim_client.entrants import GOODPUT_TRACKER, USUAL_MAX_OUTAGE

    meaning = "the oracle's goodput that was not delivered"
    if objective:
        yield (
            f"Each link's value is {objective}. {GOODPUT_TRACKER} and untuned peers"
            f" with an outage target aim at {USUAL_MAX_OUTAGE:.0%}."
        )
        meaning = (
            "this value that the oracle avoids"
            if objective.loss
            else "the oracle's value that was not reached"
        )
    yield f"Loss is the share of {meaning}, ± a 95% interval."
    yield f"Ratio is the loss of {against} over this one's. Outage is the worst case's."
    yield "The peers are rules written from their descriptions, with settings chosen in hindsight."


def _print_standings(
    table: Sequence["Standing"], rival: str, objective: "Objective | None"
) -> None:
    from linkpilot.cli.output import print_table

    outage, spec = ("excess outage", "z.1%") if objective else ("outage / target", ".2f")
    headers = ("", "loss", "ratio", f"over {rival}", "worst case", outage)
    for title, group in groupby(table, lambda each: each.title):
        rows = [
            (
                each.contestant,
                f"{each.loss:.1%}",
                f"{each.ratio:.2f}",
                f"{each.over_tuned:+.1%}",
                f"{each.worst_over_tuned:+.1%}",
                format(each.worst_outage, spec),
            )
            for each in group
        ]
        print_table(headers, rows, title=title)
