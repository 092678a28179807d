"""How beliefs change while nothing is heard.

A resting beam may come to hold one of three things, each at its own rate:

- the serving path, if it is a neighbour, and sooner the further that path is below its peak;
- the best path, if that was lost: a trail spreads from where it was last seen;
- a reflection, rarely a path better than any so far, or most likely nothing.
"""

import math

from linkpilot.policies.jit import inlined, vector_helper
from linkpilot.policies.tracker.bank import mean_snr_db
from linkpilot.policies.tracker.beams.belief import blur, bump, useless
from linkpilot.policies.tracker.beams.state import BeamLink, beam_at, neighbours_of
from linkpilot.policies.tracker.clock import keep_pace
from linkpilot.policies.tracker.lanes import Lanes, total

_SPREAD_EVERY_S = 0.008  # wandering is slow, so it is done in fewer and larger steps
_LONGEST_STEP_S = 10.0
_SETTLING_S = 0.1  # the bank's weights and bias are averaged over this long
_MOST_STRAYS = 0.45
_LONGEST_REST_S = 600.0


@inlined
def start_search(link: BeamLink, now_s: float) -> None:
    """The link's rows must be zero, but for the one-beam tracker's."""
    search, tuning = link.search, link.tuning
    search.aged_s, search.usual_weight = now_s, link.serving.own.weight
    search.step_scale = search.leap_scale = search.return_scale = 1
    search.best_db = tuning.highest_db - tuning.first_below_top_db
    search.report_number = 2  # no beam was in this report, or in the one before
    search.level_db = search.peak_db = tuning.lowest_db
    lit = min(tuning.first_paths / len(link.beams) + tuning.first_share, 1.0)
    anything = bump(tuning, search.best_db, tuning.first_db)
    for index in range(len(link.beams)):
        beam = beam_at(link, index)
        beam.belief = lit * anything + (1 - lit) * useless(tuning)
        beam.rest_s, beam.trail = tuning.first_rest_s, 1 / len(link.beams)


@vector_helper
def age_beams(link: BeamLink, now_s: float) -> None:
    """Bring every belief up to the link's own time."""
    search = link.search
    keep_pace(link.serving.own, now_s)
    link_s = now_s + link.serving.own.skew_s
    if link_s <= search.aged_s:
        return
    elapsed_s = min(link_s - search.aged_s, _LONGEST_STEP_S)
    search.aged_s = link_s
    _follow_level(link, elapsed_s)
    search.unblurred_s += elapsed_s
    if search.unblurred_s >= _SPREAD_EVERY_S:
        _wander(link, search.unblurred_s)
        _follow_trail(link, search.unblurred_s)
        search.unblurred_s = 0
    _refill_serving(link, elapsed_s)
    _refill_resting(link, elapsed_s)


@inlined
def _share(rate_hz: float, elapsed_s: float) -> float:
    return rate_hz * elapsed_s / (1 + rate_hz * elapsed_s)


@inlined
def _follow_level(link: BeamLink, elapsed_s: float) -> None:
    search, tuning, own = link.search, link.tuning, link.serving.own
    believed_db = total(beam_at(link, search.serving).belief * tuning.snr_db)
    level_db = search.level_db = max(min(mean_snr_db(own), believed_db), tuning.lowest_db)
    peak_db = search.peak_db + _share(tuning.peak_hz, elapsed_s) * (level_db - search.peak_db)
    search.peak_db = min(max(peak_db, level_db), level_db + tuning.peak_reach_db)
    # Time in the dark says nothing of what the best path will be worth when it is back.
    if search.silence < len(link.beams):
        search.best_db += _share(tuning.best_hz, elapsed_s) * (level_db - search.best_db)
    search.best_db = max(search.best_db, level_db)
    settling = _share(1 / _SETTLING_S, elapsed_s)
    search.usual_weight += settling * (own.weight - search.usual_weight)
    search.bias_db += settling * (total(own.weight * own.bias) - search.bias_db)


@inlined
def has_lost_path(link: BeamLink) -> bool:
    return bool(link.search.level_db < link.search.best_db - link.tuning.lost_db)


@inlined
def fading_db(link: BeamLink) -> float:
    """The deviation of the fades that this link usually sees."""
    return total(link.search.usual_weight * link.serving.tuning.fade_db)


