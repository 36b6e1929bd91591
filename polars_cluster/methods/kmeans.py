"""The public `kmeans`."""

from collections.abc import Iterator, Mapping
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
from polars_cluster.engines.grouped_kmeans import (
    MAX_ITER,
    TOL,
    Partitions,
    Starts,
    fit_groups,
    kmeans_labels,
    mix,
)
from polars_cluster.engines.seeding import SeedingRule
from polars_cluster.exceptions import ClusterValueError
from polars_cluster.messages import counted
from polars_cluster.methods.previous import WarmStarts
from polars_cluster.methods.shared import documented, start_job
from polars_cluster.methods.signatures import gives_clustering
from polars_cluster.results.candidates import K, Wanted, warn_of
from polars_cluster.results.clustering import Clustering
from polars_cluster.results.model import Model
from polars_cluster.runtime.progress import Progress
from polars_cluster.validity.choice import Criterion, choose
from polars_cluster.validity.division import Division


@gives_clustering
@documented
def kmeans(
    frame: AnyTable,
    k: K,
    *,
    criterion: Criterion = "silhouette",
    init: AnyTable | SeedingRule | None = None,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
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
        The number of clusters, up to the number of distinct rows. Given a range, each is
        fitted and the best is returned; `candidates` compares them.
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
    wanted = Wanted.of(k, criterion)
    max_iter = check_whole("`max_iter`", max_iter, least=0)
    tol = check_number("`tol`", tol)
    seed = check_whole("`seed`", seed, least=0)
    start = _checked_init(init, wanted, previous)
    options = EncodingOptions(
        columns, id, kinds, scale, column_weights, row_weights, nulls, group_by=group_by
    )
    with Progress.checked(progress) as bar:
        job = start_job(frame, options, name, previous, kmeans_labels, seed)
        encoded, choice = job.encoded, None
        if checked := not encoded.grouped:
            most = count_distinct(encoded.table, wanted.highest + 1)
            encoded.require_distinct_rows(wanted.lowest, most)
        else:
            most = int(encoded.stack.sizes.max())
        warm = WarmStarts(previous, encoded) if previous else None
        starts = _starts_in(encoded, start) if isinstance(start, pl.DataFrame) else start or warm

        def fit_with(k: int, bar: Progress) -> Partitions:
            settings = {"max_iter": max_iter, "tol": tol, "seed": seed, "progress": bar}
            return fit_groups(encoded.stack, k, starts, checked=checked, **settings)  # type: ignore[arg-type]

        if wanted.is_range:
            counts, fits = wanted.reaching(most), list[Partitions]()

            def divisions() -> Iterator[Division]:
                for count in counts:
                    found = fit_with(count, Progress())
                    # The centres give the labels again, and take far less room.
                    fits.append(replace(found, labels=found.labels[:0].copy()))
                    yield encoded.division(found.labels, found.rule.starts)

            choice = choose(counts, divisions(), criterion, job.refit, seed, bar, most=most)
            fit = mix(fits, choice.picks, encoded.stack)
            warn_of(choice)
        else:
            fit = fit_with(wanted.lowest, bar)
    facts = {
        "method": "kmeans",
        "iterations": fit.iterations,
        "converged": fit.converged,
        "exact": True,
    }
    kept_numbers = warm.numbers(fit.rule.starts) if warm else None
    return Clustering(
        replace(job, facts=facts), fit.labels, fit.rule.starts, fit.rule, kept_numbers, choice
    )


def _checked_init(
    init: object, wanted: Wanted, previous: Model | None
) -> pl.DataFrame | SeedingRule | None:
    k = wanted.lowest
    if k < wanted.highest and not (previous is None and isinstance(init, str | None)):
        raise ClusterValueError(
            f"`k` is a range, but `{'init' if previous is None else 'previous'}` gives the starts "
            "for one number of clusters",
            "pass that number.",
        )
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
