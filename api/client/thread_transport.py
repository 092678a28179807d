"""gRPC for the blocking Client, kept off its callers' threads.

A signal handler may raise between any two bytecodes of the main thread, and would leave a lock
written in Python held: a Condition, an Event, a Queue, and so any object of grpcio's. Callers touch
only SimpleQueue.put and plain locks, which are written in C. One thread starts and cancels the
calls, and grpcio's own threads hand the replies over.
"""

import atexit
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

import grpc

from linkpilot.api.client.transport import STEP_STREAM, Metadata, closed_error, stream_error
from linkpilot.api.errors import LinkpilotError, UnavailableError
from linkpilot.api.status import error_of

_CLOSING_WAIT_S = 0.25  # closing takes milliseconds, unless a frozen peer holds up a write
_Fail = Callable[[LinkpilotError], None]


class ThreadReply:
    """Not a SimpleQueue: on Python 3.11 its `get` can overlook a short timeout, and never end."""

    __slots__ = ("_pending", "outcome")

    def __init__(self) -> None:
        self.outcome: Any = None
        self._pending = threading.Lock()
        self._pending.acquire()

    def set(self, outcome: object) -> None:
        if self.outcome is None:
            self.outcome = outcome
            with suppress(RuntimeError):  # a reply and its stream's end came at the same moment
                self._pending.release()

    def wait(self, timeout_s: float) -> None:
        if self.outcome is None and timeout_s > 0:
            self._pending.acquire(timeout=timeout_s)


class ThreadTransport:
    def __init__(self, channel: grpc.Channel) -> None:
        self._channel = channel
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._calls: dict[_Fail, Any] = {}  # those in progress, by how each one's caller is told
        self._stopping, self._stopped = False, ThreadReply()
        _running.add(self)
        threading.Thread(target=self._work, name="linkpilot-client", daemon=True).start()

    def open_stream(self, metadata: Metadata) -> "ThreadStream":
        exchanges = _Exchanges()
        cancel = partial(self._jobs.put, partial(self._cancel, exchanges.fail))
        stream = ThreadStream(exchanges, cancel)  # first, so that an interrupt leaves none open
        self._submit(partial(exchanges.start, self._channel, metadata), exchanges.fail)
        return stream

    def call(self, rpc: Any, request: object, **options: Any) -> ThreadReply:
        reply = ThreadReply()

        def finish(call: Any) -> None:
            code = call.code()
            reply.set(
                call.result() if code is grpc.StatusCode.OK else error_of(code, call.details())
            )

        def start() -> Any:
            call = rpc.future(request, **options)
            call.add_done_callback(finish)
            return call

        self._submit(start, reply.set)
        return reply

    def stop(self) -> None:
        """Begin to close."""
        self._stopping = True
        self._jobs.put(None)

    def close(self, wait_s: float = _CLOSING_WAIT_S) -> None:
        self.stop()
        self._stopped.wait(wait_s)

    def _submit(self, start: Callable[[], Any], fail: _Fail) -> None:
        self._jobs.put(partial(self._start, start, fail))
        if self._stopping:  # so the job may never run
            fail(closed_error())

    def _work(self) -> None:
        while (job := self._jobs.get()) is not None:
            job()
        for fail in self._calls.copy():
            fail(closed_error())
            self._cancel(fail)
        self._channel.close()
        _running.discard(self)
        self._stopped.set(True)

    def _start(self, start: Callable[[], Any], fail: _Fail) -> None:
        try:
            call = self._calls[fail] = start()
        except Exception as error:  # such as no thread to be had; later calls need this one
            fail(UnavailableError(f"a call could not be started: {error}"))
        else:
            call.add_done_callback(lambda _: self._calls.pop(fail, None))

    def _cancel(self, fail: _Fail) -> None:
        fail(UnavailableError("the call was cancelled"))
        if (call := self._calls.pop(fail, None)) is not None:
            call.cancel()


class _Exchanges:
    """The side of a stream that grpcio's threads hold."""

    def __init__(self) -> None:
        self.queued: SimpleQueue[Any] = SimpleQueue()  # (request, reply); anything else ends it
        self.error: LinkpilotError | None = None
        self.awaited = ThreadReply()
        self.holder: object = None  # a weak reference, whose callback ends a dropped stream

    def start(self, channel: grpc.Channel, metadata: Metadata) -> Any:
        started: SimpleQueue[Any] = SimpleQueue()
        method: Any = channel.stream_stream(STEP_STREAM)
        call = method(self._requests(started), metadata=metadata)
        started.put(call)
        call.add_done_callback(lambda ended: self.fail(stream_error(ended.code(), ended.details())))
        return call

    def fail(self, error: LinkpilotError) -> None:
        self.error = self.error or error
        self.awaited.set(self.error)
        self.queued.put(None)

    def _requests(self, started: SimpleQueue[Any]) -> Iterator[bytes]:
        """grpcio runs this on a thread of its own, which may as well read the replies."""
        call = started.get()
        while isinstance(exchange := self.queued.get(), tuple):
            request, reply = exchange
            yield request
            try:
                reply.set(next(call))
            except (grpc.RpcError, StopIteration) as ended:
                # The call raises itself. In a cycle, its finalizer might run on a caller's thread.
                ended.__traceback__ = None
                return


class ThreadStream:
    def __init__(self, exchanges: _Exchanges, cancel: Callable[[], None]) -> None:
        self._exchanges, self.cancel = exchanges, cancel
        # A finalizer written in Python would swallow a KeyboardInterrupt that fell within it.
        exchanges.holder = weakref.ref(self, exchanges.queued.put)

    @property
    def ended(self) -> bool:
        return self._exchanges.error is not None

    def send(self, request: bytes) -> ThreadReply:
        exchanges = self._exchanges
        reply = exchanges.awaited = ThreadReply()
        exchanges.queued.put((request, reply))
        if exchanges.error is not None:
            reply.set(exchanges.error)
        return reply


_running: set[ThreadTransport] = set()


@atexit.register
def _close_all() -> None:
    """grpcio's finalizers wait for its threads, which Python stops right after this."""
    transports, ends_s = _running.copy(), time.monotonic() + _CLOSING_WAIT_S
    for transport in transports:
        transport.stop()
    for transport in transports:
        transport.close(ends_s - time.monotonic())
