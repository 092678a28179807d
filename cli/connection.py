"""The options of every command that reaches a server.

Give a command a `target: Target` parameter and register it as `with_target(command)`.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Unpack

import typer

from linkpilot.cli.options import with_option_group

if TYPE_CHECKING:
    from linkpilot.api import Client
    from linkpilot.api.client.connection import Options


def _option(flag: str, metavar: str | None, text: str) -> Any:
    variable = "LINKPILOT_" + flag.upper().replace("-", "_")
    return typer.Option(f"--{flag}", metavar=metavar, help=text, envvar=variable, show_envvar=False)


@dataclass(frozen=True)
class Target:
    server: Annotated[str | None, _option("server", "ADDRESS", "HOST:PORT or unix:PATH.")] = None
    tls: Annotated[bool, _option("tls", None, "Use TLS with the system's roots.")] = False
    ca_file: Annotated[Path | None, _option("ca-file", "FILE", "Use TLS with this CA.")] = None
    cert_file: Annotated[Path | None, _option("cert-file", "FILE", "Client certificate.")] = None
    key_file: Annotated[Path | None, _option("key-file", "FILE", "Its private key.")] = None
    token_file: Annotated[
        Path | None, _option("token-file", "FILE", "Bearer token; or set LINKPILOT_TOKEN.")
    ] = None
    insecure: Annotated[bool, _option("insecure", None, "Send a token without TLS.")] = False

    @property
    def address(self) -> str:
        from linkpilot.api.addresses import DEFAULT_ADDRESS

        return self.server or DEFAULT_ADDRESS

    def options(self) -> "Options":
        """For a Client or an AsyncClient."""
        tokens = os.environ.get("LINKPILOT_TOKEN", "")
        if self.token_file:
            tokens = self.token_file.read_text(encoding="utf-8-sig", errors="replace")
        return {
            "tls": self.tls,
            "ca_file": self.ca_file,
            "cert_file": self.cert_file,
            "key_file": self.key_file,
            "token": tokens.strip().partition("\n")[0].strip() or None,
            "insecure": self.insecure,
            "admin_deadline_s": 5.0,
        }

    def connect(self, **options: Unpack["Options"]) -> "Client":
        """To the server named, or else to the default address."""
        from linkpilot.api import Client

        return Client(self.address, **(self.options() | options))

    @contextmanager
    def or_private_server(self, warm: bool = True) -> Iterator["Target"]:
        """The server named, or else one that lives for this block.

        A caller that can wait for its first replies saves compiling the policies it does not use.
        """
        if self.server:
            yield self
            return
        from rich.console import Console

        from linkpilot.cli.server_process import ServerProcess

        with Console(stderr=True).status("Starting a server (the first start compiles kernels)"):
            server = ServerProcess("--warm" if warm else "--no-warm")
        with server:
            yield Target(server.address)


def with_target(command: Callable[..., None]) -> Callable[..., None]:
    """Show Target's fields as options, and pass them to the command as `target`."""
    return with_option_group(command, Target, "target")
