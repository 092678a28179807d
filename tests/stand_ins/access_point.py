"""An access point that speaks ORCA's API version 3. Unaided, it follows Minstrel-HT's rule.

Every station always has data. The channel and airtimes are modelled. The lines, what the kernel
refuses and the A-MSDU limit follow the real one's source, and aggregates follow ath9k's. The A-MSDU
limit is only kept, and does not change the frames.
"""

from collections import deque
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from linkpilot.adapters.orca.bridge import Bridge, Settings
from linkpilot.adapters.orca.sockets import REFRESH_S
from linkpilot.api import get_preset
from linkpilot.sim_client import minstrel
from linkpilot.sim_client.channels.snr import SLOT_S, SNR_CHANNELS, sample
from linkpilot.sim_client.radio import SHALLOW_DB, Radio, curve

_START_NS = 1_800_000_000 * 10**9
_FRAME_BITS = 9600
_OVERHEAD_S, _LONGEST_AGGREGATE_S, _MOST_FRAMES = 150e-6, 0.004, 32
_COLLISION_CHANCE = 0.03
_WIFI_GAIN_DB = 8.0  # over the channels' means, which suit a cell
_ROUND_TRIP_S = 0.002
UNLIMITED = 11454  # the longest A-MSDU of 802.11ac


class Group(NamedTuple):
    kind: str
    streams: int
    width: int  # 0, 1, 2 for 20, 40, 80 MHz
    short_guard: int

    def rates(self):
        """In Mbit/s."""
        if self.kind in ("cck", "ofdm"):
            legacy = get_preset("802.11g").rates
            return 2 * legacy[:4] if self.kind == "cck" else legacy[4:]
        name = (
            f"802.11ac-{20 << self.width}mhz-{self.streams}ss-gi{400 if self.short_guard else 800}"
        )
        return get_preset(name).rates[: 8 if self.kind == "ht" else 10]


def _groups(kind, widths):
    return [
        Group(kind, streams, width, guard)
        for width, guard, streams in product(range(widths), (0, 1), (1, 2, 3, 4))
    ]


GROUPS = [*_groups("ht", 2), Group("cck", 1, 0, 0), Group("ofdm", 1, 0, 0), *_groups("vht", 3)]
LAPTOP = [group for group in GROUPS if group.kind == "vht" and group.streams <= 2]
PHONE = [
    group for group in GROUPS if group.kind == "cck" or (group.kind == "ht" and group.streams <= 2)
]
OLD = [group for group in GROUPS if group.kind == "ofdm"]
SENSOR = [group for group in GROUPS if group[:3] == ("ht", 1, 0)]


@dataclass
class Score:
    delivered: int = 0
    tried: int = 0  # frames, each time they are tried
    dropped: int = 0  # frames that outlasted their chain
    seconds: float = 0.0

    @property
    def goodput(self):
        """In Mbit/s."""
        return self.delivered * _FRAME_BITS / self.seconds / 1e6

    @property
    def outage(self):
        return 1 - self.delivered / self.tried


