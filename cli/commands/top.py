"""`linkpilot top`."""

from typing import Annotated

import typer

from linkpilot.cli.connection import Target, with_target
from linkpilot.cli.options import Json


def register(app: typer.Typer) -> None:
    app.command()(with_target(top))


def top(
    target: Target,
    profile: Annotated[str | None, typer.Option(metavar="NAME", help="Only this one's.")] = None,
    cell: Annotated[str | None, typer.Option(metavar="NAME", help="Only this one's.")] = None,
    interval: Annotated[float, typer.Option(metavar="SECONDS", help="Between refreshes.")] = 1.0,
    once: Annotated[
        bool, typer.Option("--once", help="Print one view and exit, as it does into a pipe.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Watch a server's cells and worst links, live. --json prints one view and exits."""
    import time
    from contextlib import suppress

    from rich.live import Live

    from linkpilot.api import InvalidError
    from linkpilot.cli.output import print_json, stdout_console
    from linkpilot.cli.top_view import TopView

    if not 0.1 <= interval <= 3600:
        raise InvalidError(f"--interval must lie between 0.1 and 3600 seconds, not {interval:g}")
    console = stdout_console()
    with target.connect(admin_deadline_s=2.0) as pilot:
        view = TopView(pilot, target.address, profile, cell)
        view.refresh()
        if once or as_json or not console.is_terminal:
            time.sleep(interval)  # rates need two samples
            view.refresh()
            if as_json:
                print_json(view.document())
            else:
                console.print(view.render(console.height))
            return
        with suppress(KeyboardInterrupt), Live(screen=True, auto_refresh=False) as live:
            while True:
                live.update(view.render(console.height), refresh=True)
                time.sleep(interval)
                view.refresh_or_note_failure()
