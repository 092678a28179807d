"""A text table as a logger or a spreadsheet left it: its separator, its header and its rows."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from typing import TextIO

import numpy as np
import pandas as pd

from linkpilot.api import InvalidError

MISSING = frozenset({"", "-", "--", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"})
_SEPARATORS = "\t;|, "  # a comma may be a decimal mark and a space part of a date, so they go last
_SAMPLE_LINES = 200
_CHUNK_CELLS = 200_000
_VALUE = re.compile(r"[-+−]?[.,]?\d[\d\s.,:/_+\-eETZ]*([AP]M)?")  # a number or a date
_ONE_NUMBER = re.compile(r"[-+−]?\d+(,\d+)?")
_UNIT = re.compile(r"[(\[]?(s|sec|ms|us|µs|ns|min|dB|dBm|Mbps|Mbit/s)[)\]]?", re.IGNORECASE)

Row = list[str]


@dataclass(frozen=True)
class Table:
    separator: str
    names: Row  # one per column; empty if there is no header, or if it does not fit the rows
    misfit: str  # why a header was not used
    width: int
    value_columns: list[int]  # those that hold numbers or dates
    sample: list[Row]  # the first rows of data
    first_row: int  # counted from 1, as a spreadsheet does
    rows: Iterator[Row]

    def label(self, column: int) -> str:
        """Short and printable, so that it can name an arm."""
        name = "".join(filter(str.isprintable, self.names[column] if self.names else ""))
        return name[:32] or f"column {column + 1}"

    def describe(self, column: int) -> str:
        named = self.names and self.names[column]
        return f"column {self.names[column][:40]!r}" if named else f"column {column + 1}"

    def chunks(self, columns: Sequence[int], skipped: Counter[str]) -> Iterator[pd.DataFrame]:
        """The text of these columns, indexed by row. Rows that cannot be data go to `skipped`."""
        start = self.first_row
        while rows := list(islice(self.rows, max(_CHUNK_CELLS // self.width, 100))):
            usable = np.fromiter(map(any, rows), bool)
            for index in np.flatnonzero(np.fromiter(map(len, rows), int) != self.width):
                if any(rows[index][self.width :]):
                    usable[index] = False
                    skipped["with more cells than the table has columns"] += 1
                rows[index] = (rows[index] + [""] * self.width)[: self.width]
            cells = pd.DataFrame(rows, range(start, start + len(rows)), dtype=object)
            start += len(rows)
            yield cells.loc[usable, list(columns)]


def read_table(text: TextIO, is_usual_name: Callable[[str], bool]) -> Table:
    """Look at the first lines, and leave the rest of `text` to be read as the rows are used."""
    lines = list(islice(text, _SAMPLE_LINES))
    separator = _separator([line.strip() for line in lines if line.strip()])
    rows = _rows(chain(lines, text), separator)
    sample = [[cell.strip() for cell in row] for row in islice(rows, _SAMPLE_LINES)]
    data = [row for row in sample if any(map(_VALUE.fullmatch, row))]
    width = Counter(map(len, reversed(data))).most_common(1)[0][0] if data else 0
    value_columns = _value_columns(data, width)
    if not value_columns:
        raise InvalidError("found no table of numbers; a log is UTF-8 text, such as a CSV file")
    names, start = _header(sample, value_columns, is_usual_name)
    if separator == " " and names[:1] == ["#"]:  # as numpy writes a header
        names = names[1:]
    misfit = ""
    # Between spaces, a name of two words would shift all that follow it.
    fits = len(names) == width if separator == " " else len(names) > value_columns[-1]
    if names and not fits:
        names, misfit = [], f"its header names {len(names)} columns but its rows have {width}"
    width = max(width, len(names))
    names = names and names + [""] * (width - len(names))
    sample = sample[start:]
    return Table(
        separator, names, misfit, width, value_columns, sample, start + 1, chain(sample, rows)
    )


def _separator(lines: list[str]) -> str:
    last = lines[-1 - len(lines) // 2 :]  # past any title
    if all(map(_ONE_NUMBER.fullmatch, last)):
        words = [line for line in lines if not _ONE_NUMBER.fullmatch(line)]
        if words and not any("," in line for line in words):
            return ";"  # one named column, whose commas are decimal marks
    common = (each for each in _SEPARATORS if 2 * sum(each in line for line in last) > len(last))
    return next(common, ";")


def _rows(lines: Iterator[str], separator: str) -> Iterator[Row]:
    if separator == " ":
        lines = map(str.strip, lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        yield from reader
    except csv.Error as error:
        raise InvalidError(f"not a table at line {reader.line_num}: {error}") from None


def _is_word(cell: str) -> bool:
    return cell.lower() not in MISSING and not _VALUE.fullmatch(cell)


def _value_columns(data: list[Row], width: int) -> list[int]:
    def holds_values(column: int) -> bool:
        cells = [row[column] for row in data if column < len(row)]
        values = sum(bool(_VALUE.fullmatch(cell)) for cell in cells)
        return values > 0 and values >= sum(map(_is_word, cells))

    return list(filter(holds_values, range(width)))


def _header(
    sample: list[Row], value_columns: list[int], is_usual_name: Callable[[str], bool]
) -> tuple[Row, int]:
    """The column names, if there are any, and the index of the first row of data."""

    def words(row: Row) -> int:
        return sum(_is_word(row[column]) for column in value_columns if column < len(row))

    def is_data(row: Row) -> bool:
        alone = len(value_columns) > 1 and sum(map(bool, row)) == 1  # such as a date for a title
        return not (alone or words(row)) and any(map(_VALUE.fullmatch, row))

    def is_units(row: Row) -> bool:
        return any(map(_UNIT.fullmatch, row)) and not any(map(is_usual_name, row))

    def merit(index: int) -> tuple[bool, int, int]:
        row = sample[index]
        usual = sum(map(is_usual_name, row))
        # A title is too short, and a first row with one bad cell has too many numbers.
        fits = 2 * (sum(map(bool, row)) if usual else words(row)) > len(value_columns)
        return fits, usual, words(row)

    start = next((index for index, row in enumerate(sample) if is_data(row)), len(sample))
    above = [index for index in range(start) if words(sample[index])]
    candidates = [index for index in above if not is_units(sample[index])]
    best = max(reversed(candidates), key=merit, default=None)
    if best is None or not merit(best)[0]:
        with_values = (at for at in range(start) if any(map(_VALUE.fullmatch, sample[at])))
        return [], next(with_values, start)
    names = sample[best]
    if best + 1 in above and is_units(sample[best + 1]):
        pairs = zip_longest(names, sample[best + 1][: len(names)], fillvalue="")
        return [" ".join(pair).strip() for pair in pairs], best + 2
    return names, best + 1
