"""What the methods that build trees share: their checks, and the way from a frame to a tree."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import polars as pl

from polars_cluster.distances.content import DistinctRows, distinct_rows
from polars_cluster.distances.finder import equal_or_nearest_rows
from polars_cluster.distances.geometry import Geometry
from polars_cluster.distances.metrics import MetricName
from polars_cluster.distances.table import Table
from polars_cluster.encoding.options import EncodingOptions, check_whole
from polars_cluster.engines.dendrogram import Dendrogram
from polars_cluster.engines.merges import Merges
from polars_cluster.engines.summary import summarise
from polars_cluster.exceptions import ClusterValueError
from polars_cluster.methods.shared import SharedOptions, encode_for_labelling
from polars_cluster.results.hierarchy import Hierarchy, Leaves
from polars_cluster.results.tree import check_cut
from polars_cluster.runtime.progress import Progress

Engine: TypeAlias = Callable[[Geometry, Table, Progress], Merges]


class TreeOptions(SharedOptions, total=False):
    """The keywords of `hierarchical` and `divisive`, for overloads."""

    summarize: int | None
    metric: MetricName
    p: float | None
    seed: int


@dataclass(frozen=True)
class TreeRequest:
    k: int | None
    height: float | None
    summarize: int | None
    name: str
    seed: int
    progress: bool | None

    def __post_init__(self) -> None:
        check_cut(self.k, self.height)
        check_whole("`seed`", self.seed, least=0)
        if self.summarize is None:
            return
        if check_whole("`summarize`", self.summarize, least=2) < (self.k or 1):
            raise ClusterValueError(
                f"`k` is {self.k:,}, but `summarize` leaves only {self.summarize:,} centres",
                "raise `summarize` to many times `k`.",
            )


def grow_tree(
    frame: pl.DataFrame,
    engine: Engine,
    facts: Mapping[str, object],
    options: EncodingOptions,
    request: TreeRequest,
) -> Hierarchy:
    k, height, name = request.k, request.height, request.name
    with Progress(request.progress) as bar:
        encoded = encode_for_labelling(frame, options, name, request.progress, beside_ids=["node"])
        geometry, table = encoded.geometry.on_points(), encoded.points[0]
        rest = encoded.points[1] if encoded.weightless else None
        if request.summarize is None:
            distinct = distinct_rows(table)
            encoded.require_distinct_rows(int(k or 1), len(distinct.firsts))
            units, exact = distinct.collapse(table), True
            nearest = equal_or_nearest_rows(geometry, units, bar, rest) if rest else None
            leaves = Leaves(table, None if nearest is None else distinct.firsts[nearest])
        else:
            summary = summarise(geometry, table, int(request.summarize), int(request.seed), bar)
            units, exact = summary.centres, summary.exact
            distinct = DistinctRows(np.arange(len(units)), np.arange(len(units)))
            leaves = Leaves(
                units, summary.assign(rest) if rest else None, summary.labels, summary.spreads
            )
        merges = engine(geometry, units, bar)
    geometry.in_true_units(merges.heights)
    tree = Dendrogram.from_merges(merges, distinct)
    hierarchy = Hierarchy(encoded, name, {**facts, "exact": exact}, tree, leaves)
    return hierarchy if k is None and height is None else hierarchy.cut(k, height=height)
