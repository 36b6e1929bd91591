"""The exact nearest centre within each group. A few centres fit in the lanes of two vectors.

That needs no copy of the rows, so it suits a single pass. Its sums are in another order than
those of `squared_distance`, which therefore decides close calls.
"""

from typing import Any, NamedTuple

import numpy as np

from polars_cluster.distances.centres import Centres, squared_distance
from polars_cluster.distances.nearest_centre import nearest_centres
from polars_cluster.distances.stack import Stack
from polars_cluster.distances.table import Rows, code_span, prefetch_row, rows_ahead
from polars_cluster.distances.ties import clearly_below
from polars_cluster.distances.tiles import tile_rows, viewpoint_of
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Codes, Floats, Indices, Mask, aligned_empty
from polars_cluster.runtime.compilation import inlined, kernel
from polars_cluster.runtime.scalars import count_bits, item, larger, lowest_bit, put, smaller
from polars_cluster.runtime.threads import run_ranges

_WIDTH, _HALF = 16, 8
_CLOSE = 1 + 1e-9
# Setting up tiles takes about this many nanoseconds of measuring one centre at a time.
_WORTH_TILES = 200_000


class _Groups(NamedTuple):
    row_starts: Indices
    starts: Indices  # of the centres
    skipped: Mask


def nearest_centres_by_group(stack: Stack, centres: Centres, starts: Indices) -> Codes:
    """(n,): the nearest of the centres from `starts[group]` to `starts[group + 1]`."""
    table, labels, counts = (
        stack.table,
        np.empty(len(stack.table), np.int32),
        starts[1:] - starts[:-1],
    )
    costs = stack.sizes * np.where(counts > _WIDTH, counts, 2) * table.row_cost
    tiled = (counts > _WIDTH) & (costs > _WORTH_TILES)
    for group in tiled.nonzero()[0].tolist():
        part, (first, last) = stack[group], starts[group : group + 2].tolist()
        found = nearest_centres(
            part, tile_rows(part, viewpoint_of(part)), centres.part(first, last)
        )
        np.add(found, first, out=labels[stack.span(group)])
    groups = _Groups(stack.starts, starts, tiled)

    def label(start: int, stop: int, worker: int) -> None:
        lanes = aligned_empty((2, table.axes, _HALF), np.float64)
        _label_groups(table.rows, groups, centres, lanes, labels, start, stop)

    run_ranges(label, len(table), costs[~tiled].sum())
    return labels


@kernel
def _label_groups(
    rows: Rows,
    groups: _Groups,
    centres: Centres,
    lanes: Floats,
    labels: Codes,
    start: int,
    stop: int,
) -> None:
    width, ahead = rows.numbers.shape[1], rows_ahead(rows.numbers)
    for group in range(groups.skipped.shape[0]):
        first = item(groups.starts, group)
        count = item(groups.starts, group + 1) - first
        begin = larger(item(groups.row_starts, group), start)
        end = begin if groups.skipped[group] else smaller(item(groups.row_starts, group + 1), stop)
        # Turning the centres costs as much as measuring a few rows, or more with many levels.
        in_lanes = count <= _WIDTH and (end - begin) * (width + rows.slots) > 2 * lanes.shape[1]
        for lane in range(_WIDTH if in_lanes else 0):
            centre, half, at = first + smaller(lane, count - 1), lane // _HALF, lane % _HALF
            for axis in range(width):
                put(lanes, (half, axis, at), item(centres.means, (centre, axis)))
            for level in range(lanes.shape[1] - width):
                put(lanes, (half, width + level, at), item(centres.level_costs, (centre, level)))
        for row in range(begin, end):
            prefetch_row(rows, row + ahead)
            near = _near_lanes(rows, row, lanes, count) if in_lanes else 0
            if count_bits(near) == 1:
                put(labels, row, first + lowest_bit(near))
            else:
                put(labels, row, _nearest(rows, row, centres, first, first + count))


@inlined
def _squares(rows: Rows, row: int, lanes: Floats, half: int) -> Any:
    width = rows.numbers.shape[1]
    squares = mismatch = vec.splat(0.0, _HALF)
    for axis in range(width):
        gap = vec.load(lanes, (half, axis, 0), _HALF) - item(rows.numbers, (row, axis))
        squares = vec.fma(gap, gap, squares)
    first, last = code_span(rows, row)
    for slot in range(first, last):
        mismatch += vec.load(lanes, (half, width + item(rows.codes, slot), 0), _HALF)
    return squares + vec.maximum(mismatch, 0.0)


@inlined
def _near_lanes(rows: Rows, row: int, lanes: Floats, count: int) -> int:
    """A bit for each centre that might be the nearest."""
    low = high = _squares(rows, row, lanes, 0)
    if count > _HALF:
        high = _squares(rows, row, lanes, 1)
    limit = vec.least(vec.minimum(low, high)) * _CLOSE + 1e-300
    bits: int = vec.mask_bits(low <= limit) | vec.mask_bits(high <= limit) << _HALF
    return bits & (1 << count) - 1


@inlined
def _nearest(rows: Rows, row: int, centres: Centres, first: int, last: int) -> int:
    least, nearest = np.inf, first
    for centre in range(first, last):
        squared = squared_distance(rows, row, centres, centre)
        closer = clearly_below(squared, least)
        least, nearest = squared if closer else least, centre if closer else nearest
    return nearest
