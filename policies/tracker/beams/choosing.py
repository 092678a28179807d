"""Which beam to serve on, and when to probe another.

A beam's worth is its goodput plus the price of the outages that it avoids or, under another
objective, the worth of the ACKs that it would bring. A probe costs what the serving beam would
have delivered. Its news is worth the beam's expected gain, for as long as that gain would
otherwise go unnoticed, which grows with the beam's rest. So a neighbour is probed often, a distant
beam seldom, and every beam at once when the serving one is worth nothing.
"""

from typing import NamedTuple

import numpy as np

from linkpilot.policies.interface import Blocked, Ints, Records
from linkpilot.policies.jit import inlined, vector_helper
from linkpilot.policies.tracker.bank import mean_snr_db
from linkpilot.policies.tracker.beams.belief import ack_chance
from linkpilot.policies.tracker.beams.drift import fading_db
from linkpilot.policies.tracker.beams.learning import curve_db, is_dark
from linkpilot.policies.tracker.beams.reports import close_report
from linkpilot.policies.tracker.beams.serving import seat_bank, serve
from linkpilot.policies.tracker.beams.state import (
    BeamLink,
    allows_on,
    arm_of,
    beam_at,
    neighbours_of,
)
from linkpilot.policies.tracker.beams.tuning import VALUE_CURVE_DB
from linkpilot.policies.tracker.choosing import advise, free_turns
from linkpilot.policies.tracker.clock import expect_outcome, slot_s, uses_per_advice
from linkpilot.policies.tracker.floor import has_safest_failed
from linkpilot.policies.tracker.lanes import Lanes, Row, least, most, total
from linkpilot.policies.tracker.price import outage_price
from linkpilot.policies.tracker.state import has_target, threshold_db
from linkpilot.policies.tracker.weighing import weigh_sure_acks

_GAIN_LEFT_BY_A_PROBE = 0.5  # for the rest of a schedule, which hears no outcome
_SEARCHING = 8  # losses in a row, after which another beam may yet keep the target
_NO_PROBE = -1


class Stakes(NamedTuple):
    price: float  # of an outage
    serving_worth: float
    decisions_per_s: float  # of a beam's rest, over which its gain would be enjoyed


@vector_helper
def advise_beams(
    link: BeamLink, blocked: Blocked, choice: Row, arms: Ints, hold: int, now_s: float
) -> None:
    """Fill one link's CHOICE row and its next arms."""
    search, tuning, serving = link.search, link.tuning, link.serving
    held = max(float(hold), uses_per_advice(serving.own))
    if has_target(serving):
        price = tuning.price_share * outage_price(serving.own, serving.tuning, held)
    else:
        price = 0.0
        _weigh_bins(link)
    if search.reported:
        close_report(link)
    serving_worth = _serve_the_best(link, blocked, price)
    step_s = max(held * slot_s(serving.own), 1e-6)
    starved = 1 - total(beam_at(link, search.serving).belief * tuning.usable)
    eagerness = tuning.eagerness * (1 + tuning.search_eagerness * starved**2)
    stakes = Stakes(price, serving_worth, eagerness / step_s)

    free = free_turns(serving, held, len(arms))
    if search.silence > 0 and has_safest_failed(serving.own):
        free = len(arms)  # the safest arm is no refuge, and another beam may be
    advise(serving, choice, arms, hold, now_s)
    first_arm = search.serving * len(serving.ladder)
    choice.fallback += first_arm
    choice.unreachable = is_dark(link) or (choice.unreachable and search.silence < _SEARCHING)
    choice.unreachable &= has_target(serving)
    for turn in range(len(arms)):
        probe = _probe(link, blocked, stakes, turn * step_s) if turn < free else _NO_PROBE
        arms[turn] = first_arm + arms[turn] if probe == _NO_PROBE else probe
        choice.exploring |= probe != _NO_PROBE


@vector_helper
def _weigh_bins(link: BeamLink) -> None:
    """Rewrite the worth of each bin of SNR for this link, as `weighing` does that of each rung."""
    tuning = link.tuning
    weigh_sure_acks(link.serving)
    worth = 0 * tuning.worth
    for rung in link.serving.ladder:
        worth = most(worth, rung.sure_worth * ack_chance(tuning, rung.threshold_db, VALUE_CURVE_DB))
    tuning.worth = worth


@vector_helper
def _top_worth(ladder: Records, top_rate: float) -> float:
    """Of a beam's fastest allowed rate, which is stored in 32 bits."""
    for place in range(len(ladder)):
        rung = ladder[ladder[place].by_rate]
        if np.float32(rung.rate) <= top_rate:
            return float(rung.sure_worth)
    return 0.0


