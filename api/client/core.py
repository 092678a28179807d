"""What the blocking and the asyncio client share: everything but the waiting.

Whatever waits is a generator here. It yields the reply that it waits for, or None for a pause, and
the longest wait in seconds.
"""

import time
from collections.abc import Generator
from typing import Any

from linkpilot.api.client import calls
from linkpilot.api.client.calls import Call, Result
from linkpilot.api.client.connection import Attempts, Connection
from linkpilot.api.client.fallbacks import Fallbacks
from linkpilot.api.client.lanes import Lane, Lanes, Unanswered
from linkpilot.api.client.transport import Reply, Transport, closed_error
from linkpilot.api.errors import (
    DeadlineError,
    LinkpilotError,
    UnavailableError,
)
from linkpilot.api.request import Step
from linkpilot.api.rows import Decisions, warn_of_rejected
from linkpilot.api.step_codec import decode_decisions, decode_safest, for_stream
from linkpilot.v1 import admin_pb2_grpc, pilot_pb2, pilot_pb2_grpc
from linkpilot.v1.pilot_pb2 import StepResponse, StepStreamResponse

Waiting = Generator[tuple[Any, float], None, Result]
_HEALTH_CHECK_EVERY_S = 1.0  # while a step stays unanswered
_CONNECTING_WAIT_S = 60.0
_PROFILES_WAIT_S = 0.5  # for a new client to connect and learn each profile's safest arm


