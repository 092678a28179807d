"""The server's settings, from a TOML file with flags and environment laid over it."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from linkpilot.api.addresses import DEFAULT_ADDRESS, socket_path
from linkpilot.api.errors import InvalidError
from linkpilot.api.expansion import expand
from linkpilot.api.mappings import from_mapping
from linkpilot.api.profile import Profile
from linkpilot.service.limits import Limits

OFF = "off"


@dataclass(frozen=True, kw_only=True)
class Settings(Limits):
    """`linkpilot serve --help` documents each."""

    listen: tuple[str, ...] = (DEFAULT_ADDRESS,)
    metrics: str = "127.0.0.1:9464"
    health: str = OFF
    state: str = "linkpilot.db"
    state_password_file: Path | None = None
    checkpoint_every_s: float = 2.0
    tls_cert_file: Path | None = None
    tls_key_file: Path | None = None
    client_ca_file: Path | None = None
    token_file: Path | None = None
    admin_token_file: Path | None = None
    insecure: bool = False
    write_timeout_s: float = 10.0
    poll_s: float = 0.0005
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    profiles: tuple[Profile, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.listen:
            raise InvalidError("listen needs at least one address")
        if socket_path(self.metrics):
            raise InvalidError("--metrics takes HOST:PORT: Prometheus cannot scrape a Unix socket")
        for name, address in (("metrics", self.metrics), ("health", self.health)):
            if address != OFF and ":" not in address:
                raise InvalidError(f"{name} must be HOST:PORT or {OFF}, not {address!r}")
        for name in ("write_timeout_s", "checkpoint_every_s"):
            value = getattr(self, name)
            if not 0 < value <= 1e6:
                raise InvalidError(f"{name} must be above 0 and at most 1e6, not {value}")
        if not 0 <= self.poll_s <= 1:
            raise InvalidError(f"poll_s must be from 0 to 1, not {self.poll_s}")


def load_settings(file: Path | None, overrides: Mapping[str, Any]) -> Settings:
    """An override that is None or empty was not given."""
    values = _read(file) if file else {}
    values |= {name: value for name, value in overrides.items() if value not in (None, (), [])}
    return from_mapping(Settings, values, str(file or "settings"))


def _read(file: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InvalidError(f"{file} is not TOML in UTF-8: {error}") from None
    if isinstance(values.get("listen"), str):
        values["listen"] = [values["listen"]]
    _anchor_paths(file, values)
    tables = values.get("profiles", {})
    if not (isinstance(tables, dict) and all(isinstance(each, dict) for each in tables.values())):
        raise InvalidError(f"{file}: declare each profile as a [profiles.NAME] table")
    values["profiles"] = [_profile(file, name, table) for name, table in tables.items()]
    return values


def _anchor_paths(file: Path, values: dict[str, Any]) -> None:
    """Paths in a file are relative to it, wherever the server is started."""
    for name in (each.name for each in fields(Settings)):
        value = values.get(name)
        is_path = name.endswith("_file") or name == "state"
        if is_path and isinstance(value, str) and value != OFF and "://" not in value:
            values[name] = str(file.parent / value)
    if isinstance(values.get("listen"), list):
        values["listen"] = [_beside(file, address) for address in values["listen"]]
    if "health" in values:
        values["health"] = _beside(file, values["health"])


def _beside(file: Path, address: object) -> object:
    path = socket_path(address) if isinstance(address, str) else None
    return f"unix:{file.parent / path}" if path else address


def _profile(file: Path, name: str, table: dict[str, Any]) -> Profile:
    profile = from_mapping(Profile, {**table, "name": name}, f"{file}: [profiles.{name}]")
    try:
        return expand(profile)
    except InvalidError as error:
        raise InvalidError(f"{file}: {error}") from None
