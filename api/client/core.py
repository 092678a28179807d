"""What the blocking and the asyncio client share: everything but the waiting.

Whatever waits is a coroutine here. The blocking client's never suspend, so it needs no event loop.
"""

import math
import secrets
import threading
import warnings
from abc import ABC, abstractmethod
from typing import Any, Unpack

import grpc

from linkpilot.api.addresses import DEFAULT_ADDRESS
from linkpilot.api.client.calls import Call, Result
from linkpilot.api.client.connection import Attempts, Connection, Options
from linkpilot.api.client.fallbacks import Fallbacks
from linkpilot.api.errors import LinkpilotError, RejectedRowsWarning, UnavailableError
from linkpilot.api.limits import check_name
from linkpilot.api.request import Step
from linkpilot.api.rows import Decisions
from linkpilot.api.status import error_of
from linkpilot.api.step_codec import decode_decisions, encode_step
from linkpilot.v1 import admin_pb2_grpc, pilot_pb2

STEP_STREAM = "/linkpilot.v1.PilotService/StepStream"
_MOST_IDLE_LANES = 256


class Lane:
    """A stream to one cell, used by one caller at a time.

    Each lane is a retry source of its own, so its sequence numbers reach the server in order.
    """

    def __init__(self, cell: str) -> None:
        self.cell = cell
        self.source = secrets.token_urlsafe(12)
        self.sequence = 0
        self.stream: Any = None
        self.ends_s = math.inf  # the deadline of the exchange in progress

    def encode(self, step: Step) -> bytes:
        self.sequence += 1
        key = (step.source, step.sequence) if step.source else (self.source, self.sequence)
        return encode_step(step, *key, self.sequence)

    def hang_up(self) -> None:
        """A reply still on its way goes with the stream, and is never taken for the next."""
        stream, self.stream = self.stream, None
        if stream is not None:
            stream.cancel()


class ClientCore(ABC):
    _grpc: Any = grpc

    def __init__(self, address: str = DEFAULT_ADDRESS, **options: Unpack[Options]) -> None:
        self.connection = Connection(address, **options)
        self._falls_back = self.connection.on_miss == "fallback"
        self._fallbacks = Fallbacks(enabled=self._falls_back)
        self._channel = self.connection.open_channel(self._grpc)
        self._admin = admin_pb2_grpc.AdminServiceStub(self._channel)  # type: ignore[no-untyped-call]
        # For retries: HAProxy drops the status of a stream that the server ends, so a refusal would
        # pass for an outage.
        self._unary_step = self._channel.unary_unary(
            "/linkpilot.v1.PilotService/Step",
            response_deserializer=pilot_pb2.StepResponse.FromString,
        )
        self._lock = threading.Lock()
        self._lanes: set[Lane] = set()
        self._idle_lanes: dict[str, list[Lane]] = {}  # the least recently used cell first
        self._closed = False

    @abstractmethod
    async def _reply_of(self, call: Any) -> Any:
        """Given what a unary method of the channel has returned."""

    @abstractmethod
    async def _sleep(self, duration_s: float) -> None: ...

    async def _recover(
        self, step: Step, lane: Lane, request: bytes, ends_s: float, error: LinkpilotError
    ) -> Decisions:
        """After a step's stream has failed it: retry, fall back or raise."""
        lane.hang_up()
        attempts = Attempts(
            self.connection.address, self.connection.deadline_s, ends_s, not self._falls_back
        )
        try:
            await self._sleep(attempts.pause_after(error))
            reply = await self._unary(self._unary_step, request, lane.cell, attempts)
            return self._decisions(step, lane, reply)
        except UnavailableError:
            if not self._falls_back:
                raise
            return self._fallbacks.decide(step)

    async def _administer(self, call: Call[Result]) -> Result:
        attempts = Attempts(self.connection.address, self.connection.admin_deadline_s)
        reply = await self._unary(getattr(self._admin, call.rpc), call.request, call.cell, attempts)
        return call.read(reply, self._fallbacks)

    async def _unary(self, rpc: Any, request: object, cell: str | None, attempts: Attempts) -> Any:
        metadata = self.connection.metadata(cell)
        while True:
            self._check_open()
            try:
                call = rpc(request, timeout=attempts.remaining_s(), metadata=metadata)
                return await self._reply_of(call)
            except grpc.RpcError as error:
                await self._sleep(attempts.pause_after(error_of(error.code(), error.details())))

    def _check_open(self) -> None:
        if self._closed:
            raise LinkpilotError("the client is closed")

    def _take_lane(self, cell: str) -> Lane:
        with self._lock:
            if idle := self._idle_lanes.get(cell):
                return idle.pop()
            self._check_open()
            check_name("cell", cell)
            while len(self._lanes) >= _MOST_IDLE_LANES and self._idle_lanes:
                for stale in self._idle_lanes.pop(next(iter(self._idle_lanes))):
                    self._lanes.remove(stale)
                    stale.hang_up()
            lane = Lane(cell)
            self._lanes.add(lane)
            return lane

    def _return_lane(self, lane: Lane) -> None:
        with self._lock:
            idle = self._idle_lanes[lane.cell] = self._idle_lanes.pop(lane.cell, [])
            idle.append(lane)

    def _hang_up_all(self) -> None:
        with self._lock:
            self._closed = True
            self._idle_lanes.clear()
            for lane in self._lanes:
                lane.hang_up()

    def _decisions(self, step: Step, lane: Lane, response: pilot_pb2.StepResponse) -> Decisions:
        if response.request_id != lane.sequence:
            raise UnavailableError("a reply came for another request")
        decisions = decode_decisions(response, step.schedule)
        if self._falls_back:
            self._fallbacks.remember(step, decisions)
        if decisions.rejected:
            # No row number or count: Python shows each distinct text once, and remembers it.
            _, reason, table = decisions.rejected[0]
            message = f"some {table} were rejected (see Decisions.rejected): {reason}"
            warnings.warn(message, RejectedRowsWarning, stacklevel=4)
        return decisions
