"""The keeper of a server that shares its store with others."""

import asyncio
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from linkpilot.service.engine import Engine
from linkpilot.service.state.keeper import Result, StoreKeeper
from linkpilot.service.state.leases import LEASE_S, Leases
from linkpilot.service.state.loading import load_contents
from linkpilot.service.state.store import Contents, StoreError
from linkpilot.service.state.valkey_store import ValkeyStore
from linkpilot.service.streams import Streams


class SharedKeeper(StoreKeeper):
    """Holds only the cells that it is asked for."""

    def __init__(
        self, engine: Engine, store: ValkeyStore, checkpoint_every_s: float, streams: Streams
    ) -> None:
        super().__init__(engine, store, checkpoint_every_s)
        self.checkpoints.leased, self.health.leases = True, 0
        self._leases = Leases(self, store, streams)

    async def start(self) -> None:
        await self.profiles.refresh()

    async def run(self, until: asyncio.Event) -> None:
        await asyncio.gather(super().run(until), self._leases.keep(until))

    async def stop(self) -> None:
        await self._leases.release_after(asyncio.create_task(super().stop()))

    def is_ready(self, cell: str, profile: str) -> bool:
        return (
            cell in self._leases.served
            and profile in self.engine.site.catalog.setups
            and time.monotonic() < self._leases.trusted_until_s
        )

    async def prepare(self, cell: str | None, profile: str | None) -> None:
        if profile not in self.engine.site.catalog.setups and not self._leases.store_is_away:
            with suppress(StoreError):
                await asyncio.shield(self.profiles.refresh())
        if profile is not None:
            self.engine.site.catalog.find(profile)  # a mistake must not move a cell
        await self._leases.hold(cell)

    async def _administer(self, change: Coroutine[Any, Any, Result]) -> Result:
        if self._leases.store_is_away:
            change.close()
            raise StoreError("the store is away, so nothing can be changed")
        return await super()._administer(change)

    async def _let_others_see(self) -> None:
        await asyncio.sleep(LEASE_S)  # no server answers for longer without looking

    async def _restore(self, contents: Contents) -> None:
        """Every server, this one too, then finds its leases lost and loads its cells anew."""
        trial = Engine(self.engine.site.limits)
        await load_contents(trial, contents, self.checkpoints.turns, keep_cells=False)
        await asyncio.to_thread(self.store.replace, contents)
