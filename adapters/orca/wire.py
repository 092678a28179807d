"""The lines of ORCA's API version 3, as orca-rcd relays them. Every number is hexadecimal.

A rate is its group's index × 16 + its place in the group.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

API_VERSION = 3
RATES_PER_GROUP = 16
_STATION_FIELDS = 8  # between the action and the bitmaps
_MOST_TRIES, _MOST_FRAMES = 31, 1024
_MAC = re.compile(r"[0-9a-f]{2}(:[0-9a-f]{2}){5}")


class Version(NamedTuple):
    major: int


class Group(NamedTuple):
    number: int
    kind: str  # ht, vht, cck or ofdm
    streams: int
    width_mhz: int
    short_guard: bool
    airtimes_ns: tuple[int, ...]  # of a 1,200-byte frame at each of its rates


class Interface(NamedTuple):
    phy: str
    name: str
    monitored: frozenset[str]  # kinds of line, such as txs and stats


class StopEcho(NamedTuple):
    phy: str
    interface: str
    stopped: frozenset[str]


class Station(NamedTuple):
    phy: str
    mac: str
    interface: str
    is_manual: bool
    rates: frozenset[int]


class Departure(NamedTuple):
    phy: str
    mac: str


class Status(NamedTuple):
    """Of one frame or aggregate. Only the last try of the last stage can have delivered any."""

    phy: str
    mac: str
    time_s: float
    frames: int
    acked: int
    is_probe: bool
    stages: tuple[tuple[int, int], ...]  # (rate, tries)


class RateSuccess(NamedTuple):
    """Minstrel's estimate, for each rate that was tried since its last update."""

    phy: str
    mac: str
    rate: int
    chance: float


class Ranking(NamedTuple):
    """Ends each of Minstrel's updates."""

    phy: str
    mac: str
    best: int
    most_robust: int


class ModeEcho(NamedTuple):
    phy: str
    mac: str
    mode: str


class Refusal(NamedTuple):
    reason: str


Echo = StopEcho | ModeEcho | Refusal
Event = Version | Group | Interface | Station | Departure | Status | RateSuccess | Ranking | Echo


def parse(line: str) -> Event | None:
    """None for a line of no use to the bridge. Raises ValueError for a malformed one."""
    phy, stamp, kind, *fields = line.split(";")
    match kind, fields:
        case "txs", _:
            return _status(phy, stamp, fields)
        case "orca_version", [major, *_]:
            return Version(int(major, 16))
        case "group", _:
            return _group(fields)
        case "if", ["add", name, modes]:
            return Interface(phy, name, frozenset(modes.split(",")))
        case "stop", [name, modes]:
            return StopEcho(phy, name, frozenset(modes.split(",")))
        case "stats", [mac, rate, per_mille, *_]:
            return RateSuccess(phy, checked_mac(mac), int(rate, 16), int(per_mille, 16) / 1000)
        case "best_rates", [mac, best, *_, most_robust]:
            return Ranking(phy, checked_mac(mac), int(best, 16), int(most_robust, 16))
        case "sta", ["remove", mac, *_]:
            return Departure(phy, checked_mac(mac))
        case "sta", [_, *described]:
            return _station(phy, described)
        case "rc_mode", [mac, mode, *_]:
            return ModeEcho(phy, checked_mac(mac), mode)
        case "#error", _:
            return Refusal(";".join(fields))
    return None


def checked_mac(text: str) -> str:
    if not _MAC.fullmatch(text):
        raise ValueError(f"{text!r} is not a MAC address")
    return text


def link_id(mac: str) -> int:
    return int(mac.replace(":", ""), 16)


def _status(phy: str, stamp: str, fields: list[str]) -> Status:
    mac, frames, acked, probe, *chain = fields
    used = (stage.split(",") for stage in chain if not stage.startswith(","))
    stages = tuple((int(rate, 16), int(tries, 16)) for rate, tries, _ in used)
    counts = int(frames, 16), int(acked, 16)
    status = Status(phy, checked_mac(mac), int(stamp, 16) / 1e9, *counts, probe == "1", stages)
    if len(chain) != 4 or not 0 <= status.acked <= status.frames <= _MOST_FRAMES:
        raise ValueError("impossible counts")
    if not all(0 < tries <= _MOST_TRIES for _, tries in stages):
        raise ValueError("impossible tries")
    return status


def _group(fields: list[str]) -> Group:
    number, _, kind, streams, width, guard, *airtimes = fields
    airtimes_ns = tuple(int(airtime, 16) for airtime in airtimes if airtime)
    width_mhz = {"0": 20, "1": 40, "2": 80, "3": 160}.get(width, 0)
    group = Group(int(number, 16), kind, int(streams, 16), width_mhz, guard == "1", airtimes_ns)
    if min(group.streams, width_mhz, *airtimes_ns) <= 0:
        raise ValueError("impossible group")
    return group


def _station(phy: str, fields: list[str]) -> Station:
    mac, interface, mode, *_ = fields
    rates = frozenset(
        group * RATES_PER_GROUP + place
        for group, bitmap in enumerate(fields[_STATION_FIELDS:])
        for place in range(RATES_PER_GROUP)
        if int(bitmap, 16) >> place & 1
    )
    return Station(phy, checked_mac(mac), interface, mode == "manual", rates)


def monitor(phy: str, interface: str, kinds: Iterable[str], on: bool) -> str:
    return f"{phy};{'start' if on else 'stop'};{interface};{','.join(sorted(kinds))}"


def set_mode(station: Station, mode: str) -> str:
    return f"{station.phy};rc_mode;{station.mac};{mode}"


def set_rates(station: Station, stages: Sequence[tuple[int, int]]) -> str:
    chain = ";".join(f"{rate:x},{tries:x}" for rate, tries in stages)
    return f"{station.phy};set_rates;{station.mac};{chain}"


def set_probe(station: Station, rate: int) -> str:
    """With no power: the kernel refuses one unless power control is manual too."""
    return f"{station.phy};set_probe;{station.mac};{rate:x},1"
