"""802.11 presets. Rates are PHY rates in Mbit/s.

`802.11ac-80mhz-2ss-gi400` is one width, stream count and guard interval (ns), and the arm is the
MCS. 802.11n numbers its MCS across streams, so there `2ss` holds MCS 0 to 15.
`802.11ac-upto-80mhz-2ss-gi400` adds every narrower width and smaller stream count.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import NamedTuple

from linkpilot.api.presets.preset import Preset

# Per MCS: data bits per subcarrier, and the nominal SNR in dB that loses half of 1,500-byte frames.
_BITS = (1 / 2, 1, 3 / 2, 2, 3, 4, 9 / 2, 5, 6, 20 / 3, 15 / 2, 25 / 3)
_THRESHOLDS_DB = (0.3, 3.3, 5.8, 9.0, 12.1, 16.3, 17.6, 18.8, 22.9, 24.3, 28.0, 30.0)
# Mbit/s -> the same threshold.
_OFDM = {6: 0.3, 9: 2.8, 12: 3.3, 18: 5.8, 24: 9.0, 36: 12.1, 48: 16.3, 54: 17.6}
_DSSS = {1: -4.5, 2: 0.0, 5.5: 2.5, 11: 5.5}
# (MHz, streams, MCS) that 802.11ac leaves out because the bits do not divide among the encoders.
_VHT_GAPS = {(20, 1, 9), (20, 2, 9), (20, 4, 9), (80, 3, 6), (160, 3, 9)}


class _Standard(NamedTuple):
    name: str
    mcs_count: int
    symbol_us: float
    guards_ns: tuple[int, ...]
    subcarriers: dict[int, int]  # by width in MHz


_STANDARDS = (
    _Standard("802.11n", 8, 3.2, (800, 400), {20: 52, 40: 108}),
    _Standard("802.11ac", 10, 3.2, (800, 400), {20: 52, 40: 108, 80: 234, 160: 468}),
    _Standard("802.11ax", 12, 12.8, (800, 1600, 3200), {20: 234, 40: 468, 80: 980, 160: 1960}),
)


def _legacy(*families: dict[int, float] | dict[float, float]) -> Preset:
    return Preset(
        rates=tuple(float(rate) for family in families for rate in family),
        labels=tuple(f"{rate} Mbit/s" for family in families for rate in family),
        thresholds_db=tuple(each for family in families for each in family.values()),
        groups=tuple(group for group, family in enumerate(families) for _ in family),
        contended=True,
    )


def _mimo(standard: _Standard, top_mhz: int, top_streams: int, guard_ns: int, upto: bool) -> Preset:
    is_ht = standard.name == "802.11n"
    widths = [mhz for mhz in standard.subcarriers if mhz == top_mhz or (upto and mhz < top_mhz)]
    modes = list(product(widths, range(1 if upto or is_ht else top_streams, top_streams + 1)))
    arms = [(*mode, mcs) for mode in modes for mcs in range(standard.mcs_count)]
    symbol_us = standard.symbol_us + guard_ns / 1000
    return Preset(
        rates=tuple(
            standard.subcarriers[mhz] * _BITS[mcs] * streams / symbol_us
            for mhz, streams, mcs in arms
        ),
        labels=tuple(
            f"{mhz} MHz {streams}ss MCS {mcs + 8 * (streams - 1) * is_ht}"
            for mhz, streams, mcs in arms
        ),
        # The same power is spread over more bandwidth and more streams than in the first mode.
        thresholds_db=tuple(
            round(_THRESHOLDS_DB[mcs] + 10 * math.log10(mhz * streams / math.prod(modes[0])), 3)
            for mhz, streams, mcs in arms
        ),
        groups=tuple(arm // standard.mcs_count for arm in range(len(arms))),
        excluded_arms=tuple(
            arm for arm, key in enumerate(arms) if standard.name == "802.11ac" and key in _VHT_GAPS
        ),
        contended=True,
    )


WIFI: dict[str, Callable[[], Preset]] = {
    "802.11a": partial(_legacy, _OFDM),
    "802.11g": partial(_legacy, _DSSS, _OFDM),
    **{
        f"{standard.name}{'-upto' * upto}-{mhz}mhz-{streams}ss-gi{guard_ns}": partial(
            _mimo, standard, mhz, streams, guard_ns, upto
        )
        for standard in _STANDARDS
        for upto, mhz, streams, guard_ns in product(
            (False, True), standard.subcarriers, (1, 2, 3, 4), standard.guards_ns
        )
    },
}
