"""gRPC for the AsyncClient. Each request runs in a task of its own, which no caller awaits.

grpcio reports a call that was cancelled here by raising CancelledError, which must not reach a
caller's task.
"""

import asyncio
import weakref
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

import grpc

from linkpilot.api.client.transport import STEP_STREAM, Metadata, stream_error
from linkpilot.api.errors import UnavailableError
from linkpilot.api.status import error_of


class TaskReply:
    def __init__(self, task: asyncio.Task[Any]) -> None:
        self.task = task

    @property
    def outcome(self) -> Any:
        if self.task.cancelled():
            return UnavailableError("the call was cancelled")
        return self.task.result() if self.task.done() else None


class AsyncioTransport:
    def __init__(self, channel: grpc.aio.Channel) -> None:
        self._channel = channel
        self._streams: weakref.WeakSet[AsyncioStream] = weakref.WeakSet()
        self._tasks: set[asyncio.Task[Any]] = set()

    def open_stream(self, metadata: Metadata) -> "AsyncioStream":
        method: Any = self._channel.stream_stream(STEP_STREAM)
        stream = AsyncioStream(self, method(metadata=metadata))
        self._streams.add(stream)
        return stream

    def call(self, rpc: Any, request: object, **options: Any) -> TaskReply:
        async def outcome() -> Any:
            try:
                return await rpc(request, **options)
            except grpc.aio.AioRpcError as error:
                return error_of(error.code(), error.details())

        return self.start(outcome())

    def start(self, work: Coroutine[Any, Any, Any]) -> TaskReply:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return TaskReply(task)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        for stream in self._streams:
            stream.cancel()
        await self._channel.close(None)


class AsyncioStream:
    def __init__(self, transport: AsyncioTransport, call: Any) -> None:
        self._transport, self._call = transport, call
        self._latest: TaskReply | None = None
        weakref.finalize(self, _cancel_soon, asyncio.get_running_loop(), call).atexit = False

    @property
    def ended(self) -> bool:
        return bool(self._call.done())

    def send(self, request: bytes) -> TaskReply:
        self._latest = self._transport.start(self._exchange(request))
        return self._latest

    def cancel(self) -> None:
        self._call.cancel()
        if self._latest is not None:
            self._latest.task.cancel()

    async def _exchange(self, request: bytes) -> Any:
        call = self._call
        with suppress(grpc.RpcError, asyncio.InvalidStateError):
            await call.write(request)
            if (message := await call.read()) is not grpc.aio.EOF:
                return message
        return stream_error(await call.code(), await call.details())


def _cancel_soon(loop: asyncio.AbstractEventLoop, call: Any) -> None:
    """grpcio keeps a dropped call open. Garbage is collected on any thread, at any time."""
    with suppress(RuntimeError):  # the loop is closed
        loop.call_soon_threadsafe(call.cancel)
