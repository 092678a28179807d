"""Rare tries of rates that the bank is sure will fail, in case it has mistaken a hole for the top.

Scouts thin out while they find nothing. A lead is a rung to try every few decisions, until it
fails or the bank comes round: one whose ACK was unexpected, or whose record is better than that
of a slower rung.
"""

import numpy as np

from linkpilot.policies.interface import Records
from linkpilot.policies.jit import inlined
from linkpilot.policies.tracker.floor import dips_too_often
from linkpilot.policies.tracker.history import is_moving
from linkpilot.policies.tracker.lanes import Row

SCOUT_FIELDS = [
    ("since_scout", np.float32),  # decisions
    ("lead_rung", np.int16),
    ("lead_tries", np.uint8),  # that are left
    ("scouts", np.uint8),
]

_REACHES = (4, 3, 5, 1, 6, 2)  # rungs above the steady one
_EAGER_SCOUTS = 2 * len(_REACHES)
_UNEXPECTED = 0.05
_MOST_TOLERATED, _TOLERATED_TARGETS = 0.25, 2.5
_BAD_RECORD = 0.68
_SOME_RECORD = 0.4  # transmissions, after fading
_LEAD_TRIES = 24
_TOO_DEAR_HOLD = 30
_LEAD_GAP = 4
_HOPELESS_GAP = 50


@inlined
def is_scout_due(link: Row, tuning: Row, held: float, unreachable: bool) -> bool:
    """A link that cannot keep its target is the likeliest to have misread its losses.

    One whose SNR keeps moving crosses a hole by itself, and its lucky ACKs are false leads.
    """
    if not tuning.contended and is_moving(link):
        link.lead_tries = 0
        return False
    is_hurried = unreachable and not link.lead_tries and not dips_too_often(link, tuning)
    link.since_scout += max(tuning.scout_gap / _HOPELESS_GAP, 1) if is_hurried else 1
    eager = link.scouts < _EAGER_SCOUTS and held < _TOO_DEAR_HOLD
    gap = tuning.scout_gap * (1 if eager else tuning.scout_thinning)
    return bool(link.since_scout >= (_LEAD_GAP if link.lead_tries else gap))


@inlined
def next_scout(link: Row, steady: int, top: int) -> int:
    link.since_scout = 0
    if link.lead_tries:
        link.lead_tries -= 1
        return int(link.lead_rung) if steady < link.lead_rung <= top else steady
    if steady == top:
        return steady
    rung = steady + 1 + (_REACHES[link.scouts % len(_REACHES)] - 1) % (top - steady)
    link.scouts += 1 if link.scouts < _EAGER_SCOUTS + len(_REACHES) - 1 else 1 - len(_REACHES)
    return int(rung)


@inlined
def note_scouting(link: Row, tuning: Row, rung: int, lost: float, expected: float) -> None:
    """`expected` is the chance that the rung had been given, collisions aside."""
    passed = lost < (0.5 if tuning.contended else _tolerated_loss(tuning))
    if passed and expected < _UNEXPECTED:
        if rung > link.lead_rung or not link.lead_tries:
            link.lead_rung, link.lead_tries = rung, _LEAD_TRIES
        link.scouts = min(link.scouts, len(_REACHES) + link.scouts % len(_REACHES))
    elif not passed and rung == link.lead_rung:
        link.lead_tries = 0


@inlined
def look_past_holes(link: Row, tuning: Row, rungs: Records, top: int) -> None:
    """Make a lead of the highest rung nearby with a good record above a bad one."""
    past_a_hole, good = False, 1 - _tolerated_loss(tuning)
    for rung in range(link.steady_rung + 1, min(link.steady_rung + max(_REACHES) + 2, top) + 1):
        tried, acked = rungs[rung].tried, rungs[rung].acked
        if past_a_hole and tried > _SOME_RECORD and acked > good * tried:
            link.lead_rung, link.lead_tries = rung, _LEAD_TRIES
        past_a_hole |= acked < _BAD_RECORD * (tried - _SOME_RECORD)


@inlined
def _tolerated_loss(tuning: Row) -> float:
    """A rung that loses more could not be used within the target, so it is no lead."""
    strict = min(_TOLERATED_TARGETS * tuning.max_outage, _MOST_TOLERATED)
    return _MOST_TOLERATED if tuning.contended else float(strict)
