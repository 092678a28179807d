"""Which beam the one-beam tracker is following, and which arms it may use there."""

import numpy as np

from linkpilot.policies.interface import Blocked, is_barred
from linkpilot.policies.jit import inlined, vector_helper
from linkpilot.policies.tracker.bank import mean_snr_db
from linkpilot.policies.tracker.beams.belief import mean_and_variance
from linkpilot.policies.tracker.beams.state import BeamLink, allows_on, beam_at, neighbours_of

_AGREEMENT = 9.0  # variances: a report further from the belief has been overtaken
_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@vector_helper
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


@vector_helper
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
        if is_barred(blocked[slot], beam * rates + rate):
            mask[rate >> 6] |= np.uint64(1) << np.uint64(rate & 63)


@inlined
def _hand_over(link: BeamLink, left: int) -> bool:
    """A neighbour near the bank's level holds the same path, so the bank only needs a nudge."""
    tuning, own = link.tuning, link.serving.own
    mean_db, variance, _ = _serving_snr(link)
    left_db, _ = mean_and_variance(tuning, beam_at(link, left).belief)
    tracked_db = mean_snr_db(own)
    if max(abs(mean_db - tracked_db), abs(left_db - tracked_db)) > tuning.same_path_db:
        return False
    own.level += tuning.handover_share * (mean_db - tracked_db)
    own.ll += tuning.handover_variance * variance
    return True


@inlined
def _serving_snr(link: BeamLink) -> tuple[float, float, bool]:
    """Its mean and variance, and whether they come from a report, which is finer than the bins."""
    tuning, beam = link.tuning, beam_at(link, link.search.serving)
    mean_db, variance = mean_and_variance(tuning, beam.belief)
    variance += tuning.bin_db**2 / 12
    if beam.is_reported and beam.rest_s < tuning.long_rest_s:
        reported_variance = tuning.report_variance + tuning.report_ageing_hz * abs(beam.rest_s)
        agrees = (beam.report_db - mean_db) ** 2 < _AGREEMENT * variance
        if agrees or beam.report_db > tuning.highest_db:
            return float(beam.report_db), reported_variance, True
    return mean_db - tuning.seat_below_db, tuning.seat_variance * variance, False


@inlined
def seat_bank(link: BeamLink) -> None:
    """Start the bank from what is known of the serving beam.

    It keeps what it has learnt of how the channel moves, but not what the last few losses made
    of that: those were about the beam.
    """
    search, own = link.search, link.serving.own
    mean_db, variance, is_reported = _serving_snr(link)
    zero = 0 * own.weight
    # A report gives the sum of level and fade, so their errors cancel.
    shared = own.ff if is_reported else zero
    own.level, own.ll, own.lf = zero + mean_db, variance + shared, -shared
    own.fade = own.slope = own.ls = own.lb = own.fs = own.fb = own.sb = zero
    own.bias, own.weight = zero + search.bias_db, search.usual_weight
