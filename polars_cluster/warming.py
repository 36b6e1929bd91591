"""The public `warmup`."""

from collections.abc import Callable
from functools import partial
from typing import Any, get_args

import numpy as np
import polars as pl

from polars_cluster.distances.blocks import Held
from polars_cluster.distances.metrics import MetricName
from polars_cluster.distances.pool import Pool
from polars_cluster.distances.space import WIDE
from polars_cluster.encoding.options import check_choice
from polars_cluster.engines.hartigan import MOST_ROWS
from polars_cluster.engines.linkages import FEW_ROWS, Linkage, singletons
from polars_cluster.engines.long_matrix import merge_by_matrix
from polars_cluster.engines.members import Rule
from polars_cluster.engines.merges import empty_links
from polars_cluster.methods.dbscan import dbscan
from polars_cluster.methods.divisive import divisive
from polars_cluster.methods.evaluate import evaluate
from polars_cluster.methods.fractal import fractal
from polars_cluster.methods.fuzzy import fuzzy
from polars_cluster.methods.grid import grid
from polars_cluster.methods.hdbscan import hdbscan
from polars_cluster.methods.hierarchical import hierarchical
from polars_cluster.methods.isodata import isodata
from polars_cluster.methods.kmeans import kmeans
from polars_cluster.methods.kmedoids import kmedoids
from polars_cluster.methods.kprototypes import kprototypes
from polars_cluster.methods.mixture import gaussian_mixture
from polars_cluster.methods.pairwise import distances, neighbors
from polars_cluster.methods.spectral import spectral
from polars_cluster.methods.thresholds import leader, maxmin
from polars_cluster.methods.variables import variables
from polars_cluster.results.clustering import Clustering
from polars_cluster.results.hierarchy import HierarchyCut
from polars_cluster.runtime.progress import Progress


def warmup(*methods: str) -> None:
    """Compile the kernels now, such as while building a container image, and keep them on disk.

    Later processes on the same kind of processor load them, even from a read-only install.

    Parameters
    ----------
    methods
        The names of any methods on `df.cluster` but 'encode', each with its results and model. By
        default all, which takes about a minute.

    Examples
    --------
    >>> polars_cluster.warmup("kmeans")
    """
    for method in methods:
        check_choice("a method for `warmup`", method, list(_RUNS))
    for run in dict.fromkeys(_RUNS[method] for method in methods or _RUNS):
        run()


def _table(rows: int) -> pl.DataFrame:
    """With nulls, a long tail and equal rows, each of which has kernels of its own."""
    rng = np.random.default_rng(0)
    columns = {
        "spend": pl.Series(rng.lognormal(0, 3, rows)).scatter(1, None),
        "age": rng.normal(size=rows),
        "plan": rng.choice(["free", "paid"], rows),
        "region": rng.choice(["north", "south"], rows),
    }
    return pl.DataFrame(columns)[[0, *range(rows)]]


def _use(result: Clustering[Any], frame: pl.DataFrame) -> None:
    _ = result.labels, result.centers, result.features, result.summary, result.distances()
    _ = result.describe(), result.explain(), result.scores()
    for rows in (frame, frame.head(1)):
        result.model.drift(rows.with_columns(pl.col("age") + 1))


