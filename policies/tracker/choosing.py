"""Which arm to send next.

The steady arm has the largest (worth + price) × success, with success averaged over the bank.
Under goodput an ACK is worth its rate. Other objectives set the worth, and put no price on outage.
Now and then a probe is bolder: a single bold transmission learns as much as the run of them that
fits in a feedback delay, and loses less. On a scheduled medium the network says what its news is
worth. On a contended one every few decisions raise the SNR by its own uncertainty. Far more rarely
a scout tries a faster rate, or an audit a slower one.
"""

from typing import NamedTuple

import numpy as np

from linkpilot.policies.interface import Ints
from linkpilot.policies.jit import inlined, vector_helper
from linkpilot.policies.objectives.worth import note_decision, start_schedule
from linkpilot.policies.outage import headroom
from linkpilot.policies.tracker.clock import (
    by_hold,
    is_unheard,
    keep_pace,
    note_advice,
    slot_s,
    uses_per_advice,
)
from linkpilot.policies.tracker.floor import (
    dips_too_often,
    foresee_dips,
    is_audit_due,
    likely_floor,
)
from linkpilot.policies.tracker.history import remember_advice
from linkpilot.policies.tracker.ladder import health
from linkpilot.policies.tracker.lanes import Row, most, sqrt, total
from linkpilot.policies.tracker.layers import Shorts
from linkpilot.policies.tracker.learnt import Counsel, best_probe, consult
from linkpilot.policies.tracker.network import SPACE
from linkpilot.policies.tracker.outlook import (
    Nearby,
    Outlook,
    best_rung,
    chance_of,
    highest_chance,
    look_around,
    outlook,
    success,
)
from linkpilot.policies.tracker.packing import scratch
from linkpilot.policies.tracker.price import note_doubt, outage_price
from linkpilot.policies.tracker.scouting import is_scout_due, next_scout
from linkpilot.policies.tracker.state import (
    Link,
    allows,
    has_target,
    nominally_safest_rung,
    safest_rung,
    threshold_db,
)
from linkpilot.policies.tracker.tally import distress
from linkpilot.policies.tracker.weighing import weigh_rungs

FREE = -1

_FALLBACK_DEVIATIONS = 2.5
_FALLBACK_MARGIN_DB = 2.0
_HOPELESS_CHANCE = 0.2
_TELLING_CHANCE = 0.6  # an arm in this much doubt is probe enough
_BLIND_PRICE = 0.12
_SLIGHTLY_SICKER = 0.1
_CALM_DB = 1.0
_WELL_KNOWN = 100.0  # recent transmissions
_ENOUGH_TO_JUDGE = 20  # transmissions
_REFORECAST_GROWTH = 1.25  # a schedule looks again once it reaches this much further ahead
_LONGEST_PLAN = 8  # decisions: only a new look can find a probe worth sending


class Plan(NamedTuple):
    """What one look ahead settles, for as many decisions as it stays good."""

    outlook: Outlook
    nearby: Nearby
    counsel: Counsel
    price: float
    chance: float  # of the steady rung
    doubt_db: float
    ahead_s: float


@vector_helper
def advise(link: Link, choice: Row, arms: Ints, hold: int, now_s: float) -> None:
    """Fill one link's CHOICE row and its next arms."""
    own = link.own
    keep_pace(own, now_s)
    held = max(float(hold), uses_per_advice(own))
    ahead_s = lead_s(link, held, now_s)
    choice.exploring = False
    is_stale, space = True, scratch(SPACE, np.int16)
    price, free = current_price(link, held), free_turns(link, held, len(arms))
    if not has_target(link):
        start_schedule(link.ladder)
    for turn in range(len(arms)):
        if is_stale:
            plan = look_ahead(link, ahead_s, held, price, space)
        if turn == 0:
            note_doubt(own, link.tuning, plan.doubt_db, held)
            safest = own.steady_rung if link.tuning.contended else safest_rung(link)
            if own.steady_rung != safest:
                foresee_dips(own, 1 - success(link, plan.outlook, safest), held)
            choice.unreachable = has_target(link) and _is_unreachable(link, plan.chance)
            choice.fallback = link.ladder[_fallback(link, plan.outlook, own.steady_rung)].arm
        if turn < free:
            rung = _next_rung(link, plan, held, choice.unreachable)
        else:
            rung = nominally_safest_rung(link)
        is_steady = rung == own.steady_rung
        chance = plan.chance if is_steady else chance_of(link, plan.outlook, rung)
        arms[turn] = settle_on(link, plan.outlook, rung, chance, now_s)
        choice.exploring |= not is_steady and turn < free
        ahead_s += held * slot_s(own)
        is_stale = ahead_s > plan.ahead_s * _REFORECAST_GROWTH or own.since_probe < 2
        is_stale |= turn % _LONGEST_PLAN == _LONGEST_PLAN - 1 and not link.tuning.contended
        if not has_target(link):
            note_decision(link.tuning.objective, link.objective, link.ladder, rung, held)
            is_stale = True  # the worths have moved


@inlined
def free_turns(link: Link, held: float, turns: int) -> int:
    """How many of the next decisions may be for other arms than the safest."""
    own = link.own
    per_round = max(held * turns, own.sent_per_round)
    room = headroom(own, link.tuning.max_outage, per_round)
    if room == np.inf or not has_target(link) or (is_unheard(own) and own.rounds > 0):
        return turns
    committed = min(own.advised_in_round * held, per_round - held * turns)
    return int(max(room - committed, 0.0) / held)