@inlined
def _wander(link: BeamLink, elapsed_s: float) -> None:
    search, tuning = link.search, link.tuning
    variance_bins = tuning.blur_hz * elapsed_s / tuning.bin_db**2
    for beam in link.beams:
        blur(beam, variance_bins)
        beam.unadvised_s = min(beam.unadvised_s + elapsed_s, _LONGEST_STEP_S)
    link.beams[search.serving].unadvised_s = 0


@inlined
def _follow_trail(link: BeamLink, elapsed_s: float) -> None:
    search, tuning, beams = link.search, link.tuning, link.beams
    if not has_lost_path(link):
        for index in range(len(beams)):
            beams[index].trail = index == search.serving
        return
    spread = _share(tuning.spread_hz * search.step_scale, elapsed_s)
    scatter_hz = (tuning.scatter_hz + tuning.leap_share * tuning.spread_hz) * search.leap_scale
    scatter = _share(scatter_hz, elapsed_s)
    for index in range(len(beams)):
        beam, around = beams[index], neighbours_of(link, index)
        for other in around:
            flow = spread / (2 * len(around)) * (beam.trail - beams[other].trail)
            beam.trail -= flow
            beams[other].trail += flow
        beam.trail += scatter * (1 / len(beams) - beam.trail)


@inlined
def _refill_serving(link: BeamLink, elapsed_s: float) -> None:
    """The bank knows its level more finely, but is slower to believe in a blockage."""
    search, tuning, own = link.search, link.tuning, link.serving.own
    fall, trust = tuning.fall_hz * elapsed_s, tuning.trust_hz * elapsed_s
    fallen = bump(tuning, search.level_db - tuning.fall_below_db, tuning.fall_db)
    doubt_db = math.sqrt(total(own.weight * own.ll) + tuning.tracked_db**2)
    tracked = bump(tuning, mean_snr_db(own), doubt_db)
    beam = beam_at(link, search.serving)
    beam.belief = (beam.belief + fall * fallen + trust * tracked) * (1 / (1 + fall + trust))
    beam.rest_s = 0


@inlined
def _drawn_afresh(link: BeamLink) -> Lanes:
    search, tuning = link.search, link.tuning
    strays = min(tuning.strays * search.leap_scale / len(link.beams), _MOST_STRAYS)
    betters = min(tuning.betters * math.sqrt(search.leap_scale) / len(link.beams), _MOST_STRAYS)
    reflection = bump(tuning, search.best_db - tuning.stray_below_db, tuning.stray_db)
    better = bump(tuning, search.best_db + tuning.better_above_db, tuning.stray_db)
    return strays * reflection + betters * better + (1 - strays - betters) * useless(tuning)


@inlined
def _refill_resting(link: BeamLink, elapsed_s: float) -> None:
    search, tuning = link.search, link.tuning
    restless = elapsed_s * (1 + ((search.peak_db - search.level_db) / tuning.restless_db) ** 2)
    step = restless * tuning.step_hz * search.step_scale
    leap_hz = tuning.leap_hz + tuning.leap_share * tuning.step_hz
    leap = restless * leap_hz * search.leap_scale / len(link.beams)
    comeback = elapsed_s * tuning.return_hz * search.return_scale * has_lost_path(link)
    forget = elapsed_s * tuning.forget_hz
    moved = bump(tuning, search.peak_db - tuning.moved_below_db, tuning.moved_db)
    returned = bump(tuning, search.best_db - tuning.returned_below_db, tuning.returned_db)
    afresh = _drawn_afresh(link)
    for index in range(len(link.beams)):
        if index == search.serving:
            continue
        beam = beam_at(link, index)
        near, back = step * beam.nearness, comeback * beam.trail
        # A beam that was never tried keeps its first chance of being the best.
        away, stale = leap + near, forget * beam.is_known
        added = stale * afresh + away * moved + back * returned
        beam.belief = (beam.belief + added) * (1 / (1 + stale + away + back))
        pace = 1.0 if beam.rest_s < tuning.long_rest_s else tuning.long_rest_pace
        beam.rest_s = min(beam.rest_s + pace * elapsed_s, _LONGEST_REST_S)
