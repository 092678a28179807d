"""Which arm to send next.

The steady arm has the largest (rate + price) × success, with success averaged over the bank.
Every few transmissions a probe asks the same with the SNR raised by its own uncertainty: a
single bold transmission learns as much as the run of them that fits in a feedback delay, and
loses less. Far more rarely a scout tries a rate well above, in case those between are broken.
"""

import math
from typing import NamedTuple

from linkpilot.policies.interface import Ints
from linkpilot.policies.jit import inlined, vector_kernel
from linkpilot.policies.tracker.bank import Forecast, forecast, margin
from linkpilot.policies.tracker.clock import by_hold, note_advice, slot_s, uses_per_advice
from linkpilot.policies.tracker.floor import is_audit_due, likely_floor
from linkpilot.policies.tracker.ladder import health
from linkpilot.policies.tracker.lanes import Lanes, Row, least, most, sqrt, total
from linkpilot.policies.tracker.normal import exp
from linkpilot.policies.tracker.price import guard_db, note_doubt, outage_price
from linkpilot.policies.tracker.scouting import is_scout_due, next_scout
from linkpilot.policies.tracker.state import Link, allows, safest_rung, threshold_db
from linkpilot.policies.tracker.tally import tally_terms

_FALLBACK_DEVIATIONS = 2.5
_FALLBACK_MARGIN_DB = 2.0
_HOPELESS_CHANCE = 0.2
_SLIGHTLY_SICKER = 0.1
_ENOUGH_TO_JUDGE = 20  # transmissions
_MOST_TILTED_DB = 15.0
_REFORECAST_GROWTH = 1.25  # a schedule looks again once it reaches this much further ahead


class Outlook(NamedTuple):
    """The bank's forecast, as a decision takes it."""

    seen: Forecast
    raised_db: Lanes
    extra_variance: Lanes
    weight: Lanes  # less each filter's floor
    group_optimism: float
    tally_trust: float
    tally_optimism: float


@inlined
def outlook(link: Link, ahead_s: float, held: float, optimism: float, tilt: float) -> Outlook:
    """`optimism` is in deviations of what an outcome could still teach a filter.

    `tilt`, per dB, favours the filters that expect most.
    """
    own, tuning = link.own, link.tuning
    seen = forecast(own, tuning, ahead_s)
    lasting = seen.from_fade * seen.from_fade * tuning.curiosity
    learnable = own.ll + lasting * (2 * own.lf + lasting * own.ff)
    # Filters keep a little weight so that they can come back, but should not set the margin.
    slight = by_hold(tuning.slight_weight, tuning.held_slight_weight, held)
    weight = own.weight * own.weight / (own.weight + slight)
    if tilt:
        expected_db = seen.level + seen.fade - tuning.tilt_caution * sqrt(seen.fade_variance)
        weight *= exp(tilt * least(expected_db - total(own.weight * expected_db), _MOST_TILTED_DB))
    weight *= 1 / total(weight)
    return Outlook(
        seen,
        optimism * tuning.boldness * sqrt(most(learnable, 0)) - guard_db(own, tuning, held),
        tuning.curve_variance
        + own.curve_variance
        + by_hold(tuning.jump_variance_hz, tuning.held_jump_variance_hz, held) * ahead_s,
        weight * (1 - own.floor),
        optimism * tuning.group_optimism,
        min(own.tally_trust + tilt * tuning.tally_curiosity, 1.0) if tuning.contended else 0.0,
        optimism * tuning.tally_optimism,
    )


@inlined
def success(link: Link, view: Outlook, rung: int) -> float:
    """The chance of an ACK if the rung is healthy."""
    tuning = link.tuning
    doubt = link.groups[link.ladder[rung].group].variance
    threshold = threshold_db(link, rung) - view.group_optimism * math.sqrt(doubt)
    mean_db, variance, _ = margin(tuning, view.seen, threshold - view.raised_db)
    z = mean_db / sqrt(variance + view.extra_variance + doubt)
    # With 1.6 and 0.07 this is Φ. Each filter's own figures make up for the shape that it misses.
    return total(view.weight / (1 + exp(-z * (tuning.steepness + tuning.lightness * z * z))))


@inlined
def own_terms(link: Link, view: Outlook, rung: int) -> tuple[float, float]:
    """A rung's chance of an ACK is the first of these, plus the second times its `success`."""
    share = health(link.rungs[rung], link.tuning)
    if view.tally_trust == 0:
        return 0.0, share
    own, borrowed = tally_terms(link.rungs[rung], link.tuning, view.tally_optimism)
    return view.tally_trust * own, share * (1 - view.tally_trust * (1 - borrowed))


@vector_kernel
def best_rung(link: Link, view: Outlook, price: float) -> tuple[int, float]:
    """The best allowed rung and its chance of an ACK.

    Each group is searched up and then down from the last steady rung's threshold. Success falls
    along a group, so one rung's bounds the next ones', and few need working out.
    """
    ladder, trust = link.ladder, view.tally_trust
    ceiling = total(view.weight)
    best, best_value, best_chance = -1, -1.0, 0.0
    end = len(ladder)
    while end > 0:
        first = ladder[end - 1].group_start
        near = _nearest_rung(link, first, end)
        for start, stop, step in ((near, end, 1), (near - 1, first - 1, -1)):
            bound = ceiling
            for rung in range(start, stop, step):
                fastest = ladder[rung].fastest_above if step > 0 else ladder[rung].fastest_below
                if (fastest + price) * (bound + trust * (1 - bound)) <= best_value:
                    break
                worth = ladder[rung].rate + price
                base, share = own_terms(link, view, rung)
                if worth * (base + share * bound) > best_value and allows(link, rung):
                    healthy = success(link, view, rung)
                    bound = healthy if step > 0 else bound
                    chance = base + share * healthy
                    if worth * chance > best_value:
                        best, best_value, best_chance = rung, worth * chance, chance
        end = first
    return best, best_chance


