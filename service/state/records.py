"""The stored format, as in docs/operations/state.md. Any change needs a new FORMAT_VERSION."""

import struct
import zlib
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from linkpilot.api.errors import ConflictError
from linkpilot.api.profile import Profile
from linkpilot.service.retries import MAX_SOURCES, WINDOW

FORMAT_VERSION = 1
CELL_KEY = "cell"
EDIT_PREFIX = "edit/"

_SEAL = struct.Struct("<II")  # the format version, and a CRC-32 of the key and the JSON
_Seconds = Annotated[float, Meta(ge=0, le=1e18)]
_Count = Annotated[int, Meta(ge=0)]
_Document = TypeVar("_Document", bound=Struct)


class UnreadableError(ConflictError):
    """The state is damaged, foreign, or of a newer format."""


class SavedProfile(Struct, forbid_unknown_fields=True):
    profile: Profile
    generation: int  # tells this profile's links from those of a deleted namesake
    layout: list[Any]  # for each array of a link: its name, dtype and shape


class SavedTable(Struct, forbid_unknown_fields=True):
    generation: int
    links: _Count
    blocks: dict[str, int]  # each block's key and CRC-32


class SavedClock(Struct, forbid_unknown_fields=True):
    now_s: _Seconds
    active_s: _Seconds
    offset_s: float | None
    dated_steps: bool
    stopped_s: _Seconds
    rebases: _Count
    behind_since_s: float | None


class SavedSource(Struct, forbid_unknown_fields=True):
    newest: _Count
    applied: Annotated[bytes, Meta(max_length=WINDOW // 8)]  # little-endian bits


class SavedCell(Struct, forbid_unknown_fields=True):
    unix_time_s: _Seconds
    idle_s: _Seconds
    clock: SavedClock
    retries: Annotated[dict[str, SavedSource], Meta(max_length=MAX_SOURCES)]
    tables: dict[str, SavedTable]


class Edit(Struct, forbid_unknown_fields=True):
    """An administrative change to a link, made since its cell's checkpoint."""

    action: Literal["reset", "delete", "allow"]
    profile: str
    link: int
    arms: list[int] | None = None
    generation: int = 0


def check_version(version: int, subject: str) -> None:
    if version != FORMAT_VERSION:
        cause = "a newer linkpilot wrote it" if version > FORMAT_VERSION else "it is damaged"
        raise UnreadableError(
            f"{subject} has format {version}, and this release reads {FORMAT_VERSION}: {cause}"
        )


def encode(key: str, document: Struct) -> bytes:
    text = msgspec.json.encode(document)
    return _SEAL.pack(FORMAT_VERSION, zlib.crc32(key.encode() + text)) + text


def decode(kind: type[_Document], key: str, record: bytes) -> _Document:
    if len(record) < _SEAL.size:
        raise UnreadableError(f"record {key!r} is damaged")
    (version, checksum), text = _SEAL.unpack_from(record), record[_SEAL.size :]
    check_version(version, f"record {key!r}")
    check_sum(key, key.encode() + text, checksum)
    try:
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UnreadableError(f"record {key!r} is damaged: {error}") from None


def check_sum(key: str, content: bytes, checksum: int) -> None:
    if zlib.crc32(content) != checksum:
        raise UnreadableError(f"record {key!r} is damaged: its checksum is wrong")
