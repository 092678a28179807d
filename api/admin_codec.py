"""Profiles and link descriptions on the wire. Their fields have the same names on both sides."""

from dataclasses import replace
from typing import Any, TypeVar

import msgspec
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from linkpilot.api.errors import InvalidError
from linkpilot.api.expansion import typed
from linkpilot.api.mappings import Record, from_mapping
from linkpilot.api.profile import Profile
from linkpilot.v1 import admin_pb2

Wire = TypeVar("Wire", bound=Message)


def encode(kind: type[Wire], record: object) -> Wire:
    return kind(**msgspec.to_builtins(record))


def decode(kind: type[Record], message: Message) -> Record:
    return from_mapping(kind, _fields(message), message.DESCRIPTOR.name)


def encode_profile(profile: Profile) -> admin_pb2.Profile:
    profile = typed(profile)
    try:
        message = encode(admin_pb2.Profile, replace(profile, neighbours=None))
        if profile.neighbours is not None:
            message.neighbours.SetInParent()
            for first, second in profile.neighbours:
                message.neighbours.pairs.add(first=first, second=second)
    except ValueError as error:
        raise InvalidError(f"profile {profile.name!r}: {error}") from None
    return message


def decode_profile(message: admin_pb2.Profile) -> Profile:
    fields = _fields(message)
    if message.HasField("neighbours"):
        fields["neighbours"] = [(pair.first, pair.second) for pair in message.neighbours.pairs]
    return typed(from_mapping(Profile, fields, "profile"))


def _fields(message: Message) -> dict[str, Any]:
    return MessageToDict(
        message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
    )
