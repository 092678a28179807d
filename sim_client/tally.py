"""Scores summed by link and by time, in memory that does not grow with the run."""

import math
from collections import defaultdict

import numpy as np

from linkpilot.api.columns import Floats
from linkpilot.sim_client.deliveries import Deliveries
from linkpilot.sim_client.loop import Window
from linkpilot.sim_client.scenario import Scenario

VALUE = "value"  # the quantity that is the objective of the run so far
_BINS = 400
_OF_ONE_LINK = ("snr_db", "rate")  # a mean over links would hide how they move


class Tally:
    def __init__(self, scenario: Scenario) -> None:
        self._bin_slots = math.ceil((scenario.slots or 2**62) / _BINS)
        self._bin_s = self._bin_slots * scenario.slot_s
        self._first_link = np.arange(scenario.links) == 0
        self._first_link |= scenario.links_are_segments
        self._slots_by_link = np.zeros(scenario.links)
        self._by_link: dict[str, dict[str, Floats]] = defaultdict(dict)
        self._by_bin: dict[str, dict[str, Floats]] = defaultdict(dict)  # sums, then counts
        objective = None if scenario.is_latency else scenario.conditions.objective
        self.deliveries = Deliveries(scenario, objective) if objective else None

    def add(self, window: Window) -> None:
        """Episodes are scored whole, since a CVaR needs a large sample."""
        if not window.ends_episode:
            return
        slots, frame = slice(window.slots.stop), window.episode.frame
        counted, bins = frame.counted[slots], (frame.position[slots] // self._bin_slots).ravel()
        self._slots_by_link += counted.sum(axis=0)
        if self.deliveries:
            self.deliveries.add(window, slots)
        for name, score in window.scores(slots):
            by_link, by_bin = self._by_link[name], self._by_bin[name]
            for quantity, values in score.items():
                by_link[quantity] = by_link.get(quantity, 0) + values.sum(axis=0, where=counted)
                shown = counted & self._first_link if quantity in _OF_ONE_LINK else counted
                sums = [np.bincount(bins, each.ravel(), _BINS) for each in (values * shown, shown)]
                by_bin[quantity] = by_bin.get(quantity, 0) + np.array(sums, np.float64)

    def transmissions(self, links: slice = slice(None)) -> int:
        """Of each contender."""
        return int(self._slots_by_link[links].sum())

    def means(self, name: str, links: slice = slice(None)) -> dict[str, float]:
        return {
            quantity: float(sums[links].sum() / self.transmissions(links))
            for quantity, sums in self._by_link[name].items()
            if quantity not in _OF_ONE_LINK
        }

    def has(self, name: str, quantity: str) -> bool:
        return bool(self.deliveries) if quantity == VALUE else quantity in self._by_bin[name]

    def series(self, name: str, quantity: str) -> tuple[Floats, Floats, Floats]:
        """For each stretch of the run that was played: when it ends, its sum and its count."""
        if quantity == VALUE and self.deliveries:
            time_s, values = self.deliveries.series(name)
            return time_s, values, np.ones(len(values))
        sums, counts = self._by_bin[name][quantity]
        played = np.flatnonzero(counts)
        return np.multiply(played + 1, self._bin_s), sums[played], counts[played]
