"""A cell's clock. It is a value, so that a refused request can leave it as it was."""

from typing import NamedTuple

_REBASE_AFTER_S = 1.0


class Clock(NamedTuple):
    now_s: float = 0.0  # what policies see: starts at 0 and never runs backwards
    active_s: float = 0.0  # what links expire by: the same, less the time spent stopped
    offset_s: float | None = None  # now_s less the caller's time; None until one is given
    dated_steps: bool = False  # some step had a time of its own, not just on its rows
    stopped_s: float = 0.0  # time that the server was away, until the caller's clock shows it
    rebases: int = 0
    behind_since_s: float | None = None  # the caller's time when rows began to be all late

    def after(self, elapsed_s: float) -> "Clock":
        """Follow the server's clock, unless the caller has given one."""
        if self.offset_s is not None:
            return self
        return Clock(self.now_s + elapsed_s, self.active_s + elapsed_s)

    def at(self, time_s: float, longest_leap_s: float, dated_steps: bool = True) -> "Clock":
        """Follow the caller's time.

        A leap is cut to one that expires every link, so that wild times cannot push the clock to
        where a double no longer resolves a slot.
        """
        now_s, active_s, offset_s, _, stopped_s, rebases, _ = self
        if offset_s is None:
            offset_s = now_s - time_s
        elapsed_s = time_s + offset_s - now_s
        if elapsed_s < -_REBASE_AFTER_S:
            offset_s, rebases = now_s - time_s, rebases + 1
        elif elapsed_s > 0:
            idle_s = elapsed_s
            # Queued feedback may come before the leap that spans the stop.
            if stopped_s and elapsed_s > stopped_s / 2:
                idle_s, stopped_s = max(elapsed_s - stopped_s, 0.0), 0.0
            active_s += min(idle_s, longest_leap_s)
            if elapsed_s > longest_leap_s:
                offset_s = now_s + longest_leap_s - time_s
            now_s = time_s + offset_s
        return Clock(now_s, active_s, offset_s, dated_steps, stopped_s, rebases)

    def at_newest_row(self, time_s: float, longest_leap_s: float) -> "Clock":
        """Follow the rows of a step that has no time of its own. They may simply be late."""
        elapsed_s = 0.0 if self.offset_s is None else time_s + self.offset_s - self.now_s
        if self.dated_steps:
            # One wrong row must not expire the whole cell.
            plausible = 0 < elapsed_s < longest_leap_s / 2 + self.stopped_s
            return self.at(time_s, longest_leap_s) if plausible else self
        if elapsed_s < -_REBASE_AFTER_S:
            # Only a restarted caller's rows stay behind while they advance by a second.
            since_s = time_s if self.behind_since_s is None else min(self.behind_since_s, time_s)
            if time_s - since_s <= _REBASE_AFTER_S:
                return self._replace(behind_since_s=since_s)
        return self.at(time_s, longest_leap_s, dated_steps=False)
