"""Which stored block holds each link of a table.

A checkpoint packs the links that have changed into new blocks, wherever their slots lie. Their old
copies go stale. A block that is mostly stale has its other links moved too, and is deleted, so both
the writes and the space stay within twice what is needed.
"""

import numpy as np
from numpy.typing import NDArray

from linkpilot.policies.interface import Ints, Records
from linkpilot.policies.jit import kernel

Places = NDArray[np.int32]
NOWHERE = -1
_UNSTORED = -2
_MOST_SMALL_BLOCKS = 64  # each checkpoint leaves one; past this many they are merged


class Placement:
    def __init__(self, block_links: int) -> None:
        self.block_links = block_links
        self.checksums: dict[int, int] = {}  # by block; the caller sets those of new ones
        self._places = np.empty(0, np.int32)  # by slot: block × block_links + row
        self._sizes = np.zeros(0, np.int64)  # by block; 0 if its number is free
        self._is_current = np.zeros((0, block_links), np.bool_)

    def revise(self, ledger: Records) -> tuple[Places, Places, list[int]]:
        """Place every link that must be stored now. None is dirty afterwards.

        Returns their slots, each slot's rank among those (else NOWHERE), and the blocks they fill.
        """
        full, known = self.block_links, len(self._places)
        self._places.resize(len(ledger), refcheck=False)
        self._places[known:] = NOWHERE
        current, live = _drop_changed(ledger, self._places, full, len(self._sizes))
        is_kept = 2 * current > self._sizes
        is_small = is_kept & (2 * self._sizes < full)
        if is_small.sum() > _MOST_SMALL_BLOCKS:
            is_kept &= ~is_small
        moved = live - int(current[is_kept].sum())
        count = -(-moved // full)
        sizes = np.pad(self._sizes * is_kept, (0, max(0, count - int((~is_kept).sum()))))
        blocks = np.flatnonzero(sizes == 0)[:count]
        sizes[blocks] = np.minimum(full, moved - full * np.arange(count))
        self._sizes, self._is_current = sizes, np.zeros((len(sizes), full), np.bool_)
        slots, ranks = np.empty(moved, np.int32), np.empty(len(ledger), np.int32)
        _place(self._places, is_kept, blocks, self._is_current, slots, ranks)
        self.checksums = {block: each for block, each in self.checksums.items() if is_kept[block]}
        return slots, ranks, blocks.tolist()

    def stale_rows(self) -> dict[int, bytes]:
        """For each block that has some, a little-endian bit for each row."""
        blocks = np.flatnonzero(self._is_current.sum(axis=1) < self._sizes)
        is_stale = ~self._is_current[blocks]
        is_stale &= np.arange(self.block_links) < self._sizes[blocks, None]
        bits = np.packbits(is_stale, axis=1, bitorder="little")
        return dict(zip(blocks.tolist(), map(bytes, bits), strict=True))


@kernel
def _drop_changed(ledger: Records, places: Places, full: int, blocks: int) -> tuple[Ints, int]:
    """Returns the links that each block still holds as they are, and the live links in all."""
    current, live = np.zeros(blocks, np.int64), 0
    for slot, link in enumerate(ledger):
        live += link["live"]
        if not link["live"]:
            places[slot] = NOWHERE
        elif link["dirty"] or places[slot] < 0:
            places[slot], link["dirty"] = _UNSTORED, False
        else:
            current[places[slot] // full] += 1
    return current, live


@kernel
def _place(
    places: Places,
    is_kept: NDArray[np.bool_],
    blocks: Ints,
    is_current: NDArray[np.bool_],
    slots: Places,
    ranks: Places,
) -> None:
    full, rank, block, row = is_current.shape[1], 0, 0, 0
    is_current_at = is_current.reshape(-1)
    for slot, place in enumerate(places):
        ranks[slot] = NOWHERE
        if place == _UNSTORED or (place >= 0 and not is_kept[place // full]):
            places[slot], slots[rank], ranks[slot] = blocks[block] * full + row, slot, rank
            rank += 1
            block, row = (block + 1, 0) if row + 1 == full else (block, row + 1)
        if place != NOWHERE:
            is_current_at[places[slot]] = True
