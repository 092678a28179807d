"""What the tracker remembers of each link, and one link's view of it for kernels."""

from typing import Any, NamedTuple

import numpy as np

from linkpilot.policies.interface import Blocked, Records, is_barred
from linkpilot.policies.jit import inlined, viewing
from linkpilot.policies.tracker.bank import BANK_FIELDS
from linkpilot.policies.tracker.clock import CLOCK_FIELDS
from linkpilot.policies.tracker.evidence import REPORT_FIELDS
from linkpilot.policies.tracker.extremes import EXTREME_FIELDS
from linkpilot.policies.tracker.floor import FLOOR_FIELDS
from linkpilot.policies.tracker.history import HISTORY_FIELDS
from linkpilot.policies.tracker.ladder import OFFSET_STEP_DB
from linkpilot.policies.tracker.lanes import Row, borrowed, with_lanes
from linkpilot.policies.tracker.network import CHARACTER_FIELD
from linkpilot.policies.tracker.price import PRICE_FIELDS
from linkpilot.policies.tracker.scouting import SCOUT_FIELDS
from linkpilot.policies.tracker.tally import TALLY_FIELDS

_FIELDS: list[Any] = [
    *BANK_FIELDS,
    *CLOCK_FIELDS,
    *REPORT_FIELDS,
    *PRICE_FIELDS,
    *FLOOR_FIELDS,
    *SCOUT_FIELDS,
    *TALLY_FIELDS,
    ("curve_variance", np.float32),  # dB²: how shallow this link's error curves are
    ("still_db", np.float32),  # where the channel has been since it last moved
    ("booked_regret", np.float32),  # of the transmissions in the rungs' counts
    ("since_probe", np.float32),  # decisions
    ("since_nack_s", np.float32),
    ("wear", np.float32),  # ageing that the rungs and groups have yet to get
    ("steady_rung", np.int16),
    *HISTORY_FIELDS,
    *EXTREME_FIELDS,
    ("character", CHARACTER_FIELD),
    ("characterised_by", np.uint8),  # which of the networks
]
# The widest first, so that no byte goes to padding.
LINK = np.dtype(sorted(_FIELDS, key=lambda field: -np.dtype(field[1]).alignment), align=True)


class TrackerState(NamedTuple):
    links: Records  # LINK[link]
    rungs: Records  # RUNG_STATE[link, rung]
    groups: Records  # GROUP_STATE[link, group]
    objective: Records  # HISTORY[link, row]; empty for goodput


class Link(NamedTuple):
    """One link's state beside what all links share."""

    own: Row
    rungs: Records
    groups: Records
    objective: Records
    tuning: Row
    ladder: Records
    blocked: Blocked
    slot: int


@viewing
def link_at(
    links: Records,
    rungs: Records,
    groups: Records,
    objective: Records,
    tuning: Records,
    ladder: Records,
    blocked: Blocked,
    slot: int,
) -> Link:
    return Link(
        with_lanes(links[slot]),
        borrowed(rungs)[slot],
        borrowed(groups)[slot],
        borrowed(objective)[slot],
        with_lanes(tuning[0]),
        borrowed(ladder),
        borrowed(blocked),
        slot,
    )


@inlined
def has_target(link: Link) -> bool:
    """Whether the objective is goodput within `max_outage`. No other caps outage."""
    return len(link.objective) == 0


@inlined
def allows(link: Link, rung: int) -> bool:
    return not is_barred(link.blocked[link.slot], link.ladder[rung].arm)


@inlined
def threshold_db(link: Link, rung: int) -> float:
    """The table's threshold with this link's corrections."""
    nominal = link.ladder[rung]
    group = link.groups[nominal.group]
    return float(nominal.threshold_db + link.rungs[rung].offset * OFFSET_STEP_DB + group.offset_db)


@inlined
def safest_rung(link: Link) -> int:
    """The allowed rung of lowest threshold."""
    return _lowest_rung(link, True)


@inlined
def nominally_safest_rung(link: Link) -> int:
    """By the table alone, so that the promise rests on nothing that a link has learnt."""
    return _lowest_rung(link, False)


@inlined
def _lowest_rung(link: Link, is_corrected: bool) -> int:
    safest, lowest_db, first = -1, 0.0, 0
    while first < len(link.ladder):
        rung, end = first, link.ladder[first].group_end
        while rung < end and not allows(link, rung):
            rung += 1
        if rung < end:
            own_db = threshold_db(link, rung) if is_corrected else link.ladder[rung].threshold_db
            if safest < 0 or own_db < lowest_db:
                safest, lowest_db = rung, own_db
        first = end
    return safest