@inlined
def _worth(link: BeamLink, beam: Row, price: float) -> Lanes:
    """Of each bin."""
    if not has_target(link.serving):
        return least(link.tuning.worth, _top_worth(link.serving.ladder, beam.top_rate))
    return least(link.tuning.goodput, beam.top_rate) + price * link.tuning.usable


@inlined
def _serve_the_best(link: BeamLink, blocked: Blocked, price: float) -> float:
    """Switch if another beam is worth more, work out every gain, and return the serving worth."""
    search, tuning = link.search, link.tuning
    beam = beam_at(link, search.serving)
    serving_worth = total(beam.belief * _worth(link, beam, price))
    loyalty = tuning.loyalty + tuning.fading_loyalty * fading_db(link)
    best, best_worth = search.serving, serving_worth + loyalty * search.goodput
    _find_gains(link, price, serving_worth)
    for index in range(len(link.beams)):
        beam = beam_at(link, index)
        # A beam is worth at most the serving one plus its gain.
        if serving_worth + beam.gain > best_worth:
            worth = total(beam.belief * _worth(link, beam, price))
            if worth > best_worth:
                best, best_worth = index, worth
    if best != search.serving:
        serve(link, blocked, best)
        serving_worth = best_worth
        _find_gains(link, price, serving_worth)
    beam = beam_at(link, best)
    if total(beam.belief * tuning.snr_db) < mean_snr_db(link.serving.own) - tuning.fallen_db:
        seat_bank(link)
    search.goodput = total(beam.belief * least(tuning.goodput, beam.top_rate))
    return serving_worth


@inlined
def _find_gains(link: BeamLink, price: float, serving_worth: float) -> None:
    for index in range(len(link.beams)):
        beam = beam_at(link, index)
        gain = total(beam.belief * most(_worth(link, beam, price) - serving_worth, 0))
        beam.gain, beam.planned_rest_s = gain if beam.top_rate > 0 else 0, beam.rest_s
    link.beams[link.search.serving].gain = 0


@inlined
def _probe(link: BeamLink, blocked: Blocked, stakes: Stakes, ahead_s: float) -> int:
    """The arm of the most promising probe, if that is worth its cost."""
    best, most_news = _NO_PROBE, 0.0
    for index in range(len(link.beams)):
        news = link.beams[index].gain * (link.beams[index].planned_rest_s + ahead_s)
        if news > most_news:
            best, most_news = index, news
    if best == _NO_PROBE:
        return _NO_PROBE
    beam = beam_at(link, best)
    most_news *= stakes.decisions_per_s
    if most_news + total(beam.belief * _worth(link, beam, stakes.price)) <= stakes.serving_worth:
        return _NO_PROBE
    rung, delivered = _telling_rung(link, blocked, stakes, best)
    if most_news + delivered <= stakes.serving_worth:
        return _NO_PROBE
    _note_probe(link, best, ahead_s)
    expect_outcome(link.serving.own, link.serving.ladder[rung].arm)  # its beam may serve by then
    return arm_of(link, best, rung)


@inlined
def _note_probe(link: BeamLink, index: int, ahead_s: float) -> None:
    """A caller that usually asks again before then will never send this part of its schedule."""
    is_sent = ahead_s < link.serving.own.round_s
    beam = link.beams[index]
    beam.gain *= _GAIN_LEFT_BY_A_PROBE
    beam.planned_rest_s = beam.unadvised_s = -ahead_s
    if is_sent:
        beam.rest_s, beam.is_reported = -ahead_s, False
    # Neighbours overlap, so a search that skips them at first covers more ground.
    around = neighbours_of(link, index)
    hush = link.tuning.hush * 2 / max(len(around), 2)
    for neighbour in around:
        link.beams[neighbour].planned_rest_s *= 1 - hush
        link.beams[neighbour].rest_s *= 1 - hush * is_sent


@inlined
def _telling_rung(
    link: BeamLink, blocked: Blocked, stakes: Stakes, index: int
) -> tuple[int, float]:
    """The rung whose ACK best shows that a beam is better, and what sending it is worth."""
    tuning, beam, ladder = link.tuning, beam_at(link, index), link.serving.ladder
    advantage = _worth(link, beam, stakes.price) - stakes.serving_worth
    curve = curve_db(link)
    best, best_news, best_chance = -1, 0.0, 0.0
    for rung in range(len(ladder)):
        if allows_on(link, blocked, index, rung):
            acked = beam.belief * ack_chance(tuning, threshold_db(link.serving, rung), curve)
            news = total(acked * advantage)
            if best < 0 or news > best_news:
                best, best_news, best_chance = rung, news, total(acked)
    return best, best_chance * (ladder[best].sure_worth + stakes.price)
