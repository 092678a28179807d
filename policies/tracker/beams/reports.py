"""What a link learns from reports of its beams' SNR, and from the beams that they leave out.

A user is often set to report only its few strongest beams. Then every other beam is known to be
weaker than those, and need not be probed. Such reports give themselves away: from one to the
next most beams stay and some change, though the serving beam did not.
"""

from linkpilot.policies.jit import inlined, vector_helper
from linkpilot.policies.tracker.beams.belief import conditioned, report_likelihood
from linkpilot.policies.tracker.beams.learning import DENYING_DB, condition_beam
from linkpilot.policies.tracker.beams.state import BeamLink, beam_at
from linkpilot.policies.tracker.conditioning import learn_report
from linkpilot.policies.tracker.lanes import Row

_NUMBERS = 256  # reports are numbered modulo this
_SETTLED_REPORTS = 2  # since a switch: by now the controller has chosen the beams to measure
_RANKED_GAIN = 0.3
_RANKED_DECAY = 0.005
_UNRANKED_GAIN = 0.1
_WIDEST_INTERVAL_DB = 6.0
_FORGOTTEN = 1e-3
_DENIALS, _BELIED_REPORTS = 1.5, 4
_BIAS_KEPT = 0.998  # at each report, so that a beam whose interference has gone is tried again


@vector_helper
def learn_beam_report(link: BeamLink, measurement: Row, now_s: float) -> None:
    """The rows that come between two decisions count as one report."""
    search, tuning, beam = link.search, link.tuning, link.beams[measurement.beam]
    _learn_own_bias(link, beam, measurement.low_db - search.bias_db)
    bias_db = search.bias_db + beam.own_bias_db
    low_db, high_db = measurement.low_db - bias_db, measurement.high_db - bias_db
    likelihood = report_likelihood(tuning, low_db, high_db)
    late_s = now_s - measurement.time_s
    condition_beam(link, measurement.beam, likelihood, late_s, tuning.report_adaptation)
    if late_s <= beam.rest_s or not beam.is_reported:
        beam.is_reported = high_db - low_db < _WIDEST_INTERVAL_DB and late_s < tuning.long_rest_s
        beam.report_db = (low_db + high_db) / 2 if beam.is_reported else 0.0
        beam.rest_s = min(beam.rest_s, late_s)
    if measurement.beam == search.serving:
        measurement.low_db -= beam.own_bias_db
        measurement.high_db -= beam.own_bias_db
        learn_report(link.serving.own, link.serving.tuning, measurement, now_s)

    search.weakest_db = min(search.weakest_db, high_db) if search.reported else high_db
    reports_since = (search.report_number + _NUMBERS - beam.report_number) % _NUMBERS
    search.reported += reports_since > 0
    search.reported_again += reports_since == 1
    beam.report_number = search.report_number


@inlined
def _learn_own_bias(link: BeamLink, beam: Row, reported_db: float) -> None:
    """Lower a beam's reports while they keep promising rates that fail.

    A fade or a blockage also belies a report, but not most of the outcomes of report after report.
    """
    if beam.denied > _DENIALS and reported_db - beam.own_bias_db > beam.denied_db + DENYING_DB:
        beam.belied = min(beam.belied + 1, _BELIED_REPORTS)
        if beam.belied == _BELIED_REPORTS:
            beam.own_bias_db = reported_db - beam.denied_db
        beam.denied = 0
    beam.own_bias_db *= _BIAS_KEPT


@inlined
def close_report(link: BeamLink) -> None:
    search = link.search
    if 1 < search.reported < len(link.beams):
        _judge_ranking(link)
        if search.ranked > 0:
            _mark_down_the_rest(link)
    search.report_number = (search.report_number + 1) % _NUMBERS
    search.reports_since_switch = min(search.reports_since_switch + 1, _SETTLED_REPORTS)
    search.reported = search.reported_again = 0


@inlined
def _judge_ranking(link: BeamLink) -> None:
    search = link.search
    if 2 * search.reported_again < search.reported:
        search.ranked *= 1 - _UNRANKED_GAIN
    elif search.reported_again == search.reported:
        search.ranked *= 1 - _RANKED_DECAY
    elif search.reports_since_switch == _SETTLED_REPORTS:
        search.ranked += _RANKED_GAIN * (1 - search.ranked)
    search.ranked *= search.ranked > _FORGOTTEN


@inlined
def _mark_down_the_rest(link: BeamLink) -> None:
    """Never wholly, since the report may have been chosen some other way."""
    search, tuning = link.search, link.tuning
    trust = search.ranked * tuning.ranking_trust / (1 + tuning.ranking_trust)
    weaker = report_likelihood(tuning, tuning.lowest_db, search.weakest_db)
    for index in range(len(link.beams)):
        beam = beam_at(link, index)
        if beam.report_number != search.report_number:
            beam.belief = conditioned(beam.belief, weaker, trust)
            beam.rest_s *= 1 - trust
            beam.is_reported, beam.is_known = False, True
