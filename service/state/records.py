"""The stored format, as in docs/operations/state.md. Any change needs a new FORMAT_VERSION."""

import struct
import zlib
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from linkpilot.api.errors import ConflictError
from linkpilot.api.profile import Profile
from linkpilot.service.clock import MOST_CLOCKS
from linkpilot.service.retries import MAX_SOURCES, MOST_DIGESTS, WINDOW, Digest

FORMAT_VERSION = 2
CELL_KEY = "cell"
EDIT_PREFIX = "edit/"

_SEAL = struct.Struct("<II")  # the format version, and a CRC-32
Seconds = Annotated[float, Meta(ge=0, le=1e18)]
_Time = Annotated[float, Meta(ge=-1e18, le=1e18)]
_Amount = Annotated[float, Meta(ge=0)]
_Count = Annotated[int, Meta(ge=0)]
_Document = TypeVar("_Document", bound=Struct)


class UnreadableError(ConflictError):
    """The state is damaged, foreign, or of a newer format."""


Layout = list[tuple[str, Any, list[int]]]
"""For each array of a link: its name, its dtype as numpy describes it, and its shape."""


class SavedProfile(Struct, forbid_unknown_fields=True):
    profile: Profile
    generation: int  # tells this profile's links from those of a deleted namesake
    layout: Layout
    # By format. A shared store's cells are converted one by one, as servers come to hold them.
    former_layouts: dict[int, Layout] = {}


class SavedTable(Struct, forbid_unknown_fields=True):
    generation: int
    links: _Count
    blocks: dict[str, int]  # each block's key and CRC-32
    stale_rows: dict[str, bytes] = {}  # little-endian bits, for the blocks that have some


class SavedClock(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """The fields of `clock.CLOCK`, in order."""

    active_s: Seconds
    latest_s: _Time | None = None
    previous_s: _Time = 0.0
    offset_s: _Time = 0.0
    silent_s: Seconds = 0.0
    stopped_s: Seconds = 0.0
    steps: _Amount = 0.0
    missed_steps: _Amount = 0.0
    missed_s: Seconds = 0.0
    dates_steps: _Amount = 0.0
    stray_since_s: _Time | None = None
    pace_s: Seconds = 0.0
    pace_server_s: Seconds = 0.0
    pace_unit: _Amount = 0.0
    pace_checks: _Amount = 0.0


class SavedTime(Struct, forbid_unknown_fields=True):
    idle_s: Seconds
    now_s: Seconds
    current: Annotated[int, Meta(ge=0, lt=MOST_CLOCKS)]
    clocks: Annotated[list[SavedClock], Meta(max_length=MOST_CLOCKS)]
    shared_s: Seconds = 0.0


class SavedSource(Struct, forbid_unknown_fields=True):
    newest: _Count
    applied: Annotated[bytes, Meta(max_length=WINDOW // 8)]  # little-endian bits
    digests: Annotated[dict[int, Digest], Meta(max_length=MOST_DIGESTS)] = {}


class SavedCell(Struct, forbid_unknown_fields=True):
    unix_time_s: Seconds
    idle_s: Seconds
    times: dict[str, SavedTime]  # by profile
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
    if not 1 <= version <= FORMAT_VERSION:
        cause = "a newer linkpilot wrote it" if version > FORMAT_VERSION else "it is damaged"
        raise UnreadableError(
            f"{subject} has format {version}, and this release has {FORMAT_VERSION}: {cause}"
        )


def encode(key: str, document: Struct) -> bytes:
    text = msgspec.json.encode(document)
    return _SEAL.pack(FORMAT_VERSION, zlib.crc32(_covered(FORMAT_VERSION, key, text))) + text


def version_of(key: str, record: bytes) -> int:
    if len(record) < _SEAL.size:
        raise UnreadableError(f"record {key!r} is damaged")
    version: int = _SEAL.unpack_from(record)[0]
    check_version(version, f"record {key!r}")
    return version


def decode(kind: type[_Document], key: str, record: bytes) -> _Document:
    version, text = version_of(key, record), record[_SEAL.size :]
    check_sum(key, _covered(version, key, text), _SEAL.unpack_from(record)[1])
    try:
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UnreadableError(f"record {key!r} is damaged: {error}") from None


def _covered(version: int, key: str, text: bytes) -> bytes:
    """What a checksum covers. With the version, damage cannot pass for an older format."""
    return (b"" if version == 1 else b"%d" % version) + key.encode() + text


def check_sum(key: str, content: bytes, checksum: int) -> None:
    if zlib.crc32(content) != checksum:
        raise UnreadableError(f"record {key!r} is damaged: its checksum is wrong")
