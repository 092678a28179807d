"""EdgeRIC's messages, with only the fields that the bridge uses. Protobuf skips the rest."""

from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {"uint32": _Field.TYPE_UINT32, "uint64": _Field.TYPE_UINT64}
# Message -> field -> (number, type). A type in brackets repeats.
_SCHEMA = {
    "Slot": {"index": (1, "uint32"), "unix_us": (2, "uint64"), "ues": (3, "[Ue]")},
    "Ue": {"rnti": (1, "uint32"), "mac": (2, "Mac")},
    "Mac": {
        "cqi": (1, "uint32"),
        "granted_bytes": (5, "uint32"),  # in this slot; 0 means that `mcs` is not a grant's
        "acks": (7, "uint32"),  # of earlier grants
        "nacks": (8, "uint32"),
        "mcs": (11, "uint32"),
        "prbs": (13, "uint32"),
        "acked_bytes": (22, "uint32"),
    },
    "Control": {"index": (2, "uint32"), "overrides": (3, "[Override]")},
    "Override": {"rnti": (1, "uint32"), "mcs": (2, "uint32")},
}


def _message_classes() -> Mapping[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="edgeric.proto", syntax="proto3")
    for name, fields in _SCHEMA.items():
        message = file.message_type.add(name=name)
        for field_name, (number, kind) in fields.items():
            label = _Field.LABEL_REPEATED if kind.startswith("[") else _Field.LABEL_OPTIONAL
            field = message.field.add(name=field_name, number=number, label=label)
            if kind in _SCALARS:
                field.type = _SCALARS[kind]
            else:
                field.type, field.type_name = _Field.TYPE_MESSAGE, f".{kind.strip('[]')}"
    return message_factory.GetMessages([file])


_CLASSES = _message_classes()
Slot, Control = _CLASSES["Slot"], _CLASSES["Control"]


def encode_overrides(mcs_by_rnti: Mapping[int, int]) -> bytes:
    overrides = [{"rnti": rnti, "mcs": mcs} for rnti, mcs in mcs_by_rnti.items()]
    return bytes(Control(overrides=overrides).SerializeToString())


def stamped(overrides: bytes, slot_index: int) -> bytes:
    """A control message. Protobuf merges what is joined, so the table is encoded only once."""
    return bytes(Control(index=slot_index).SerializeToString()) + overrides
