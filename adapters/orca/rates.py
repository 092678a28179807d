"""A profile made of the rates that an access point announces."""

import math
from collections.abc import Collection, Iterable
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
# ath9k fits an aggregate into this time at the chain's slowest stage, and sends none if a stage is
# a legacy rate.
_LONGEST_AGGREGATE_NS, _MOST_FRAMES = 4_000_000, 32
_MOST_GOODPUT_FOR_RETRIES = 0.02  # the share that shorter aggregates may cost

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
    airtime_ns: int
    most_frames: int  # in an aggregate whose chain has this rate


class RateTable:
    """The arm is a rate's place in `rates`. Kinds of group that are not known are left out."""

    def __init__(self, groups: Iterable[Group]) -> None:
        self.rates = [
            _rate(group, place)
            for group in sorted(groups)
            for place in range(min(len(group.airtimes_ns), len(_THRESHOLDS_DB.get(group.kind, ()))))
        ]
        self.arms = {rate.number: arm for arm, rate in enumerate(self.rates)}

    def airtime_ns(self, number: int) -> float:
        """Infinite for a rate that is not known."""
        return self.rates[self.arms[number]].airtime_ns if number in self.arms else math.inf

    def retry_arms(self, arm: int, allowed: Collection[int]) -> list[int]:
        """Those that may follow `arm` in a chain and keep its aggregates, the safest first."""
        first = self.rates[arm]

        def frame_ns(stage: int) -> float:
            frames = min(first.most_frames, self.rates[stage].most_frames)
            return first.airtime_ns + _OVERHEAD_NS / frames

        longest_ns = frame_ns(arm) / (1 - _MOST_GOODPUT_FOR_RETRIES)
        keeping = [each for each in allowed if frame_ns(each) <= longest_ns]
        return sorted(keeping, key=lambda each: self.rates[each].threshold_db)

    def retry_chain(self, arm: int, fallback: int, retry_arms: list[int]) -> list[int]:
        """Ever safer arms."""
        chain = [arm]
        has_step = self.rates[arm].number % RATES_PER_GROUP >= _RETRY_STEP
        for each in (arm - _RETRY_STEP * has_step, fallback, retry_arms[0]):
            is_safer = self.rates[each].threshold_db < self.rates[chain[-1]].threshold_db
            if is_safer and each in retry_arms:
                chain.append(each)
        return chain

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
    aggregates, airtime_ns = group.kind.endswith("ht"), group.airtimes_ns[place]
    cost_ns = airtime_ns + _OVERHEAD_NS / (_USUAL_AGGREGATE if aggregates else 1)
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
        airtime_ns,
        min(max(_LONGEST_AGGREGATE_NS // airtime_ns, 1), _MOST_FRAMES) if aggregates else 1,
    )
