"""`linkpilot load`."""

from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated

import typer

from linkpilot.cli import options
from linkpilot.cli.connection import Target, with_target

if TYPE_CHECKING:
    from linkpilot.sim_client.load import LoadReport


def register(app: typer.Typer) -> None:
    app.command()(with_target(load))


def load(
    target: Target,
    links: Annotated[
        int | None,
        typer.Option(metavar="N", help="In all.", show_default="a batch per stream or cell"),
    ] = None,
    batch: Annotated[
        int | None, typer.Option(metavar="N", help="Links in a step.", show_default="up to 4096")
    ] = None,
    streams: Annotated[
        int, typer.Option(metavar="N", help="Connections, each with one step in flight.")
    ] = 1,
    cells: Annotated[int, typer.Option(metavar="N", help="To share the batches among.")] = 1,
    duration: Annotated[float, typer.Option(metavar="SECONDS", help="At most 3600.")] = 5.0,
    rate: Annotated[
        float | None,
        typer.Option(metavar="N", help="Steps a second.", show_default="as fast as replies come"),
    ] = None,
    policy: Annotated[
        str, typer.Option(metavar="NAME", help="tracker, param-ucb-m or ra-klinf-lcb.")
    ] = "tracker",
    preset: Annotated[str, typer.Option(metavar="NAME", help="The rates.")] = "nr-table2",
    as_json: options.Json = False,
) -> None:
    """Measure a server's throughput and latency.

    Each step reports a batch's ACKs and NACKs and asks for its next arms, in a profile and cells
    of its own. Without --server it starts a server of its own.
    """
    from linkpilot.api import Profile
    from linkpilot.cli.output import print_json, progress
    from linkpilot.cli.running import clean_up_on_sigterm
    from linkpilot.sim_client.guest import own_profiles, profile_for, unique_name
    from linkpilot.sim_client.load import Load, run_load

    lanes = max(streams, cells, 1)
    if batch is None:
        batch = 4096 if links is None else max(min(links // lanes, 4096), 1)
    plan = Load(
        links=batch * lanes if links is None else links,
        batch=batch,
        streams=streams,
        cells=cells,
        duration_s=duration,
        steps_per_s=rate,
    )
    name = unique_name("load")
    profile = profile_for(Profile(name=name, preset=preset), name, policy, max_outage=0.1, seed=0)
    clean_up_on_sigterm()
    with target.or_private_server() as server, ExitStack() as stack:
        clients = [stack.enter_context(server.connect()) for _ in range(streams)]
        with own_profiles(clients[0], [profile]), progress("Loading", duration) as advance:
            cell_names = [f"{name}-{cell}" for cell in range(cells)]
            report = run_load(clients, profile, cell_names, plan, advance)
    if as_json:
        print_json({"policy": policy, "preset": preset, **vars(report)})
    else:
        _print(f"{policy} on {preset}", report)


def _print(subject: str, report: "LoadReport") -> None:
    from linkpilot.cli.output import print_table

    plan = report.load
    latencies = {"max" if at == "p100" else at: each for at, each in report.latency_s.items()}
    notes = [
        f"{report.steps:,} steps in {report.elapsed_s:.1f} s. Latency is a step's round trip at the"
        f" client. {report.outage:.1%} of the outcomes sent were NACKs."
    ]
    if plan.steps_per_s:
        notes.append(
            f"Paced at {plan.steps_per_s:g} a second; a late step counts from when it was due."
        )
    print_table(
        ["decisions/s", "steps/s", *(f"{at} ms" for at in latencies)],
        [
            [
                f"{report.decisions_per_s:,.0f}",
                f"{report.steps / report.elapsed_s:,.0f}",
                *(f"{1000 * each:.2f}" for each in latencies.values()),
            ]
        ],
        title=f"{subject}: links {plan.links:,}, batch {plan.batch:,}, streams {plan.streams},"
        f" cells {plan.cells}",
        notes=notes,
        text_columns=0,
    )
