"""The open streams: how many there may be, and ending those that must go."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

from linkpilot.api.errors import DeadlineError, InvalidError, LinkpilotError
from linkpilot.api.limits import check_limit


class Stream:
    def __init__(self) -> None:
        self.cell: str | None = None
        self.writing_since_s: float | None = None  # on time.perf_counter
        self.ended_by: LinkpilotError | None = None
        self._task = asyncio.current_task()

    def serve(self, cell: str) -> None:
        if self.cell is not None:
            raise InvalidError(f"a stream serves one cell, and this one serves {self.cell!r}")
        self.cell = cell

    def end(self, reason: LinkpilotError) -> None:
        """Interrupt the stream's read or write, and give its caller this error."""
        if self._task is not None and self.ended_by is None:
            self.ended_by = reason
            self._task.cancel()


class Streams:
    def __init__(self, max_streams: int) -> None:
        self.open: set[Stream] = set()
        self._max_streams = max_streams

    @contextmanager
    def opened(self) -> Iterator[Stream]:
        check_limit("open streams (max_streams)", len(self.open) + 1, self._max_streams)
        stream = Stream()
        self.open.add(stream)
        try:
            yield stream
        except asyncio.CancelledError:
            if stream.ended_by is None:
                raise
            raise stream.ended_by from None
        finally:
            self.open.remove(stream)

    def end_stalled(self, write_timeout_s: float) -> None:
        """One periodic look costs less than a timer on every write."""
        overdue_s = time.perf_counter() - write_timeout_s
        for stream in self.open:
            if stream.writing_since_s is not None and stream.writing_since_s < overdue_s:
                stream.end(DeadlineError(f"no reply was read for {write_timeout_s:g} s"))
