"""What the bridges share: feedback that waits for the next step, and their account of a run."""

from collections.abc import Callable
from dataclasses import dataclass, field

from linkpilot.api import Decisions, Kind, Measurements, Outcomes, Pilot

Notify = Callable[[str], None]
"""Takes a line for the operator."""

DEADLINE_S = 0.25
"""A server that takes longer is lost, and the radio gets its own rate control back."""


@dataclass
class Batch:
    """The arguments of one step, gathered row by row."""

    time_s: float = 0.0
    links: dict[int, None] = field(default_factory=dict)  # an ordered set
    resets: list[int] = field(default_factory=list)
    # (link, arm, acks, nacks, kind, time_s)
    outcomes: list[tuple[int, int, int, int, Kind, float]] = field(default_factory=list)
    cqis: list[tuple[int, int, float]] = field(default_factory=list)  # (link, cqi, time_s)

    def send(self, pilot: Pilot, profile: str, cell: str) -> Decisions:
        outcomes = measurements = None
        if self.outcomes:
            link, arm, acks, nacks, kind, time_s = zip(*self.outcomes, strict=True)
            outcomes = Outcomes(link, arm, acks, nacks, kind=kind, time_s=time_s)
        if self.cqis:
            link, cqi, time_s = zip(*self.cqis, strict=True)
            measurements = Measurements(link, cqi=cqi, time_s=time_s)
        return pilot.step(
            profile,
            list(self.links),
            outcomes=outcomes,
            measurements=measurements,
            reset=self.resets or None,
            time_s=self.time_s,
            cell=cell,
        )


@dataclass
class Account:
    """What a bridge has seen. Each field is a count."""

    reports: int = 0
    lost_reports: int = 0
    malformed_reports: int = 0
    acks: int = 0
    nacks: int = 0
    retransmissions: int = 0  # with soft combining, so they do not train
    unattributed: int = 0  # outcomes left out because their rate is not known
    # Transmissions, by how the advice at the time compared with the rate that the radio used.
    advised_faster: int = 0
    advised_same: int = 0
    advised_slower: int = 0
    missed_steps: int = 0
    capped: int = 0  # transmissions whose advice the radio may not allow; they are not compared
    hand_backs: int = 0  # for want of outcomes to learn from

    def compare(self, advised: float, used: float) -> None:
        self.advised_faster += advised > used
        self.advised_same += advised == used
        self.advised_slower += advised < used


class ServerWatch:
    """Tells the operator once when the server goes, and once when it is back."""

    def __init__(self, account: Account, notify: Notify) -> None:
        self._account, self._notify = account, notify
        self._lost = False

    def missed(self, error: Exception) -> None:
        self._account.missed_steps += 1
        if not self._lost:
            self._notify(f"the radio chooses its own rates until the server is back: {error}")
        self._lost = True

    def answered(self) -> None:
        if self._lost:
            self._notify("the server is back")
        self._lost = False
