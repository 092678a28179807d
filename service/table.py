"""The links of one (cell, profile): where each one's row is, and when it comes and goes."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linkpilot.api.columns import Ids, Ints
from linkpilot.api.errors import LimitError
from linkpilot.api.limits import check_limit
from linkpilot.service.catalog import Setup
from linkpilot.service.clock import Clock
from linkpilot.service.ledger import LEDGER, Total
from linkpilot.service.limits import Limits
from linkpilot.service.link_index import ABSENT, MOST_BYTES_PER_LINK, LinkIndex, link_seeds
from linkpilot.service.tallies import Tally
from linkpilot.service.turns import FREED_PER_TURN_BYTES

_MOST_SPARE_BYTES = 2**19  # zeroing more than this at once would hold decisions up
_INDEX_BYTES_PER_LINK = MOST_BYTES_PER_LINK + 4  # and the list of free slots


class Usage:
    """Links and memory in use across all tables."""

    def __init__(self, limits: Limits) -> None:
        self.links = 0
        self.bytes = 0
        self.limits = limits

    def check_room(self, more_links: int, more_bytes: int) -> None:
        check_limit("links (max_links)", self.links + more_links, self.limits.max_links)
        check_limit(
            "MB of link state (max_memory_mb)",
            math.ceil((self.bytes + more_bytes) / 2**20),
            self.limits.max_memory_mb,
        )


class Table:
    """Row `slot` of the ledger, the blocked arms and each state array is one link.

    The arrays grow in place, which can move their memory: keep no view of one across a call.
    """

    def __init__(self, setup: Setup, usage: Usage) -> None:
        self.setup = setup
        self.tally = Tally("", setup.profile.arm_count)  # the Engine swaps in a published one
        self.ledger = np.zeros(0, LEDGER)
        self.blocked = np.zeros((0, len(setup.blocked_by_default)), np.uint64)
        empty_state = setup.policy.new_state(0)
        self.state = empty_state._make(array.copy() for array in empty_state)
        self.size = 0
        self.bytes_per_link = _INDEX_BYTES_PER_LINK + sum(
            array.itemsize * math.prod(array.shape[1:]) for array in self.arrays().values()
        )
        self.before_change: Callable[[Ints], None] | None = None  # of a checkpoint under way
        self._usage = usage
        self._free = np.zeros(0, np.int32)  # a stack: its first capacity - size entries
        self._index = LinkIndex(self.ledger)

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Everything that the links remember."""
        state = {f"policy.{name}": array for name, array in self.state._asdict().items()}
        return {"ledger": self.ledger, "blocked": self.blocked, **state}

    def look_up(self, links: Ids, expired_before_s: float = -math.inf) -> tuple[Ints, int]:
        """Each link's slot or ABSENT, and how many are absent."""
        return self._index.look_up(links, expired_before_s)

    def create(self, links: Ids, clock: Clock) -> None:
        """Add these distinct links, in place of any that have expired. All or nothing."""
        if len(links) == 0:
            return
        try:
            self.reserve(self.size + self.look_up(links)[1])
        except LimitError:
            # A refused step leaves the clock alone, so a full table would otherwise stay full.
            expired_before_s = clock.active_s - self._usage.limits.link_idle_s
            self.expire(self.idle_slots(0, len(self.ledger), expired_before_s))
            self.reserve(self.size + self.look_up(links)[1])
        old_slots, _ = self.look_up(links)
        self.expire(old_slots[old_slots != ABSENT])
        free_count = len(self.ledger) - self.size
        slots = self._free[free_count - len(links) : free_count][::-1].astype(np.int64)
        self.ledger["link"][slots] = links
        self.blocked[slots] = self.setup.blocked_by_default
        self.reset(slots, clock)
        self._index.insert(slots)
        self._count(len(links))
        self.tally.totals[Total.CREATED] += len(links)

    def reset(self, slots: Ints, clock: Clock) -> None:
        if len(slots) == 0:
            return
        if self.before_change:
            self.before_change(slots)
        fresh = np.zeros(len(slots), LEDGER)
        fresh["link"] = links = self.ledger["link"][slots]
        fresh["live"] = fresh["dirty"] = True
        fresh["seen_s"] = clock.active_s
        self.ledger[slots] = fresh
        seeds = link_seeds(links, self.setup.seed)
        self.setup.policy.reset(self.state, slots, seeds, clock.now_s)

    def block(self, slots: Ints, blocked: NDArray[np.uint64], clock: Clock) -> None:
        if self.before_change:
            self.before_change(slots)
        self.blocked[slots] = blocked
        self.ledger["seen_s"][slots], self.ledger["dirty"][slots] = clock.active_s, True

    def remove(self, slots: Ints) -> None:
        if self.before_change:
            self.before_change(slots)
        self._index.remove(slots)
        self.ledger["live"][slots], self.ledger["dirty"][slots] = False, True
        free_count = len(self.ledger) - self.size
        self._free[free_count : free_count + len(slots)] = slots
        self._count(-len(slots))

    def expire(self, slots: Ints) -> None:
        if len(slots):
            self.remove(slots)
            self.tally.totals[Total.EXPIRED] += len(slots)

    def idle_slots(self, start: int, stop: int, expired_before_s: float) -> Ints:
        rows = self.ledger[start:stop]
        return start + np.flatnonzero(rows["live"] & (rows["seen_s"] < expired_before_s))

    def reserve(self, size: int) -> None:
        """Make room for this many links, or raise LimitError."""
        old = len(self.ledger)
        self._usage.check_room(size - self.size, max(0, size - old) * self.bytes_per_link)
        if size <= old:
            return
        capacity = size + min(size // 4, _MOST_SPARE_BYTES // self.bytes_per_link)
        self._resize(capacity)
        self._usage.bytes += (capacity - old) * self.bytes_per_link
        self._free[old - self.size : capacity - self.size] = np.arange(capacity - 1, old - 1, -1)
        self._index.keep_pace()

    def reindex(self) -> None:
        """Adopt rows that were written straight into `arrays()`, as when state is loaded."""
        free = np.flatnonzero(~self.ledger["live"])[::-1]
        self._free[: len(free)] = free
        self._count(len(self.ledger) - len(free) - self.size)
        self._index.rebuild()

    def release(self) -> None:
        """Give back this table's share of the limits. It must not be used again."""
        self._count(-self.size)
        self._usage.bytes -= len(self.ledger) * self.bytes_per_link

    def free_in_turns(self) -> Iterator[None]:
        """Of a released, empty table. Unmapping it all at once takes 0.1 ms a megabyte."""
        turn_links = max(1, FREED_PER_TURN_BYTES // self.bytes_per_link)
        for capacity in range(len(self.ledger) - turn_links, 0, -turn_links):
            self._resize(capacity)
            yield

    def _resize(self, capacity: int) -> None:
        for array in (*self.arrays().values(), self._free):
            # realloc moves large blocks by remapping their pages, without copying them.
            array.resize((capacity, *array.shape[1:]), refcheck=False)

    def _count(self, more_links: int) -> None:
        self.size += more_links
        self._usage.links += more_links
