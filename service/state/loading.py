"""Turn stored records back into profiles and cells, trusting none of them."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np
from msgspec.structs import astuple

from linkpilot.api.errors import InvalidError, LimitError, NotFoundError
from linkpilot.api.expansion import expand
from linkpilot.api.limits import check_limit, check_name
from linkpilot.service.catalog import Setup
from linkpilot.service.cell import Cell
from linkpilot.service.clock import Clock
from linkpilot.service.engine import Engine
from linkpilot.service.site import Site
from linkpilot.service.state import records
from linkpilot.service.state.blocks import append_block, layout_of
from linkpilot.service.state.edits import apply_edit
from linkpilot.service.state.records import (
    CELL_KEY,
    EDIT_PREFIX,
    Edit,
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


def load_profile(name: str, record: bytes) -> tuple[Setup, int]:
    """Its setup and generation. The preset is not consulted: a later release may change it."""
    saved = records.decode(SavedProfile, name, record)
    profile = expand(replace(saved.profile, name=name, preset=None))
    setup = Setup(replace(profile, preset=saved.profile.preset))
    if saved.layout != layout_of(setup):
        raise UnreadableError(
            f"the links of profile {name!r} are not laid out as this release's "
            f"{profile.policy} policy needs"
        )
    return setup, saved.generation


async def load_contents(
    engine: Engine, contents: Contents, turns: Turns, keep_cells: bool
) -> dict[str, int]:
    """Load a back-up into an empty Engine, within its limits. Returns the generations."""
    site, generations = engine.site, {}
    with reading("the back-up"):
        for name, record in contents.profiles.items():
            site.catalog.check_room()
            setup, generations[name] = load_profile(name, record)
            site.install(setup)
            await turns.make_way()
    for name, stored in contents.cells.items():
        check_limit("cells (max_cells)", len(site.cells) + 1, site.limits.max_cells)
        with reading(f"the back-up's cell {name[:200]!r}"):
            await load_cell(engine, name, stored, generations, turns, within_limits=True)
        if not keep_cells:
            engine.drop_cell(name)
        await turns.make_way()
    return generations


async def load_cell(
    engine: Engine,
    name: str,
    stored: Records,
    generations: Mapping[str, int],
    turns: Turns,
    within_limits: bool,
) -> None:
    """Add the cell to the Engine, whole or not at all. Links of deleted profiles are left out."""
    site = engine.site
    check_name("cell", name)
    edits = [records.decode(Edit, key, stored[key]) for key in sorted(stored) if _is_edit(key)]
    if CELL_KEY in stored:
        saved = records.decode(SavedCell, CELL_KEY, stored[CELL_KEY])
        await _load_checkpoint(engine, name, saved, stored, generations, turns, within_limits)
    elif len(edits) < len(stored):
        raise UnreadableError(f"record {CELL_KEY!r} is missing")
    try:
        for edit in edits:
            if generations.get(edit.profile) == edit.generation:
                # The link may be younger than the checkpoint.
                with site.unlimited(), suppress(NotFoundError):
                    apply_edit(engine, name, edit)
    except (InvalidError, LimitError):
        engine.drop_cell(name)
        raise


def _is_edit(key: str) -> bool:
    return key.startswith(EDIT_PREFIX)


async def _load_checkpoint(
    engine: Engine,
    name: str,
    saved: SavedCell,
    stored: Records,
    generations: Mapping[str, int],
    turns: Turns,
    within_limits: bool,
) -> None:
    site = engine.site
    tables: dict[str, Table] = {}
    try:
        for profile, listed in saved.tables.items():
            if generations.get(profile) == listed.generation:
                table = tables[profile] = Table(site.catalog.setups[profile], site.usage)
                if within_limits:
                    site.usage.check_room(listed.links, listed.links * table.bytes_per_link)
                await _fill(site, table, listed, stored, turns)
        with engine.lock:
            cell = site.cells[name] = _resumed(name, saved, site.server_clock_s())
            for profile in list(tables):
                # Profiles can change between turns.
                if generations.get(profile) == saved.tables[profile].generation:
                    tables[profile].setup = site.catalog.setups[profile]
                    site.adopt(cell, tables.pop(profile))
    finally:
        for table in tables.values():
            table.release()


async def _fill(
    site: Site, table: Table, listed: SavedTable, stored: Records, turns: Turns
) -> None:
    count = 0
    for key, checksum in listed.blocks.items():
        if key not in stored:
            raise UnreadableError(f"record {key!r} is missing")
        records.check_sum(key, stored[key], checksum)
        with site.unlimited():
            count = append_block(table, count, stored[key])
        if count > listed.links:
            break
        await turns.make_way()
    table.reindex()
    slots, _ = table.look_up(table.ledger["link"][:count].copy())
    if not np.array_equal(slots, np.arange(count)) or count != listed.links:
        raise UnreadableError("some links are missing or there twice")


def _resumed(name: str, saved: SavedCell, server_s: float) -> Cell:
    """Time spent stopped ages the channel, but makes no link or cell idle."""
    cell = Cell(name, server_s - saved.idle_s)
    clock = Clock(*astuple(saved.clock))
    stopped_s = max(0.0, time.time() - saved.unix_time_s)
    if clock.offset_s is None:
        cell.clock = clock._replace(now_s=clock.now_s + stopped_s)
    else:
        cell.clock = clock._replace(stopped_s=clock.stopped_s + stopped_s)
    cell.retries.sources = {
        source: (each.newest, int.from_bytes(each.applied, "little"))
        for source, each in saved.retries.items()
    }
    return cell
