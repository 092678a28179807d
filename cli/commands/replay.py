"""`linkpilot replay`."""

from pathlib import Path
from typing import Annotated

import typer

from linkpilot.cli import options
from linkpilot.cli.connection import Target, with_target


def register(app: typer.Typer) -> None:
    app.command()(with_target(options.with_objective(replay)))


def replay(
    target: Target,
    objective_options: options.ObjectiveOptions,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A log, such as a CSV file.")],
    signal: Annotated[
        str | None,
        typer.Option(metavar="KIND", help="What it holds: snr, cqi, beams, ack or latency."),
    ] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option(
            "--column",
            metavar="COLUMN",
            help="Its name, or its number from 1. Repeat for each beam or path, or for rate, ACK.",
        ),
    ] = None,
    time_column: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column of times or dates.")
    ] = None,
    time_unit: Annotated[
        str | None, typer.Option(metavar="UNIT", help="s, ms, us, ns, min or day.")
    ] = None,
    period: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Between rows, in place of times.")
    ] = None,
    preset: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The rates and the CQI table.",
            show_default="nr-table2; lte for CQI; for packets, the Wi-Fi preset that fits",
        ),
    ] = None,
    policies: options.Policies = None,
    slot: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="Between transmissions.", show_default="from the log"),
    ] = None,
    max_outage: options.GoodputMaxOutage = None,
    delay: options.Delay = 0.003,
    feedback_loss: options.FeedbackLoss = 0.0,
    report_period: options.ReportPeriod = 0.01,
    olla_step: options.OllaStep = None,
    seed: options.Seed = 0,
    one_link: Annotated[
        bool, typer.Option("--one-link", help="Play a long log whole, not in segments. Slow.")
    ] = False,
    plot: options.Plot = None,
    as_json: options.Json = False,
) -> None:
    """Show what linkpilot would have gained on a log.

    Takes SNR, CQI, SNR per beam, ACKs per packet or latency per path. Without --server it starts
    a server of its own.
    """
    from linkpilot.api import InvalidError
    from linkpilot.cli.output import progress
    from linkpilot.cli.running import play, show
    from linkpilot.sim_client.logs.columns import Hints
    from linkpilot.sim_client.logs.log import read_log
    from linkpilot.sim_client.replay.scenario import replay_scenario
    from linkpilot.sim_client.run import Run, Setting
    from linkpilot.sim_client.scenario import Conditions

    if plot and plot.exists() and plot.samefile(file):
        raise InvalidError("--plot would overwrite the log")
    options.check_plot_path(plot)
    conditions = Conditions(
        objective=objective_options.asked(has_max_outage=max_outage is not None),
        max_outage=Conditions.max_outage if max_outage is None else max_outage,
        delay_s=delay,
        feedback_loss=feedback_loss,
        report_period_s=report_period,
        olla_step_db=olla_step,
        seed=seed,
    )
    hints = Hints(
        signal=signal,
        columns=columns or (),
        time_column=time_column,
        time_unit=time_unit,
        period_s=period,
    )
    with progress("Reading"):
        log = read_log(file, hints)
    with log:
        scenario = replay_scenario(log, conditions, preset=preset, slot_s=slot, one_link=one_link)
        run = Run(scenario, Setting(policies=policies or ()))
        play(run, target)
    title = "".join(filter(str.isprintable, file.name))
    show(run, title, as_json, plot, log=log.facts)
