"""A client's streams, each lent to one step at a time."""

import secrets
import threading
from dataclasses import dataclass

from linkpilot.api.client.transport import Reply, Stream
from linkpilot.api.errors import UnavailableError
from linkpilot.api.limits import check_name
from linkpilot.api.request import Step
from linkpilot.api.step_codec import encode_step

_MOST_IDLE_LANES = 256


@dataclass(slots=True)
class Unanswered:
    """A step that was sent, and the health checks that follow it if it stays unanswered."""

    reply: Reply
    profile: str
    check_at_s: float
    health: Reply | None = None

    def is_overtaken(self) -> bool:
        outcome = self.health and self.health.outcome
        return outcome is not None and not isinstance(outcome, UnavailableError)


class Lane:
    """A stream to one cell.

    Each lane is a retry source of its own, so its sequence numbers reach the server in order.
    """

    def __init__(self, cell: str) -> None:
        self.cell = cell
        self.source = secrets.token_urlsafe(12)
        self.sequence = 0
        self.stream: Stream | None = None
        self.unanswered: Unanswered | None = None

    def encode(self, step: Step, ask_safest: bool) -> bytes:
        self.sequence += 1
        key = (step.source, step.sequence) if step.source else (self.source, self.sequence)
        return encode_step(step, *key, self.sequence, ask_safest)

    def hang_up(self) -> None:
        stream, self.stream, self.unanswered = self.stream, None, None
        if stream is not None:
            stream.cancel()


class Lanes:
    """Only idle lanes are held here, so one that an interrupt loses takes its stream with it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # a signal handler may step
        self._idle: dict[str, list[Lane]] = {}  # the least recently used cell first

    def take(self, cell: str) -> Lane:
        with self._lock:
            if idle := self._idle.get(cell):
                return idle.pop()
            check_name("cell", cell)
            while sum(map(len, self._idle.values())) >= _MOST_IDLE_LANES:
                for stale in self._idle.pop(next(iter(self._idle))):
                    stale.hang_up()
        return Lane(cell)

    def give_back(self, lane: Lane) -> None:
        with self._lock:
            idle = self._idle[lane.cell] = self._idle.pop(lane.cell, [])
            idle.append(lane)
