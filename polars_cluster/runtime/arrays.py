"""Names for array types, allocation for vector code, and small operations on arrays."""

import ctypes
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
_FEW_CELLS = 2**14
# Taking so few rows from so small an array is over before it could be shared out.
_FEW_TAKEN, _SMALL_ARRAY = 2**11, 2**14


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Allocate on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + _CACHE_LINE, np.uint8)
    # Four times quicker than `raw.ctypes.data`, which shows in a short fit.
    address = ctypes.addressof(ctypes.c_char.from_buffer(raw.data))
    return np.ndarray(shape, dtype, raw, -address % _CACHE_LINE)


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A read-only view: Numba would compile writable and read-only inputs apart."""
    view = array.view()
    view.flags.writeable = False
    return view


def take_rows(array: NDArray[Any], rows: NDArray[Any]) -> NDArray[Any]:
    """`array[rows]`, on several threads. The rows must exist, and count from the start."""
    if rows.size < _FEW_TAKEN and array.size < _SMALL_ARRAY:
        return array.take(rows, axis=0, mode="clip")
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


def tally_pairs(
    left: Indices | Codes,
    left_count: int,
    right: Indices | Codes,
    count: int,
    weights: Floats,
    *,
    keep_empty: bool = False,
) -> tuple[Indices, Indices, Floats]:
    """The codes on the left and the right that occur together, in order, and their weight.

    With `keep_empty`, also those that do not, unless they are very many.
    """
    pairs = left.astype(np.int64, copy=False) * count + right
    if left_count * count <= max(len(pairs), _FEW_CELLS):
        totals = sum_by(pairs, weights, left_count * count)
        found = np.arange(len(totals)) if keep_empty else np.flatnonzero(totals)
        totals = totals[found]
    else:
        found, places = np.unique(pairs, return_inverse=True)
        totals = sum_by(places, weights)
    return found // count, found % count, totals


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
    if len(starts) == 2 and values.dtype == np.bool_ and values.ndim == 1:
        sums[0] = np.count_nonzero(values[starts[0] :])
    elif len(values):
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


def row_worth(totals: Floats | float, rows: Floats | Indices | int) -> Floats:
    """The weight that counts as one row: weights that average less than 1 are shares."""
    means = totals / np.maximum(rows, 1)
    return np.where((means > 0) & (means < 1), means, 1.0)
