"""One step on one table: screen the rows, create new links, learn, decide."""

from typing import NamedTuple

import numpy as np

from linkpilot.api.columns import Ids, Ints
from linkpilot.api.errors import InvalidError
from linkpilot.api.request import Step
from linkpilot.api.rows import Decisions, Measurements, Outcomes, Rejection
from linkpilot.policies.interface import CHOICE, MEASUREMENT, OUTCOME, Records
from linkpilot.service import ledger
from linkpilot.service.clock import Clock
from linkpilot.service.link_index import ABSENT
from linkpilot.service.screening import (
    FIRST_REJECTION,
    Verdict,
    Verdicts,
    screen_measurements,
    screen_outcomes,
)
from linkpilot.service.table import Table


class _Screened(NamedTuple):
    links: Ids
    accepted: Records
    verdicts: Verdicts
    absent: int  # links that are not in the table, accepted or not


def run_step(
    table: Table, step: Step, clock: Clock, expired_before_s: float, all_or_nothing: bool
) -> Decisions:
    """Nothing can fail once links are created, and nothing changes before that."""
    outcomes = measurements = None
    slots, absent = table.look_up(step.links, expired_before_s)
    if step.outcomes is not None:
        outcomes = _screen_outcomes(table, step.outcomes, clock, expired_before_s)
        absent += outcomes.absent
    if step.measurements is not None:
        measurements = _screen_measurements(table, step.measurements, clock, expired_before_s)
        absent += measurements.absent
    if all_or_nothing:
        for screened in filter(None, (outcomes, measurements)):
            if (worst := screened.verdicts.max()) >= FIRST_REJECTION:
                raise InvalidError(table.setup.reason(Verdict(worst)))
    if absent:
        feedback = [each for each in (outcomes, measurements) if each is not None]
        slots = _create_absent(table, step.links, slots, feedback, clock)
    if len(step.reset):
        known, _ = table.look_up(step.reset, expired_before_s)
        table.reset(known[known != ABSENT], clock)

    policy, totals = table.setup.policy, table.tally.totals
    rejected: tuple[Rejection, ...] = ()
    if outcomes is not None:
        rows = outcomes.accepted
        policy.observe(table.state, table.blocked, rows, clock.now_s)
        rates, window = table.setup.arm_rates, table.setup.recent_window
        ledger.record_outcomes(
            table.ledger, totals, rows, rates, window, clock.now_s, clock.active_s
        )
        if len(rows) < len(outcomes.links):
            rejected += _account_for_unused(table, outcomes.verdicts, "outcomes")
    if measurements is not None:
        rows = measurements.accepted
        policy.measure(table.state, rows, clock.now_s)
        ledger.record_measurements(table.ledger, totals, rows, clock.active_s)
        if len(rows) < len(measurements.links):
            rejected += _account_for_unused(table, measurements.verdicts, "measurements")
    return _decide(table, slots, step, clock, rejected)


def _screen_outcomes(
    table: Table, given: Outcomes, clock: Clock, expired_before_s: float
) -> _Screened:
    slots, absent = table.look_up(given.link, expired_before_s)
    accepted, verdicts = np.empty(len(slots), OUTCOME), np.empty(len(slots), np.uint8)
    count = screen_outcomes(
        table.setup.rules,
        slots,
        given.arm,
        given.acks,
        given.nacks,
        given.loss,
        given.time_s,
        given.kind,
        clock.now_s,
        clock.offset_s or 0.0,
        accepted,
        verdicts,
    )
    return _Screened(given.link, accepted[:count], verdicts, absent)


def _screen_measurements(
    table: Table, given: Measurements, clock: Clock, expired_before_s: float
) -> _Screened:
    slots, absent = table.look_up(given.link, expired_before_s)
    accepted, verdicts = np.empty(len(slots), MEASUREMENT), np.empty(len(slots), np.uint8)
    count = screen_measurements(
        table.setup.rules,
        table.setup.cqi_bounds_db,
        slots,
        given.snr_db,
        given.cqi,
        given.beam,
        given.time_s,
        clock.now_s,
        clock.offset_s or 0.0,
        accepted,
        verdicts,
    )
    return _Screened(given.link, accepted[:count], verdicts, absent)


def _create_absent(
    table: Table, links: Ids, slots: Ints, feedback: list[_Screened], clock: Clock
) -> Ints:
    """Create links that need a decision or have good feedback. Returns the slots of `links`."""
    wanted = [(links, slots)]
    for each in feedback:
        wanted.append((each.links[each.verdicts == Verdict.ACCEPTED], each.accepted["slot"]))
    absent = np.concatenate([ids[found == ABSENT] for ids, found in wanted])
    _, first_rows = np.unique(absent, return_index=True)
    # In the caller's order, so that its later steps walk memory forwards.
    table.create(absent[np.sort(first_rows)], clock)
    for ids, found in wanted:
        found[:] = table.look_up(ids)[0]
    return slots


def _account_for_unused(table: Table, verdicts: Verdicts, name: str) -> tuple[Rejection, ...]:
    counts = np.bincount(verdicts, minlength=len(Verdict))
    table.tally.verdicts += counts
    reasons = {
        verdict: table.setup.reason(Verdict(verdict))
        for verdict in range(FIRST_REJECTION, len(Verdict))
        if counts[verdict]
    }
    rows = np.flatnonzero(verdicts >= FIRST_REJECTION)
    return tuple(
        Rejection(row, reasons[verdict], name)
        for row, verdict in zip(rows.tolist(), verdicts[rows].tolist(), strict=True)
    )


def _decide(
    table: Table, slots: Ints, step: Step, clock: Clock, rejected: tuple[Rejection, ...]
) -> Decisions:
    rows = len(slots)
    arms = np.empty((rows, step.schedule), np.int64)
    fallback, flags = np.empty(rows, np.int64), np.empty(rows, np.uint8)
    if rows:
        choices = np.zeros(rows, CHOICE)
        choices["slot"] = slots
        tally = table.tally
        table.setup.policy.choose(table.state, table.blocked, choices, arms, step.hold, clock.now_s)
        ledger.record_decisions(
            table.ledger,
            tally.totals,
            tally.arm_choices,
            choices,
            arms,
            fallback,
            flags,
            clock.active_s,
        )
    return Decisions(arms, fallback, flags, rejected)
