"""Distances for all pairs of rows, as a matrix or in the order of SciPy's `pdist`."""

import numpy as np

from polars_cluster.distances.space import BLOCK, Space, Targets, measure, scratch_for
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Floats
from polars_cluster.runtime.compilation import inlined, kernel
from polars_cluster.runtime.progress import Progress
from polars_cluster.runtime.scalars import larger, smaller
from polars_cluster.runtime.threads import run_ranges

# Rows that share each fetch of a block of targets.
BATCH = 16


def all_pairs(queries: Space, others: Space, progress: Progress | None = None) -> Floats:
    """(queries, others)."""
    out = np.empty((len(queries), len(others)))
    _fill(queries, others, out.reshape(-1), False, progress)
    return out


def later_pairs(space: Space, progress: Progress | None = None) -> Floats:
    """(n (n - 1) / 2,): from each row to every later one."""
    out = np.empty(len(space) * (len(space) - 1) // 2)
    _fill(space, space, out, True, progress)
    return out


@inlined
def first_later_pair(row: int, count: int) -> int:
    """Where a row's pairs begin among those of `later_pairs`."""
    return row * (2 * count - row - 1) // 2


def _fill(
    queries: Space, others: Space, out: Floats, later: bool, progress: Progress | None
) -> None:
    targets, count = others.targets, len(others)

    def fill(start: int, stop: int, worker: int) -> None:
        _measure_rows(targets, count, queries.words, later, scratch_for(BLOCK), out, start, stop)
        if progress:
            progress.advance(stop - start)

    run_ranges(fill, len(queries), len(queries) * count * others.pair_cost)


@kernel
def _measure_rows(
    targets: Targets,
    count: int,
    words: Floats,
    later: bool,
    scratch: Floats,
    out: Floats,
    start: int,
    stop: int,
) -> None:
    for batch in range(start, stop, BATCH):
        for block in range(batch // BLOCK * BLOCK if later else 0, count, BLOCK):
            end = smaller(block + BLOCK, count)
            for row in range(batch, smaller(batch + BATCH, stop)):
                begin = larger(block, row + 1) if later else block
                place = first_later_pair(row, count) - row - 1 if later else row * count
                if end - begin == BLOCK:
                    # Whole tiles write nothing past their ends.
                    measure(targets, words, row, begin, end, out[place + begin :])
                else:
                    source = measure(targets, words, row, begin, end, scratch)
                    _copy(scratch, source, out, place + begin, end - begin)


@inlined
def _copy(source: Floats, start: int, target: Floats, place: int, count: int) -> None:
    whole = count - count % 8 if count > 0 else 0
    for at in range(0, whole, 8):
        vec.store(target, place + at, vec.load(source, start + at, 8))
    for at in range(whole, count):
        target[place + at] = source[start + at]
