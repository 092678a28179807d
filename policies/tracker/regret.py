"""An estimate of the goodput, or other objective, that a link has lost to the best mixture.

While the channel is still, that is the best mixture's value by the link's own counts, times the
transmissions, less what they delivered. The total is worked out afresh each time, so an early
misjudgement is taken back. When the channel moves the counts fade, and the estimate is coarse.
"""

import math

import numpy as np

from linkpilot.policies.jit import inlined, vector_kernel
from linkpilot.policies.mixtures import BLOCKED, best_goodput, pair_goodput
from linkpilot.policies.objectives.regret import total_regret
from linkpilot.policies.tracker.bank import mean_snr_db
from linkpilot.policies.tracker.ladder import health
from linkpilot.policies.tracker.lanes import sqrt, total
from linkpilot.policies.tracker.state import Link, allows, has_target, threshold_db
from linkpilot.policies.tracker.tally import proven_loss

_MOVED_DB = 1.5
_STILL_GAIN = 0.1
_FORGOTTEN = 1e-3
_MODEL_WORTH = 3.0  # transmissions: what stands in for counts on arms that were hardly tried
_MODEL_SCALE_DB = 0.3
_LOOSE_TARGET = 0.1


@vector_kernel
def book_regret(link: Link, kept: float) -> float:
    """What the estimate has grown by since the last call. Then counts fade to the share `kept`."""
    own, arms = link.own, len(link.ladder)
    snr_db, doubt_db = mean_snr_db(own), total(own.weight * sqrt(own.ll))
    rates, success, order = np.empty(arms), np.empty(arms), np.empty(arms, np.int64)
    sent = delivered = 0.0
    own.tally_floor, usual = 1, 0
    for rung, counts in enumerate(link.rungs):
        usual = rung if counts.tried > link.rungs[usual].tried else usual
    for rung, counts in enumerate(link.rungs):
        rates[rung], order[rung] = link.ladder[rung].rate, link.ladder[rung].by_rate
        chance = _success(link, rung, snr_db - doubt_db, link.ladder[usual].rate)
        # The solver indexes by these, so a NaN from damaged state must not reach it.
        success[rung] = (chance if chance > 0 else 0.0) if allows(link, rung) else BLOCKED
        own.tally_floor = min(own.tally_floor, proven_loss(counts, link.tuning))
        sent += counts.tried
        delivered += rates[rung] * counts.acked
    if has_target(link):
        hull, max_outage = np.empty(arms, np.int64), link.tuning.max_outage
        safe, risky, share, _ = best_goodput(rates, success, order, max_outage, hull)
        regret = sent * pair_goodput(rates, success, safe, risky, share) - delivered
    else:
        pulls = np.empty(arms)
        for rung, counts in enumerate(link.rungs):
            pulls[rung] = counts.tried
        regret = total_regret(link.tuning.objective, rates, order, pulls, success)
    added, own.booked_regret = regret - own.booked_regret, regret
    if abs(snr_db - own.still_db) > _MOVED_DB + 2 * doubt_db:
        kept *= link.tuning.tally_kept_on_moving
    _fade_counts(link, kept)
    own.still_db += _STILL_GAIN * (snr_db - own.still_db)
    return float(added)


@inlined
def _success(link: Link, rung: int, snr_db: float, usual_rate: float) -> float:
    counts = link.rungs[rung]
    modelled = health(counts, link.tuning) * (1 - total(link.own.weight * link.own.floor))
    modelled /= 1 + math.exp(min((threshold_db(link, rung) - snr_db) / _MODEL_SCALE_DB, 50.0))
    acked = counts.acked + _MODEL_WORTH * modelled
    if link.ladder[rung].rate > usual_rate:
        # A few lucky ACKs on a faster rung must not pass for a goodput that was there to be had.
        # A strict target leaves luck less to gain, and one more loss would rule the rung out.
        deviations = min(link.tuning.max_outage / _LOOSE_TARGET, 1.0)
        acked -= deviations * math.sqrt(max(counts.tried - counts.acked, 0.0) + 1)
    return float(acked / (counts.tried + _MODEL_WORTH))


@inlined
def _fade_counts(link: Link, kept: float) -> None:
    link.own.booked_regret *= kept
    for counts in link.rungs:
        share = kept if counts.tried > _FORGOTTEN else 0.0
        counts.tried, counts.acked = counts.tried * share, counts.acked * share
