"""Which arm to send next.

The steady arm has the largest (rate + price) × success, with success averaged over the bank.
Every few transmissions a probe asks the same with the SNR raised by its own uncertainty: a
single bold transmission learns as much as the run of them that fits in a feedback delay, and
loses less. Far more rarely a scout tries a faster rate, or an audit a slower one.
"""

from linkpilot.policies.interface import Ints
from linkpilot.policies.jit import inlined, vector_kernel
from linkpilot.policies.tracker.clock import (
    by_hold,
    is_unheard,
    note_advice,
    slot_s,
    uses_per_advice,
)
from linkpilot.policies.tracker.floor import is_audit_due, likely_floor
from linkpilot.policies.tracker.ladder import health
from linkpilot.policies.tracker.lanes import Row, most, sqrt, total
from linkpilot.policies.tracker.outlook import Outlook, best_rung, outlook
from linkpilot.policies.tracker.price import note_doubt, outage_price
from linkpilot.policies.tracker.scouting import is_scout_due, next_scout
from linkpilot.policies.tracker.state import Link, allows, safest_rung, threshold_db

_FALLBACK_DEVIATIONS = 2.5
_FALLBACK_MARGIN_DB = 2.0
_HOPELESS_CHANCE = 0.2
_SLIGHTLY_SICKER = 0.1
_CALM_DB = 1.0
_WELL_KNOWN = 100.0  # recent transmissions
_ENOUGH_TO_JUDGE = 20  # transmissions
_REFORECAST_GROWTH = 1.25  # a schedule looks again once it reaches this much further ahead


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
    if is_unheard(own):
        return steady
    own.since_probe += 1
    if is_audit_due(own, tuning, held):
        return _next_slower_rung(link, steady) if tuning.contended else safest_rung(link)
    if is_scout_due(own, tuning, held, unreachable):
        return _scout(link, steady)
    gap = by_hold(tuning.probe_gap, tuning.held_probe_gap, held)
    if own.since_probe < gap:
        return steady
    own.since_probe = min(own.since_probe - gap, gap)
    rung = _probe(link, ahead_s, held, price)
    # On a calm Wi-Fi link a well-known rung has nothing to teach, and would only flap.
    is_calm = tuning.contended and own.usual_doubt_db < _CALM_DB
    return steady if is_calm and link.rungs[rung].tried > _WELL_KNOWN else rung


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
    sicker = health(link.rungs[steady], tuning) - health(link.rungs[safest], tuning)
    return safest if sicker <= _SLIGHTLY_SICKER else steady
