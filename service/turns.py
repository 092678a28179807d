"""Long work on the event loop, in turns short enough that decisions do not notice."""

import asyncio
import time

FREED_PER_TURN_BYTES = 2**22

_TURN_S = 5e-4
_PAUSE_S = 1e-3  # the loop's finest timer; a request needs several passes of the loop
_LEAST_SHARE = 0.25  # of the time that others take, so that long steps cannot starve the work


class Turns:
    def __init__(self, serving: bool = False) -> None:
        self.serving = serving  # until then, and afterwards, there is nobody to make way for
        self._ends_s = 0.0

    async def make_way(self, is_quiet: bool = False) -> None:
        """Call this between small pieces of work. While it `is_quiet`, pauses are brief."""
        paused_s = time.perf_counter()
        if self.serving and paused_s >= self._ends_s:
            await asyncio.sleep(0 if is_quiet else _PAUSE_S)
            now_s = time.perf_counter()
            self._ends_s = now_s + max(_TURN_S, _LEAST_SHARE * (now_s - paused_s))
