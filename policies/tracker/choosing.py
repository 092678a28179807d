"""Which arm to send next.

The steady arm has the largest (rate + price) × success, with success averaged over the bank.
Every few transmissions a probe asks the same with the SNR raised by its own uncertainty: a
single bold transmission learns as much as the run of them that fits in a feedback delay, and
loses less. Far more rarely a scout tries a rate well above, in case those between are broken.
"""

from typing import NamedTuple

from linkpilot.policies.interface import Ints
from linkpilot.policies.jit import inlined, vector_kernel
from linkpilot.policies.tracker.bank import Forecast, forecast, margin
from linkpilot.policies.tracker.clock import note_advice, slot_s, uses_per_advice
from linkpilot.policies.tracker.floor import is_audit_due, likely_floor
from linkpilot.policies.tracker.ladder import health
from linkpilot.policies.tracker.lanes import Lanes, Row, most, sqrt, total
from linkpilot.policies.tracker.normal import exp
from linkpilot.policies.tracker.price import price_and_margin
from linkpilot.policies.tracker.state import Link, allows, safest_rung, threshold_db

_FALLBACK_DEVIATIONS = 2.5
_FALLBACK_MARGIN_DB = 2.0
_ENOUGH_TO_JUDGE = 20  # transmissions
_SCOUT_RUNGS = (4, 2, 6, 3, 5)
_REFORECAST_GROWTH = 1.25  # a schedule looks again once it reaches this much further ahead


class Outlook(NamedTuple):
    """The bank's forecast, as a decision takes it."""

    seen: Forecast
    raised_db: Lanes
    extra_variance: Lanes
    weight: Lanes  # less each filter's floor
    group_optimism: float


@inlined
def outlook(link: Link, ahead_s: float, optimism: float, margin_db: float) -> Outlook:
    """`optimism` is in deviations of what an outcome could still teach."""
    own, tuning = link.own, link.tuning
    seen = forecast(own, tuning, ahead_s)
    lasting = seen.from_fade * seen.from_fade * tuning.curiosity
    learnable = own.ll + lasting * (2 * own.lf + lasting * own.ff)
    return Outlook(
        seen,
        optimism * tuning.boldness * sqrt(most(learnable, 0)) - margin_db,
        tuning.curve_variance + own.curve_variance + tuning.jump_variance_hz * ahead_s,
        own.weight * (1 - own.floor),
        optimism * tuning.group_optimism,
    )


@inlined
def success(link: Link, view: Outlook, rung: int) -> float:
    """The chance of an ACK if the rung is healthy."""
    tuning = link.tuning
    doubt = link.groups[link.ladder[rung].group].variance
    threshold = threshold_db(link, rung) - view.group_optimism * doubt**0.5
    mean_db, variance, _ = margin(tuning, view.seen, threshold - view.raised_db)
    z = mean_db / sqrt(variance + view.extra_variance + doubt)
    # With 1.6 and 0.07 this is Φ. Fitted, its tails are heavier.
    return total(view.weight / (1 + exp(-z * (tuning.steepness + tuning.lightness * z * z))))


@vector_kernel
def best_rung(link: Link, view: Outlook, price: float, near_db: float) -> tuple[int, float]:
    """The best allowed rung and its chance of an ACK.

    Each group is searched outward from `near_db`. Success falls along a group, so one rung's
    bounds the next ones', and few need working out.
    """
    ladder = link.ladder
    ceiling = total(view.weight)
    best, best_value, best_chance = -1, -1.0, 0.0
    end = 0
    while end < len(ladder):
        first, end = end, ladder[end].group_end
        offset_db = link.groups[ladder[first].group].offset_db
        near = first
        while near + 1 < end and ladder[near + 1].threshold_db + offset_db <= near_db:
            near += 1
        bound = ceiling
        for step in range(end - first):
            rung = near + step if near + step < end else end - 1 - step
            worth = ladder[rung].rate + price
            if worth * (bound if rung >= near else ceiling) <= best_value or not allows(link, rung):
                continue
            bound = success(link, view, rung)
            chance = bound * health(link.rungs[rung], link.tuning)
            if worth * chance > best_value:
                best, best_value, best_chance = rung, worth * chance, chance
    return best, best_chance


@vector_kernel
def advise(link: Link, choice: Row, arms: Ints, hold: int, now_s: float) -> None:
    """Fill one link's CHOICE row and its next arms."""
    own, tuning = link.own, link.tuning
    held = max(float(hold), uses_per_advice(own))
    price, margin_db = price_and_margin(own, tuning, tuning.top_rate, held)
    step_s = held * slot_s(own)
    ahead_s = max(now_s + own.skew_s - own.bank_s, 0.0) + tuning.hold_reach * (step_s - slot_s(own))
    tempered = 1 / (1 + tuning.hold_tempering * (held - 1) ** 0.5)
    choice.exploring = False
    steady, looked_s = -1, -1.0
    for turn in range(len(arms)):
        if ahead_s > looked_s * _REFORECAST_GROWTH:
            view = outlook(link, ahead_s, tuning.optimism * tempered, margin_db)
            near_db = threshold_db(link, own.steady_rung) + 1e-3
            steady, chance = best_rung(link, view, price, near_db)
            own.steady_rung, looked_s = steady, ahead_s
            if turn == 0:
                choice.unreachable = _is_unreachable(link, view, chance)
                choice.fallback = link.ladder[_fallback(link, view, steady)].arm
        rung = steady
        own.since_probe += held**tuning.probe_pace if held > 1 else 1.0
        own.since_scout += 1
        if own.since_probe >= tuning.probe_gap:
            own.since_probe = min(own.since_probe - tuning.probe_gap, tuning.probe_gap)
            bold = outlook(link, ahead_s, tuning.probe_optimism * tempered, margin_db)
            rung, _ = best_rung(
                link, bold, price * tuning.probe_price, threshold_db(link, steady) + 1e-3
            )
        elif own.since_scout >= tuning.scout_gap and margin_db == 0:
            rung = _scout(link, steady)
        elif is_audit_due(own, tuning, held):
            rung = safest_rung(link)
        choice.exploring |= rung != steady
        arms[turn] = link.ladder[rung].arm
        note_advice(own, arms[turn], now_s)
        ahead_s += step_s


@inlined
def _scout(link: Link, steady: int) -> int:
    link.own.since_scout = 0
    link.own.scouts += 1
    rung = steady + _SCOUT_RUNGS[link.own.scouts % len(_SCOUT_RUNGS)]
    rung = min(rung, link.ladder[steady].group_end - 1)
    while not allows(link, rung):
        rung -= 1
    return int(rung)


@inlined
def _is_unreachable(link: Link, view: Outlook, chance: float) -> bool:
    own, tuning = link.own, link.tuning
    if 1 - chance <= tuning.max_outage:
        return False
    if likely_floor(own, tuning) > tuning.max_outage:
        return True
    on_safest = own.steady_rung == safest_rung(link)
    return bool(on_safest and (own.sent >= _ENOUGH_TO_JUDGE or chance < 0.5))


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
        if health(link.rungs[safest], tuning) >= health(link.rungs[steady], tuning) - 0.1
        else steady
    )
