"""`linkpilot serve`."""

from pathlib import Path
from typing import Annotated, Any

import typer


def register(app: typer.Typer) -> None:
    app.command(context_settings={"auto_envvar_prefix": "LINKPILOT"})(serve)


def _option(metavar: str, text: str, default: object = None) -> Any:
    """Defaults are None here, so that a value from the file shows through."""
    return typer.Option(
        metavar=metavar,
        help=text,
        show_default=default is not None and str(default),
        show_envvar=False,
    )


def serve(
    context: typer.Context,
    config: Annotated[Path | None, _option("FILE", "TOML settings and [profiles.NAME].")] = None,
    listen: Annotated[
        list[str] | None,
        _option("ADDRESS", "HOST:PORT or unix:PATH; may repeat.", "127.0.0.1:50051"),
    ] = None,
    metrics: Annotated[
        str | None, _option("ADDRESS", "HOST:PORT for Prometheus, or off.", "127.0.0.1:9464")
    ] = None,
    health: Annotated[
        str | None, _option("ADDRESS", "A port for health checks alone, without TLS.", "off")
    ] = None,
    state: Annotated[
        str | None, _option("FILE", "A file, valkey://HOST:PORT/DB, or off.", "linkpilot.db")
    ] = None,
    state_password_file: Annotated[
        Path | None, _option("FILE", "Valkey's password; or set LINKPILOT_STATE_PASSWORD.")
    ] = None,
    checkpoint_every_s: Annotated[
        float | None, _option("SECONDS", "Store what links have learnt this often.", 2)
    ] = None,
    tls_cert_file: Annotated[Path | None, _option("FILE", "The server's PEM chain.")] = None,
    tls_key_file: Annotated[Path | None, _option("FILE", "Its private key.")] = None,
    client_ca_file: Annotated[
        Path | None, _option("FILE", "Require client certificates that this CA signed.")
    ] = None,
    token_file: Annotated[
        Path | None, _option("FILE", "Bearer tokens, one a line; or set LINKPILOT_TOKEN.")
    ] = None,
    admin_token_file: Annotated[
        Path | None,
        _option("FILE", "Tokens that alone may administer; or set LINKPILOT_ADMIN_TOKEN."),
    ] = None,
    insecure: Annotated[
        bool | None,
        typer.Option(
            "--insecure",
            help="Listen beyond loopback without both TLS and authentication.",
            show_envvar=False,
        ),
    ] = None,
    max_profiles: Annotated[int | None, _option("N", "Profiles.", 256)] = None,
    max_cells: Annotated[int | None, _option("N", "Cells.", 4096)] = None,
    max_links: Annotated[int | None, _option("N", "Links in all.", 2_000_000)] = None,
    max_memory_mb: Annotated[int | None, _option("N", "Memory for link state.", 4096)] = None,
    max_streams: Annotated[int | None, _option("N", "Open streams.", 1024)] = None,
    max_labelled_cells: Annotated[
        int | None, _option("N", "(cell, profile) pairs with their own metric labels.", 64)
    ] = None,
    link_idle_s: Annotated[
        float | None, _option("SECONDS", "Drop a link idle this long, on its caller's clock.", 600)
    ] = None,
    cell_idle_s: Annotated[
        float | None, _option("SECONDS", "Drop a cell that nobody calls for this long.", 86_400)
    ] = None,
    write_timeout_s: Annotated[
        float | None, _option("SECONDS", "End a stream whose replies go unread this long.", 10)
    ] = None,
    poll_s: Annotated[
        float | None, _option("SECONDS", "Stay awake this long for a prompt caller.", 0.0005)
    ] = None,
    log_level: Annotated[
        str | None, _option("LEVEL", "debug, info, warning or error.", "info")
    ] = None,
    stop_with_stdin: Annotated[bool, typer.Option(hidden=True)] = False,
    warm: Annotated[bool, typer.Option(hidden=True, allow_from_autoenv=False)] = True,
) -> None:
    """Run the server.

    Each option can also be an environment variable (LINKPILOT_MAX_LINKS) or a key in the --config
    file (max_links). Flags win over the environment, and the environment over the file.
    """
    from linkpilot.service.server import serve as run_server
    from linkpilot.service.settings import load_settings

    given = {
        name: value
        for name, value in context.params.items()
        if name not in ("config", "stop_with_stdin", "warm")
    }
    run_server(load_settings(config, given), config, stop_with_stdin, warm)
