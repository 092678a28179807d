"""The one place that holds numba's options."""

import hashlib
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core.caching import UserProvidedCacheLocator

Function = TypeVar("Function", bound=Callable[..., Any])

_CACHE_ROOT = Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("linkpilot"))
_OWN_IMPORT = re.compile(rb"^from (linkpilot[\w.]+) import", re.MULTILINE)
# Everything in fastmath except the promise that NaN and infinity never occur.
_REORDERING = {"reassoc", "contract", "arcp", "nsz", "afn"}


def kernel(function: Function) -> Function:
    """Compile with exact floating point. Division by zero gives inf or NaN, as in numpy."""
    return _compile(function)


def vector_kernel(function: Function) -> Function:
    """Compile with freedom to reorder arithmetic, which loops with sums need to vectorise."""
    return _compile(function, fastmath=_REORDERING)


def inlined(function: Function) -> Function:
    """Compile a small helper into its callers, so that it does not stop a loop vectorising.

    It borrows its arrays, under the rules of `borrowing`.
    """
    return _compile(function, fastmath=_REORDERING, forceinline=True, _nrt=False)


def viewing(function: Function) -> Function:
    """As `inlined`, for a helper that returns views of arrays."""
    return _compile(function, fastmath=_REORDERING, forceinline=True)


def vector_helper(function: Function) -> Function:
    """As `inlined`, for a helper too large to be copied into each caller."""
    return _compile(function, fastmath=_REORDERING, _nrt=False)


def borrowing(function: Function) -> Function:
    """Compile without counting references, which costs about 10 ns an array on every call.

    The function must neither allocate an array nor return one, not even a view.
    """
    return _compile(function, _nrt=False)


class SourcesLocator(UserProvidedCacheLocator):  # type: ignore[misc]
    """Keeps a kernel in a folder named after all the sources that are compiled into it.

    numba by itself notices a change to a kernel's own file, but not to the helpers that it calls.
    """

    def __init__(self, function: Callable[..., Any], file: str) -> None:
        super().__init__(function, file)
        self._folder = str(_CACHE_ROOT / _digest_of_sources(function.__module__))

    def get_cache_path(self) -> str:
        return self._folder

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> "SourcesLocator":
        return cls(function, file)


def _compile(function: Function, **options: object) -> Function:
    # _nrt is spelt out because a helper would otherwise inherit it from its first caller.
    options = {"_nrt": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
    users_locators = numba.config.CACHE_LOCATOR_CLASSES
    numba.config.CACHE_LOCATOR_CLASSES = f"{__name__}.{SourcesLocator.__name__}"
    try:
        return cast(Function, numba.njit(cache=_can_cache(), **options)(function))
    finally:
        numba.config.CACHE_LOCATOR_CLASSES = users_locators


@cache
def _can_cache() -> bool:
    """With nowhere to write, kernels are compiled at every start."""
    with suppress(OSError):
        _CACHE_ROOT.mkdir(parents=True, exist_ok=True)
    return os.access(_CACHE_ROOT, os.W_OK)


@cache
def _digest_of_sources(module: str) -> str:
    """Hash a module and all that it reaches through `from linkpilot.x.y import name`."""
    sources: dict[str, bytes] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name not in sources:
            sources[name] = Path(sys.modules[name].__file__ or "").read_bytes()
            waiting += [found.decode() for found in _OWN_IMPORT.findall(sources[name])]
    digest = hashlib.sha256(b"".join(sources[name] for name in sorted(sources)))
    # In a shared folder, two releases of numba would keep evicting each other's kernels.
    digest.update(numba.__version__.encode())
    # numba's cache does not tell checked code from unchecked.
    return digest.hexdigest()[:16] + ("-checked" if numba.config.BOUNDSCHECK else "")
