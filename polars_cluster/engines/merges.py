"""What a linkage engine gives: the merges of distinct rows, and ways to put them in order."""

from typing import NamedTuple, Self

import numpy as np

from polars_cluster.distances.ties import ascending
from polars_cluster.runtime.arrays import Codes, Floats, Indices, take_rows
from polars_cluster.runtime.compilation import brief_kernel, inlined
from polars_cluster.runtime.scalars import as_index, item, larger, put


class Merges(NamedTuple):
    """Rows are the nodes 0 to n - 1, and merge i makes node n + i."""

    children: Indices  # (n - 1, 2)
    heights: Floats  # (n - 1,)

    def by_height(self) -> Self:
        """For a linkage whose merges are never lower than their parts, but by rounding."""
        count, heights = len(self.heights) + 1, self.heights.copy()
        _lift_over_parts(self.children, heights)
        order, numbers = ascending(heights), np.arange(2 * count - 1)
        numbers[count + order] = np.arange(count, 2 * count - 1)
        children = take_rows(numbers, take_rows(self.children, order))
        return type(self)(children, np.maximum.accumulate(take_rows(heights, order)))


class Links(NamedTuple):
    """Merges, each named by any one row of either part."""

    rows: Codes  # (n - 1, 2)
    heights: Floats  # (n - 1,)

    def take(self, order: Indices) -> Self:
        return type(self)(take_rows(self.rows, order), take_rows(self.heights, order))

    def merges(self) -> Merges:
        count, children = len(self.heights) + 1, np.empty(self.rows.shape, np.int64)
        _name_parts(self.rows, np.full(count, -1, np.int32), np.arange(count), children)
        return Merges(children, self.heights)


def empty_links(rows: int) -> Links:
    return Links(np.empty((rows - 1, 2), np.int32), np.empty(rows - 1))


@inlined
def add_link(links: Links, at: int, one: int, other: int, height: float) -> None:
    put(links.rows, (at, 0), one)
    put(links.rows, (at, 1), other)
    put(links.heights, at, height)


@inlined
def find_root(parents: Codes, member: int) -> int:
    """In a union-find forest, where a root holds its set's size, negated."""
    root = member
    while item(parents, root) >= 0:
        root = as_index(item(parents, root))
    while member != root:
        above = as_index(item(parents, member))
        put(parents, member, root)
        member = above
    return root


@inlined
def unite(parents: Codes, one: int, other: int) -> int:
    """Join the sets of two roots. Gives the root that stays."""
    if item(parents, other) < item(parents, one):
        one, other = other, one
    put(parents, one, item(parents, one) + item(parents, other))
    put(parents, other, one)
    return one


@brief_kernel
def _name_parts(rows: Codes, parents: Codes, nodes: Indices, children: Indices) -> None:
    for link in range(rows.shape[0]):
        one = find_root(parents, as_index(item(rows, (link, 0))))
        other = find_root(parents, as_index(item(rows, (link, 1))))
        put(children, (link, 0), item(nodes, one))
        put(children, (link, 1), item(nodes, other))
        put(nodes, unite(parents, one, other), nodes.shape[0] + link)


@brief_kernel
def _lift_over_parts(children: Indices, heights: Floats) -> None:
    for merge in range(heights.shape[0]):
        for side in range(2):
            part = item(children, (merge, side)) - heights.shape[0] - 1
            if part >= 0:
                put(heights, merge, larger(item(heights, merge), item(heights, part)))
