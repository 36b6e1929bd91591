"""Exact Euclidean distance from rows to centres, with levels looked up, not expanded."""

from typing import NamedTuple

import numpy as np

from polars_cluster.distances.table import (
    Levels,
    Rows,
    Table,
    code_span,
    prefetch_row,
    rows_ahead,
    weight_of,
)
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Codes, Floats, Indices
from polars_cluster.runtime.compilation import inlined, kernel
from polars_cluster.runtime.memory import require_memory
from polars_cluster.runtime.scalars import add_to, as_index, item, put
from polars_cluster.runtime.threads import run_ranges

# The same on every processor, so that float64 sums are taken in one order.
EXACT_LANES = 8


class Centres(NamedTuple):
    means: Floats  # (k, p + L): the numbers, then the share of rows that hold each level
    level_costs: Floats  # (k, L): what holding each level adds to the squared distance

    def part(self, first: int, last: int) -> "Centres":
        return Centres(self.means[first:last], self.level_costs[first:last])


def centres_at(means: Floats, levels: Levels) -> Centres:
    centres = Centres(means, np.empty((len(means), len(levels.weights))))
    price_levels(centres, levels)
    return centres


def means_of_rows(table: Table, indices: Indices) -> Floats:
    """Each of these rows as the mean of a cluster of one."""
    _require_means(table, len(indices))
    means = np.zeros((len(indices), table.axes))
    means[:, : table.width] = table.rows.numbers[indices]
    if table.rows.slots:
        taken = table.take(indices)
        means[taken.code_owners(), table.width + taken.rows.codes] = 1.0
    return means


def cluster_means(table: Table, labels: Codes, k: int) -> tuple[Floats, Floats]:
    """The means (k, p + L) and the weights (k,) of clusters. An empty one's are zero."""
    _require_means(table, k)
    means, weights = np.zeros((k, table.axes)), np.zeros(k)
    anchors = np.zeros((k, table.width))
    _sum_clusters(table.rows, labels, anchors, means, weights)
    means /= np.where(weights > 0, weights, 1.0)[:, None]
    means[:, : table.width] += anchors
    return means, weights


def _require_means(table: Table, k: int) -> None:
    require_memory(
        24 * k * table.axes,
        f"the means of {k:,} clusters over {table.axes:,} numbers and levels",
        "ask for fewer clusters, or leave out the columns with the most levels.",
    )


@kernel
def _sum_clusters(
    rows: Rows, labels: Codes, anchors: Floats, sums: Floats, weights: Floats
) -> None:
    """Sum offsets from each cluster's first row, so that equal rows give exactly their value."""
    numbers, codes = rows.numbers, rows.codes
    width = numbers.shape[1]
    for row in range(labels.shape[0]):
        cluster, weight = item(labels, row), weight_of(rows, row)
        if not item(weights, cluster):
            for axis in range(width):
                put(anchors, (cluster, axis), item(numbers, (row, axis)))
        add_to(weights, cluster, weight)
        for axis in range(width):
            offset = item(numbers, (row, axis)) - item(anchors, (cluster, axis))
            add_to(sums, (cluster, axis), weight * offset)
        first, last = code_span(rows, row)
        for slot in range(first, last):
            add_to(sums, (cluster, width + item(codes, slot)), weight)


@kernel
def price_levels(centres: Centres, levels: Levels) -> None:
    """Overwrite the centres' level costs from their means."""
    means, costs = centres
    width = means.shape[1] - costs.shape[1]
    for centre in range(means.shape[0]):
        for column in range(levels.starts.shape[0] - 1):
            first, last = levels.starts[column], levels.starts[column + 1]
            norm = 0.0
            for level in range(first, last):
                share = item(means, (centre, width + level))
                norm += item(levels.weights, level) * share * share
            for level in range(first, last):
                share = item(means, (centre, width + level))
                cost = item(levels.weights, level) * (1.0 - 2.0 * share)
                costs[centre, level] = cost + norm if levels.leads[level] else cost


@inlined
def squared_numbers_gap(numbers: Floats, one: int, others: Floats, other: int, width: int) -> float:
    """The squared distance over the first `width` columns of `numbers[one]` and `others[other]`."""
    squares = vec.splat(0.0, EXACT_LANES)
    for at in range(0, width, EXACT_LANES):
        values = vec.load_first(numbers, (one, at), width - at, EXACT_LANES)
        gap = values - vec.load_first(others, (other, at), width - at, EXACT_LANES)
        squares = vec.fma(gap, gap, squares)
    squared: float = vec.total(squares)
    return squared


@inlined
def squared_distance(rows: Rows, row: int, centres: Centres, centre: int) -> float:
    numbers, codes = rows.numbers, rows.codes
    mismatch = 0.0
    first, last = code_span(rows, row)
    for slot in range(first, last):
        mismatch += item(centres.level_costs, (centre, item(codes, slot)))
    squared = squared_numbers_gap(numbers, row, centres.means, centre, numbers.shape[1])
    return squared + (mismatch if mismatch > 0.0 else 0.0)


@inlined
def squared_gap(
    means: Floats, one: int, others: Floats, other: int, level_weights: Floats
) -> float:
    """The squared distance between `means[one]` and `others[other]`."""
    width = means.shape[1] - level_weights.shape[0]
    squares = vec.splat(0.0, EXACT_LANES)
    for level in range(0, level_weights.shape[0], EXACT_LANES):
        left = level_weights.shape[0] - level
        shares = vec.load_first(means, (one, width + level), left, EXACT_LANES)
        gap = shares - vec.load_first(others, (other, width + level), left, EXACT_LANES)
        squares = vec.fma(
            gap * gap, vec.load_first(level_weights, level, left, EXACT_LANES), squares
        )
    mismatch: float = vec.total(squares)
    return squared_numbers_gap(means, one, others, other, width) + mismatch


@kernel
def _measure_own(
    rows: Rows, centres: Centres, labels: Codes, out: Floats, start: int, stop: int
) -> None:
    ahead = rows_ahead(rows.numbers)
    for row in range(start, stop):
        prefetch_row(rows, row + ahead)
        put(out, row, squared_distance(rows, row, centres, as_index(item(labels, row))))


def squared_distances_to_own(table: Table, centres: Centres, labels: Codes) -> Floats:
    """(n,): from each row to the centre that its label names."""
    out = np.empty(len(table))
    run_ranges(
        lambda start, stop, _: _measure_own(table.rows, centres, labels, out, start, stop),
        len(table),
        len(table) * table.row_cost,
    )
    return out


@kernel
def _measure_all(rows: Rows, centres: Centres, out: Floats, start: int, stop: int) -> None:
    for first in range(start, stop, 256):
        for centre in range(out.shape[0]):
            for row in range(first, first + 256 if first + 256 < stop else stop):
                out[centre, row] = squared_distance(rows, row, centres, centre)


def squared_distances_to_all(table: Table, centres: Centres) -> Floats:
    """(k, n): from each centre to each row."""
    out = np.empty((len(centres.means), len(table)))
    run_ranges(
        lambda start, stop, _: _measure_all(table.rows, centres, out, start, stop),
        len(table),
        out.size * table.row_cost,
    )
    return out
