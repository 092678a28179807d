"""The network's part in a decision: it corrects the bank's outlook, and says how bold to be.

The filters are Gaussian and know one kind of motion each, so their mixture is only roughly right.
The network reweighs them, and shifts and sharpens each one's curve.

A decision is also a measurement. Boldness is a discount on what the steady arm stands to lose: at
a share of 1 it is sent, and near 0 the arm that most improves on it is. The network gives the odds
of each share in STAKES, having learnt what the news is worth.
"""

import numpy as np

from linkpilot.policies.jit import inlined, vector_helper
from linkpilot.policies.tracker.features import SPACE, describe
from linkpilot.policies.tracker.history import turn_phase
from linkpilot.policies.tracker.lanes import LANES, Lanes, least, most, total
from linkpilot.policies.tracker.network import evaluate
from linkpilot.policies.tracker.normal import exp
from linkpilot.policies.tracker.outlook import Outlook
from linkpilot.policies.tracker.packing import scratch, store
from linkpilot.policies.tracker.state import Link

_PER_MILLE = (1000, 850, 720, 600, 480, 380, 290, 210, 150, 100, 65, 40, 24, 13, 7, 3)
STAKES = (np.array(_PER_MILLE) / 1000).astype(np.float32)
_DENIED_DB = 6.0  # of bias
MOST_LOGIT, MOST_SHARPENING = 12.0, 1.5


@vector_helper
def consult(
    link: Link, view: Outlook, ahead_s: float, held: float, price: float
) -> tuple[Outlook, Lanes]:
    """The corrected outlook, and the odds of each of STAKES."""
    inputs = scratch(SPACE)
    describe(link, view.seen, ahead_s, held, price, inputs)
    reweighing, shift, sharpening, boldness = evaluate(link.tuning.weights, inputs)
    if abs(total(link.own.weight * link.own.bias)) > _DENIED_DB:
        # The reports lie, and the network would revive the filters that still believe them.
        reweighing = shift = sharpening = 0 * shift
    return corrected(view, reweighing, shift, sharpening), odds_of(boldness)


@inlined
def corrected(view: Outlook, reweighing: Lanes, shift: Lanes, sharpening: Lanes) -> Outlook:
    weight = view.weight * exp(_within(reweighing, MOST_LOGIT))
    return Outlook(
        view.seen,
        view.raised_db,
        view.extra_variance,
        weight * (1 / total(weight)),
        view.ceiling,
        shift,
        view.steepness * exp(_within(sharpening, MOST_SHARPENING)),
        view.group_optimism,
        view.tally_trust,
        view.tally_optimism,
    )


@inlined
def odds_of(logits: Lanes) -> Lanes:
    odds = exp(_within(logits, MOST_LOGIT))
    return odds * (1 / total(odds))


@inlined
def draw_stake(link: Link, odds: Lanes) -> float:
    shares, left = scratch(LANES), turn_phase(link.own)
    store(shares, 0, odds)
    for index in range(LANES):
        left -= shares[index]
        if left < 0:
            return float(STAKES[index])
    return 1.0


@inlined
def _within(x: Lanes, bound: float) -> Lanes:
    return least(most(x, -bound), bound)
