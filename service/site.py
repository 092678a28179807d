"""Everything one Engine holds (profiles, cells, tables) and the lifetime of each."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from linkpilot.api.limits import check_limit, check_name
from linkpilot.service.catalog import Catalog, Setup
from linkpilot.service.cell import Cell
from linkpilot.service.inspection import View
from linkpilot.service.limits import Limits
from linkpilot.service.table import Table, Usage
from linkpilot.service.tallies import Tallies

_SWEEP_ROWS = 4_096  # looked at in one turn: well under a millisecond, even if all have expired


class Site:
    def __init__(self, limits: Limits, server_clock_s: Callable[[], float]) -> None:
        self.limits = self._limits = limits
        self._no_limits = replace(limits, max_cells=10**9, max_links=10**9, max_memory_mb=10**9)
        self.server_clock_s = server_clock_s
        self.catalog = Catalog(limits.max_profiles)
        self.cells: dict[str, Cell] = {}
        self.usage = Usage(limits)
        self.tallies = Tallies(limits.max_labelled_cells)

    def draft(self, cell_name: str, profile: str) -> tuple[Cell, Table]:
        """The cell and its table. New ones are not part of the site until `adopt`."""
        check_name("cell", cell_name)
        setup = self.catalog.find(profile)
        if profile not in self.catalog.setups:
            self.catalog.check_room()
        cell = self.cells.get(cell_name)
        if cell is None:
            check_limit("cells (max_cells)", len(self.cells) + 1, self.limits.max_cells)
            cell = Cell(cell_name, self.server_clock_s())
        return cell, cell.tables.get(profile) or Table(setup, self.usage)

    def adopt(self, cell: Cell, table: Table) -> None:
        profile = table.setup.profile
        if profile.name not in cell.tables:
            self.catalog.setups[profile.name] = table.setup
            self.cells[cell.name] = cell
            cell.tables[profile.name] = table
            cell.times[profile.name] = cell.time_of(profile.name, self.server_clock_s())
            published = self.tallies.get(cell.name, profile.name, profile.arm_count)
            published.add(table.tally)
            table.tally = published

    def install(self, setup: Setup) -> None:
        name = setup.profile.name
        self.catalog.setups[name] = setup
        for cell in self.cells.values():
            if name in cell.tables:
                cell.tables[name].setup = setup

    def drop_profile(self, name: str) -> None:
        self.catalog.setups.pop(name, None)
        self.tallies.drop(profile=name)
        for cell in self.cells.values():
            cell.times.pop(name, None)
            if name in cell.tables:
                cell.tables.pop(name).release()

    def drop_cell(self, name: str) -> None:
        self.tallies.drop(cell=name)
        for table in self.cells.pop(name).tables.values():
            table.release()

    @contextmanager
    def unlimited(self) -> Iterator[None]:
        """For loading: what was stored has been admitted once, and refusing it would lose it."""
        self.limits = self.usage.limits = self._no_limits
        try:
            yield
        finally:
            self.limits = self.usage.limits = self._limits

    def view(self, cell: Cell, table: Table) -> View:
        profile, server_s = table.setup.profile.name, self.server_clock_s()
        return View(cell.name, profile, table, cell.time_of(profile, server_s).as_of(server_s))

    def sweep(self) -> Iterator[None]:
        """Free idle links and cells, in short turns between which anything may change.

        Steps treat an idle link as gone whether or not it was swept, so timing alters no decision.
        """
        for name in list(self.cells):
            if cell := self.cells.get(name):
                for profile in list(cell.tables):
                    yield from self._sweep_table(cell, profile)
            cell = self.cells.get(name)
            if cell and not cell.tables and self._is_deserted(cell.called_s):
                self.drop_cell(name)
            yield

    def _sweep_table(self, cell: Cell, profile: str) -> Iterator[None]:
        start = 0
        while self.cells.get(cell.name) is cell and (table := cell.tables.get(profile)):
            time = self.view(cell, table).time
            idle_s = -math.inf if self._is_deserted(cell.times[profile].server_s) else table.idle_s
            table.expire(table.idle_slots(start, start + _SWEEP_ROWS, time, idle_s))
            if table.size == 0:
                cell.tables.pop(profile).release()
                yield from table.free_in_turns()
                return
            start += _SWEEP_ROWS
            if start >= len(table.ledger):
                return
            yield

    def _is_deserted(self, called_s: float) -> bool:
        return self.server_clock_s() - called_s > self.limits.cell_idle_s
