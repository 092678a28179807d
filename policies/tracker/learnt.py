"""The network's part in a decision: its own forecast of the SNR, and what news of it is worth.

The filters are Gaussian and know one kind of motion each, so their mixture is only roughly right.
From their state and the link's history the network forecasts a mixture of eight logistic curves.

A decision is also a measurement, which tells most when its outcome is in doubt. The network values
that as a sum of bumps over the chance of an ACK, and a probe is sent where this makes up for what
it is expected to lose.
"""

import math
from typing import NamedTuple

import numpy as np

from linkpilot.policies.jit import inlined, vector_helper
from linkpilot.policies.tracker.clock import slot_s
from linkpilot.policies.tracker.features import describe_moment, describe_statistics
from linkpilot.policies.tracker.history import GAP_STEP_S, SHARE_STEP
from linkpilot.policies.tracker.ladder import health
from linkpilot.policies.tracker.lanes import LANES, Lanes, Row, halves_swapped, least, most, total
from linkpilot.policies.tracker.layers import Shorts
from linkpilot.policies.tracker.network import characterise, evaluate
from linkpilot.policies.tracker.normal import exp
from linkpilot.policies.tracker.outlook import (
    Nearby,
    Outlook,
    highest_chance,
    nearest_rung,
    success_near,
    with_curves,
)
from linkpilot.policies.tracker.packing import load
from linkpilot.policies.tracker.state import Link, allows

# The first 16 outputs are the curves' shares and centres. The next are their slopes, the bumps'
# heights and the floor. Shares, slopes and the floor are logarithms.
CURVES = LANES // 2
MOST_OUTPUT = 10.0
_PEAK_LOGITS = (-3.5, -1.5, 0.0, 1.5, 3.0, 4.5)
IS_CURVE = np.array([1] * CURVES + [0] * CURVES, np.float32)
BUMP_UNITS = np.array([0] * CURVES + [0.1, 0.1, 0.1, 0.07, 0.03, 0.01, 0, 0], np.float32)
IS_FLOOR = np.array([0] * (LANES - 1) + [1], np.float32)
_PEAK_ODDS = np.exp(np.array([0] * CURVES + [*_PEAK_LOGITS, 0, 0], np.float32))

HOPELESS_PROBE = 0.01  # as a chance of an ACK
_DENIED_DB = 6.0  # of bias
_CONSTANT_REPORTS_S = 0.0012
_MOST_UNHEARD = 10.0  # decisions
_STILL_FADE_VARIANCE, _WEARYING_RISK = 0.7, 0.04
_TOP_RATE_SHARE = 0.12
_LONGEST_FRESH, _FRESH_SHARE = 48, 1 / 16  # in moments, and of a young link's age


class Counsel(NamedTuple):
    """What the network says, besides the outlook."""

    heights: Lanes  # of the bumps
    news_unit: float  # a rate
    origin_db: float
    unit_db: float


@vector_helper
def consult(
    link: Link, view: Outlook, ahead_s: float, held: float, price: float, space: Shorts
) -> tuple[Outlook, Counsel]:
    own, tuning = link.own, link.tuning
    if own.fresh_for == 0:
        describe_statistics(link, held, space)
        characterise(tuning, space, own.character)
        own.fresh_for = min(1 + own.moments * _FRESH_SHARE, _LONGEST_FRESH)
    origin_db, unit_db = describe_moment(link, view.seen, ahead_s, held, price, space)
    first, second = evaluate(tuning, space, own.character)
    shares, centres, slopes, floor = read_outputs(first, second, total(own.weight * own.floor))
    counsel = Counsel(
        heights_of(second), _news_unit(link, ahead_s, held, price), origin_db, unit_db
    )
    if _misleads_the_network(own):
        return view, counsel
    centre_db = origin_db + total(view.weight * view.raised_db) + centres * unit_db
    return with_curves(view, shares, 1 - floor, centre_db, slopes * (1 / unit_db)), counsel


@inlined
def _misleads_the_network(own: Row) -> bool:
    """It would go on believing reports that lie.

    And a report with every outcome is an effective SINR, which moves with the rate that was sent.
    The network would take its own choices for fading.
    """
    is_constant = own.reports > 1 and own.report_gap * GAP_STEP_S < _CONSTANT_REPORTS_S
    return bool(is_constant or abs(total(own.weight * own.bias)) > _DENIED_DB)


@inlined
def _news_unit(link: Link, ahead_s: float, held: float, price: float) -> float:
    """The rate that the bumps' heights multiply. It holds what the network was slow to learn."""
    own, tuning = link.own, link.tuning
    unheard = min(max(ahead_s / (held * slot_s(own) + 1e-6) - 1, 0.01), _MOST_UNHEARD)
    # A probe soon after another repeats news that is on its way. Spaced out, each tells more.
    novelty = 1 - math.exp(-(own.since_probe + 0.1) / (tuning.probe_shadow * unheard))
    novelty *= 1 + min(2 * unheard / _MOST_UNHEARD, 1.0)
    # Many probes of a channel that has stopped moving tell little.
    stillness = 1 / (1 + (total(own.weight * own.ff) / _STILL_FADE_VARIANCE) ** 2)
    weariness = stillness * (max(own.usual_risk * SHARE_STEP / _WEARYING_RISK - 1, 0.0)) ** 2
    rate = link.ladder[own.steady_rung].rate + _TOP_RATE_SHARE * tuning.top_rate
    worth = 0.6 * math.sqrt(rate * (rate + 2 * price))
    return float(tuning.daring * worth * novelty / (1 + weariness))


@inlined
def read_outputs(first: Lanes, second: Lanes, floor: float) -> tuple[Lanes, Lanes, Lanes, float]:
    """Shares, centres, slopes, and the bank's `floor` with its odds corrected."""
    first = least(most(first, -MOST_OUTPUT), MOST_OUTPUT)
    slopes = exp(least(most(second, -MOST_OUTPUT), MOST_OUTPUT))
    shares, odds = exp(first) * load(IS_CURVE, 0), floor * total(slopes * load(IS_FLOOR, 0))
    return shares * (1 / total(shares)), halves_swapped(first), slopes, odds / (1 - floor + odds)


@inlined
def heights_of(second: Lanes) -> Lanes:
    return least(most(second, -MOST_OUTPUT), MOST_OUTPUT) * load(BUMP_UNITS, 0)


@inlined
def bumps(clear: float) -> Lanes:
    """Each is 1 where the chance that the SNR is high enough has its odds."""
    against = load(_PEAK_ODDS, 0) * (1 - clear)
    return 4 * clear * against / ((clear + against) * (clear + against))


@inlined
def best_probe(link: Link, view: Outlook, nearby: Nearby, counsel: Counsel, price: float) -> int:
    """The rung with the most to gain, in goodput and in news, from the steady one upward."""
    ladder, scale = link.ladder, 1 / highest_chance(view)
    heights = counsel.heights * counsel.news_unit
    best, best_value, most_news = link.own.steady_rung, 0.0, total(most(heights, 0))
    end = len(ladder)
    while end > 0:
        first = ladder[end - 1].group_start
        for rung in range(nearest_rung(link, first, end), end):
            clear = success_near(link, view, nearby, rung)
            could_win = (ladder[rung].fastest_above + price) * clear + most_news > best_value
            if clear < HOPELESS_PROBE or not could_win:
                break
            value = (ladder[rung].rate + price) * clear + total(heights * bumps(clear * scale))
            value *= health(link.rungs[rung], link.tuning)
            if value > best_value and allows(link, rung):
                best, best_value = rung, value
        end = first
    return int(best)
