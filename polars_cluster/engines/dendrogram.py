"""A tree of merges in SciPy's numbering, and its cuts. Walks are loops, so depth is no limit."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from polars_cluster.distances.content import DistinctRows
from polars_cluster.distances.ties import TIE
from polars_cluster.engines.merges import Merges
from polars_cluster.runtime.arrays import Codes, Floats, Indices, take_rows
from polars_cluster.runtime.compilation import brief_kernel
from polars_cluster.runtime.scalars import item, larger, put, smaller


@dataclass(frozen=True)
class Dendrogram:
    """Rows are the nodes 0 to n - 1, and merge i makes node n + i."""

    children: Indices  # (n - 1, 2), the lower number first
    heights: Floats  # (n - 1,); under some linkages a merge can be lower than an earlier one
    sizes: Indices  # (2n - 1,), the rows under each node
    distinct: int  # equal rows merge first, until this many clusters are left

    @classmethod
    def from_merges(cls, merges: Merges, distinct: DistinctRows) -> Self:
        """From the merges of the distinct rows."""
        n, m = len(distinct.groups), len(distinct.firsts)
        children, sizes = np.empty((n - 1, 2), np.int64), np.ones(2 * n - 1, np.int64)
        nodes = np.append(distinct.firsts, np.arange(2 * n - m, 2 * n - 1))
        if m < n:
            queue = np.empty(2 * n, np.int64)
            _join_equal_rows(distinct.groups, np.bincount(distinct.groups), queue, nodes, children)
        children[n - m :] = take_rows(nodes, merges.children)
        _tidy(children, sizes)
        return cls(children, np.concatenate([np.zeros(n - m), merges.heights]), sizes, m)

    @property
    def rows(self) -> int:
        return len(self.heights) + 1

    def clusters_at(self, height: float) -> int:
        """How many clusters are left before the first merge clearly above this height."""
        highest = np.maximum.accumulate(self.heights)
        return self.rows - int(highest.searchsorted(height * (1 + TIE), "right"))

    def cut(self, k: int) -> Codes:
        """(n,): labels from 0 to k - 1, with the last k - 1 merges undone."""
        return self._hand_down(self.rows - k, by_size=False)[: self.rows].copy()

    def drawing_order(self) -> Indices:
        """The rows from left to right, in a drawing where no branches cross."""
        order = np.empty(self.rows, np.int64)
        order[self._hand_down(0, by_size=True)[: self.rows]] = np.arange(self.rows)
        return order

    def totals(self, counts: Indices) -> Indices:
        """(2n - 1,): the sum, under each node, of a count per row."""
        totals = np.append(counts, np.empty(self.rows - 1, np.int64))
        _tidy(self.children, totals)
        return totals

    def joints(self) -> tuple[Indices, Indices]:
        """As drawn: the merge that joins each row with the next, and its last row's position."""
        starts, merges = self._hand_down(0, by_size=True), np.arange(self.rows - 1)
        joints = np.empty_like(merges)
        joints[starts[self.children[:, 1]] - 1] = merges
        return joints, (starts + self.sizes - 1)[self.rows + joints]

    def _hand_down(self, kept_merges: int, *, by_size: bool) -> Codes:
        numbers = np.zeros(len(self.sizes), np.int32)
        _hand_down(self.children, self.sizes, kept_merges, by_size, numbers)
        return numbers


@brief_kernel
def _join_equal_rows(
    groups: Indices, counts: Indices, queue: Indices, nodes: Indices, children: Indices
) -> None:
    """Merge each group's rows in a balanced tree, and overwrite `nodes` with the roots."""
    end = done = 0
    for group in range(counts.shape[0]):
        put(nodes, group, end)
        end += 2 * item(counts, group)
    for row in range(groups.shape[0]):
        place = item(nodes, item(groups, row))
        put(queue, place, row)
        put(nodes, item(groups, row), place + 1)
    for group in range(counts.shape[0]):
        tail = item(nodes, group)
        head = tail - item(counts, group)
        while tail - head > 1:
            put(children, (done, 0), item(queue, head))
            put(children, (done, 1), item(queue, head + 1))
            put(queue, tail, groups.shape[0] + done)
            head, tail, done = head + 2, tail + 1, done + 1
        put(nodes, group, item(queue, head))


@brief_kernel
def _tidy(children: Indices, sizes: Indices) -> None:
    """Put the lower number first, and overwrite the sizes of the merges."""
    for merge in range(children.shape[0]):
        one, other = item(children, (merge, 0)), item(children, (merge, 1))
        put(children, (merge, 0), smaller(one, other))
        put(children, (merge, 1), larger(one, other))
        put(sizes, children.shape[0] + 1 + merge, item(sizes, one) + item(sizes, other))


@brief_kernel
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
