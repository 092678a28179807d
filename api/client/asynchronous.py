"""The Client for asyncio."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, Self

import grpc

from linkpilot.api.client import calls
from linkpilot.api.client.calls import Call, Result
from linkpilot.api.client.core import STEP_STREAM, ClientCore, Lane
from linkpilot.api.errors import DeadlineError, LinkpilotError, UnavailableError
from linkpilot.api.request import Arguments, Step, checked_step, method
from linkpilot.api.rows import Decisions
from linkpilot.api.status import error_of
from linkpilot.api.step_codec import for_stream
from linkpilot.v1.pilot_pb2 import StepResponse, StepStreamResponse


def _admin(
    build: Callable[Arguments, Call[Result]],
) -> Callable[Concatenate["AsyncClient", Arguments], Coroutine[Any, Any, Result]]:
    def send(client: "AsyncClient", call: Call[Result]) -> Coroutine[Any, Any, Result]:
        return client._administer(call)

    return method(build, send)


class AsyncClient(ClientCore):
    """`Client` with every method awaited. Make it inside its event loop; tasks may share it."""

    _grpc = grpc.aio

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        self._hang_up_all()
        await self._channel.close()

    async def _run(self, step: Step) -> Decisions:
        if self._falls_back:
            step = self._fallbacks.with_unsent_resets(step)
        lane, ends_s = self._take_lane(step.cell), time.monotonic() + self.connection.deadline_s
        try:
            request = lane.encode(step)
            try:
                return self._decisions(step, lane, await self._exchange(lane, request))
            except LinkpilotError as error:
                return await self._recover(step, lane, request, ends_s, error)
        finally:
            self._return_lane(lane)

    async def _exchange(self, lane: Lane, request: bytes) -> StepResponse:
        if (stream := lane.stream) is None:
            self._check_open()
            metadata = self.connection.metadata(lane.cell)
            stream = lane.stream = self._channel.stream_stream(STEP_STREAM)(metadata=metadata)
        try:
            async with asyncio.timeout(self.connection.deadline_s):
                await stream.write(for_stream(request))
                reply = await stream.read()
        except TimeoutError:
            raise DeadlineError from None
        except (grpc.RpcError, asyncio.InvalidStateError):
            reply = grpc.aio.EOF
        except BaseException:
            lane.hang_up()
            raise
        if reply is grpc.aio.EOF:
            # A write can fail on an ended stream before its real status is known.
            code, details = await stream.code(), await stream.details()
            lost = code is grpc.StatusCode.OK or "Internal error from Core" in details
            raise (
                UnavailableError("the server ended the stream") if lost else error_of(code, details)
            )
        return StepStreamResponse.FromString(reply).step

    async def _reply_of(self, call: Any) -> Any:
        return await call

    async def _sleep(self, duration_s: float) -> None:
        await asyncio.sleep(duration_s)

    step = method(checked_step, _run)
    put_profile = _admin(calls.put_profile)
    get_profile = _admin(calls.get_profile)
    list_profiles = _admin(calls.list_profiles)
    delete_profile = _admin(calls.delete_profile)
    get_link = _admin(calls.get_link)
    list_links = _admin(calls.list_links)
    reset_link = _admin(calls.reset_link)
    delete_link = _admin(calls.delete_link)
    set_allowed_arms = _admin(calls.set_allowed_arms)
