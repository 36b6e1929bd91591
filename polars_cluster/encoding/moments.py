"""A column's statistics, bit for bit the same in any order of its rows.

Each term is split on two fixed grids, coarse enough that adding the parts never rounds
(Demmel and Nguyen, 2013). Sums of any blocks of rows therefore merge exactly.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Floats, read_only
from polars_cluster.runtime.compilation import inlined, kernel
from polars_cluster.runtime.scalars import as_index, prefetch

_LANES = 8


class Moments(NamedTuple):
    missing: int
    low: float
    high: float
    weight: float = 0.0  # of the rows that have a value
    mean: float = math.nan
    deviation: float = 0.0
    kurtosis: float = 0.0  # only to within rounding


def moments_of(values: Floats, weights: Floats) -> Moments:
    """Of the values that are not NaN. `weights` is empty, or has one per value."""
    values, weights = read_only(values), read_only(weights)
    missing, low, high = _extent(values)
    if not -math.inf < low < high < math.inf:
        return Moments(missing, low, high, mean=low)
    # Powers of two bring every term within 1 without rounding.
    zoom = _shrinker(high / 2 - low / 2) / 2
    lighten = _shrinker(float(weights.max())) if len(weights) else 1.0
    grid = 2.0 ** (len(values).bit_length() + 1)
    middle = low / 2 + high / 2
    weight, first, _, _ = _power_sums(values, weights, lighten, middle, zoom, grid)
    if not weight:
        return Moments(missing, low, high, mean=low)
    rough = middle + first / weight / zoom
    _, first, second, fourth = _power_sums(values, weights, lighten, rough, zoom, grid)
    variance = max(second / weight - (first / weight) ** 2, 0.0)
    return Moments(
        missing,
        low,
        high,
        weight / lighten,
        rough + first / weight / zoom,
        math.sqrt(variance) / zoom,
        fourth / weight / variance / variance if variance else math.inf,
    )


def _shrinker(size: float) -> float:
    return math.ldexp(1.0, min(-math.frexp(size)[1], 1000))


@inlined
def _next_values(values: Floats, at: int) -> Any:
    left = values.shape[0] - at
    prefetch(values, at + 512)
    if left >= _LANES:
        return vec.load(values, at, _LANES)
    lanes = vec.load_first(values, at, left, _LANES)
    return vec.select(vec.first_lanes(left, _LANES), lanes, np.nan)


@kernel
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


@kernel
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
