"""Play cases through a pilot's public interface, each as one link of a batch."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from linkpilot.api import Measurements, Outcomes, Pilot, Profile
from linkpilot.api.columns import Floats, Ints
from linkpilot.sim_client.arena.cases import Case
from linkpilot.sim_client.radio import logistic_scale_db


def play_pilot(pilot: Pilot, profile: Profile, cases: Sequence[Case]) -> Ints:
    """Return arms[case, transmission]. The cases must send and decide at the same moments.

    The pilot is not told how long its decisions will be held. Outcomes reach it as counts.
    """
    script, links = cases[0].script, np.arange(len(cases))
    reports_db = np.stack([case.script.report_db for case in cases], axis=1)
    reports_s = np.stack([case.script.report_time_s for case in cases], axis=1)
    headroom_db = np.stack([_headroom_db(case) for case in cases], axis=1)
    thresholds_db = np.stack([case.radio.thresholds_db for case in cases])
    arms = np.empty(reports_db.shape, np.int64)
    turns = np.flatnonzero(script.decides)
    heard = 0
    pilot.put_profile(profile)
    try:
        for turn, next_turn in zip(turns, [*turns[1:], len(arms)], strict=True):
            news = slice(heard, script.heard[turn])
            acked = thresholds_db[links, arms[news]] < headroom_db[news]
            reporting = np.flatnonzero(~np.isnan(reports_db[turn]))
            arms[turn:next_turn] = pilot.step(
                profile.name,
                links,
                outcomes=_counted(arms[news], acked, script.time_s[news]),
                measurements=Measurements(
                    reporting, reports_db[turn, reporting], time_s=reports_s[turn, reporting]
                ),
                time_s=script.time_s[turn],
                cell=profile.name,
            ).arm
            heard = news.stop
    finally:
        pilot.delete_profile(profile.name)
    return np.ascontiguousarray(arms.T)


def _headroom_db(case: Case) -> Floats:
    """Each transmission succeeds on any arm whose true threshold is below this."""
    luck = case.script.luck / (1 - case.radio.collision_chance)
    return np.asarray(case.snr_db - logistic_scale_db(case.radio.width_db) * logit(luck.clip(0, 1)))


def _counted(arms: Ints, acked: NDArray[np.bool_], time_s: Floats) -> Outcomes | None:
    """One row per link for each stretch of arms[transmission, link] in which it kept its arm."""
    if not len(arms):
        return None
    starts = np.ones(arms.shape, np.bool_)
    starts[1:] = arms[1:] != arms[:-1]
    link, first = np.nonzero(starts.T)
    flat = link * len(arms) + first
    sent = np.diff(flat, append=arms.size)
    acks = np.add.reduceat(acked.T.ravel(), flat, dtype=np.int64)
    middle_s = (time_s[first] + time_s[first + sent - 1]) / 2
    return Outcomes(link, arms[first, link], acks, sent - acks, time_s=middle_s)
