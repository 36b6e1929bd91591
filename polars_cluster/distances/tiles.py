"""A compact, approximate copy of a table's numbers, with one row in each vector lane.

Narrow tables are held as float32. Wide ones are held as pairs of int16, each row scaled to
fill the range: half the memory again, and twice the products per instruction.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from polars_cluster.distances.table import Table, rows_ahead
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Floats, Singles, aligned_empty, round_up
from polars_cluster.runtime.compilation import inlined, kernel
from polars_cluster.runtime.scalars import larger, prefetch, smaller
from polars_cluster.runtime.threads import run_ranges
from polars_cluster.runtime.vectors import LANES

# Four accumulators of this many rows fill half of the vector registers.
TILE = 64 if LANES == 16 else 16
# The length of a packed row. With its rounding, no dot product of two can overflow an int32.
PACKED_LENGTH = 32000.0
# Added to each squared length, so that none is zero or made of underflow.
LEAST_SQUARE = 1e-33
# Narrower tables gain little, and in wider ones the rounding would leave every call in doubt.
PACKED_WIDTHS = range(6, 16384) if vec.HAS_PAIR_PRODUCTS else range(0)


class Viewpoint(NamedTuple):
    """How rows are put into tiles. It changes the speed of a search, never its answer."""

    origin: Floats  # (p rounded up to LANES,), amid the rows, where precision is best
    zoom: float  # brings a typical row to about unit length
    packed: bool


class Tiles(NamedTuple):
    # (tiles, words + 1, TILE): the numbers or their pairs, then the length of each row.
    # Spare lanes repeat the last row.
    values: Singles
    viewpoint: Viewpoint


def viewpoint_of(table: Table) -> Viewpoint:
    glimpse = table.rows.numbers[:: len(table) // 128 + 1]
    origin = np.zeros(round_up(table.width, LANES))
    origin[: table.width] = middle = np.sort(glimpse, axis=0)[len(glimpse) // 2]
    spreads = np.sort(np.abs(glimpse - middle).sum(axis=1))
    typical = spreads[len(spreads) // 2] or table.ranges.sum()
    typical += math.sqrt(table.levels.weights.max(initial=0.0))
    return Viewpoint(origin, 1.0 / max(float(typical), 1e-150), table.width in PACKED_WIDTHS)


def tile_rows(table: Table, viewpoint: Viewpoint) -> Tiles:
    values, count = empty_tiles(len(table), table.width, viewpoint), -(-len(table) // TILE)
    run_ranges(
        lambda start, stop, _: fill_tiles(
            table.rows.numbers, table.width, viewpoint, values, *staging(viewpoint), start, stop
        ),
        count,
        len(table) * table.row_cost,
    )
    return Tiles(values, viewpoint)


def empty_tiles(count: int, width: int, viewpoint: Viewpoint) -> Singles:
    words = (width + 1) // 2 if viewpoint.packed else width
    return aligned_empty((-(-count // TILE), words + 1, TILE), np.float32)


def staging(viewpoint: Viewpoint) -> tuple[Singles, Singles]:
    """One thread's scratch space for `fill_tiles`."""
    square = aligned_empty((LANES, LANES), np.float32)
    return square, aligned_empty((len(viewpoint.origin), TILE), np.float32)


@inlined
def pack_at_length(low: Any, high: Any, length: Any) -> Any:
    """Two axes of rows that have this length. One that overflowed packs as zeros."""
    stretch, finite = PACKED_LENGTH / length, length < np.inf
    return vec.pack_pairs(
        vec.select(finite, low * stretch, 0.0), vec.select(finite, high * stretch, 0.0)
    )


@inlined
def packing_error(width: int) -> float:
    """In twice the product of two packed rows, as a share of the product of their lengths."""
    return 2.01 * math.sqrt(width) / PACKED_LENGTH


@kernel
def fill_tiles(
    numbers: Floats,
    width: int,
    viewpoint: Viewpoint,
    tiles: Singles,
    square: Singles,
    staged: Singles,
    start: int,
    stop: int,
) -> None:
    """Overwrite tiles `start` to `stop` from the first `width` columns of `numbers`."""
    origin, zoom, packed = viewpoint
    words, last = tiles.shape[1] - 1, numbers.shape[0] - 1
    ahead = larger(rows_ahead(numbers), LANES)
    for tile in range(start, stop):
        for corner in range(0, TILE, LANES):
            for at in range(0, width, LANES):
                middle = vec.load(origin, at, LANES)
                for lane in range(LANES):
                    row = smaller(tile * TILE + corner + lane, last)
                    for line in range(0, smaller(LANES, width - at), 8):
                        prefetch(numbers, (row + ahead, at + line))
                    values = vec.load_first(numbers, (row, at), width - at, LANES)
                    vec.store(square, (lane, 0), vec.to_float32((values - middle) * zoom))
                vec.transpose(staged, (at, corner), square, LANES)
        squares = vec.splat(np.float32(LEAST_SQUARE), TILE)
        for axis in range(width):
            lanes = vec.load(staged, (axis, 0), TILE)
            squares = vec.fma(lanes, lanes, squares)
        length = vec.sqrt(squares)
        vec.store(tiles, (tile, words, 0), length)
        for word in range(words):
            if packed:
                low, high = (
                    vec.load(staged, (2 * word, 0), TILE),
                    vec.load(staged, (2 * word + 1, 0), TILE),
                )
                vec.store(tiles, (tile, word, 0), pack_at_length(low, high, length))
            else:
                vec.store(tiles, (tile, word, 0), vec.load(staged, (word, 0), TILE))
