"""The cell record of format 1, which had one clock for the whole cell."""

from typing import Annotated

from msgspec import Meta, Struct

from linkpilot.service.retries import MAX_SOURCES
from linkpilot.service.state.records import (
    SavedCell,
    SavedClock,
    SavedSource,
    SavedTable,
    SavedTime,
    Seconds,
)

_ESTABLISHED_STEPS = 1_000.0  # it did not count them


class _Clock(Struct, forbid_unknown_fields=True):
    now_s: Seconds
    active_s: Seconds
    offset_s: float | None  # None until a caller had given a time
    dated_steps: bool
    stopped_s: Seconds
    rebases: int
    behind_since_s: float | None


class Cell(Struct, forbid_unknown_fields=True):
    unix_time_s: Seconds
    idle_s: Seconds
    clock: _Clock
    retries: Annotated[dict[str, SavedSource], Meta(max_length=MAX_SOURCES)]
    tables: dict[str, SavedTable]

    def upgraded(self) -> SavedCell:
        """Each profile gets a copy of the clock, which is then the one that its links go by."""
        old, clocks = self.clock, [SavedClock(self.clock.active_s)]
        if old.offset_s is not None:
            latest_s = old.now_s - old.offset_s
            clocks.append(
                SavedClock(
                    old.active_s,
                    latest_s,
                    latest_s,
                    old.offset_s,
                    stopped_s=old.stopped_s,
                    steps=_ESTABLISHED_STEPS,
                    dates_steps=float(old.dated_steps),
                )
            )
        time = SavedTime(self.idle_s, old.now_s, len(clocks) - 1, clocks)
        times = dict.fromkeys(self.tables, time)
        return SavedCell(self.unix_time_s, self.idle_s, times, self.retries, self.tables)
