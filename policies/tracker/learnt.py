"""The network's part in a decision: its own forecast of the SNR, and what news of it is worth.

The filters are Gaussian and know one kind of motion each, so their mixture is only roughly right.
From their state and the link's history the network forecasts a mixture of 16 logistic curves. Half
lie around the bank's forecast, and half at levels where the SNR has often been.

A decision is also a measurement, which tells most when its outcome is in doubt. The network values
that as a sum of bumps over the chance of an ACK, and a probe is sent where this makes up for what
it is expected to lose.
"""

import math
from typing import NamedTuple

import numpy as np

from linkpilot.policies.jit import inlined, vector_helper
from linkpilot.policies.tracker.clock import slot_s
from linkpilot.policies.tracker.evidence import reports_each_outcome
from linkpilot.policies.tracker.extremes import landmarks_db
from linkpilot.policies.tracker.features import describe_moment, describe_statistics
from linkpilot.policies.tracker.history import SHARE_STEP
from linkpilot.policies.tracker.ladder import health
from linkpilot.policies.tracker.lanes import LANES, Lanes, if_positive, most, total, within
from linkpilot.policies.tracker.layers import Shorts
from linkpilot.policies.tracker.network import characterise, evaluate
from linkpilot.policies.tracker.normal import exp
from linkpilot.policies.tracker.outlook import (
    Curves,
    Nearby,
    Outlook,
    highest_chance,
    nearest_rung,
    success_near,
    with_curves,
)
from linkpilot.policies.tracker.packing import load
from linkpilot.policies.tracker.state import Link, allows

# The outputs are the curves' shares, centres and slopes, and then the bumps' heights and the floor.
# Shares, slopes and the floor are logarithms.
MOST_OUTPUT = 10.0
BUMP_UNITS = np.array([0.1, 0.1, 0.1, 0.07, 0.03, 0.01] + [0] * 10, np.float32)
IS_FLOOR = np.array([0] * (LANES - 1) + [1], np.float32)
_PEAK_ODDS = np.exp(np.array([-3.5, -1.5, 0, 1.5, 3, 4.5] + [0] * 10, np.float32))
_FIXED_UNITS_DB = np.array([0] * 8 + [2] * 8, np.float32)  # of the curves that lie at landmarks

HOPELESS_PROBE = 0.01  # as a chance of an ACK
_PLAIN_HEIGHT = 0.4  # of every bump, where the bank forecasts alone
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
    # The network knows an aversion to NACKs only as a price.
    price += tuning.objective.price * link.ladder[own.steady_rung].rate
    news_unit = _news_unit(link, ahead_s, held, price)
    # Such a report is an effective SINR, which moves with the rate that was sent. The network would
    # take its own choices for fading.
    if reports_each_outcome(own):
        return view, Counsel(_PLAIN_HEIGHT * load(BUMP_UNITS, 0), news_unit, 0.0, 1.0)
    network = tuning.network_for_reports if own.reports > 0 else tuning.network_for_acks
    number = 2 * tuning.strict + (own.reports > 0)
    if own.fresh_for == 0 or own.characterised_by != number:
        describe_statistics(link, held, space)
        characterise(network, space, own.character)
        own.fresh_for = min(1 + own.moments * _FRESH_SHARE, _LONGEST_FRESH)
        own.characterised_by = number
    origin_db, unit_db = describe_moment(link, view.seen, ahead_s, held, price, space)
    outputs = evaluate(network, space, own.character)
    counsel = Counsel(heights_of(outputs), news_unit, origin_db, unit_db)
    raised_db = total(view.weight * view.raised_db)
    curves = read_curves(outputs, landmarks_db(own, origin_db) + raised_db, unit_db)
    floor = read_floor(outputs, total(own.weight * own.floor))
    return with_curves(view, curves, 1 - floor), counsel


@inlined
def _news_unit(link: Link, ahead_s: float, held: float, price: float) -> float:
    """The rate that the bumps' heights multiply. It holds what the network was slow to learn."""
    own, tuning = link.own, link.tuning
    unheard = min(max(ahead_s / (held * slot_s(own) + 1e-6) - 1, 0.01), _MOST_UNHEARD)
    # A probe soon after another repeats news that is on its way. Spaced out, each tells more.
    shadows = (own.since_probe + 0.1) / (tuning.probe_shadow * unheard)
    novelty = 1 - math.exp(-min(shadows, 30.0))  # an underflow is slow
    novelty *= 1 + min(2 * unheard / _MOST_UNHEARD, 1.0)
    # Many probes of a channel that has stopped moving tell little.
    stillness = 1 / (1 + (total(own.weight * own.ff) / _STILL_FADE_VARIANCE) ** 2)
    weariness = stillness * (max(own.usual_risk * SHARE_STEP / _WEARYING_RISK - 1, 0.0)) ** 2
    rate = link.ladder[own.steady_rung].rate + _TOP_RATE_SHARE * tuning.top_rate
    worth = 0.6 * math.sqrt(rate * (rate + 2 * price))
    return float(tuning.daring * worth * novelty / (1 + weariness))


@inlined
def units_db(unit_db: float) -> Lanes:
    """Of each curve's centre and slope."""
    return if_positive(load(_FIXED_UNITS_DB, 0), load(_FIXED_UNITS_DB, 0), unit_db)


@inlined
def read_curves(outputs: tuple[Lanes, ...], origins_db: Lanes, unit_db: float) -> Curves:
    shares, units = exp(within(outputs[0], MOST_OUTPUT)), units_db(unit_db)
    return Curves(
        shares * (1 / total(shares)),
        origins_db + within(outputs[1], MOST_OUTPUT) * units,
        exp(within(outputs[2], MOST_OUTPUT)) / units,
    )


@inlined
def read_floor(outputs: tuple[Lanes, ...], floor: float) -> float:
    """The bank's `floor`, with its odds corrected."""
    odds = floor * total(exp(within(outputs[3], MOST_OUTPUT)) * load(IS_FLOOR, 0))
    return odds / (1 - floor + odds)


@inlined
def heights_of(outputs: tuple[Lanes, ...]) -> Lanes:
    return within(outputs[3], MOST_OUTPUT) * load(BUMP_UNITS, 0)


@inlined
def bumps(clear: float) -> Lanes:
    """Each is 1 where the chance that the SNR is high enough has its odds."""
    against = load(_PEAK_ODDS, 0) * (1 - clear)
    return 4 * clear * against / ((clear + against) * (clear + against))


@inlined
def news_worth(counsel: Counsel, clear: float) -> float:
    return counsel.news_unit * total(counsel.heights * bumps(clear))


@inlined
def best_probe(link: Link, view: Outlook, nearby: Nearby, counsel: Counsel, price: float) -> int:
    """The rung with the most to gain, in worth and in news, from the steady one upward."""
    ladder, scale = link.ladder, 1 / highest_chance(view)
    best, best_value = link.own.steady_rung, 0.0
    most_news = counsel.news_unit * total(most(counsel.heights, 0))
    end = len(ladder)
    while end > 0:
        first = ladder[end - 1].group_start
        for rung in range(nearest_rung(link, first, end), end):
            clear = success_near(link, view, nearby, rung)
            could_win = (ladder[rung].most_worth_above + price) * clear + most_news > best_value
            if clear < HOPELESS_PROBE or not could_win:
                break
            value = (ladder[rung].worth + price) * clear + news_worth(counsel, clear * scale)
            value *= health(link.rungs[rung], link.tuning)
            if value > best_value and allows(link, rung):
                best, best_value = rung, value
        end = first
    return int(best)
