"""Cuts a costly step into parts of a few milliseconds, between which others can be served."""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from linkpilot.api.columns import NO_IDS
from linkpilot.api.request import Step
from linkpilot.api.rows import Decisions, Measurements, Outcomes, Rejection
from linkpilot.policies.interface import Policy

Rows = TypeVar("Rows", Outcomes, Measurements)

# Costs are in ns, as measured on the slowest policy. They need only be right within a few times.
_WHOLE_NS, _PART_NS = 15e6, 4e6
_ROW_NS, _ROW_NS_PER_ARM = 600.0, 0.6
_DECISION_NS, _DECISION_NS_PER_ARM = 1_500.0, 15.0
_OTHER_OBJECTIVES = 4  # times goodput, on the tracker
_NEW_LINK_NS_PER_BYTE = 0.5


class Costs(NamedTuple):
    row_ns: float
    decision_ns: float
    further_arm_ns: float  # of a schedule
    new_link_ns: float
    splits_schedules: bool

    @classmethod
    def of(cls, policy: Policy[Any]) -> "Costs":
        problem, scans = policy.problem, policy.scans_every_arm
        scanned_arms = problem.arm_count if scans else problem.beams + len(problem.rates)
        scan_ns = _DECISION_NS_PER_ARM * scanned_arms
        planned_ns = _DECISION_NS * (1 if problem.objective == "goodput" else _OTHER_OBJECTIVES)
        return cls(
            _ROW_NS + _ROW_NS_PER_ARM * problem.arm_count,
            scan_ns + (_DECISION_NS if scans else planned_ns),
            scan_ns if scans else planned_ns,
            _NEW_LINK_NS_PER_BYTE * sum(array.nbytes for array in policy.new_state(1)),
            not policy.plans_schedules,
        )

    def schedule_ns(self, schedule: int) -> float:
        return self.decision_ns + self.further_arm_ns * (schedule - 1)

    def are_high(self, step: Step, new_links: int | None = None) -> bool:
        """Unless told otherwise, every row is taken to make a link."""
        rows, links = len(step.outcomes or ()) + len(step.measurements or ()), len(step.links)
        made = len(step.reset) + (rows + links if new_links is None else new_links)
        deciding_ns = links * self.schedule_ns(step.schedule)
        return rows * self.row_ns + deciding_ns + made * self.new_link_ns > _WHOLE_NS


class Part(NamedTuple):
    step: Step
    first_row: int
    first_turn: int = 0  # of the schedules


class Slices:
    """The parts of one step, in order, and its reply as they fill it in."""

    def __init__(self, step: Step, costs: Costs, makes_links: bool) -> None:
        self._step, self._costs = step, costs
        self._new_link_ns = costs.new_link_ns * makes_links
        self._empty = step._replace(links=NO_IDS, outcomes=None, measurements=None, reset=NO_IDS)
        links = len(step.links)
        self.decisions = Decisions(
            np.empty((links, step.schedule), np.int64),
            np.empty(links, np.int64),
            np.zeros(links, np.uint8),
        )

    def feedback(self) -> Iterator[Part]:
        step, costs = self._step, self._costs
        for rows in _ranges(len(step.reset), costs.decision_ns + costs.new_link_ns):
            yield Part(self._empty._replace(reset=step.reset[rows]), rows.start)
        for name in ("outcomes", "measurements"):
            given = getattr(step, name)
            for rows in _ranges(len(given or ()), costs.row_ns + self._new_link_ns):
                yield Part(self._empty._replace(**{name: _some(given, rows)}), rows.start)

    def deciding(self) -> Iterator[Part]:
        step, costs = self._step, self._costs
        turn_ns = costs.further_arm_ns if costs.splits_schedules else 1.0
        for rows in _ranges(len(step.links), costs.schedule_ns(step.schedule) + self._new_link_ns):
            for turns in _ranges(step.schedule, turn_ns):
                part = self._empty._replace(
                    links=step.links[rows], schedule=turns.stop - turns.start
                )
                yield Part(part, rows.start, turns.start)

    def take(self, part: Part, reply: Decisions) -> None:
        whole, rows = self.decisions, slice(part.first_row, part.first_row + len(reply))
        whole.schedule[rows, part.first_turn : part.first_turn + part.step.schedule] = (
            reply.schedule
        )
        whole.fallback[rows] = reply.fallback
        whole.flags[rows] |= reply.flags
        whole.rejected += tuple(
            Rejection(part.first_row + row, reason, table) for row, reason, table in reply.rejected
        )


def _ranges(count: int, each_ns: float) -> Iterator[slice]:
    size = max(1, int(_PART_NS / each_ns))
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def _some(given: Rows, rows: slice) -> Rows:
    columns = {name: getattr(given, name) for name in given.__slots__}
    return type(given)(**{name: each[rows] for name, each in columns.items() if len(each)})
