"""Whoever picks arms in the closed loop."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from linkpilot.api.columns import Floats, Ints


class Feedback(NamedTuple):
    """One slot's news, one feedback delay after it was sent."""

    sent_s: float
    arms: Ints
    results: NDArray[Any]  # [link]: acknowledged or not, or else the latency
    heard: NDArray[np.bool_]  # [link]: false where the result was lost on its way back
    reports_db: Floats | None  # [link, beam]


class Chooser(Protocol):
    def restart(self) -> None:
        """Forget everything: the links are new ones. Called before the first step, too."""

    def step(self, feedback: Feedback | None, time_s: float) -> Ints:
        """Learn, and return a new array of each link's arm for this slot."""


@dataclass(frozen=True)
class Contender:
    name: str  # in JSON and metrics
    label: str  # for people
    chooser: Chooser
