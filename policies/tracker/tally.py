"""Each rung's own record of ACKs, as a second opinion for links that no SNR describes.

On Wi-Fi a rate can fail where a faster one works. The tally and the bank both predict every
outcome, and the link trusts the tally as far as it has predicted better. But either predicts the
one rate in use about as well, so a link that loses much also gives the tally a hearing regardless:
it probes by the records, and keeps them fresh.
"""

import math

import numpy as np

from linkpilot.policies.jit import inlined
from linkpilot.policies.tracker.history import SHARE_STEP
from linkpilot.policies.tracker.lanes import Row

TALLY_FIELDS = [
    ("tally_evidence", np.float32),  # log of the likelihood ratio, tally over bank
    ("tally_trust", np.float32),  # the chance that the tally is the one to go by
    ("tally_floor", np.float32),  # the loss of the most reliable rung, by its record
]

_SUREST = 1e-3  # neither is punished as if it had been surer than this
_NEGLIGIBLE_TRUST = 0.02


@inlined
def tally_terms(counts: Row, tuning: Row, optimism: float) -> tuple[float, float]:
    """The tally's chance of an ACK is the first of these, plus the second times the bank's."""
    weight = 1 / (counts.tried + tuning.tally_prior)
    own = (counts.acked + tuning.tally_prior * tuning.tally_hope) * weight
    borrowed = tuning.tally_prior * (1 - tuning.tally_hope) * weight
    bonus = optimism * math.sqrt(weight * (own * (1 - own) + weight)) if optimism > 0 else 0.0
    return min(own + bonus, 1 - borrowed), borrowed


@inlined
def distress(link: Row, tuning: Row) -> float:
    """From 0 to 1, as a contended link's usual loss grows."""
    beyond = (link.usual_losses * SHARE_STEP - tuning.distress_from) / tuning.distress_span
    return float(min(max(beyond, 0.0), 1.0)) if tuning.contended else 0.0


@inlined
def trust_in_tally(link: Row, tuning: Row, tilt: float) -> float:
    """`tilt` is above 0 for a probe."""
    hearing = tuning.distressed_curiosity if tilt else tuning.distressed_trust
    trust = link.tally_trust + tilt * tuning.tally_curiosity + hearing * distress(link, tuning)
    return float(min(trust, 1.0)) if tuning.contended else 0.0


@inlined
def proven_loss(counts: Row, tuning: Row) -> float:
    """A rung's loss by its record, erring high: the least of many records is partly luck."""
    luck = tuning.record_caution * math.sqrt(max(counts.tried - counts.acked, 0.0))
    return float(1 - (counts.acked - luck) / (counts.tried + tuning.unproven))


@inlined
def weigh_tally(link: Row, counts: Row, tuning: Row, lost: float, banks_chance: float) -> None:
    """Score both predictions of an outcome that `counts` does not hold yet."""
    own, borrowed = tally_terms(counts, tuning, 0.0)
    tallied = min(max(own + borrowed * banks_chance, _SUREST), 1 - _SUREST)
    banked = min(max(banks_chance, _SUREST), 1 - _SUREST)
    ratio = (1 - lost) * math.log(tallied / banked) if lost < 1 else 0.0
    if lost > 0:
        ratio += lost * math.log((1 - tallied) / (1 - banked))
    evidence = link.tally_evidence / (1 + tuning.tally_mixing) + tuning.tally_gain * ratio
    link.tally_evidence = min(max(evidence, -tuning.tally_against), tuning.tally_for)
    trust = 1 / (1 + math.exp(-link.tally_evidence) / tuning.tally_odds)
    link.tally_trust = trust if trust > _NEGLIGIBLE_TRUST else 0
