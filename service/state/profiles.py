"""Keeps the Engine's profiles and the store's alike. A change is stored before it takes effect."""

import asyncio
import secrets
from collections.abc import Mapping

from linkpilot.api.profile import Profile
from linkpilot.service.catalog import Setup
from linkpilot.service.engine import Engine
from linkpilot.service.state import records
from linkpilot.service.state.blocks import layout_of
from linkpilot.service.state.loading import load_profile, reading
from linkpilot.service.state.records import SavedProfile
from linkpilot.service.state.store import Records, Revision, Store


class StoredProfiles:
    def __init__(self, engine: Engine, store: Store) -> None:
        self.generations: dict[str, int] = {}
        self.revision = Revision(-1, -1)
        self._engine, self._store = engine, store
        self._stored: Records = {}  # as of `revision`. A preset in use may not be here yet.
        self.lock = asyncio.Lock()

    def generation_of(self, name: str) -> int:
        return self.generations.setdefault(name, _new_generation())

    def all_records(self) -> Records:
        setups = self._engine.site.catalog.setups
        return {
            name: self._stored.get(name) or _record(setup, self.generation_of(name))
            for name, setup in setups.items()
        }

    def start_over(self, stored: Records, generations: dict[str, int]) -> None:
        """The Engine's profiles and the store's have both been replaced by these."""
        self._stored, self.generations = stored, generations

    async def refresh(self) -> None:
        async with self.lock:
            await self._refresh()

    async def put(self, profile: Profile) -> tuple[Profile, bool]:
        """Returns it expanded, and whether it changed a stored one."""
        async with self.lock:
            await self._refresh()
            while True:
                setup = self._engine.site.catalog.prepare(profile)
                name = setup.profile.name
                in_use = name in self._engine.site.catalog.setups
                generation = self.generation_of(name) if in_use else _new_generation()
                old, new = self._stored.get(name), _record(setup, generation)
                if new == old or await self._write({name: new}):
                    self._install(setup, generation)
                    return setup.profile, old not in (None, new)

    async def delete(self, name: str) -> None:
        async with self.lock:
            await self._refresh()
            self._engine.site.catalog.find(name)
            while name in self._stored and not await self._write({name: None}):
                pass
            self._drop(name)

    async def store_new(self) -> None:
        """Store presets that steps have begun to use, and profiles that the store has lost."""
        while len(self._stored) < len(self._engine.site.catalog.setups):
            async with self.lock:
                held = self.all_records()
                await self._write({name: held[name] for name in held.keys() - self._stored})

    async def _write(self, updates: Mapping[str, bytes | None]) -> bool:
        """If another server wrote first, catch up and return False."""
        if not await asyncio.to_thread(self._store.write_profiles, updates, self.revision):
            await self._refresh()
            return False
        self.revision = self.revision._replace(number=self.revision.number + 1)
        self._stored = {name: each for name, each in {**self._stored, **updates}.items() if each}
        return True

    async def _refresh(self) -> None:
        revision, stored = await asyncio.to_thread(self._store.read_profiles)
        with reading(self._store.name):
            changed = [
                load_profile(name, record)
                for name, record in stored.items()
                if record != self._stored.get(name)
            ]
        # What a store has lost was not deleted: it stays in memory, and is stored again.
        if revision.lineage == self.revision.lineage and revision >= self.revision:
            for name in self._stored.keys() - stored:
                self._drop(name)
        for setup, generation in changed:
            self._install(setup, generation)
        self.revision, self._stored = revision, stored

    def _replaces(self, setup: Setup, generation: int) -> bool:
        """Whether this is a namesake of the profile held, whose links must then go."""
        name = setup.profile.name
        held = self._engine.site.catalog.setups.get(name)
        if held is None or held is setup:
            return False
        if self.generations.get(name) == generation:
            return bool(layout_of(held) != layout_of(setup))
        # Two servers can begin to use one preset at once.
        return name in self._stored or held.profile != setup.profile

    def _install(self, setup: Setup, generation: int) -> None:
        with self._engine.lock:
            if self._replaces(setup, generation):
                self._drop(setup.profile.name)
            self._engine.site.install(setup)
        self.generations[setup.profile.name] = generation

    def _drop(self, name: str) -> None:
        with self._engine.lock:
            self._engine.site.drop_profile(name)
        self.generations.pop(name, None)


def _new_generation() -> int:
    return secrets.randbits(53)  # exact in any reader of JSON


def _record(setup: Setup, generation: int) -> bytes:
    saved = SavedProfile(setup.profile, generation, layout_of(setup))
    return records.encode(setup.profile.name, saved)
