"""Ask for decisions that nobody answers, on links that come and go, and watch memory."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from linkpilot.api import Client
from linkpilot.cli.server_process import ServerProcess
from linkpilot.cli.soak.watching import await_checkpoint, totals

_ACTIVE_LINKS = 4_000
_NEW_LINKS_PER_STEP = 400
_STEP_S = 30.0  # on the cell's clock, so that a link expires 20 steps after its last
_SAMPLES = 20
_MOST_GROWTH = 0.1
_FEWEST_DECISIONS = 1_000_000  # the first quarter of these reaches the steady state


@dataclass
class Churn:
    decisions: int
    links_created: int
    links_expired: int
    links_held: int
    # Resident memory where the system reports it, as Linux does; else that of the links alone.
    early_memory_mb: float  # the most in the first half
    late_memory_mb: float

    @property
    def passed(self) -> bool:
        flat = self.late_memory_mb <= (1 + _MOST_GROWTH) * self.early_memory_mb
        return flat and 0 < self.links_expired == self.links_created - self.links_held


def churn(folder: Path, decisions: int, ends_s: float, advance: Callable[[float], None]) -> Churn:
    """Stops early once the monotonic clock reaches `ends_s`, if it has done enough to judge."""
    steps_per_sample = -(-min(decisions, 10 * _FEWEST_DECISIONS) // (_SAMPLES * _ACTIVE_LINKS))
    memory_mb: list[float] = []
    step = 0
    with (
        ServerProcess("--state", folder / "churn.db", "--checkpoint-every-s", 0.1) as server,
        Client(server.address, deadline_s=60) as client,
    ):
        while (done := step * _ACTIVE_LINKS) < decisions:
            if done >= _FEWEST_DECISIONS and time.monotonic() > ends_s:
                break
            for _ in range(steps_per_sample):
                links = step * _NEW_LINKS_PER_STEP + np.arange(_ACTIVE_LINKS)
                client.step("nr-table2", links, time_s=step * _STEP_S)
                step += 1
            await_checkpoint(server)  # its copies are not growth
            seen = totals(server)
            held = seen.get("process_resident_memory_bytes", seen["linkpilot_link_state_bytes"])
            memory_mb.append(held / 2**20)
            advance(steps_per_sample * _ACTIVE_LINKS)
    half = len(memory_mb) // 2
    names = ("decisions_total", "links_created_total", "links_expired_total", "links")
    asked, created, expired, links_held = (int(seen[f"linkpilot_{name}"]) for name in names)
    return Churn(asked, created, expired, links_held, max(memory_mb[:half]), max(memory_mb[half:]))