class ClientCore:
    _calls_to_caller = 4  # from `_decisions`, so that a warning names the caller's line

    def __init__(self, connection: Connection, channel: Any, transport: Transport) -> None:
        self.connection, self._transport = connection, transport
        self._falls_back = connection.on_miss == "fallback"
        self._fallbacks = Fallbacks(enabled=self._falls_back)
        self._admin = admin_pb2_grpc.AdminServiceStub(channel)  # type: ignore[no-untyped-call]
        self._pilot = pilot_pb2_grpc.PilotServiceStub(channel)  # type: ignore[no-untyped-call]
        # For retries: HAProxy drops the status of a stream that the server ends, so a refusal would
        # pass for an outage.
        self._unary_step = channel.unary_unary(
            "/linkpilot.v1.PilotService/Step", response_deserializer=StepResponse.FromString
        )
        self._health_check = channel.unary_unary("/grpc.health.v1.Health/Check")
        self._lanes = Lanes()
        self._closed = False
        self._connecting: Reply | None = None
        self._listed_profiles: Reply | None = None
        if self._falls_back:
            self._keep_connecting()
            self._list_profiles(timeout=connection.admin_deadline_s)

    def _list_profiles(self, **options: Any) -> None:
        request, metadata = pilot_pb2.ListSafestArmsRequest(), self.connection.metadata(None)
        self._listed_profiles = self._transport.call(
            self._pilot.ListSafestArms, request, metadata=metadata, **options
        )

    def _learn_profiles(self) -> Waiting[None]:
        """So that even a first step has something to fall back on."""
        if self._listed_profiles is not None:
            yield self._listed_profiles, min(_PROFILES_WAIT_S, self.connection.admin_deadline_s)

    def _step(self, step: Step) -> Waiting[tuple[Step, StepResponse | UnavailableError]]:
        """The step as it was sent, and its reply or else the reason to fall back."""
        ends_s = time.monotonic() + self.connection.deadline_s
        self._check_open()
        if self._falls_back:
            step = self._fallbacks.with_unsent_resets(step)
        lane = self._lanes.take(step.cell)
        try:
            request = lane.encode(step, self._falls_back)
            try:
                return step, (yield from self._exchange(lane, step.profile, request, ends_s))
            except LinkpilotError as error:
                self._check_open()
                attempts = Attempts(
                    self.connection.address,
                    self.connection.deadline_s,
                    ends_s,
                    patient=not self._falls_back,
                )
                yield None, attempts.pause_after(error)
            return step, (yield from self._unary(self._unary_step, request, lane.cell, attempts))
        except UnavailableError as error:
            if not self._falls_back:
                raise
            return step, error.with_traceback(None)
        finally:
            self._lanes.give_back(lane)

    def _exchange(
        self, lane: Lane, profile: str, request: bytes, ends_s: float
    ) -> Waiting[StepResponse]:
        if lane.unanswered is not None:
            yield from self._catch_up(lane, lane.unanswered, ends_s)
        if (stream := lane.stream) is None or stream.ended:
            self._check_open()
            stream = lane.stream = self._transport.open_stream(self.connection.metadata(lane.cell))
        reply, sent_s = stream.send(for_stream(request)), time.monotonic()
        lane.unanswered = Unanswered(reply, profile, sent_s + _HEALTH_CHECK_EVERY_S)
        yield reply, ends_s - sent_s
        if reply.outcome is None:
            raise DeadlineError
        try:
            response = StepStreamResponse.FromString(_message_of(reply)).step
            if response.request_id != lane.sequence:
                raise UnavailableError("a reply came for another request")
        except LinkpilotError:
            lane.hang_up()
            raise
        lane.unanswered = None
        return response

    def _catch_up(self, lane: Lane, late: Unanswered, ends_s: float) -> Waiting[None]:
        """Send nothing behind a step that is still unanswered.

        A stalled server then finds no backlog, and no old step arrives after a newer one. The
        stream is given up only if a new call gets through, as when a load balancer has taken a
        frozen server out.
        """
        while late.reply.outcome is None and not late.is_overtaken():
            if (now_s := time.monotonic()) >= ends_s:
                raise DeadlineError
            if late.health is not None and late.health.outcome is None:
                yield late.health, ends_s - now_s
            elif now_s < late.check_at_s:
                yield late.reply, min(ends_s, late.check_at_s) - now_s
            else:
                self._check_open()
                late.check_at_s = now_s + _HEALTH_CHECK_EVERY_S
                late.health = self._transport.call(
                    self._health_check,
                    b"",
                    timeout=_HEALTH_CHECK_EVERY_S,
                    metadata=self.connection.metadata(lane.cell),
                )
        if isinstance(outcome := late.reply.outcome, bytes):
            lane.unanswered = None
            response = StepStreamResponse.FromString(outcome).step
            self._fallbacks.note_safest(late.profile, decode_safest(response))
        else:
            lane.hang_up()

    def _administer(self, call: Call[Result]) -> Waiting[Result]:
        attempts = Attempts(self.connection.address, self.connection.admin_deadline_s)
        if self._falls_back and call.limited_profile is not None:
            yield from self._send(calls.get_profile(call.limited_profile), attempts)
        return (yield from self._send(call, attempts))

    def _send(self, call: Call[Result], attempts: Attempts) -> Waiting[Result]:
        rpc = getattr(self._admin, call.rpc)
        reply = yield from self._unary(rpc, call.request, call.cell, attempts)
        self._note_listed_profiles()  # before a deletion, which the list must not undo
        return call.read(reply, self._fallbacks)

    def _unary(
        self, rpc: Any, request: object, cell: str | None, attempts: Attempts
    ) -> Waiting[Any]:
        metadata = self.connection.metadata(cell)
        while True:
            self._check_open()
            reply = self._transport.call(
                rpc, request, timeout=attempts.remaining_s(), metadata=metadata
            )
            yield reply, attempts.remaining_s()
            try:
                return _message_of(reply)
            except LinkpilotError as error:
                self._check_open()
                if isinstance(error, UnavailableError):
                    self._keep_connecting()
                yield None, attempts.pause_after(error)

    def _keep_connecting(self) -> None:
        """While no call waits for a new connection, grpcio 1.71 attends to it only every 5 s."""
        if self._connecting is None or self._connecting.outcome is not None:
            self._connecting = self._transport.call(
                self._health_check, b"", timeout=_CONNECTING_WAIT_S, wait_for_ready=True
            )

    def _check_open(self) -> None:
        if self._closed:
            raise closed_error() from None

    def _note_listed_profiles(self) -> None:
        listed = self._listed_profiles and self._listed_profiles.outcome
        if isinstance(listed, pilot_pb2.ListSafestArmsResponse):
            self._fallbacks.note_listed(listed.safest_arms)
            self._listed_profiles = None

    def _decisions(self, step: Step, response: StepResponse | UnavailableError) -> Decisions:
        if isinstance(response, UnavailableError):
            self._note_listed_profiles()
            is_asking = self._listed_profiles and self._listed_profiles.outcome is None
            if not (is_asking or self._fallbacks.knows(step.profile)):
                self._list_profiles(timeout=_CONNECTING_WAIT_S, wait_for_ready=True)
            return self._fallbacks.decide(step)
        decisions = decode_decisions(response, step.schedule)
        if self._falls_back:
            self._fallbacks.remember(step, decisions, decode_safest(response))
        if decisions.rejected:
            warn_of_rejected(decisions, self._calls_to_caller)
        return decisions


def _message_of(reply: Reply) -> Any:
    if (outcome := reply.outcome) is None:
        raise DeadlineError
    if isinstance(outcome, LinkpilotError):
        # A copy: the reply's own would tie this stack, and its large request, into a cycle.
        raise type(outcome)(*outcome.args)
    return outcome
