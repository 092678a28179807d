"""What the closed loop needs of any episode."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linkpilot.api.columns import Floats, Ints

Score = dict[str, Floats]
"""Named quantities as [slot, link], each of which is reported as its mean."""


@dataclass(frozen=True)
class Frame:
    """Where an episode lies in its run."""

    position: Ints  # [slot, link]: the slot's number in the run
    counted: NDArray[np.bool_]  # [slot, link]: false for warm-up and padding
    continues: bool  # the links are those of the episode before, not new ones
    links_are_segments: bool = False  # parts of one link's time line


class Episode(ABC):
    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.slots, self.links = frame.position.shape
        self._link = np.arange(self.links)

    @abstractmethod
    def results(self, slot: int, arms: Ints) -> NDArray[Any]:
        """For each link, whether its arm was acknowledged, or else the latency that it met."""

    def reports_db(self, slot: int) -> Floats | None:
        """What the receivers report in this slot, as [link, beam]; NaN for a beam not heard."""
        return None

    @abstractmethod
    def score(self, slots: slice, arms: Ints) -> Score:
        """What arms[slot, link] were worth in these slots."""

    @abstractmethod
    def oracle_score(self, slots: slice) -> Score: ...


def pick(table: Floats, choice: Ints) -> Floats:
    """table[slot, link, choice[slot, link]]."""
    return np.asarray(np.take_along_axis(table, choice[..., None], axis=2)[..., 0])
