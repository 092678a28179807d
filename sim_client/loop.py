"""The closed loop: contenders choose, the episode answers, and the answer arrives late or never."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from linkpilot.api.columns import Ints
from linkpilot.sim_client.contenders import Chooser, Contender, Feedback
from linkpilot.sim_client.episodes.base import Episode, Score
from linkpilot.sim_client.scenario import Scenario

ORACLE = "oracle"
_WINDOW_SLOTS = 200
_MAX_LAG_S = 1.0


@dataclass(frozen=True)
class Window:
    """Slots that have just been played."""

    episode: Episode
    slots: slice
    arms: dict[str, NDArray[np.int16]]  # by contender: [slot, link] for the whole episode
    ends_episode: bool  # or the run

    def scores(self, slots: slice) -> Iterator[tuple[str, Score]]:
        for name, arms in self.arms.items():
            yield name, self.episode.score(slots, arms[slots].astype(np.int64))
        yield ORACLE, self.episode.oracle_score(slots)


def play(
    scenario: Scenario,
    contenders: Sequence[Contender],
    *,
    wait: Callable[[float], None] | None = None,
    stop: threading.Event | None = None,
) -> Iterator[Window]:
    """Play slot by slot, and yield every so often. `wait` is given each slot's time first."""
    conditions = scenario.conditions
    delay_slots = conditions.rules(scenario.slot_s).delay_slots
    seats = {each.name: _Seat(each.chooser, delay_slots) for each in contenders}
    rng = np.random.default_rng([conditions.seed, 1])
    played = 0
    for episode in scenario.episodes:
        if not episode.frame.continues:
            for seat in seats.values():
                seat.restart()
        arms = {name: np.empty((episode.slots, episode.links), np.int16) for name in seats}
        for start in range(0, episode.slots, _WINDOW_SLOTS):
            end = min(start + _WINDOW_SLOTS, episode.slots)
            heard = rng.random((end - start, episode.links)) >= conditions.feedback_loss
            for slot in range(start, end):
                time_s = played * scenario.slot_s
                if wait:
                    wait(time_s)
                for name, seat in seats.items():
                    arms[name][slot] = seat.transmit(episode, slot, time_s, heard[slot - start])
                played += 1
                if stop and stop.is_set():
                    yield Window(episode, slice(start, slot + 1), arms, True)
                    return
            yield Window(episode, slice(start, end), arms, end == episode.slots)


class _Seat:
    """A chooser, and the feedback that is on its way to it."""

    def __init__(self, chooser: Chooser, delay_slots: int) -> None:
        self._chooser, self._delay_slots = chooser, delay_slots

    def restart(self) -> None:
        self._chooser.restart()
        self._on_its_way: deque[Feedback | None] = deque([None] * self._delay_slots)

    def transmit(
        self, episode: Episode, slot: int, time_s: float, heard: NDArray[np.bool_]
    ) -> Ints:
        arms = self._chooser.step(self._on_its_way.popleft(), time_s)
        results = episode.results(slot, arms)
        self._on_its_way.append(Feedback(time_s, arms, results, heard, episode.reports_db(slot)))
        return arms


class RealTime:
    """A `wait` that holds simulated time to the wall clock, and does not race after a stall."""

    def __init__(self, stop: threading.Event) -> None:
        self._stop = stop
        self._start_s: float | None = None

    def __call__(self, time_s: float) -> None:
        now_s = time.monotonic()
        if self._start_s is None or now_s - self._start_s - time_s > _MAX_LAG_S:
            self._start_s = now_s - time_s
        # Sleeping for less than a few milliseconds at a time costs more than the slots do.
        if (early_s := self._start_s + time_s - now_s) > 0.005:
            self._stop.wait(early_s)
