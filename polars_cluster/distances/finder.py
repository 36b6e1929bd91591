"""The exact nearest rows under any metric, in linear memory."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polars_cluster.distances import formulas, packing
from polars_cluster.distances.content import distinct_rows
from polars_cluster.distances.geometry import Geometry
from polars_cluster.distances.kd_tree import build_tree, fit_tree, group_nodes, lowest_in_nodes
from polars_cluster.distances.nearest_point import Nearest, find_nearest
from polars_cluster.distances.pairs import all_pairs
from polars_cluster.distances.points import Points, points_of, require_points_memory
from polars_cluster.distances.space import SPAN, Space
from polars_cluster.distances.table import Table
from polars_cluster.distances.tiles import viewpoint_of
from polars_cluster.distances.walk import Candidates, leaf_size_for
from polars_cluster.runtime.arrays import Codes, Floats, Indices, Mask
from polars_cluster.runtime.progress import Progress

# With more numbers than this, Euclidean distance bounds another metric too loosely to pay.
_WIDEST_BOUND = 12
# So few queries are quicker to measure against every row than to build a tree for.
FEW_QUERIES = 16
_NEAR_TIE = 1e-9


class Finder:
    """Stores the rows, and then any queries, at places of its own. Near places hold near rows.

    A search gives costs, which rise with the distance. Ties go by the numbers of the rows.
    """

    def __init__(self, geometry: Geometry, table: Table, queries: Table | None = None) -> None:
        joined = geometry.points(table if queries is None else table.followed_by(queries))
        require_points_memory(joined, "a search for the neighbours", "use fewer rows.", 64)
        points, zoom, space = _points_and_space(geometry, joined)
        count = len(table)
        self.tree, order = build_tree(
            points.run(slice(count)), leaf_size_for(points.dense.shape[1]), zoom
        )
        names = order.astype(np.int64)
        if queries is not None:
            asked = build_tree(points.run(slice(count, None)), SPAN, zoom)[1]
            # A query has no name, so that it finds the same rows wherever it stands.
            order, names = np.append(order, count + asked), np.append(names, np.zeros_like(asked))
        self.rows: Codes = order  # the row at each place; queries count on from the table's last
        self._asked = np.arange(0 if queries is None else count, len(order), dtype=np.int32)
        self._geometry, self.space = geometry, None
        self.candidates = Candidates(points.take(order), np.full(len(order), 0.5), names)
        if space is not None:
            self.space = space = space.take(order.astype(np.int64))
            self.candidates = self.candidates._replace(words=space.words, stretch=space.stretch)
        fit_tree(self.tree, self.candidates.points, self.candidates.slacks)

    def nearest(self, count: int, progress: Progress) -> Nearest:
        """For the place of each query or, with none, of each row among the other rows."""
        progress.stage("finding neighbours", len(self._asked))
        search = self.tree, self.candidates, self._asked, progress
        return find_nearest(*search, count=count, space=self.space, counted=True)

    def nearest_outside(
        self, groups: Codes, places: Codes, ceilings: Floats, progress: Progress
    ) -> Nearest:
        """For each of these places, the nearest in another group, if within its ceiling."""
        return self._nearest_outside(self.candidates, groups, places, ceilings, progress)

    def nearest_among(
        self, members: Mask, places: Codes, ceiling: float, progress: Progress
    ) -> Codes:
        """For these other places, the member that a query there would find within the ceiling."""
        nameless = self.candidates._replace(names=self.candidates.names * members)
        groups, ceilings = members.astype(np.int32), np.full(len(places), ceiling)
        return self._nearest_outside(nameless, groups, places, ceilings, progress).places[:, 0]

    def _nearest_outside(
        self,
        candidates: Candidates,
        groups: Codes,
        places: Codes,
        ceilings: Floats,
        progress: Progress,
    ) -> Nearest:
        shared = np.empty(len(self.tree.nodes), np.int32)
        group_nodes(self.tree.nodes, groups, shared)
        grouped = candidates._replace(groups=groups, node_groups=shared)
        return find_nearest(
            self.tree, grouped, places, progress, ceilings=ceilings, space=self.space
        )

    def by_row(self, values: NDArray[Any]) -> NDArray[Any]:
        """From a value per place."""
        out = np.empty_like(values)
        out[self.rows] = values
        return out

    def set_floors(self, floors: Floats) -> None:
        """From now on, a pair costs at least the floor of either place, and ties go anyhow."""
        lowest = np.empty(len(self.tree.nodes))
        lowest_in_nodes(self.tree.nodes, floors, lowest)
        self.candidates = self.candidates._replace(floors=floors, node_floors=lowest)

    def as_cost(self, distance: float) -> float:
        if (curve := self._geometry.metric.curve) is None:
            return distance
        square = formulas.unbend(distance, curve)
        return square if self.space is None else math.sqrt(square)

    def as_distances(self, costs: Floats) -> Floats:
        """In place."""
        if not self._geometry.has_points:
            return costs
        if self.space is not None:
            costs *= costs
        return self._geometry.from_squares(costs)


def nearest_others(geometry: Geometry, table: Table, count: int, progress: Progress) -> Nearest:
    """For each row, its nearest other rows and the distances to them."""
    finder = Finder(geometry, table)
    found, places = finder.nearest(count, progress), finder.by_row(np.arange(len(table)))
    return Nearest(finder.rows[found.places[places]], finder.as_distances(found.costs[places]))


def nearest_rows(
    geometry: Geometry, table: Table, queries: Table, progress: Progress
) -> tuple[Indices, Floats]:
    """For each query, the nearest row of the table, the first among equals; and its distance."""
    finder = Finder(geometry, table, queries)
    found, asked = finder.nearest(1, progress), finder.rows[len(table) :] - len(table)
    rows, distances = np.empty(len(queries), np.int64), np.empty(len(queries))
    rows[asked], distances[asked] = finder.rows[found.places[:, 0]], found.costs[:, 0]
    return rows, finder.as_distances(distances)


def equal_or_nearest_rows(
    geometry: Geometry, table: Table, queries: Table, progress: Progress
) -> tuple[Indices, Floats]:
    """The same for a table of distinct rows, but an equal row beats any other at distance 0."""
    candidates = np.arange(len(table))
    if len(queries) <= FEW_QUERIES:
        candidates = shortlist(geometry, table, queries, 1)
        table = table.take(candidates)
    groups = distinct_rows(table.followed_by(queries)).groups
    rows = np.full(len(groups), -1)
    rows[groups[: len(table)]] = np.arange(len(table))
    found, distances = rows[groups[len(table) :]], np.zeros(len(queries))
    if len(new := np.flatnonzero(found < 0)):
        asked = queries.take(new)
        found[new], distances[new] = nearest_rows(geometry, table, asked, progress)
    return candidates[found], distances


def shortlist(geometry: Geometry, table: Table, queries: Table, count: int) -> Indices:
    """The rows that are among some query's nearest, with all that might tie."""
    asked, rows = geometry.space(queries.followed_by(table)).split(len(queries))
    near = np.zeros(len(table), np.bool_)
    for distances in all_pairs(asked, rows):
        near |= distances <= np.partition(distances, count - 1)[count - 1] * (1 + _NEAR_TIE)
    return np.flatnonzero(near)


def _points_and_space(geometry: Geometry, table: Table) -> tuple[Points, float, Space | None]:
    """The points for the tree and their zoom; and a Space, unless the points give the costs."""
    if geometry.has_points:
        points, zoom = points_of(table), viewpoint_of(table).zoom
        if not len(points.tails.levels):
            return points, zoom, None
        # Codes are much quicker to compare than tails.
        return points, zoom, replace(packing.points_space(table, formulas.ROOT), stretch=1.0)
    space = geometry.space(table)
    numbers = space.words[:, : space.recipe.numbers_end]
    if space.stretch == np.inf or numbers.shape[1] > _WIDEST_BOUND:
        numbers = numbers[:, :0]
    bounding = Table.of_numbers(numbers)
    return points_of(bounding), viewpoint_of(bounding).zoom, space
