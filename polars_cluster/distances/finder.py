"""The exact nearest rows under any metric, in linear memory."""

from dataclasses import replace

import numpy as np

from polars_cluster.distances import formulas, packing
from polars_cluster.distances.content import distinct_rows
from polars_cluster.distances.geometry import Geometry
from polars_cluster.distances.kd_tree import build_tree, fit_tree, group_nodes
from polars_cluster.distances.nearest_point import Candidates, Nearest, find_nearest, leaf_size_for
from polars_cluster.distances.pairs import all_pairs
from polars_cluster.distances.points import Points, points_of, require_points_memory
from polars_cluster.distances.space import SPAN, Space
from polars_cluster.distances.table import Table
from polars_cluster.distances.tiles import viewpoint_of
from polars_cluster.runtime.arrays import Codes, Floats, Indices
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
        self._tree, order = build_tree(
            points.dense[:count], leaf_size_for(points.dense.shape[1]), zoom
        )
        names = order.astype(np.int64)
        if queries is not None:
            asked = build_tree(points.dense[count:], SPAN, zoom)[1]
            # A query has no name, so that it finds the same rows wherever it stands.
            order, names = np.append(order, count + asked), np.append(names, np.zeros_like(asked))
        self.rows: Codes = order  # the row at each place; queries count on from the table's last
        self._asked = np.arange(0 if queries is None else count, len(order), dtype=np.int32)
        self._geometry, self._space = geometry, None
        self._candidates = Candidates(points.take(order), np.full(len(order), 0.5), names)
        if space is not None:
            self._space = space = space.take(order.astype(np.int64))
            self._candidates = self._candidates._replace(words=space.words, stretch=space.stretch)
        fit_tree(self._tree, self._candidates.points.dense, self._candidates.slacks)

    def nearest(self, count: int, progress: Progress) -> Nearest:
        """For the place of each query or, with none, of each row among the other rows."""
        progress.stage("finding neighbours", len(self._asked))
        search = self._tree, self._candidates, self._asked, progress
        return find_nearest(*search, count=count, space=self._space, counted=True)

    def nearest_outside(
        self, groups: Codes, places: Codes, ceilings: Floats, progress: Progress
    ) -> Nearest:
        """For each of these places, the nearest in another group, if within its ceiling."""
        shared = np.empty(len(self._tree.nodes), np.int32)
        group_nodes(self._tree.nodes, groups, shared)
        grouped = self._candidates._replace(groups=groups, node_groups=shared)
        return find_nearest(
            self._tree, grouped, places, progress, ceilings=ceilings, space=self._space
        )

    def as_distances(self, costs: Floats) -> Floats:
        """In place."""
        if not self._geometry.has_points:
            return costs
        if self._space is not None:
            costs *= costs
        return self._geometry.from_squares(costs)


def nearest_others(geometry: Geometry, table: Table, count: int, progress: Progress) -> Nearest:
    """For each row, its nearest other rows and the distances to them."""
    finder = Finder(geometry, table)
    found, places = finder.nearest(count, progress), np.argsort(finder.rows)
    return Nearest(finder.rows[found.places[places]], finder.as_distances(found.costs[places]))


def measured_nearest_rows(
    geometry: Geometry, table: Table, queries: Table, progress: Progress
) -> tuple[Indices, Floats]:
    """For each query, the nearest row of the table, the first among equals; and its distance."""
    finder = Finder(geometry, table, queries)
    found, asked = finder.nearest(1, progress), finder.rows[len(table) :] - len(table)
    rows, distances = np.empty(len(queries), np.int64), np.empty(len(queries))
    rows[asked], distances[asked] = finder.rows[found.places[:, 0]], found.costs[:, 0]
    return rows, finder.as_distances(distances)


def nearest_rows(geometry: Geometry, table: Table, queries: Table, progress: Progress) -> Indices:
    return measured_nearest_rows(geometry, table, queries, progress)[0]


def equal_or_nearest_rows(
    geometry: Geometry, table: Table, queries: Table, progress: Progress
) -> Indices:
    """The same for a table of distinct rows, but an equal row beats any other at distance 0."""
    candidates = np.arange(len(table))
    if len(queries) <= FEW_QUERIES:
        candidates = shortlist(geometry, table, queries, 1)
        table = table.take(candidates)
    groups = distinct_rows(table.followed_by(queries)).groups
    rows = np.full(len(groups), -1)
    rows[groups[: len(table)]] = np.arange(len(table))
    found: Indices = rows[groups[len(table) :]]
    if len(new := np.flatnonzero(found < 0)):
        found[new] = nearest_rows(geometry, table, queries.take(new), progress)
    return candidates[found]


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
