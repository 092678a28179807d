"""The one place that holds numba's options."""

import hashlib
import os
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs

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
    """Compile a small helper into its callers, so that it does not stop a loop vectorising."""
    return _compile(function, fastmath=_REORDERING, forceinline=True)


def _compile(function: Function, **options: object) -> Function:
    # numba notices a change to a kernel's own file, but not to the helpers compiled into it.
    # A folder named after all of those sources cannot go stale.
    users_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(_CACHE_ROOT / _digest_of_sources(function.__module__))
    try:
        return cast(Function, numba.njit(cache=True, error_model="numpy", **options)(function))
    finally:
        numba.config.CACHE_DIR = users_folder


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
    # numba's cache does not tell checked code from unchecked.
    return digest.hexdigest()[:16] + ("-checked" if numba.config.BOUNDSCHECK else "")
