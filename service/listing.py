"""List links, in short turns between which anything may change."""

import base64
import heapq
from collections.abc import Iterator

import msgspec
import numpy as np

from linkpilot.api.errors import InvalidError
from linkpilot.api.limits import MAX_PAGE, check_name
from linkpilot.api.links import LinkPage, LinkSummary
from linkpilot.service.inspection import View, summarise
from linkpilot.service.ledger import highest_outages
from linkpilot.service.site import Site

_SCAN_ROWS = 8_192
_Position = tuple[str, str, int]  # a cell, a profile and a slot


class Listing:
    """One page. A link keeps its slot for life, so one that outlives a listing is in it once."""

    def __init__(self, page_size: int, page_token: str, worst_first: bool) -> None:
        if page_size < 1:
            raise InvalidError(f"page_size must be at least 1, not {page_size}")
        self._size, self._worst_first = min(page_size, MAX_PAGE), worst_first
        self._first = _position("" if worst_first else page_token)
        self._links: list[LinkSummary] = []
        self._next_page_token = ""

    def fill(self, site: Site, profile: str | None, cell: str | None) -> Iterator[None]:
        if cell is not None:
            check_name("cell", cell)
        if profile is not None:
            site.catalog.find(profile)
        if self._worst_first:
            return self._fill_with_worst(site, profile, cell)
        return self._fill_in_order(site, profile, cell)

    def page(self) -> LinkPage:
        return LinkPage(links=tuple(self._links), next_page_token=self._next_page_token)

    def _fill_in_order(self, site: Site, profile: str | None, cell: str | None) -> Iterator[None]:
        for view, start in self._stretches(site, profile, cell):
            slots = np.arange(start, min(start + _SCAN_ROWS, len(view.table.ledger)))
            for slot in slots[view.shows(slots)][: self._size + 1].tolist():
                if len(self._links) == self._size:
                    position = msgspec.json.encode((view.cell, view.profile, slot))
                    self._next_page_token = base64.urlsafe_b64encode(position).decode()
                    return
                self._add(site, view.cell, view.profile, slot)
                yield
            yield

    def _fill_with_worst(self, site: Site, profile: str | None, cell: str | None) -> Iterator[None]:
        worst: list[tuple[float, _Position]] = [(-1.0, ("", "", -1))] * self._size  # a heap
        for view, start in self._stretches(site, profile, cell):
            table, rows = view.table, slice(start, start + _SCAN_ROWS)
            for outage, row in highest_outages(
                table.ledger[rows], view.time.clocks, table.idle_s, self._size, worst[0][0]
            ):
                if row >= 0:
                    heapq.heappushpop(worst, (outage, (view.cell, view.profile, start + row)))
            yield
        for _, position in sorted(worst, reverse=True):
            self._add(site, *position)
            yield

    def _add(self, site: Site, cell: str, profile: str, slot: int) -> None:
        """Unless it has gone since it was found."""
        view = _view(site, cell, profile)
        if view and 0 <= slot < len(view.table.ledger) and view.table.ledger["live"][slot]:
            self._links.append(summarise(view, slot))

    def _stretches(
        self, site: Site, profile: str | None, cell: str | None
    ) -> Iterator[tuple[View, int]]:
        """Tables as of now, each with the first of some slots."""
        for name in sorted(site.cells) if cell is None else [cell]:
            if name < self._first[0] or name not in site.cells:
                continue
            for table in sorted(site.cells[name].tables) if profile is None else [profile]:
                if (name, table) >= self._first[:2]:
                    start = max(0, self._first[2]) if (name, table) == self._first[:2] else 0
                    while (view := _view(site, name, table)) and start < len(view.table.ledger):
                        yield view, start
                        start += _SCAN_ROWS


def _view(site: Site, cell: str, profile: str) -> View | None:
    owner = site.cells.get(cell)
    return site.view(owner, owner.tables[profile]) if owner and profile in owner.tables else None


def _position(page_token: str) -> _Position:
    if not page_token:
        return "", "", 0
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(page_token), type=_Position)
    except (ValueError, msgspec.DecodeError):
        raise InvalidError("page_token did not come from a listing") from None
