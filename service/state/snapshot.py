"""A cell as it was at one instant, copied a block at a time while steps go on.

A step that is about to change a link not yet copied has it copied first. So the links,
the times and the retry records all describe the same set of requests.
"""

import zlib
from collections.abc import Callable, Iterator, MutableMapping

import numpy as np

from linkpilot.api.columns import Ints
from linkpilot.service.cell import Cell
from linkpilot.service.state import records
from linkpilot.service.state.arena import Arena
from linkpilot.service.state.blocks import opaque_rows, stored_link
from linkpilot.service.state.cells import describe
from linkpilot.service.state.placement import NOWHERE, Placement
from linkpilot.service.state.records import CELL_KEY, SavedTable
from linkpilot.service.state.store import BLOCK_BYTES, DISPOSABLE, DISPOSABLE_KEY, Copied
from linkpilot.service.table import Table
from linkpilot.service.turns import Turns

Placements = MutableMapping[Table, Placement]


async def take_snapshot(
    cell: Cell,
    server_s: float,
    generation_of: Callable[[str], int],
    placements: Placements,
    arena: Arena,
    turns: Turns,
) -> tuple[Copied, set[str]]:
    """The records that a store with these placements lacks, and the keys of all.

    This revises the placements, so they are good only if the records are then stored.
    """
    saved = describe(cell, server_s)
    changed: Copied = {}
    if not any(table.limited_links for table in cell.tables.values()):
        changed[DISPOSABLE_KEY] = DISPOSABLE
    copies = [
        _TableCopy(table, generation_of(name), placements, arena)
        for name, table in cell.tables.items()
    ]
    for copy in copies:
        copy.table.before_change = copy.copy_now
    try:
        for copy in copies:
            for key, record in copy.new_blocks():
                changed[key] = record
                await turns.make_way()
            saved.tables[copy.profile] = copy.listing()
    finally:
        for copy in copies:
            copy.table.before_change = None
    changed[CELL_KEY] = records.encode(CELL_KEY, saved)
    return changed, set(changed).union(*(table.blocks for table in saved.tables.values()))


class _TableCopy:
    """The links that must be stored, packed in the order of their slots."""

    def __init__(self, table: Table, generation: int, placements: Placements, arena: Arena) -> None:
        self.table, self.profile = table, table.setup.profile.name
        self._generation, self._size = generation, table.size
        self._block_links = max(1, BLOCK_BYTES // table.bytes_per_link)
        self._placement = placements.setdefault(table, Placement(self._block_links))
        self._slots, self._ranks, self._blocks = self._placement.revise(table.ledger)
        link = stored_link(table)
        self._memory = arena.take(len(self._slots) * link.itemsize)
        self._links = np.frombuffer(self._memory, link)

    def copy_now(self, slots: Ints) -> None:
        slots = slots[(slots >= 0) & (slots < len(self._ranks))]
        slots = slots[self._ranks[slots] != NOWHERE]
        ranks = self._ranks[slots]
        self._ranks[slots] = NOWHERE
        # A few at a time, so that rows stay in the processor's cache between the two moves.
        for first in range(0, len(slots), self._block_links):
            some = slice(first, first + self._block_links)
            for name, rows in opaque_rows(self.table).items():
                self._links[name][ranks[some]] = rows.take(slots[some])

    def new_blocks(self) -> Iterator[tuple[str, memoryview]]:
        count, size = self._block_links, self._block_links * self._links.itemsize
        for index, block in enumerate(self._blocks):
            self.copy_now(self._slots[index * count : (index + 1) * count].astype(np.int64))
            record = self._memory[index * size : (index + 1) * size]
            self._placement.checksums[block] = zlib.crc32(record)
            yield self._key(block), record

    def listing(self) -> SavedTable:
        """Once every new block has been taken."""
        checksums, stale_rows = self._placement.checksums, self._placement.stale_rows()
        return SavedTable(
            self._generation,
            self._size,
            {self._key(block): each for block, each in checksums.items()},
            {self._key(block): bits for block, bits in stale_rows.items()},
        )

    def _key(self, block: int) -> str:
        return f"links/{self.profile}/{block}"
