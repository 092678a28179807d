"""The virtual queue that holds every policy to `max_outage`, whatever it believes of the channel.

With target t, the queue Q gains 1 for each NACK and loses t for each transmission, and is only
ever clipped from below. So after N transmissions, NACKs ≤ t N + Q.

A round is the R transmissions from one visit of the caller to the next. A link may commit only as
many of them to faster arms as Q has `headroom` for, and the rest go on its safest arm. If that arm
works, Q can pass its limit only by what was still in flight from earlier rounds, F. The limit is
80 + 2 R, and falls to 80 as N reaches 1,000 / t. So

    NACKs ≤ t N + 80 + 2 R + F,  and with F ≤ 20,  NACKs ≤ 1.1 t N  for all N ≥ 1,000 / t.

Policies steer well short of the limit, and save the `reserve` for a round little by little.
"""

from typing import Any

import numpy as np

from linkpilot.policies.jit import inlined

QUEUE_FIELDS = [
    ("queue", np.float64),  # NACKs; a strict target drains it by less than float32 resolves
    ("sent", np.float32),  # on advised arms; stops at the length of the promise
]

PROMISED_NACKS = 1_000.0  # the promise is made over this many times 1 / max_outage
LIMIT = 80.0
LONGEST_ROUND = 256.0  # a longer one counts as this long, and the rest of it as in flight
_MOST_CREDIT = 40.0  # beyond the reserve, so that a long calm cannot pay for a long storm
_MOST_MARGIN_DB, _MARGIN_FROM = 3.0, 20.0  # NACKs short of the limit


@inlined
def enqueue(link: Any, max_outage: float, sent: float, nacks: float, per_round: float) -> None:
    """Count transmissions on advised arms, and those of their NACKs that are not excused."""
    link["sent"] = min(link["sent"] + sent, PROMISED_NACKS / max_outage)
    queue = link["queue"] + nacks - max_outage * sent
    link["queue"] = max(queue, min(link["queue"], -_MOST_CREDIT - 2 * per_round))


@inlined
def headroom(link: Any, max_outage: float, per_round: float) -> float:
    """How many transmissions of a round may go on faster arms: infinity if all may."""
    per_round = min(per_round, LONGEST_ROUND)
    room = _limit(link, max_outage, per_round) - link["queue"]
    return float(np.inf if room >= per_round else room)


@inlined
def margin_db(link: Any, max_outage: float, per_round: float) -> float:
    """A back-off that grows as the headroom runs out: it costs far less than the safest arm."""
    per_round = min(per_round, LONGEST_ROUND)
    spare = _limit(link, max_outage, per_round) - link["queue"] - per_round
    return float(_MOST_MARGIN_DB * min(max(1 - spare / (_MARGIN_FROM + per_round / 4), 0.0), 1.0))


@inlined
def reserve(link: Any, max_outage: float, per_round: float) -> float:
    """The NACKs that a link should have saved by now, to afford losing a whole round."""
    share = link["sent"] * max_outage / PROMISED_NACKS
    return float(share * max(min(per_round, LONGEST_ROUND) - LIMIT, 0.0))


@inlined
def _limit(link: Any, max_outage: float, per_round: float) -> float:
    """It falls no faster than the safest arm drains the queue."""
    return float(LIMIT + min(PROMISED_NACKS - link["sent"] * max_outage, 2 * per_round))
