"""A column's statistics, bit for bit the same in any order of its rows.

Each term is split on two fixed grids, coarse enough that adding the parts never rounds
(Demmel and Nguyen, 2013). Sums of any blocks of rows therefore merge exactly.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Floats, Indices, Mask, read_only
from polars_cluster.runtime.columns import COLUMN_LANES, next_values
from polars_cluster.runtime.compilation import inlined, kernel
from polars_cluster.runtime.scalars import as_index, item, larger, put, smaller
from polars_cluster.runtime.threads import run_ranges

MOST_TURNS = 3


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
            heaviest = _extent(weights)[2] if weights.shape[0] else 0.5
            lighten, zoom, grid = _setting(low, high, heaviest, np.float64(last - first))
            mean = low / 2 + high / 2
            # The first pass finds a rough mean, and the next measures from near it.
            for turn in range(MOST_TURNS):
                about = _near(mean, low, high, zoom) if turn == 1 else mean
                sums = _power_sums(values, weights, lighten, about, zoom, grid)
                weight, mean, deviation, kurtosis = _concluded(sums, lighten, about, zoom)
                if turn and not is_adrift(mean, about, deviation):
                    break
        figures = np.float64(missing), low, high, weight, mean, deviation, kurtosis
        for place in range(len(figures)):
            put(out, (place, group), figures[place])


def plan_sums(rough: Moments, heaviest: float, count: float, turn: int) -> Floats:
    """(runs, 4): how a turn of `moments_of` would sum runs that vary, from their ends and mean."""
    plan = np.empty((len(rough.low), 4))
    _plan(np.column_stack([rough.low, rough.high, rough.mean]), heaviest or 0.5, count, turn, plan)
    return plan


def planned_sums(plan: Floats, values: Floats, weights: Floats) -> Floats:
    """(runs, 7), of values (runs, n). Those of any blocks of rows add up exactly."""
    sums = np.empty((len(plan), 7))
    _sum_as_planned(plan, read_only(np.ascontiguousarray(values)), read_only(weights), sums)
    return sums


def concluded(plan: Floats, sums: Floats) -> Floats:
    """(4, runs): the weight, mean, deviation and kurtosis."""
    out = np.empty((4, len(plan)))
    _conclude(plan, sums, out)
    return out


@kernel
def _plan(rough: Floats, heaviest: float, count: float, turn: int, plan: Floats) -> None:
    for run in range(plan.shape[0]):
        low, high, mean = rough[run, 0], rough[run, 1], rough[run, 2]
        lighten, zoom, grid = _setting(low, high, heaviest, count)
        about = _near(mean, low, high, zoom) if turn == 1 else mean
        plan[run, 0], plan[run, 1], plan[run, 2], plan[run, 3] = lighten, about, zoom, grid


@kernel
def _sum_as_planned(plan: Floats, values: Floats, weights: Floats, out: Floats) -> None:
    for run in range(plan.shape[0]):
        sums = _power_sums(
            values[run], weights, plan[run, 0], plan[run, 1], plan[run, 2], plan[run, 3]
        )
        for place in range(len(sums)):
            out[run, place] = sums[place]


@kernel
def _conclude(plan: Floats, sums: Floats, out: Floats) -> None:
    for run in range(plan.shape[0]):
        figures = _concluded(sums[run], plan[run, 0], plan[run, 1], plan[run, 2])
        for place in range(len(figures)):
            out[place, run] = figures[place]


@inlined
def is_adrift(mean: Any, about: Any, deviation: Any) -> Any:
    """Whether the sums were taken too far from the mean to trust. Python can call this too."""
    return abs(mean - about) > deviation


@inlined
def _setting(low: float, high: float, heaviest: float, count: float) -> tuple[float, float, float]:
    """Powers of two that bring every term within 1 without rounding; and the coarser grid."""
    return _shrinker(heaviest), _shrinker(high / 2 - low / 2) / 2, 2 / _shrinker(count)


@inlined
def _near(mean: float, low: float, high: float, zoom: float) -> float:
    """So coarsely rounded that any way of finding the mean gives the same."""
    middle = low / 2 + high / 2
    steps: float = np.rint((mean * zoom - middle * zoom) * 1024 + 0.1)
    return middle + steps / 1024 / zoom


@inlined
def _concluded(
    sums: Any, lighten: float, about: float, zoom: float
) -> tuple[float, float, float, float]:
    mass = sums[0] + sums[1]
    if not mass:
        return 0.0, about, 0.0, 0.0
    ones = (sums[2] + sums[3]) / mass
    variance = larger((sums[4] + sums[5]) / mass - ones * ones, 0.0)
    kurtosis = sums[6] / mass / variance / variance if variance else math.inf
    return mass / lighten, about + ones / zoom, math.sqrt(variance) / zoom, kurtosis


@inlined
def _shrinker(size: float) -> float:
    return math.ldexp(1.0, smaller(-as_index(math.frexp(size)[1]), 1000))


@inlined
def _extent(values: Floats) -> tuple[int, float, float]:
    low, high = vec.splat(np.inf, COLUMN_LANES), vec.splat(-np.inf, COLUMN_LANES)
    present = vec.splat(0.0, COLUMN_LANES)
    for at in range(0, values.shape[0], COLUMN_LANES):
        lanes = next_values(values, at)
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
) -> tuple[float, ...]:
    """The weighted sums of the powers 0, 1 and 2 of `(value - about) * zoom`, each on both grids;
    and of the power 4."""
    zero = vec.splat(0.0, COLUMN_LANES)
    mass = mass_rest = first = first_rest = second = second_rest = fourth = zero
    for at in range(0, values.shape[0], COLUMN_LANES):
        lanes = next_values(values, at)
        present = lanes == lanes
        gap = vec.select(present, lanes * zoom - about * zoom, 0.0)
        if weights.shape[0]:
            weight = vec.select(present, next_values(weights, at) * lighten, 0.0)
            mass, mass_rest = _add_exactly(weight, grid, mass, mass_rest)
        else:
            weight = vec.select(present, zero + 1.0, 0.0)
            mass += weight
        square = gap * gap
        first, first_rest = _add_exactly(weight * gap, grid, first, first_rest)
        second, second_rest = _add_exactly(weight * square, grid, second, second_rest)
        fourth += weight * square * square
    return (
        vec.total(mass),
        vec.total(mass_rest),
        vec.total(first),
        vec.total(first_rest),
        vec.total(second),
        vec.total(second_rest),
        vec.total(fourth),
    )
