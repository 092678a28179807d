"""Link id -> slot, by open addressing over the ledger.

The index is a power of two of slots (or ABSENT), at most half full.
"""

import numpy as np
from numpy.typing import NDArray

from linkpilot.policies.interface import Ints, Records
from linkpilot.policies.jit import inlined, kernel

Index = NDArray[np.int32]
ABSENT = -1


@inlined
def scramble(value: np.uint64) -> np.uint64:
    """SplitMix64's finaliser: every bit of the input moves every bit of the output."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@inlined
def _home(index: Index, link: np.uint64, salt: int) -> int:
    # The salt is secret, so that no choice of ids can pile up in one place.
    return int(np.int64(scramble(link ^ np.uint64(salt)) & np.uint64(len(index) - 1)))


@inlined
def _position(index: Index, ledger: Records, link: np.uint64, salt: int) -> int:
    """Where the link is, or else where it would go."""
    position = _home(index, link, salt)
    while index[position] != ABSENT and ledger[index[position]]["link"] != link:
        position = (position + 1) & (len(index) - 1)
    return position


@inlined
def _place(index: Index, link: np.uint64, salt: int, slot: int) -> None:
    position = _home(index, link, salt)
    while index[position] != ABSENT:
        position = (position + 1) & (len(index) - 1)
    index[position] = slot


@kernel
def look_up(
    index: Index,
    ledger: Records,
    salt: int,
    links: NDArray[np.uint64],
    expired_before_s: float,
    slots: Ints,
) -> int:
    """Fill `slots`, and count the links that are ABSENT. An expired link is absent."""
    absent = 0
    for row in range(len(links)):
        slot = index[_position(index, ledger, links[row], salt)]
        if slot == ABSENT or ledger[slot]["seen_s"] < expired_before_s:
            slot = ABSENT
            absent += 1
        slots[row] = slot
    return absent


@kernel
def insert(index: Index, ledger: Records, salt: int, slots: Ints) -> None:
    """Of links that are not in the index."""
    for slot in slots:
        _place(index, ledger[slot]["link"], salt, slot)


@kernel
def insert_all(index: Index, ledger: Records, salt: int) -> None:
    for slot in range(len(ledger)):
        if ledger[slot]["live"]:
            _place(index, ledger[slot]["link"], salt, slot)


@kernel
def remove(index: Index, ledger: Records, salt: int, slots: Ints) -> None:
    """Close each gap by moving later entries back, so that churn leaves no tombstones."""
    mask = len(index) - 1
    for slot in slots:
        gap = _position(index, ledger, ledger[slot]["link"], salt)
        position = (gap + 1) & mask
        while index[position] != ABSENT:
            home = _home(index, ledger[index[position]]["link"], salt)
            if (position - home) & mask >= (position - gap) & mask:
                index[gap], gap = index[position], position
            position = (position + 1) & mask
        index[gap] = ABSENT


@kernel
def link_seeds(links: NDArray[np.uint64], seed: np.uint64) -> NDArray[np.uint64]:
    """A link's seed depends on its id alone, so batching and order do not change decisions."""
    seeds = np.empty_like(links)
    for row in range(len(links)):
        seeds[row] = scramble(scramble(links[row]) + seed + np.uint64(0x9E3779B97F4A7C15))
    return seeds
