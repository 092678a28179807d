"""linkpilot in-process. `api.Pilot` documents the methods."""

import math
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from linkpilot.api.columns import NO_FLOATS, NO_IDS, Floats, Ints, arm_list, link_id
from linkpilot.api.errors import (
    LimitError,
    LinkpilotError,
    NotFoundError,
    UnavailableError,
)
from linkpilot.api.limits import USUAL_PAGE, check_name
from linkpilot.api.links import LinkDetail, LinkPage
from linkpilot.api.profile import Profile
from linkpilot.api.request import Step, checked_step, method
from linkpilot.api.rows import Decisions, warn_of_rejected
from linkpilot.service import inspection
from linkpilot.service.cell import Cell
from linkpilot.service.clock import UNDATED, Time
from linkpilot.service.inspection import View
from linkpilot.service.ledger import Total
from linkpilot.service.limits import Limits
from linkpilot.service.listing import Listing
from linkpilot.service.site import Site
from linkpilot.service.slices import Part, Slices
from linkpilot.service.stepping import links_named, run_step
from linkpilot.service.table import Table

_SWEEP_EVERY_STEPS = 64
_SWEEP_EVERY_NEW_LINKS = 1_024


class Admitted(NamedTuple):
    """A step that has not changed anything yet."""

    step: Step  # less the feedback of a repeat
    cell: Cell
    table: Table
    time: Time
    is_repeat: bool


class Begun(NamedTuple):
    """A step that has been accepted, and can no longer be refused by a limit."""

    slices: Slices
    run_part: Callable[[Part], None]
    end: Callable[[], None]  # once no more parts will run


