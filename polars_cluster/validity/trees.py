"""Measures of a tree in SciPy's numbering: what each merge costs, and how well heights fit."""

import math
from typing import NamedTuple

import numpy as np

from polars_cluster.distances.centres import squared_numbers_gap
from polars_cluster.distances.pairs import all_pairs, first_later_pair
from polars_cluster.distances.points import Points, blend_points, points_of, squared_tail_gap
from polars_cluster.distances.space import Space, Targets, measure, scratch_for
from polars_cluster.distances.table import Table
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Floats, Indices
from polars_cluster.runtime.compilation import kernel
from polars_cluster.runtime.scalars import add_to, item, larger, put
from polars_cluster.runtime.threads import run_ranges

_STEP = 8


class Drawing(NamedTuple):
    """The leaves from left to right, and the merge that joins each with the next."""

    leaves: Indices  # (n,)
    joints: Indices  # (n - 1,)
    ends: Indices  # (n - 1,), the last position under that merge
    heights: Floats  # by merge


class MergeSquares(NamedTuple):
    added: Floats  # (n - 1,), what each merge adds to the sum of squares
    within: Floats  # (2n - 1,), the sum of squares of each node
    weights: Floats  # (2n - 1,)


def merge_squares(points: Table, children: Indices, spreads: Floats | float) -> MergeSquares:
    """`spreads` are the sums of squares that the leaves hold already."""
    count = len(points)
    squares = MergeSquares(np.empty(count - 1), np.zeros(2 * count - 1), np.empty(2 * count - 1))
    squares.weights[:count], squares.within[:count] = points.row_weights(), spreads
    _replay(points_of(points), children, np.arange(2 * count - 1), squares)
    return squares


def structure_coefficient(children: Indices, heights: Floats) -> float:
    """The mean over the leaves of 1 less the height of their first merge over the greatest."""
    if not 0 < (top := heights.max(initial=0.0)) < math.inf:
        return math.nan
    leaves = (children <= len(heights)).sum(axis=1)
    return 1.0 - float((heights / top * leaves).sum()) / (len(heights) + 1)


def cophenetic_distances(drawing: Drawing, *, later: bool) -> Floats:
    """The height at which each two leaves join: a matrix, or if `later` in the order of `pdist`."""
    count = len(drawing.leaves)
    out = np.empty(count * (count - 1) // 2 if later else (count, count))
    run_ranges(
        lambda start, stop, _: _fill_heights(drawing, later, out.reshape(-1), start, stop),
        count,
        2 * count * count,
    )
    return out


def cophenetic_correlation(space: Space, drawing: Drawing) -> float:
    """Between the leaves' distances and the heights at which they join; NaN if either is flat."""
    count, top = len(space), drawing.heights.max(initial=0.0)
    if count < 3 or top in (drawing.heights.min(), math.inf):
        return math.nan
    space, sums = space.take(drawing.leaves), np.zeros((count, 5))
    targets, scaled = space.targets, drawing._replace(heights=drawing.heights / top)
    # Sums about a typical distance do not cancel, and in units of it they do not overflow.
    mean = float((all_pairs(space.take(np.arange(1)), space) / (count - 1)).sum())
    typical = max(mean, 1e-300) if mean else 1.0

    def sum_range(start: int, stop: int, worker: int) -> None:
        _sum_pairs(targets, space.words, scaled, 1 / typical, scratch_for(count), sums, start, stop)

    run_ranges(sum_range, count, count * count * space.pair_cost / 2)
    x, y, xx, yy, xy = sums.sum(axis=0) / (count * (count - 1) / 2)
    variances = (xx - x * x) * (yy - y * y)
    return (
        min(max((xy - x * y) / math.sqrt(variances), -1.0), 1.0) if variances > 1e-28 else math.nan
    )


@kernel
def _replay(points: Points, children: Indices, places: Indices, squares: MergeSquares) -> None:
    """`places` says where each node's mean is."""
    (dense, heads, tails, _, _), (added, within, weights) = points, squares
    for merge in range(added.shape[0]):
        left, right, node = (
            item(children, (merge, 0)),
            item(children, (merge, 1)),
            dense.shape[0] + merge,
        )
        if item(weights, right) > item(weights, left):
            left, right = right, left
        one, other = item(places, left), item(places, right)
        squared = squared_numbers_gap(dense, one, dense, other, dense.shape[1])
        squared += squared_tail_gap(tails, item(heads, one), item(heads, other))
        weight = item(weights, left) + item(weights, right)
        share = item(weights, right) / weight
        blend_points(points, one, other, share)
        put(places, node, one)
        put(weights, node, weight)
        put(added, merge, squared * share * item(weights, left))
        put(within, node, item(within, left) + item(within, right) + item(added, merge))


@kernel
def _fill_heights(drawing: Drawing, later: bool, out: Floats, start: int, stop: int) -> None:
    leaves, joints, count = drawing.leaves, drawing.joints, drawing.leaves.shape[0]
    for position in range(start, stop):
        leaf = item(leaves, position)
        first = first_later_pair(leaf, count) - leaf - 1 if later else leaf * count
        if not later:
            put(out, first + leaf, 0.0)
        for step in (-1, 1):
            # Of the merges that lie between two leaves, the last one made joins them.
            merge = 0
            for at in range(position + step, count if step > 0 else -1, step):
                merge = larger(merge, item(joints, at - (step > 0)))
                if item(leaves, at) > leaf or not later:
                    put(out, first + item(leaves, at), item(drawing.heights, merge))


@kernel
def _sum_pairs(
    targets: Targets,
    words: Floats,
    drawing: Drawing,
    zoom: float,
    scratch: Floats,
    sums: Floats,
    start: int,
    stop: int,
) -> None:
    """Per position, over the later ones: the sums of x, y, xx, yy and xy, where x is the zoomed
    distance less 1 and y the height less 1."""
    count = words.shape[0]
    for position in range(start, stop):
        source = measure(targets, words, position, position + 1, count, scratch) - position - 1
        last = position
        while last < count - 1:
            y, end = (
                item(drawing.heights, item(drawing.joints, last)) - 1.0,
                item(drawing.ends, last),
            )
            xs = squares = vec.splat(0.0, _STEP)
            for at in range(last + 1, end + 1, _STEP):
                x = vec.fma(vec.load(scratch, source + at, _STEP), zoom, -1.0)
                x = vec.select(vec.first_lanes(end + 1 - at, _STEP), x, 0.0)
                xs, squares = xs + x, vec.fma(x, x, squares)
            total, pairs = vec.total(xs), end - last
            terms = (total, y * pairs, vec.total(squares), y * y * pairs, y * total)
            for term in range(5):
                add_to(sums, (position, term), terms[term])
            last = end
