"""Links on moving channels, which answer each decision with a real ACK or NACK."""

import itertools
import time

import numpy as np

from linkpilot.api import Measurements, Outcomes, Profile, get_preset
from linkpilot.sim_client.radio import curve

SLOT_S = 0.0005
REPORT_EVERY = 20  # slots; the links take turns
_NR = get_preset("nr-table2")
ARMS = {
    "4": {"rates": _NR.rates[3::7], "thresholds_db": _NR.thresholds_db[3::7]},
    "28": {"preset": "nr-table2"},
    "384": {
        "rates": np.outer(np.linspace(1, 2, 32), _NR.rates[4::2]).ravel(),
        "thresholds_db": np.add.outer(np.linspace(0, 9, 32), _NR.thresholds_db[4::2]).ravel(),
        "groups": np.arange(32).repeat(12),
        "contended": True,
    },
    "64 × 28": {"preset": "nr-table2", "beams": 64},
}
_names = itertools.count()


class Links:
    """Each has its own mean SNR, and fades by a sum of two slow waves of 3 dB."""

    def __init__(self, count, thresholds_db=_NR.thresholds_db, beams=1):
        self._random = np.random.default_rng(count)
        self.ids = self._random.integers(0, 2**63, count).astype(np.uint64)
        self.slot = 0
        self._thresholds_db, self._beams = np.array(thresholds_db) + 1.0, beams
        self._mean_db = self._random.uniform(3, 22, count)
        self._radians_per_slot = self._random.uniform(0.001, 0.03, (2, count))
        self._best_beam = self._random.integers(0, beams, count)
        self.snr_db = self._mean_db

    def send(self, arms):
        """Whether each link's transmission got through."""
        self.slot += 1
        self.snr_db = self._mean_db + 3 * np.sin(self._radians_per_slot * self.slot).sum(axis=0)
        beam, rate = np.divmod(arms, len(self._thresholds_db))
        off_beam_db = np.minimum(3.0 * (beam - self._best_beam) ** 2, 25)
        margin_db = self.snr_db - off_beam_db - self._thresholds_db[rate]
        return self._random.random(len(arms)) < curve(margin_db, 1.1)

    def reports(self):
        """Rows, their SNR in 2 dB steps, and the beam measured."""
        rows = np.arange(self.slot % REPORT_EVERY, len(self.ids), REPORT_EVERY)
        return rows, np.round(self.snr_db[rows] / 2) * 2, self._best_beam[rows]


def piloted(pilot, policy, count, arms="28", step=None, batch=None):
    """A contender that steps `count` links. Building the columns is timed; the channel is not.

    `batch` splits each slot into requests of that many links, and `step` stands in for the
    pilot's own.
    """
    name, step, batch = f"speed-{next(_names)}", step or pilot.step, batch or count
    profile = pilot.put_profile(Profile(name=name, policy=policy, seed=1, **ARMS[arms]))
    parts = [Links(batch, profile.thresholds_db, profile.beams) for _ in range(count // batch)]
    for number, links in enumerate(parts):
        links.ids += np.uint64(number)
    sent = [step(name, links.ids, time_s=0.0, cell=name).arm for links in parts]
    turns = itertools.cycle(enumerate(parts))

    def contender():
        number, links = next(turns)
        acks = links.send(sent[number]).astype(np.int64)
        nacks, (rows, snr_db, beams) = 1 - acks, links.reports()
        reporting = links.ids[rows] if policy == "tracker" and len(rows) else None
        started_s = time.perf_counter()
        sent[number] = step(
            name,
            links.ids,
            outcomes=Outcomes(links.ids, sent[number], acks, nacks),
            measurements=None if reporting is None else Measurements(reporting, snr_db, beam=beams),
            time_s=links.slot * SLOT_S,
            cell=name,
        ).arm
        return time.perf_counter() - started_s

    return contender


def clear(pilot):
    for profile in pilot.list_profiles():
        pilot.delete_profile(profile.name)
