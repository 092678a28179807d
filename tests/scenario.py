"""Close the loop between a pilot and links whose every arm's chance a test dictates."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from linkpilot.api import Kind, Measurements, Outcomes, Profile, get_preset

SLOT_S = 0.0005
GOOD = 0.9  # of the best fixed arm's goodput


def curves(snr_db, preset="nr-table2", scale_db=0.25):
    """success[link, arm] on logistic curves that sit 1 dB above the table's."""
    margin_db = np.asarray(snr_db, float)[:, None] - 1 - get_preset(preset).thresholds_db
    return 0.5 + 0.5 * np.tanh(margin_db / (2 * scale_db))


@dataclass
class Stretch:
    """Arrays are [slot, link]."""

    arms: np.ndarray
    chances: np.ndarray
    shares: np.ndarray  # of the best fixed arm's goodput
    flags: np.ndarray
    fallbacks: np.ndarray

    def share(self, start=0, stop=None):
        return self.shares[start:stop].mean(axis=0)

    def outage(self, start=0):
        return 1 - self.chances[start:].mean(axis=0)


class Scenario:
    """`clock` is "timed", "untimed" (outcomes carry no time), "still" or "none"."""

    def __init__(self, pilot, links, *, delay=6, slot_s=SLOT_S, clock="timed", frames=1, **fields):
        self.pilot, self.links = pilot, np.arange(links)
        fields.setdefault("preset", None if "rates" in fields else "nr-table2")
        self.rates = np.array(pilot.put_profile(Profile(name="test", seed=1, **fields)).rates)
        self.delay, self.slot_s, self.clock, self.frames = delay, slot_s, clock, frames
        self.slot, self.in_flight, self.rng = 0, deque(), np.random.default_rng(1)

    def play(self, success, slots, reports_db=None, feedback=True):
        """Play slots with success[link, arm], reporting reports_db[link] in every 20th."""
        decisions = []
        for _ in range(slots):
            decisions.append(self._step(reports_db if self.slot % 20 == 0 else None))
            arms = decisions[-1].arm
            if feedback:
                acked = self.rng.random(len(arms)) < success[self.links, arms]
                self.in_flight.append((self.slot, arms, acked))
            self.slot += 1
        arms, flags, fallbacks = (
            np.array([getattr(each, name) for each in decisions])
            for name in ("arm", "flags", "fallback")
        )
        chances = success[self.links, arms]
        best = np.maximum((self.rates * success).max(axis=1), 1e-9)
        return Stretch(arms, chances, self.rates[arms] * chances / best, flags, fallbacks)

    def _step(self, reports_db):
        outcomes = None
        if self.in_flight and self.in_flight[0][0] <= self.slot - self.delay:
            slot, arms, acked = self.in_flight.popleft()
            outcomes = Outcomes(
                self.links,
                arms,
                acked * self.frames,
                ~acked * self.frames,
                time_s=slot * self.slot_s if self.clock == "timed" else None,
                kind=Kind.AGGREGATE if self.frames > 1 else None,
            )
        return self.pilot.step(
            "test",
            self.links,
            outcomes=outcomes,
            measurements=None if reports_db is None else Measurements(self.links, reports_db),
            time_s={"still": 0.0, "none": None}.get(self.clock, self.slot * self.slot_s),
        )

    def detail(self, link):
        return self.pilot.get_link("test", int(link))
