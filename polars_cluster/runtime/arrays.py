"""Names for array types, allocation for vector code, and small operations on arrays."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from polars_cluster.runtime.threads import run_ranges

Floats: TypeAlias = NDArray[np.float64]
Singles: TypeAlias = NDArray[np.float32]
Codes: TypeAlias = NDArray[np.int32]
Indices: TypeAlias = NDArray[np.int64]
Words: TypeAlias = NDArray[np.uint64]
Bytes: TypeAlias = NDArray[np.uint8]
Mask: TypeAlias = NDArray[np.bool_]

_CACHE_LINE = 64


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Allocate on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % _CACHE_LINE)


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A read-only view: Numba would compile writable and read-only inputs apart."""
    view = array.view()
    view.flags.writeable = False
    return view


def take_rows(array: NDArray[Any], rows: NDArray[Any]) -> NDArray[Any]:
    """`array[rows]`, on several threads. The rows must exist, and count from the start."""
    out = np.empty(rows.shape + array.shape[1:], array.dtype)

    def fill(start: int, stop: int, worker: int) -> None:
        array.take(rows[start:stop], axis=0, out=out[start:stop], mode="clip")

    run_ranges(fill, len(rows), 2 * rows.size + out.size)
    return out


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def sum_by(groups: Indices | Codes, values: Floats, count: int = 0) -> Floats:
    """The sum of the values in each group, for at least `count` groups."""
    return np.asarray(np.bincount(groups, values, count), np.float64)


def starts_of(sizes: Sequence[int] | Indices) -> Indices:
    """(m + 1,): where each of m runs of these sizes begins, and where the last ends."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    starts[1:] = sizes
    return starts.cumsum()


def owners_of(starts: Indices) -> Indices:
    """The run that each position lies in."""
    return np.arange(len(starts) - 1).repeat(starts[1:] - starts[:-1])


def spans_of(starts: Indices) -> list[slice]:
    return list(itertools.starmap(slice, itertools.pairwise(starts.tolist())))


def sum_runs(values: NDArray[Any], starts: Indices) -> Floats:
    """The sum along the first axis over each run; zero for an empty one."""
    sums, filled = np.zeros((len(starts) - 1, *values.shape[1:])), starts[1:] > starts[:-1]
    if len(values):
        sums[filled] = np.add.reduceat(values, starts[:-1][filled], dtype=np.float64)
    return sums


def best_of_runs(values: Floats, starts: Indices) -> Indices:
    """Where the first of the largest values of each run is, NaN aside. No run may be empty."""
    owners, known = owners_of(starts), np.where(np.isnan(values), -np.inf, values)
    places = np.flatnonzero(known == np.maximum.reduceat(known, starts[:-1])[owners])
    return places[owners[places].searchsorted(np.arange(len(starts) - 1))]


def ratio(above: Floats | Indices, below: Floats | Indices) -> Floats:
    """NaN where `below` is zero."""
    with np.errstate(all="ignore"):
        return np.where(below != 0, above / below, np.nan)
