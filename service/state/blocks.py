"""Links as bytes. A block is a run of links, and a link its row of each of the table's arrays."""

import math
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from linkpilot.service.catalog import Setup
from linkpilot.service.limits import Limits
from linkpilot.service.state.records import UnreadableError
from linkpilot.service.table import Table, Usage


def layout_of(setup: Setup) -> Any:
    """Each array's name, dtype (as numpy describes it) and shape for one link, as JSON values."""
    arrays = Table(setup, Usage(Limits())).arrays()
    layout = [(name, array.dtype.descr, array.shape[1:]) for name, array in arrays.items()]
    return msgspec.json.decode(msgspec.json.encode(layout))


def opaque_rows(table: Table) -> dict[str, NDArray[np.void]]:
    """The arrays with one item for each slot. They are good only until the table next grows."""
    return {
        name: np.ndarray(len(array), f"V{size}", array.reshape(-1).view(np.uint8))
        for name, array in table.arrays().items()
        if (size := array.itemsize * math.prod(array.shape[1:]))
    }


def stored_link(table: Table) -> np.dtype[np.void]:
    return np.dtype([(name, rows.dtype) for name, rows in opaque_rows(table).items()])


def append_block(table: Table, start: int, block: bytes) -> int:
    """Write a block's links from this slot on, check them, and return the next slot."""
    link = stored_link(table)
    if not block or len(block) % link.itemsize:
        raise UnreadableError("a block does not hold whole links")
    links = np.frombuffer(block, link)
    slots = slice(start, start + len(links))
    table.reserve(slots.stop)
    for name, rows in opaque_rows(table).items():
        rows[slots] = links[name]
    _check_links(table, slots)
    return start + len(links)


def _check_links(table: Table, slots: slice) -> None:
    """Kernels do not check bounds, and a checksum says nothing of who wrote the bytes."""
    setup, arrays = table.setup, table.arrays()
    ranges: dict[str, tuple[float, float]] = {
        "ledger.live": (1, 1),
        "ledger.seen_s": (0, math.inf),
        "ledger.last_arm": (0, setup.profile.arm_count - 1),
    }
    ranges |= {f"policy.{name}": each for name, each in setup.policy.state_ranges().items()}
    for name, (low, high) in ranges.items():
        array, _, field = name.rpartition(".")
        values = (arrays[name] if name in arrays else arrays[array][field])[slots]
        if values.size and not (low <= values.min() and values.max() <= high):
            raise UnreadableError(f"a link's {name} is out of range")
    blocked = table.blocked[slots]
    barred = np.bitwise_count(blocked).sum(axis=1)
    if barred.max() >= setup.profile.arm_count or (~blocked & setup.blocked_by_default).any():
        raise UnreadableError("a link's allowed arms are not ones that its profile permits")
