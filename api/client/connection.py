"""Where a client connects, with what credentials, and how long it waits."""

import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypedDict
from urllib.parse import quote

import grpc

from linkpilot.api.addresses import CELL_HEADER, is_local
from linkpilot.api.errors import (
    DeadlineError,
    InvalidError,
    LimitError,
    LinkpilotError,
    UnavailableError,
)
from linkpilot.api.limits import MAX_MESSAGE_BYTES
from linkpilot.api.pem import read_pem

_CHANNEL_OPTIONS = (
    ("grpc.max_send_message_length", MAX_MESSAGE_BYTES),
    ("grpc.max_receive_message_length", -1),
    # gRPC's own back-off grows to two minutes, and is shared by all channels to an address.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.min_reconnect_backoff_ms", 5_000),  # despite its name, the time allowed for connecting
    ("grpc.use_local_subchannel_pool", 1),
    # Notice a server that vanished without closing its connection.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 5_000),
    ("grpc.http2.ping_timeout_ms", 5_000),  # or an unanswered ping is given a minute
    ("grpc.http2.max_pings_without_data", 0),  # or pings all but stop on an idle stream
    ("grpc.enable_retries", 0),  # ours know which requests are safe, and buffer nothing
    ("grpc.enable_http_proxy", 0),
)
_RETRY_PAUSE_S = 0.02


class Options(TypedDict, total=False):
    """The keyword arguments of a Client. `Connection` documents them."""

    deadline_s: float
    admin_deadline_s: float
    on_miss: Literal["raise", "fallback"]
    tls: bool
    ca_file: str | Path | None
    cert_file: str | Path | None
    key_file: str | Path | None
    token: str | None
    insecure: bool


@dataclass(frozen=True)
class Connection:
    address: str
    deadline_s: float = 5.0  # for a step, reconnecting and retries included
    admin_deadline_s: float = 10.0
    on_miss: Literal["raise", "fallback"] = "raise"  # or return each link's last fallback arm
    tls: bool = False  # with the system's roots; any of the three files below implies TLS
    ca_file: str | Path | None = None
    cert_file: str | Path | None = None
    key_file: str | Path | None = None
    token: str | None = field(default=None, repr=False)
    insecure: bool = False  # allow a token to leave this machine unencrypted

    def __post_init__(self) -> None:
        local = is_local(self.address)
        if not (0 < self.deadline_s <= 1e6 and 0 < self.admin_deadline_s <= 1e6):
            raise InvalidError("a deadline must be above 0 and at most 1e6 seconds")
        if self.on_miss not in ("raise", "fallback"):
            raise InvalidError(f"on_miss must be 'raise' or 'fallback', not {self.on_miss!r}")
        if (self.cert_file is None) != (self.key_file is None):
            raise InvalidError("a client certificate needs both cert_file and key_file")
        if self.token and not (self.token.isascii() and self.token.isprintable()):
            raise InvalidError("the token must be one line of ASCII")
        if self.token and not (self._encrypted or local or self.insecure):
            raise InvalidError(f"refusing to send a token to {self.address} without TLS")

    @property
    def _encrypted(self) -> bool:
        return bool(self.tls or self.ca_file or self.cert_file)

    def open_channel(self, library: Any = grpc) -> Any:
        """`library` is grpc or grpc.aio."""
        if not self._encrypted:
            return library.insecure_channel(self.address, _CHANNEL_OPTIONS)
        pems = read_pem(self.ca_file, self.key_file, self.cert_file)
        credentials = grpc.ssl_channel_credentials(*pems)
        return library.secure_channel(self.address, credentials, _CHANNEL_OPTIONS)

    def metadata(self, cell: str | None) -> tuple[tuple[str, str], ...]:
        route = ((CELL_HEADER, quote(cell, safe="")),) if cell else ()
        return (*route, ("authorization", f"Bearer {self.token}")) if self.token else route


class Attempts:
    """One call's retries, within one deadline."""

    def __init__(
        self, address: str, deadline_s: float, ends_s: float | None = None, patient: bool = True
    ) -> None:
        self._ends_s = time.monotonic() + deadline_s if ends_s is None else ends_s
        self._address, self._deadline_s, self._patient = address, deadline_s, patient
        self._failures = 0

    def remaining_s(self) -> float:
        return self._ends_s - time.monotonic()

    def pause_after(self, error: LinkpilotError) -> float:
        """Seconds to wait before the next attempt. Raises if there should be none."""
        self._failures += 1
        if self._failures == 1 and isinstance(error, LimitError) and "max_streams" in str(error):
            return 0.0  # a retry needs no stream
        if not isinstance(error, UnavailableError):
            raise error from None
        if isinstance(error, DeadlineError) or self.remaining_s() <= 0:
            raise DeadlineError(
                f"no reply from {self._address} within {self._deadline_s:g} s"
            ) from None
        if self._failures == 1:
            return 0.0  # most often a stream from before a restart
        if not self._patient or self.remaining_s() <= 2 * _RETRY_PAUSE_S:
            raise UnavailableError(f"no service at {self._address}: {error}") from None
        return _RETRY_PAUSE_S
