"""One step on one table: screen the rows, create new links, learn, decide."""

from typing import NamedTuple

import numpy as np

from linkpilot.api.columns import Ids, Ints
from linkpilot.api.errors import InvalidError
from linkpilot.api.request import Step
from linkpilot.api.rows import Decisions, Measurements, Outcomes, Rejection
from linkpilot.policies.interface import CHOICE, MEASUREMENT, OUTCOME, Records
from linkpilot.service import ledger
from linkpilot.service.clock import Time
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
    table: Table, step: Step, time: Time, all_or_nothing: bool = False, is_new: bool = True
) -> Decisions:
    """Nothing can fail once links are created, and nothing changes before that.

    A step that is not new continues the schedules of the one before.
    """
    if table.before_change:
        table.before_change(table.look_up(links_named(step))[0])
    outcomes = measurements = None
    slots, absent = table.look_up(step.links, time)
    if step.outcomes is not None:
        outcomes = _screen_outcomes(table, step.outcomes, time)
        absent += outcomes.absent
    if step.measurements is not None:
        measurements = _screen_measurements(table, step.measurements, time)
        absent += measurements.absent
    if all_or_nothing:
        for screened in filter(None, (outcomes, measurements)):
            if (worst := screened.verdicts.max()) >= FIRST_REJECTION:
                raise InvalidError(table.setup.reason(Verdict(worst)))
    if absent:
        feedback = [each for each in (outcomes, measurements) if each is not None]
        slots = _create_absent(table, step.links, slots, feedback, time)
    if len(step.reset):
        known, _ = table.look_up(step.reset, time)
        table.reset(known[known != ABSENT], time)

    policy, totals = table.setup.policy, table.tally.totals
    rejected: tuple[Rejection, ...] = ()
    if outcomes is not None:
        rows = outcomes.accepted
        policy.observe(table.state, table.blocked, rows, time.now_s)
        rates, window = table.setup.arm_rates, table.setup.recent_window
        ledger.record_outcomes(
            table.ledger, totals, rows, rates, window, time.now_s, time.clocks, time.dated_by
        )
        if len(rows) < len(outcomes.links):
            rejected += _account_for_unused(table, outcomes.verdicts, "outcomes")
    if measurements is not None:
        rows = measurements.accepted
        policy.measure(table.state, rows, time.now_s)
        ledger.record_measurements(table.ledger, totals, rows, time.clocks, time.dated_by)
        if len(rows) < len(measurements.links):
            rejected += _account_for_unused(table, measurements.verdicts, "measurements")
    return _decide(table, slots, step, time, rejected, is_new)


def links_named(step: Step) -> Ids:
    feedback = [rows.link for rows in (step.outcomes, step.measurements) if rows is not None]
    return np.concatenate([step.links, *feedback])


def _screen_outcomes(table: Table, given: Outcomes, time: Time) -> _Screened:
    slots, absent = table.look_up(given.link, time)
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
        time.now_s,
        time.offset_s,
        accepted,
        verdicts,
    )
    return _Screened(given.link, accepted[:count], verdicts, absent)


def _screen_measurements(table: Table, given: Measurements, time: Time) -> _Screened:
    slots, absent = table.look_up(given.link, time)
    accepted, verdicts = np.empty(len(slots), MEASUREMENT), np.empty(len(slots), np.uint8)
    count = screen_measurements(
        table.setup.rules,
        table.setup.cqi_bounds_db,
        slots,
        given.snr_db,
        given.cqi,
        given.beam,
        given.time_s,
        time.now_s,
        time.offset_s,
        accepted,
        verdicts,
    )
    return _Screened(given.link, accepted[:count], verdicts, absent)


def _create_absent(
    table: Table, links: Ids, slots: Ints, feedback: list[_Screened], time: Time
) -> Ints:
    """Create links that need a decision or have good feedback. Returns the slots of `links`."""
    wanted = [(links, slots)]
    for each in feedback:
        wanted.append((each.links[each.verdicts == Verdict.ACCEPTED], each.accepted["slot"]))
    absent = np.concatenate([ids[found == ABSENT] for ids, found in wanted])
    _, first_rows = np.unique(absent, return_index=True)
    # In the caller's order, so that its later steps walk memory forwards.
    table.create(absent[np.sort(first_rows)], time)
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
    table: Table, slots: Ints, step: Step, time: Time, rejected: tuple[Rejection, ...], is_new: bool
) -> Decisions:
    rows = len(slots)
    arms = np.empty((rows, step.schedule), np.int64)
    fallback, flags = np.empty(rows, np.int64), np.empty(rows, np.uint8)
    if rows:
        choices = np.zeros(rows, CHOICE)
        choices["slot"] = slots
        tally = table.tally
        table.setup.policy.choose(table.state, table.blocked, choices, arms, step.hold, time.now_s)
        ledger.record_decisions(
            table.ledger,
            tally.totals,
            tally.arm_choices,
            choices,
            arms,
            fallback,
            flags,
            time.now_s,
            time.clocks,
            time.dated_by,
            is_new,
        )
    return Decisions(arms, fallback, flags, rejected)
