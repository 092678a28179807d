"""A trial's closed loop, compiled together with the beam tracker's own kernels."""

import numpy as np
from users import Trial

from linkpilot.policies.interface import CHOICE, MEASUREMENT, OUTCOME
from linkpilot.policies.jit import kernel
from linkpilot.policies.tracker.beams.choosing import advise_beams
from linkpilot.policies.tracker.beams.drift import age_beams
from linkpilot.policies.tracker.beams.learning import learn_beam_outcome
from linkpilot.policies.tracker.beams.policy import BeamTracker
from linkpilot.policies.tracker.beams.reports import learn_beam_report
from linkpilot.policies.tracker.beams.serving import heed_blocked
from linkpilot.policies.tracker.beams.state import beam_link_at
from linkpilot.sim_client.arena.beams.rules import is_acked


def play(trial: Trial, constants: dict[str, float]) -> np.ndarray:
    """The arms that were sent."""
    policy = BeamTracker(trial.problem, constants)
    state = policy.new_state(1)
    policy.reset(state, np.zeros(1, np.int64), np.zeros(1, np.uint64), 0.0)
    blocked = np.zeros((1, -(-trial.problem.arm_count // 64)), np.uint64)
    rows = np.zeros(1, OUTCOME), np.zeros(1, MEASUREMENT), np.zeros(1, CHOICE)
    hold, scheduled = trial.traits["traffic"].hold, trial.traits["scheduled"]
    return _play(
        tuple(state), tuple(policy.shared), blocked, trial.case.course, rows, hold, scheduled
    )


@kernel
def _play(state, shared, blocked, course, rows, hold, scheduled):
    link, script = beam_link_at(state, shared, 0), course.script
    outcome, measurement, choice = rows[0][0], rows[1][0], rows[2][0]
    arms = np.empty(len(script.time_s), np.int64)
    heard = reports = 0
    heed_blocked(link, blocked)
    for turn in range(0, len(arms), hold):
        now_s = script.time_s[turn]
        age_beams(link, now_s)
        for sent in range(heard, script.heard[turn]):
            beam, rate = divmod(arms[sent], len(course.thresholds_db))
            outcome.arm, outcome.time_s = arms[sent], script.time_s[sent]
            outcome.acks = is_acked(course, sent, beam, rate)
            outcome.nacks = 1 - outcome.acks
            learn_beam_outcome(link, outcome, now_s)
        for report in range(reports, course.reports_known[turn]):
            measurement.time_s = course.report_time_s[report]
            for beam, report_db in enumerate(course.reports_db[report]):
                if not np.isnan(report_db):
                    measurement.beam = beam
                    measurement.low_db = measurement.high_db = report_db
                    learn_beam_report(link, measurement, now_s)
        heard, reports = script.heard[turn], course.reports_known[turn]
        advised = hold if scheduled else 1
        advise_beams(link, blocked, choice, arms[turn : turn + advised], 1, now_s)
        arms[turn + advised : turn + hold] = arms[turn]
    return arms
