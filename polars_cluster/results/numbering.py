"""Cluster numbers for every method: by falling size, and among equals by the smallest row."""

import numpy as np

from polars_cluster.distances.content import compare_rows
from polars_cluster.distances.table import Rows, Table
from polars_cluster.runtime.arrays import Codes, Indices
from polars_cluster.runtime.compilation import kernel
from polars_cluster.runtime.scalars import item, put


def count_members(labels: list[Codes], k: int) -> Indices:
    sizes = np.zeros(k, np.int64)
    for part in labels:
        _count(part, sizes)
    return sizes


def rank_clusters(table: Table, labels: Codes, sizes: Indices) -> Indices:
    """The engine's labels, in the order of the numbers that they get."""
    if len(set(sizes.tolist())) == len(sizes):
        return np.argsort(-sizes)
    smallest = np.full(len(sizes), -1)
    _find_smallest_rows(table.rows, labels, smallest)
    return np.lexsort((*table.take(smallest).sort_keys(), -sizes))


def renumber(labels: Codes, ranking: Indices) -> Codes:
    numbered = np.empty_like(labels)
    _look_up(labels, np.argsort(ranking), numbered)
    return numbered


@kernel
def _look_up(labels: Codes, numbers: Indices, numbered: Codes) -> None:
    for row in range(labels.shape[0]):
        put(numbered, row, item(numbers, item(labels, row)))


@kernel
def _count(labels: Codes, sizes: Indices) -> None:
    for row in range(labels.shape[0]):
        put(sizes, item(labels, row), item(sizes, item(labels, row)) + 1)


@kernel
def _find_smallest_rows(rows: Rows, labels: Codes, smallest: Indices) -> None:
    for row in range(labels.shape[0]):
        rival = item(smallest, item(labels, row))
        if rival < 0 or compare_rows(rows, row, rival) < 0.0:
            put(smallest, item(labels, row), row)
