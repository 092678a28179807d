"""Each link's transmissions by rate, from which a run is scored by its objective."""

import math
from collections import defaultdict

import numpy as np

from linkpilot.api.columns import Floats
from linkpilot.api.expansion import expand
from linkpilot.sim_client.episodes.rates import RateEpisode
from linkpilot.sim_client.loop import ORACLE, Window
from linkpilot.sim_client.objective import Objective
from linkpilot.sim_client.oracle import sum_by_context
from linkpilot.sim_client.scenario import Scenario
from linkpilot.sim_client.scoring import sent_and_acks, value_of

_BINS = 40  # of time; each takes a distribution for every link


class Deliveries:
    """Segments of one link are pooled, since an objective is not a mean over them."""

    def __init__(self, scenario: Scenario, objective: Objective) -> None:
        self._objective, self._rates = objective, np.array(expand(scenario.arms).rates)
        self._bin_slots = math.ceil((scenario.slots or 2**62) / _BINS)
        self._bin_s = self._bin_slots * scenario.slot_s
        self._rows = np.arange(scenario.links) * (not scenario.links_are_segments)
        shape = (self._rows[-1] + 1, 2, _BINS, len(self._rates))
        # By contender: [link, (sent, acks), time, rate].
        self._sums: dict[str, Floats] = defaultdict(lambda: np.zeros(shape))

    def add(self, window: Window, slots: slice) -> None:
        episode, rate_count = window.episode, len(self._rates)
        assert isinstance(episode, RateEpisode)
        counted, bins = (
            episode.frame.counted[slots],
            episode.frame.position[slots] // self._bin_slots,
        )
        for name, played in window.arms.items():
            arms = played[slots].astype(np.int64)
            chance, places = episode.chance(slots, arms), bins * rate_count + arms % rate_count
            for link, row in enumerate(self._rows):
                own = counted[:, link], link
                sums = sent_and_acks(places[own], chance[own], _BINS * rate_count)
                self._sums[name][row] += sums.reshape(2, _BINS, rate_count)
        for link, row in enumerate(self._rows):
            kept = counted[:, link]
            for sums, added in zip(self._sums[ORACLE][row], episode.oracle_play(link), strict=True):
                sum_by_context(bins[kept, link], added[slots][kept], sums)

    def value(self, name: str, links: slice = slice(None)) -> float:
        """The mean over links of each one's objective."""
        return self._mean_value(self._sums[name][np.unique(self._rows[links])].sum(axis=2))

    def series(self, name: str) -> tuple[Floats, Floats]:
        """When each stretch of the run that was played ends, and the value up to then."""
        played = np.flatnonzero(self._sums[name][0, 0].sum(axis=1))
        so_far = self._sums[name].cumsum(axis=2)
        values = [self._mean_value(so_far[:, :, each]) for each in played]
        return np.multiply(played + 1, self._bin_s), np.array(values)

    def _mean_value(self, by_link: Floats) -> float:
        return float(np.mean([value_of(self._objective, self._rates, *each) for each in by_link]))
