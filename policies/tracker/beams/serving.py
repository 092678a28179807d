"""Which beam the one-beam tracker is following, and which arms it may use there."""

import numpy as np

from linkpilot.policies.interface import Blocked, is_allowed
from linkpilot.policies.jit import inlined, vector_kernel
from linkpilot.policies.tracker.bank import mean_snr_db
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
    search, left = link.search, link.search.serving
    is_step = link.beams[beam].nearness > 0
    _mark_neighbours(link, left, beam)
    _copy_blocked_rates(link, blocked, beam)
    if beam == left:
        return
    search.serving, search.reports_since_switch = beam, 0
    search.switches += 1
    if not (is_step and _hand_over(link, left)):
        seat_bank(link)


@inlined
def _mark_neighbours(link: BeamLink, left: int, beam: int) -> None:
    """A user is more likely to go on than to turn back."""
    for neighbour in neighbours_of(link, left):
        link.beams[neighbour].nearness = 0
    around = neighbours_of(link, beam)
    for neighbour in around:
        link.beams[neighbour].nearness = 1 / len(around)
    link.beams[left].nearness *= link.tuning.turning


@inlined
def _copy_blocked_rates(link: BeamLink, blocked: Blocked, beam: int) -> None:
    slot, rates = link.serving.slot, len(link.serving.ladder)
    mask = link.serving.blocked[slot]
    for word in range(len(mask)):
        mask[word] = 0
    for rate in range(rates):
        if not is_allowed(blocked, slot, beam * rates + rate):
            mask[rate >> 6] |= np.uint64(1) << np.uint64(rate & 63)


@inlined
def _hand_over(link: BeamLink, left: int) -> bool:
    """A neighbour near the bank's level holds the same path, so the bank only needs a nudge."""
    tuning, own = link.tuning, link.serving.own
    mean_db, variance = mean_and_variance(tuning, beam_at(link, link.search.serving).belief)
    left_db, _ = mean_and_variance(tuning, beam_at(link, left).belief)
    tracked_db = mean_snr_db(own)
    if max(abs(mean_db - tracked_db), abs(left_db - tracked_db)) > tuning.same_path_db:
        return False
    own.level += tuning.handover_share * (mean_db - tracked_db)
    own.ll += tuning.handover_variance * variance
    return True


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
