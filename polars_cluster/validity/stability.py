"""Whether each cluster comes back when the rows are drawn again (Hennig, 2007)."""

import numpy as np

from polars_cluster.distances.content import content_keys, distinct_rows
from polars_cluster.runtime.arrays import Codes, Floats, sum_by
from polars_cluster.runtime.progress import Progress
from polars_cluster.validity.division import Division, Refit

# NumPy cannot draw from a Poisson distribution with a much larger mean.
_MOST_COPIES = 1e15


def recoveries(
    division: Division, refit: Refit, resamples: int, seed: int, progress: Progress
) -> Floats:
    """(resamples, clusters): the Jaccard agreement of each cluster with the most like it in a
    refit, among the rows drawn; NaN where none of its own were."""
    found = np.full((resamples, len(division.groups)), np.nan)
    progress.stage("refits", resamples * division.points.count)
    for group in range(division.points.count):
        table, (first, last) = division.points[group], division.starts[group : group + 2].tolist()
        geometry, k = division.geometry_of(group).on_points(), int(division.counts[group])
        # In content order, so that the draws do not depend on the order of the rows.
        distinct, rng = distinct_rows(table, content_keys(table)), np.random.default_rng(seed)
        rows, labels = distinct.firsts, division.labels[division.points.span(group)] - first
        copies = distinct.totals(table.row_weights()) / division.row_worth[group]
        for turn in range(resamples):
            weights = rng.poisson(np.minimum(copies, _MOST_COPIES)).astype(np.float64)
            if len(drawn := np.flatnonzero(weights)):
                resample = table.take(rows[drawn], weights[drawn])
                (again,) = refit(geometry, resample, [k], int(rng.integers(2**31)))
                found[turn, first:last] = _best_jaccard(
                    labels[rows[drawn]], again, weights[drawn], last - first
                )
            progress.advance()
    return found


def _best_jaccard(ours: Codes, theirs: Codes, weights: Floats, k: int) -> Floats:
    count = int(theirs.max()) + 1
    pairs = ours.astype(np.int64) * count + theirs
    if k * count <= len(pairs):
        cells, shared = np.arange(k * count), sum_by(pairs, weights, k * count)
    else:
        cells, places = np.unique(pairs, return_inverse=True)
        shared = sum_by(places, weights)
    (left, right), shared = np.divmod(cells[shared > 0], count), shared[shared > 0]
    either = sum_by(left, shared)[left] + sum_by(right, shared)[right] - shared
    best = np.full(k, np.nan)
    np.fmax.at(best, left, shared / either)
    return best
