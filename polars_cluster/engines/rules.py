"""The rules that give a new row its cluster. A method supplies one, and its model does the rest.

Clusters are counted through all groups, in the engine's order, which also decides ties.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from polars_cluster.distances.centres import Centres
from polars_cluster.distances.few_centres import Assigned, nearest_centres_by_group
from polars_cluster.distances.finder import equal_or_nearest_rows, nearest_rows
from polars_cluster.distances.geometry import Geometry
from polars_cluster.distances.stack import Stack
from polars_cluster.distances.table import Rows, Table
from polars_cluster.runtime.arrays import Codes, Indices
from polars_cluster.runtime.progress import Progress

# Rows that are searched for at once, which bounds the memory of the search.
_BLOCK_ROWS = 2**20


@dataclass(frozen=True)
class NearestCentre:
    centres: Centres
    starts: Indices  # (groups + 1,), where each group's centres begin

    def assign(
        self, points: Stack, geometry_of: Callable[[int], Geometry] | None = None
    ) -> Assigned:
        return nearest_centres_by_group(points, self.centres, self.starts)


class MeanLeaves(NamedTuple):
    """The centres of a summary, under a metric with means."""

    centres: Centres

    def locate(self, geometry: Geometry, points: Table, progress: Progress) -> Indices:
        starts = np.array([0, len(self.centres.means)])
        return nearest_centres_by_group(Stack.of(points), self.centres, starts).labels.astype(
            np.int64
        )


class RowLeaves(NamedTuple):
    """Distinct training rows, through `geometry.points`."""

    rows: Rows
    stand_ins: bool  # whether they stand in for other rows, as the centres of a summary

    def locate(self, geometry: Geometry, points: Table, progress: Progress) -> Indices:
        leaves, search = replace(points, rows=self.rows), equal_or_nearest_rows
        if self.stand_ins:
            points, (geometry, leaves) = geometry.gapless(points)[1], geometry.gapless(leaves)
            search = nearest_rows
        blocks = np.split(np.arange(len(points)), range(_BLOCK_ROWS, len(points), _BLOCK_ROWS))
        return np.concatenate([search(geometry, leaves, points.take(b), progress) for b in blocks])


Locator: TypeAlias = MeanLeaves | RowLeaves


@dataclass(frozen=True)
class NearestLeaf:
    leaves: Sequence[Locator]  # per group
    clusters: Sequence[Codes]  # per group, that of each leaf

    def assign(self, points: Stack, geometry_of: Callable[[int], Geometry]) -> Assigned:
        labels = np.empty(len(points.table), np.int32)
        for group in points.sizes.nonzero()[0].tolist():
            geometry = geometry_of(group).on_points()
            found = self.leaves[group].locate(geometry, points[group], Progress())
            labels[points.span(group)] = self.clusters[group][found]
        return Assigned(labels)


Rule: TypeAlias = NearestCentre | NearestLeaf
