"""Keeps the event loop awake for a moment after a reply, while requests follow each other closely.

Waking a sleeping core and refilling its caches is a third of a small round trip.
"""

import asyncio
import math
import os
import time


class Polling:
    def __init__(self, window_s: float) -> None:
        self._window_s = window_s
        self._replied_s = -math.inf
        self._is_polling = False

    def note_reply(self, asked_s: float, now_s: float) -> None:
        """On time.perf_counter. Callers that pause for longer than the window cost nothing."""
        is_prompt = asked_s - self._replied_s < self._window_s
        self._replied_s = now_s
        if is_prompt and not self._is_polling:
            self._is_polling = True
            asyncio.get_running_loop().call_soon(self._poll)

    def _poll(self) -> None:
        self._is_polling = time.perf_counter() - self._replied_s < self._window_s
        if self._is_polling:
            os.sched_yield()  # to gRPC's own threads, and to anything else that has work
            asyncio.get_running_loop().call_soon(self._poll)
