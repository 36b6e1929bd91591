"""A few centres, one in each vector lane, that rows join and leave one at a time.

The array has a row per axis, with the means of the numbers and the weight on each level, and then
the four rows below. It serves a search; its rounding never reaches a result.
"""

from typing import Any, NamedTuple

import numpy as np

from polars_cluster.distances.table import Rows, Table, code_span
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Floats, aligned_empty
from polars_cluster.runtime.compilation import inlined
from polars_cluster.runtime.scalars import item

# Counted back from the end: rows held, their weight, its inverse, and the levels' sum of squares.
COUNT, MASS, _INVERSE, _SQUARES = range(1, 5)
# A mismatch under this share of the row's own terms is rounding.
_NOISE = 1e-12


class LaneCentres(NamedTuple):
    values: Floats  # (axes + 4, lanes)
    width: tuple[bool, ...]  # its length is part of the type, so each width gets its own code


def empty_centres(table: Table, width: int) -> LaneCentres:
    return LaneCentres(aligned_empty((table.axes + _SQUARES, width), np.float64), (False,) * width)


@inlined
def figures(centres: LaneCentres, which: int) -> Any:
    return vec.load(centres.values, (centres.values.shape[0] - which, 0), centres.width)


@inlined
def figure(centres: LaneCentres, which: int, lane: int) -> float:
    value: float = item(centres.values, (centres.values.shape[0] - which, lane))
    return value


@inlined
def only(centres: LaneCentres, lane: int) -> Any:
    """1 in this lane, and 0 in the others."""
    return vec.select(vec.mask_of(1 << lane, centres.width), vec.splat(1.0, centres.width), 0.0)


@inlined
def keep_lanes(source: LaneCentres, lanes: int, target: LaneCentres) -> None:
    """Overwrite `target` with the centres whose bits are set, and empty ones elsewhere."""
    kept = vec.mask_of(lanes, source.width)
    for axis in range(source.values.shape[0]):
        values = vec.load(source.values, (axis, 0), source.width)
        vec.store(target.values, (axis, 0), vec.select(kept, values, 0.0))


@inlined
def squared_distances(rows: Rows, row: int, level_weights: Floats, centres: LaneCentres) -> Any:
    width, squares = rows.numbers.shape[1], vec.splat(0.0, centres.width)
    for axis in range(width):
        gap = vec.load(centres.values, (axis, 0), centres.width) - item(rows.numbers, (row, axis))
        squares = vec.fma(gap, gap, squares)
    if rows.slots:
        own, shared = 0.0, vec.splat(0.0, centres.width)
        first, last = code_span(rows, row)
        for slot in range(first, last):
            level = item(rows.codes, slot)
            own += item(level_weights, level)
            held = vec.load(centres.values, (width + level, 0), centres.width)
            shared = vec.fma(held, item(level_weights, level), shared)
        inverse = figures(centres, _INVERSE)
        mismatch = (figures(centres, _SQUARES) * inverse - shared * 2.0) * inverse + own
        squares += vec.select(mismatch > own * _NOISE, mismatch, 0.0)
    return squares


@inlined
def pass_row(
    rows: Rows, row: int, weight: float, level_weights: Floats, signs: Any, centres: LaneCentres
) -> None:
    """The row joins the centres whose sign is 1, and leaves those where it is -1."""
    width, end, change = rows.numbers.shape[1], centres.values.shape[0], signs * weight
    mass = figures(centres, MASS) + change
    inverse = vec.select(mass > 0.0, 1.0 / mass, 0.0)
    rate, squares = change * inverse, figures(centres, _SQUARES)
    for axis in range(width):
        means = vec.load(centres.values, (axis, 0), centres.width)
        vec.store(
            centres.values, (axis, 0), vec.fma(item(rows.numbers, (row, axis)) - means, rate, means)
        )
    first, last = code_span(rows, row)
    for slot in range(first, last):
        level = item(rows.codes, slot)
        held = vec.load(centres.values, (width + level, 0), centres.width)
        squares = vec.fma(change * (held * 2.0 + change), item(level_weights, level), squares)
        vec.store(centres.values, (width + level, 0), held + change)
    vec.store(centres.values, (end - COUNT, 0), figures(centres, COUNT) + signs)
    vec.store(centres.values, (end - MASS, 0), mass)
    vec.store(centres.values, (end - _INVERSE, 0), inverse)
    vec.store(centres.values, (end - _SQUARES, 0), squares)
