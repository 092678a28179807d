"""A cell as it was at one instant, copied a block at a time while steps go on.

A step that is about to change a link not yet copied has its rows set aside first. So the links,
the clock and the retry records all describe the same set of requests.
"""

import time
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from linkpilot.api.columns import Ints
from linkpilot.service.cell import Cell
from linkpilot.service.state import records
from linkpilot.service.state.blocks import Bytes, byte_rows
from linkpilot.service.state.records import CELL_KEY, SavedCell, SavedClock, SavedSource, SavedTable
from linkpilot.service.state.store import Records
from linkpilot.service.state.turns import Turns
from linkpilot.service.table import Table

_BLOCK_BYTES = 2**18


async def take_snapshot(
    cell: Cell,
    server_s: float,
    generation_of: Callable[[str], int],
    stored: Mapping[str, int],
    turns: Turns,
) -> tuple[Records, dict[str, int]]:
    """The records that differ from the `stored` checksums, and the checksums of all.

    This clears the links' dirty flags, so if the records are not stored, neither is `stored` good.
    """
    copies = {name: _TableCopy(name, table, stored) for name, table in cell.tables.items()}
    saved = _describe(cell, server_s)
    for name, copy in copies.items():
        saved.tables[name] = SavedTable(generation_of(name), copy.table.size, copy.checksums)
        copy.table.before_change = copy.set_aside
    changed: Records = {}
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
    return changed, {**checksums, CELL_KEY: records.checksum_of(changed[CELL_KEY])}


def _describe(cell: Cell, server_s: float) -> SavedCell:
    retries = {
        source: SavedSource(newest, applied.to_bytes((applied.bit_length() + 7) // 8, "little"))
        for source, (newest, applied) in cell.retries.sources.items()
    }
    return SavedCell(time.time(), server_s - cell.called_s, SavedClock(*cell.clock), retries, {})


class _TableCopy:
    def __init__(self, profile: str, table: Table, stored: Mapping[str, int]) -> None:
        self.table = table
        self.checksums: dict[str, int] = {}
        self._block_slots = max(1, _BLOCK_BYTES // table.bytes_per_link)
        self._live = table.ledger["live"].copy()
        starts = np.arange(0, len(self._live), self._block_slots)
        occupied = np.logical_or.reduceat(self._live, starts)
        changed = np.logical_or.reduceat(table.ledger["dirty"], starts)
        table.ledger["dirty"] = False
        self._changed: dict[str, int] = {}  # key -> first slot
        for block in np.flatnonzero(occupied).tolist():
            key = f"links/{profile}/{block}"
            self.checksums[key] = stored.get(key, 0)
            if changed[block] or key not in stored:
                self._changed[key] = block * self._block_slots
                changed[block] = True
        self._uncopied = self._live & changed.repeat(self._block_slots)[: len(self._live)]
        self._aside: list[Bytes] = []
        self._aside_count = 0
        self._place_aside = np.zeros(len(self._live), np.int32)

    def set_aside(self, slots: Ints) -> None:
        slots = slots[(slots >= 0) & (slots < len(self._uncopied))]
        slots = np.sort(slots[self._uncopied[slots]])
        if not len(slots):
            return
        slots = slots[np.diff(slots, prepend=-1) > 0]
        arrays = byte_rows(self.table)
        if not self._aside:
            # Filled from the front, so pages beyond what is used are never touched.
            room = np.count_nonzero(self._uncopied)
            self._aside = [np.empty((room, rows.shape[1]), np.uint8) for rows in arrays]
        start, stop = self._aside_count, self._aside_count + len(slots)
        for rows, aside in zip(arrays, self._aside, strict=True):
            rows.take(slots, axis=0, out=aside[start:stop], mode="clip")  # "raise" copies twice
        self._place_aside[slots] = np.arange(start, stop)
        self._uncopied[slots], self._aside_count = False, stop

    def changed_blocks(self) -> Iterator[tuple[str, bytes]]:
        for key, start in self._changed.items():
            record = records.seal(key, *self._copy_block(start))
            self.checksums[key] = records.checksum_of(record)
            yield key, record

    def _copy_block(self, start: int) -> list[Bytes]:
        slots = start + np.flatnonzero(self._live[start : start + self._block_slots])
        parts = [rows.take(slots, axis=0) for rows in byte_rows(self.table)]
        if self._aside:
            moved_on = ~self._uncopied[slots]
            places = self._place_aside[slots[moved_on]]
            for part, aside in zip(parts, self._aside, strict=True):
                part[moved_on] = aside.take(places, axis=0)
        self._uncopied[slots] = False
        return parts
