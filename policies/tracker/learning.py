"""All that one link learns from an outcome: the SNR, its rungs, its debt and its regret."""

from linkpilot.policies.interface import Records
from linkpilot.policies.jit import inlined, vector_helper
from linkpilot.policies.tracker.clock import (
    is_heeded,
    is_shadowing,
    start_clock,
    time_of_outcome,
    uses_per_advice,
)
from linkpilot.policies.tracker.conditioning import Heard, Verdict, condition_on_outcome, start_bank
from linkpilot.policies.tracker.evidence import (
    refitted,
    start_reports,
)
from linkpilot.policies.tracker.floor import (
    count_dips,
    excused_dips,
    excused_loss,
    has_safest_failed,
    likely_floor,
    newly_found_floor,
    record_audit,
)
from linkpilot.policies.tracker.history import SHARE_STEP
from linkpilot.policies.tracker.ladder import (
    forget_group,
    forget_rung,
    health,
    learn_group,
    learn_rung,
)
from linkpilot.policies.tracker.lanes import Row
from linkpilot.policies.tracker.price import charge, count_nacks, foresee, forgive, revoke_excuses
from linkpilot.policies.tracker.regret import book_regret
from linkpilot.policies.tracker.scouting import look_past_holes, note_scouting
from linkpilot.policies.tracker.state import Link, nominally_safest_rung, safest_rung
from linkpilot.policies.tracker.tally import distress, weigh_tally

_WEAR_PER_SWEEP = 64.0  # rungs are aged together, once this much has built up
_SURE = 0.95  # that the SNR was high enough, for an outcome to count as an audit


@inlined
def start_link(own: Row, groups: Records, tuning: Row, now_s: float) -> None:
    """The link's rows must be zero."""
    start_bank(own, tuning)
    start_clock(own, now_s)
    start_reports(own, tuning.first_report_noise, now_s)
    own.curve_variance = tuning.first_curve_variance
    for group in groups:
        group.variance = tuning.group_variance


@vector_helper
def learn_outcome(link: Link, outcome: Row, now_s: float) -> None:
    own, tuning = link.own, link.tuning
    heard = _hear(link, outcome, now_s)
    counts = link.rungs[heard.rung]
    verdict = condition_on_outcome(link, heard)
    if tuning.contended:
        weigh_tally(own, counts, tuning, heard.lost, verdict.chance * health(counts, tuning))
    _learn_corrections(link, heard, verdict)
    _settle(link, heard, verdict)
    note_scouting(own, tuning, heard.rung, heard.lost, verdict.clear * health(counts, tuning))
    counts.tried += heard.sent
    counts.acked += heard.sent * (1 - heard.lost)
    own.wear += heard.worth
    outcome.regret = 0.0
    if own.wear >= max(_WEAR_PER_SWEEP, len(link.rungs)):
        outcome.regret = _sweep(link) * (outcome.acks + outcome.nacks) / heard.sent


@inlined
def _hear(link: Link, outcome: Row, now_s: float) -> Heard:
    """Neighbouring transmissions share some luck, and parts of one frame most of it."""
    count = float(outcome.acks + outcome.nacks)
    aggregate = outcome.aggregate and count > 1
    sent = 1.0 if aggregate else count
    shared = link.tuning.aggregate_sharing if aggregate else link.tuning.count_sharing
    return Heard(
        link.ladder[outcome.arm].rung_of_arm,
        sent,
        1.0 if aggregate and outcome.acks == 0 else count / (1 + shared * (count - 1)),
        outcome.nacks / count,
        time_of_outcome(link.own, outcome.arm, sent, outcome.time_s, now_s),
        aggregate and outcome.acks > 0,
    )


@inlined
def _learn_corrections(link: Link, heard: Heard, verdict: Verdict) -> None:
    """Of the table: the curves' width, and the rung's and its group's own figures."""
    own, tuning, surprise = link.own, link.tuning, verdict.surprise
    own.curve_variance = refitted(own.curve_variance, surprise, tuning.curve_gain)
    chance = verdict.clear * (1 - verdict.blamed) if heard.escaped else verdict.chance
    learn_rung(link.rungs[heard.rung], tuning, heard.worth, heard.lost, chance, surprise.gradient)
    learn_group(link.groups[link.ladder[heard.rung].group], surprise)


@vector_helper
def _sweep(link: Link) -> float:
    """Age the rungs and groups, and return the regret since the last sweep."""
    for rung in link.rungs:
        forget_rung(rung, link.tuning, link.own.wear)
    for group in link.groups:
        forget_group(group, link.tuning, link.own.wear)
    decay = link.tuning.tally_decay + link.tuning.distressed_decay * distress(link.own, link.tuning)
    regret = book_regret(link, 1 / (1 + link.own.wear * decay))
    look_past_holes(
        link.own, link.tuning, link.rungs, link.ladder[link.own.steady_rung].group_end - 1
    )
    link.own.wear = 0
    return regret


@inlined
def _settle(link: Link, heard: Heard, verdict: Verdict) -> None:
    """Charge the losses that a safer arm could have avoided, if the arm was the one advised."""
    own, tuning = link.own, link.tuning
    floor = likely_floor(own, tuning)
    excused = excused_loss(own, tuning, floor, link.rungs[heard.rung], verdict.blamed)
    unearned = 1.0 if is_shadowing(own) else newly_found_floor(own, tuning, floor, heard.sent)
    forgive(own, tuning, heard.sent, unearned)
    is_safest = heard.rung == safest_rung(link)
    count_dips(own, tuning, heard.sent, heard.lost * (heard.rung == nominally_safest_rung(link)))
    if is_safest:
        excused = heard.lost
        if verdict.clear > _SURE:
            has_retreated = own.steady_rung == heard.rung
            record_audit(own, tuning, heard.sent, heard.sent * heard.lost, has_retreated)
    if is_heeded(own, link.ladder[heard.rung].arm):
        dips = 0.0 if is_safest else excused_dips(own, tuning, floor)
        charged = heard.sent * (heard.lost - excused - dips)
        risk = 0.0 if is_safest else own.recent_risk * SHARE_STEP - dips
        foresee(own, tuning, heard.sent, heard.sent * risk)
        count_nacks(own, tuning, heard.sent, heard.sent * heard.lost)
        charge(own, tuning, link.ladder[heard.rung].rate, heard.sent, charged, uses_per_advice(own))
    # The promise rests on an estimate of excess outage only where some outage is out of our hands.
    if has_safest_failed(own) or is_shadowing(own):
        # Where frames collide, the slowest rate is no refuge, and costs the airtime of dozens.
        own.queue = min(own.debt, 0.0) if tuning.contended else own.debt
    elif heard.rung == nominally_safest_rung(link):
        revoke_excuses(own, heard.sent)
