"""One user's run, fixed in advance so that every contestant meets the same channel and luck."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import logit

from linkpilot.api import get_preset
from linkpilot.api.columns import Floats, Ints
from linkpilot.sim_client.arena.cases import Case, Script, Traffic, build_case
from linkpilot.sim_client.arena.cellular import PRESET
from linkpilot.sim_client.arena.peers import Referee, Result, merit_of
from linkpilot.sim_client.channels.snr import SLOT_S
from linkpilot.sim_client.objective import Objective
from linkpilot.sim_client.radio import Radio, curve, logistic_scale_db

Levels = NDArray[np.float32]
SILENT = -1  # in place of an arm: the slot was spent on measuring, and carried no data


class Reporting(NamedTuple):
    """Which beams the user measures for free, and how often."""

    period_slots: int = 0  # never
    parts: int = 1  # each report covers the next of this many parts of the beams
    strongest: int | None = None  # and holds only this many


REPORTING = {
    "ACKs alone": Reporting(),
    "all beams reported": Reporting(40),
    "best 4 reported": Reporting(40, strongest=4),
    "beams reported in turn": Reporting(20, parts=8),
}


class Course(NamedTuple):
    """All that is settled before a run. Kernels take it as it is."""

    script: Script
    snr_db: Levels  # [transmission, beam]
    thresholds_db: Floats  # [rate]: the true ones
    handicap_db: Floats  # [transmission]: it succeeds if its SNR is this far over the threshold
    sounded_db: Floats  # [transmission]: what a measurement in this slot adds to the SNR
    reports_db: Levels  # [report, beam]: NaN if not reported
    report_time_s: Floats
    reports_known: Ints  # [transmission]: how many have arrived
    reports_per_sweep: int


@dataclass(frozen=True)
class BeamCase:
    course: Course
    best_beam: Case  # on the beam that was best one feedback delay ago
    surest: Floats  # the chance of the most reliable arm, at each transmission

    def score(self, arms: Ints, objective: Objective | None = None) -> Result:
        """By expectation: luck only steers the learning."""
        rates, radio = np.array(get_preset(PRESET).rates), self.best_beam.radio
        beam, rate = np.divmod(arms, len(rates))
        snr_db = self.course.snr_db[np.arange(len(arms)), beam]
        chance = curve(snr_db - radio.thresholds_db[rate], radio.width_db)
        carried = arms != SILENT
        excess = (self.surest - chance)[carried]
        return Result(
            np.mean(rates[rate] * chance * carried),
            excess.sum() / max(len(excess), 1),
            merit_of(objective, rates, rate, chance * carried),
        )

    def referee(self, max_outage: float, objective: Objective | None = None) -> Referee:
        """Of the oracle's beam."""
        return Referee(self.best_beam, get_preset(PRESET), max_outage, objective)

    def oracle(self, max_outage: float) -> float:
        return float(self.referee(max_outage).oracle().goodput)


def build_beam_cases(
    snr_db: Floats, radio: Radio, traffic: Traffic, rng: Generator
) -> dict[str, BeamCase]:
    """One case for each kind of reporting, from snr_db[slot, beam]."""
    sent = traffic.sent_slots(np.random.default_rng(0))
    top_db = snr_db.max(axis=1)
    case = build_case(top_db, radio, np.full(len(snr_db), np.nan), traffic, sent, rng)
    known_best = snr_db.argmax(axis=1)[np.maximum(sent - traffic.delay_slots, 0)]
    case = replace(case, snr_db=snr_db[sent, known_best])
    surest = curve(top_db[sent] - radio.thresholds_db.min(), radio.width_db)
    known_slot = np.maximum.accumulate(sent * case.script.decides) - traffic.delay_slots
    truth = (
        case.script,
        np.ascontiguousarray(snr_db[sent], np.float32),
        radio.thresholds_db,
        logistic_scale_db(radio.width_db) * logit(case.script.luck),
        radio.reports_db(top_db[sent], 1, rng) - top_db[sent],
    )
    cases = {}
    for name, reporting in REPORTING.items():
        taken, reports_db = _reports(snr_db, radio, reporting, rng)
        known = np.searchsorted(taken, known_slot, side="right")
        course = Course(*truth, reports_db, np.asarray(taken * SLOT_S), known, reporting.parts)
        cases[name] = BeamCase(course, case, surest)
    return cases


def _reports(
    snr_db: Floats, radio: Radio, reporting: Reporting, rng: Generator
) -> tuple[Ints, Levels]:
    """The slots in which reports are taken, and reports_db[report, beam]."""
    slots, beams = snr_db.shape
    taken = np.arange(0, slots if reporting.period_slots else 0, reporting.period_slots or 1)
    reports_db = radio.reports_db(snr_db[taken], 1, rng)
    if reporting.strongest:
        weakest_first = np.argsort(rng.normal(snr_db[taken], radio.report_noise_db))
        np.put_along_axis(reports_db, weakest_first[:, : -reporting.strongest], np.nan, axis=1)
    part = np.arange(beams) * reporting.parts // beams
    reports_db[part != np.arange(len(taken))[:, None] % reporting.parts] = np.nan
    return taken, np.ascontiguousarray(reports_db, np.float32)
