"""Linkage by the distance between medoids, in linear memory.

A medoid is the member with the least total, or median, distance to all of its cluster, itself
included. Of tied members it is the smallest row. Totals take O(n^2) time. Medians take more, but
most members are ruled out by a count of the rows within a radius.
"""

from collections.abc import Iterator

import numpy as np

from polars_cluster.distances.finder import nearest_others
from polars_cluster.distances.geometry import Geometry
from polars_cluster.distances.pairs import all_pairs
from polars_cluster.distances.space import Space
from polars_cluster.distances.table import Table
from polars_cluster.distances.ties import TIE, first_least
from polars_cluster.engines.merges import Merges, empty_links
from polars_cluster.runtime.arrays import Floats, Indices
from polars_cluster.runtime.progress import Progress

_BLOCK_PAIRS = 2**20
_MEDIANS_AT_ONCE = 8


class _Totals:
    def __init__(self, space: Space, weights: Floats) -> None:
        self._space, self._weights, self._sums = space, weights, np.zeros(len(space))

    def join(self, ones: Indices, others: Indices) -> None:
        """Let the members of two clusters count each other."""
        for rows, block in self._blocks(ones, others):
            self._count(rows, others, block)
            self._count(others, rows, block.T)

    def medoid(self, members: Indices) -> int:
        return int(members[first_least(self._sums[members])])

    def _count(self, rows: Indices, others: Indices, distances: Floats) -> None:
        self._sums[rows] += np.einsum("rc,c->r", distances, self._weights[others])

    def _blocks(self, rows: Indices, others: Indices) -> Iterator[tuple[Indices, Floats]]:
        targets, step = self._space.take(others), _BLOCK_PAIRS // len(others) + 1
        for start in range(0, len(rows), step):
            part = rows[start : start + step]
            yield part, all_pairs(self._space.take(part), targets)


class _Medians(_Totals):
    """A member's sum is the weight of those nearer than its radius. While that is under half of
    the cluster's, its median is no less than the radius."""

    def __init__(self, space: Space, weights: Floats) -> None:
        super().__init__(space, weights)
        self._radii = np.zeros(len(space))

    def medoid(self, members: Indices) -> int:
        weights, cluster = self._weights[members], self._space.take(members)
        half = weights.sum() / 2
        floors = np.where(self._sums[members] < half * (1 - TIE), self._radii[members], 0.0)
        waiting, medians = np.argsort(floors, kind="stable"), np.full(len(members), np.inf)
        while len(waiting):
            batch, waiting = waiting[:_MEDIANS_AT_ONCE], waiting[_MEDIANS_AT_ONCE:]
            rows = members[batch]
            block = all_pairs(self._space.take(rows), cluster)
            medians[batch] = _medians(block, weights)
            # Midway, the radius stays above the best median, and below its own, for a while.
            self._radii[rows], self._sums[rows] = medians[batch] / 2 + medians.min() / 2, 0.0
            self._count(rows, members, block)
            best = first_least(medians)
            # A later row must beat the best, and an earlier one need only tie.
            limits = medians[best] * np.where(waiting < best, 1 + TIE, 1 - TIE)
            waiting = waiting[
                (floors[waiting] < limits) | ((waiting < best) & (floors[waiting] == 0))
            ]
        return int(members[first_least(medians)])

    def _count(self, rows: Indices, others: Indices, distances: Floats) -> None:
        super()._count(rows, others, (distances < self._radii[rows, None]).astype(np.float64))


def _medians(values: Floats, weights: Floats) -> Floats:
    """Of each row, as if each value stood as often as its weight."""
    if weights.min() == weights.max():
        return np.asarray(np.median(values, axis=1))
    order = np.argsort(values, axis=1)
    shares = np.cumsum(weights[order] / weights.sum(), axis=1)
    middles = np.stack([(shares > 0.5 + side).argmax(axis=1) for side in (-TIE, TIE)], axis=1)
    return np.asarray(np.take_along_axis(values, np.take_along_axis(order, middles, 1), 1).mean(1))


def medoid_linkage(geometry: Geometry, table: Table, progress: Progress, *, median: bool) -> Merges:
    count, order = len(table), np.lexsort(table.sort_keys())
    table = table.take(order, table.row_weights()[order])
    space, nearest = geometry.space(table), nearest_others(geometry, table, 1, progress)
    partners, costs = nearest.places[:, 0], nearest.costs[:, 0]
    scores = (_Medians if median else _Totals)(space, table.row_weights())
    # A cluster goes by its medoid. Its cost is a floor, and exact while its partner is a medoid.
    members = {row: np.array([row]) for row in range(count)}
    barred, links = np.zeros(count), empty_links(count)

    progress.stage("medoid linkage", count - 1)
    while len(members) > 1:
        one = first_least(costs)
        if (other := int(partners[one])) in members:
            done = count - len(members)
            links.rows[done], links.heights[done] = order[[one, other]], costs[one]
            parts = sorted((members.pop(one), members.pop(other)), key=len)
            scores.join(*parts)
            barred[[one, other]] = costs[[one, other]] = np.inf
            union = np.sort(np.concatenate(parts), kind="stable")
            members[one := scores.medoid(union)] = union
            barred[one] = 0.0
            progress.advance()
        distances = all_pairs(space.take(np.array([one])), space)[0] + barred
        distances[one] = np.inf
        partners[one] = first_least(distances)
        costs[one] = distances[partners[one]]
    return links.merges()
