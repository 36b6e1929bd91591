"""Maps of a table's rows, after which a metric is a function of Euclidean distance.

Each is fitted on one table and applies to any other of the same encoding. They mix the axes, so
levels are spelled out as numbers.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from polars_cluster.distances.content import distinct_rows
from polars_cluster.distances.space import NO_MATRIX
from polars_cluster.distances.table import Table
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Floats, Mask
from polars_cluster.runtime.compilation import kernel
from polars_cluster.runtime.memory import require_memory
from polars_cluster.runtime.scalars import item
from polars_cluster.runtime.threads import run_ranges

# A direction with less than this share of the largest variance is rounding, not data.
_SINGULAR = 1e-12
_STEP = 16
_GLIMPSE = 1000


class Learned(NamedTuple):
    """What a metric takes from the fitted rows. Most need none or only some of it."""

    levels: Mask = np.empty(0, np.bool_)  # (L,), those that count
    divisors: Floats = np.empty(0)  # one for each number and each level that counts
    matrix: Floats = NO_MATRIX  # a linear map of those axes, or precomputed distances


NOTHING_LEARNED = Learned()


def used_levels(fitted: Table) -> Mask:
    used: Mask = (fitted.holders() > 0) & (fitted.levels.weights > 0)
    return used


def spell_out(table: Table, levels: Mask) -> Floats:
    """A copy of the numbers, then a one-hot column for each of these levels."""
    width = table.width + int(levels.sum())
    require_memory(
        32 * len(table) * width,
        f"this metric, on {len(table):,} rows of {width:,} numbers and levels,",
        "leave out the columns with the most levels, or use 'euclidean' or 'gower'.",
    )
    if width == table.width:
        return table.rows.numbers.copy()
    dense = np.zeros((len(table), width))
    dense[:, : table.width] = table.rows.numbers
    held = levels[table.rows.codes]
    codes, places = table.rows.codes[held], table.width + np.cumsum(levels) - 1
    dense[table.code_owners()[held], places[codes]] = np.sqrt(table.levels.weights[codes])
    return dense


def standardised(fitted: Table, levels: Mask) -> tuple[Floats, Floats]:
    """The axes' population deviations; and the distinct rows as z-scores, by their shares' roots.

    Summing over rows in content order makes the figures the same for any row order.
    """
    distinct = distinct_rows(fitted).collapse(fitted)
    dense, weights = spell_out(distinct, levels), distinct.row_weights()
    shares, first = weights / weights.sum(), dense[0].copy()
    dense -= first
    sizes = np.maximum(np.abs(dense).max(axis=0), 5e-324)
    dense /= sizes
    means = np.einsum("r,rc->c", shares, dense)
    dense -= means
    deviations = np.sqrt(np.einsum("r,rc,rc->c", shares, dense, dense))
    dense /= np.where(deviations > 0, deviations, 1.0)
    return deviations * sizes, dense * np.sqrt(shares)[:, None]


def _principal_axes(rows: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues of `rows.T @ rows` that are not zero, and their eigenvectors."""
    width = rows.shape[1]
    require_memory(
        40 * width * width,
        f"the correlation matrix of {width:,} numbers and levels",
        "leave out the columns with the most levels.",
    )
    values, vectors = np.linalg.eigh(rows.T @ rows)
    kept = values > _SINGULAR * values.max(initial=0.0)
    return values[kept], vectors[:, kept]


