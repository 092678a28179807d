"""What a store is: named records of bytes, for the profiles and for each cell.

Every method blocks, may be called from any thread, and writes all or nothing, durably.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from linkpilot.api.errors import UnavailableError

BLOCK_BYTES = 2**18  # of links, in one record
# A cell with this record may be deleted once nobody wants it. One without may hold allowed arms.
DISPOSABLE_KEY, DISPOSABLE = "disposable", b"1"

Records = dict[str, bytes]
Copied = dict[str, bytes | memoryview]
Updates = Mapping[str, bytes | memoryview | None]  # None deletes the record


class StoreError(UnavailableError):
    """The store cannot be read or written now."""


def moving_error(cell: str) -> UnavailableError:
    return UnavailableError(f"cell {cell!r} is moving to another server")


class Revision(NamedTuple):
    """Of the profiles. A store that has lost data shows another lineage or a lower number."""

    lineage: int
    number: int


class Change(NamedTuple):
    cell: str
    updates: Updates
    whole: bool = False  # the cell's other records go
    epoch: int = 0  # of the writer's lease, where the store is shared
    sequence: int = 0  # counts that writer's changes from 1, so that a lost one is noticed


@dataclass
class Contents:
    profiles: Records = field(default_factory=dict)
    cells: dict[str, Records] = field(default_factory=dict)


class Store(Protocol):
    name: str  # for messages; holds no secret

    def read_profiles(self) -> tuple[Revision, Records]: ...

    def write_profiles(self, updates: Updates, revision: Revision) -> bool:
        """Raises the revision by one. Returns False, and writes nothing, if it was out of date."""

    def cell_names(self) -> list[str]: ...

    def read_cell(self, cell: str) -> Records: ...

    def write_cells(self, changes: Sequence[Change]) -> set[str]:
        """Returns the cells whose change was refused: a shared store checks epoch and sequence."""

    def replace(self, contents: Contents) -> None:
        """Hold this and nothing else. Ends every lease."""

    def recreate_if_lost(self) -> bool:
        """Returns whether all that the store held had gone, and it has now begun again, empty."""

    def close(self) -> None: ...
