"""A log's usable rows on one unbroken time line, kept on disk so that any length fits."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from linkpilot.api import InvalidError
from linkpilot.api.columns import Floats, Ints
from linkpilot.sim_client.logs.cells import TimeReader, numbers
from linkpilot.sim_client.logs.columns import (
    Columns,
    Hints,
    Signal,
    find_columns,
    is_usual_name,
    unit_in,
)
from linkpilot.sim_client.logs.table import MISSING, Table, read_table

PACKETS_PER_WINDOW = 25  # about two for each of a dozen rates
_GAP_PERIODS = 5
_CHUNK_ROWS = 1_000_000
_UNTIMED_PERIOD_S = 1.0  # for latencies, whose order is all that counts
_RANGES: dict[Signal, tuple[tuple[float, ...], tuple[float, ...], str]] = {
    "snr": ((-50,), (100,), "an SNR from −50 to 100 dB"),
    "beams": ((-50,), (100,), "an SNR from −50 to 100 dB"),
    "cqi": ((0,), (15,), "a CQI from 0 to 15"),
    "latency": ((0,), (1e15,), "a latency of 0 or more"),
    "ack": ((0.1, 0), (50_000, 1), "a rate in Mbit/s and an ACK of 0 or 1"),
}
_NO_VALUE = "with no value"
_UNREADABLE = "unreadable"
_OUT_OF_RANGE = "out of range"
_REPEATED = "with a repeated time"


@dataclass(kw_only=True)
class LogFacts:
    signal: Signal
    columns: list[str]
    timed: bool  # by a time column, or by a stated period
    rows: int = 0  # used
    skipped: Counter[str] = field(default_factory=Counter)  # by reason; blank rows are not data
    period_s: float = 0.0  # the usual time between rows
    duration_s: float = 0.0  # without the gaps
    longest_step_s: float = 0.0  # between rows that are not a gap apart
    gaps: int = 0
    gaps_s: float = 0.0
    jumps_back: int = 0


@dataclass(frozen=True)
class Log:
    """Use it in a `with` block, which frees its temporary files."""

    facts: LogFacts
    _times: BinaryIO
    _values: BinaryIO

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._times.close()
        self._values.close()

    def between(self, start_s: float, end_s: float) -> tuple[Floats, Floats]:
        """time_s[row] and values[row, column], with one more row at each end if there is one."""
        times = _mapped(self._times)
        first, last = np.searchsorted(times, [start_s, end_s])
        rows = slice(max(first - 1, 0), last + 1)
        return times[rows], self.values(rows)

    def values(self, rows: slice | Ints) -> Floats:
        return np.asarray(_mapped(self._values).reshape(self.facts.rows, -1)[rows])

    def chunks(self) -> Iterator[Floats]:
        for start in range(0, self.facts.rows, _CHUNK_ROWS):
            yield self.values(slice(start, start + _CHUNK_ROWS))


def _mapped(file: BinaryIO) -> Floats:
    """Mapped afresh each time, so that the pages leave memory when the caller is done."""
    return np.asarray(np.memmap(file, np.float64, "r"))


def read_log(path: Path, hints: Hints | None = None) -> Log:
    """Read and check the whole file."""
    with ExitStack() as on_error:
        times, values = (on_error.enter_context(tempfile.TemporaryFile()) for _ in range(2))
        try:
            log = Log(_spool(path, hints or Hints(), times, values), times, values)
        except InvalidError as error:
            raise InvalidError(f"{path.name}: {error}") from None
        on_error.pop_all()
        return log


def _spool(path: Path, hints: Hints, times_file: BinaryIO, values_file: BinaryIO) -> LogFacts:
    with path.open(encoding="utf-8-sig", errors="replace") as text:
        table = read_table(text, is_usual_name)
        columns = find_columns(table, hints, path.stem)
        reader = _RowReader(table, columns, hints)
        line = _TimeLine(reader.facts)
        for times, values in reader.chunks():
            played_s, kept = line.extend(times)
            played_s.tofile(times_file)
            values[kept].tofile(values_file)
    reader.check()
    line.check()
    return reader.facts


class _RowReader:
    """Yields the rows that have a time and sensible values, and accounts for the others."""

    def __init__(self, table: Table, columns: Columns, hints: Hints) -> None:
        self._table, self._columns = table, columns
        self._period_s = hints.period_s or _UNTIMED_PERIOD_S
        time_name = table.names[columns.time] if table.names and columns.time is not None else ""
        self._time_reader = TimeReader(table.separator, hints.time_unit or unit_in(time_name))
        self._examples: dict[str, str] = {}
        self._rows_seen = 0
        self.facts = LogFacts(
            signal=columns.signal,
            columns=[table.label(column) for column in columns.values],
            timed=columns.time is not None or hints.period_s is not None,
        )

    def chunks(self) -> Iterator[tuple[Floats, Floats]]:
        time = self._columns.time
        wanted = self._columns.values + ([] if time is None else [time])
        for cells in self._table.chunks(wanted, self.facts.skipped):
            if cells.empty:
                continue
            values = [
                numbers(cells.iloc[:, at], self._table.separator)
                for at in range(len(self._columns.values))
            ]
            if time is None:
                times = (self._rows_seen + np.arange(len(cells))) * self._period_s
            else:
                times = self._time_reader.seconds(cells.iloc[:, -1])
            self._rows_seen += len(cells)
            read = np.column_stack([*values, times])
            read = read[self._usable(cells, read)]
            yield read[:, -1], read[:, :-1]

    def _usable(self, cells: pd.DataFrame, read: Floats) -> NDArray[np.bool_]:
        low, high, _ = _RANGES[self._columns.signal]
        absent = ~np.isfinite(read)
        unreadable = absent[:, : cells.shape[1]].copy()
        text = pd.Series(cells.to_numpy()[unreadable], dtype=object)
        unreadable[unreadable.copy()] = ~text.str.strip().str.lower().isin(MISSING)
        values = read[:, :-1]
        # A beam that was not heard is a finding; any other signal needs all its cells.
        lacks = np.all if self._columns.signal == "beams" else np.any
        usable = np.ones(len(read), bool)
        for reason, faults in (
            (_UNREADABLE, unreadable),
            (_NO_VALUE, (lacks(absent[:, :-1], axis=1) | absent[:, -1])[:, None]),
            (_OUT_OF_RANGE, (values < low) | (values > high)),
        ):
            rows, columns = np.nonzero(faults & usable[:, None])
            if len(rows):
                self.facts.skipped[reason] += len(np.unique(rows))
                usable[rows] = False
                cell = cells.iat[rows[0], columns[0]]
                where = self._table.describe(int(cells.columns[columns[0]]))
                example = f"{str(cell)[:40]!r} in row {cells.index[rows[0]]}, {where}"
                self._examples.setdefault(reason, example)
        return usable

    def check(self) -> None:
        """A few bad cells are dirt. Many mean that the file is being misread."""
        skipped, expected = self.facts.skipped, _RANGES[self._columns.signal][2]
        for reason, tolerated, advice in (
            (
                _UNREADABLE,
                max(3, self._rows_seen / 100),
                "write plain numbers and one form of time",
            ),
            (_OUT_OF_RANGE, self.facts.rows, f"expected {expected}; check --signal and --column"),
        ):
            if skipped[reason] > tolerated:
                raise InvalidError(
                    f"{skipped[reason]:,} rows are {reason}, such as {self._examples[reason]};"
                    f" {advice}"
                )
        if self.facts.rows < 2 and not skipped[_REPEATED]:
            names = ", ".join(map(repr, self.facts.columns[:4]))
            raise InvalidError(
                f"fewer than two rows have a time and a value in {names}; check --column"
            )


class _TimeLine:
    """Drops repeated times, and cuts out gaps and jumps back so that the rows follow on."""

    def __init__(self, facts: LogFacts) -> None:
        self._facts = facts
        self._last_s = np.nan
        self._gap_s = np.inf

    def extend(self, times: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        """The played time of the rows to keep, and which those are."""
        facts = self._facts
        # Unix times carry rounding errors of a fraction of a microsecond.
        steps = np.diff(times, prepend=self._last_s).round(6)
        self._last_s = times[-1] if len(times) else self._last_s
        kept = np.ones(len(steps), bool) if facts.signal == "ack" else steps != 0
        facts.skipped += Counter({_REPEATED: int((~kept).sum())})
        steps = np.nan_to_num(steps[kept])
        if not facts.period_s and (steps > 0).any():
            self._learn_period(steps[steps > 0])
        gaps, jumps_back = steps > self._gap_s, steps < 0
        facts.gaps += int(gaps.sum())
        facts.gaps_s += float(steps[gaps].sum())
        facts.jumps_back += int(jumps_back.sum())
        steps[gaps | jumps_back] = facts.period_s
        played_s = (facts.duration_s + steps.cumsum()).round(6)
        facts.rows += len(steps)
        facts.duration_s = float(played_s.max(initial=facts.duration_s))
        facts.longest_step_s = float(steps.max(initial=facts.longest_step_s))
        return played_s, kept

    def _learn_period(self, steps: Floats) -> None:
        usual_s, long_s = np.quantile(steps, [0.5, 0.9], method="lower")
        self._facts.period_s = float(usual_s)
        periods = PACKETS_PER_WINDOW if self._facts.signal == "ack" else _GAP_PERIODS
        self._gap_s = max(periods * usual_s, 2 * long_s)  # the second is for rows in bursts

    def check(self) -> None:
        facts = self._facts
        if facts.jumps_back > facts.rows / 4:
            raise InvalidError(
                "its times keep running backwards; sort it oldest first, or check --time-column"
            )
        if not facts.period_s or facts.skipped[_REPEATED] > 4 * facts.rows:
            raise InvalidError(
                "most rows repeat the time of the one before, so its clock is too coarse;"
                " give --period (seconds between rows)"
            )
