"""Turn a column's text into numbers or seconds. What cannot be read becomes NaN."""

import warnings
from typing import cast

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from linkpilot.api import InvalidError
from linkpilot.api.columns import Floats
from linkpilot.sim_client.logs.columns import SECONDS_PER_UNIT

_GROUPED = r"-?[1-9]\d{0,2}(,\d{3})+"
_TRUTH = {"true": "1", "false": "0", "yes": "1", "no": "0", "ack": "1", "nack": "0"}
# Forms that pandas does not guess.
_CLOCK_FORMATS = (
    "%Y.%m.%d_%H.%M.%S",  # G-NetTrack
    "%H:%M:%S",
    "%M:%S",  # what a spreadsheet makes of times with fractions of a second
    *(f"{date}%I:%M:%S %p" for date in ("", "%m/%d/%Y ", "%d/%m/%Y ", "%Y-%m-%d ")),
)
_UNIX_TIME_S = (1e9, 4e9)  # 2001 to 2096
_SPREADSHEET_DAYS = (36_000, 73_000)  # about the same years


def numbers(cells: "pd.Series[str]", separator: str) -> Floats:
    try:
        return np.array(cells.to_numpy(), np.float64)
    except ValueError:
        text = cells.str.strip().str.lower().str.replace("−", "-").replace(_TRUTH)
    with_comma = text[text.str.fullmatch(r"[-+]?[\d.]*,[\d.,]*\d(e[-+]?\d+)?")]
    if len(with_comma):
        maybe_grouped = separator != ";" and with_comma.str.fullmatch(_GROUPED).all()
        if maybe_grouped or text.str.contains(r"\d\.\d").any():
            raise InvalidError(
                f"row {with_comma.index[0]}: the comma in {with_comma.iloc[0][:40]!r} could mark"
                " decimals or thousands; save with one decimal mark and no thousands separators"
            )
    return pd.to_numeric(text.str.replace(",", "."), errors="coerce").to_numpy(
        np.float64, copy=True
    )


class TimeReader:
    """Reads the chunks of one column as seconds, in the form that its first rows have."""

    def __init__(self, separator: str, unit: str | None) -> None:
        self._separator = separator
        self._unit = unit and unit.lower()
        self._formats: list[str] | None = None  # empty for plain numbers

    def seconds(self, cells: "pd.Series[str]") -> Floats:
        if self._formats is None:
            self._formats = _date_formats(cells)
        if self._formats:
            # 01/02 is read both ways. The wrong way fails on the 13th, or leaps a month a day.
            readings = [_dates(cells, each) for each in self._formats]
            return min(readings, key=lambda each: (np.isnan(each).sum(), _span(each)))
        times = numbers(cells, self._separator)
        times[np.abs(times) > 1e20] = np.nan  # past Unix time in nanoseconds
        known = times[np.isfinite(times)]
        if self._unit is None and len(known):
            self._unit = _evident_unit(known)
        return times * SECONDS_PER_UNIT[self._unit or "s"]


def _date_formats(cells: "pd.Series[str]") -> list[str]:
    sample = cells.iloc[:100].str.strip()
    dates = sample[sample.str.contains(r"\d:\d|\d[-./]\d+[-./]\d")]
    if 2 * len(dates) <= sample.str.contains(r"\d").sum():
        return []
    example = dates.iloc[len(dates) // 2].replace(",", ".")
    with warnings.catch_warnings(action="ignore"):  # that only one order of day and month fits
        guesses = [guess_datetime_format(example, dayfirst=each) for each in (False, True)]
    formats = ["ISO8601", *_CLOCK_FORMATS, *(each.replace(".%f", "") for each in guesses if each)]
    fitting = [each for each in formats if np.isfinite(_dates(dates, each)).mean() > 0.5]
    if not fitting:
        raise InvalidError(
            f"cannot read {example[:40]!r} as a time; write 2024-01-31 12:00:00 or give --period"
        )
    return fitting[:1] if fitting[0] == "ISO8601" else list(dict.fromkeys(fitting))


def _dates(cells: "pd.Series[str]", date_format: str) -> Floats:
    text = cells.str.strip().str.replace(",", ".")
    seconds = np.full(len(text), np.nan)
    for each in dict.fromkeys([date_format, date_format.replace("%S", "%S.%f")]):
        dates = pd.to_datetime(text, format=each, errors="coerce", utc=True)
        since_1970 = (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
        seconds = np.fmin(seconds, since_1970.to_numpy(np.float64))
    return seconds


def _span(seconds: Floats) -> float:
    return float(np.nansum(np.abs(np.diff(seconds))))


def _evident_unit(times: Floats) -> str:
    typical = cast(float, np.median(times))
    for unit in ("s", "ms", "us", "ns"):
        if _UNIX_TIME_S[0] < typical * SECONDS_PER_UNIT[unit] < _UNIX_TIME_S[1]:
            return unit
    steps = np.diff(np.unique(times))
    step = np.median(steps) if len(steps) else 1.0
    maybe_days = _SPREADSHEET_DAYS[0] < typical < _SPREADSHEET_DAYS[1] and step < 1e-3
    if maybe_days or step >= 2:
        raise InvalidError(
            f"times such as {times[0]:.12g}, {step:.3g} apart, have no unit;"
            f" give --time-unit ({', '.join(SECONDS_PER_UNIT)})"
        )
    return "s"
