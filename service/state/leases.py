"""A server's leases on cells in a shared store. It serves a cell only while it holds the lease.

The proxy decides where a cell belongs, by sending its calls there. A server asked for a cell
claims it. A live holder then saves it and lets go; a dead or paused holder's lease runs out.
"""

import asyncio
import math
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import structlog

from linkpilot.api.errors import LinkpilotError, UnavailableError
from linkpilot.api.limits import check_limit, check_name
from linkpilot.service.state.keeper import Result, StoreKeeper, is_set_by
from linkpilot.service.state.store import StoreError, moving_error
from linkpilot.service.state.valkey_store import LEASE_TIMEOUT_S, Lease, Renewal, ValkeyStore
from linkpilot.service.streams import Streams

log = structlog.get_logger()

LEASE_S = 1.5
_RENEW_EVERY_S = 0.25
_CLAIM_EVERY_S = 0.05
_LONGEST_CLAIM_S = 30.0


@dataclass
class _Claim:
    ends_s: float = field(default_factory=lambda: time.monotonic() + _LONGEST_CLAIM_S)
    settled: asyncio.Event = field(default_factory=asyncio.Event)
    error: LinkpilotError | None = None


class Leases:
    def __init__(self, keeper: StoreKeeper, store: ValkeyStore, streams: Streams) -> None:
        self.served: set[str] = set()
        # A server that wakes from a pause answers nothing until it has seen what changed.
        self.trusted_until_s = math.inf
        self._engine, self._health = keeper.engine, keeper.health
        self._profiles, self._checkpoints = keeper.profiles, keeper.checkpoints
        self._store, self._streams = store, streams
        self._epochs: dict[str, int] = {}  # of cells that are loading, served or leaving
        self._claims: dict[str, _Claim] = {}
        self._claiming, self._renewed = asyncio.Event(), asyncio.Event()
        self._reachable_since_s = time.monotonic()
        self._thread = ThreadPoolExecutor(1)  # never queued behind a large read
        self._tasks = asyncio.TaskGroup()

    @property
    def store_is_away(self) -> bool:
        return "leases" in self._health.failing

    async def hold(self, cell: str | None) -> None:
        """Return once this server may answer, for this cell if one is named."""
        while True:
            if time.monotonic() >= self.trusted_until_s:
                await self._renewed.wait()
            elif cell is None or cell in self.served:
                return
            else:
                claim = self._claims.get(cell) or self._new_claim(cell)
                await claim.settled.wait()
                if claim.error:
                    raise type(claim.error)(*claim.error.args)

    async def keep(self, until: asyncio.Event) -> None:
        async with self._tasks:
            claiming = self._tasks.create_task(self._keep_claiming())
            started_s = -math.inf
            while not await is_set_by(until, started_s + _RENEW_EVERY_S):
                started_s = time.monotonic()
                await self._renew(started_s)
            claiming.cancel()

    async def release_after(self, saving: "asyncio.Task[None]") -> None:
        while not (await asyncio.wait([saving], timeout=_RENEW_EVERY_S))[0]:
            with suppress(StoreError):
                await self._call(self._store.renew, self._leases(), LEASE_S)
        await saving
        with suppress(StoreError):  # they will run out
            await self._call(self._store.release, self._epochs)

    def _new_claim(self, cell: str) -> _Claim:
        """A claim outlives its callers, so that those with short deadlines get their cell too."""
        check_name("cell", cell)
        if cell in self._epochs:
            raise moving_error(cell)
        if self.store_is_away:
            raise StoreError(f"cell {cell!r} is not on this server, and the store is away")
        cells = len(self._epochs) + sum(name not in self._epochs for name in self._claims) + 1
        check_limit("cells (max_cells)", cells, self._engine.site.limits.max_cells)
        self._claims[cell] = _Claim()
        self._claiming.set()
        return self._claims[cell]

    def _settle(self, cell: str, error: LinkpilotError | None = None) -> None:
        claim = self._claims.pop(cell)
        claim.error = error
        claim.settled.set()

    async def _keep_claiming(self) -> None:
        while await self._claiming.wait():
            self._claiming.clear()
            cells = [cell for cell in self._claims if cell not in self._epochs]
            if cells and await self._claim(cells):
                self._claiming.set()
                await asyncio.sleep(_CLAIM_EVERY_S)

    async def _claim(self, cells: list[str]) -> bool:
        """Returns whether some are still waited for."""
        try:
            granted = await self._call(self._store.claim, cells, LEASE_S)
        except LinkpilotError as error:
            self._health.failed(error)
            for cell in cells:
                self._settle(cell, error)
            return False
        self._epochs |= granted
        if granted:
            self._tasks.create_task(self._take_up(granted))
        for cell in cells:
            if cell not in granted and time.monotonic() > self._claims[cell].ends_s:
                self._settle(cell, UnavailableError(f"another server still holds cell {cell!r}"))
        return len(granted) < len(cells)

    async def _take_up(self, granted: dict[str, int]) -> None:
        caught_up = False
        for cell, epoch in granted.items():
            try:
                if not caught_up:  # or links of a profile not yet seen here would be left out
                    await self._profiles.refresh()
                    caught_up = True
                await self._checkpoints.load(cell, epoch)
            except LinkpilotError as error:
                self._health.failed(error)
                self._settle(cell, error)
                await self._release([cell])
            else:
                self.served.add(cell)
                self._note("acquired", [cell])
                self._settle(cell)

    async def _renew(self, started_s: float) -> None:
        leases = self._leases()
        try:
            async with asyncio.timeout(LEASE_TIMEOUT_S):
                renewal = await self._call(self._store.renew, leases, LEASE_S)
                self._act_on(renewal, leases)
                if renewal.revision != self._profiles.revision:
                    await asyncio.shield(self._profiles.refresh())
                await self._delete_abandoned()
        except (LinkpilotError, TimeoutError) as error:
            paused = time.monotonic() - started_s > LEASE_S
            if not paused:
                self._health.failed(error if error.args else StoreError("no reply"), "leases")
                self.trusted_until_s, self._reachable_since_s = math.inf, time.monotonic()
        else:
            self._health.succeeded("leases")
            self.trusted_until_s = started_s + LEASE_S
        self._renewed.set()
        self._renewed.clear()

    def _act_on(self, renewal: Renewal, asked: dict[str, Lease]) -> None:
        # Cells that are loading or leaving wait for a later renewal.
        current = {
            cell for cell in self.served & asked.keys() if self._epochs[cell] == asked[cell].epoch
        }
        lost = current.intersection(renewal.lost)
        self._stop_serving(lost)
        self._let_go(lost)
        self._note("lost", lost)
        self._checkpoints.doubt(current.intersection(renewal.forgotten))
        empty = current - self._engine.site.cells.keys()
        if leaving := (current.intersection(renewal.wanted) | empty) - lost:
            self._stop_serving(leaving)
            self._tasks.create_task(self._hand_over(leaving))

    async def _hand_over(self, cells: set[str]) -> None:
        try:
            saved = await self._checkpoints.save(cells)
        except LinkpilotError as error:
            self._health.failed(error)
            saved = False
        if saved:
            await self._release(cells)
            self._note("handed_over", cells)
        else:
            self.served |= cells  # the next renewal settles it

    async def _release(self, cells: Iterable[str]) -> None:
        epochs = self._let_go(cells)
        with suppress(LinkpilotError):  # they will run out
            await self._call(self._store.release, epochs)

    def _stop_serving(self, cells: set[str]) -> None:
        """Ending a cell's streams sends their callers back through the proxy."""
        self.served -= cells
        for stream in self._streams.open if cells else ():
            if stream.cell in cells:
                stream.end(moving_error(stream.cell))

    def _let_go(self, cells: Iterable[str]) -> dict[str, int]:
        epochs = {cell: self._epochs.pop(cell) for cell in cells}
        for cell in epochs:
            self._checkpoints.forget(cell)
        return epochs

    async def _delete_abandoned(self) -> None:
        """Only time for which this server could have been asked for them counts."""
        idle_s = self._engine.site.limits.cell_idle_s
        if time.monotonic() - self._reachable_since_s > idle_s:
            await self._call(self._store.delete_abandoned, idle_s)

    def _leases(self) -> dict[str, Lease]:
        stored_sequence = self._checkpoints.stored_sequence
        return {cell: Lease(epoch, stored_sequence(cell)) for cell, epoch in self._epochs.items()}

    def _note(self, change: str, cells: Iterable[str]) -> None:
        self._health.leases = len(self.served)
        for cell in cells:
            self._health.lease_changes[change] += 1
            log.info(f"lease {change.replace('_', ' ')}", cell=cell)

    async def _call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)
