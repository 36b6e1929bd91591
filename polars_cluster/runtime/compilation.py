"""The one place that sets Numba's options.

Compiled code never allocates: callers hand it outputs and scratch space. That removes
reference counting from the loops and much of the compile time. Fast-math stays off, so
NaN, infinity and the order of sums mean what they say.
"""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


@functools.cache
def _source_digest() -> bytes:
    digest = hashlib.sha256(repr(numba.config.BOUNDSCHECK).encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.digest()


def kernel(function: Function) -> Function:
    """Compile on first call, without the GIL, and keep the machine code on disk."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    # With no writable cache folder, Numba raises; then each process compiles for itself.
    with contextlib.suppress(RuntimeError):
        cache = FunctionCache(function)
        # Numba's own stamp covers one file, and would miss a change in a callee.
        cache._cache_file._source_stamp = _source_digest()
        dispatcher._cache = cache
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """Compile a helper into each kernel that calls it."""
    compiled = numba.extending.register_jitable(forceinline=True, **_OPTIONS)(function)
    return cast(Function, compiled)
