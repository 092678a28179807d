"""A stream of requests and replies that runs on its caller's own thread.

grpcio's blocking streams pass every message through two more threads, which is a third of a small
round trip. This uses the call objects beneath them, as grpcio's own blocking unary calls do. They
are not its public interface, so pyproject.toml admits only the releases that the tests have run on.
"""

import threading
from importlib import import_module
from typing import Any

import grpc

from linkpilot.api.errors import LinkpilotError, UnavailableError
from linkpilot.api.status import error_of

_core: Any = import_module("grpc._cython.cygrpc")
_CODES = {code.value[0]: code for code in grpc.StatusCode}
_NO_FLAGS = 0
_ENDED = object()  # the tag of the operations that last as long as the call


class DirectStream:
    """For one exchange at a time. Any thread may cancel it."""

    def __init__(self, channel: Any, method: str, metadata: tuple[tuple[str, str], ...]) -> None:
        self._status = _core.ReceiveStatusOnClientOperation(_NO_FLAGS)
        lasting = (
            _core.SendInitialMetadataOperation(metadata, _NO_FLAGS),
            _core.ReceiveInitialMetadataOperation(_NO_FLAGS),
            self._status,
        )
        self._call = channel._channel.segregated_call(
            _core.PropagationConstants.GRPC_PROPAGATE_DEFAULTS,
            method.encode(),
            None,  # the host
            None,  # the deadline
            metadata,
            None,  # the credentials
            ((lasting, _ENDED),),
        )
        self._waiting = threading.Lock()

    def exchange(self, request: bytes) -> bytes:
        call, reply = self._call, _core.ReceiveMessageOperation(_NO_FLAGS)
        with self._waiting:
            if call.operate((_core.SendMessageOperation(request, _NO_FLAGS), reply), None):
                if call.next_event().tag is _ENDED:
                    call.next_event()
                if (message := reply.message()) is not None:
                    return message  # type: ignore[no-any-return]
            self._wait_for_the_end()
        raise self._error()

    def cancel(self) -> None:
        """An exchange in progress fails, and frees the call itself."""
        self._call.cancel(grpc.StatusCode.CANCELLED.value[0], "cancelled by the client")
        if self._waiting.acquire(blocking=False):
            try:
                self._wait_for_the_end()
            finally:
                self._waiting.release()

    def _wait_for_the_end(self) -> None:
        """A call is freed with its last event, after which asking for one more would crash.

        An empty batch is accepted only while some event is still due, and adds one of its own.
        """
        while self._call.operate((), None):
            self._call.next_event()
            self._call.next_event()

    def _error(self) -> LinkpilotError:
        code = _CODES.get(self._status.code(), grpc.StatusCode.UNKNOWN)
        if code is grpc.StatusCode.OK:
            return UnavailableError("the server ended the stream")
        return error_of(code, self._status.details())
