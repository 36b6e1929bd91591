"""Reading a frame as a square matrix of distances."""

import math
from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from polars_cluster.encoding.columns import Column
from polars_cluster.encoding.numbers import (
    element_dtype,
    list_lengths,
    read_embedding,
    read_numbers,
)
from polars_cluster.exceptions import ClusterTypeError, ClusterValueError
from polars_cluster.runtime.arrays import Floats
from polars_cluster.runtime.memory import require_memory
from polars_cluster.runtime.threads import run_ranges

# As a share of the largest distance: what float32, or a dot product, leaves of a difference.
_ROUNDING = 1e-6
_SIDE = 256


def read_matrix(columns: Sequence[Column], height: int) -> tuple[Floats, float]:
    """An exactly symmetric copy, and the unit that keeps its sums within float64."""
    width = sum(map(_width, columns))
    if width != height:
        raise ClusterValueError(
            f"`metric` is 'precomputed', but the matrix is not square: "
            f"it has {height:,} rows and {width:,} columns",
            "give one column of distances per row, and pass any other column as `id`.",
        )
    require_memory(
        16 * height * height,
        f"a precomputed matrix of {height:,} rows, with its copy,",
        "pass the rows themselves and a `metric`.",
    )
    parts = [
        read_embedding(column.series, _width(column))
        if column.series.dtype.is_nested()
        else read_numbers(column.series)[None]
        for column in columns
    ]
    whole = len(columns) == 1 and columns[0].series.dtype.is_nested()
    # Row i of this is column i of the frame.
    matrix = parts[0] if whole else np.concatenate(parts)
    if not math.isfinite(largest := float(matrix.max())):
        _refuse("is not finite", matrix, int(np.isfinite(matrix).argmin()))
    if matrix.min() < -_ROUNDING * largest:
        _refuse("has a negative distance", matrix, int(matrix.argmin()))
    if matrix.diagonal().max() > _ROUNDING * largest:
        place = int(matrix.diagonal().argmax()) * (height + 1)
        _refuse("has a diagonal that is not zero", matrix, place)
    _make_symmetric(matrix, _ROUNDING * largest)
    np.fill_diagonal(matrix, 0.0)
    exponent = math.frexp(largest)[1]
    unit = math.ldexp(1.0, exponent - min(max(exponent, -500), 500))
    return (matrix if unit == 1 else matrix / unit), unit


def _width(column: Column) -> int:
    dtype = column.series.dtype
    inner = element_dtype(dtype)
    if not (inner or dtype).is_numeric():
        raise ClusterTypeError(
            f"`metric` is 'precomputed', but column {column.name!r} is {dtype}, not distances",
            "pass it as `id`, or drop it.",
        )
    if column.kind is not None:
        raise ClusterValueError("`metric` is 'precomputed', so `kinds` has nothing to apply to")
    lengths = [1] if inner is None else list_lengths(column.series)
    if len(lengths) != 1:
        raise ClusterValueError(
            f"`metric` is 'precomputed', but the matrix is not square: "
            f"the lists in column {column.name!r} are not of one length"
        )
    return lengths[0]


def _make_symmetric(matrix: Floats, tolerance: float) -> None:
    def mend(start: int, stop: int, worker: int) -> None:
        for top in range(start * _SIDE, stop * _SIDE, _SIDE):
            for left in range(0, top + 1, _SIDE):
                rows, columns = slice(top, top + _SIDE), slice(left, left + _SIDE)
                block, mirror = matrix[rows, columns], matrix[columns, rows].T.copy()
                if (gaps := np.abs(block - mirror)).max() > tolerance:
                    row, column = divmod(int(gaps.argmax()), gaps.shape[1])
                    place = (top + row) * len(matrix) + left + column
                    _refuse("is not symmetric", matrix, place, mirror[row, column])
                if gaps.any() or block.min() < 0:
                    block[:] = np.maximum(block / 2 + mirror / 2, 0.0)
                    matrix[columns, rows] = block.T

    run_ranges(mend, -(-len(matrix) // _SIDE), 2 * matrix.size)


def _refuse(fault: str, matrix: Floats, place: int, opposite: float | None = None) -> NoReturn:
    column, row = divmod(place, len(matrix))
    value = "null or NaN" if np.isnan(matrix[column, row]) else f"{matrix[column, row]:g}"
    contrast = "" if opposite is None else f", and row {column}, column {row} holds {opposite:g}"
    raise ClusterValueError(
        f"the precomputed matrix {fault}: row {row}, column {column} holds {value}{contrast}",
        "give distances, not similarities: finite, zero or more, the same both ways, "
        "and zero from a row to itself.",
    )
