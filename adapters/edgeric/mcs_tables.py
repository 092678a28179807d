"""Tells which MCS table a UE is on, from the sizes of its transport blocks.

The table is not reported, and it belongs to the UE: srsRAN keeps a UE on qam64 until it knows its
capabilities, and for good if they lack the cell's table.
"""

import math
from bisect import bisect_left
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from linkpilot.api import InvalidError, Profile, get_preset


class McsTable(NamedTuple):
    name: str  # in the gNB's configuration
    preset: str
    highest_with_csi_rs: int

    def with_csi_rs(self, mcs: int) -> int:
        """What the gNB makes of `mcs` in a slot that carries CSI-RS."""
        return min(max(mcs - 1, 0), self.highest_with_csi_rs)


QAM64 = McsTable("qam64", "nr-table1", 26)
QAM256 = McsTable("qam256", "nr-table2", 24)
TABLES = frozenset({QAM64, QAM256, McsTable("qam64lowse", "nr-table3", 28)})

# TS 38.214, table 5.1.3.2-1.
_SMALL_BLOCKS_BITS = (
    *range(24, 192, 8), *range(192, 384, 16), *range(384, 576, 24), *range(576, 768, 32),
    768, 808, 848, 888, 928, 984, 1032, 1064, *range(1128, 1352, 32), *range(1352, 1928, 64),
    1928, 2024, 2088, 2152, 2216, 2280, 2408, *range(2472, 2857, 64), 2976, 3104, 3240, 3368,
    3496, 3624, 3752, 3824,
)  # fmt: skip
_LOW_RATE_BITS = 0.5  # per element: QPSK at a code rate of 1/4, and no denser modulation is lower
# Neither symbols nor layers are reported. DM-RS takes half a symbol, or all from three layers.
_ELEMENTS_PER_PRB = {
    layers * elements
    for layers, step in ((1, 6), (2, 6), (3, 12), (4, 12))
    for elements in range(24, 157, step)
}


def block_bytes(bits_per_element: float, elements: int) -> int:
    """The transport block size of TS 38.214, 5.1.3.2. `elements` counts all layers."""
    bits = bits_per_element * elements
    if bits <= _SMALL_BLOCKS_BITS[-1]:
        step = 2 ** max(3, int(math.log2(bits)) - 6)
        return _SMALL_BLOCKS_BITS[bisect_left(_SMALL_BLOCKS_BITS, bits // step * step)] // 8
    step = 2 ** (int(math.log2(bits - 24)) - 5)
    with_crc = max(3840, step * int((bits - 24) / step + 0.5)) + 24
    if bits_per_element <= _LOW_RATE_BITS:
        code_blocks = math.ceil(with_crc / 3816)
    else:
        code_blocks = math.ceil(with_crc / 8424) if with_crc - 24 > 8424 else 1
    return int(code_blocks * math.ceil(with_crc / (8 * code_blocks))) - 3


@lru_cache(maxsize=2**15)
def tables_that_give(mcs: int, prbs: int, size_bytes: int) -> frozenset[McsTable]:
    """One grant often fits more than one table. Grants at two or three MCSs seldom do."""
    return frozenset(
        table
        for table in TABLES
        for rate in get_preset(table.preset).rates[mcs : mcs + 1]
        if prbs and any(block_bytes(rate, prbs * each) == size_bytes for each in _ELEMENTS_PER_PRB)
    )


def table_of(profile: Profile) -> McsTable:
    """The table whose rates, in any unit, are the arms of an expanded profile."""
    for table in TABLES:
        rates = np.array(get_preset(table.preset).rates)
        if profile.arm_count == len(profile.rates) == len(rates):
            scaled = rates * profile.rates[-1] / rates[-1]
            if np.allclose(profile.rates, scaled, rtol=0.05):
                return table
    raise InvalidError(f"the arms of profile {profile.name!r} are not an MCS table of 5G NR")
