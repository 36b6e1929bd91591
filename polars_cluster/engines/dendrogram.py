"""A tree of merges in SciPy's numbering, and its cuts. Walks are loops, so depth is no limit."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from polars_cluster.distances.content import DistinctRows
from polars_cluster.distances.ties import ascending
from polars_cluster.runtime.arrays import Codes, Floats, Indices
from polars_cluster.runtime.compilation import kernel
from polars_cluster.runtime.scalars import item, larger, put, smaller


@dataclass(frozen=True)
class Dendrogram:
    """Rows are the nodes 0 to n - 1, and merge i makes node n + i."""

    children: Indices  # (n - 1, 2), the lower number first
    heights: Floats  # (n - 1,)
    sizes: Indices  # (2n - 1,), the rows under each node
    distinct: int  # equal rows merge first, until this many clusters are left

    @classmethod
    def from_merges(cls, children: Indices, heights: Floats, distinct: DistinctRows) -> Self:
        """From the merges of the distinct rows, in any order that has parts before wholes."""
        n, m = len(distinct.groups), len(distinct.firsts)
        order = ascending(heights)
        ordered = np.maximum.accumulate(heights[order])
        numbers = np.full(2 * m - 1, -1)
        numbers[m + order] = np.arange(2 * n - m, 2 * n - 1)
        joined, sizes = np.empty((n - 1, 2), np.int64), np.ones(2 * n - 1, np.int64)
        _join(distinct.groups, children.take(order, axis=0), numbers, joined, sizes)
        return cls(joined, np.concatenate([np.zeros(n - m), ordered]), sizes, m)

    @property
    def rows(self) -> int:
        return len(self.heights) + 1

    def clusters_at(self, height: float) -> int:
        """How many clusters the merges up to and at this height leave."""
        return self.rows - int(np.searchsorted(self.heights, height, "right"))

    def cut(self, k: int) -> Codes:
        """(n,): labels from 0 to k - 1, with the last k - 1 merges undone."""
        return self._hand_down(self.rows - k, by_size=False)

    def drawing_order(self) -> Indices:
        """The rows from left to right, in a drawing where no branches cross."""
        order = np.empty(self.rows, np.int64)
        order[self._hand_down(0, by_size=True)] = np.arange(self.rows)
        return order

    def _hand_down(self, kept_merges: int, *, by_size: bool) -> Codes:
        numbers = np.zeros(len(self.sizes), np.int32)
        _hand_down(self.children, self.sizes, kept_merges, by_size, numbers)
        return numbers[: self.rows].copy()


@kernel
def _join(
    groups: Indices, merges: Indices, numbers: Indices, children: Indices, sizes: Indices
) -> None:
    """Merge equal rows, noting each group's node in `numbers`; then renumber `merges`."""
    n, done = groups.shape[0], 0
    for row in range(n):
        earlier = item(numbers, item(groups, row))
        put(numbers, item(groups, row), row if earlier < 0 else n + done)
        if earlier >= 0:
            put(children, (done, 0), earlier)
            put(children, (done, 1), row)
            done += 1
    for merge in range(n - 1):
        one, other = item(children, (merge, 0)), item(children, (merge, 1))
        if merge >= done:
            one = item(numbers, item(merges, (merge - done, 0)))
            other = item(numbers, item(merges, (merge - done, 1)))
        put(children, (merge, 0), smaller(one, other))
        put(children, (merge, 1), larger(one, other))
        put(sizes, n + merge, item(sizes, one) + item(sizes, other))


@kernel
def _hand_down(
    children: Indices, sizes: Indices, kept_merges: int, by_size: bool, numbers: Codes
) -> None:
    """Pass each node's number to its children, but give a new one to the right of an undone merge.

    That is the next unused number or, `by_size`, the position past the left child's rows.
    """
    merges = children.shape[0]
    for merge in range(merges - 1, -1, -1):
        left, right = item(children, (merge, 0)), item(children, (merge, 1))
        number = item(numbers, merges + 1 + merge)
        fresh = number + item(sizes, left) if by_size else merges - merge
        put(numbers, left, number)
        put(numbers, right, number if merge < kept_merges else fresh)
