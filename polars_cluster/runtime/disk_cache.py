"""Keeping machine code on disk between processes."""

import functools
import hashlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import caching

_LOCATORS = (
    caching.UserProvidedCacheLocator,
    caching.InTreeCacheLocator,
    caching.UserWideCacheLocator,
)


@functools.cache
def _source_digest() -> bytes:
    digest = hashlib.sha256(repr(numba.config.BOUNDSCHECK).encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.digest()


class DiskCache(caching.NullCache):  # type: ignore[misc]
    """Uses the first of Numba's folders that is writable, and also reads those before it.

    Numba's own cache ignores a folder that it cannot write to, such as that of a container image.
    """

    def __init__(self, function: Any) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        for cache in self._caches():
            try:
                if (compiled := cache.load_overload(signature, context)) is not None:
                    return compiled
            except Exception:
                # A damaged file only costs a compilation.
                with suppress(OSError):
                    cache.flush()
            with suppress(OSError):
                cache._impl.locator.ensure_cache_path()
                break
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        for cache in self._caches():
            with suppress(Exception):
                cache.save_overload(signature, compiled)
                break

    def _caches(self) -> Iterator[Any]:
        for locator in _LOCATORS if numba.config.CACHE_DIR else _LOCATORS[1:]:
            cache = _cache_in(locator)(self._function)
            # Numba's own stamp covers one file, and would miss a change in a callee.
            cache._cache_file._source_stamp = _source_digest()
            yield cache


@functools.cache
def _cache_in(locator: Any) -> Any:
    """Numba's cache, held to one kind of folder, which it takes without trying to write there."""
    lenient = type("Locator", (locator,), {"from_function": classmethod(type.__call__)})
    implementation = type(
        "Impl", (caching.CompileResultCacheImpl,), {"_locator_classes": [lenient]}
    )
    return type("Cache", (caching.FunctionCache,), {"_impl_class": implementation})
