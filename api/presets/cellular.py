"""NR and LTE downlink presets. The arm is the MCS, and rates are bits per resource element."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from linkpilot.api.presets.preset import Preset

CodeRates = Mapping[int, Sequence[float]]
"""Bits per symbol -> code rates × 1024, in the order of the table's index."""

# 3GPP TS 38.214, tables 5.1.3.1-1 to -3.
_NR_MCS: dict[int, CodeRates] = {
    1: {
        2: (120, 157, 193, 251, 308, 379, 449, 526, 602, 679),
        4: (340, 378, 434, 490, 553, 616, 658),
        6: (438, 466, 517, 567, 616, 666, 719, 772, 822, 873, 910, 948),
    },
    2: {
        2: (120, 193, 308, 449, 602),
        4: (378, 434, 490, 553, 616, 658),
        6: (466, 517, 567, 616, 666, 719, 772, 822, 873),
        8: (682.5, 711, 754, 797, 841, 885, 916.5, 948),
    },
    3: {
        2: (30, 40, 50, 64, 78, 99, 120, 157, 193, 251, 308, 379, 449, 526, 602),
        4: (340, 378, 434, 490, 553, 616),
        6: (438, 466, 517, 567, 616, 666, 719, 772),
    },
}
# Tables 5.2.2.1-2 to -4, from CQI 1. LTE's table is the first.
_CQI: dict[int, CodeRates] = {
    1: {2: (78, 120, 193, 308, 449, 602), 4: (378, 490, 616), 6: (466, 567, 666, 772, 873, 948)},
    2: {
        2: (78, 193, 449),
        4: (378, 490, 616),
        6: (466, 567, 666, 772, 873),
        8: (711, 797, 885, 948),
    },
    3: {2: (30, 50, 78, 120, 193, 308, 449, 602), 4: (378, 490, 616), 6: (466, 567, 666, 772)},
}
# LTE defines block sizes, not efficiencies. These are TS 36.213's for 50 resource blocks.
# fmt: off
_LTE_BLOCK_BITS = (
    1384, 1800, 2216, 2856, 3624, 4392, 5160, 6200, 6968, 7992,
    7992, 8760, 9912, 11448, 12960, 14112, 15264, 15264, 16416, 18336,
    19848, 21384, 22920, 25456, 27376, 28336, 30576, 31704, 36696,
)
# fmt: on
_LTE_DATA_ELEMENTS = 50 * 120
_HALF_TO_TENTH_LOST_DB = 0.55  # a CQI is defined at 10% loss, a threshold at 50%


def threshold_db(efficiency: float) -> float:
    """The SNR that loses half of the blocks: Shannon's, plus a gap fitted to 500-bit LDPC."""
    return 10 * math.log10(2**efficiency - 1) + 0.95 + 0.2 * efficiency


def _efficiencies(table: CodeRates) -> list[float]:
    return [bits * code_rate / 1024 for bits, rates in table.items() for code_rate in rates]


def _preset(efficiencies: Sequence[float], cqi_table: int) -> Preset:
    return Preset(
        rates=tuple(efficiencies),
        labels=tuple(f"MCS {mcs}" for mcs in range(len(efficiencies))),
        thresholds_db=tuple(round(threshold_db(each), 3) for each in efficiencies),
        cqi_edges_db=tuple(
            round(threshold_db(each) + _HALF_TO_TENTH_LOST_DB, 3)
            for each in _efficiencies(_CQI[cqi_table])
        ),
    )


CELLULAR: dict[str, Callable[[], Preset]] = {
    **{f"nr-table{n}": partial(_preset, _efficiencies(_NR_MCS[n]), n) for n in _NR_MCS},
    "lte": partial(_preset, [bits / _LTE_DATA_ELEMENTS for bits in _LTE_BLOCK_BITS], 1),
}
