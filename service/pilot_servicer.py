"""The hot path over gRPC: decode, call the Engine, encode."""

import time
from typing import Any

import grpc

from linkpilot.api.errors import InvalidError
from linkpilot.api.request import Step, checked_step
from linkpilot.api.rows import Decisions, Measurements, Outcomes
from linkpilot.api.step_codec import decode_step, encode_decisions, encode_safest, for_stream
from linkpilot.service.call_stats import CallStats
from linkpilot.service.handlers import Context
from linkpilot.service.long_steps import run_in_parts
from linkpilot.service.polling import Polling
from linkpilot.service.safest import safest_arms
from linkpilot.service.state.keeper import Keeper
from linkpilot.service.streams import Stream, Streams
from linkpilot.v1 import pilot_pb2


class PilotServicer:
    def __init__(self, keeper: Keeper, stats: CallStats, streams: Streams, poll_s: float) -> None:
        self._polling = Polling(poll_s)
        self._keeper, self._engine = keeper, keeper.engine
        self._stream_latencies = stats.latencies["StepStream"]
        self._streams = streams

    async def _run(self, step: Step, all_or_nothing: bool = False) -> Decisions:
        asked_s = time.perf_counter()
        if not self._keeper.is_ready(step.cell, step.profile):
            await self._keeper.prepare(step.cell, step.profile)
        if not all_or_nothing and self._engine.is_costly(step):
            return await run_in_parts(self._keeper, step)
        decisions = self._engine.run(step, all_or_nothing)
        self._polling.note_reply(asked_s, time.perf_counter())
        return decisions

    async def _answer(self, request: pilot_pb2.StepRequest, step: Step) -> bytes:
        reply = encode_decisions(await self._run(step), request.request_id)
        if request.ask_safest:
            reply += encode_safest(safest_arms(self._engine, step))
        return reply

    async def ListSafestArms(self, _: object) -> pilot_pb2.ListSafestArmsResponse:
        await self._keeper.prepare(None, None)
        with self._engine.lock:
            setups = self._engine.site.catalog.setups
            arms = {name: int(setup.safest_first[0]) for name, setup in setups.items()}
        return pilot_pb2.ListSafestArmsResponse(safest_arms=arms)

    async def Decide(self, request: pilot_pb2.DecideRequest) -> pilot_pb2.DecideResponse:
        step = checked_step(
            request.profile,
            [request.link],
            time_s=_optional(request, "time_s"),
            cell=request.cell,
            schedule=request.schedule or 1,
            hold=request.hold or 1,
        )
        decisions = await self._run(step)
        return pilot_pb2.DecideResponse(
            arm=int(decisions.arm[0]),
            fallback_arm=int(decisions.fallback[0]),
            schedule=decisions.schedule[0].tolist() if step.schedule > 1 else None,
            created=bool(decisions.created[0]),
            exploring=bool(decisions.exploring[0]),
            target_unreachable=bool(decisions.target_unreachable[0]),
            instance_id=decisions.instance_id,
        )

    async def Report(self, request: pilot_pb2.ReportRequest) -> pilot_pb2.ReportResponse:
        decisions = await self._run(_step_of_report(request), all_or_nothing=True)
        return pilot_pb2.ReportResponse(
            duplicate=decisions.duplicate, instance_id=decisions.instance_id
        )

    async def Step(self, request: pilot_pb2.StepRequest) -> bytes:
        return await self._answer(request, decode_step(request))

    async def StepStream(self, context: Context) -> None:
        with self._streams.opened() as stream:
            while await self._serve_next(context, stream):
                pass

    async def _serve_next(self, context: Context, stream: Stream) -> bool:
        """A function of its own, so that an idle stream holds nothing of its last request."""
        if (received := await context.read()) is grpc.aio.EOF:
            return False
        started_s = time.perf_counter()
        request = pilot_pb2.StepStreamRequest.FromString(received).step
        step = decode_step(request)
        if step.cell != stream.cell:
            stream.serve(step.cell)
        reply = for_stream(await self._answer(request, step))
        stream.writing_since_s = now_s = time.perf_counter()
        self._stream_latencies.add(now_s - started_s)
        await context.write(reply)
        stream.writing_since_s = None
        return True


def _step_of_report(request: pilot_pb2.ReportRequest) -> Step:
    link, time_s = [request.link], _optional(request, "time_s")
    outcomes = measurements = None
    counted = bool(request.acks or request.nacks)
    if counted or request.HasField("arm") or request.HasField("loss"):
        loss = _optional(request, "loss")
        counts = (request.acks, request.nacks) if counted or loss is None else (None, None)
        arm = _optional(request, "arm")
        outcomes = Outcomes(link, arm, *counts, loss=loss, time_s=time_s, kind=request.kind)
    columns = {name: _optional(request, name) for name in ("snr_db", "cqi", "beam")}
    if any(value is not None for value in columns.values()):
        measurements = Measurements(link, **columns, time_s=time_s)
    if outcomes is None and measurements is None:
        raise InvalidError("a report needs an outcome or a measurement")
    return checked_step(
        request.profile,
        outcomes=outcomes,
        measurements=measurements,
        cell=request.cell,
        source=request.retry_key.source,
        sequence=request.retry_key.sequence if request.retry_key.source else None,
    )


def _optional(message: Any, name: str) -> Any:
    return getattr(message, name) if message.HasField(name) else None
