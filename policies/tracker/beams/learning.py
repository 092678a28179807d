"""How a link with many beams learns from an outcome."""

import math

from linkpilot.policies.jit import inlined, vector_helper
from linkpilot.policies.objectives.regret import arm_loss
from linkpilot.policies.tracker.beams.belief import (
    ack_chance,
    conditioned,
    outcome_likelihood,
)
from linkpilot.policies.tracker.beams.drift import fading_db, has_lost_path
from linkpilot.policies.tracker.beams.state import BeamLink, beam_at
from linkpilot.policies.tracker.clock import time_of_outcome, uses_per_advice
from linkpilot.policies.tracker.floor import likely_floor
from linkpilot.policies.tracker.lanes import Lanes, Row, if_positive, total
from linkpilot.policies.tracker.learning import learn_outcome
from linkpilot.policies.tracker.price import charge, count_nacks, foresee
from linkpilot.policies.tracker.state import has_target, threshold_db

DENYING_DB = 3.0  # a NACK this far below a report denies it

_NOT_ADVISED = -2  # an arm that the link's clock cannot be waiting for
_SCALE_RANGE = (0.05, 40.0)
_ON_THE_TRAIL = 0.05
_REPAID_WITHIN_LOSSES = 40.0  # allowed ones: far fewer than the promise is made over
_SURCHARGE = 1.1  # makes up for the losses that are waiting to be charged
_SWEEPS_TO_DARK = 2
_LEAST_SILENCE = 32
_MOST_TRIED = 65_535
_HEEDED_WITHIN_S = 0.5  # losses on a beam that was not advised are not ours to repay


@vector_helper
def learn_beam_outcome(link: BeamLink, outcome: Row, now_s: float) -> None:
    search, tuning, serving = link.search, link.tuning, link.serving
    arm = outcome.arm
    index, rate = divmod(arm, len(serving.ladder))
    rung = serving.ladder[rate].rung_of_arm
    count = float(outcome.acks + outcome.nacks)
    lost = outcome.nacks / count
    sent = 1.0 if outcome.aggregate else count

    floor = tuning.stray_loss + (1 - tuning.stray_loss) * likely_floor(serving.own, serving.tuning)
    chance = (1 - floor) * ack_chance(tuning, threshold_db(serving, rung), curve_db(link))
    worth = sent / (1 + tuning.count_sharing * (sent - 1))
    likelihood = outcome_likelihood(chance, worth, lost)
    condition_beam(link, index, likelihood, now_s - outcome.time_s, tuning.adaptation)
    beam = link.beams[index]
    beam.tried = min(beam.tried * (beam.tried_rate == rate) + count, _MOST_TRIED)
    beam.tried_rate = rate
    _check_report(beam, threshold_db(serving, rung), lost, worth)
    beam.rest_s, beam.is_reported = min(beam.rest_s, now_s - outcome.time_s), False

    held = uses_per_advice(serving.own)
    # However much of a schedule the serving beam lost, that was one beam tried.
    per_try = max(serving.own.sent_per_round, 1.0) if index == search.serving else held
    search.silence = 0 if outcome.acks else search.silence + sent / per_try
    charged = 0.0
    if index == search.serving:
        outcome.arm = rate
        learn_outcome(serving, outcome, now_s)
        outcome.arm = arm
    else:
        time_of_outcome(serving.own, _NOT_ADVISED, sent, outcome.time_s, now_s)
        charged = sent if beam.unadvised_s < _HEEDED_WITHIN_S + now_s - outcome.time_s else 0.0
        search.search_losses += charged * lost * _SURCHARGE
        count_nacks(serving.own, serving.tuning, charged, charged * lost)
        outcome.regret = count * _probe_regret(link, serving.ladder[rung].rate, lost)
    _charge_for_search(link, charged, sent * (1 - lost), held)


@inlined
def _check_report(beam: Row, tried_db: float, lost: float, worth: float) -> None:
    if lost < 0.5:
        beam.denied = max(beam.denied - worth, 0.0)
        beam.belied *= beam.denied > 0
    elif tried_db < beam.report_db - DENYING_DB:
        beam.denied_db = min(beam.denied_db, tried_db) if beam.denied else tried_db
        beam.denied += worth


@inlined
def _probe_regret(link: BeamLink, rate: float, lost: float) -> float:
    """Of each transmission on a beam that is not serving."""
    serving = link.serving
    if has_target(serving):
        return float(link.search.goodput - rate * (1 - lost))
    objective, usual_rate = serving.tuning.objective, serving.ladder[serving.own.steady_rung].rate
    usual_chance = min(link.search.goodput / usual_rate, 1.0)
    return arm_loss(objective, rate, 1 - lost) - arm_loss(objective, usual_rate, usual_chance)


@inlined
def curve_db(link: BeamLink) -> float:
    """A belief is about a beam's level, so fading makes its curves shallower."""
    return float(link.tuning.curve_db + link.tuning.curve_fading * fading_db(link))


@inlined
def is_dark(link: BeamLink) -> bool:
    """Whether every beam has been searched in vain."""
    return bool(link.search.silence > _SWEEPS_TO_DARK * len(link.beams) + _LEAST_SILENCE)


@inlined
def _charge_for_search(link: BeamLink, sent: float, delivered: float, held: float) -> None:
    """A search loses many at once. They are charged by instalments, to keep the price steady.

    If no beam works at all, no choice could have avoided them.
    """
    search, serving = link.search, link.serving
    if is_dark(link):
        search.search_losses = 0
        return
    due = min(delivered * serving.tuning.max_outage / (_REPAID_WITHIN_LOSSES * held**0.5), 1.0)
    instalment = due * search.search_losses if search.search_losses > 1e-6 else 0.0
    search.search_losses -= instalment
    if sent > 0 or instalment > 0:
        foresee(serving.own, serving.tuning, sent, instalment)
        charge(serving.own, serving.tuning, serving.own.usual_rate, sent, instalment, held)


@inlined
def condition_beam(
    link: BeamLink, index: int, likelihood: Lanes, late_s: float, adaptation: float
) -> None:
    search, tuning, beam = link.search, link.tuning, beam_at(link, index)
    before, beam.is_known = beam.belief, True
    beam.belief = conditioned(before, likelihood, 1 / (1 + (late_s * tuning.forget_hz) ** 2))
    if index == search.serving:
        return
    # Scale the rate that made this beam promising, until it is better as often as expected.
    surprise = total(if_positive(tuning.snr_db - search.level_db, beam.belief - before, 0))
    factor = math.exp(adaptation * surprise)
    if has_lost_path(link) and beam.trail > _ON_THE_TRAIL:
        search.return_scale = _bounded(search.return_scale * factor)
    elif beam.nearness > 0:
        search.step_scale = _bounded(search.step_scale * factor)
    else:
        search.leap_scale = _bounded(search.leap_scale * factor)


@inlined
def _bounded(scale: float) -> float:
    return min(max(scale, _SCALE_RANGE[0]), _SCALE_RANGE[1])
