"""What the server asks of state, and the keepers that have no store or a store of their own."""

import asyncio
import time
from collections.abc import AsyncIterator, Coroutine, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from prometheus_client.registry import Collector

from linkpilot.api.errors import ConflictError, LinkpilotError
from linkpilot.api.profile import Profile
from linkpilot.service.engine import Engine
from linkpilot.service.state.checkpoints import Checkpoints
from linkpilot.service.state.edits import apply_edit, check_edit
from linkpilot.service.state.health import Health
from linkpilot.service.state.loading import load_contents
from linkpilot.service.state.locks import CellLocks
from linkpilot.service.state.profiles import StoredProfiles
from linkpilot.service.state.records import Edit
from linkpilot.service.state.store import Contents, Store, StoreError

Result = TypeVar("Result")


class Keeper:
    """Keeps nothing: `--state off`. All methods belong to the event loop."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.metrics: list[Collector] = []
        self.learning = CellLocks()  # held while a step's feedback is applied in parts

    async def start(self) -> None:
        """Load what must be there before the port opens."""

    async def run(self, until: asyncio.Event) -> None:
        """Keep the store up to date."""

    async def stop(self) -> None:
        """Store everything, once no call can change it."""

    def is_ready(self, cell: str, profile: str) -> bool:
        """Whether a step may run without `prepare`."""
        return True

    async def prepare(self, cell: str | None, profile: str | None) -> None:
        """Have this cell and profile in the Engine, if they exist anywhere."""

    async def put_profile(self, profile: Profile) -> Profile:
        return self.engine.put_profile(profile)

    async def delete_profile(self, name: str) -> None:
        self.engine.delete_profile(name)

    async def edit(self, cell: str, edit: Edit) -> None:
        apply_edit(self.engine, cell, edit)


class StoreKeeper(Keeper):
    """The only user of its store, so it holds every cell from start to stop."""

    def __init__(self, engine: Engine, store: Store, checkpoint_every_s: float) -> None:
        super().__init__(engine)
        self.store = store
        self.health = Health()
        self.metrics.append(self.health)
        self.profiles = StoredProfiles(engine, store)
        self.checkpoints = Checkpoints(engine, store, self.profiles, self.health, self.learning)
        self._checkpoint_every_s = checkpoint_every_s

    async def start(self) -> None:
        await self.profiles.refresh()
        for name in await asyncio.to_thread(self.store.cell_names):
            await self.checkpoints.load(name)

    async def run(self, until: asyncio.Event) -> None:
        self.checkpoints.turns.serving = True
        started_s = time.monotonic()
        self.health.checkpointed(started_s)
        while not await is_set_by(until, started_s + self._checkpoint_every_s):
            started_s = time.monotonic()
            await self.checkpoint()

    async def checkpoint(self) -> None:
        started_s = time.monotonic()
        try:
            if await self._save_all():
                self.health.checkpointed(started_s)
            self.health.succeeded("checkpoints")
        except LinkpilotError as error:
            self.health.failed(error, "checkpoints")

    async def stop(self) -> None:
        self.checkpoints.turns.serving = False
        try:
            # A store that has lost part of a cell refuses it once, and then takes it whole.
            if not (await self._save_all(even_unchanged=True) or await self._save_all()):
                raise StoreError("this server no longer holds all its leases")
        except StoreError as error:
            raise StoreError(f"learning since the last checkpoint was not saved: {error}") from None

    async def _save_all(self, even_unchanged: bool = False) -> bool:
        async with self.checkpoints.lock:
            if await asyncio.to_thread(self.store.recreate_if_lost):
                self.health.lost(self.store.name)
                self.checkpoints.doubt(self.checkpoints.names())
                await self.profiles.refresh()
        return await self.checkpoints.save_all(even_unchanged)

    async def put_profile(self, profile: Profile) -> Profile:
        stored, changed = await self._administer(self.profiles.put(profile))
        if changed:
            await self._let_others_see()
        return stored

    async def delete_profile(self, name: str) -> None:
        await self._administer(self.profiles.delete(name))
        await self._let_others_see()

    async def edit(self, cell: str, edit: Edit) -> None:
        await self.prepare(cell, edit.profile)
        check_edit(self.engine, cell, edit)
        # The cell would have to be stored whole first. Failing at that, a caller's deadline would
        # pass, and leave it unsure of the outcome.
        if reason := self.health.failing.get("checkpoints"):
            raise StoreError(reason)
        if edit.profile not in self.engine.site.catalog.setups:
            await self.put_profile(self.engine.get_profile(edit.profile))
        await self._administer(self.checkpoints.edit(cell, edit))

    async def back_up(self) -> AsyncIterator[tuple[str | None, Mapping[str, bytes | memoryview]]]:
        """The profiles' records, under None, and then each cell's."""
        await self.profiles.refresh()
        instance_id = self.engine.instance_id
        stored = await asyncio.to_thread(self.store.cell_names)
        yield None, self.profiles.all_records()
        for name in sorted({*stored, *self.checkpoints.names()}):
            yield name, await self.checkpoints.whole_cell(name)
        if self.engine.instance_id != instance_id:
            raise ConflictError("the state was restored during the back-up")

    async def restore(self, contents: Contents) -> None:
        await self._administer(self._restore(contents))
        await self._let_others_see()

    async def _restore(self, contents: Contents) -> None:
        restored = Engine(self.engine.site.limits)
        identities = await load_contents(
            restored, contents, self.checkpoints.turns, keep_cells=True
        )
        async with self.checkpoints.lock, self.profiles.lock:
            await asyncio.to_thread(self.store.replace, contents)
            self.engine.start_over(restored.site)
            self.profiles.start_over(contents.profiles, identities)
            self.checkpoints.start_over()

    async def _let_others_see(self) -> None:
        """Wait until no server could answer as if the last change had not been made."""

    async def _administer(self, change: Coroutine[Any, Any, Result]) -> Result:
        """A caller that hangs up must not leave a change stored but not applied."""
        try:
            return await asyncio.shield(change)
        except StoreError as error:
            self.health.failed(error)
            raise


async def is_set_by(event: asyncio.Event, monotonic_s: float) -> bool:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), max(1e-3, monotonic_s - time.monotonic()))
    return event.is_set()