def whitening(fitted: Table) -> Learned:
    """For Mahalanobis distance. Differences of fitted rows get that of the pseudo-inverse.

    Beside one far row, the others' spread would pass for rounding. So the directions that count
    are found with far rows pulled in, and the covariance is factored without being formed.
    """
    levels, distinct = used_levels(fitted), distinct_rows(fitted).collapse(fitted)
    dense, weights = spell_out(distinct, levels), distinct.row_weights()
    glimpse = dense[:: len(dense) // _GLIMPSE + 1]
    gaps, extents = np.abs(glimpse - np.median(glimpse, axis=0)), np.ptp(dense, axis=0)
    typical = np.median(gaps, axis=0)
    sizes = np.where(typical > 0, np.maximum(typical, extents * 1e-100), extents)
    sizes[sizes == 0] = np.inf
    dense = (dense - glimpse[(gaps / sizes).sum(axis=1).argmin()]) / sizes
    span = _principal_axes(dense / np.abs(dense).max(axis=1, initial=1.0, keepdims=True))[1]

    shares, count = weights / weights.sum(), max(weights.sum(), len(fitted))
    dense -= np.einsum("r,rc->c", shares, dense)
    factor = np.linalg.qr((dense * np.sqrt(shares)[:, None]) @ span, mode="r")
    # A direction that float64 has lost to the far row is left out.
    inverse = np.linalg.pinv(factor, rcond=1e-15) * np.sqrt((count - 1) / count)
    return Learned(levels, sizes, span @ inverse)


def slanting(fitted: Table) -> Learned:
    """For the oblique distance."""
    levels = used_levels(fitted)
    values, vectors = _principal_axes(standardised(fitted, levels)[1])
    matrix = vectors * np.sqrt(values) / max(len(vectors), 1)
    return Learned(levels, np.ones(len(matrix)), matrix)


def linear(learned: Learned, unit: float, table: Table) -> Table:
    levels, divisors, matrix = learned
    dense, out = spell_out(table, levels), np.empty((len(table), matrix.shape[1]))
    dense /= divisors
    matrix = np.ascontiguousarray(matrix)
    run_ranges(
        lambda start, stop, _: _multiply(dense[start:stop], matrix, out[start:stop]),
        len(table),
        len(table) * (5 + 0.2 * matrix.size),
    )
    return Table.of_numbers(out, table.rows.weights, unit)


@kernel
def _multiply(rows: Floats, matrix: Floats, out: Floats) -> None:
    """Unlike BLAS, this gives equal rows equal bits wherever they stand."""
    width = out.shape[1]
    for row in range(rows.shape[0]):
        for at in range(0, width, _STEP):
            total = vec.splat(0.0, _STEP)
            for axis in range(rows.shape[1]):
                column = vec.load_first(matrix, (axis, at), width - at, _STEP)
                total = vec.fma(column, item(rows, (row, axis)), total)
            vec.store_first(out, (row, at), width - at, total)


def directions(levels: Mask, centred: bool, table: Table) -> Table:
    """Rows as unit vectors. Those with no direction share an axis of their own."""
    dense = spell_out(table, levels) if centred or levels.any() else table.rows.numbers
    if centred and dense.size:
        dense -= dense[:, :1].copy()
        dense -= dense.mean(axis=1, keepdims=True)
    out = np.empty((len(dense), dense.shape[1] + 1))
    run_ranges(lambda start, stop, _: _normalise(dense, out, start, stop), len(out), out.size)
    # Known ends spare two passes over the rows.
    cube = Table.of_numbers(np.outer([-1.0, 1.0], np.ones(out.shape[1])))
    return replace(cube, rows=cube.rows._replace(numbers=out, weights=table.rows.weights))


@kernel
def _normalise(rows: Floats, out: Floats, start: int, stop: int) -> None:
    """The last column of `out` says whether the row is zero."""
    width = rows.shape[1]
    for row in range(start, stop):
        sizes = squares = vec.splat(0.0, 8)
        for at in range(0, width, 8):
            sizes = vec.maximum(vec.absolute(vec.load_first(rows, (row, at), width - at, 8)), sizes)
        size = vec.greatest(sizes)
        out[row, width] = blank = 1.0 if size == 0.0 else 0.0
        # Dividing by the largest first keeps the squares within float64.
        for at in range(0, width, 8):
            values = vec.load_first(rows, (row, at), width - at, 8) / (size + blank)
            squares = vec.fma(values, values, squares)
            vec.store_first(out, (row, at), width - at, values)
        length = np.sqrt(vec.total(squares) + blank)
        for at in range(0, width, 8):
            values = vec.load_first(out, (row, at), width - at, 8) / length
            vec.store_first(out, (row, at), width - at, values)


def globe(latitude: int, table: Table) -> Table:
    """Degrees as points on the unit sphere; `latitude` says which of the two numbers that is."""
    degrees = table.rows.numbers * table.unit
    north, east = np.radians(degrees[:, latitude]), np.radians(degrees[:, 1 - latitude])
    ring = np.cos(north)
    points = np.column_stack([ring * np.cos(east), ring * np.sin(east), np.sin(north)])
    return Table.of_numbers(points, table.rows.weights)
