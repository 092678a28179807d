"""Loads cells from the store, and stores what has changed in them."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from linkpilot.api.errors import LinkpilotError, UnavailableError
from linkpilot.service.cell import Cell
from linkpilot.service.engine import Engine
from linkpilot.service.state import records
from linkpilot.service.state.arena import Arena
from linkpilot.service.state.edits import apply_edit, check_edit
from linkpilot.service.state.health import Health
from linkpilot.service.state.loading import load_cell, reading
from linkpilot.service.state.locks import CellLocks
from linkpilot.service.state.profiles import StoredProfiles
from linkpilot.service.state.records import EDIT_PREFIX, Edit
from linkpilot.service.state.snapshot import Placements, take_snapshot
from linkpilot.service.state.store import (
    DISPOSABLE,
    DISPOSABLE_KEY,
    Change,
    Copied,
    Store,
    Updates,
    moving_error,
)
from linkpilot.service.turns import Turns

# Cells share a transaction up to this size. It bounds the copies in memory, and an edit's wait.
_TRANSACTION_BYTES = 2**23
_EDITED = object()  # a mark that no cell has


@dataclass
class _Copy:
    """What the store holds of a cell."""

    epoch: int = 0
    sequence: int = 0  # of the last change sent
    stored_sequence: int = 0  # and of the last that the store took
    keys: set[str] = field(default_factory=set)
    placements: Placements = field(default_factory=WeakKeyDictionary)
    mark: object = None  # the cell has not changed while its mark is this
    in_doubt: bool = False  # only storing the whole cell will settle it

    def change(self, cell: str, updates: Updates, whole: bool = False) -> Change:
        self.sequence += 1
        return Change(cell, updates, whole, self.epoch, self.sequence)


class Checkpoints:
    def __init__(
        self,
        engine: Engine,
        store: Store,
        profiles: StoredProfiles,
        health: Health,
        learning: CellLocks,
    ) -> None:
        self._learning = learning
        self.turns = Turns()
        self.lock = asyncio.Lock()  # one writer at a time, so that changes arrive in order
        self.leased = False  # whether only cells that were loaded may be stored
        self._engine, self._store, self._profiles, self._health = engine, store, profiles, health
        self._copies: dict[str, _Copy] = {}
        self._arena = Arena()

    async def load(self, name: str, epoch: int = 0) -> None:
        """A lone server loads all that it held, even past limits that have since been lowered."""
        stored = await asyncio.to_thread(self._store.read_cell, name)
        with reading(f"{self._store.name}: cell {name!r}"):
            identities = self._profiles.identities
            await load_cell(self._engine, name, stored, identities, self.turns, self.leased)
        # Loading packs links into other slots, and so other blocks.
        self._copies[name] = _Copy(epoch, in_doubt=bool(stored))

    def forget(self, name: str) -> None:
        """Drop a cell from memory, and leave the store as it is."""
        self._copies.pop(name, None)
        self._engine.drop_cell(name)

    def names(self) -> list[str]:
        return list({**self._copies, **self._engine.site.cells})

    def start_over(self) -> None:
        """The Engine's cells and the store's have both been replaced."""
        self._copies = {name: _Copy(in_doubt=True) for name in self._engine.site.cells}

    def stored_sequence(self, name: str) -> int:
        return self._copies[name].stored_sequence if name in self._copies else 0

    def doubt(self, names: Iterable[str]) -> None:
        for name in self._copies.keys() & names:
            self._copies[name].in_doubt = True

    async def save_all(self, even_unchanged: bool = False) -> bool:
        accepted = await self.save(self.names(), even_unchanged)
        # Not after a cancellation: the store's thread might still be reading the copies.
        async with self.lock:
            for _ in self._arena.trim():
                await self.turns.make_way()
        return accepted

    async def save(self, names: Iterable[str], even_unchanged: bool = False) -> bool:
        """Returns whether the store accepted them all."""
        await self._profiles.store_new()
        waiting, accepted = list(names), True
        while waiting:
            async with self.lock:
                accepted &= await self._save_some(waiting, even_unchanged)
        return accepted

    async def edit(self, name: str, edit: Edit) -> None:
        """Store the edit, then apply it. The cell's next checkpoint takes the record's place."""
        async with self.lock:
            if (copy := self._copy_of(name)) and copy.in_doubt:
                await self._save_some([name])
            await self._profiles.store_new()
            if not copy or copy is not self._copies.get(name):
                raise moving_error(name)
            check_edit(self._engine, name, edit)
            edit = replace(edit, generation=self._profiles.generation_of(edit.profile))
            key = f"{EDIT_PREFIX}{copy.sequence:020}"
            updates = {key: records.encode(key, edit), DISPOSABLE_KEY: None}
            if not await self._write([copy.change(name, updates)]):
                raise UnavailableError(f"the store refused a change to cell {name!r}")
            copy.keys.add(key)
            copy.mark = _EDITED
            try:
                if copy is self._copies.get(name):
                    apply_edit(self._engine, name, edit)
            except LinkpilotError:
                was = DISPOSABLE if DISPOSABLE_KEY in copy.keys else None
                await self._write([copy.change(name, {key: None, DISPOSABLE_KEY: was})])
                raise
            copy.keys.discard(DISPOSABLE_KEY)

    async def whole_cell(self, name: str) -> Copied:
        """From memory if the cell is here, so that this works with a full disk."""
        async with self.lock:
            await self._learning.until_free(name)
            if (cell := self._engine.site.cells.get(name)) and (copy := self._copy_of(name)):
                copy.in_doubt = True
                return (await self._snapshot(cell, {}, Arena()))[0]
            if name in self._copies:
                return {}
        return {**await asyncio.to_thread(self._store.read_cell, name)}

    def _copy_of(self, name: str) -> _Copy | None:
        return self._copies.get(name) if self.leased else self._copies.setdefault(name, _Copy())

    def _mark(self, name: str) -> object:
        cell = self._engine.site.cells.get(name)
        return cell and (cell.called_s, [(key, table.size) for key, table in cell.tables.items()])

    async def _save_some(self, waiting: list[str], even_unchanged: bool = False) -> bool:
        changes: list[Change] = []
        size = 0
        self._arena.clear()
        try:
            while waiting and size < _TRANSACTION_BYTES:
                await self.turns.make_way()
                await self._profiles.store_new()
                name = waiting.pop()
                await self._learning.until_free(name)
                copy = self._copy_of(name)
                if copy and (even_unchanged or copy.in_doubt or copy.mark != self._mark(name)):
                    changes.append(await self._change(name, copy))
                    size += sum(map(len, filter(None, changes[-1].updates.values())))
                elif not (self.leased or name in self._engine.site.cells):
                    del self._copies[name]
        except BaseException:
            self.doubt(change.cell for change in changes)
            raise
        accepted = not changes or await self._write(changes)
        self._health.stored_bytes += size
        return accepted

    async def _change(self, name: str, copy: _Copy) -> Change:
        site, whole = self._engine.site, copy.in_doubt
        stored = set() if whole else copy.keys
        if whole:
            copy.placements.clear()
        changed: Copied = {}
        copy.mark, copy.keys, copy.in_doubt = self._mark(name), set(), True
        if cell := site.cells.get(name):
            changed, copy.keys = await self._snapshot(cell, copy.placements, self._arena)
        copy.in_doubt = False
        deleted = dict.fromkeys(stored - copy.keys)
        return copy.change(name, {**deleted, **changed}, whole)

    async def _snapshot(
        self, cell: Cell, placements: Placements, arena: Arena
    ) -> tuple[Copied, set[str]]:
        now_s, generation_of = self._engine.site.server_clock_s(), self._profiles.generation_of
        return await take_snapshot(cell, now_s, generation_of, placements, arena, self.turns)

    async def _write(self, changes: list[Change]) -> bool:
        refused = {change.cell for change in changes}
        try:
            refused = await asyncio.to_thread(self._store.write_cells, changes)
        finally:
            self.doubt(refused)
        for cell, _, _, epoch, sequence in changes:
            if cell not in refused and (copy := self._copies.get(cell)) and copy.epoch == epoch:
                copy.stored_sequence = sequence
        return not refused
