"""The Client."""

import time
import weakref
from collections.abc import Callable
from typing import Concatenate, Self, Unpack

from linkpilot.api.addresses import DEFAULT_ADDRESS
from linkpilot.api.client import calls
from linkpilot.api.client.calls import Call, Result
from linkpilot.api.client.connection import Connection, Options
from linkpilot.api.client.core import ClientCore, Waiting
from linkpilot.api.client.thread_transport import ThreadTransport
from linkpilot.api.request import Arguments, Step, checked_step, method
from linkpilot.api.rows import Decisions


def _result_of(work: Waiting[Result]) -> Result:
    try:
        while True:
            reply, timeout_s = next(work)
            if reply is None:
                time.sleep(timeout_s)
            else:
                reply.wait(timeout_s)
    except StopIteration as finished:
        return finished.value  # type: ignore[no-any-return]
    finally:
        work.close()


def _admin(
    build: Callable[Arguments, Call[Result]],
) -> Callable[Concatenate["Client", Arguments], Result]:
    def send(client: "Client", call: Call[Result]) -> Result:
        return _result_of(client._administer(call))

    return method(build, send)


class Client(ClientCore):
    """A `Pilot` on a server at HOST:PORT or unix:PATH. Threads may share it.

    It reconnects by itself, and retries within the deadline without counting feedback twice.
    """

    _transport: ThreadTransport

    def __init__(self, address: str = DEFAULT_ADDRESS, **options: Unpack[Options]) -> None:
        connection = Connection(address, **options)
        channel = connection.open_channel()
        transport = ThreadTransport(channel)
        weakref.finalize(self, transport.stop).atexit = False
        super().__init__(connection, channel, transport)
        _result_of(self._learn_profiles())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed = True
        self._transport.close()

    def _run(self, step: Step) -> Decisions:
        return self._decisions(*_result_of(self._step(step)))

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
