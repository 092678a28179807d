"""`linkpilot backup`."""

from pathlib import Path
from typing import Annotated

import typer

from linkpilot.cli.connection import Target, with_target


def register(app: typer.Typer) -> None:
    app.command()(with_target(backup))


def backup(
    target: Target,
    file: Annotated[Path, typer.Argument(help="A new file.")],
    deadline: Annotated[float, typer.Option(min=1, max=1e6, metavar="SECONDS")] = 600,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Copy a running server's profiles and links to a file.

    `linkpilot restore` loads it into a running server, and `serve --state` starts from it.
    """
    from linkpilot.cli.backups import back_up
    from linkpilot.cli.output import print_json

    moved = back_up(target, file, deadline)
    if as_json:
        print_json(moved._asdict())
    else:
        print(f"Saved to {file}. Profiles: {moved.profiles}. Cells: {moved.cells}.")
