"""The time of one (cell, profile), kept from whatever clocks its callers have.

Each caller's clock is followed on its own, and a link is idle by the clock that last dated it. A
time that continues no known clock begins another. So a wrong time, or a second caller, moves no
clock that other links depend on. Callers are told apart only by their times, so while clocks
alternate none may make links idle faster than the server's. Policies see one time, which never runs
backwards.
"""

import math
from typing import NamedTuple

import numpy as np

from linkpilot.api.errors import InvalidError
from linkpilot.api.limits import MAX_TIME_S
from linkpilot.policies.interface import Floats, Records
from linkpilot.policies.jit import borrowing

MOST_CLOCKS = 8
SERVERS_CLOCK = 0  # its place is never given to a caller's
UNDATED = -1
TOLERANCE_S = 1.0  # the clocks of one caller's parts differ a little

CLOCK = np.dtype(
    [
        ("active_s", np.float64),  # what its links expire by; leaves out time spent stopped
        ("latest_s", np.float64),  # the caller's newest time; NaN while it follows the server's
        ("previous_s", np.float64),  # and the one before
        ("offset_s", np.float64),  # the policies' time less the caller's
        ("silent_s", np.float64),  # server time since it dated a step
        ("stopped_s", np.float64),  # time that the server was away, until the caller's shows it
        ("steps", np.float64),  # that it has dated
        ("missed_steps", np.float64),  # that it has not dated, in a row
        ("missed_s", np.float64),  # server time since the first of those
        ("dates_steps", np.float64),  # 1 if it has dated a step itself, not just rows
        ("stray_since_s", np.float64),  # the first of a run of rows that fit no clock, or NaN
        ("pace_s", np.float64),  # the caller's time since it began, for the check on its unit
        ("pace_server_s", np.float64),  # and the server's
        ("pace_unit", np.float64),  # its ticks a second at the last check, if a known number
        ("pace_checks", np.float64),
    ]
)

_LONGEST_GAP = 0.9  # of link_idle_s: what one step may claim, unless the server's clock agrees
_LONGEST_STRIDE = 4.0  # times the last: a sparse simulator's gaps are no leaps
_LAPSE_STEPS, _LAPSE_S = 100.0, 10.0
_SHARED_FOR_S = 60.0
_UNITS = {1e3: "milliseconds", 1e6: "microseconds", 1e9: "nanoseconds"}
_TICKS = tuple(_UNITS)
# A simulator may run at any speed, but seldom so steadily at just one of these from its start.
_FIRST_CHECK_S, _PACE_CHECKS, _PACE_TOLERANCE = 1.0, 4, 0.01


class Time(NamedTuple):
    """A value, so that a refused request can leave it as it was."""

    clocks: Records  # CLOCK[MOST_CLOCKS]
    server_s: float  # of the last step; all else is as of then
    now_s: float = 0.0  # what policies see
    current: int = SERVERS_CLOCK  # the clock that undated steps go by
    shared_s: float = 0.0  # server time for which callers still count as sharing this time
    dated_by: int = UNDATED  # the clock that the last step's own time belongs to
    offset_s: float = 0.0  # now_s less the caller's time
    is_rebased: bool = False  # the last step began a caller's clock, in place of another

    @classmethod
    def starting_at(cls, server_s: float) -> "Time":
        clocks = np.zeros(MOST_CLOCKS, CLOCK)
        clocks["latest_s"] = clocks["stray_since_s"] = math.nan
        return cls(clocks, server_s)

    def after_step(
        self, server_s: float, step_s: float | None, rows_s: Floats, link_idle_s: float
    ) -> "Time":
        """`rows_s` are the times on the step's rows, which count if it has none of its own."""
        clocks = self.clocks.view(np.float64).copy().view(CLOCK)
        now_s, current, shared_s, dated_by, offset_s, rebased, unit = _advance(
            clocks,
            self.current,
            self.now_s,
            self.shared_s,
            server_s - self.server_s,
            math.nan if step_s is None else step_s,
            rows_s,
            float(link_idle_s),
        )
        if unit:
            raise InvalidError(
                f"time_s must be in seconds, but it runs {unit:,.0f} times as fast as the server's "
                f"clock: it is in {_UNITS[unit]}"
            )
        return Time(clocks, server_s, now_s, current, shared_s, dated_by, offset_s, rebased)

    def as_of(self, server_s: float) -> "Time":
        """Between steps, only the clocks that follow the server's move."""
        clocks, waited_s = self.clocks.copy(), server_s - self.server_s
        follows = np.isnan(clocks["latest_s"])
        clocks["active_s"][follows] += waited_s
        now_s = self.now_s + waited_s * bool(follows[self.current])
        return self._replace(clocks=clocks, server_s=server_s, now_s=now_s, dated_by=UNDATED)

    def after_stop(self, stopped_s: float) -> "Time":
        """Time for which the server was away ages the channel, but makes no link idle."""
        clocks = self.clocks.copy()
        clocks["stopped_s"] += stopped_s
        follows = math.isnan(clocks["latest_s"][self.current])
        return self._replace(clocks=clocks, now_s=self.now_s + stopped_s * follows)


