"""Link id -> slot, by open addressing over the ledger."""

import secrets

import numpy as np
from numpy.typing import NDArray

from linkpilot.policies.interface import Ints, Records
from linkpilot.policies.jit import inlined, kernel
from linkpilot.service.ledger import has_expired

Places = NDArray[np.int32]
"""A power of two of slots, or ABSENT."""
ABSENT = -1
MOST_BYTES_PER_LINK = 24  # while the places and their successors are both held

# So the places are 60% full when their successors take over.
_CLEARED_PER_NEW_ROW, _MOVED_PER_NEW_ROW = 64, 9


class LinkIndex:
    """Past half full, twice as many places are filled little by little, to hold no decision up."""

    def __init__(self, ledger: Records) -> None:
        self._ledger = ledger  # the same object for life: it is resized in place
        self._salt = secrets.randbits(63)  # so that no choice of ids can pile up in one place
        self._places = self._successors = np.full(2, ABSENT, np.int32)
        self._cleared = 0  # successors: fresh memory is slow to touch
        self._moved_rows = 0  # of the ledger, whose links are among the successors too

    def look_up(
        self, links: NDArray[np.uint64], clocks: Records, idle_s: float
    ) -> tuple[Ints, int]:
        """Each link's slot, and how many are ABSENT. An expired link is absent."""
        slots = np.empty(len(links), np.int64)
        absent = _look_up(self._places, self._ledger, self._salt, links, clocks, idle_s, slots)
        return slots, absent

    def insert(self, slots: Ints) -> None:
        """Of links that are in the ledger, and not yet here."""
        _insert(self._places, self._ledger, self._salt, slots)
        if self._moved_rows:
            _insert(self._successors, self._ledger, self._salt, slots[slots < self._moved_rows])

    def remove(self, slots: Ints) -> None:
        _remove(self._places, self._ledger, self._salt, slots)
        if self._moved_rows:
            _remove(self._successors, self._ledger, self._salt, slots[slots < self._moved_rows])

    def keep_pace(self) -> None:
        """Call this when the ledger has grown."""
        rows, places = len(self._ledger), len(self._places)
        beyond_half = rows - places // 2
        if rows >= places:
            self.rebuild()
        elif beyond_half > 0:
            if self._successors is self._places:
                self._successors, self._cleared = np.empty(2 * places, np.int32), 0
            cleared, self._cleared = self._cleared, _CLEARED_PER_NEW_ROW * beyond_half
            self._successors[cleared : self._cleared] = ABSENT
            since_clear = beyond_half - 2 * places / _CLEARED_PER_NEW_ROW
            self._move(min(max(int(_MOVED_PER_NEW_ROW * since_clear), 0), rows))

    def rebuild(self) -> None:
        self._successors = np.full(2 << len(self._ledger).bit_length(), ABSENT, np.int32)
        self._moved_rows = 0
        self._move(len(self._ledger))

    def _move(self, due_rows: int) -> None:
        live = self._moved_rows + np.flatnonzero(self._ledger["live"][self._moved_rows : due_rows])
        _insert(self._successors, self._ledger, self._salt, live)
        self._moved_rows = due_rows
        if due_rows == len(self._ledger):
            self._places, self._moved_rows = self._successors, 0


@inlined
def scramble(value: np.uint64) -> np.uint64:
    """SplitMix64's finaliser: every bit of the input moves every bit of the output."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@inlined
def _home(places: Places, link: np.uint64, salt: int) -> int:
    return int(np.int64(scramble(link ^ np.uint64(salt)) & np.uint64(len(places) - 1)))


@inlined
def _position(places: Places, ledger: Records, link: np.uint64, salt: int) -> int:
    """Where the link is, or else where it would go."""
    position = _home(places, link, salt)
    while places[position] != ABSENT and ledger[places[position]]["link"] != link:
        position = (position + 1) & (len(places) - 1)
    return position


@kernel
def _look_up(
    places: Places,
    ledger: Records,
    salt: int,
    links: NDArray[np.uint64],
    clocks: Records,
    idle_s: float,
    slots: Ints,
) -> int:
    absent = 0
    for row in range(len(links)):
        slot = places[_position(places, ledger, links[row], salt)]
        if slot == ABSENT or has_expired(ledger[slot], clocks, idle_s):
            slot = ABSENT
            absent += 1
        slots[row] = slot
    return absent


@kernel
def _insert(places: Places, ledger: Records, salt: int, slots: Ints) -> None:
    for slot in slots:
        places[_position(places, ledger, ledger[slot]["link"], salt)] = slot


@kernel
def _remove(places: Places, ledger: Records, salt: int, slots: Ints) -> None:
    """Close each gap by moving later entries back, so that churn leaves no tombstones."""
    mask = len(places) - 1
    for slot in slots:
        gap = _position(places, ledger, ledger[slot]["link"], salt)
        position = (gap + 1) & mask
        while places[position] != ABSENT:
            home = _home(places, ledger[places[position]]["link"], salt)
            if (position - home) & mask >= (position - gap) & mask:
                places[gap], gap = places[position], position
            position = (position + 1) & mask
        places[gap] = ABSENT


@kernel
def link_seeds(links: NDArray[np.uint64], seed: np.uint64) -> NDArray[np.uint64]:
    """A link's seed depends on its id alone, so batching and order do not change decisions."""
    seeds = np.empty_like(links)
    for row in range(len(links)):
        seeds[row] = scramble(scramble(links[row]) + seed + np.uint64(0x9E3779B97F4A7C15))
    return seeds
