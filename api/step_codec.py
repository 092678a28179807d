"""Steps and decisions on the wire.

A packed fixed-width column is an array's own bytes behind a tag and a length, and protobuf merges
concatenated messages. So columns are written as bytes, ten times faster than through a message.
They are read through protobuf, since another writer may split or unpack them.
"""

from collections import defaultdict
from typing import Any

import numpy as np
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message
from numpy.typing import NDArray

from linkpilot.api.columns import NO_IDS
from linkpilot.api.request import Step, checked_step
from linkpilot.api.rows import Decisions, Measurements, Outcomes, Rejection
from linkpilot.api.safest import Safest
from linkpilot.v1 import pilot_pb2


def _tags(descriptor: Any) -> dict[str, int]:
    """Each field's tag when it is length-delimited. Field numbers below 16 take one byte."""
    message: Descriptor = descriptor
    return {field.name: field.number << 3 | 2 for field in message.fields}


_REQUEST = _tags(pilot_pb2.StepRequest.DESCRIPTOR)
_RESPONSE = _tags(pilot_pb2.StepResponse.DESCRIPTOR)
_OUTCOMES = _tags(pilot_pb2.Outcomes.DESCRIPTOR)
_MEASUREMENTS = _tags(pilot_pb2.Measurements.DESCRIPTOR)
_STREAMED = _tags(pilot_pb2.StepStreamRequest.DESCRIPTOR)["step"]  # the same in the response
_ID, _INT, _FLOAT, _BYTE = map(np.dtype, ("uint64", "int64", "float64", "uint8"))
_DTYPES = {
    FieldDescriptor.TYPE_FIXED64: _ID,
    FieldDescriptor.TYPE_SFIXED64: _INT,
    FieldDescriptor.TYPE_DOUBLE: _FLOAT,
}


def encode_step(
    step: Step, source: str, sequence: int, request_id: int, ask_safest: bool = False
) -> bytes:
    """A StepRequest."""
    head = pilot_pb2.StepRequest(profile=step.profile, cell=step.cell, request_id=request_id)
    if step.time_s is not None:
        head.time_s = step.time_s
    if step.schedule != 1 or step.hold != 1:
        head.schedule, head.hold = step.schedule, step.hold
    if ask_safest:
        head.ask_safest = True
    key = head.retry_key
    key.source, key.sequence = source, sequence
    parts = [head.SerializeToString(), _field(_REQUEST["links"], step.links.tobytes())]
    if step.outcomes is not None:
        parts.append(_field(_REQUEST["outcomes"], _columns(_OUTCOMES, step.outcomes)))
    if step.measurements is not None:
        parts.append(_field(_REQUEST["measurements"], _columns(_MEASUREMENTS, step.measurements)))
    if len(step.reset):
        parts.append(_field(_REQUEST["reset"], step.reset.tobytes()))
    return b"".join(parts)


def decode_step(request: pilot_pb2.StepRequest) -> Step:
    has, key = request.HasField, request.retry_key
    return checked_step(
        request.profile,
        _array(request.links, _ID),
        outcomes=Outcomes(**_arrays(request.outcomes)) if has("outcomes") else None,
        measurements=Measurements(**_arrays(request.measurements)) if has("measurements") else None,
        reset=_array(request.reset, _ID) if request.reset else None,
        time_s=request.time_s if has("time_s") else None,
        cell=request.cell,
        schedule=request.schedule or 1,
        hold=request.hold or 1,
        source=key.source,
        sequence=key.sequence if key.source else None,
    )


def encode_decisions(decisions: Decisions, request_id: int) -> bytes:
    """A StepResponse."""
    head = pilot_pb2.StepResponse(instance_id=decisions.instance_id, request_id=request_id)
    if decisions.duplicate:
        head.duplicate = True
    if decisions.rejected:
        groups = defaultdict(list)
        for row, reason, table in decisions.rejected:
            groups[table, reason].append(row)
        for (table, reason), rows in groups.items():
            head.rejected.add(table=table, reason=reason, rows=rows)
    return b"".join(
        (
            head.SerializeToString(),
            _field(_RESPONSE["arms"], decisions.schedule.astype(np.uint32).tobytes()),
            _field(_RESPONSE["fallback_arms"], decisions.fallback.astype(np.uint32).tobytes()),
            _field(_RESPONSE["flags"], decisions.flags.astype(np.uint32).tobytes()),
        )
    )


def decode_decisions(response: pilot_pb2.StepResponse, schedule: int) -> Decisions:
    rejected: tuple[Rejection, ...] = ()
    if groups := response.rejected:
        rows = (Rejection(row, each.reason, each.table) for each in groups for row in each.rows)
        rejected = tuple(sorted(rows, key=lambda each: (each.table != "outcomes", each.row)))
    return Decisions(
        _array(response.arms, _INT).reshape(-1, schedule),
        _array(response.fallback_arms, _INT),
        _array(response.flags, _BYTE),
        rejected,
        response.duplicate,
        response.instance_id,
    )


def encode_safest(safest: Safest) -> bytes:
    """The part of a StepResponse that answers `ask_safest`."""
    head = pilot_pb2.StepResponse(safest_arm=safest.arm).SerializeToString()
    allowed = safest.allowed_arms.astype(np.uint32).tobytes()
    return head + _field(_RESPONSE["safest_allowed_arms"], allowed)


def decode_safest(response: pilot_pb2.StepResponse) -> Safest | None:
    if not response.HasField("safest_arm"):
        return None
    return Safest(response.safest_arm, _array(response.safest_allowed_arms, _INT))


def for_stream(encoded: bytes) -> bytes:
    """Wrap a StepRequest or StepResponse as its StepStream message."""
    return _field(_STREAMED, encoded)


def _columns(tags: dict[str, int], rows: Outcomes | Measurements) -> bytes:
    parts = []
    for name, tag in tags.items():
        column: NDArray[Any] = getattr(rows, name)
        if len(column):
            parts.append(_field(tag, column.tobytes()))
    return b"".join(parts)


def _arrays(message: Message) -> dict[str, Any]:
    arrays: dict[str, Any] = {"link": NO_IDS}
    for field, values in message.ListFields():
        arrays[field.name] = _array(values, _DTYPES[field.type])
    if len(arrays.get("time_s", ())) == 1 < len(arrays["link"]):
        arrays["time_s"] = arrays["time_s"][0]
    return arrays


def _array(values: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    # protobuf's own conversion is a memcpy, but takes as long to begin as 64 values do singly.
    if (count := len(values)) < 64:
        return np.fromiter(values, dtype, count)
    return np.asarray(values, dtype)  # an older protobuf would leave numpy to guess floats


def _field(tag: int, payload: bytes) -> bytes:
    if (length := len(payload)) < 128:
        return b"%c%c%b" % (tag, length, payload)
    prefix = [tag]
    while length > 127:
        prefix.append(length & 127 | 128)
        length >>= 7
    prefix.append(length)
    return bytes(prefix) + payload
