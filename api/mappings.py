"""Build typed dataclasses from plain mappings, such as TOML tables, with errors for people."""

import dataclasses
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args, get_origin

import msgspec
import numpy as np

from linkpilot.api.errors import InvalidError, suggestion

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Record = TypeVar("Record", bound="DataclassInstance")


def from_mapping(kind: type[Record], values: Mapping[str, Any], where: str) -> Record:
    known = {field.name: field.type for field in dataclasses.fields(kind)}
    for key, value in values.items():
        if key not in known:
            raise InvalidError(f"{where}: unknown key {key!r}{suggestion(key, known)}")
        if get_origin(known[key]) is Literal and value not in (choices := get_args(known[key])):
            raise InvalidError(f"{where}: unknown {key} {value!r}{suggestion(str(value), choices)}")
    try:
        plain = msgspec.to_builtins(values, enc_hook=_to_plain)
        # Not strict: 64-bit numbers reach us from protobuf as text.
        return msgspec.convert(plain, kind, strict=False, dec_hook=lambda _, text: Path(text))
    except (msgspec.ValidationError, TypeError) as error:
        raise InvalidError(f"{where}: {str(error).replace('$.', '')}") from None


def _to_plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Iterable):
        return list(value)
    raise TypeError(f"cannot use a {type(value).__name__}")
