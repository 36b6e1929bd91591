"""Running sums per cluster: kept per block of rows as rows come and go, and merged into means."""

from typing import NamedTuple

import numpy as np

from polars_cluster.distances.centres import EXACT_LANES
from polars_cluster.distances.table import Rows, Table, code_span, weight_of
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Floats, aligned_empty, round_up
from polars_cluster.runtime.compilation import inlined, kernel
from polars_cluster.runtime.scalars import add_to, item, put

# A cluster's sums: these five, its offsets from its anchor, and its weight on each level.
_COUNT, WEIGHT, _SQUARES, _TRAFFIC, _WEIGHT_TRAFFIC = range(5)
_OFFSETS = EXACT_LANES
# Once what passed through a cluster outweighs what remains by this much, the rounding left
# behind could show. The sums are then blurred, and must start afresh.
_MOST_TRAFFIC = 1e6


class Summaries(NamedTuple):
    anchors: Floats  # (k, p padded): sums are of offsets from here, so they keep small digits
    sums: Floats  # (blocks, k, sums_length)


class Totals(NamedTuple):
    """What `merge_blocks` fills."""

    sums: Floats  # (k, sums_length)
    means: Floats  # (k, p + L)
    spreads: Floats  # (k,), the sum of squares about each mean

    @property
    def counts(self) -> Floats:
        return self.sums[:, _COUNT]

    @property
    def weights(self) -> Floats:
        return self.sums[:, WEIGHT]


def sums_length(table: Table) -> int:
    parts = (_OFFSETS, table.width, len(table.levels.weights))
    return sum(round_up(part, EXACT_LANES) for part in parts)


def empty_summaries(table: Table, k: int, blocks: int) -> Summaries:
    anchors = np.zeros((k, round_up(table.width, EXACT_LANES)))
    return Summaries(anchors, aligned_empty((blocks, k, sums_length(table)), np.float64))


def empty_totals(table: Table, k: int) -> Totals:
    return Totals(np.empty((k, sums_length(table))), np.empty((k, table.axes)), np.empty(k))


@inlined
def tally(
    rows: Rows, row: int, summaries: Summaries, block: int, cluster: int, sign: float
) -> None:
    """Add the row to a cluster's summary, or with `sign` -1 take it out."""
    numbers, codes = rows.numbers, rows.codes
    anchors, sums = summaries
    width = numbers.shape[1]
    weight = sign * weight_of(rows, row)
    squares = vec.splat(0.0, EXACT_LANES)
    for at in range(0, width, EXACT_LANES):
        values = vec.load_first(numbers, (row, at), width - at, EXACT_LANES)
        offset = values - vec.load(anchors, (cluster, at), EXACT_LANES)
        squares = vec.fma(offset, offset, squares)
        place = (block, cluster, _OFFSETS + at)
        vec.store(sums, place, vec.fma(offset, weight, vec.load(sums, place, EXACT_LANES)))
    square = weight * vec.total(squares)
    add_to(sums, (block, cluster, _COUNT), sign)
    add_to(sums, (block, cluster, WEIGHT), weight)
    add_to(sums, (block, cluster, _SQUARES), square)
    add_to(sums, (block, cluster, _TRAFFIC), sign * square)
    add_to(sums, (block, cluster, _WEIGHT_TRAFFIC), sign * weight)
    shares = _OFFSETS + anchors.shape[1]
    first, last = code_span(rows, row)
    for slot in range(first, last):
        add_to(sums, (block, cluster, shares + item(codes, slot)), weight)


@kernel
def merge_blocks(summaries: Summaries, level_weights: Floats, out: Totals) -> tuple[bool, bool]:
    """Add up the blocks in order. Says if a cluster is empty, and if one is blurred."""
    (anchors, sums), (totals, means, spreads) = summaries, out
    width = means.shape[1] - level_weights.shape[0]
    empty = blurred = False
    for cluster in range(totals.shape[0]):
        for at in range(0, totals.shape[1], EXACT_LANES):
            merged = vec.splat(0.0, EXACT_LANES)
            for block in range(sums.shape[0]):
                merged += vec.load(sums, (block, cluster, at), EXACT_LANES)
            vec.store(totals, (cluster, at), merged)
        weight = totals[cluster, WEIGHT]
        empty |= totals[cluster, _COUNT] == 0
        if not weight * _MOST_TRAFFIC > totals[cluster, _WEIGHT_TRAFFIC]:
            # Heavy rows have left, and what remains of the weight is mostly rounding.
            blurred, weight = True, np.inf
        spread = totals[cluster, _SQUARES]
        for axis in range(width):
            offset = item(totals, (cluster, _OFFSETS + axis))
            put(means, (cluster, axis), item(anchors, (cluster, axis)) + offset / weight)
            spread -= offset * (offset / weight)
        for level in range(level_weights.shape[0]):
            held = item(totals, (cluster, _OFFSETS + anchors.shape[1] + level))
            put(means, (cluster, width + level), held / weight)
            spread += item(level_weights, level) * held * (1.0 - held / weight)
        spreads[cluster] = spread if spread > 0.0 else 0.0
        blurred |= totals[cluster, _TRAFFIC] > _MOST_TRAFFIC * spreads[cluster]
    return empty, blurred
