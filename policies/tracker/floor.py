"""Loss that no rate avoids, and whether it excuses a link from its target.

The bank alone cannot tell such loss from brief, deep dips that a slower rate would survive. So
before it is excused, some transmissions audit it on the safest arm. On a contended medium
collisions are expected and the safest arm need not be the most reliable, so there the floor is
excused at once, and audits go round the slower rates to give each a record.

Fades below the safest arm's threshold are the other kind. A loss on that arm never counts. On
other arms, what it would have lost too is only a forecast. That is excused within the promise's
leeway, and beyond it once losses on the safest arm have shown the target to be out of reach.
"""

import math

import numpy as np

from linkpilot.policies.jit import inlined
from linkpilot.policies.tracker.history import SHARE_STEP, moved
from linkpilot.policies.tracker.lanes import Row, total

FLOOR_FIELDS = [
    ("audited", np.float32),
    ("audit_losses", np.float32),
    ("since_audit", np.float32),
    ("usual_floor", np.float32),
    ("seen_dips", np.float32),  # losses on the safest arm, as a share of all transmissions
    ("audit_rung", np.int16),
    ("foreseen_dips", np.int16),  # while faster arms are advised, in SHARE_STEP
]

# Shares of the target. A floor this near it leaves no room to find the right rate.
_EXCUSED_FROM, _EXCUSED_FULLY = 0.8, 1.0
_DIPS_BELIEVED = 0.85  # they are a forecast, and the promise should survive its errors
_ALWAYS_EXCUSED = 0.05  # of the target: half of what the promise allows beyond it
_FORESEEN = 20.0  # transmissions
_MOST_EXCUSED = 0.6  # of the target, which bounds what a wrong forecast can cost
_DIPS_PER_SEEN = 2.0  # about as many again come while another arm is in use
_FIRST_LOSSES, _DIPS_MEMORY = 10.0, 100.0  # in losses allowed
_NO_DIPS = 1e-9
_CONFIRMED = 3.0  # losses
_NEW_FOR = 400.0  # transmissions
_HIGH_FLOOR, _MOST_LEEWAY = 0.04, 0.5
_MATURE_AUDIT = 500.0  # transmissions
_THINNING = 0.3  # of audits, for each loss that they should have seen
_FADING_DB = 1.5
_AUDIT_MEMORY_LOSSES = 30.0
_MOST_CAUTION, _CAUTIOUS_AFTER_LOSSES = 0.2, 400.0  # of the target; losses allowed


@inlined
def likely_floor(link: Row, tuning: Row) -> float:
    floor = total(link.weight * link.floor)
    if tuning.contended:
        return float(floor + link.tally_trust * (link.tally_floor - floor))
    # A young audit gets the benefit of the doubt. For long, that would add up to a broken promise.
    doubt = math.sqrt(link.audit_losses) / (1 + link.audited / _MATURE_AUDIT)
    most_losses = link.audit_losses + doubt + tuning.audit_trust
    return float(min(floor, most_losses / (link.audited + 1)))


@inlined
def newly_found_floor(link: Row, tuning: Row, floor: float, count: float) -> float:
    """How far the floor is above what it has lately been. 0 until an audit has seen some of it."""
    confirmed = tuning.contended or link.audit_losses >= _CONFIRMED
    floor = max(floor if confirmed else 0.0, 1e-9)
    link.usual_floor += (floor - link.usual_floor) * count / (count + _NEW_FOR)
    return float(floor - link.usual_floor)


