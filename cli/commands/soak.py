"""`linkpilot soak`."""

import time
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer


def register(app: typer.Typer) -> None:
    app.command()(soak)


def soak(
    kills: Annotated[int, typer.Option(min=1, metavar="N", help="Kills under load.")] = 100,
    decisions: Annotated[
        int, typer.Option(min=1_000_000, metavar="N", help="Decisions on churning links.")
    ] = 10_000_000,
    duration: Annotated[
        float, typer.Option(min=1, max=1e6, metavar="SECONDS", help="Start nothing new after this.")
    ] = 900,
    folder: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="Try this disk, not the temporary one."),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Kill a private server under load, churn its links, and check that nothing was lost.

    It uses loopback and state files of its own, and exits with 1 unless every check passed.
    """
    from linkpilot.cli import output
    from linkpilot.cli.soak.churn import churn
    from linkpilot.cli.soak.kills import KillTrial

    ends_s = time.monotonic() + duration
    with TemporaryDirectory(prefix="linkpilot-soak-", dir=folder) as scratch:
        with output.progress("Churning links", decisions) as advance:
            churned = churn(Path(scratch), decisions, ends_s, advance)
        with output.progress("Killing the server", kills) as advance:
            killed = KillTrial(Path(scratch), seed).run(kills, ends_s, advance)
    if not (churned.passed and killed.passed):
        verdict = "failed"
    else:
        verdict = "passed" if killed.kills == kills else "out of time"
    figures = {**asdict(killed), **asdict(churned)}
    if as_json:
        output.print_json({"verdict": verdict, **figures})
    else:
        rows = [
            (name.replace("_", " ").replace(" mb", ", MB"), _shown(value))
            for name, value in figures.items()
        ]
        output.print_table(("Soak", verdict), rows)
    raise typer.Exit(verdict != "passed")


def _shown(value: float | str | None) -> str:
    return f"{value:,.0f}" if isinstance(value, int | float) else value or "none"
