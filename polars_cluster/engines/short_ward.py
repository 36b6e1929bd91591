"""Ward linkage for short tables, many in one compiled call: the closest pair, from a scan of means.

A search takes O(n p) time, and a merge usually needs about three.
"""

import math

import numpy as np

from polars_cluster.distances.table import Rows, Table, code_span, weight_of
from polars_cluster.distances.transforms import used_levels
from polars_cluster.engines.closest_pair import (
    STEP,
    Queue,
    cheapest,
    empty_queue,
    first_near,
    note_merge,
    note_search,
    opened,
)
from polars_cluster.engines.merges import Links, add_link
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Floats, Indices, aligned_empty, round_up
from polars_cluster.runtime.compilation import inlined, kernel
from polars_cluster.runtime.scalars import item, larger, put, smaller

# Past this many pairs times axes, a k-d tree repays the cost of setting it up.
MOST_WORK = 1e7
# Ties among many levels would make the queue repeat its searches.
_MOST_LEVELS = 64
# The rows of `means` before its axes: each cluster's weight, its inverse (NaN once gone), and room.
_WEIGHTS, _INVERSES, _COSTS, _AXES = range(4)
_NO_AXIS = 0


def is_short(table: Table) -> bool:
    pairs, levels = len(table) ** 2, len(table.levels.weights)
    if pairs * (table.width + 4) > MOST_WORK:
        return False
    levels = levels and int(used_levels(table).sum())
    return levels <= _MOST_LEVELS and pairs * (table.width + levels + 4) <= MOST_WORK


def short_ward(table: Table, starts: Indices, links: Links) -> None:
    """Merge each run of distinct rows into one cluster. Its links begin at its start."""
    longest, roots = int(np.diff(starts).max()), np.sqrt(table.levels.weights)
    shape = _AXES + table.width + min(len(roots), _MOST_LEVELS), round_up(longest, STEP) + 8
    means, axes = aligned_empty(shape, np.float64), np.full(len(roots), _NO_AXIS)
    _merge_runs(table.rows, roots, starts, axes, means, empty_queue(longest), links)


@kernel
def _merge_runs(
    rows: Rows,
    roots: Floats,
    starts: Indices,
    axes: Indices,
    means: Floats,
    room: Queue,
    links: Links,
) -> None:
    for run in range(starts.shape[0] - 1):
        first, count = item(starts, run), item(starts, run + 1) - item(starts, run)
        width = (count + STEP - 1) // STEP * STEP
        end = _lay_out(rows, roots, first, count, width, axes, means)
        for one in range(count):
            room.partners[one], room.costs[one] = _cheapest_partner(means, end, width, one)
        queue, done = opened(room, count), 0
        while done < count - 1:
            one, other, closest = cheapest(queue)
            if closest:
                height = math.sqrt(2 * item(queue.costs, one))
                one, other = smaller(one, other), larger(one, other)
                add_link(links, first + done, one, other, height)
                _merge(means, end, one, other)
                done += 1
                note_merge(queue, one, other, done)
            if done < count - 1:
                partner, cost = _cheapest_partner(means, end, width, one)
                note_search(queue, one, partner, cost, done)


@inlined
def _lay_out(
    rows: Rows, roots: Floats, first: int, count: int, width: int, axes: Indices, means: Floats
) -> int:
    """A level gets an axis when it is first met. Gives the end of the axes."""
    end: int = _AXES + rows.numbers.shape[1]
    for one in range(width):
        # Spare places repeat the last row, and count as gone.
        row = first + smaller(one, count - 1)
        put(means, (_WEIGHTS, one), weight_of(rows, row))
        put(means, (_INVERSES, one), 1 / weight_of(rows, row) if one < count else np.nan)
        for axis in range(rows.numbers.shape[1]):
            put(means, (_AXES + axis, one), item(rows.numbers, (row, axis)))
        start, stop = code_span(rows, row)
        for level in rows.codes[start:stop]:
            if item(roots, level) > 0.0:
                if item(axes, level) == _NO_AXIS:
                    put(axes, level, end)
                    for at in range(0, width, STEP):
                        vec.store(means, (end, at), vec.splat(0.0, STEP))
                    end += 1
                put(means, (item(axes, level), one), item(roots, level))
    for level in rows.codes[code_span(rows, first)[0] : code_span(rows, first + count - 1)[1]]:
        put(axes, level, _NO_AXIS)
    return end


@inlined
def _merge(means: Floats, end: int, kept: int, gone: int) -> None:
    weight = item(means, (_WEIGHTS, kept)) + item(means, (_WEIGHTS, gone))
    share = item(means, (_WEIGHTS, gone)) / weight
    for axis in range(_AXES, end):
        ours = item(means, (axis, kept))
        put(means, (axis, kept), ours + (item(means, (axis, gone)) - ours) * share)
    put(means, (_WEIGHTS, kept), weight)
    put(means, (_INVERSES, kept), 1 / weight)
    put(means, (_INVERSES, gone), np.nan)


@inlined
def _cheapest_partner(means: Floats, end: int, width: int, one: int) -> tuple[int, float]:
    """The first of the cheapest."""
    lows, slack = vec.splat(np.inf, STEP), item(means, (_INVERSES, one))
    put(means, (_INVERSES, one), np.nan)
    for at in range(0, width, STEP):
        squares = vec.splat(0.0, STEP)
        for axis in range(_AXES, end):
            gap = vec.load(means, (axis, at), STEP) - item(means, (axis, one))
            squares = vec.fma(gap, gap, squares)
        costs = squares / (vec.load(means, (_INVERSES, at), STEP) + slack)
        vec.store(means, (_COSTS, at), costs)
        lows = vec.minimum(costs, lows)
    put(means, (_INVERSES, one), slack)
    return first_near(means, _COSTS, width, vec.least(lows))
