"""The entry point: gathers the subcommands, and turns a mistake into one line."""

import os
import pkgutil
import sys
from importlib import import_module
from typing import Annotated

import typer

from linkpilot.cli import commands


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"linkpilot {version('linkpilot')}")
        raise typer.Exit


def _before_any_command(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, help="Show the version and exit."),
    ] = False,
) -> None:
    pass


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Tells a radio controller which rate or beam to use next, and learns from ACK/NACK.",
        no_args_is_help=True,
        context_settings={"help_option_names": ["-h", "--help"]},
        add_completion=False,
        pretty_exceptions_enable=False,  # they would print local variables, secrets among them
        rich_markup_mode=None,  # rich's help takes longer to import than all the rest
    )
    app.callback()(_before_any_command)
    for module in pkgutil.iter_modules(commands.__path__):
        import_module(f"{commands.__name__}.{module.name}").register(app)
    return app


def main() -> None:
    # gRPC's own lines are not JSON, repeat our errors, and come with every stranger's handshake.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    try:
        build_app()(prog_name="linkpilot")
    except Exception as error:
        from linkpilot.api.errors import LinkpilotError

        if not isinstance(error, LinkpilotError | OSError):
            raise
        sys.exit(f"error: {error}")
