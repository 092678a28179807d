"""Describe links."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linkpilot.api.columns import Ints
from linkpilot.api.links import ArmDetail, LinkDetail, LinkSummary
from linkpilot.service.clock import Time
from linkpilot.service.ledger import LEDGER, is_over_target
from linkpilot.service.table import Table


class View(NamedTuple):
    """A table as of now."""

    cell: str
    profile: str
    table: Table
    time: Time

    def shows(self, slots: Ints) -> NDArray[np.bool_]:
        """An expired link shows for as long as it has a limit, so that this can be lifted."""
        table = self.table
        is_active = ~table.has_expired(slots, self.time, table.idle_s)
        return np.asarray(table.ledger["live"][slots] & (is_active | table.is_limited(slots)))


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
        idle_s=float(view.time.clocks["active_s"][row["clock"]]) - row["seen_s"],
        over_target=max_outage is not None
        and not row["unreachable"]
        and is_over_target(row["recent_sent"], row["recent_nacks"], max_outage),
        target_unreachable=row["unreachable"],
    )


class LinkCopy:
    """A link as it was at one instant, which any thread may take its time to explain."""

    def __init__(self, view: View, slot: int) -> None:
        table, row = view.table, slice(slot, slot + 1)
        self._setup, self._now_s = table.setup, view.time.now_s
        self._state = table.state._make(array[row].copy() for array in table.state)
        self._blocked, self._summary = table.blocked[row].copy(), summarise(view, slot)

    def explain(self) -> LinkDetail:
        profile = self._setup.profile
        told = self._setup.policy.explain(self._state, self._blocked, 0, self._now_s)
        blocked = np.unpackbits(self._blocked[0].view(np.uint8), bitorder="little")
        details = told.arm_details.items()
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
                details=_all_known({name: values[arm] for name, values in details}),
            )
            for arm in range(profile.arm_count)
        )
        return LinkDetail(
            summary=self._summary, arms=arms, details=_all_known(told.details), notes=told.notes
        )


def _known(value: float) -> float | None:
    return None if math.isnan(value) else float(value)


def _all_known(values: dict[str, float]) -> dict[str, float]:
    return {name: float(value) for name, value in values.items() if not math.isnan(value)}
