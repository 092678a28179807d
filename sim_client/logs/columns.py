"""Which columns of a table hold the time and the signal."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, get_args

from linkpilot.api import InvalidError
from linkpilot.api.errors import suggestion
from linkpilot.api.limits import MAX_BEAMS, check_limit
from linkpilot.sim_client.logs.table import Table

# In order of preference, where a table has several.
Signal = Literal["ack", "beams", "snr", "cqi", "latency"]
SIGNALS: tuple[Signal, ...] = get_args(Signal)
SECONDS_PER_UNIT = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "day": 86_400.0}

_UNIT_WORDS = {
    "s": "s|secs?|seconds?",
    "ms": "ms|msec|millis|milliseconds?",
    "us": "us|µs|usec|micros|microseconds?",
    "ns": "ns|nsec|nanos|nanoseconds?",
    "min": "min|minutes?",
}
_ANY_UNIT = "|".join(_UNIT_WORDS.values())
# Per role, patterns for a name's words. A later one counts only if no name fits an earlier one.
_USUAL = {
    "time": (
        rf"(t|ts|time|timestamp|time stamp|datetime|date time|elapsed|epoch)( ({_ANY_UNIT}))?",
        r"(?!.*\b(tx|air|rtt|trip|response)\b).*\b(time|timestamp|seconds|elapsed)\b.*",
        r"date",
    ),
    "snr": (r"si?nr( db)?", r"(?!.*\blin(ear)?\b).*\b(rs|ss)?si?nr\b.*"),
    "cqi": (r"cqi", r".*\b(wb)?cqi\b.*"),
    "beams": (r"(si?nr )?(beam|ssb) ?\d+( si?nr)?( db)?",),
    "latency": (r".*\b(latency|delay|rtt|ping)\b.*",),
    "rate": (r"((phy|tx|data) )?(bit ?)?rate( (mbps|mbit s|mb s))?",),
    "ack": (r"first try ack", r"ack|acked|success"),
}
_LINK_ID = re.compile(r"(c )?rnti|imsi|(ue|link|sta|station|beam|ssb|path)( id| index)?|mac")
_ROW_NUMBER = re.compile(r"|unnamed \d+|id|index|no|row|sample|seq|sequence")


@dataclass(frozen=True, kw_only=True)
class Hints:
    """What the user says about a log. A column is a name, or a number counted from 1."""

    signal: str | None = None
    columns: Sequence[str] = ()
    time_column: str | None = None
    time_unit: str | None = None
    period_s: float | None = None  # between rows; any times in the log are then ignored

    def __post_init__(self) -> None:
        for option, word, choices in (
            ("--signal", self.signal, SIGNALS),
            ("--time-unit", self.time_unit, SECONDS_PER_UNIT),
        ):
            if word is not None and word.lower() not in choices:
                raise InvalidError(f"unknown {option} {word[:100]!r}{suggestion(word, choices)}")
        if self.period_s is not None:
            if self.time_column is not None:
                raise InvalidError("give --time-column or --period, not both")
            if not 1e-6 <= self.period_s <= 86_400:
                raise InvalidError(f"--period must be from 1e-06 to 86400, not {self.period_s:g}")


@dataclass(frozen=True)
class Columns:
    signal: Signal
    values: list[int]  # for "ack", the rate and then the ACK
    time: int | None


def words_of(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).lower()))


def is_usual_name(name: str) -> bool:
    return any(_fits(role, [name]) for role in _USUAL)


def unit_in(name: str) -> str | None:
    """The unit of time that a name such as `time (ms)` ends in."""
    last = words_of(name).rpartition(" ")[2]
    return next((unit for unit, words in _UNIT_WORDS.items() if re.fullmatch(words, last)), None)


def find_columns(table: Table, hints: Hints, file_name: str) -> Columns:
    _check_one_link(table)
    given = [_locate(table, each, "--column") for each in hints.columns]
    signal = _signal(table, hints, given, file_name)
    time = _time_column(table, hints)
    needed = []
    if signal is None:
        needed.append(f"--signal ({', '.join(SIGNALS)})")
    values = given or _usual_columns(table, signal, time)
    if signal == "latency" and table.names:
        values.sort(key=lambda column: words_of(table.names[column]))  # so that order is no matter
    if not values:
        needed.append("--column")
    if time is None and hints.period_s is None and signal != "latency":
        several = len(table.value_columns) > 1
        needed.append("--time-column or " * several + "--period (seconds between rows)")
    if needed or signal is None:
        raise InvalidError(f"{_what_is_there(table)}; give {' and '.join(needed)}")
    _check_count(table, signal, values)
    if time in values:
        raise InvalidError(f"{table.describe(time)} cannot be both the time and the signal")
    return Columns(signal, values, time)


def _check_one_link(table: Table) -> None:
    """Several links' rows in turn would pass for one link with a wild channel."""
    for column, name in enumerate(table.names):
        if _LINK_ID.fullmatch(words_of(name)):
            ids = [row[column] for row in table.sample if column < len(row)]
            if 3 * sum(before != after for before, after in pairwise(ids)) > max(len(ids), 6):
                raise InvalidError(
                    f"{table.describe(column)} keeps changing, so the rows are of several links;"
                    " keep one link's rows, or give each beam or path a column of its own"
                )


