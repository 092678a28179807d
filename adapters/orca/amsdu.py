"""When a station may be taken from Minstrel without harm to its A-MSDU limit.

Minstrel starts a station with A-MSDU off, and raises the limit as its rates prove good. Manual mode
freezes the limit, and no command sets or shows it. But Minstrel's statistics go on in either mode,
and the limit follows from them as in the kernel's `minstrel_ht_get_max_amsdu_len`.
"""

import math
from collections import deque

from linkpilot.adapters.orca.rates import RateTable
from linkpilot.adapters.orca.wire import RATES_PER_GROUP, Ranking

_OFF, _MOST_BYTES = 1, math.inf
_SETTLING_UPDATES = 20  # a second, if the station has traffic
# One stream's MCS 1, 3 and 7 at 20 MHz, which the kernel compares the most robust rate with.
_MCS_1, _MCS_3, _MCS_7 = 0x1, 0x3, 0x7


class AmsduLimit:
    def __init__(self) -> None:
        self.success: dict[int, float] = {}  # Minstrel's, by rate
        self._due: deque[float] = deque(maxlen=_SETTLING_UPDATES)
        self._in_force: float | None = None

    def update(self, ranking: Ranking, table: RateTable, is_manual: bool) -> None:
        self._due.append(self._limit_bytes(ranking, table))
        if not is_manual:
            self._in_force = self._due[-1]

    def forget(self) -> None:
        """Until Minstrel next sets it."""
        self._in_force = None

    @property
    def is_settled(self) -> bool:
        """It is the largest that there is, or that Minstrel has found in a while."""
        is_full = len(self._due) == _SETTLING_UPDATES
        return self._in_force == (max(self._due) if is_full else _MOST_BYTES)

    @property
    def is_outdated(self) -> bool:
        return self._in_force not in self._due

    def _limit_bytes(self, ranking: Ranking, table: RateTable) -> float:
        def is_slower_than(rate: int) -> bool:
            return table.airtime_ns(ranking.most_robust) > table.airtime_ns(rate)

        if self._success(ranking.most_robust) < 0.5:
            return _OFF
        if is_slower_than(_MCS_1):
            return 500
        if is_slower_than(_MCS_3):
            return 1600
        if is_slower_than(_MCS_7) or self._success(ranking.best) < 0.75:
            return 3200
        return _MOST_BYTES

    def _success(self, rate: int) -> float:
        """Minstrel takes an untried rate to do as well as the faster ones of its group."""
        faster = range(rate, (rate // RATES_PER_GROUP + 1) * RATES_PER_GROUP)
        return self.success.get(rate, max(self.success.get(each, 0.0) for each in faster))