@inlined
def excused_loss(link: Row, tuning: Row, floor: float, counts: Row, blamed: float) -> float:
    """The part of an outcome's share lost that does not count, if the bank `blamed` so much.

    `counts` is the record of the outcome's rung.
    """
    excused = _excused_share(tuning, floor)
    if excused == 0:
        return 0.0
    if tuning.contended:
        # Whatever the bank thinks, loss that another rung's record escapes was avoidable.
        usual_loss = 1 - counts.acked / (counts.tried + tuning.unproven)
        blamed *= min(link.tally_floor / usual_loss, 1.0)
        blamed += link.tally_trust * (link.tally_floor - blamed)
        return float(excused * blamed)
    # No audit could measure a high floor to within the target, so rough agreement must do.
    high = min(max(floor / _HIGH_FLOOR - 1, 0.0), 1.0)
    blamed *= min((1 + _MOST_LEEWAY * high) * floor / total(link.weight * link.floor), 1.0)
    if link.usual_doubt_db < _FADING_DB:
        return excused * blamed
    # The bank blames a low floor for some fades too, so only the audit counts. And the longer a
    # sample that errs high is relied on, the more surely it would break the promise.
    error = min(floor / math.sqrt(link.audit_losses + 1), _MOST_CAUTION * tuning.max_outage)
    audited = floor - error * min(link.sent * tuning.max_outage / _CAUTIOUS_AFTER_LOSSES, 1.0)
    return excused * (audited + high * (blamed - audited))


@inlined
def foresee_dips(link: Row, chance: float, held: float) -> None:
    """`chance` is that of a loss on the safest arm, as a faster one is advised."""
    link.foreseen_dips = moved(link.foreseen_dips, chance / SHARE_STEP, min(held / _FORESEEN, 1.0))


@inlined
def count_dips(link: Row, tuning: Row, count: float, lost_on_safest: float) -> None:
    memory = min(link.sent + _FIRST_LOSSES / tuning.max_outage, _DIPS_MEMORY / tuning.max_outage)
    link.seen_dips += (lost_on_safest - link.seen_dips) * count / (memory + count)
    link.seen_dips = max(link.seen_dips, _NO_DIPS)


@inlined
def has_safest_failed(link: Row) -> bool:
    """Within about 1,000 / max_outage transmissions."""
    return bool(link.seen_dips > 100 * _NO_DIPS)


@inlined
def excused_dips(link: Row, tuning: Row, floor: float) -> float:
    """The share of transmissions on a faster arm that is taken to have been lost anyway."""
    dips = _DIPS_PER_SEEN * link.seen_dips
    shown = _excused_share(tuning, dips) * min(link.seen_dips, _MOST_EXCUSED * tuning.max_outage)
    most = _ALWAYS_EXCUSED * tuning.max_outage + shown
    # Dips that were too quick to tell from a floor have been excused as one.
    foreseen = min(_DIPS_BELIEVED * link.foreseen_dips * SHARE_STEP, most)
    return float(max(foreseen - _excused_share(tuning, floor) * floor, 0.0))


@inlined
def dips_too_often(link: Row, tuning: Row) -> bool:
    least = min(link.seen_dips, link.foreseen_dips * SHARE_STEP)
    return bool(_DIPS_PER_SEEN * least > tuning.max_outage)


@inlined
def _excused_share(tuning: Row, unavoidable: float) -> float:
    share = (unavoidable / tuning.max_outage - _EXCUSED_FROM) / (_EXCUSED_FULLY - _EXCUSED_FROM)
    return float(min(max(share, 0.0), 1.0))


@inlined
def record_audit(link: Row, tuning: Row, count: float, nacks: float, has_retreated: bool) -> None:
    """A fading link retreats to its safest arm when things are bad, which is no fair sample."""
    if has_retreated and link.usual_doubt_db > _FADING_DB:
        return
    kept = 1 / (1 + count * tuning.max_outage / _AUDIT_MEMORY_LOSSES)
    link.audited = link.audited * kept + count
    link.audit_losses = max(link.audit_losses * kept, 1e-9) + nacks


@inlined
def is_audit_due(link: Row, tuning: Row, held: float) -> bool:
    """Audits of the safest arm thin out as they add up, but not while fading may be the cause."""
    floor = likely_floor(link, tuning) if tuning.contended else total(link.weight * link.floor)
    if floor < _EXCUSED_FROM * tuning.max_outage:
        return False
    link.since_audit += math.sqrt(held)
    is_doubted = link.usual_doubt_db > _FADING_DB and floor < _HIGH_FLOOR
    thinning = 0.0 if tuning.contended or is_doubted else _THINNING * link.audited * floor
    if link.since_audit < tuning.audit_gap * (1 + thinning):
        return False
    link.since_audit = 0
    return True