@borrowing
def _advance(
    clocks: Records,
    current: int,
    now_s: float,
    shared_s: float,
    waited_s: float,
    step_s: float,
    rows_s: Floats,
    idle_s: float,
) -> tuple[float, int, float, int, float, bool, float]:
    for clock in clocks:
        clock["silent_s"] += waited_s
    if math.isnan(step_s):
        time_s, index = _time_of_rows(clocks, current, rows_s, idle_s)
    else:
        time_s, index = step_s, _clock_of(clocks, current, step_s, idle_s)
    is_dated, shared_s = not math.isnan(time_s), max(shared_s - waited_s, 0.0)
    is_new = is_dated and index == UNDATED
    is_rebased = is_new and not math.isnan(clocks[current]["latest_s"])
    if is_new:
        index = _spare_place(clocks, current)
    if is_dated and index != current and clocks[index]["steps"]:
        shared_s = _SHARED_FOR_S
    if is_new:
        _begin_clock(clocks, current, index, time_s, now_s)
    for other in range(len(clocks)):
        if other != index:
            _miss_step(clocks[other], waited_s)
    if not is_dated:
        clock = clocks[current]
        now_s += waited_s * math.isnan(clock["latest_s"])
        return now_s, current, shared_s, UNDATED, clock["offset_s"], False, 0.0
    clock = clocks[index]
    if not math.isnan(step_s):
        clock["dates_steps"] = 1
    unit = _unit_shown(clock, time_s - clock["latest_s"], clock["silent_s"])
    _count_idle_time(clock, time_s, clock["silent_s"] if shared_s else _credible_s(clock, idle_s))
    # Between two callers' steps, the faster clock must not age the slower one's links.
    now_s = _follow(clock, time_s, now_s, 2 * idle_s if index == current else TOLERANCE_S, idle_s)
    return now_s, index, shared_s, index, clock["offset_s"], is_rebased, unit


@borrowing
def _clock_of(clocks: Records, current: int, time_s: float, idle_s: float) -> int:
    """The nearest clock that this time can continue, or UNDATED."""
    if 0 <= time_s - clocks[current]["latest_s"] <= min(TOLERANCE_S, _LONGEST_GAP * idle_s):
        return current
    nearest, least_s = UNDATED, math.inf
    for index, clock in enumerate(clocks):
        elapsed_s, stride_s = time_s - clock["latest_s"], clock["latest_s"] - clock["previous_s"]
        longest_s = max(_credible_s(clock, idle_s) + clock["stopped_s"], _LONGEST_STRIDE * stride_s)
        if -TOLERANCE_S <= elapsed_s <= longest_s and abs(elapsed_s) < least_s:
            nearest, least_s = index, abs(elapsed_s)
    return nearest


@borrowing
def _credible_s(clock: Records, idle_s: float) -> float:
    return float(max(_LONGEST_GAP * idle_s, 2 * clock["silent_s"]))


@borrowing
def _time_of_rows(
    clocks: Records, current: int, rows_s: Floats, idle_s: float
) -> tuple[float, int]:
    """The newest that continues a clock, with that clock. Or one that begins a clock, or NaN."""
    fitting_s, newest_s, index = -math.inf, -math.inf, UNDATED
    for time_s in rows_s:
        if abs(time_s) <= MAX_TIME_S and time_s > fitting_s:
            newest_s = max(newest_s, time_s)
            found = _clock_of(clocks, current, time_s, idle_s)
            if found != UNDATED:
                fitting_s, index = time_s, found
    if index != UNDATED:
        return fitting_s, index
    if newest_s > -math.inf and _begins_clock(clocks[current], newest_s, idle_s):
        return newest_s, UNDATED
    return math.nan, UNDATED


@borrowing
def _begins_clock(clock: Records, time_s: float, idle_s: float) -> bool:
    """Whether a row that continues no clock is on another, not just late or wrong."""
    late_s = clock["latest_s"] - time_s
    if clock["dates_steps"]:
        if 0 < late_s <= idle_s:
            return False
    elif not late_s > 0 or 0 <= time_s - clock["previous_s"] < late_s:  # the last row was wrong
        return True
    if not time_s >= clock["stray_since_s"] > time_s - 2 * idle_s:
        clock["stray_since_s"] = time_s
    return bool(time_s - clock["stray_since_s"] > TOLERANCE_S)


