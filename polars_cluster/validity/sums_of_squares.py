"""Cluster means, and how the sum of squares between them divides among the axes."""

import numpy as np

from polars_cluster.distances.table import Rows, Table, code_span, weight_of
from polars_cluster.runtime.arrays import Codes, Floats
from polars_cluster.runtime.compilation import kernel
from polars_cluster.runtime.memory import require_memory
from polars_cluster.runtime.scalars import add_to, item, put


def cluster_means(table: Table, labels: Codes, k: int) -> tuple[Floats, Floats]:
    """The means (k, p + L) and the weights (k,) of clusters, none of them empty."""
    require_memory(
        24 * k * table.axes,
        f"the means of {k:,} clusters over {table.axes:,} numbers and levels",
        "ask for fewer clusters, or leave out the columns with the most levels.",
    )
    means, weights = np.zeros((k, table.axes)), np.zeros(k)
    anchors = np.empty((k, table.width))
    _sum_clusters(table.rows, labels, anchors, means, weights)
    means /= weights[:, None]
    means[:, : table.width] += anchors
    return means, weights


def between_squares(table: Table, labels: Codes, k: int) -> Floats:
    """(p + L,): each axis' part of the between-cluster sum of squares."""
    means, weights = cluster_means(table, labels, k)
    means -= means[weights.argmax()].copy()
    means -= (means * (weights / weights.sum())[:, None]).sum(axis=0)
    squares: Floats = (means * means * weights[:, None]).sum(axis=0)
    squares[table.width :] *= table.levels.weights
    return squares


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
