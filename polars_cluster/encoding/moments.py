"""A column's statistics, bit for bit the same in any order of its rows.

Each term is split on two fixed grids, coarse enough that adding the parts never rounds
(Demmel and Nguyen, 2013). Sums of any blocks of rows therefore merge exactly.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Floats, Indices, Mask, read_only
from polars_cluster.runtime.compilation import inlined, kernel
from polars_cluster.runtime.scalars import as_index, item, larger, prefetch, put, smaller
from polars_cluster.runtime.threads import run_ranges

_LANES = 8


class Moments(NamedTuple):
    """Per run of values."""

    missing: Floats
    low: Floats
    high: Floats
    weight: Floats  # of the rows that have a value; 0 if those are all equal
    mean: Floats
    deviation: Floats
    kurtosis: Floats  # only to within rounding

    def only(self, runs: Mask) -> "Moments":
        return Moments._make(each[runs] for each in self)


def moments_of(values: Floats, weights: Floats, starts: Indices) -> Moments:
    """Of the values that are not NaN. `weights` is empty, or has one per value."""
    out = np.empty((len(Moments._fields), len(starts) - 1))
    work = read_only(values), read_only(weights), starts, out
    run_ranges(lambda start, stop, _: _measure(*work, start, stop), out.shape[1], len(values))
    return Moments._make(out)


@kernel
def _measure(
    column: Floats, all_weights: Floats, starts: Indices, out: Floats, start: int, stop: int
) -> None:
    for group in range(start, stop):
        first, last = item(starts, group), item(starts, group + 1)
        values, weights = column[first:last], all_weights[first:last]
        missing, low, high = _extent(values)
        weight, mean, deviation, kurtosis = 0.0, low, 0.0, 0.0
        if -math.inf < low < high < math.inf:
            # Powers of two bring every term within 1 without rounding.
            zoom = _shrinker(high / 2 - low / 2) / 2
            lighten = _shrinker(_extent(weights)[2]) if weights.shape[0] else 1.0
            grid, about = 2 / _shrinker(np.float64(last - first)), low / 2 + high / 2
            # The first pass finds a rough mean, and the second measures from it.
            for _ in range(2):
                mass, ones, twos, fours = _power_sums(values, weights, lighten, about, zoom, grid)
                if mass:
                    about = mean = about + ones / mass / zoom
                    variance = larger(twos / mass - (ones / mass) * (ones / mass), 0.0)
                    weight, deviation = mass / lighten, math.sqrt(variance) / zoom
                    kurtosis = fours / mass / variance / variance if variance else math.inf
        figures = np.float64(missing), low, high, weight, mean, deviation, kurtosis
        for place in range(len(figures)):
            put(out, (place, group), figures[place])


@inlined
def _shrinker(size: float) -> float:
    return math.ldexp(1.0, smaller(-as_index(math.frexp(size)[1]), 1000))


@inlined
def _next_values(values: Floats, at: int) -> Any:
    left = values.shape[0] - at
    prefetch(values, at + 512)
    if left >= _LANES:
        return vec.load(values, at, _LANES)
    lanes = vec.load_first(values, at, left, _LANES)
    return vec.select(vec.first_lanes(left, _LANES), lanes, np.nan)


@inlined
def _extent(values: Floats) -> tuple[int, float, float]:
    low, high = vec.splat(np.inf, _LANES), vec.splat(-np.inf, _LANES)
    present = vec.splat(0.0, _LANES)
    for at in range(0, values.shape[0], _LANES):
        lanes = _next_values(values, at)
        low, high = vec.minimum(lanes, low), vec.maximum(lanes, high)
        present = vec.select(lanes == lanes, present + 1.0, present)
    return values.shape[0] - as_index(vec.total(present)), vec.least(low), vec.greatest(high)


@inlined
def _add_exactly(term: Any, grid: float, coarse: Any, fine: Any) -> tuple[Any, Any]:
    rounder = 1.5 * grid
    part = (term + rounder) - rounder
    rounder *= grid * 2.0**-52
    return coarse + part, fine + (((term - part) + rounder) - rounder)


@inlined
def _power_sums(
    values: Floats, weights: Floats, lighten: float, about: float, zoom: float, grid: float
) -> tuple[float, float, float, float]:
    """The weighted sums of the powers 0, 1, 2 and 4 of `(value - about) * zoom`."""
    zero = vec.splat(0.0, _LANES)
    mass = mass_rest = first = first_rest = second = second_rest = fourth = zero
    for at in range(0, values.shape[0], _LANES):
        lanes = _next_values(values, at)
        present = lanes == lanes
        gap = vec.select(present, lanes * zoom - about * zoom, 0.0)
        if weights.shape[0]:
            weight = vec.select(present, _next_values(weights, at) * lighten, 0.0)
            mass, mass_rest = _add_exactly(weight, grid, mass, mass_rest)
        else:
            weight = vec.select(present, zero + 1.0, 0.0)
            mass += weight
        square = gap * gap
        first, first_rest = _add_exactly(weight * gap, grid, first, first_rest)
        second, second_rest = _add_exactly(weight * square, grid, second, second_rest)
        fourth += weight * square * square
    return (
        vec.total(mass) + vec.total(mass_rest),
        vec.total(first) + vec.total(first_rest),
        vec.total(second) + vec.total(second_rest),
        vec.total(fourth),
    )
