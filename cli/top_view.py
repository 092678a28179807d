"""The screen of `linkpilot top`, made from administrative calls alone."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from linkpilot.api import LinkpilotError, LinkSummary, Pilot, Profile
from linkpilot.api.limits import MAX_PAGE
from linkpilot.cli.link_views import LINK_HEADERS, LINK_TEXT_COLUMNS, link_row
from linkpilot.cli.output import ABSENT, number

_TOTAL_HEADERS = ("cell", "profile", "links", "over", "sent/s", "outage", "target", "goodput")
_TABLE_FRAME_LINES = 4
_LinkKey = tuple[str, str, int]


@dataclass
class _Totals:
    """Of one cell's links under one profile, between two refreshes."""

    links: int = 0
    over_target: int = 0
    sent: int = 0
    nacks: int = 0
    losses: int = 0
    goodput: float = 0.0

    def add(self, now: LinkSummary, before: LinkSummary | None) -> None:
        self.links += 1
        self.over_target += now.over_target or now.target_unreachable
        # Counts fall when a link is reset.
        if before and now.acks >= before.acks and now.nacks >= before.nacks:
            self.sent += now.acks + now.nacks - before.acks - before.nacks
            self.nacks += now.nacks - before.nacks
            self.losses += max(now.losses - before.losses, 0)
            self.goodput += _goodput_sum(now) - _goodput_sum(before)


@dataclass(frozen=True)
class _CellSummary:
    """What is shown of those totals. Outage and goodput are NaN where nothing was sent."""

    cell: str
    profile: str
    links: int
    over_target: int
    sent_per_s: float
    outage: float
    max_outage: float | None
    goodput: float


def _goodput_sum(link: LinkSummary) -> float:
    return (link.goodput or 0.0) * (link.acks + link.nacks)


class TopView:
    """Asks for one page of links, so that watching costs a large server no more than a small."""

    def __init__(self, pilot: Pilot, address: str, profile: str | None, cell: str | None) -> None:
        self._pilot, self._address, self._profile, self._cell = pilot, address, profile, cell
        self._profiles: dict[str, Profile] = {}
        self._links: dict[_LinkKey, LinkSummary] = {}
        self._totals: dict[tuple[str, str], _Totals] = {}
        self._sampled_s = self._elapsed_s = float("nan")
        self._failure = ""

    def refresh(self) -> None:
        page = self._pilot.list_links(
            self._profile, cell=self._cell, page_size=MAX_PAGE, worst_first=True
        )
        now_s = time.monotonic()
        self._profiles = {each.name: each for each in self._pilot.list_profiles()}
        links = {(each.cell, each.profile, each.link): each for each in page.links}
        self._totals = defaultdict(_Totals)
        for key, link in links.items():
            self._totals[key[:2]].add(link, self._links.get(key))
        self._links, self._failure = links, ""
        self._elapsed_s, self._sampled_s = now_s - self._sampled_s, now_s

    def refresh_or_note_failure(self) -> None:
        try:
            self.refresh()
        except LinkpilotError as error:
            self._failure = f"{time.monotonic() - self._sampled_s:.0f} s old: {error}"

    def render(self, height: int) -> RenderableType:
        parts: list[RenderableType] = [self._heading()]
        if not self._links:
            return Group(*parts, Text("\nNo links yet."))
        room = height - 3 - _TABLE_FRAME_LINES
        if self._has_every_link():
            rows = [_summary_row(each) for each in self._summaries()][: max(1, room // 3)]
            parts.append(_table(_TOTAL_HEADERS, rows, text_columns=2))
            room -= len(rows) + _TABLE_FRAME_LINES
        worst = list(self._links.values())[: max(1, room)]
        rows = [link_row(link, self._profiles.get(link.profile)) for link in worst]
        table = _table(LINK_HEADERS, rows, LINK_TEXT_COLUMNS)
        return Group(*parts, Text("Worst links", style="bold"), table)

    def document(self) -> dict[str, object]:
        """The same view for `--json`, with no screen to cut it short."""
        whole = self._has_every_link()
        return {
            "totals": list(self._summaries()) if whole else None,
            "links": list(self._links.values()),
            "more": not whole,
        }

    def _has_every_link(self) -> bool:
        """Totals over the worst links alone would mislead."""
        return len(self._links) < MAX_PAGE

    def _heading(self) -> Text:
        if self._failure:
            return Text(self._failure, style="bold red", no_wrap=True, overflow="ellipsis")
        count = f"links: {len(self._links)}"
        if not self._has_every_link():
            count += "+ (--cell narrows it, for totals)"
        return Text(f"linkpilot {self._address}   {time.strftime('%X')}   {count}", style="bold")

    def _summaries(self) -> Iterator[_CellSummary]:
        by_trouble = sorted(self._totals.items(), key=lambda item: (-item[1].over_target, item[0]))
        for (cell, name), totals in by_trouble:
            profile, sent = self._profiles.get(name), totals.sent or float("nan")
            yield _CellSummary(
                cell=cell,
                profile=name,
                links=totals.links,
                over_target=totals.over_target,
                sent_per_s=(totals.sent + totals.losses) / self._elapsed_s,
                outage=totals.nacks / sent,
                max_outage=profile.max_outage if profile else None,
                goodput=totals.goodput / sent,
            )


def _summary_row(summary: _CellSummary) -> list[str | Text]:
    return [
        summary.cell or ABSENT,
        summary.profile,
        str(summary.links),
        Text(str(summary.over_target), style="bold red" if summary.over_target else ""),
        number(summary.sent_per_s, ",.0f"),
        number(summary.outage, ".1%"),
        number(summary.max_outage, ".1%"),
        number(summary.goodput, ".4g"),
    ]


def _table(headers: Sequence[str], rows: list[list[str | Text]], text_columns: int) -> Table:
    """One line a row, so that it fits the screen. Only names give way on a narrow one."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, header in enumerate(headers):
        table.add_column(
            header, justify="left" if index < text_columns else "right", no_wrap=index >= 2
        )
    for row in rows:
        table.add_row(*(Text.assemble(cell, no_wrap=True, overflow="ellipsis") for cell in row))
    return table
