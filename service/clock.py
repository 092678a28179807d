"""A cell's clock. It is a value, so that a refused request can leave it as it was."""

from typing import NamedTuple

_REBASE_AFTER_S = 1.0


class Clock(NamedTuple):
    now_s: float = 0.0  # what policies see: starts at 0 and never runs backwards
    active_s: float = 0.0  # what links expire by: the same, less the time spent stopped
    offset_s: float | None = None  # now_s less the caller's time; None until one is given
    dated_steps: bool = False  # some step had a time of its own, not just on its rows
    stopped_s: float = 0.0  # how long the server was away since the caller's last time
    rebases: int = 0

    def after(self, elapsed_s: float) -> "Clock":
        """Follow the server's clock, unless the caller has given one."""
        if self.offset_s is not None:
            return self
        return Clock(self.now_s + elapsed_s, self.active_s + elapsed_s)

    def at(self, time_s: float, longest_leap_s: float, from_rows: bool = False) -> "Clock":
        """Follow the caller's time.

        A leap is cut to one that expires every link, so that wild times cannot push the clock to
        where a double no longer resolves a slot.
        """
        now_s, active_s, offset_s, dated_steps, stopped_s, rebases = self
        if offset_s is None:
            offset_s = now_s - time_s
        elapsed_s = time_s + offset_s - now_s
        # Rows may simply be late, so they re-base only a clock that has nothing else to go by.
        if elapsed_s < -_REBASE_AFTER_S and not (from_rows and dated_steps):
            offset_s, rebases = now_s - time_s, rebases + 1
        if elapsed_s > 0:
            if elapsed_s > stopped_s:
                active_s += min(elapsed_s - stopped_s, longest_leap_s)
            if elapsed_s > longest_leap_s:
                offset_s = now_s + longest_leap_s - time_s
            now_s = time_s + offset_s
        return Clock(now_s, active_s, offset_s, dated_steps or not from_rows, 0.0, rebases)
