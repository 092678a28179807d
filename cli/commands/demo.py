"""`linkpilot demo`."""

from typing import TYPE_CHECKING

import typer

from linkpilot.cli import options

if TYPE_CHECKING:
    from linkpilot.sim_client.report import Report

_CHANNELS = ("still", "shadowing", "steps", "rician", "rayleigh", "bursts")
_LINKS_EACH = 8
_DURATION_S = 2.0
_SLOT_S = 0.0005


def register(app: typer.Typer) -> None:
    app.command()(demo)


def demo(seed: options.Seed = 0, plot: options.Plot = None, as_json: options.Json = False) -> None:
    """Start a server and compare each policy with OLLA."""
    from linkpilot.cli.connection import Target
    from linkpilot.cli.output import print_json
    from linkpilot.cli.reports import print_comparison
    from linkpilot.cli.running import play
    from linkpilot.sim_client.controller import link_groups
    from linkpilot.sim_client.run import Run, Setting
    from linkpilot.sim_client.scenario import Conditions
    from linkpilot.sim_client.synthetic import synthetic_scenario

    options.check_plot_path(plot)
    scenario = synthetic_scenario(
        _CHANNELS, _LINKS_EACH, _DURATION_S, _SLOT_S, "nr-table2", Conditions(seed=seed)
    )
    run = Run(scenario, Setting())
    play(run, Target())
    groups = link_groups(scenario.links, len(_CHANNELS))
    reports: dict[str, Report] = dict(zip(_CHANNELS, map(run.report, groups), strict=True))
    reports["all"] = run.report()
    title = (
        f"{scenario.links} simulated 5G links for {_DURATION_S:g} s from a cold start, over gRPC"
    )
    if as_json:
        print_json({"title": title, "channels": reports})
    else:
        print_comparison(title, reports)
    if plot:
        from linkpilot.sim_client.plot import plot_comparison

        plot_comparison(plot, title, reports)
