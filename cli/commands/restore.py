"""`linkpilot restore`."""

from pathlib import Path
from typing import Annotated

import typer

from linkpilot.cli.connection import Target, with_target


def register(app: typer.Typer) -> None:
    app.command()(with_target(restore))


def restore(
    target: Target,
    file: Annotated[Path, typer.Argument(help="A back-up, or a stopped server's state file.")],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    deadline: Annotated[float, typer.Option(min=1, max=1e6, metavar="SECONDS")] = 600,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Replace all of a running server's profiles and links with a back-up."""
    from linkpilot.cli import backups
    from linkpilot.cli.output import print_json

    if not yes:
        typer.confirm(f"Replace every profile and link at {target.address}?", abort=True, err=True)
    moved = backups.restore(target, file, deadline)
    if as_json:
        print_json(moved._asdict())
    else:
        print(f"Restored from {file}. Profiles: {moved.profiles}. Cells: {moved.cells}.")
