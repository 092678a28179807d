"""How one link's time line is cut into segments that are played side by side."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from linkpilot.sim_client.episodes.base import Frame
from linkpilot.sim_client.notes import duration_text
from linkpilot.sim_client.scenario import link_slots_that_fit

_WARM_UP_SLOTS = 1_000
_SHORTEST_SLOTS, _LONGEST_SLOTS = 2_000, 4_000
_UNCUT_SLOTS = 8_000  # so short a line is played whole
_LONGEST_WHOLE_SLOTS = 200_000  # in an episode; the oracle weighs every arm in each of them


@dataclass(frozen=True)
class Segments:
    """Segment n scores `length` slots after a warm-up. The first scores its warm-up too."""

    slots: int
    links: int
    rounds: int  # of `links` segments each
    length: int
    warm_up: int

    @classmethod
    def plan(cls, slots: int, values_per_slot: int, one_link: bool = False) -> "Segments":
        most_links = link_slots_that_fit(values_per_slot) // (_LONGEST_SLOTS + _WARM_UP_SLOTS)
        if one_link or slots <= _UNCUT_SLOTS or most_links < 2:
            rounds = math.ceil(
                slots / min(link_slots_that_fit(values_per_slot), _LONGEST_WHOLE_SLOTS)
            )
            return cls(slots, 1, rounds, math.ceil(slots / rounds), 0)
        rest = slots - _WARM_UP_SLOTS
        rounds = math.ceil(rest / (most_links * _LONGEST_SLOTS))
        links = min(rest // (rounds * _SHORTEST_SLOTS), most_links)
        return cls(slots, links, rounds, math.ceil(rest / (rounds * links)), _WARM_UP_SLOTS)

    @property
    def steps(self) -> int:
        return self.rounds * (self.warm_up + self.length)

    def frames(self) -> Iterator[Frame]:
        slot = np.arange(self.warm_up + self.length)[:, None]
        for segment in np.arange(self.rounds * self.links).reshape(self.rounds, self.links):
            position = segment * self.length + slot
            counted = ((slot >= self.warm_up) | (segment == 0)) & (position < self.slots)
            continues = not self.warm_up and bool(segment[0])
            yield Frame(
                np.minimum(position, self.slots - 1), counted, continues, links_are_segments=True
            )

    def notes(self, slot_s: float | None) -> list[str]:
        def span(slots: int) -> str:
            return f"{slots:,} rows" if slot_s is None else duration_text(slots * slot_s)

        if not self.warm_up:
            return []
        return [
            f"For speed, {self.rounds * self.links:,} segments of {span(self.length)} ran side by"
            f" side. Each but the first warmed up, unscored, on the {span(self.warm_up)} before"
            " it. --one-link plays the log whole."
        ]
