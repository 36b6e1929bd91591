"""Distances for all pairs of rows, as a matrix or in the order of SciPy's `pdist`."""

import numpy as np

from polars_cluster.distances.space import (
    BLOCK,
    FOUR,
    SPAN,
    WIDE,
    Space,
    Targets,
    measure,
    measure_rows,
    scratch_for,
)
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Floats, aligned_empty
from polars_cluster.runtime.compilation import inlined, kernel
from polars_cluster.runtime.progress import Progress
from polars_cluster.runtime.scalars import item, larger, put, smaller
from polars_cluster.runtime.threads import run_ranges

# Rows that share each fetch of a block of targets.
BATCH = 16
_ALL, _UPPER, _LATER = range(3)


def all_pairs(queries: Space, others: Space, progress: Progress | None = None) -> Floats:
    """(queries, others)."""
    out = np.empty((len(queries), len(others)))
    fill_pairs(queries, others, out, progress)
    return out


def fill_pairs(queries: Space, others: Space, out: Floats, progress: Progress | None) -> None:
    """Overwrite the first columns of `out`."""
    mirrored = queries is others and others.words.shape[1] >= WIDE
    _fill(queries, others, out.reshape(-1), out.shape[1], _UPPER if mirrored else _ALL, progress)
    if mirrored:
        run_ranges(lambda start, stop, _: _mirror(out, start, stop), len(out), out.size)


def pairs_by_tile(queries: Space, others: Space) -> Floats:
    """(tiles, queries, SPAN): the others lie in the vector lanes, a tile at a time."""
    targets, words = others.targets, queries.words
    out = aligned_empty((len(targets.tiles), len(words), SPAN), np.float64)
    flat, length = out.reshape(len(out), -1), queries.block_length
    run_ranges(
        lambda start, stop, _: _measure_tiles(targets, words, length, flat, start, stop),
        len(out),
        out.size * others.pair_cost,
    )
    return out


def later_pairs(space: Space, progress: Progress | None = None) -> Floats:
    """(n (n - 1) / 2,): from each row to every later one."""
    out = np.empty(len(space) * (len(space) - 1) // 2)
    _fill(space, space, out, 0, _LATER, progress)
    return out


@inlined
def first_later_pair(row: int, count: int) -> int:
    """Where a row's pairs begin among those of `later_pairs`."""
    return row * (2 * count - row - 1) // 2


def _fill(
    queries: Space, others: Space, out: Floats, stride: int, part: int, progress: Progress | None
) -> None:
    targets, count, length = others.targets, len(others), min(others.block_length, BLOCK)
    together = FOUR if others.head_start else 1

    def fill(start: int, stop: int, worker: int) -> None:
        scratch = scratch_for(together * length)
        _measure_rows(
            targets, count, length, together, queries.words, part, scratch, out, stride, start, stop
        )
        if progress:
            progress.advance(stop - start)

    run_ranges(fill, len(queries), len(queries) * count * others.pair_cost)


@kernel
def _measure_rows(
    targets: Targets,
    count: int,
    length: int,
    together: int,
    words: Floats,
    part: int,
    scratch: Floats,
    out: Floats,
    stride: int,
    start: int,
    stop: int,
) -> None:
    later, rows = part == _LATER, BATCH * (BLOCK // length)
    for batch in range(start, stop, rows):
        for block in range(0 if part == _ALL else batch // length * length, count, length):
            end = smaller(block + length, count)
            for top in range(batch, smaller(batch + rows, stop), together):
                if together == 1 and end - block == length and not (later and top >= block):
                    # Whole tiles write nothing past their ends.
                    place = first_later_pair(top, count) - top - 1 if later else top * stride
                    measure(targets, words, top, block, end, out[place + block :])
                    continue
                bottom = smaller(top + together, stop)
                source, step = measure_rows(targets, words, top, bottom, block, end, scratch)
                for row in range(top, bottom):
                    begin = larger(block, row + 1) if later else block
                    place = first_later_pair(row, count) - row - 1 if later else row * stride
                    _copy(scratch, source + begin - block, out, place + begin, end - begin)
                    source += step


@kernel
def _measure_tiles(
    targets: Targets, words: Floats, length: int, out: Floats, start: int, stop: int
) -> None:
    for top in range(0, words.shape[0], length):
        bottom = smaller(top + length, words.shape[0])
        for tile in range(start, stop):
            first = tile * SPAN
            measure_rows(targets, words, top, bottom, first, first + SPAN, out[tile][top * SPAN :])


@kernel
def _mirror(matrix: Floats, start: int, stop: int) -> None:
    """Fill these rows up to the diagonal, a few at a time, so that each line read serves all."""
    for first in range(start, stop, BATCH):
        last = smaller(first + BATCH, stop)
        for column in range(last):
            for row in range(larger(first, column + 1), last):
                put(matrix, (row, column), item(matrix, (column, row)))


@inlined
def _copy(source: Floats, start: int, target: Floats, place: int, count: int) -> None:
    whole = count - count % 8 if count > 0 else 0
    for at in range(0, whole, 8):
        vec.store(target, place + at, vec.load(source, start + at, 8))
    for at in range(whole, count):
        target[place + at] = source[start + at]
