"""Fitting each `scale` to a column of numbers."""

import math
from dataclasses import dataclass, replace
from typing import Literal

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


@dataclass(frozen=True)
class Curve:
    """`function((x - shift) / size)`."""

    function: Literal["log", "asinh"]
    shift: float
    size: float = 1.0

    def __call__(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            shifted = values - self.shift
            shifted /= self.size
        np.clip(shifted, -1e308, 1e308, out=shifted)
        bent: Floats = (np.log if self.function == "log" else np.arcsinh)(shifted, out=shifted)
        return bent


@dataclass(frozen=True)
class Interpolation:
    knots: Floats
    targets: Floats

    def __call__(self, values: Floats) -> Floats:
        return np.where(np.isnan(values), np.nan, np.interp(values, self.knots, self.targets))


@dataclass(frozen=True)
class Scaling:
    """A value is warped, held within `floor` and `ceiling`, then centred and divided."""

    name: str
    moments: Moments  # of the warped and held values; a missing one takes their mean
    center: float
    divisor: float
    warps: tuple[Curve | Interpolation, ...] = ()
    floor: float = -math.inf
    ceiling: float = math.inf

    @property
    def varies(self) -> bool:
        return self.moments.low < self.moments.high

    @property
    def anchor(self) -> float:
        """What the table subtracts in place of the center, which distances do not depend on.

        Subtracting a mean that an outlier has dragged far off would blur the other rows. This
        removes a large offset only where the subtraction is exact.
        """
        low, high = self.moments.low, self.moments.high
        if low > 0 and high / 2 <= low:
            return low
        return high if high < 0 and low / 2 >= high else 0.0

    def warp(self, values: Floats) -> Floats:
        for warp in self.warps:
            values = warp(values)
        return values


def fit_scaling(
    scale: Scale, values: Floats, moments: Moments, weights: Floats, origin: float, after_log: Scale
) -> Scaling:
    """`values` lie `origin` below the column's own; `moments` describes them."""
    low, high = moments.low, moments.high
    if scale == "log":
        logarithm = Curve("log", -origin)
        logs = logarithm(values)
        after = fit_scaling(after_log, logs, moments_of(logs, weights), weights, 0.0, None)
        return replace(after, name=f"log, {after.name}", warps=(logarithm, *after.warps))
    if scale is None:
        return Scaling("none", moments, -origin, 1.0)
    if not isinstance(scale, str):
        return Scaling(f"x / {float(scale):g}", moments, -origin, float(scale))
    if not low < high:
        return Scaling("none", moments, low, 1.0)
    match scale:
        case "auto":
            return _auto(values, moments, weights, origin)
        case "zscore":
            return _zscore(moments)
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
            return Scaling(scale, moments_of(ranking(values), weights), 0.0, 1.0, (ranking,))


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
    if not _might_be_dominated(moments):
        return _zscore(moments)
    column = Distribution.of(values, weights)
    if column.count < _LEAST_ROWS or not _is_dominated(column, moments):
        return _zscore(moments)

    curve = Curve("asinh", -origin, replace(column, values=column.values + origin).median_size())
    bent = replace(column, values=curve(column.values))
    bent_moments = moments_of(bent.values, bent.weights)
    if not _is_dominated(bent, bent_moments):
        return replace(_zscore(bent_moments), name="asinh, zscore", warps=(curve,))

    lower, median, upper = column.quantiles(0.01, 0.5, 0.99)
    if column.count_of(median) >= 0.9 * column.count or lower == upper:
        half_gaps = replace(column, values=column.values / 2 - median / 2)
        curve = Curve("asinh", median, min(2 * half_gaps.median_size(), 1e308))
        rare = moments_of(curve(column.values), column.weights)
        return Scaling("asinh, range", rare, 0.0, (rare.high - rare.low) / math.sqrt(2), (curve,))

    core = _zscore(moments_of(np.clip(column.values, lower, upper), column.weights))
    floor, ceiling = (core.center + sign * _OUTLIER_LIMIT * core.divisor for sign in (-1, 1))
    held = moments_of(np.clip(column.values, floor, ceiling), column.weights)
    return replace(core, name="clipped zscore", moments=held, floor=floor, ceiling=ceiling)