class Engine:
    """Safe to share between threads. Whoever reaches into `site` must hold `lock`."""

    def __init__(
        self, limits: Limits | None = None, server_clock_s: Callable[[], float] = time.monotonic
    ) -> None:
        self.lock = threading.RLock()
        self._site: Site | None
        self._sweep: Iterator[None]
        self.start_over(Site(limits or Limits(), server_clock_s))
        self._sweep_debt = 0.0
        self.stepped_s = -math.inf  # on the server's clock

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Free every link. Later calls raise, as a closed Client's do."""
        with self.lock:
            self._site, self._sweep = None, iter(())

    @property
    def site(self) -> Site:
        if self._site is None:
            raise LinkpilotError("the engine is closed")
        return self._site

    def run(self, step: Step, all_or_nothing: bool = False) -> Decisions:
        """With `all_or_nothing`, a bad row raises instead of being reported."""
        with self.lock:
            admitted = self._admit(step)
            table, links_before = admitted.table, admitted.table.size
            try:
                decisions = run_step(table, admitted.step, admitted.time, all_or_nothing)
            except LimitError:
                self._make_room_for_the_next(admitted)
                raise
            self._commit(step, admitted, decisions)
            self._pay_for_sweeping(table.size - links_before)
        return decisions

    def _step(self, step: Step) -> Decisions:
        decisions = self.run(step)
        if decisions.rejected:
            warn_of_rejected(decisions, stacklevel=3)
        return decisions

    step = method(checked_step, _step)

    def is_costly(self, step: Step) -> bool:
        """Whether `run` would hold others up, so that a server should `begin` it instead."""
        catalog = self.site.catalog
        costs = (catalog.setups.get(step.profile) or catalog.find(step.profile)).costs
        if not costs.are_high(step):
            return False
        with self.lock:
            admitted = self._admit(step)
            return costs.are_high(step, admitted.table.look_up(links_named(step), admitted.time)[1])

    def begin(self, step: Step) -> Begun:
        """Accept a step, to be run in parts between which other calls may come."""
        with self.lock:
            admitted = self._admit(step)
            step_left, cell, table, begun, _ = admitted
            named = links_named(step_left)
            absent = np.unique(named[table.look_up(named, begun)[0] < 0])
            try:
                free_room = table.hold_room(absent, begun)
            except LimitError:
                self._make_room_for_the_next(admitted)
                raise
            slices = Slices(step_left, table.setup.costs, len(absent) > 0)
            self._commit(step, admitted, slices.decisions)

        def run_part(part: Part) -> None:
            with self.lock:
                site = self.site
                if site.cells.get(cell.name) is not cell:
                    raise UnavailableError(f"cell {cell.name!r} left this server during the step")
                if site.catalog.find(step.profile).profile.arm_count != arm_count:
                    raise NotFoundError(f"profile {step.profile!r} was deleted during the step")
                _, table = site.draft(cell.name, step.profile)
                now = cell.time_of(step.profile, begun.server_s)
                now = now._replace(dated_by=begun.dated_by, offset_s=begun.offset_s)
                with site.unlimited():  # its room is held
                    reply = run_step(table, part.step, now, is_new=part.first_turn == 0)
                site.adopt(cell, table)
                cell.called_s = self.stepped_s = site.server_clock_s()
            slices.take(part, reply)

        arm_count = table.setup.profile.arm_count
        return Begun(slices, run_part, free_room)

    def _admit(self, step: Step) -> Admitted:
        site = self.site
        cell = site.cells.get(step.cell)
        table = cell.tables.get(step.profile) if cell else None
        if cell is None or table is None:
            cell, table = site.draft(step.cell, step.profile)
        is_repeat = step.source != "" and cell.retries.is_repeat(step)
        is_dated = step.time_s is not None
        if is_repeat:
            step = step._replace(outcomes=None, measurements=None, reset=NO_IDS, time_s=None)
        server_s, step_s = site.server_clock_s(), step.time_s
        if step_s is not None and step.source and cell.retries.is_overtaken(step):
            step_s = None  # an old time, and no sign that its clock has jumped back
        rows_s = _times_on_rows(step) if step_s is None else NO_FLOATS
        before = cell.time_of(step.profile, server_s)
        after = before.after_step(server_s, step_s, rows_s, table.idle_s)
        if is_dated and after.dated_by == UNDATED:
            after = after._replace(dated_by=after.current)  # its links still go by its clock
        return Admitted(step, cell, table, after, is_repeat)

    def _commit(self, step: Step, admitted: Admitted, decisions: Decisions) -> None:
        _, cell, table, now, is_repeat = admitted
        if step.profile not in cell.tables:
            self.site.adopt(cell, table)
        self._keep_time(admitted)
        cell.called_s = self.stepped_s = now.server_s
        if is_repeat:
            table.tally.totals[Total.DUPLICATES] += 1
            decisions.rejected = cell.retries.doubts_about(step)
        elif step.source:
            cell.retries.record(step)
        decisions.duplicate, decisions.instance_id = is_repeat, self.instance_id

    def _keep_time(self, admitted: Admitted) -> None:
        step, cell, table, now, _ = admitted
        cell.times[step.profile] = now
        if now.is_rebased:
            table.tally.totals[Total.REBASES] += 1

    def _make_room_for_the_next(self, refused: Admitted) -> None:
        """Time passes even so, and idle links go. Otherwise a full Engine would stay full."""
        if refused.step.profile in refused.cell.tables:
            self._keep_time(refused)
        self.sweep_a_little()

    def _pay_for_sweeping(self, new_links: int) -> None:
        """So that an Engine with no server around it stays bounded."""
        self._sweep_debt += 1 / _SWEEP_EVERY_STEPS + new_links / _SWEEP_EVERY_NEW_LINKS
        while self._sweep_debt >= 1:
            self._sweep_debt -= 1
            self.sweep_a_little()

    def sweep_a_little(self) -> bool:
        """Free some idle links. Returns False each time that all have been looked at."""
        with self.lock:
            for _ in self._sweep:
                return True
            self._sweep = self.site.sweep()
            return False

    def drop_cell(self, name: str) -> None:
        """Forget a cell, if it is here."""
        with self.lock:
            if name in self.site.cells:
                self.site.drop_cell(name)

    def start_over(self, site: Site) -> None:
        """Hold this site in place of the present one. To callers it is a restart."""
        with self.lock:
            self._site = site
            self._sweep = site.sweep()
            self.instance_id = secrets.randbits(63) | 1

    def put_profile(self, profile: Profile) -> Profile:
        with self.lock:
            setup = self.site.catalog.prepare(profile)
            self.site.install(setup)
            return setup.profile

    def get_profile(self, name: str) -> Profile:
        with self.lock:
            return self.site.catalog.find(name).profile

    def list_profiles(self) -> list[Profile]:
        with self.lock:
            return [setup.profile for _, setup in sorted(self.site.catalog.setups.items())]

    def delete_profile(self, name: str) -> None:
        with self.lock:
            self.site.catalog.find(name)
            self.site.drop_profile(name)

    def get_link(self, profile: str, link: int, *, cell: str = "") -> LinkDetail:
        return self.copy_link(profile, link, cell).explain()

    def copy_link(self, profile: str, link: int, cell: str) -> inspection.LinkCopy:
        with self.lock:
            view, slots = self.find_link(profile, link, cell)
            return inspection.LinkCopy(view, int(slots[0]))

    def list_links(
        self,
        profile: str | None = None,
        *,
        cell: str | None = None,
        page_size: int = USUAL_PAGE,
        page_token: str = "",
        worst_first: bool = False,
    ) -> LinkPage:
        listing = Listing(page_size, page_token, worst_first)
        with self.lock:
            for _ in listing.fill(self.site, profile, cell):
                pass
        return listing.page()

    def reset_link(self, profile: str, link: int, *, cell: str = "") -> None:
        with self.lock:
            view, slots = self.find_link(profile, link, cell)
            view.table.reset(slots, view.time)

    def delete_link(self, profile: str, link: int, *, cell: str = "") -> None:
        with self.lock:
            view, slots = self.find_link(profile, link, cell)
            view.table.remove(slots)

    def set_allowed_arms(
        self, profile: str, link: int, arms: Sequence[int] | None, *, cell: str = ""
    ) -> None:
        links = np.array([link_id(link)], np.uint64)
        with self.lock:
            owner, table = self.site.draft(cell, profile)
            blocked = table.setup.blocked_except(None if arms is None else arm_list(arms))
            view = self.site.view(owner, table)
            if table.look_up(links, view.time)[1]:
                table.create(links, view.time)
            self.site.adopt(owner, table)
            table.block(table.look_up(links)[0], blocked, view.time)

    def find_link(self, profile: str, link: int, cell: str) -> tuple[View, Ints]:
        """For callers that hold `lock`."""
        links = np.array([link_id(link)], np.uint64)
        check_name("cell", cell)
        self.site.catalog.find(profile)
        owner = self.site.cells.get(cell)
        if owner and profile in owner.tables:
            view = self.site.view(owner, owner.tables[profile])
            slots, absent = view.table.look_up(links)
            if not absent and view.shows(slots)[0]:
                return view, slots
        raise NotFoundError(f"no link {link} in profile {profile!r} and cell {cell!r}")


def _times_on_rows(step: Step) -> Floats:
    if step.outcomes is None or step.measurements is None:
        rows = step.outcomes or step.measurements
        return NO_FLOATS if rows is None else rows.time_s
    return np.concatenate([step.outcomes.time_s, step.measurements.time_s])
