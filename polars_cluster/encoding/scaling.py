"""Fitting each `scale` to a column of numbers."""

import math
from typing import NamedTuple

import numpy as np

from polars_cluster.encoding.distribution import Distribution
from polars_cluster.encoding.moments import Moments, moments_of
from polars_cluster.encoding.options import Scale
from polars_cluster.runtime.arrays import Floats

_DOMINANT_SHARE = 0.25
_LEAST_ROWS = 50
_OUTLIER_LIMIT = 6.0
# Interpolating in a table of this many steps misplaces a rank by at most one step.
_RANK_STEPS = 10_000


class Interpolation(NamedTuple):
    knots: Floats
    targets: Floats

    def __call__(self, values: Floats) -> Floats:
        return np.where(np.isnan(values), np.nan, np.interp(values, self.knots, self.targets))


class Scaling(NamedTuple):
    """A value is bent or ranked, held within `floor` and `ceiling`, then centred and divided."""

    name: str
    moments: Moments  # of the bent and held values; a missing one takes their mean
    center: float
    divisor: float
    floor: float = -math.inf
    ceiling: float = math.inf
    shift: float = 0.0
    size: float = 0.0  # unless zero, a value is bent to asinh((x - shift) / size)
    ranking: Interpolation | None = None


def bend(values: Floats, shift: float | Floats, size: float | Floats) -> Floats:
    with np.errstate(over="ignore"):
        shifted = values - shift
        shifted /= size
    np.minimum(np.maximum(shifted, -1e308, out=shifted), 1e308, out=shifted)
    bent: Floats = np.arcsinh(shifted, out=shifted)
    return bent


def fit_scaling(
    scale: Scale, values: Floats, moments: Moments, weights: Floats, origin: float
) -> Scaling:
    """`values` lie `origin` below the column's own; `moments` describes them."""
    low, high = moments.low, moments.high
    if low > high:
        return Scaling("none", Moments(len(values), 0.0, 0.0, mean=0.0), 0.0, 1.0)
    if scale is None:
        return Scaling("none", moments, -origin, 1.0)
    if not isinstance(scale, str):
        return Scaling(f"x / {float(scale):g}", moments, -origin, float(scale))
    if low == high:
        return Scaling("none", moments, low, 1.0)
    match scale:
        case "auto":
            return _auto(values, moments, weights, origin)
        case "meanabs":
            gaps = moments_of(np.abs(values / 2 - moments.mean / 2), weights)
            return Scaling(scale, moments, moments.mean, 2 * gaps.mean or high - low)
        case "robust":
            lower, median, upper = Distribution.of(values, weights).quantiles(0.25, 0.5, 0.75)
            return Scaling(scale, moments, median, upper - lower or _zscore(moments).divisor)
        case "minmax":
            return Scaling(scale, moments, low, high - low)
        case "range":
            return Scaling(scale, moments, -origin, high - low)
        case "maxabs":
            return Scaling(scale, moments, -origin, max(abs(low + origin), abs(high + origin)))
        case "rank":
            ranking = _ranking(Distribution.of(values, weights))
            return Scaling(scale, moments_of(ranking(values), weights), 0.0, 1.0, ranking=ranking)
    return _zscore(moments)


def _zscore(moments: Moments) -> Scaling:
    return Scaling("zscore", moments, moments.mean, moments.deviation or moments.high - moments.low)


def _ranking(distribution: Distribution) -> Interpolation:
    knots, ranks = distribution.mid_ranks()
    if len(knots) > _RANK_STEPS:
        # Both neighbours of every step, so that a value with many rows keeps its own rank.
        above = np.searchsorted(ranks, np.linspace(0, 1, _RANK_STEPS + 1))
        kept = np.unique(np.clip([above - 1, above], 0, len(knots) - 1))
        knots, ranks = knots[kept], ranks[kept]
    return Interpolation(knots, ranks)


def _might_be_dominated(moments: Moments) -> bool:
    # By Cauchy-Schwarz, a share s of the rows holds at most sqrt(s * kurtosis) of the variance.
    # So most columns are cleared without sorting. Under 100 rows, one row is more than 1%.
    share = 0.01 if moments.weight >= 100 else 1 / _LEAST_ROWS
    return share * moments.kurtosis > 0.99 * _DOMINANT_SHARE**2


def _is_dominated(distribution: Distribution, moments: Moments) -> bool:
    if not moments.deviation:
        return True
    return distribution.extreme_share(moments.mean, moments.deviation) > _DOMINANT_SHARE


def _auto(values: Floats, moments: Moments, weights: Floats, origin: float) -> Scaling:
    """The z-score, refined where the most extreme rows would decide the result."""
    few = not len(weights) and moments.weight < _LEAST_ROWS
    if few or not _might_be_dominated(moments):
        return _zscore(moments)
    column = Distribution.of(values, weights)
    if column.total < _LEAST_ROWS or not _is_dominated(column, moments):
        return _zscore(moments)

    size = column._replace(values=column.values + origin).median_size()
    bent = column._replace(values=bend(column.values, -origin, size))
    bent_moments = moments_of(bent.values, bent.weights)
    if not _is_dominated(bent, bent_moments):
        return _zscore(bent_moments)._replace(name="asinh, zscore", shift=-origin, size=size)

    lower, median, upper = column.quantiles(0.01, 0.5, 0.99)
    if column.count_of(median) >= 0.9 * column.total or lower == upper:
        half_gaps = column._replace(values=column.values / 2 - median / 2)
        size = min(2 * half_gaps.median_size(), 1e308)
        rare = moments_of(bend(column.values, median, size), column.weights)
        divisor = (rare.high - rare.low) / math.sqrt(2)
        return Scaling("asinh, range", rare, 0.0, divisor, shift=median, size=size)

    core = _zscore(moments_of(np.clip(column.values, lower, upper), column.weights))
    floor, ceiling = (core.center + sign * _OUTLIER_LIMIT * core.divisor for sign in (-1, 1))
    held = moments_of(np.clip(column.values, floor, ceiling), column.weights)
    return core._replace(name="clipped zscore", moments=held, floor=floor, ceiling=ceiling)