def _kmeans() -> None:
    for frame, k in (*((_table(60), width // 2 + 1) for width in MOST_ROWS), (_table(9000), 20)):
        _use(kmeans(frame, k), frame)
    kmeans(_table(9000)[["age"]], 2).scores()
    _use(kmeans(frame := _table(60), 40, group_by="region"), frame)
    _use(kmeans(frame, 3, max_size=25, metric="mahalanobis"), frame)
    kmeans(frame, 3, engine="streaming").profile()
    Pool.of(Held(kmeans(frame, 1)._encoded.table), 1, 0.5).hand_to(len)


def _about_centres(method: Callable[..., Clustering[Any]], setting: Any) -> None:
    _kmeans()
    _use(method(frame := _table(60), setting), frame)


def _about_rows(method: Callable[..., Clustering[Any]], setting: Any) -> None:
    _metrics()
    _about_centres(method, setting)
    _use(method(frame := _table(60), setting, metric="gower"), frame)
    _use(leader(frame := _table(3000), 0), frame)


def _about_shapes(method: Callable[..., Clustering[Any]], setting: Any) -> None:
    _metrics()
    _about_centres(method, setting)
    method(_table(3000)[["spend", "age"]], setting)


def _spectral() -> None:
    _about_shapes(spectral, 3)
    # Only a graph that is not thin goes through the filter.
    spectral(pl.DataFrame({"vector": np.random.default_rng(0).normal(size=(1500, 9))}), 3)


def _use_tree(cut: HierarchyCut[Any], frame: pl.DataFrame) -> None:
    _use(cut, frame)
    _ = cut.merges, cut.leaves, cut.cophenetic(), cut.cophenetic_correlation()


def _hierarchical() -> None:
    _metrics()
    _use_tree(hierarchical(frame := _table(60), 40), frame)
    _use(hierarchical(frame, 3, summarize=20, group_by="region"), frame)
    hierarchical(_table(FEW_ROWS // 2))
    for linkage in get_args(Linkage):
        hierarchical(_table(FEW_ROWS + 500), linkage=linkage)
    # Evenly growing gaps leave Ward's rounds few pairs, so that its chain takes over.
    hierarchical(pl.DataFrame({"x": np.arange(4000.0) ** 2}), scale=None)
    # Through the public call, only a huge table passes the matrix's budget.
    table = (encoded := hierarchical(frame)._encoded).table
    rows, links = singletons(table, np.ones(len(table))), empty_links(len(table))
    merge_by_matrix(encoded.geometry.space(table), Rule(), rows, 0, links, Progress())


def _divisive() -> None:
    _metrics()
    _use_tree(divisive(frame := _table(60), 40), frame)
    divisive(_table(3000), summarize=2000)


def _metrics() -> None:
    frame = pl.DataFrame({"x": [0.0, 1.0, 1.0], "y": [1.0, 0.0, 1.0]})
    for metric in get_args(MetricName):
        square = frame.with_columns(z=0.0) * 0 if metric == "precomputed" else frame
        neighbors(square, 1, metric=metric, columns=square.columns)
        distances(square, metric=metric, columns=square.columns)
    neighbors(_table(60), 1, metric="gower")
    distances(pl.DataFrame({"vector": np.eye(WIDE)}), form="matrix")


def _evaluate() -> None:
    _metrics()
    _kmeans()
    evaluate(_table(FEW_ROWS + 500), "region", metric="gower", include="gap")


def _variables() -> None:
    variables(_table(60), [2])
    variables(pl.DataFrame(np.random.default_rng(0).normal(size=(9, WIDE))))
    for association in ("pearson", "spearman"):
        variables(_table(60), association=association, linkage="single")
    for linkage in ("average", "medoid"):
        variables(_table(60), linkage=linkage)


_RUNS: dict[str, Callable[[], None]] = {
    "kmeans": _kmeans,
    "kmedoids": partial(_about_rows, kmedoids, 3),
    "kprototypes": partial(_about_centres, kprototypes, 3),
    "leader": partial(_about_rows, leader, 0.5),
    "maxmin": partial(_about_rows, maxmin, 0.5),
    "isodata": partial(_about_centres, isodata, 3),
    "fuzzy": partial(_about_centres, fuzzy, 3),
    "gaussian_mixture": partial(_about_centres, gaussian_mixture, 3),
    "dbscan": partial(_about_shapes, dbscan, None),
    "hdbscan": partial(_about_shapes, hdbscan, 5),
    "grid": partial(_about_shapes, grid, None),
    "spectral": _spectral,
    "fractal": partial(_about_shapes, fractal, 3),
    "hierarchical": _hierarchical,
    "divisive": _divisive,
    **dict.fromkeys(("distances", "similarities", "neighbors"), _metrics),
    "evaluate": _evaluate,
    "variables": _variables,
}