def _fits(role: str, names: Sequence[str]) -> list[int]:
    words = [words_of(name[:200]) for name in names]
    for pattern in _USUAL[role]:
        if found := [column for column, each in enumerate(words) if re.fullmatch(pattern, each)]:
            return found
    return []


def _locate(table: Table, wanted: str, option: str) -> int:
    found = [at for at, name in enumerate(table.names) if words_of(name) == words_of(wanted)]
    if len(found) == 1:
        return found[0]
    if wanted.isdecimal() and len(wanted) < 9 and 1 <= int(wanted) <= table.width:
        return int(wanted) - 1
    if found or wanted.isdecimal() or not table.names:
        raise InvalidError(f"{option} {wanted!r}: give a number from 1 to {table.width}")
    raise InvalidError(f"{option}: no column is named {wanted!r}{suggestion(wanted, table.names)}")


def _signal(table: Table, hints: Hints, given: list[int], file_name: str) -> Signal | None:
    if hints.signal is not None:
        return next(each for each in SIGNALS if each == hints.signal.lower())
    names = [table.names[column] for column in given] if given and table.names else table.names
    for signal in SIGNALS:
        if _fits(signal, names) and (signal != "ack" or _fits("rate", names)):
            return signal
    # Paths are named after networks or routes, and a bare column has no name, but the file has.
    bare: list[Signal] = ["snr", "cqi"] if len(table.value_columns) == 1 else []
    possible: list[Signal] = ["latency"] if table.names else bare
    named = [signal for signal in possible if _fits(signal, [file_name])]
    return named[0] if len(named) == 1 else None


def _time_column(table: Table, hints: Hints) -> int | None:
    if hints.time_column is not None:
        return _locate(table, hints.time_column, "--time-column")
    found = _fits("time", table.names) if hints.period_s is None else []
    if len(found) > 1:
        raise InvalidError(f"the time could be {_either(table, found)}; give --time-column")
    return found[0] if found else None


def _usual_columns(table: Table, signal: Signal | None, time: int | None) -> list[int]:
    if table.misfit:
        return []
    others = [column for column in table.value_columns if column != time]
    found = _fits(signal, table.names) if signal else []
    if signal == "ack":
        return found and _fits("rate", table.names) + found
    if signal == "beams" and found:
        return sorted(found, key=lambda column: int(re.findall(r"\d+", table.names[column])[0]))
    if signal in ("beams", "latency") and not found and table.names:
        times = _fits("time", table.names)
        others = [at for at in others if not _ROW_NUMBER.fullmatch(words_of(table.names[at]))]
        return [column for column in others if column not in times]
    if signal in ("beams", "latency"):
        return found or others
    # Above a lone column there may be a title, but a usual name says that it is something else.
    lone = len(table.value_columns) == 1 and not any(map(is_usual_name, table.names))
    return found or (others if len(others) == 1 and (lone or not table.names) else [])


def _check_count(table: Table, signal: Signal, values: list[int]) -> None:
    if signal in ("snr", "cqi") and len(values) > 1:
        raise InvalidError(
            f"the {signal.upper()} could be {_either(table, values)}; give one --column"
        )
    if signal == "ack" and len(values) != 2:
        raise InvalidError("a packet log needs --column twice: the rate in Mbit/s, then the ACK")
    if signal in ("beams", "latency") and len(set(values)) < 2:
        choice = "beam" if signal == "beams" else "path"
        raise InvalidError(
            f"{table.describe(values[0])} is one {choice}, which leaves nothing to choose;"
            f" give --column for each {choice}, or another --signal"
        )
    if signal == "latency" and table.names:
        units = {unit_in(table.names[column]) for column in values} - {None}
        if len(units) > 1:
            raise InvalidError("the latencies are in different units; give --column for each path")
    check_limit("columns to replay", len(values), MAX_BEAMS)


def _either(table: Table, columns: list[int]) -> str:
    return " or ".join(map(table.describe, columns[:4]))


def _what_is_there(table: Table) -> str:
    if table.misfit:
        return f"{table.misfit}, so columns go by number"
    if not table.names:
        return "it has no header" + ", so columns go by number from 1" * (table.width > 1)
    listed = ", ".join(repr(name[:40]) for name in table.names[:12] if name)
    return f"its columns ({listed}{', …' * (table.width > 12)}) do not settle what to replay"
