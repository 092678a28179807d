"""A link's sense of time, whatever the caller's clock and habits.

A round is one visit by the caller with feedback. The link learns how long rounds last, how many
transmissions they hold, and, where outcomes carry no time, how late they are.
"""

import math

import numpy as np

from linkpilot.policies.jit import inlined
from linkpilot.policies.tracker.lanes import Row

CLOCK_FIELDS = [
    ("skew_s", np.float64),  # the link's time is the cell's plus this
    ("bank_s", np.float64),  # the moment that the bank describes
    ("round_at_s", np.float64),
    ("marker_at_s", np.float64),
    ("advised_lately", np.uint32),  # a bit per arm, modulo 32
    ("advised_earlier", np.uint32),
    ("round_s", np.float32),
    ("sent_per_round", np.float32),
    ("advised_per_round", np.float32),
    ("sent_in_round", np.float32),
    ("advised_in_round", np.float32),
    ("delay_s", np.float32),  # from advice to its first outcome
    ("overridden", np.float32),  # the recent share of outcomes on arms that were not advised
    ("marker", np.int16),  # an advised arm whose first outcome will show the delay
    ("rounds", np.int8),  # stops at _ROUNDS_REMEMBERED
    ("untimed", np.bool_),
]

# A clock that stands still, or a simulator that outruns the wall clock, still ages its links.
_NOMINAL_SLOT_S = 0.0005
_SHORTEST_SLOT_S = 0.0004
# Frames further apart count as this far apart. The filters then span links from still to wholly
# new at each frame, and a link's own steadiness chooses among them, whatever its frames' spacing.
_LONGEST_SLOT_S, _SPARSE_SLOT_S = 0.1, 0.06
_ROUNDS_REMEMBERED = 16
_LONGEST_ROUND = 4.0  # times the usual one: anything longer is a pause in traffic
_MARKER_PATIENCE_S = 0.02
_LATEST_REPORT_S = 0.005
_DELAY_GAIN = 0.25
_OVERRIDE_GAIN = 0.05
_PATIENCE = 256  # decisions
_NO_MARKER = -1
_BARELY_HELD, _LONG_HOLD = 1.01, 200.0


@inlined
def start_clock(link: Row, now_s: float) -> None:
    link.bank_s = link.round_at_s = link.marker_at_s = now_s
    link.round_s = _NOMINAL_SLOT_S
    link.sent_per_round = link.advised_per_round = 1
    link.marker = _NO_MARKER


@inlined
def keep_pace(link: Row, now_s: float) -> None:
    """Call this before anything else is told the time."""
    if slot_s(link) > _SPARSE_SLOT_S:
        latest_s = max(link.round_at_s, link.bank_s) + _LONGEST_SLOT_S
        link.skew_s = min(link.skew_s, latest_s - now_s)


@inlined
def _paced_s(link: Row, time_s: float, now_s: float) -> float:
    """What is late by a frame stays so, when frames are brought closer."""
    return max(time_s, now_s - _LONGEST_SLOT_S) if slot_s(link) > _SPARSE_SLOT_S else time_s


@inlined
def time_of_outcome(link: Row, arm: int, count: float, time_s: float, now_s: float) -> float:
    """Count transmissions into their round, and return the middle of when they were sent."""
    keep_pace(link, now_s)
    link.untimed = time_s >= now_s
    if link.advised_in_round > 0 or now_s + link.skew_s > link.round_at_s:
        _open_round(link, count, now_s)
    link.sent_in_round += count
    if not link.untimed:
        time_s = _paced_s(link, time_s, now_s)
        link.delay_s = max(now_s - time_s, (1 - _DELAY_GAIN) * link.delay_s)
        return float(time_s + link.skew_s)
    if arm == link.marker:
        waited_s = link.round_at_s - link.marker_at_s
        link.delay_s += (waited_s - link.delay_s) * (_DELAY_GAIN if link.delay_s > 0 else 1.0)
        link.marker = _NO_MARKER
    return float(now_s + link.skew_s - max(link.delay_s - held_s(link) / 2, 0.0))


