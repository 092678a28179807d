"""Checks on what library users pass in, since kernels trust their arguments."""

import numpy as np
from numpy.typing import ArrayLike

from linkpilot.policies.interface import Floats


def require(condition: bool | np.bool_, message: str) -> None:
    if not condition:
        raise ValueError(message)


def within(name: str, value: float, low: float, high: float) -> None:
    require(low < value < high, f"{name} must be above {low:g} and below {high:g}, not {value}")


def finite(name: str, values: ArrayLike) -> Floats:
    """A fresh array, so that kernels always meet the type that they were compiled for."""
    array = np.array(values, np.float64)
    require(np.isfinite(array).all(), f"{name} must be finite")
    return array


def vector(name: str, values: ArrayLike, length: int | None = None) -> Floats:
    array = finite(name, values)
    require(array.ndim == 1 and len(array) > 0, f"{name} must be a flat list of one number or more")
    require(length in (None, len(array)), f"expected {length} {name}, not {len(array)}")
    return array


def shares(name: str, values: ArrayLike, length: int) -> Floats:
    """Scaled to sum to 1."""
    array = vector(name, values, length)
    require(array.min() >= 0 < array.max(), f"{name} must be at least 0, and not all 0")
    array /= array.max()
    array /= array.sum()
    return array


def distribution(values: ArrayLike, weights: ArrayLike | None) -> tuple[Floats, Floats]:
    """Distinct rising atoms, and their positive weights."""
    atoms, which = np.unique(vector("values", values), return_inverse=True)
    given = np.ones(len(which)) if weights is None else weights
    summed = np.bincount(which, shares("weights", given, len(which))).astype(np.float64)
    return atoms[summed > 0], summed[summed > 0]
