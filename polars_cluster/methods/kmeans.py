"""The public `kmeans`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast, get_args

import numpy as np
import polars as pl

from polars_cluster.distances.centres import means_of_rows
from polars_cluster.distances.content import count_distinct
from polars_cluster.encoding.encoder import Encoded
from polars_cluster.encoding.inputs import AnyTable, collected
from polars_cluster.encoding.options import (
    CLUSTER,
    IMPUTE,
    Columns,
    EncodingOptions,
    Kind,
    NullPolicy,
    Scale,
    check_choice,
    check_number,
    check_whole,
)
from polars_cluster.engines.grouped_kmeans import Starts, fit_groups
from polars_cluster.engines.seeding import SeedingRule
from polars_cluster.exceptions import ClusterValueError
from polars_cluster.messages import counted
from polars_cluster.methods.previous import WarmStarts
from polars_cluster.methods.shared import documented, start_job
from polars_cluster.methods.signatures import gives_clustering
from polars_cluster.results.clustering import Clustering
from polars_cluster.results.model import Model
from polars_cluster.runtime.progress import Progress


@gives_clustering
@documented
def kmeans(
    frame: AnyTable,
    k: int,
    *,
    init: AnyTable | SeedingRule | None = None,
    max_iter: int = 300,
    tol: float = 1e-6,
    columns: Columns | None = None,
    id: Columns | None = None,
    kinds: Mapping[str, Kind] | None = None,
    scale: Scale | Mapping[str, Scale] = "auto",
    column_weights: Mapping[str, float] | None = None,
    row_weights: str | None = None,
    nulls: NullPolicy = IMPUTE,
    group_by: Columns | None = None,
    previous: Model | None = None,
    name: str = CLUSTER,
    seed: int = 0,
    progress: bool | None = None,
) -> Clustering[Any]:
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
    start = _checked_init(init, k, previous)
    options = EncodingOptions(
        columns, id, kinds, scale, column_weights, row_weights, nulls, group_by=group_by
    )
    with Progress(progress) as bar:
        job = start_job(frame, options, name, progress, previous)
        encoded = job.encoded
        if checked := not encoded.grouped:
            encoded.require_distinct_rows(k, count_distinct(encoded.table, k))
        warm = WarmStarts(previous, encoded) if previous else None
        starts = _starts_in(encoded, start) if isinstance(start, pl.DataFrame) else start or warm
        fit = fit_groups(
            encoded.stack,
            k,
            starts,
            checked=checked,
            max_iter=max_iter,
            tol=tol,
            seed=seed,
            progress=bar,
        )
    facts = {
        "method": "kmeans",
        "iterations": fit.iterations,
        "converged": fit.converged,
        "exact": True,
    }
    kept_numbers = warm.numbers(fit.rule.starts) if warm else None
    return Clustering(
        replace(job, facts=facts), fit.labels, fit.rule.starts, fit.rule, kept_numbers
    )


def _checked_init(
    init: object, k: int, previous: Model | None
) -> pl.DataFrame | SeedingRule | None:
    if previous is not None and init is not None:
        raise ClusterValueError(
            "both `init` and `previous` are given", "a refit starts from that model's centres."
        )
    if (
        isinstance(previous, Model)
        and k != previous.k
        and not (previous.group_by and k > previous.k)
    ):
        raise ClusterValueError(
            f"`k` is {k:,}, but the `previous` model has {counted(previous.k, 'cluster')}",
            "pass the same `k`, or fit without `previous` and `compare` the two.",
        )
    if isinstance(init, str):
        check_choice("`init`", init, get_args(SeedingRule))
    if isinstance(init, str | None):
        return cast(SeedingRule | None, init)
    rows = collected("init", init)
    if rows.height != k:
        raise ClusterValueError(
            f"`init` has {counted(rows.height, 'row')}, but `k` is {k:,}",
            "give one row per cluster.",
        )
    return rows


def _starts_in(encoded: Encoded, init: pl.DataFrame) -> Starts:
    rows = encoded.encode_alike(init, "init")
    return lambda group, count: means_of_rows(rows[group], np.arange(count))
