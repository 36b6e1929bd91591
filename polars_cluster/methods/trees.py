"""What the methods that build trees share: their checks, and the way from a frame to a tree."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from polars_cluster.distances.blocks import Blocks, Held
from polars_cluster.distances.content import DistinctRows, distinct_rows
from polars_cluster.distances.geometry import Geometry
from polars_cluster.distances.metrics import MetricName
from polars_cluster.distances.table import Table
from polars_cluster.encoding.options import EncodingOptions, EngineName, check_whole
from polars_cluster.engines.dendrogram import Dendrogram
from polars_cluster.engines.merges import Merges
from polars_cluster.engines.summary import Summary, summarise
from polars_cluster.exceptions import ClusterValueError
from polars_cluster.methods.keywords import SharedOptions
from polars_cluster.methods.shared import is_streaming, start_job
from polars_cluster.results.candidates import K, Wanted
from polars_cluster.results.group_tree import GroupTree
from polars_cluster.results.hierarchy import TREE_COLUMNS, Hierarchy
from polars_cluster.results.model import Model
from polars_cluster.results.tree import check_cut
from polars_cluster.runtime.arrays import Codes, Floats, Indices, sum_runs
from polars_cluster.runtime.caching import cached_property
from polars_cluster.runtime.progress import Progress
from polars_cluster.runtime.threads import map_groups
from polars_cluster.validity.choice import Criterion

Engine: TypeAlias = Callable[[Geometry, Sequence[Table], Progress], list[Merges]]
# Groups of about so many pairs go to the engine together, which shares them among threads.
_BATCH_PAIRS = 10**7


class TreeOptions(SharedOptions, total=False):
    """The keywords of `hierarchical` and `divisive`, for overloads."""

    criterion: Criterion
    summarize: int | None
    metric: MetricName
    p: float | None
    seed: int


@dataclass(frozen=True)
class TreeRequest:
    k: K | None
    height: float | None
    criterion: Criterion
    summarize: int | None
    previous: Model | None
    name: str
    seed: int
    progress: bool | None
    engine: EngineName

    def __post_init__(self) -> None:
        least = self.least_k
        check_whole("`seed`", self.seed, least=0)
        if (
            self.summarize is not None
            and check_whole("`summarize`", self.summarize, least=2) < least
        ):
            raise ClusterValueError(
                f"`k` is {least:,}, but `summarize` leaves only {self.summarize:,} centres",
                "raise `summarize` to many times `k`.",
            )

    @cached_property
    def least_k(self) -> int:
        wanted = check_cut(self.k, self.height, self.criterion)
        return wanted.lowest if wanted else 1


class _Leaves(NamedTuple):
    table: Table
    distinct: DistinctRows
    units: Table  # what the engine merges
    summary: Summary | None


@dataclass(frozen=True)
class Grower:
    """Builds groups' trees. Called, it is the method's `Refit`."""

    engine: Engine
    summarize: int | None

    def grow(
        self,
        geometry: Geometry,
        groups: Sequence[Blocks],
        seed: int,
        progress: Progress,
        check_distinct: Callable[[int], None] | None = None,
    ) -> list[GroupTree]:
        parts = [self._leaves(geometry, rows, seed, progress) for rows in groups]
        if check_distinct and self.summarize is None:
            check_distinct(len(parts[0].units))
        found, grown = self.engine(geometry, [part.units for part in parts], progress), []
        for (table, distinct, _, summary), merges in zip(parts, found, strict=True):
            geometry.in_true_units(merges.heights)
            tree = Dendrogram.from_merges(merges, distinct)
            grown.append(GroupTree(tree, table, distinct.firsts, summary))
        return grown

    def _leaves(self, geometry: Geometry, rows: Blocks, seed: int, progress: Progress) -> _Leaves:
        if self.summarize is None:
            distinct = distinct_rows(rows.table)
            return _Leaves(rows.table, distinct, distinct.collapse(rows.table), None)
        summary = summarise(geometry, rows, int(self.summarize), seed, progress)
        each = np.arange(len(summary.centres))
        return _Leaves(summary.centres, DistinctRows(each, each), summary.centres, summary)

    def __call__(
        self, geometry: Geometry, points: Table, counts: Sequence[int], seed: int
    ) -> Iterator[Codes]:
        (grown,) = self.grow(geometry, [Held(points)], seed, Progress())
        return (grown.cut(min(k, grown.tree.distinct)) for k in counts)


def grow_tree(
    frame: object,
    engine: Engine,
    facts: Mapping[str, object],
    options: EncodingOptions,
    request: TreeRequest,
) -> Hierarchy[Any]:
    grower, seed = Grower(engine, request.summarize), int(request.seed)
    asks = partial(is_streaming, frame, request.engine)
    streaming = asks("a tree without `summarize`", request.summarize is not None)
    asks("this refit with `previous`", request.previous is None)
    asks(
        "a range of `k`", request.k is None or not Wanted.of(request.k, request.criterion).is_range
    )
    with Progress.checked(request.progress) as bar:
        job = start_job(
            *(frame, options, request.name, request.previous, grower, seed),
            streaming=streaming,
            beside_ids=["node"],
            beside_groups=TREE_COLUMNS,
        )
        encoded, points = job.encoded, job.encoded.points[0]
        check = None if encoded.grouped else partial(encoded.require_distinct_rows, request.least_k)

        pairs = points.sizes.astype(np.float64) ** 2
        shared = encoded.geometry.metric.is_fixed and request.summarize is None
        edges = _batch_edges(pairs) if shared else np.arange(points.count + 1)
        batches = list(itertools.starmap(range, itertools.pairwise(edges.tolist())))

        def grow(at: int) -> list[GroupTree]:
            geometry = encoded.encoding.geometry(batches[at][0]).on_points()
            rows = [job.stream.blocks] if job.stream else [Held(points[g]) for g in batches[at]]
            own_bar = Progress() if encoded.grouped else bar
            grown = grower.grow(geometry, rows, seed, own_bar, check)
            bar.advance(encoded.grouped * len(grown))
            return grown

        bar.stage("trees", points.count)
        costs = dict(enumerate((3 * sum_runs(pairs, edges)).tolist()))
        trees = list(itertools.chain.from_iterable(map_groups(grow, costs)))
    exact = np.array([each.summary is None or each.summary.exact for each in trees])
    tree: Hierarchy[Any] = Hierarchy(replace(job, facts={**facts, "exact": exact}), trees)
    if request.k is None and request.height is None:
        return tree
    return tree.cut(
        request.k, height=request.height, criterion=request.criterion, progress=request.progress
    )


def _batch_edges(pairs: Floats) -> Indices:
    # Even the least group costs some Python.
    totals = np.cumsum(pairs + _BATCH_PAIRS / 1000) // _BATCH_PAIRS
    return np.append(np.flatnonzero(np.diff(totals, prepend=-1)), len(pairs))
