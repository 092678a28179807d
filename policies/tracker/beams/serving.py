"""Which beam the one-beam tracker is following, and which arms it may use there."""

import numpy as np

from linkpilot.policies.interface import Blocked, is_allowed
from linkpilot.policies.jit import inlined, vector_kernel
from linkpilot.policies.tracker.beams.belief import mean_and_variance
from linkpilot.policies.tracker.beams.state import BeamLink, allows_on, beam_at, neighbours_of

_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@vector_kernel
def heed_blocked(link: BeamLink, blocked: Blocked) -> None:
    """Take in the link's allowed arms, if they have changed."""
    digest = _ODD_MULTIPLIER
    for word in blocked[link.serving.slot]:
        digest = (digest ^ word) * _ODD_MULTIPLIER
        digest ^= digest >> np.uint64(32)
    if digest == link.search.mask_digest:
        return
    link.search.mask_digest = digest
    ladder, successor = link.serving.ladder, link.search.serving
    for index, beam in enumerate(link.beams):
        beam.top_rate = 0
        for rung in range(len(ladder)):
            if allows_on(link, blocked, index, rung):
                beam.top_rate = max(beam.top_rate, ladder[rung].rate)
    while link.beams[successor].top_rate == 0:
        successor = (successor + 1) % len(link.beams)
    serve(link, blocked, successor)


@vector_kernel
def serve(link: BeamLink, blocked: Blocked, beam: int) -> None:
    search, slot, rates = link.search, link.serving.slot, len(link.serving.ladder)
    for neighbour in neighbours_of(link, search.serving):
        link.beams[neighbour].is_neighbour = False
    for neighbour in neighbours_of(link, beam):
        link.beams[neighbour].is_neighbour = True
    mask = link.serving.blocked[slot]
    mask[:] = 0
    for rate in range(rates):
        if not is_allowed(blocked, slot, beam * rates + rate):
            mask[rate >> 6] |= np.uint64(1) << np.uint64(rate & 63)
    if beam != search.serving:
        search.serving = beam
        search.switches += 1
        seat_bank(link)


@inlined
def seat_bank(link: BeamLink) -> None:
    """Start the bank from the serving beam's belief.

    It keeps what it has learnt of how the channel moves, but not what the last few losses made
    of that: those were about the beam.
    """
    search, tuning, own = link.search, link.tuning, link.serving.own
    mean_db, variance = mean_and_variance(tuning, beam_at(link, search.serving).belief)
    zero = 0 * own.weight
    own.level = zero + (mean_db - tuning.seat_below_db)
    own.ll = zero + tuning.seat_variance * (variance + tuning.bin_db**2 / 12)
    own.fade = own.slope = own.lf = own.ls = own.lb = zero
    own.bias, own.weight = zero + search.bias_db, search.usual_weight
