"""Play cases through a pilot's public interface, each as one link of a batch."""

from collections.abc import Sequence

import numpy as np

from linkpilot.api import Measurements, Outcomes, Pilot, Profile
from linkpilot.api.columns import Ints
from linkpilot.sim_client.arena.beams.cases import Course


def play_pilot(pilot: Pilot, profile: Profile, courses: Sequence[Course]) -> Ints:
    """Return arms[course, transmission]. The courses may differ only in their reports.

    A controller that asks less often than it sends asks for a schedule.
    """
    course, links = courses[0], np.arange(len(courses))
    script, rates = course.script, len(course.thresholds_db)
    arms = np.empty((len(script.time_s), len(links)), np.int64)
    turns = np.flatnonzero(script.decides)
    reports = _reports_by_turn(courses)
    heard = 0
    pilot.put_profile(profile)
    try:
        for turn, next_turn in zip(turns, [*turns[1:], len(arms)], strict=True):
            sent = np.arange(heard, script.heard[turn]).repeat(len(links))
            link, arm = np.resize(links, len(sent)), arms[heard : script.heard[turn]].ravel()
            margin_db = course.snr_db[sent, arm // rates] - course.thresholds_db[arm % rates]
            acks = (margin_db > course.handicap_db[sent]).astype(np.int64)
            arms[turn:next_turn] = pilot.step(
                profile.name,
                links,
                outcomes=Outcomes(link, arm, acks, 1 - acks, time_s=script.time_s[sent]),
                measurements=reports.get(int(turn)),
                time_s=script.time_s[turn],
                cell=profile.name,
                schedule=int(next_turn - turn),
            ).schedule.T
            heard = script.heard[turn]
    finally:
        pilot.delete_profile(profile.name)
    return np.ascontiguousarray(arms.T)


def _reports_by_turn(courses: Sequence[Course]) -> dict[int, Measurements]:
    columns = []
    for link, course in enumerate(courses):
        report, beam = np.nonzero(~np.isnan(course.reports_db))
        turn = np.searchsorted(course.reports_known, report, side="right")
        snr_db, time_s = course.reports_db[report, beam], course.report_time_s[report]
        columns.append((turn, np.full(len(turn), link), beam, snr_db, time_s))
    turn, links, beam, snr_db, time_s = map(np.concatenate, zip(*columns, strict=True))
    order = np.argsort(turn, kind="stable")
    turns, firsts = np.unique(turn[order], return_index=True)
    return {
        int(each): Measurements(links[rows], snr_db[rows], beam=beam[rows], time_s=time_s[rows])
        for each, rows in zip(turns, np.split(order, firsts[1:]), strict=True)
    }
