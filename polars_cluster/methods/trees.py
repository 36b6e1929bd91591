"""What the methods that build trees share: their checks, and the way from a frame to a tree."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from polars_cluster.distances.content import DistinctRows, distinct_rows
from polars_cluster.distances.geometry import Geometry
from polars_cluster.distances.metrics import MetricName
from polars_cluster.distances.table import Table
from polars_cluster.encoding.encoder import Encoded
from polars_cluster.encoding.options import EncodingOptions, check_whole
from polars_cluster.engines.dendrogram import Dendrogram
from polars_cluster.engines.merges import Merges
from polars_cluster.engines.summary import summarise
from polars_cluster.exceptions import ClusterValueError
from polars_cluster.methods.shared import SharedOptions, start_job
from polars_cluster.results.group_tree import GroupTree
from polars_cluster.results.hierarchy import TREE_COLUMNS, Hierarchy
from polars_cluster.results.model import Model
from polars_cluster.results.tree import check_cut
from polars_cluster.runtime.progress import Progress
from polars_cluster.runtime.threads import map_groups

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
    previous: Model | None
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
    frame: object,
    engine: Engine,
    facts: Mapping[str, object],
    options: EncodingOptions,
    request: TreeRequest,
) -> Hierarchy[Any]:
    k, height = request.k, request.height
    with Progress(request.progress) as bar:
        job = start_job(
            *(frame, options, request.name, request.progress, request.previous),
            beside_ids=["node"],
            beside_groups=TREE_COLUMNS,
        )
        encoded, points = job.encoded, job.encoded.points[0]

        def grow(group: int) -> GroupTree:
            own_bar = Progress() if encoded.grouped else bar
            grown = _grow(encoded, group, engine, request, own_bar)
            bar.advance(encoded.grouped)
            return grown

        bar.stage("trees", points.count)
        trees = map_groups(grow, dict(enumerate((3.0 * points.sizes**2).tolist())))
    exact = np.array([each.summary is None or each.summary.exact for each in trees])
    hierarchy: Hierarchy[Any] = Hierarchy(replace(job, facts={**facts, "exact": exact}), trees)
    return hierarchy if k is None and height is None else hierarchy.cut(k, height=height)


def _grow(
    encoded: Encoded, group: int, engine: Engine, request: TreeRequest, progress: Progress
) -> GroupTree:
    geometry, table = encoded.encoding.geometry(group).on_points(), encoded.points[0][group]
    if request.summarize is None:
        summary, distinct = None, distinct_rows(table)
        if not encoded.grouped:
            encoded.require_distinct_rows(int(request.k or 1), len(distinct.firsts))
        units = distinct.collapse(table)
    else:
        summary = summarise(geometry, table, int(request.summarize), int(request.seed), progress)
        units = table = summary.centres
        distinct = DistinctRows(np.arange(len(units)), np.arange(len(units)))
    merges = engine(geometry, units, progress)
    geometry.in_true_units(merges.heights)
    return GroupTree(Dendrogram.from_merges(merges, distinct), table, distinct.firsts, summary)
