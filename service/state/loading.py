"""Turn stored records back into profiles and cells, trusting none of them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from linkpilot.api.errors import InvalidError, LimitError, NotFoundError
from linkpilot.api.expansion import expand
from linkpilot.api.limits import check_limit, check_name
from linkpilot.service.catalog import Setup
from linkpilot.service.engine import Engine
from linkpilot.service.site import Site
from linkpilot.service.state import format_1, records
from linkpilot.service.state.blocks import BlockReader, layout_of
from linkpilot.service.state.cells import resumed
from linkpilot.service.state.edits import apply_edit
from linkpilot.service.state.records import (
    CELL_KEY,
    EDIT_PREFIX,
    FORMAT_VERSION,
    Edit,
    Layout,
    SavedCell,
    SavedProfile,
    SavedTable,
    UnreadableError,
)
from linkpilot.service.state.store import Contents, Records
from linkpilot.service.table import Table
from linkpilot.service.turns import Turns


@contextmanager
def reading(subject: str) -> Iterator[None]:
    """Name what was being read in any complaint about it."""
    try:
        yield
    except (UnreadableError, InvalidError) as error:
        raise UnreadableError(f"{subject}: {error}") from None


class Identity(NamedTuple):
    """What a profile's record says of its stored links."""

    generation: int
    former_layouts: Mapping[int, Layout] = {}


def load_profile(name: str, record: bytes) -> tuple[Setup, Identity]:
    """The preset is not consulted: a later release may change it."""
    saved = records.decode(SavedProfile, name, record)
    profile = expand(replace(saved.profile, name=name, preset=None))
    setup = Setup(replace(profile, preset=saved.profile.preset))
    if (version := records.version_of(name, record)) < FORMAT_VERSION:
        saved.former_layouts[version] = saved.layout
    elif saved.layout != layout_of(setup):
        raise UnreadableError(
            f"the links of profile {name!r} are not laid out as this release's "
            f"{profile.policy} policy needs"
        )
    return setup, Identity(saved.generation, saved.former_layouts)


async def load_contents(
    engine: Engine, contents: Contents, turns: Turns, keep_cells: bool
) -> dict[str, Identity]:
    """Load a back-up into an empty Engine, within its limits."""
    site, identities = engine.site, {}
    with reading("the back-up"):
        for name, record in contents.profiles.items():
            site.catalog.check_room()
            setup, identities[name] = load_profile(name, record)
            site.install(setup)
            await turns.make_way()
    for name, stored in contents.cells.items():
        check_limit("cells (max_cells)", len(site.cells) + 1, site.limits.max_cells)
        with reading(f"the back-up's cell {name[:200]!r}"):
            await load_cell(engine, name, stored, identities, turns, within_limits=True)
        if not keep_cells:
            engine.drop_cell(name)
        await turns.make_way()
    return identities


async def load_cell(
    engine: Engine,
    name: str,
    stored: Records,
    identities: Mapping[str, Identity],
    turns: Turns,
    within_limits: bool,
) -> None:
    """Add the cell to the Engine, whole or not at all. Links of deleted profiles are left out."""
    site = engine.site
    check_name("cell", name)
    edits = [records.decode(Edit, key, stored[key]) for key in sorted(stored) if _is_edit(key)]
    if CELL_KEY in stored:
        await _load_checkpoint(engine, name, stored, identities, turns, within_limits)
    elif len(edits) < len(stored):
        raise UnreadableError(f"record {CELL_KEY!r} is missing")
    try:
        for edit in edits:
            if _is_of(identities, edit.profile, edit.generation):
                # The link may be younger than the checkpoint.
                with site.unlimited(), suppress(NotFoundError):
                    apply_edit(engine, name, edit)
    except (InvalidError, LimitError):
        engine.drop_cell(name)
        raise


def _is_edit(key: str) -> bool:
    return key.startswith(EDIT_PREFIX)


def _is_of(identities: Mapping[str, Identity], profile: str, generation: int) -> bool:
    return profile in identities and identities[profile].generation == generation


async def _load_checkpoint(
    engine: Engine,
    name: str,
    stored: Records,
    identities: Mapping[str, Identity],
    turns: Turns,
    within_limits: bool,
) -> None:
    site, record = engine.site, stored[CELL_KEY]
    if (version := records.version_of(CELL_KEY, record)) == 1:
        saved = records.decode(format_1.Cell, CELL_KEY, record).upgraded()
    else:
        saved = records.decode(SavedCell, CELL_KEY, record)
    cell, tables = resumed(name, saved, site.server_clock_s()), {}
    try:
        for profile, listed in saved.tables.items():
            if _is_of(identities, profile, listed.generation):
                former_layout = identities[profile].former_layouts.get(version)
                if profile not in cell.times or (version < FORMAT_VERSION and not former_layout):
                    raise UnreadableError(f"the time or layout of profile {profile!r} is missing")
                table = tables[profile] = Table(site.catalog.setups[profile], site.usage)
                if within_limits:
                    site.usage.check_room(listed.links, listed.links * table.bytes_per_link)
                reader = BlockReader(table, cell.times[profile], former_layout)
                await _fill(site, table, reader, listed, stored, turns)
        with engine.lock:
            site.cells[name] = cell
            cell.times = {key: each for key, each in cell.times.items() if key in identities}
            for profile in list(tables):
                # Profiles can change between turns.
                if _is_of(identities, profile, saved.tables[profile].generation):
                    tables[profile].setup = site.catalog.setups[profile]
                    site.adopt(cell, tables.pop(profile))
    finally:
        for table in tables.values():
            table.release()


async def _fill(
    site: Site, table: Table, reader: BlockReader, listed: SavedTable, stored: Records, turns: Turns
) -> None:
    for key, checksum in listed.blocks.items():
        if key not in stored:
            raise UnreadableError(f"record {key!r} is missing")
        records.check_sum(key, stored[key], checksum)
        with site.unlimited():
            reader.append(stored[key], listed.stale_rows.get(key, b""))
        if reader.count > listed.links:
            break
        await turns.make_way()
    table.reindex()
    slots, _ = table.look_up(table.ledger["link"][: reader.count].copy())
    if not np.array_equal(slots, np.arange(reader.count)) or reader.count != listed.links:
        raise UnreadableError("some links are missing or there twice")
