"""linkpilot in-process. `api.Pilot` documents the methods."""

import math
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from linkpilot.api.columns import NO_IDS, Ids, Ints, arm_list, link_id
from linkpilot.api.errors import InvalidError, LimitError, NotFoundError
from linkpilot.api.limits import MAX_PAGE, USUAL_PAGE, check_name
from linkpilot.api.links import LinkDetail, LinkPage
from linkpilot.api.profile import Profile
from linkpilot.api.request import Step, checked_step, method
from linkpilot.api.rows import Decisions
from linkpilot.service import inspection
from linkpilot.service.inspection import View
from linkpilot.service.ledger import Total
from linkpilot.service.limits import Limits
from linkpilot.service.site import Site
from linkpilot.service.stepping import run_step

_SWEEP_EVERY_STEPS = 64
_SWEEP_EVERY_NEW_LINKS = 1_024


class Engine:
    """Safe to share between threads. Whoever reaches into `site` must hold `lock`."""

    def __init__(
        self, limits: Limits | None = None, server_clock_s: Callable[[], float] = time.monotonic
    ) -> None:
        self.lock = threading.RLock()
        self._sweep: Iterator[None]
        self.start_over(Site(limits or Limits(), server_clock_s))
        self._sweep_debt = 0.0
        self.stepped_s = -math.inf  # on the server's clock

    def run(self, step: Step, all_or_nothing: bool = False) -> Decisions:
        """With `all_or_nothing`, a bad row raises instead of being reported."""
        with self.lock:
            site = self.site
            cell = site.cells.get(step.cell)
            table = known_table = cell.tables.get(step.profile) if cell else None
            if cell is None or table is None:
                cell, table = site.draft(step.cell, step.profile)
            repeat = step.source != "" and cell.retries.is_repeat(step.source, step.sequence)
            if repeat:
                step = step._replace(outcomes=None, measurements=None, reset=NO_IDS, time_s=None)
            server_s, idle_s = site.server_clock_s(), site.limits.link_idle_s
            clock = cell.clock_for(step, server_s, 2 * idle_s)
            links_before = table.size
            if table.before_change:
                table.before_change(table.look_up(_links_named(step))[0])
            try:
                decisions = run_step(table, step, clock, clock.active_s - idle_s, all_or_nothing)
            except LimitError:
                self.sweep_a_little()  # or idle links of other tables could keep the Engine full
                raise

            if known_table is None:
                site.adopt(cell, table)
            if clock.rebases != cell.clock.rebases:
                table.tally.totals[Total.REBASES] += 1
            cell.clock = clock
            cell.called_s = self.stepped_s = server_s
            if repeat:
                table.tally.totals[Total.DUPLICATES] += 1
            elif step.source:
                cell.retries.record(step.source, step.sequence)
            # Steps pay for sweeping, so that an Engine with no server around it stays bounded.
            new_links = table.size - links_before
            self._sweep_debt += 1 / _SWEEP_EVERY_STEPS + new_links / _SWEEP_EVERY_NEW_LINKS
            while self._sweep_debt >= 1:
                self._sweep_debt -= 1
                self.sweep_a_little()
        decisions.duplicate, decisions.instance_id = repeat, self.instance_id
        return decisions

    step = method(checked_step, run)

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
            self.site = site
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
        with self.lock:
            view, slots = self.find_link(profile, link, cell)
            return inspection.explain(view, int(slots[0]))

    def list_links(
        self,
        profile: str | None = None,
        *,
        cell: str | None = None,
        page_size: int = USUAL_PAGE,
        page_token: str = "",
        worst_first: bool = False,
    ) -> LinkPage:
        if page_size < 1:
            raise InvalidError(f"page_size must be at least 1, not {page_size}")
        if cell is not None:
            check_name("cell", cell)
        with self.lock:
            if profile is not None:
                self.site.catalog.find(profile)
            views = [
                self.site.view(each, table)
                for each in self.site.cells.values()
                for name, table in each.tables.items()
                if cell in (None, each.name) and profile in (None, name)
            ]
            if worst_first:
                return inspection.worst_links(views, min(page_size, MAX_PAGE))
            return inspection.page_of_links(views, min(page_size, MAX_PAGE), page_token)

    def reset_link(self, profile: str, link: int, *, cell: str = "") -> None:
        with self.lock:
            view, slots = self.find_link(profile, link, cell)
            view.table.reset(slots, view.clock)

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
            if table.look_up(links, view.expired_before_s)[1]:
                table.create(links, view.clock)
            self.site.adopt(owner, table)
            table.block(table.look_up(links)[0], blocked, view.clock)

    def find_link(self, profile: str, link: int, cell: str) -> tuple[View, Ints]:
        """For callers that hold `lock`."""
        links = np.array([link_id(link)], np.uint64)
        check_name("cell", cell)
        self.site.catalog.find(profile)
        owner = self.site.cells.get(cell)
        if owner and profile in owner.tables:
            view = self.site.view(owner, owner.tables[profile])
            slots, absent = view.table.look_up(links, view.expired_before_s)
            if not absent:
                return view, slots
        raise NotFoundError(f"no link {link} in profile {profile!r} and cell {cell!r}")


def _links_named(step: Step) -> Ids:
    feedback = [rows.link for rows in (step.outcomes, step.measurements) if rows is not None]
    return np.concatenate([step.links, *feedback])
