"""Links as bytes. A block is a run of links, and a link its row of each of the table's arrays."""

import math
from typing import Any

import msgspec
import numpy as np
from numpy.lib.format import descr_to_dtype
from numpy.typing import NDArray

from linkpilot.service.catalog import Setup
from linkpilot.service.clock import MOST_CLOCKS, Time
from linkpilot.service.limits import Limits
from linkpilot.service.state.records import Layout, UnreadableError
from linkpilot.service.table import Table, Usage


def layout_of(setup: Setup) -> Layout:
    arrays = Table(setup, Usage(Limits())).arrays()
    arrays = {name: array for name, array in arrays.items() if all(array.shape[1:])}  # any bytes
    layout = [(name, array.dtype.descr, array.shape[1:]) for name, array in arrays.items()]
    return msgspec.json.decode(msgspec.json.encode(layout), type=Layout)


def opaque_rows(table: Table) -> dict[str, NDArray[np.void]]:
    """The arrays with one item for each slot. They are good only until the table next grows."""
    return {
        name: np.ndarray(len(array), f"V{size}", array.reshape(-1).view(np.uint8))
        for name, array in table.arrays().items()
        if (size := array.itemsize * math.prod(array.shape[1:]))
    }


def stored_link(table: Table) -> np.dtype[np.void]:
    return np.dtype([(name, rows.dtype) for name, rows in opaque_rows(table).items()])


class BlockReader:
    """Fills an empty table. Links that were laid out in another way are converted by field."""

    def __init__(self, table: Table, time: Time, former_layout: Layout | None) -> None:
        self.count = 0
        self._table, self._converts = table, former_layout is not None
        self._time = time._replace(dated_by=time.current)  # which format 1's links went by
        self._link = stored_link(table) if former_layout is None else link_dtype(former_layout)

    def append(self, block: bytes, stale_rows: bytes) -> None:
        table = self._table
        if not block or len(block) % self._link.itemsize:
            raise UnreadableError("a block does not hold whole links")
        links = np.frombuffer(block, self._link)
        if stale_rows:
            bits = np.frombuffer(stale_rows, np.uint8)
            links = links[np.unpackbits(bits, count=len(links), bitorder="little") == 0]
        slots = slice(self.count, self.count + len(links))
        table.reserve(slots.stop)
        if self._converts:
            self._convert(links, slots)
        else:
            for name, rows in opaque_rows(table).items():
                rows[slots] = links[name]
        _check_links(table, slots)
        self.count = slots.stop

    def _convert(self, links: NDArray[np.void], slots: slice) -> None:
        """What the former layout lacked is as in a new link."""
        table = self._table
        _copy_namesakes(links, {"ledger": table.ledger[slots]})
        table.reset(np.arange(slots.start, slots.stop), self._time)
        _copy_namesakes(links, {name: array[slots] for name, array in table.arrays().items()})


def _copy_namesakes(old: NDArray[np.void], new: dict[str, NDArray[Any]]) -> None:
    for name in new.keys() & (old.dtype.names or ()):
        source, target = old[name], new[name]
        if source.shape != target.shape:
            continue
        if target.dtype.names:
            _copy_namesakes(source, {field: target[field] for field in target.dtype.names})
        elif source.dtype.kind in "biuf":
            target[...] = source


def link_dtype(layout: Layout) -> np.dtype[np.void]:
    try:
        link = np.dtype([(name, _dtype(descr), tuple(shape)) for name, descr, shape in layout])
    except (TypeError, ValueError):
        link = np.dtype([])
    if link.hasobject or not {"ledger", "blocked"} <= set(link.names or ()):
        raise UnreadableError("the layout of its links is damaged")
    return link


def _dtype(descr: Any) -> np.dtype[Any]:
    """From numpy's description, whose tuples JSON has turned into lists."""
    fields: Any = [(name, kind, *map(tuple, shape)) for name, kind, *shape in descr]
    is_plain = len(fields) == 1 and fields[0][0] == ""
    return descr_to_dtype(fields[0][1] if is_plain else fields)


def _check_links(table: Table, slots: slice) -> None:
    """Kernels do not check bounds, and a checksum says nothing of who wrote the bytes."""
    setup, arrays = table.setup, table.arrays()
    ranges: dict[str, tuple[float, float]] = {
        "ledger.live": (1, 1),
        "ledger.seen_s": (0, math.inf),
        "ledger.clock": (0, MOST_CLOCKS - 1),
        "ledger.last_arm": (0, setup.profile.arm_count - 1),
    }
    ranges |= {f"policy.{name}": each for name, each in setup.policy.state_ranges().items()}
    for name, (low, high) in ranges.items():
        array, _, field = name.rpartition(".")
        values = (arrays[name] if name in arrays else arrays[array][field])[slots]
        if values.size and not (low <= values.min() and values.max() <= high):
            raise UnreadableError(f"a link's {name} is out of range")
    blocked = table.blocked[slots]
    barred = np.unpackbits(blocked.view(np.uint8), axis=1).sum(axis=1)
    if (barred >= setup.profile.arm_count).any() or (~blocked & setup.blocked_by_default).any():
        raise UnreadableError("a link's allowed arms are not ones that its profile permits")
