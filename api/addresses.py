"""Addresses: HOST:PORT, or unix:PATH."""

import ipaddress
from pathlib import Path
from urllib.parse import urlsplit

from linkpilot.api.errors import InvalidError

DEFAULT_ADDRESS = "127.0.0.1:50051"
CELL_HEADER = "linkpilot-cell"


def socket_path(address: str) -> Path | None:
    return Path(urlsplit(address).path) if address.startswith("unix:") else None


def host_and_port(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port is not None and not (parts.path or parts.username):
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise InvalidError(f"{address!r} is not an address; write HOST:PORT or unix:PATH")


def is_local(address: str) -> bool:
    """Whether traffic surely stays on this machine. Other names could resolve to anything."""
    if socket_path(address):
        return True
    host, _ = host_and_port(address)
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
