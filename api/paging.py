"""A server's links, across as many pages as they fill."""

from collections.abc import Iterator

from linkpilot.api.limits import MAX_PAGE
from linkpilot.api.links import LinkSummary
from linkpilot.api.pilot import Pilot


def all_links(
    pilot: Pilot, profile: str | None = None, *, cell: str | None = None, worst_first: bool = False
) -> Iterator[LinkSummary]:
    token = ""
    while True:
        page = pilot.list_links(
            profile, cell=cell, page_size=MAX_PAGE, page_token=token, worst_first=worst_first
        )
        yield from page.links
        if not (token := page.next_page_token):
            return
