"""Describe and list links."""

import base64
import heapq
import math
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from linkpilot.api.columns import Ints
from linkpilot.api.errors import InvalidError
from linkpilot.api.links import ArmDetail, LinkDetail, LinkPage, LinkSummary
from linkpilot.service.clock import Clock
from linkpilot.service.ledger import LEDGER, highest_outages, is_over_target
from linkpilot.service.table import Table

_SCAN_ROWS = 8_192


class View(NamedTuple):
    """A table as of now."""

    cell: str
    profile: str
    table: Table
    clock: Clock
    expired_before_s: float

    def live_slots(self, start: int, stop: int) -> Ints:
        rows = self.table.ledger[start:stop]
        return start + np.flatnonzero(rows["live"] & (rows["seen_s"] >= self.expired_before_s))


def summarise(view: View, slot: int) -> LinkSummary:
    row = dict(zip(LEDGER.names or (), view.table.ledger[slot].item(), strict=True))
    sent, max_outage = row["acks"] + row["nacks"], view.table.setup.profile.max_outage
    return LinkSummary(
        cell=view.cell,
        profile=view.profile,
        link=row["link"],
        decisions=row["decisions"],
        acks=row["acks"],
        nacks=row["nacks"],
        losses=row["losses"],
        outage=row["nacks"] / sent if sent else None,
        recent_outage=row["recent_nacks"] / row["recent_sent"] if sent else None,
        goodput=row["goodput"] / sent if sent else None,
        last_arm=row["last_arm"] if row["decisions"] else None,
        idle_s=view.clock.active_s - row["seen_s"],
        over_target=max_outage is not None
        and not row["unreachable"]
        and is_over_target(row["recent_sent"], row["recent_nacks"], max_outage),
        target_unreachable=row["unreachable"],
    )


def explain(view: View, slot: int) -> LinkDetail:
    table, profile = view.table, view.table.setup.profile
    told = table.setup.policy.explain(table.state, table.blocked, slot, view.clock.now_s)
    blocked = np.unpackbits(table.blocked[slot].view(np.uint8), bitorder="little")
    arms = tuple(
        ArmDetail(
            arm=arm,
            label=profile.arm_label(arm),
            allowed=not blocked[arm],
            count=float(told.counts[arm]),
            estimate=_known(told.estimates[arm]),
            lower=_known(told.lower[arm]),
            upper=_known(told.upper[arm]),
            share=float(told.mixture[arm]),
            details=_all_known({name: values[arm] for name, values in told.arm_details.items()}),
        )
        for arm in range(profile.arm_count)
    )
    return LinkDetail(
        summary=summarise(view, slot), arms=arms, details=_all_known(told.details), notes=told.notes
    )


def page_of_links(views: list[View], page_size: int, page_token: str) -> LinkPage:
    """A link keeps its slot for life, so one that lives through a listing is in it once."""
    links: list[LinkSummary] = []
    for view, slot in _links_from(views, _position(page_token)):
        if len(links) == page_size:
            token = base64.urlsafe_b64encode(msgspec.json.encode((view.cell, view.profile, slot)))
            return LinkPage(links=tuple(links), next_page_token=token.decode())
        links.append(summarise(view, slot))
    return LinkPage(links=tuple(links))


def worst_links(views: list[View], count: int) -> LinkPage:
    candidates: list[tuple[float, int, int]] = []
    for number, view in enumerate(views):
        worst = highest_outages(view.table.ledger, view.expired_before_s, count)
        candidates += [(outage, number, slot) for outage, slot in worst if slot >= 0]
    chosen = heapq.nlargest(count, candidates)
    return LinkPage(links=tuple(summarise(views[number], slot) for _, number, slot in chosen))


def _links_from(views: list[View], position: tuple[str, str, int]) -> Iterator[tuple[View, int]]:
    for view in sorted(views, key=lambda view: view[:2]):
        if view[:2] >= position[:2]:
            first = max(0, position[2]) if view[:2] == position[:2] else 0
            for start in range(first, len(view.table.ledger), _SCAN_ROWS):
                for slot in view.live_slots(start, start + _SCAN_ROWS):
                    yield view, int(slot)


def _position(page_token: str) -> tuple[str, str, int]:
    if not page_token:
        return "", "", 0
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(page_token), type=tuple[str, str, int])
    except (ValueError, msgspec.DecodeError):
        raise InvalidError("page_token did not come from a listing") from None


def _known(value: float) -> float | None:
    return None if math.isnan(value) else float(value)


def _all_known(values: dict[str, float]) -> dict[str, float]:
    return {name: float(value) for name, value in values.items() if not math.isnan(value)}
