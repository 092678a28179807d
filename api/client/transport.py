"""What the clients need of gRPC. Nothing here waits: a request returns a `Reply` at once.

gRPC's own deadlines and cancellation take effect only once a write to the socket has finished,
which a frozen peer can put off for ever. So a caller waits on a `Reply`, never on gRPC.
"""

from typing import Any, Protocol

import grpc

from linkpilot.api.errors import LinkpilotError, UnavailableError
from linkpilot.api.status import error_of

Metadata = tuple[tuple[str, str], ...]
STEP_STREAM = "/linkpilot.v1.PilotService/StepStream"


class Reply(Protocol):
    @property
    def outcome(self) -> Any:
        """None until it comes; then the message, or a LinkpilotError."""


class Stream(Protocol):
    """One reply for each request, in order. A stream that is dropped ends."""

    @property
    def ended(self) -> bool: ...

    def send(self, request: bytes) -> Reply: ...

    def cancel(self) -> None: ...


class Transport(Protocol):
    def open_stream(self, metadata: Metadata) -> Stream: ...

    def call(self, rpc: Any, request: object, **options: Any) -> Reply:
        """`rpc` is a unary method of the channel, and `options` are its keyword arguments."""


def closed_error() -> LinkpilotError:
    return LinkpilotError("the client is closed")


def stream_error(code: grpc.StatusCode, details: str | None) -> LinkpilotError:
    # A write can fail on an ended stream before its real status is known.
    if code is grpc.StatusCode.OK or "Internal error from Core" in (details or ""):
        return UnavailableError("the server ended the stream")
    return error_of(code, details)
