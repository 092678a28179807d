"""Links as bytes. A block holds some links' rows of each of a table's arrays, array by array."""

import math
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from linkpilot.service.catalog import Setup
from linkpilot.service.limits import Limits
from linkpilot.service.state.records import UnreadableError
from linkpilot.service.table import Table, Usage

Bytes = NDArray[np.uint8]


def layout_of(setup: Setup) -> Any:
    """Each array's name, dtype (as numpy describes it) and shape for one link, as JSON values."""
    arrays = Table(setup, Usage(Limits())).arrays()
    layout = [(name, array.dtype.descr, array.shape[1:]) for name, array in arrays.items()]
    return msgspec.json.decode(msgspec.json.encode(layout))


def byte_rows(table: Table) -> list[Bytes]:
    """Views of the arrays as [slot, byte]. They are good only until the table next grows."""
    return [
        array.reshape(-1)
        .view(np.uint8)
        .reshape(len(array), array.itemsize * math.prod(array.shape[1:]))
        for array in table.arrays().values()
    ]


def append_block(table: Table, start: int, payload: memoryview) -> int:
    """Write a block's links from this slot on, check them, and return the next slot."""
    count, extra = divmod(len(payload), sum(rows.shape[1] for rows in byte_rows(table)))
    if extra or not count:
        raise UnreadableError("a block does not hold whole links")
    table.reserve(start + count)
    remaining = np.frombuffer(payload, np.uint8)
    for rows in byte_rows(table):
        size = count * rows.shape[1]
        rows[start : start + count] = remaining[:size].reshape(count, rows.shape[1])
        remaining = remaining[size:]
    _check_links(table, slice(start, start + count))
    return start + count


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
