"""`linkpilot sim`."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Annotated

import typer

from linkpilot.cli import options
from linkpilot.cli.connection import Target, with_target

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry

# Spelt out, since importing the channels would slow every command's --help.
CHANNEL_NAMES = (
    *("still", "shadowing", "steps", "rayleigh", "rayleigh-fast", "rician", "bursts"),
    *("two-state", "beams", "latency-pareto", "latency-lognormal"),
    *("latency-steps", "latency-drift", "latency-bursts"),
)
_USUAL_DURATION_S = 2.0
_REAL_TIME_REFRESH_S = 0.01


def register(app: typer.Typer) -> None:
    app.command()(with_target(options.with_objective(sim)))


def sim(
    target: Target,
    objective_options: options.ObjectiveOptions,
    channel: Annotated[
        str, typer.Option(metavar="NAME", help=", ".join(CHANNEL_NAMES) + ".")
    ] = "rician",
    policies: options.Policies = None,
    preset: Annotated[str, typer.Option(metavar="NAME", help="The rates.")] = "nr-table2",
    links: Annotated[int, typer.Option(metavar="N", help="In each cell.")] = 16,
    duration: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS", help="Simulated time.", show_default=str(_USUAL_DURATION_S)
        ),
    ] = None,
    slot: Annotated[
        float, typer.Option(metavar="SECONDS", help="Between a link's transmissions.")
    ] = 0.0005,
    refresh: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help="Between calls, each of which gets a schedule.",
            show_default=f"every slot, or {_REAL_TIME_REFRESH_S} with --forever",
        ),
    ] = None,
    max_outage: options.GoodputMaxOutage = None,
    delay: options.Delay = 0.003,
    feedback_loss: options.FeedbackLoss = 0.0,
    report_period: options.ReportPeriod = 0.01,
    olla_step: options.OllaStep = None,
    seed: options.Seed = 0,
    forever: Annotated[
        bool,
        typer.Option("--forever", help="Run in real time until stopped, through server restarts."),
    ] = False,
    cells: Annotated[
        list[str] | None,
        typer.Option("--cell", metavar="NAME", help="A cell to fill. Repeat for several."),
    ] = None,
    name: Annotated[
        str | None,
        typer.Option(
            "--name", metavar="NAME", help="Call the profiles NAME-POLICY, and leave them in place."
        ),
    ] = None,
    metrics: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Serve linkpilot_sim_* to Prometheus.")
    ] = None,
    plot: options.Plot = None,
    as_json: options.Json = False,
) -> None:
    """Close the loop over a simulated channel.

    Shows each policy beside OLLA and an oracle. Without --server it starts a server of its own.
    """
    from linkpilot.api import InvalidError
    from linkpilot.cli.running import play, show
    from linkpilot.sim_client.run import Run, Setting
    from linkpilot.sim_client.scenario import Conditions
    from linkpilot.sim_client.synthetic import synthetic_scenario

    if forever and (plot or duration is not None):
        raise InvalidError("--forever has no end, so it takes neither --duration nor --plot")
    options.check_plot_path(plot)
    if duration is None and not forever:
        duration = _USUAL_DURATION_S
    conditions = Conditions(
        objective=objective_options.asked(has_max_outage=max_outage is not None),
        max_outage=Conditions.max_outage if max_outage is None else max_outage,
        delay_s=delay,
        feedback_loss=feedback_loss,
        report_period_s=report_period,
        olla_step_db=olla_step,
        seed=seed,
    )
    links *= len(cells) if cells else 1
    setting = Setting(
        policies=policies or (),
        name=name,
        cells=cells or (),
        refresh_s=_REAL_TIME_REFRESH_S * forever if refresh is None else refresh,
        real_time=forever,
        metrics=metrics is not None,
    )
    run = Run(synthetic_scenario([channel], links, duration, slot, preset, conditions), setting)
    with nullcontext() if metrics is None else _serving(run.metrics.registry, metrics):
        play(run, target)
    show(run, f"{links} link{'s' * (links > 1)} on the {channel} channel", as_json, plot)


@contextmanager
def _serving(registry: "CollectorRegistry", address: str) -> Iterator[None]:
    from prometheus_client import start_http_server

    from linkpilot.api import ConflictError
    from linkpilot.api.addresses import host_and_port

    host, port = host_and_port(address)
    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        raise ConflictError(f"--metrics {address}: {error.strerror}") from None
    with server:
        try:
            yield
        finally:
            server.shutdown()
