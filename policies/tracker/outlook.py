"""Each rung's chance of an ACK at a coming moment, and the search for the best rung."""

import math
from typing import NamedTuple

from linkpilot.policies.jit import inlined
from linkpilot.policies.tracker.bank import Forecast, forecast, margin
from linkpilot.policies.tracker.clock import by_hold
from linkpilot.policies.tracker.ladder import health, surplus
from linkpilot.policies.tracker.lanes import Lanes, Row, least, most, sqrt, total
from linkpilot.policies.tracker.normal import exp
from linkpilot.policies.tracker.price import guard_db
from linkpilot.policies.tracker.state import Link, allows, has_target, safest_rung, threshold_db
from linkpilot.policies.tracker.tally import distress, tally_terms, trust_in_tally

_MOST_TILTED_DB = 15.0
_DEAD = 1e-4
_LOGISTIC_VARIANCE = math.pi**2 / 3


class Outlook(NamedTuple):
    """The bank's forecast, as a decision takes it."""

    seen: Forecast
    raised_db: Lanes
    extra_variance: Lanes
    weight: Lanes
    ceiling: Lanes  # what is left by each filter's floor
    is_learnt: bool  # then the lanes are the network's curves, and not the filters
    centre_db: Lanes
    slope: Lanes  # logits per dB
    group_optimism: float
    tally_trust: float
    tally_optimism: float


class Curves(NamedTuple):
    """A mixture of logistic curves, for the chance that the SNR is over a threshold."""

    share: Lanes
    centre_db: Lanes
    slope: Lanes  # logits per dB


class Nearby(NamedTuple):
    """The `success` of a few rungs around the steady one."""

    first: int
    successes: tuple[float, ...]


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
    jumps = by_hold(tuning.jump_variance_hz, tuning.held_jump_variance_hz, held) * ahead_s
    margin_db = guard_db(own, tuning, held) if has_target(link) else 0.0
    return Outlook(
        seen,
        optimism * tuning.boldness * sqrt(most(learnable, 0)) - margin_db,
        tuning.curve_variance + own.curve_variance + jumps,
        weight,
        1 - own.floor,
        False,
        weight,
        weight,
        optimism * tuning.group_optimism,
        trust_in_tally(own, tuning, tilt),
        optimism * (tuning.tally_optimism + tuning.distressed_optimism * distress(own, tuning)),
    )


@inlined
def with_curves(view: Outlook, curves: Curves, ceiling: float) -> Outlook:
    return Outlook(
        view.seen,
        view.raised_db,
        view.extra_variance,
        curves.share,
        0 * curves.share + ceiling,
        True,
        curves.centre_db,
        curves.slope,
        view.group_optimism,
        view.tally_trust,
        view.tally_optimism,
    )


@inlined
def success(link: Link, view: Outlook, rung: int) -> float:
    """The chance of an ACK if the rung is healthy."""
    tuning = link.tuning
    doubt = link.groups[link.ladder[rung].group].variance
    threshold = threshold_db(link, rung) - view.group_optimism * math.sqrt(doubt)
    return total(view.weight * view.ceiling * _curves(tuning, view, threshold, doubt))


@inlined
def _curves(tuning: Row, view: Outlook, threshold: float, doubt: float) -> Lanes:
    """Each lane's chance that the SNR is high enough."""
    if view.is_learnt:
        slope = view.slope
        if doubt > 0:
            slope /= sqrt(1 + slope * slope * (doubt / _LOGISTIC_VARIANCE))
        return 1 / (1 + exp((threshold - view.centre_db) * slope))
    mean_db, variance, _ = margin(tuning, view.seen, threshold - view.raised_db)
    z = mean_db / sqrt(variance + view.extra_variance + doubt)
    # With 1.6 and 0.07 this is Φ. Each filter's own figures make up for the shape that it misses.
    return 1 / (1 + exp(-z * (tuning.steepness + tuning.lightness * z * z)))


@inlined
def highest_chance(view: Outlook) -> float:
    return total(view.weight * view.ceiling)


@inlined
def own_terms(link: Link, view: Outlook, rung: int) -> tuple[float, float]:
    """A rung's chance of an ACK is the first of these, plus the second times its `success`."""
    share = health(link.rungs[rung], link.tuning)
    if link.tuning.contended:
        share = min(share + surplus(link.rungs[rung], link.tuning), 1 / highest_chance(view))
    if view.tally_trust == 0:
        return 0.0, share
    own, borrowed = tally_terms(link.rungs[rung], link.tuning, view.tally_optimism)
    return view.tally_trust * own, share * (1 - view.tally_trust * (1 - borrowed))


@inlined
def chance_of(link: Link, view: Outlook, rung: int) -> float:
    base, share = own_terms(link, view, rung)
    return base + share * success(link, view, rung)


@inlined
def look_around(link: Link, view: Outlook) -> Nearby:
    """Worked out together, which is much quicker than one by one as a search comes to them."""
    first, last = link.own.steady_rung - 2, len(link.ladder) - 1
    successes = (
        success(link, view, max(first, 0)),
        success(link, view, max(first + 1, 0)),
        success(link, view, first + 2),
        success(link, view, min(first + 3, last)),
        success(link, view, min(first + 4, last)),
        success(link, view, min(first + 5, last)),
    )
    return Nearby(first, successes)


@inlined
def success_near(link: Link, view: Outlook, nearby: Nearby, rung: int) -> float:
    if 0 <= rung - nearby.first < len(nearby.successes):
        return nearby.successes[rung - nearby.first]
    return success(link, view, rung)


@inlined
def best_rung(link: Link, view: Outlook, nearby: Nearby, price: float) -> tuple[int, float]:
    """The allowed rung with the largest (worth + price) × chance of an ACK, and that chance.

    Each group is searched up and then down from the last steady rung's threshold. Success falls
    along a group, so one rung's bounds the next ones', and few need working out.
    """
    ladder, trust = link.ladder, view.tally_trust
    ceiling = highest_chance(view)
    most_share = 1 / ceiling if link.tuning.contended else 1.0
    best, best_value, best_chance = -1, -1.0, 0.0
    end = len(ladder)
    while end > 0:
        first = ladder[end - 1].group_start
        near = nearest_rung(link, first, end)
        for start, stop, step in ((near, end, 1), (near - 1, first - 1, -1)):
            bound = ceiling
            for rung in range(start, stop, step):
                onward = (
                    ladder[rung].most_worth_above if step > 0 else ladder[rung].most_worth_below
                )
                if (onward + price) * (trust + (1 - trust) * most_share * bound) <= best_value:
                    break
                loyalty = link.tuning.loyalty * (rung == link.own.steady_rung)
                worth = ladder[rung].worth * (1 + loyalty) + price
                base, share = own_terms(link, view, rung)
                if worth * (base + share * bound) > best_value and allows(link, rung):
                    healthy = success_near(link, view, nearby, rung)
                    bound = healthy if step > 0 else bound
                    chance = base + share * healthy
                    if worth * chance > best_value:
                        best, best_value, best_chance = rung, worth * chance, chance
        end = first
    # On a dead link, or with a NaN in damaged state, the comparisons above mean nothing.
    return best if best_chance > _DEAD else safest_rung(link), best_chance


@inlined
def nearest_rung(link: Link, first: int, end: int) -> int:
    steady: int = link.own.steady_rung
    if first <= steady < end:
        return steady
    near_db = threshold_db(link, steady)
    while first + 1 < end and threshold_db(link, first + 1) <= near_db:
        first += 1
    return first
