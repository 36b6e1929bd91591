"""Weighted sums of products between columns of numbers, a few rows at a time and with no copy."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Floats, Indices, aligned_empty, round_up
from polars_cluster.runtime.columns import COLUMN_LANES, next_values
from polars_cluster.runtime.compilation import kernel
from polars_cluster.runtime.scalars import add_to, floats_at, item, larger, put, smaller
from polars_cluster.runtime.threads import map_items, run_ranges

# Up to so many columns, a block fits the cache, and BLAS would take longer to start.
_NARROW, _NARROW_ROWS, _WIDE_VALUES = 32, 256, 2**20
_PARTS, _PART_ROWS = 16, 2**14
_STEP = 2 * COLUMN_LANES


class _Columns(NamedTuple):
    addresses: Indices  # (d,)
    weights: Floats  # (n,) and at most 1, or none
    rows: int
    terms: Floats  # (d, 4): half a value, less the first, times the second; then a fill and a mean


def products(
    columns: Sequence[Floats], codes: Sequence[Indices], weights: Floats, *, centred: bool
) -> tuple[Floats, list[Floats]]:
    """Between the columns, (d, d); and their sums by each column of codes, (levels, d) each.

    Each column is on a scale of its own, and has its mean for NaN. `weights` may be empty.
    """
    held, width = [np.ascontiguousarray(each) for each in columns], len(columns)
    count, addresses = len(held[0]), np.array([each.ctypes.data for each in held])
    read = _Columns(addresses, weights, count, np.empty((width, 4)))
    run_ranges(lambda start, stop, _: _scale(read, centred, start, stop), width, count * width)
    levels, narrow = [int(each.max()) + 1 for each in codes], width <= _NARROW
    length = _NARROW_ROWS if narrow else round_up(max(_WIDE_VALUES // width, 1024), _STEP)

    def sum_part(rows: range) -> list[Floats]:
        gram, sums = np.zeros((width, width)), [np.zeros((size, width)) for size in levels]
        block = aligned_empty((width, min(length, round_up(len(rows), _STEP)) + _STEP), np.float64)
        if narrow:
            _add_products(read, rows.start, rows.stop, block, gram)
        else:
            for start in rows[::length]:
                stop = min(start + length, rows.stop)
                _fill(read, start, stop, block)
                gram += block[:, : stop - start] @ block[:, : stop - start].T
        for each, out in zip(codes, sums, strict=True):
            _add_by_level(read, each, rows.start, rows.stop, block, out)
        return [gram, *sums]

    # BLAS has threads of its own.
    parts = min(_PARTS, count // max(_PART_ROWS, sum(levels)) + 1) if narrow else 1
    spans = [range(count * part // parts, count * (part + 1) // parts) for part in range(parts)]
    cost = len(spans[0]) * width * (1 + len(codes))
    gram, *sums = (
        sum(each[1:], each[0]) for each in zip(*map_items(sum_part, spans, cost), strict=True)
    )
    return gram, sums


@kernel
def _scale(columns: _Columns, centred: bool, start: int, stop: int) -> None:
    count, zeros = columns.rows, vec.splat(0.0, COLUMN_LANES)
    for column in range(start, stop):
        values = floats_at(item(columns.addresses, column))[:count]
        lows, highs = zeros + np.inf, zeros - np.inf
        for at in range(0, count, COLUMN_LANES):
            lanes = next_values(values, at)
            lows, highs = vec.minimum(lanes, lows), vec.maximum(lanes, highs)
        # Halves cannot overflow, and taking off a value first keeps digits under a large offset.
        low, high = vec.least(lows) / 2, vec.greatest(highs) / 2
        origin = low if centred else 0.0
        factor = 1 / larger(larger(high - origin, origin - low), 1e-300)
        sums = masses = zeros
        for at in range(0, count, COLUMN_LANES):
            lanes = (next_values(values, at) * 0.5 - origin) * factor
            weights = next_values(columns.weights, at) if columns.weights.shape[0] else zeros + 1.0
            sums += vec.select(lanes == lanes, lanes * weights, 0.0)
            masses += vec.select(lanes == lanes, weights, 0.0)
        mean = vec.total(sums) / larger(vec.total(masses), 5e-324)
        put(columns.terms, (column, 0), origin)
        put(columns.terms, (column, 1), factor)
        put(columns.terms, (column, 2), mean)
        put(columns.terms, (column, 3), mean * centred)


@kernel
def _fill(columns: _Columns, start: int, stop: int, block: Floats) -> None:
    """Overwrite `block` with these rows, times the roots of their weights, and then some zeros."""
    terms, count = columns.terms, stop - start
    for column in range(block.shape[0]):
        values = floats_at(item(columns.addresses, column))[:stop]
        origin, factor = item(terms, (column, 0)), item(terms, (column, 1))
        fill, mean = item(terms, (column, 2)), item(terms, (column, 3))
        for at in range(0, count, COLUMN_LANES):
            lanes = (next_values(values, start + at) * 0.5 - origin) * factor
            lanes = vec.select(lanes == lanes, lanes, fill) - mean
            if columns.weights.shape[0]:
                lanes = lanes * vec.sqrt(next_values(columns.weights, start + at))
            vec.store(block, (column, at), lanes)
        vec.store(block, (column, count), vec.splat(0.0, _STEP))


@kernel
def _add_products(columns: _Columns, start: int, stop: int, block: Floats, gram: Floats) -> None:
    for first in range(start, stop, _NARROW_ROWS):
        last = smaller(first + _NARROW_ROWS, stop)
        _fill(columns, first, last, block)
        for one in range(block.shape[0]):
            for other in range(one + 1):
                sums = vec.splat(0.0, _STEP)
                for at in range(0, last - first, _STEP):
                    ours = vec.load(block, (one, at), _STEP)
                    sums = vec.fma(ours, vec.load(block, (other, at), _STEP), sums)
                add_to(gram, (one, other), vec.total(sums))
                put(gram, (other, one), item(gram, (one, other)))


@kernel
def _add_by_level(
    columns: _Columns, codes: Indices, start: int, stop: int, block: Floats, sums: Floats
) -> None:
    for first in range(start, stop, _NARROW_ROWS):
        last = smaller(first + _NARROW_ROWS, stop)
        _fill(columns, first, last, block)
        for row in range(first, last):
            root = math.sqrt(item(columns.weights, row)) if columns.weights.shape[0] else 1.0
            for column in range(block.shape[0]):
                add_to(sums, (item(codes, row), column), item(block, (column, row - first)) * root)
