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
from linkpilot.service.clock import SERVERS_CLOCK, UNDATED, Time
from linkpilot.service.ledger import LEDGER, Total
from linkpilot.service.limits import Limits
from linkpilot.service.link_index import ABSENT, MOST_BYTES_PER_LINK, LinkIndex, link_seeds
from linkpilot.service.tallies import Tally
from linkpilot.service.turns import FREED_PER_TURN_BYTES

_MOST_SPARE_BYTES = 2**19  # zeroing more than this at once would hold decisions up
_INDEX_BYTES_PER_LINK = MOST_BYTES_PER_LINK + 8  # with the free slots, and places in the store
_ANY_CLOCKS = Time.starting_at(0.0).clocks


class Usage:
    """Links and memory in use across all tables."""

    def __init__(self, limits: Limits) -> None:
        self.links = 0
        self.bytes = 0
        self.held_links = self.held_bytes = 0  # for steps that are making their links in parts
        self.limits = limits

    def check_room(self, more_links: int, more_bytes: int) -> None:
        check_limit(
            "links (max_links)", self.links + self.held_links + more_links, self.limits.max_links
        )
        check_limit(
            "MB of link state (max_memory_mb)",
            math.ceil((self.bytes + self.held_bytes + more_bytes) / 2**20),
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
        self.limited_links = 0
        self.idle_s = float(usage.limits.link_idle_s)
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

    def look_up(self, links: Ids, time: Time | None = None) -> tuple[Ints, int]:
        """Each link's slot or ABSENT, and how many are absent. Given a time, expired ones are."""
        if time is None:
            return self._index.look_up(links, _ANY_CLOCKS, math.inf)
        return self._index.look_up(links, time.clocks, self.idle_s)

    def check_room(self, links: Ids, time: Time) -> int:
        """Raise LimitError unless these distinct links fit. Returns the size with them."""
        try:
            return self._size_with(links)
        except LimitError:
            self.expire(self.idle_slots(0, len(self.ledger), time, self.idle_s))
            return self._size_with(links)

    def hold_room(self, links: Ids, time: Time) -> Callable[[], None]:
        """As `check_room`, and keep it from others until the function returned is called."""
        size, usage = self.check_room(links, time), self._usage
        held_links = size - self.size
        held_bytes = max(0, size - len(self.ledger)) * self.bytes_per_link

        def hold(sign: int) -> None:
            usage.held_links += sign * held_links
            usage.held_bytes += sign * held_bytes

        hold(1)
        return lambda: hold(-1)

    def create(self, links: Ids, time: Time) -> None:
        """Add these distinct links, or none. One that has expired keeps only its allowed arms."""
        if len(links) == 0:
            return
        if (size := self.check_room(links, time)) > self.size:
            self.reserve(size)
        slots, new = self.look_up(links)
        is_new, free_count = slots == ABSENT, len(self.ledger) - self.size
        slots[is_new] = new_slots = self._free[free_count - new : free_count][::-1].astype(np.int64)
        self.ledger["link"][new_slots] = links[is_new]
        self.ledger["clock"][new_slots] = SERVERS_CLOCK
        self.blocked[new_slots] = self.setup.blocked_by_default
        self.reset(slots, time)
        self._index.insert(new_slots)
        self._count(new)
        self.tally.totals[Total.CREATED] += len(links)
        self.tally.totals[Total.EXPIRED] += len(links) - new

    def reset(self, slots: Ints, time: Time) -> None:
        if len(slots) == 0:
            return
        if self.before_change:
            self.before_change(slots)
        fresh = np.zeros(len(slots), LEDGER)
        fresh["link"] = links = self.ledger["link"][slots]
        fresh["live"] = fresh["dirty"] = True
        fresh["clock"] = self.ledger["clock"][slots] if time.dated_by == UNDATED else time.dated_by
        fresh["seen_s"] = time.clocks["active_s"][fresh["clock"]]
        self.ledger[slots] = fresh
        seeds = link_seeds(links, self.setup.seed)
        self.setup.policy.reset(self.state, slots, seeds, time.now_s)

    def block(self, slots: Ints, blocked: NDArray[np.uint64], time: Time) -> None:
        if self.before_change:
            self.before_change(slots)
        self.limited_links -= int(self.is_limited(slots).sum())
        self.blocked[slots] = blocked
        self.limited_links += int(self.is_limited(slots).sum())
        self.ledger["seen_s"][slots] = time.clocks["active_s"][self.ledger["clock"][slots]]
        self.ledger["dirty"][slots] = True

    def is_limited(self, slots: Ints) -> NDArray[np.bool_]:
        """Whether `block` has barred some of these links' arms."""
        return np.asarray((self.blocked[slots] != self.setup.blocked_by_default).any(axis=1))

    def remove(self, slots: Ints) -> None:
        if self.before_change:
            self.before_change(slots)
        self._index.remove(slots)
        self.limited_links -= int(self.is_limited(slots).sum())
        self.ledger["live"][slots], self.ledger["dirty"][slots] = False, True
        free_count = len(self.ledger) - self.size
        self._free[free_count : free_count + len(slots)] = slots
        self._count(-len(slots))

    def expire(self, slots: Ints) -> None:
        if len(slots):
            self.remove(slots)
            self.tally.totals[Total.EXPIRED] += len(slots)

    def has_expired(self, slots: Ints | slice, time: Time, idle_s: float) -> NDArray[np.bool_]:
        active_s = time.clocks["active_s"][self.ledger["clock"][slots]]
        return np.asarray(self.ledger["seen_s"][slots] < active_s - idle_s)

    def idle_slots(self, start: int, stop: int, time: Time, idle_s: float) -> Ints:
        """Those that may be freed. A link with a limit stays, since a limit must never lapse."""
        rows = slice(start, stop)
        is_idle = self.ledger["live"][rows] & self.has_expired(rows, time, idle_s)
        slots = start + np.flatnonzero(is_idle)
        return slots[~self.is_limited(slots)]

    def reserve(self, size: int) -> None:
        """Make room for this many links, or raise LimitError."""
        old = len(self.ledger)
        self._check_size(size)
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
        self.limited_links = int(self.is_limited(np.flatnonzero(self.ledger["live"])).sum())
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

    def _size_with(self, links: Ids) -> int:
        size = self.size + self.look_up(links)[1]
        if size > self.size:
            self._check_size(size)
        return size

    def _check_size(self, size: int) -> None:
        more_bytes = max(0, size - len(self.ledger)) * self.bytes_per_link
        self._usage.check_room(size - self.size, more_bytes)

    def _resize(self, capacity: int) -> None:
        for array in (*self.arrays().values(), self._free):
            # realloc moves large blocks by remapping their pages, without copying them.
            array.resize((capacity, *array.shape[1:]), refcheck=False)

    def _count(self, more_links: int) -> None:
        self.size += more_links
        self._usage.links += more_links
