"""A cell as it was at one instant, copied a block at a time while steps go on.

A step that is about to change a link not yet copied has it copied first. So the links,
the clock and the retry records all describe the same set of requests.
"""

import time
import zlib
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from linkpilot.api.columns import Ints
from linkpilot.service.cell import Cell
from linkpilot.service.ledger import take_changes
from linkpilot.service.state import records
from linkpilot.service.state.arena import Arena
from linkpilot.service.state.blocks import opaque_rows, stored_link
from linkpilot.service.state.records import CELL_KEY, SavedCell, SavedClock, SavedSource, SavedTable
from linkpilot.service.state.store import BLOCK_BYTES, Copied
from linkpilot.service.table import Table
from linkpilot.service.turns import Turns


async def take_snapshot(
    cell: Cell,
    server_s: float,
    generation_of: Callable[[str], int],
    stored: Mapping[str, int],
    arena: Arena,
    turns: Turns,
) -> tuple[Copied, dict[str, int]]:
    """The records that differ from the `stored` checksums, and the checksums of all.

    This clears the links' dirty flags, so if the records are not stored, neither is `stored` good.
    """
    copies = {name: _TableCopy(name, table, stored, arena) for name, table in cell.tables.items()}
    saved = _describe(cell, server_s)
    for name, copy in copies.items():
        saved.tables[name] = SavedTable(generation_of(name), copy.table.size, copy.checksums)
        copy.table.before_change = copy.copy_now
    changed: Copied = {}
    try:
        for copy in copies.values():
            for key, record in copy.changed_blocks():
                changed[key] = record
                await turns.make_way()
    finally:
        for copy in copies.values():
            copy.table.before_change = None
    changed[CELL_KEY] = records.encode(CELL_KEY, saved)
    checksums = {key: each for copy in copies.values() for key, each in copy.checksums.items()}
    return changed, {**checksums, CELL_KEY: 0}


def _describe(cell: Cell, server_s: float) -> SavedCell:
    retries = {
        source: SavedSource(newest, applied.to_bytes((applied.bit_length() + 7) // 8, "little"))
        for source, (newest, applied) in cell.retries.sources.items()
    }
    return SavedCell(time.time(), server_s - cell.called_s, SavedClock(*cell.clock), retries, {})


class _TableCopy:
    """The live links of each block that has changed, packed in the order of their slots."""

    def __init__(self, profile: str, table: Table, stored: Mapping[str, int], arena: Arena) -> None:
        self.table = table
        self._block_slots = block_slots = max(1, BLOCK_BYTES // table.bytes_per_link)
        self._ranks, counts, self._is_changed = take_changes(table.ledger, block_slots)
        keys = {block: f"links/{profile}/{block}" for block in np.flatnonzero(counts).tolist()}
        self.checksums = {key: stored.get(key, 0) for key in keys.values()}
        self._is_changed[[block for block, key in keys.items() if key not in stored]] = True
        self._changed = {key: block for block, key in keys.items() if self._is_changed[block]}
        self._starts = np.append(0, np.cumsum(counts * self._is_changed))  # in the copy, by block
        link = stored_link(table)
        self._memory = arena.take(int(self._starts[-1]) * link.itemsize)
        self._links = np.frombuffer(self._memory, link)

    def copy_now(self, slots: Ints) -> None:
        slots = slots[(slots >= 0) & (slots < len(self._ranks))]
        slots = slots[(self._ranks[slots] >= 0) & self._is_changed[slots // self._block_slots]]
        places = self._starts[slots // self._block_slots] + self._ranks[slots]
        self._ranks[slots] = -1
        # A few at a time, so that rows stay in the processor's cache between the two moves.
        for first in range(0, len(slots), self._block_slots):
            some = slice(first, first + self._block_slots)
            for name, rows in opaque_rows(self.table).items():
                self._links[name][places[some]] = rows.take(slots[some])

    def changed_blocks(self) -> Iterator[tuple[str, memoryview]]:
        for key, block in self._changed.items():
            self.copy_now(block * self._block_slots + np.arange(self._block_slots))
            first, last = (self._starts[block : block + 2] * self._links.itemsize).tolist()
            record = self._memory[first:last]
            self.checksums[key] = zlib.crc32(record)
            yield key, record
