"""The Client for asyncio."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, Self, Unpack

import grpc

from linkpilot.api.addresses import DEFAULT_ADDRESS
from linkpilot.api.client import calls
from linkpilot.api.client.asyncio_transport import AsyncioTransport
from linkpilot.api.client.calls import Call, Result
from linkpilot.api.client.connection import Connection, Options
from linkpilot.api.client.core import ClientCore, Waiting
from linkpilot.api.request import Arguments, Step, checked_step, method
from linkpilot.api.rows import Decisions


async def _result_of(work: Waiting[Result]) -> Result:
    try:
        while True:
            reply, timeout_s = next(work)
            if reply is None:
                await asyncio.sleep(timeout_s)
            elif reply.outcome is None:
                await asyncio.wait([reply.task], timeout=timeout_s)
    except StopIteration as finished:
        return finished.value  # type: ignore[no-any-return]
    finally:
        work.close()


def _admin(
    build: Callable[Arguments, Call[Result]],
) -> Callable[Concatenate["AsyncClient", Arguments], Coroutine[Any, Any, Result]]:
    def send(client: "AsyncClient", call: Call[Result]) -> Coroutine[Any, Any, Result]:
        return _result_of(client._administer(call))

    return method(build, send)


class AsyncClient(ClientCore):
    """`Client` with every method awaited. Make it inside its event loop; tasks may share it."""

    _calls_to_caller = 3

    _transport: AsyncioTransport

    def __init__(self, address: str = DEFAULT_ADDRESS, **options: Unpack[Options]) -> None:
        connection = Connection(address, **options)
        channel = connection.open_channel(grpc.aio)
        super().__init__(connection, channel, AsyncioTransport(channel))

    async def __aenter__(self) -> Self:
        await _result_of(self._learn_profiles())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        self._closed = True
        await self._transport.close()

    async def _run(self, step: Step) -> Decisions:
        return self._decisions(*await _result_of(self._step(step)))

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
