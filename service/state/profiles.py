"""Keeps the Engine's profiles and the store's alike. A change is stored before it takes effect."""

import asyncio
import secrets
from collections.abc import Mapping

from linkpilot.api.profile import Profile
from linkpilot.service.catalog import Setup
from linkpilot.service.engine import Engine
from linkpilot.service.state import records
from linkpilot.service.state.blocks import layout_of
from linkpilot.service.state.loading import Identity, load_profile, reading
from linkpilot.service.state.records import FORMAT_VERSION, SavedProfile
from linkpilot.service.state.store import Records, Revision, Store


class StoredProfiles:
    def __init__(self, engine: Engine, store: Store) -> None:
        self.identities: dict[str, Identity] = {}
        self.revision = Revision(-1, -1)
        self._engine, self._store = engine, store
        self._stored: Records = {}  # as of `revision`. A preset in use may not be here yet.
        self.lock = asyncio.Lock()

    def generation_of(self, name: str) -> int:
        return self._identity_of(name).generation

    def all_records(self) -> Records:
        setups = self._engine.site.catalog.setups
        return {
            name: self._current(name) or _record(setup, self._identity_of(name))
            for name, setup in setups.items()
        }

    def start_over(self, stored: Records, identities: dict[str, Identity]) -> None:
        """The Engine's profiles and the store's have both been replaced by these."""
        self._stored, self.identities = stored, identities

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
                held = self._engine.site.catalog.setups.get(name)
                identity = self._identity_of(name) if held else _new_identity()
                old, new = self._stored.get(name), _record(setup, identity)
                if new == old or await self._write({name: new}):
                    self._install(setup, identity)
                    return setup.profile, old is not None and setup is not held

    async def delete(self, name: str) -> None:
        async with self.lock:
            await self._refresh()
            self._engine.site.catalog.find(name)
            while name in self._stored and not await self._write({name: None}):
                pass
            self._drop(name)

    async def store_new(self) -> None:
        """Store presets that steps have begun to use, and profiles that are lost or outdated."""
        while not all(map(self._current, self._engine.site.catalog.setups)):
            async with self.lock:
                held = self.all_records()
                await self._write({name: held[name] for name in held if not self._current(name)})

    def _current(self, name: str) -> bytes | None:
        """Its stored record, if that is of this format."""
        record = self._stored.get(name)
        return record if record and records.version_of(name, record) == FORMAT_VERSION else None

    def _identity_of(self, name: str) -> Identity:
        return self.identities.setdefault(name, _new_identity())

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
        for setup, identity in changed:
            self._install(setup, identity)
        self.revision, self._stored = revision, stored

    def _replaces(self, setup: Setup, identity: Identity) -> bool:
        """Whether this is a namesake of the profile held, whose links must then go."""
        name = setup.profile.name
        held = self._engine.site.catalog.setups.get(name)
        if held is None or held is setup:
            return False
        if name in self.identities and self.generation_of(name) == identity.generation:
            return bool(layout_of(held) != layout_of(setup))
        # Two servers can begin to use one preset at once.
        return name in self._stored or held.profile != setup.profile

    def _install(self, setup: Setup, identity: Identity) -> None:
        with self._engine.lock:
            if self._replaces(setup, identity):
                self._drop(setup.profile.name)
            self._engine.site.install(setup)
        self.identities[setup.profile.name] = identity

    def _drop(self, name: str) -> None:
        with self._engine.lock:
            self._engine.site.drop_profile(name)
        self.identities.pop(name, None)


def _new_identity() -> Identity:
    return Identity(secrets.randbits(53))  # exact in any reader of JSON


def _record(setup: Setup, identity: Identity) -> bytes:
    generation, former_layouts = identity
    saved = SavedProfile(setup.profile, generation, layout_of(setup), dict(former_layouts))
    return records.encode(setup.profile.name, saved)
