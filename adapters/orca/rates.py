"""A profile made of the rates that an access point announces."""

import math
from collections.abc import Container, Iterable
from typing import NamedTuple

from linkpilot.adapters.orca.wire import RATES_PER_GROUP, Group
from linkpilot.api import Profile, get_preset

_FRAME_BITS = 8 * 1200
# Preamble, ACK and contention, which the announced airtimes leave out. The frames of an aggregate
# share them; CCK and OFDM frames go alone.
_OVERHEAD_NS = 150_000
_USUAL_AGGREGATE = 16
_SHORT_GUARD_DB = 0.3  # also keeps the long guard interval in reach, one rung below
_RETRY_STEP = 2  # rates down its group, for a chain's second stage

_MCS_DB = get_preset("802.11ac-20mhz-1ss-gi800").thresholds_db
_LEGACY_DB = get_preset("802.11g").thresholds_db
# By kind of group and place in it. CCK lists its four rates twice, for two preambles.
_THRESHOLDS_DB = {"ht": _MCS_DB, "vht": _MCS_DB, "cck": 2 * _LEGACY_DB[:4], "ofdm": _LEGACY_DB[4:]}


class Rate(NamedTuple):
    number: int  # ORCA's
    mbps: float
    threshold_db: float
    label: str
    family: tuple[str, int, int]  # rates that may fail together


class RateTable:
    """The arm is a rate's place in `rates`. Kinds of group that are not known are left out."""

    def __init__(self, groups: Iterable[Group]) -> None:
        self.rates = [
            _rate(group, place)
            for group in sorted(groups)
            for place in range(min(len(group.airtimes_ns), len(_THRESHOLDS_DB.get(group.kind, ()))))
        ]
        self.arms = {rate.number: arm for arm, rate in enumerate(self.rates)}

    def retry_chain(
        self, arm: int, fallback: int, safest: int, allowed: Container[int]
    ) -> list[int]:
        """Ever slower arms, and last of all the safest."""
        chain = [arm]
        has_step = self.rates[arm].number % RATES_PER_GROUP >= _RETRY_STEP
        for each in (arm - _RETRY_STEP * has_step, fallback):
            if each in allowed and self.rates[each].mbps < self.rates[chain[-1]].mbps:
                chain.append(each)
        return list(dict.fromkeys([*chain, safest]))

    def profile(self, name: str, max_outage: float) -> Profile:
        families = list(dict.fromkeys(rate.family for rate in self.rates))
        return Profile(
            name=name,
            rates=[rate.mbps for rate in self.rates],
            labels=[rate.label for rate in self.rates],
            thresholds_db=[rate.threshold_db for rate in self.rates],
            groups=[families.index(rate.family) for rate in self.rates],
            contended=True,
            max_outage=max_outage,
        )


def _rate(group: Group, place: int) -> Rate:
    number = group.number * RATES_PER_GROUP + place
    aggregates = group.kind.endswith("ht")
    cost_ns = group.airtimes_ns[place] + _OVERHEAD_NS / (_USUAL_AGGREGATE if aggregates else 1)
    # The same power is spread over more bandwidth and more streams.
    spread_db = 10 * math.log10(group.streams * group.width_mhz / 20)
    threshold_db = _THRESHOLDS_DB[group.kind][place] + spread_db
    label = f"{number:x} {group.kind}"
    if aggregates:
        label += f"{group.width_mhz} {group.streams}ss MCS {place}" + " sgi" * group.short_guard
    return Rate(
        number,
        round(1000 * _FRAME_BITS / cost_ns, 3),
        round(threshold_db + _SHORT_GUARD_DB * group.short_guard, 3),
        label,
        (group.kind, group.streams, group.width_mhz),
    )
