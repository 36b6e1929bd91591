"""The public `kmeans`."""

from collections.abc import Mapping
from typing import get_args

import numpy as np
import polars as pl

from polars_cluster.distances.centres import means_of_rows
from polars_cluster.distances.content import count_distinct
from polars_cluster.distances.nearest_centre import nearest_centres
from polars_cluster.distances.tiles import tile_rows, viewpoint_of
from polars_cluster.encoding.options import (
    Columns,
    EncodingOptions,
    Kind,
    NullPolicy,
    Scale,
    check_choice,
    check_number,
    check_whole,
)
from polars_cluster.engines.kmeans import fit_kmeans
from polars_cluster.engines.seeding import SeedingRule
from polars_cluster.exceptions import ClusterValueError
from polars_cluster.messages import counted
from polars_cluster.methods.shared import check_frame, documented, encode_for_labelling
from polars_cluster.results.clustering import Clustering
from polars_cluster.runtime.arrays import Floats
from polars_cluster.runtime.progress import Progress


@documented
def kmeans(
    frame: pl.DataFrame,
    k: int,
    *,
    init: pl.DataFrame | SeedingRule | None = None,
    max_iter: int = 300,
    tol: float = 1e-6,
    columns: Columns | None = None,
    id: Columns | None = None,
    kinds: Mapping[str, Kind] | None = None,
    scale: Scale | Mapping[str, Scale] = "auto",
    column_weights: Mapping[str, float] | None = None,
    row_weights: str | None = None,
    nulls: NullPolicy = "impute",
    name: str = "cluster",
    seed: int = 0,
    progress: bool | None = None,
) -> Clustering:
    """Divide the rows into `k` clusters with the least sum of squares about their means.

    Parameters
    ----------
    k
        The number of clusters, up to the number of distinct rows.
    init
        By default, a search that escapes poor optima picks the start. Otherwise Lloyd's
        algorithm runs once: from a frame of `k` rows in original units, from rows that are
        far apart ('maxmin'), or from 'random' rows.
    max_iter
        The most steps of Lloyd's algorithm on all rows.
    tol
        Stop once moving the centres gains no more than this share of the sum of squares.
        With 0, stop only when no label changes.
    {shared}

    Returns
    -------
    Clustering

    See Also
    --------
    hierarchical : A whole tree of clusterings.

    Examples
    --------
    >>> df = pl.DataFrame({"spend": [5, 6, 7, 80, 90], "plan": ["a", "a", "a", "b", "b"]})
    >>> df.cluster.kmeans(2).labels["cluster"].to_list()
    [0, 0, 0, 1, 1]
    """
    k = check_whole("`k`", k, least=1)
    max_iter = check_whole("`max_iter`", max_iter, least=0)
    tol = check_number("`tol`", tol)
    seed = check_whole("`seed`", seed, least=0)
    _check_init(init, k)
    options = EncodingOptions(columns, id, kinds, scale, column_weights, row_weights, nulls)
    with Progress(progress) as bar:
        encoded = encode_for_labelling(frame, options, name, progress)
        encoded.require_distinct_rows(k, count_distinct(encoded.table, k))
        start: Floats | SeedingRule | None
        if isinstance(init, pl.DataFrame):
            start = means_of_rows(encoded.encode_alike(init, "init"), np.arange(k))
        else:
            start = init
        fit = fit_kmeans(
            encoded.table, k, start, max_iter=max_iter, tol=tol, seed=seed, progress=bar
        )
    labels = [fit.labels]
    if rest := encoded.weightless:
        tiles = tile_rows(rest, viewpoint_of(encoded.table))
        labels.append(nearest_centres(rest, tiles, fit.centres))
    facts = {
        "method": "kmeans",
        "iterations": fit.iterations,
        "converged": fit.converged,
        "exact": True,
    }
    return Clustering(encoded, name, facts, labels, k, fit.centres)


def _check_init(init: pl.DataFrame | str | None, k: int) -> None:
    if isinstance(init, str):
        check_choice("`init`", init, get_args(SeedingRule))
    elif init is not None:
        check_frame("init", init)
        if init.height != k:
            raise ClusterValueError(
                f"`init` has {counted(init.height, 'row')}, but `k` is {k:,}",
                "give one row per cluster.",
            )
