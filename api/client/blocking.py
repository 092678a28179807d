"""The Client."""

import math
import threading
import time
import weakref
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, Self, Unpack

from linkpilot.api.addresses import DEFAULT_ADDRESS
from linkpilot.api.client import calls
from linkpilot.api.client.calls import Call, Result
from linkpilot.api.client.connection import Options
from linkpilot.api.client.core import STEP_STREAM, ClientCore, Lane
from linkpilot.api.client.direct_stream import DirectStream
from linkpilot.api.errors import LinkpilotError
from linkpilot.api.request import Arguments, Step, checked_step, method
from linkpilot.api.rows import Decisions
from linkpilot.api.step_codec import for_stream
from linkpilot.v1.pilot_pb2 import StepResponse, StepStreamResponse


def _result_of(work: Coroutine[Any, Any, Result]) -> Result:
    try:
        work.send(None)
    except StopIteration as finished:
        return finished.value  # type: ignore[no-any-return]
    raise RuntimeError("the blocking client cannot suspend")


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

    def __init__(self, address: str = DEFAULT_ADDRESS, **options: Unpack[Options]) -> None:
        super().__init__(address, **options)
        stop = threading.Event()
        arguments = (self._lanes, self.connection.deadline_s, stop)
        threading.Thread(target=_enforce_deadlines, args=arguments, daemon=True).start()
        self._stop_watching = weakref.finalize(self, stop.set)
        self._stop_watching.atexit = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._hang_up_all()
        self._stop_watching()
        self._channel.close()

    def _run(self, step: Step) -> Decisions:
        if self._falls_back:
            step = self._fallbacks.with_unsent_resets(step)
        lane, ends_s = self._take_lane(step.cell), time.monotonic() + self.connection.deadline_s
        try:
            request = lane.encode(step)
            try:
                return self._decisions(step, lane, self._exchange(lane, request, ends_s))
            except LinkpilotError as error:
                return _result_of(self._recover(step, lane, request, ends_s, error))
        finally:
            self._return_lane(lane)

    def _exchange(self, lane: Lane, request: bytes, ends_s: float) -> StepResponse:
        if (stream := lane.stream) is None:
            self._check_open()
            metadata = self.connection.metadata(lane.cell)
            stream = lane.stream = DirectStream(self._channel, STEP_STREAM, metadata)
        lane.ends_s = ends_s
        try:
            return StepStreamResponse.FromString(stream.exchange(for_stream(request))).step
        except BaseException:
            lane.hang_up()
            raise
        finally:
            lane.ends_s = math.inf

    async def _reply_of(self, call: Any) -> Any:
        return call

    async def _sleep(self, duration_s: float) -> None:
        time.sleep(duration_s)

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


def _enforce_deadlines(lanes: set[Lane], deadline_s: float, stop: threading.Event) -> None:
    """Cancel streams whose reply is overdue, since gRPC has no deadline for one message.

    Waking at least twice per deadline means that a step need not signal this thread.
    """
    wait_s = deadline_s / 2
    while not stop.wait(wait_s):
        now_s, wait_s = time.monotonic(), deadline_s / 2
        for lane in lanes.copy():
            stream, remaining_s = lane.stream, lane.ends_s - now_s
            if remaining_s > 0:
                wait_s = min(wait_s, remaining_s)
            elif stream is not None:
                stream.cancel()
    for lane in lanes.copy():  # of a Client that was dropped without being closed
        lane.hang_up()
