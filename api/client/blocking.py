"""The Client."""

import math
import queue
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, Concatenate, Self, Unpack

import grpc

from linkpilot.api.addresses import DEFAULT_ADDRESS
from linkpilot.api.client import calls
from linkpilot.api.client.calls import Call, Result
from linkpilot.api.client.connection import Attempts, Options
from linkpilot.api.client.core import ClientCore, Lane
from linkpilot.api.errors import LinkpilotError, UnavailableError
from linkpilot.api.request import Arguments, Step, checked_step, method
from linkpilot.api.rows import Decisions
from linkpilot.api.status import error_of
from linkpilot.api.step_codec import for_stream


def _admin(
    build: Callable[Arguments, Call[Result]],
) -> Callable[Concatenate["Client", Arguments], Result]:
    def send(client: "Client", call: Call[Result]) -> Result:
        return client._administer(call)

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
        lane = self._take_lane(step.cell)
        try:
            request, attempts = lane.encode(step), self._step_attempts()
            exchange = self._exchange
            while True:
                try:
                    return self._decisions(step, lane, exchange(lane, request, attempts))
                except LinkpilotError as error:
                    lane.hang_up()
                    time.sleep(attempts.pause_after(error))
                    exchange = self._retry
        except UnavailableError as error:
            return self._after_miss(step, error)
        finally:
            self._return_lane(lane)

    def _exchange(self, lane: Lane, request: bytes, attempts: Attempts) -> Any:
        stream = lane.stream
        if stream is None:
            self._check_open()
            lane.requests = queue.SimpleQueue()
            metadata = self.connection.metadata(lane.cell)
            stream = self._step_stream(iter(lane.requests.get, None), metadata=metadata)
            lane.stream = stream
        lane.ends_s = attempts.ends_s
        try:
            lane.requests.put(for_stream(request))
            return next(stream).step
        except StopIteration:
            raise UnavailableError("the server ended the stream") from None
        except grpc.RpcError as error:
            raise error_of(error.code(), error.details()) from None
        except BaseException:
            lane.hang_up()
            raise
        finally:
            lane.ends_s = math.inf

    def _retry(self, lane: Lane, request: bytes, attempts: Attempts) -> Any:
        self._check_open()
        metadata = self.connection.metadata(lane.cell)
        try:
            return self._unary_step(request, timeout=attempts.remaining_s(), metadata=metadata)
        except grpc.RpcError as error:
            raise error_of(error.code(), error.details()) from None

    def _administer(self, call: Call[Result]) -> Result:
        attempts, metadata = self._admin_attempts(), self.connection.metadata(call.cell)
        while True:
            try:
                rpc = getattr(self._admin, call.rpc)
                reply = rpc(call.request, timeout=attempts.remaining_s(), metadata=metadata)
                return call.read(reply, self._fallbacks)
            except grpc.RpcError as error:
                time.sleep(attempts.pause_after(error_of(error.code(), error.details())))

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