class Station:
    def __init__(self, number, groups, snr_db, rng):
        self.mac = f"02:00:00:00:00:{number + 1:02x}"
        self.snr_db = snr_db
        places = [(group, mcs) for group in groups for mcs in range(len(group.rates()))]
        self.rates = [GROUPS.index(group) * 16 + mcs for group, mcs in places]
        self.frame_s = np.array([_FRAME_BITS / group.rates()[mcs] / 1e6 for group, mcs in places])
        self.frames = np.clip(_LONGEST_AGGREGATE_S // self.frame_s, 1, _MOST_FRAMES).astype(int)
        self.is_legacy = np.array([group.kind in ("cck", "ofdm") for group, _ in places])
        self.frames[self.is_legacy] = 1
        # A second stream and a short guard interval each cost what the room's echoes decide.
        stream_db, guard_db = rng.uniform(3, 9), rng.uniform(0, 1.5)
        legacy_db = get_preset("802.11g").thresholds_db
        base_db = {"cck": 2 * legacy_db[:4], "ofdm": legacy_db[4:]}
        base_db["ht"] = base_db["vht"] = get_preset("802.11ac-20mhz-1ss-gi800").thresholds_db
        nominal_db = [
            base_db[each.kind][mcs]
            + np.dot((each.streams - 1, *each[2:]), (stream_db, 3, guard_db))
            for each, mcs in places
        ]
        self.radio = Radio.draw(nominal_db, rng, SHALLOW_DB)
        self.associate()

    def associate(self):
        self.mode, self.chain, self.probe = "auto", [], None
        self.amsdu_limit = 1  # in bytes
        throughputs = 1 / (self.frame_s + _OVERHEAD_S / self.frames)
        groups = [rate // 16 for rate in self.rates]
        self.minstrel = minstrel.new_minstrel(throughputs, groups, retries_slower=False)

    def described(self):
        bitmaps = [0] * len(GROUPS)
        for rate in self.rates:
            bitmaps[rate // 16] |= 1 << rate % 16
        listed = ";".join(f"{bitmap:x}" for bitmap in bitmaps)
        return f"{self.mac};phy0-ap0;{self.mode};auto;6c;3c;14;32;{listed}"

    def next_chain(self, time_s, rng):
        """(arm, tries) of each stage, whether the first is a probe, and Minstrel's statistics."""
        is_update = time_s >= self.minstrel.timers[0]["update_at_s"]
        tried = np.flatnonzero(self.minstrel.counts[1]) if is_update else ()
        arm, is_probe = minstrel.minstrel_choose(self.minstrel, time_s, rng)
        best = self.minstrel.chain[0]
        # Minstrel-HT keeps legacy rates out of a chain that starts with an MCS.
        arms = [
            best if self.is_legacy[each] > self.is_legacy[best] else each
            for each in self.minstrel.chain
        ]
        statistics = self._update(tried, *arms) if is_update else []
        chain, probe = [(int(each), 2) for each in arms], (arm, 1) * is_probe
        if self.mode == "manual":
            chain, probe, self.probe = self.chain or chain, self.probe, None
        return [probe, *chain[1:]] if probe else chain, bool(probe), statistics

    def _update(self, tried, best, second, robust):
        success, mbps = np.nan_to_num(self.minstrel.success), _FRAME_BITS / self.frame_s / 1e6
        if self.mode == "auto":
            limits = [
                (success[robust] < 0.5, 1),
                (mbps[robust] < 12.9, 500),
                (mbps[robust] < 25.9, 1600),
                (mbps[robust] < 64.9 or success[best] < 0.75, 3200),
                (True, UNLIMITED),
            ]
            self.amsdu_limit = next(limit for applies, limit in limits if applies)
        ranked = ";".join(f"{self.rates[arm]:x}" for arm in (best, second, second, second, robust))
        return [
            *(
                f"stats;{self.mac};{self.rates[arm]:x};{int(1000 * success[arm]):x};0;0;0;0;0"
                for arm in tried
            ),
            f"best_rates;{self.mac};{ranked}",
        ]


class AccessPoint:
    def __init__(self, channel, seconds, *, kinds=(LAPTOP,), version=3, gain_db=0.0, seed=0):
        self._rng = rng = np.random.default_rng(seed)
        snr_db = sample(SNR_CHANNELS[channel], round(seconds / SLOT_S), len(kinds), rng)
        self.stations = [
            Station(number, groups, snr_db[:, number] + _WIFI_GAIN_DB + gain_db, rng)
            for number, groups in enumerate(kinds)
        ]
        self.seconds, self.score, self.version = seconds, Score(), version
        self.monitored = set()
        self.commands, self.refused = [], []
        self._turns = 0

    def greeting(self):
        yield f"*;0;orca_version;{self.version};0;1"
        yield "*;0;#start;iface;txs,rxs,stats,tprc_echo"
        for number, group in enumerate(GROUPS):
            airtimes = [f"{round(1000 * _FRAME_BITS / rate):x}" for rate in group.rates()]
            fields = [f"{number:x}", f"{16 * number:x}", *map(str, group), *airtimes, "", ""][:16]
            yield f"*;0;group;{';'.join(fields)}"
        yield "phy0;0;add;ath9k;1;tpc,0;mrr;1;0,40,0,2;30"
        yield f"phy0;0;if;add;phy0-ap0;{','.join(self.monitored)}"
        for station in self.stations:
            yield f"phy0;0;sta;add;{station.described()}"

    def recreate_interface(self):
        """As `wifi reload` does. Returns the lines it causes, of which none names the interface."""
        self.monitored.clear()
        lines = [self.event(f"sta;remove;{station.mac};;;") for station in self.stations]
        for station in self.stations:
            station.associate()
            lines.append(self.event(f"sta;add;{station.described()}"))
        return lines

    def event(self, text):
        return f"phy0;{_START_NS + round(self.score.seconds * 1e9):x};{text}"

    def command(self, line):
        """Returns the lines that answer it."""
        self.commands.append(line)
        try:
            is_echoed = self._carry_out(line.split(";"))
        except (ValueError, KeyError):
            self.refused.append(line)
            return ["*;0;#error;Invalid argument"]
        return [self.event(line.partition(";")[2])] * is_echoed

    def _carry_out(self, fields):
        stations = {station.mac: station for station in self.stations}
        match fields:
            case ["phy0", "start" | "stop" as action, "phy0-ap0", listed]:
                change = (
                    self.monitored.update if action == "start" else self.monitored.difference_update
                )
                change(listed.split(","))
            case ["phy0", "rc_mode", mac, "auto" | "manual" as mode]:
                stations[mac].mode, stations[mac].chain = mode, []
            case ["phy0", "set_rates", mac, *stages] if 1 <= len(stages) <= 4:
                stations[mac].chain = [_stage(stations[mac], stage) for stage in stages]
            case ["phy0", "set_probe", mac, stage]:
                stations[mac].probe = _stage(stations[mac], stage)
            case _:
                raise ValueError
        return not fields[1].startswith("set_")

    def transmit(self):
        """One aggregate to the next station, through its chain. Returns the lines it causes."""
        station = self.stations[self._turns % len(self.stations)]
        self._turns += 1
        chain, is_probe, statistics = station.next_chain(self.score.seconds, self._rng)
        lines = [self.event(each) for each in statistics if "stats" in self.monitored]
        frames = 1 if is_probe else int(min(station.frames[arm] for arm, _ in chain))
        stages, acked = [], 0
        for arm, most_tries in chain:
            tries = 0
            while tries < most_tries and not acked:
                tries, acked = tries + 1, self._try(station, arm, frames)
            if tries:
                stages.append(f"{station.rates[arm]:x},{tries:x},")
        self.score.dropped += frames * (not acked)
        listed = ";".join([*stages, ",,", ",,", ",,"][:4])
        line = self.event(f"txs;{station.mac};{frames:x};{acked:x};{is_probe:d};{listed}")
        return lines + [line] * ("txs" in self.monitored)

    def _try(self, station, arm, frames):
        sent_s = self.score.seconds + station.frame_s[arm] * np.arange(frames)
        snr_db = station.snr_db.take((sent_s / SLOT_S).astype(int), mode="wrap")
        chances = curve(snr_db - station.radio.thresholds_db[arm], station.radio.width_db)
        is_clear = self._rng.random() >= _COLLISION_CHANCE
        acked = int(is_clear * (self._rng.random(frames) < chances).sum())
        minstrel.minstrel_observe(station.minstrel, arm, acked, frames - acked)
        self.score.seconds += _OVERHEAD_S + frames * station.frame_s[arm]
        self.score.delivered += acked
        self.score.tried += frames
        return acked


def _stage(station, text):
    rate, tries = (int(each, 16) for each in text.split(","))
    if station.mode != "manual":
        raise ValueError
    return station.rates.index(rate), tries


def run_unaided(access_point):
    while access_point.score.seconds < access_point.seconds:
        access_point.transmit()
    return access_point.score


class Bridged:
    """An access point and a bridge in simulated time. Commands take a round trip to arrive."""

    def __init__(self, access_point, pilot, **settings):
        self.access_point, self.notices = access_point, []
        self.bridge = Bridge(pilot, Settings(**settings), self.notices.append)
        self._on_their_way = deque()
        self.tell(access_point.greeting())

    def tell(self, lines):
        for line in lines:
            self.bridge.observe(line)

    def run(self, until_s):
        score, refresh_at_s = self.access_point.score, 0.0
        while score.seconds < until_s:
            if score.seconds >= refresh_at_s:
                refresh_at_s = score.seconds + REFRESH_S
                self.bridge.refresh()
                due_s = score.seconds + _ROUND_TRIP_S
                self._on_their_way.extend((due_s, each) for each in self.bridge.take_commands())
            while self._on_their_way and self._on_their_way[0][0] <= score.seconds:
                self.tell(self.access_point.command(self._on_their_way.popleft()[1]))
            self.tell(self.access_point.transmit())
        return score
