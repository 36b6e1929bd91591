"""`min_size` and `max_size` of `kmeans`: whether the rows can meet them."""

from dataclasses import replace
from typing import Any

from polars_cluster.distances.content import count_distinct
from polars_cluster.encoding.encoder import Encoded
from polars_cluster.encoding.options import check_whole
from polars_cluster.engines.limited_kmeans import LimitedKMeans
from polars_cluster.exceptions import ClusterValueError
from polars_cluster.messages import counted
from polars_cluster.methods.centres import CentreFit
from polars_cluster.results.clustering import Clustering


def checked_limits(
    min_size: object, max_size: object, max_iter: int, tol: float
) -> LimitedKMeans | None:
    if min_size is None and max_size is None:
        return None
    least = 0 if min_size is None else check_whole("`min_size`", min_size, least=0)
    most = None if max_size is None else check_whole("`max_size`", max_size, least=1)
    if most is not None and least > most:
        raise ClusterValueError(f"`min_size` is {least:,}, which is above `max_size`, {most:,}")
    return LimitedKMeans(least, most, max_iter, tol)


def fit_within(limits: LimitedKMeans, fit: CentreFit) -> Clustering[Any]:
    """Of a range, the counts that cannot meet the limits are dropped."""
    encoded = fit.job.encoded
    if encoded.placed[1:]:
        raise ClusterValueError(
            "size limits count rows, but some rows have weight 0 and take no part in the fit",
            "filter them out, or give them a small weight.",
        )
    counts = fit.wanted.reaching(fit.most)
    obstacles = {k: _obstacle(limits, encoded, k) for k in counts}
    if not (possible := [k for k in counts if not obstacles[k]]):
        raise ClusterValueError(str(obstacles[counts[0]]), "change `k` or the limit.")
    # Other tables, such as resamples, get the limits in proportion.
    weighted = bool(len(encoded.table.rows.weights))
    fit.use(limits, replace(limits, rows=round(encoded.stack.sizes.mean()), weighted=weighted))
    fit.wanted = replace(fit.wanted, counts=possible)
    return fit.run()


def _obstacle(limits: LimitedKMeans, encoded: Encoded, wanted: int) -> str | None:
    points, keys = encoded.points[0], encoded.groups.keys
    for group, rows in enumerate(points.sizes.tolist()):
        k = min(wanted, count_distinct(points[group], wanted))
        clusters = counted(k, "cluster") + " (one per distinct row)" * (k < wanted)
        key = keys.frame.row(group, named=True) if keys.names else {}
        # The groups of an expression go by a name of underscores.
        there = f"the group {key} has" if "".join(key).strip("_") else "there are"
        if k * limits.least > rows:
            need = f"{k:,} x {limits.least:,} = {k * limits.least:,} rows"
            return f"{clusters} with `min_size` {limits.least:,} need {need}, but {there} {rows:,}"
        if limits.most and k * limits.most < rows:
            room = f"{k:,} x {limits.most:,} = {k * limits.most:,} rows"
            return f"{clusters} with `max_size` {limits.most:,} hold {room}, but {there} {rows:,}"
    return None
