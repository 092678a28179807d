"""Turn the lists, arrays and single numbers that callers give into arrays of one layout."""

import array
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from linkpilot.api.errors import InvalidError

Ids = NDArray[np.uint64]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

_ID, _INT, _FLOAT = np.dtype(np.uint64), np.dtype(np.int64), np.dtype(np.float64)
NO_IDS: Ids = np.empty(0, _ID)
NO_INTS: Ints = np.empty(0, _INT)
NO_FLOATS: Floats = np.empty(0, _FLOAT)


def id_column(name: str, values: Any, *beside: Any) -> Ids:
    """A single id is repeated to the length of the columns `beside` it."""
    if type(values) is np.ndarray and values.ndim == 1:
        if values.dtype is _ID:
            return values if values.flags.carray else values.copy()
        if values.dtype.kind in "iu" and len(values) > 16 and values.min() >= 0:
            return values.astype(_ID)
        values = values.tolist()
    elif isinstance(values, int | np.integer):
        values = [values] * max((len(each) for each in beside if np.ndim(each)), default=1)
    return np.frombuffer(_whole_numbers(name, values, "Q"), _ID)


def _whole_numbers(name: str, values: Any, typecode: str) -> "array.array[int]":
    """numpy would round 1.5, and ids past 2**63 in a list, without a word."""
    if getattr(values, "ndim", 1) > 1:
        raise InvalidError(f"{name} must be one column, not of shape {values.shape}")
    try:
        numbers = values if type(values) is list else list(values)
        if numbers and isinstance(numbers[0], bool | np.bool_):
            raise InvalidError(f"{name} must be numbers, not a mask of booleans")
        return array.array(typecode, numbers)
    except (TypeError, OverflowError):
        bits = 8 * array.array(typecode).itemsize
        raise InvalidError(f"{name} must be whole numbers from 0 to 2**{bits} - 1") from None


def int_column(name: str, values: ArrayLike | None, rows: int) -> Ints:
    """A value that is not a whole number becomes -1, so that its row alone is refused."""
    return NO_INTS if values is None else _as_ints(_numbers(name, values, rows))


def count_columns(acks: ArrayLike | None, nacks: ArrayLike | None, rows: int) -> tuple[Ints, Ints]:
    if acks is None or nacks is None:
        return int_column("outcomes.acks", acks, rows), int_column("outcomes.nacks", nacks, rows)
    acked, nacked = _numbers("outcomes.acks", acks, rows), _numbers("outcomes.nacks", nacks, rows)
    if acked.dtype is not nacked.dtype:
        acked, nacked = _read_beside(acked, nacked), _read_beside(nacked, acked)
    return _as_ints(acked), _as_ints(nacked)


def _read_beside(column: NDArray[Any], partner: NDArray[Any]) -> NDArray[Any]:
    """`~` negates numpy's booleans, but turns Python's into -2 and -1. A list may hold both."""
    if partner.dtype.kind == "b" and column.dtype.kind == "i":
        negated = ~partner
        if ((column == ~partner.astype(_INT)) | (column == negated)).all():
            return negated
    return column


def _as_ints(column: NDArray[Any]) -> Ints:
    if column.dtype is _INT and column.flags.carray:
        return column
    if column.dtype.kind == "f":
        column = np.where((column == np.rint(column)) & (np.abs(column) < 2.0**62), column, -1)
    return column.astype(_INT)


def float_column(name: str, values: ArrayLike | None, rows: int) -> Floats:
    if values is None:
        return NO_FLOATS
    column = _numbers(name, values, rows)
    return column if column.dtype is _FLOAT and column.flags.carray else column.astype(_FLOAT)


def _numbers(name: str, values: ArrayLike, rows: int) -> NDArray[Any]:
    try:
        column = np.asarray(values)
    except ValueError:
        raise InvalidError(f"{name} must be one column of numbers") from None
    if column is not values and isinstance(values, np.ma.MaskedArray):
        column = np.where(np.ma.getmaskarray(values), np.nan, column)
    if column.dtype.kind not in "iufb" and column.size:
        raise InvalidError(f"{name} must hold numbers, not {column.dtype.name} values")
    if column.shape == (rows,):
        return column
    if column.ndim == 0:
        return column.repeat(rows)
    if column.ndim > 1:
        raise InvalidError(f"{name} must be one column, not of shape {column.shape}")
    raise InvalidError(f"{name} has {len(column)} rows but link has {rows}")


def link_id(link: Any) -> int:
    return int(id_column("link", [link])[0])


def arm_list(arms: Sequence[int]) -> list[int]:
    return _whole_numbers("allowed arms", arms, "I").tolist()