@borrowing
def _spare_place(clocks: Records, current: int) -> int:
    """A free one, or that of the longest silent, whose links go on from their idle time."""
    index, longest_s = UNDATED, -1.0
    for other in range(SERVERS_CLOCK + 1, len(clocks)):
        silent_s = clocks[other]["silent_s"] if clocks[other]["steps"] else math.inf
        if other != current and silent_s > longest_s:
            index, longest_s = other, silent_s
    return index


@borrowing
def _begin_clock(clocks: Records, current: int, index: int, time_s: float, now_s: float) -> None:
    last, clock, active_s = clocks[current], clocks[index], clocks[index]["active_s"]
    last["stray_since_s"] = math.nan
    clocks[index] = last
    # A leap may be a true gap, or a sign of the wrong unit. The next steps tell.
    leap_s = time_s - last["latest_s"] if time_s > last["latest_s"] else 0.0
    if leap_s and last["latest_s"] - last["previous_s"] > TOLERANCE_S:
        clock["pace_s"] += leap_s
    else:
        clock["pace_s"] = clock["pace_server_s"] = clock["pace_unit"] = clock["pace_checks"] = 0
        clock["silent_s"] = 0
    clock["active_s"], clock["offset_s"] = active_s, now_s - time_s
    clock["latest_s"], clock["previous_s"] = time_s, time_s - leap_s
    clock["steps"] = clock["dates_steps"] = clock["stopped_s"] = 0


@borrowing
def _miss_step(clock: Records, waited_s: float) -> None:
    """A caller's clock that steps go on without lapses into the server's. A pause does not."""
    if math.isnan(clock["latest_s"]):
        clock["active_s"] += waited_s
        return
    clock["missed_s"] += waited_s * (clock["missed_steps"] > 0)
    clock["missed_steps"] += 1
    if clock["missed_steps"] > min(clock["steps"], _LAPSE_STEPS) and clock["missed_s"] > _LAPSE_S:
        clock["active_s"] += clock["missed_s"]
        clock["latest_s"], clock["dates_steps"] = math.nan, 0


@borrowing
def _count_idle_time(clock: Records, time_s: float, most_s: float) -> None:
    gap_s = max(time_s - clock["latest_s"], 0.0)
    # Queued feedback may come before the leap that spans the stop.
    if clock["stopped_s"] and gap_s > clock["stopped_s"] / 2:
        gap_s, clock["stopped_s"] = max(gap_s - clock["stopped_s"], 0.0), 0.0
    clock["active_s"] += min(gap_s, most_s)


@borrowing
def _follow(clock: Records, time_s: float, now_s: float, longest_s: float, idle_s: float) -> float:
    """Move the clock, and return the policies' time, which moves by at most `longest_s`."""
    if time_s > clock["latest_s"]:
        clock["previous_s"], clock["latest_s"] = clock["latest_s"], time_s
    if abs(clock["stray_since_s"] - time_s) <= idle_s:
        clock["stray_since_s"] = math.nan  # those rows were late
    clock["steps"] += 1
    clock["silent_s"] = clock["missed_s"] = clock["missed_steps"] = 0
    claimed_s = clock["latest_s"] + clock["offset_s"]
    if not now_s <= claimed_s <= now_s + longest_s:
        claimed_s = min(max(claimed_s, now_s), now_s + longest_s)
        clock["offset_s"] = claimed_s - clock["latest_s"]
    return float(claimed_s)


@borrowing
def _unit_shown(clock: Records, elapsed_s: float, server_s: float) -> float:
    """The caller's ticks in a second, if two checks running show the same wrong unit. Else 0."""
    if clock["pace_checks"] >= _PACE_CHECKS:
        return 0.0
    clock["pace_s"] += max(elapsed_s, 0.0)
    clock["pace_server_s"] += server_s
    if clock["pace_server_s"] < _FIRST_CHECK_S * 2 ** clock["pace_checks"]:
        return 0.0
    before, clock["pace_unit"] = clock["pace_unit"], 0.0
    for ticks in _TICKS:
        if abs(clock["pace_s"] / clock["pace_server_s"] / ticks - 1) < _PACE_TOLERANCE:
            clock["pace_unit"] = ticks
    clock["pace_checks"] += 1
    return float(before if before == clock["pace_unit"] else 0.0)
