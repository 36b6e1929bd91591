"""The indices that judge a division by its own rows. Each is per group, and NaN where undefined."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from polars_cluster.runtime.arrays import Floats, Mask, ratio, sum_by
from polars_cluster.validity.division import Division
from polars_cluster.validity.standing import davies_bouldin
from polars_cluster.validity.sums_of_squares import between_squares
from polars_cluster.validity.survey import Survey

_OWN = "log_likelihood", "aic", "bic", "partition_coefficient"


class Scores(NamedTuple):
    values: dict[str, Floats]
    # Why some are undefined, each with the groups for which it holds.
    reasons: dict[str, Mask]


def within_squares(survey: Survey) -> Floats:
    """Per cluster, in the table's unit. Without means, it comes from the pairs, as it also could
    with them."""
    division = survey.division
    if division.geometry.has_points:
        return division.per_cluster(division.squares)
    halves = survey.scored.weights * survey.reach.own_squares / 2
    return sum_by(survey.scored_labels, halves, len(division.groups))


def internal_indices(survey: Survey) -> Scores:
    division, has_means = survey.division, survey.division.geometry.has_points
    k, worth, spreads = division.counts, division.row_worth, within_squares(survey)
    rows, within = division.totals / worth, division.per_group(spreads)
    if has_means:
        table, means = division.points.table, division.means.means
        between = between_squares(table, means, division.masses, division.starts).sum(axis=1)
    else:
        between = ratio(survey.per_group(survey.reach.squares), 2 * division.totals) - within
        between = np.where(survey.exact, between, np.maximum(between, 0))
    sizes = division.masses / worth[division.groups]
    per_pair = np.where(sizes > 1, 2 * spreads * ratio(sizes, sizes - 1), 0.0)
    squares = {
        "within_sum_of_squares": within,
        "between_sum_of_squares": np.where(k > 1, between, 0.0),
        "mean_squared_distance": ratio(division.per_group(per_pair), division.totals),
    }
    silhouette, error = survey.silhouette()
    overlap = davies_bouldin(survey)
    comparisons = {
        "silhouette": silhouette,
        "silhouette_error": error,
        "calinski_harabasz": ratio(between * (rows - k), within * (k - 1)),
        "davies_bouldin": np.where(np.isinf(overlap), np.nan, overlap),
    }
    divided = is_divided(division)
    values = {n: np.where(k > 0, _in_true_units(division, v), np.nan) for n, v in squares.items()}
    values |= {name: np.where(divided, each, np.nan) for name, each in comparisons.items()}
    values |= _likelihood(division, within)
    values |= {name: division.figures[name] for name in _OWN if name in division.figures}
    return Scores(
        values,
        {
            "no row is in a cluster": k == 0,
            "there is only one cluster": k == 1,
            "each row is a cluster of its own": (k > 1) & ~divided,
            "the rows of each cluster are equal": (k > 0) & (within == 0) & (rows > k),
            "two clusters have the same centre": divided & np.isinf(overlap),
            f"a likelihood needs means, which {division.geometry.name!r} lacks": (k > 0)
            & (not has_means),
        },
    )


def is_divided(division: Division) -> Mask:
    """Per group: whether there are clusters to compare, and not only single rows."""
    return (division.counts > 1) & (division.totals / division.row_worth > division.counts + 1e-9)


def dunn(survey: Survey) -> Floats:
    """The least distance between clusters over the greatest within one (Dunn, 1974).

    Extremes cannot be estimated from a sample, so this is always exact.
    """
    survey = survey if survey.exact.all() else replace(survey, sample=None)
    division = survey.division
    groups = division.groups[survey.scored_labels]
    closest, widest = np.full(len(division.counts), np.inf), np.zeros(len(division.counts))
    np.minimum.at(closest, groups, survey.reach.closest)
    np.maximum.at(widest, groups, survey.reach.widest)
    return np.where(is_divided(division), ratio(closest, widest), np.nan)


def _in_true_units(division: Division, squares: Floats) -> Floats:
    geometry = division.geometry
    if not geometry.has_points:
        return geometry.in_true_units(geometry.in_true_units(squares.copy()))
    with np.errstate(over="ignore"):
        return squares * division.points.table.unit * division.points.table.unit


def _likelihood(division: Division, within: Floats) -> dict[str, Floats]:
    """Of the rows and their labels, under round Gaussians with one variance."""
    k, rows, table = division.counts, division.totals / division.row_worth, division.points.table
    likelihood = dimensions = np.full(len(k), np.nan)
    if division.geometry.has_points:
        held = division.per_group(division.means.means[:, table.width :]) > 0
        # The shares of a column's levels add up to 1, which takes a dimension.
        dimensions = table.width + held.sum(axis=1) - (len(table.levels.starts) - 1.0)
        shares = ratio(division.masses, division.totals[division.groups])
        entropy = -division.per_group(shares * np.log(np.where(shares > 0, shares, 1.0)))
        variance = ratio(np.where(within > 0, within, np.nan), division.totals * dimensions)
        logarithm = np.log(2 * np.pi * variance) + 2 * np.log(table.unit)
        likelihood = -rows * (entropy + dimensions / 2 * (logarithm + 1))
    parameters = k * (dimensions + 1)
    return {
        "log_likelihood": likelihood,
        "aic": 2 * parameters - 2 * likelihood,
        "bic": np.log(np.maximum(rows, 1)) * parameters - 2 * likelihood,
    }
