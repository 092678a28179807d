"""Open the store that `--state` names, with the keeper that suits it."""

import os
from contextlib import ExitStack, closing
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from linkpilot.api.addresses import is_local
from linkpilot.api.errors import InvalidError
from linkpilot.service.engine import Engine
from linkpilot.service.settings import OFF, Settings
from linkpilot.service.state.keeper import Keeper, StoreKeeper
from linkpilot.service.state.sqlite_store import SqliteStore
from linkpilot.service.streams import Streams

_URL_OPTIONS = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")


def open_keeper(settings: Settings, engine: Engine, streams: Streams, cleanup: ExitStack) -> Keeper:
    if settings.state == OFF:
        return Keeper(engine)
    if "://" not in settings.state:
        file = cleanup.enter_context(closing(SqliteStore(Path(settings.state))))
        return StoreKeeper(engine, file, settings.checkpoint_every_s)
    password = _password(settings.state_password_file)
    _check_url(settings.state, needs_tls=bool(password) and not settings.insecure)
    if find_spec("valkey") is None:
        raise InvalidError("a Valkey store needs linkpilot's valkey extra: pip install valkey")
    from linkpilot.service.state.shared_keeper import SharedKeeper
    from linkpilot.service.state.valkey_store import ValkeyStore

    shared = cleanup.enter_context(closing(ValkeyStore(settings.state, password)))
    return SharedKeeper(engine, shared, settings.checkpoint_every_s, streams)


def _password(file: Path | None) -> str | None:
    if file is None:
        return os.environ.get("LINKPILOT_STATE_PASSWORD") or None
    return file.read_text(encoding="utf-8-sig", errors="replace").strip() or None


def _check_url(url: str, needs_tls: bool) -> None:
    """No message repeats the URL, which may hold a password by mistake."""
    try:
        parts = urlsplit(url)
        address = parts.netloc.rpartition("@")[2] + ("" if parts.port else ":6379")
        database = parts.path.strip("/") or "0"
        known = parts.scheme in ("valkey", "valkeys") and parts.hostname and database.isdecimal()
    except ValueError:
        known = False
    if not known or parts.fragment:
        raise InvalidError("state must be a file, off, or valkey[s]://[USER@]HOST[:PORT][/DB]")
    if parts.password is not None:
        raise InvalidError(
            "the state URL holds a password, which any process can read there; "
            "use --state-password-file or LINKPILOT_STATE_PASSWORD"
        )
    encrypted = parts.scheme == "valkeys"
    if parse_qs(parts.query).keys() - (_URL_OPTIONS if encrypted else ()):
        raise InvalidError(f"only a valkeys:// URL takes options: {', '.join(_URL_OPTIONS)}")
    if needs_tls and not encrypted and not is_local(address):
        raise InvalidError(
            "refusing to send Valkey's password beyond loopback without TLS (valkeys://); "
            "--insecure overrides this"
        )