@inlined
def time_of_report(link: Row, time_s: float, now_s: float) -> float:
    """A report without a time is taken to be as late as the newest outcome without one."""
    keep_pace(link, now_s)
    late_s = 0.0
    if link.untimed and time_s >= now_s:
        late_s = min(max(link.delay_s - held_s(link), 0.0), _LATEST_REPORT_S)
    return float(_paced_s(link, time_s, now_s) + link.skew_s - late_s)


@inlined
def _open_round(link: Row, count: float, now_s: float) -> None:
    elapsed_s = now_s + link.skew_s - link.round_at_s
    if link.untimed and elapsed_s < _SHORTEST_SLOT_S:
        nominal_s = _NOMINAL_SLOT_S * max(count, link.sent_in_round)
        link.skew_s += nominal_s - elapsed_s
        elapsed_s = nominal_s
    link.round_at_s = now_s + link.skew_s
    elapsed_s = min(elapsed_s, _LONGEST_SLOT_S * max(count, link.sent_in_round))
    link.rounds = min(link.rounds + 1, _ROUNDS_REMEMBERED)
    gain = 1 / link.rounds
    if link.rounds > 1:
        elapsed_s = min(elapsed_s, _LONGEST_ROUND * max(link.round_s, _NOMINAL_SLOT_S))
    link.round_s += gain * (elapsed_s - link.round_s)
    link.sent_per_round += gain * (max(link.sent_in_round, count) - link.sent_per_round)
    link.advised_per_round += gain * (max(link.advised_in_round, 1) - link.advised_per_round)
    link.sent_in_round = link.advised_in_round = 0


@inlined
def note_advice(link: Row, arm: int, now_s: float) -> None:
    """Mark an arm that is not already in flight: its first outcome will answer this advice."""
    link.advised_in_round += 1
    link_s = now_s + link.skew_s
    if link_s - link.marker_at_s > 2 * link.delay_s + _MARKER_PATIENCE_S and link.rounds > 0:
        link.advised_earlier, link.advised_lately = link.advised_lately, 0
        link.marker, link.marker_at_s = _NO_MARKER, link_s
    if link.marker == _NO_MARKER and not _was_advised(link, arm):
        link.marker, link.marker_at_s = arm, link_s
    expect_outcome(link, arm)


@inlined
def expect_outcome(link: Row, arm: int) -> None:
    link.advised_lately |= 1 << (arm & 31)


@inlined
def _was_advised(link: Row, arm: int) -> bool:
    """Whether advice that may still be in flight named this arm."""
    return bool((link.advised_lately | link.advised_earlier) >> (arm & 31) & 1)


@inlined
def is_heeded(link: Row, arm: int) -> bool:
    """Whether an outcome followed advice. In shadow mode some seem to, but only by chance."""
    advised = _was_advised(link, arm)
    link.overridden += _OVERRIDE_GAIN * (max(1.0 - advised, 1e-6) - link.overridden)
    return advised and not is_shadowing(link)


@inlined
def is_shadowing(link: Row) -> bool:
    """Whether the caller mostly chooses its own arms."""
    return bool(link.overridden > 0.5)


@inlined
def is_unheard(link: Row) -> bool:
    """Whether feedback has stopped or has yet to begin, so that exploring may teach nothing."""
    has_stopped = link.advised_in_round > _LONGEST_ROUND * link.advised_per_round + _PATIENCE
    return bool(has_stopped or link.rounds == 0)


@inlined
def slot_s(link: Row) -> float:
    """The usual time from one transmission to the next."""
    return float(link.round_s / link.sent_per_round)


@inlined
def held_s(link: Row) -> float:
    """The usual time from a round's first transmission to its last."""
    return float(link.round_s - slot_s(link))


@inlined
def uses_per_advice(link: Row) -> float:
    return float(max(link.sent_per_round / link.advised_per_round, 1.0))


@inlined
def by_hold(value: float, long_held: float, held: float) -> float:
    """A power law, from `value` for advice used once to `long_held` for advice used 200 times."""
    if held < _BARELY_HELD:
        return value
    return float(
        value * (long_held / value) ** (math.log(min(held, 10 * _LONG_HOLD)) / math.log(_LONG_HOLD))
    )