@inlined
def current_price(link: Link, held: float) -> float:
    if not has_target(link):
        return 0.0
    price = outage_price(link.own, link.tuning, held)
    if not _is_blind(link):
        return price
    # No debt can steer the price, so it is set where a typical link keeps its target.
    rate = link.ladder[link.own.steady_rung].rate
    return max(price, float(_BLIND_PRICE * rate / link.tuning.max_outage))


@inlined
def _is_blind(link: Link) -> bool:
    """On a scheduled medium, reports alone may steer a link for long."""
    return is_unheard(link.own) and not link.tuning.contended


@inlined
def lead_s(link: Link, held: float, now_s: float) -> float:
    """From the bank's moment to the one that a decision is made for."""
    own = link.own
    holding_s = link.tuning.hold_reach * (held - 1) * slot_s(own)
    return float(max(now_s + own.skew_s - own.bank_s, 0.0) + holding_s)


@inlined
def settle_on(link: Link, view: Outlook, rung: int, chance: float, now_s: float) -> int:
    """Note that a rung is advised, and return its arm."""
    remember_advice(link.own, threshold_db(link, rung), max(1 - chance / highest_chance(view), 0.0))
    note_advice(link.own, link.ladder[rung].arm, now_s)
    return int(link.ladder[rung].arm)


@inlined
def look_ahead(link: Link, ahead_s: float, held: float, price: float, space: Shorts) -> Plan:
    """Settle the steady rung. `space` is for the network to work in."""
    tuning = link.tuning
    optimism = by_hold(tuning.optimism, tuning.held_optimism, held)
    view = outlook(link, ahead_s, held, 0.0 if _is_blind(link) else optimism, 0.0)
    doubt_db, counsel = _doubt_db(view), Counsel(view.weight, 0.0, 0.0, 0.0)
    if not tuning.contended:
        view, counsel = consult(link, view, ahead_s, held, price, space)
    if not has_target(link):
        weigh_rungs(link, view, False)
    nearby = look_around(link, view)
    steady, chance = best_rung(link, view, nearby, price)
    if chance < _HOPELESS_CHANCE * highest_chance(view) and not tuning.contended:
        # A long shot at a fast rate is for a probe to take, and is flagged as one.
        steady = safest_rung(link)
        chance = chance_of(link, view, steady)
    link.own.steady_rung = steady
    return Plan(view, nearby, counsel, price, chance, doubt_db, ahead_s)


@inlined
def _next_rung(link: Link, plan: Plan, held: float, unreachable: bool) -> int:
    """The steady rung, unless it is time to learn something."""
    rung = dutiful_rung(link, plan, held, unreachable)
    if rung != FREE:
        return rung
    if link.tuning.contended:
        return _regular_probe(link, plan, held)
    rung = best_probe(link, plan.outlook, plan.nearby, plan.counsel, plan.price)
    link.own.since_probe *= rung == link.own.steady_rung
    return rung


@inlined
def dutiful_rung(link: Link, plan: Plan, held: float, unreachable: bool) -> int:
    """The rung that this decision must take whatever a probe may promise, or FREE."""
    own, tuning = link.own, link.tuning
    steady: int = own.steady_rung
    if is_unheard(own):
        return steady
    own.since_probe += 1
    if is_audit_due(own, tuning, held):
        return _next_slower_rung(link, steady) if tuning.contended else safest_rung(link)
    if is_scout_due(own, tuning, held, unreachable):
        return _scout(link, steady)
    is_telling = plan.chance < _TELLING_CHANCE * highest_chance(plan.outlook)
    return steady if is_telling and not tuning.contended else FREE


@inlined
def _regular_probe(link: Link, plan: Plan, held: float) -> int:
    own, tuning = link.own, link.tuning
    steady: int = own.steady_rung
    gap = by_hold(tuning.probe_gap, tuning.held_probe_gap, held)
    if own.since_probe < gap:
        return steady
    own.since_probe = min(own.since_probe - gap, gap)
    rung = _probe(link, plan.ahead_s, held, plan.price)
    # On a calm link a well-known rung has nothing to teach, and would only flap.
    is_calm = own.usual_doubt_db < _CALM_DB and distress(own, tuning) == 0
    return steady if is_calm and link.rungs[rung].tried > _WELL_KNOWN else rung


@inlined
def _doubt_db(view: Outlook) -> float:
    seen = view.seen
    variance = seen.level_variance + 2 * seen.covariance + seen.fade_variance
    return total(view.weight * view.ceiling * sqrt(most(variance, 0)))


@vector_helper
def _probe(link: Link, ahead_s: float, held: float, price: float) -> int:
    tuning = link.tuning
    tempered = by_hold(1.0, tuning.held_probe_share, held)
    view = outlook(
        link, ahead_s, held, tuning.probe_optimism * tempered, tuning.probe_tilt * tempered
    )
    if not has_target(link):
        weigh_rungs(link, view, True)
    return best_rung(link, view, look_around(link, view), price * tuning.probe_price)[0]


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
    if dips_too_often(own, tuning) and own.sent >= _ENOUGH_TO_JUDGE:
        return True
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
    sicker = health(link.rungs[steady], tuning) - health(link.rungs[safest], tuning)
    return safest if sicker <= _SLIGHTLY_SICKER else steady