@inlined
def _nearest_rung(link: Link, first: int, end: int) -> int:
    steady: int = link.own.steady_rung
    if first <= steady < end:
        return steady
    near_db = threshold_db(link, steady)
    while first + 1 < end and threshold_db(link, first + 1) <= near_db:
        first += 1
    return first


@vector_kernel
def advise(link: Link, choice: Row, arms: Ints, hold: int, now_s: float) -> None:
    """Fill one link's CHOICE row and its next arms."""
    own, tuning = link.own, link.tuning
    held = max(float(hold), uses_per_advice(own))
    step_s = held * slot_s(own)
    ahead_s = max(now_s + own.skew_s - own.bank_s, 0.0) + tuning.hold_reach * (step_s - slot_s(own))
    choice.exploring = False
    looked_s = -1.0
    for turn in range(len(arms)):
        if ahead_s > looked_s * _REFORECAST_GROWTH:
            optimism = by_hold(tuning.optimism, tuning.held_optimism, held)
            view = outlook(link, ahead_s, held, optimism, 0.0)
            if turn == 0:
                note_doubt(own, tuning, _doubt_db(view), held)
                price = outage_price(own, tuning, held)
            steady, chance = best_rung(link, view, price)
            own.steady_rung, looked_s = steady, ahead_s
            if turn == 0:
                choice.unreachable = _is_unreachable(link, chance)
                choice.fallback = link.ladder[_fallback(link, view, steady)].arm
        rung = _next_rung(link, ahead_s, held, price, choice.unreachable)
        choice.exploring |= rung != steady
        arms[turn] = link.ladder[rung].arm
        note_advice(own, arms[turn], now_s)
        ahead_s += step_s


@inlined
def _next_rung(link: Link, ahead_s: float, held: float, price: float, unreachable: bool) -> int:
    """The steady rung, unless it is time to learn something."""
    own, tuning = link.own, link.tuning
    steady: int = own.steady_rung
    own.since_probe += 1
    if is_audit_due(own, tuning, held):
        return _next_slower_rung(link, steady) if tuning.contended else safest_rung(link)
    if is_scout_due(own, tuning, held, unreachable):
        return _scout(link, steady)
    gap = by_hold(tuning.probe_gap, tuning.held_probe_gap, held)
    if own.since_probe < gap:
        return steady
    own.since_probe = min(own.since_probe - gap, gap)
    return _probe(link, ahead_s, held, price)


@inlined
def _doubt_db(view: Outlook) -> float:
    seen = view.seen
    variance = seen.level_variance + 2 * seen.covariance + seen.fade_variance
    return total(view.weight * sqrt(most(variance, 0)))


@vector_kernel
def _probe(link: Link, ahead_s: float, held: float, price: float) -> int:
    tuning = link.tuning
    tempered = by_hold(1.0, tuning.held_probe_share, held)
    view = outlook(
        link, ahead_s, held, tuning.probe_optimism * tempered, tuning.probe_tilt * tempered
    )
    return best_rung(link, view, price * tuning.probe_price)[0]


@inlined
def _next_slower_rung(link: Link, steady: int) -> int:
    """In turn, each rung that should be safer than the steady one and is not far slower."""
    rung: int = link.own.audit_rung
    least_rate = link.ladder[steady].rate * link.tuning.audit_rate_share
    for _ in range(len(link.ladder)):
        rung = (rung + 1) % len(link.ladder)
        is_safer = link.ladder[rung].threshold_db < link.ladder[steady].threshold_db
        if is_safer and link.ladder[rung].rate >= least_rate and allows(link, rung):
            link.own.audit_rung = rung
            return rung
    return steady


@inlined
def _scout(link: Link, steady: int) -> int:
    rung = next_scout(link.own, steady, link.ladder[steady].group_end - 1)
    while rung > steady and not allows(link, rung):
        rung -= 1
    return rung if allows(link, rung) else steady


@inlined
def _is_unreachable(link: Link, chance: float) -> bool:
    own, tuning = link.own, link.tuning
    if 1 - chance <= tuning.max_outage:
        return False
    if chance < _HOPELESS_CHANCE or likely_floor(own, tuning) > tuning.max_outage:
        return True
    on_safest = own.steady_rung == safest_rung(link)
    return bool(on_safest and own.sent >= _ENOUGH_TO_JUDGE)


@inlined
def _fallback(link: Link, view: Outlook, steady: int) -> int:
    """The fastest sound rung that outlasts the fading, and is no bolder than the steady one."""
    own, tuning = link.own, link.tuning
    deviation_db = sqrt(view.seen.level_variance + tuning.fade_db * tuning.fade_db)
    safe_db = total(own.weight * (own.level - _FALLBACK_DEVIATIONS * deviation_db))
    for rung in range(steady, -1, -1):
        if link.ladder[rung].group != link.ladder[steady].group:
            break
        if (
            threshold_db(link, rung) + _FALLBACK_MARGIN_DB <= safe_db
            and allows(link, rung)
            and health(link.rungs[rung], tuning) > 1 - tuning.max_outage
        ):
            return rung
    safest = safest_rung(link)
    return (
        safest
        if health(link.rungs[safest], tuning)
        >= health(link.rungs[steady], tuning) - _SLIGHTLY_SICKER
        else steady
    )
