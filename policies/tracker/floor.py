"""Loss that no rate avoids, and whether it excuses a link from its target.

The bank alone cannot tell such loss from brief, deep dips that a slower rate would survive. So
before it is excused, a few transmissions audit it on the safest arm. On a contended medium
collisions are expected and the safest arm need not be the most reliable, so there the floor is
excused at once, and audits go round the slower rates to give each a record.
"""

import math

import numpy as np

from linkpilot.policies.jit import inlined
from linkpilot.policies.tracker.lanes import Row, total

FLOOR_FIELDS = [
    ("audited", np.float32),
    ("audit_losses", np.float32),
    ("since_audit", np.float32),
    ("usual_floor", np.float32),
    ("audit_rung", np.int16),
]

# Shares of the target. A floor this near it leaves no room to find the right rate.
_EXCUSED_FROM, _EXCUSED_FULLY = 0.8, 1.0
_CONFIRMED = 3.0  # losses
_NEW_FOR = 400.0  # transmissions
_AGREEMENT = 1.5
_AUDIT_MEMORY_LOSSES = 30.0


@inlined
def likely_floor(link: Row, tuning: Row) -> float:
    floor = total(link.weight * link.floor)
    if tuning.contended:
        return float(floor + link.tally_trust * (link.tally_floor - floor))
    most_losses = link.audit_losses + math.sqrt(link.audit_losses) + tuning.audit_trust
    return float(min(floor, most_losses / (link.audited + 1)))


@inlined
def newly_found_floor(link: Row, tuning: Row, count: float) -> float:
    """How far the floor is above what it has lately been. 0 until an audit has seen some of it."""
    confirmed = tuning.contended or link.audit_losses >= _CONFIRMED
    floor = max(likely_floor(link, tuning) if confirmed else 0.0, 1e-9)
    link.usual_floor += (floor - link.usual_floor) * count / (count + _NEW_FOR)
    return float(floor - link.usual_floor)


@inlined
def excused_loss(link: Row, tuning: Row, counts: Row, blamed: float) -> float:
    """The part of an outcome's share lost that does not count, if the bank `blamed` so much.

    `counts` is the record of the outcome's rung.
    """
    floor = likely_floor(link, tuning)
    excused = (floor / tuning.max_outage - _EXCUSED_FROM) / (_EXCUSED_FULLY - _EXCUSED_FROM)
    if excused <= 0:
        return 0.0
    if tuning.contended:
        # Whatever the bank thinks, loss that another rung's record escapes was avoidable.
        usual_loss = 1 - counts.acked / (counts.tried + tuning.unproven)
        blamed *= min(link.tally_floor / usual_loss, 1.0)
        blamed += link.tally_trust * (link.tally_floor - blamed)
    else:
        # An audit that roughly agrees is agreement.
        blamed *= min(_AGREEMENT * floor / total(link.weight * link.floor), 1.0)
    return float(min(excused, 1.0) * blamed)


@inlined
def record_audit(link: Row, tuning: Row, count: float, nacks: float) -> None:
    kept = 1 / (1 + count * tuning.max_outage / _AUDIT_MEMORY_LOSSES)
    link.audited = link.audited * kept + count
    link.audit_losses = max(link.audit_losses * kept, 1e-9) + nacks


@inlined
def is_audit_due(link: Row, tuning: Row, held: float) -> bool:
    """Audits of the safest arm thin out as they add up."""
    floor = likely_floor(link, tuning) if tuning.contended else total(link.weight * link.floor)
    if floor < _EXCUSED_FROM * tuning.max_outage:
        return False
    link.since_audit += math.sqrt(held)
    if link.since_audit < tuning.audit_gap * (1 if tuning.contended else 1 + link.audited * floor):
        return False
    link.since_audit = 0
    return True
