"""The reach of the members themselves, with each pair measured only once.

The clusters are cut into segments. In turn, each is measured against all from itself on, which
gives both sides their sums. A row takes those in by the order of the segments, on any thread.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from polars_cluster.distances.space import FOUR, SPAN, Targets, measure_rows, scratch_for
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Floats, Indices, owners_of, starts_of, sum_by
from polars_cluster.runtime.compilation import inlined, kernel
from polars_cluster.runtime.progress import Progress
from polars_cluster.runtime.scalars import add_to, as_index, item, larger, put, smaller
from polars_cluster.runtime.threads import run_ranges
from polars_cluster.validity.division import Division
from polars_cluster.validity.reach import Reach, blank_figures, close, sums_over, take_in

_SEGMENT = 512
# With fewer rows, or clusters smaller on average, the turns cost more than they save.
_LEAST_ROWS, _LEAST_CLUSTER = 2000, 200


class _Segments(NamedTuple):
    bounds: Indices  # (segments + 1,)
    clusters: Indices  # (segments + 1,), and -1 past the last
    masses: Floats  # per cluster
    weights: Floats  # per member


def pays(division: Division, members: int) -> bool:
    least = max(_LEAST_ROWS, _LEAST_CLUSTER * len(division.groups))
    return division.points.count == 1 and members >= least


def mutual_reach(
    division: Division, members: Indices, weights: Floats, progress: Progress | None
) -> Reach:
    """Of these rows of a division with one group, which go by cluster."""
    held, geometry = division.labels[members], division.geometry_of(0).on_points()
    space, sizes = geometry.space(division.points[0].take(members)), np.bincount(held)
    firsts = starts_of(counts := -(-sizes // _SEGMENT))
    clusters = owners_of(firsts)
    ends = (np.arange(len(clusters)) + 1 - firsts[clusters]) * sizes[clusters] // counts[clusters]
    bounds = np.append(0, starts_of(sizes)[clusters] + ends)
    segments = _Segments(bounds, np.append(clusters, -1), sum_by(held, weights), weights)
    out, parts = blank_figures(len(held)), np.empty((len(clusters), 3, _SEGMENT))
    work = space.targets, space.words, min(space.block_length, _SEGMENT), segments, parts, out

    def measure(turn: int, start: int, stop: int, worker: int) -> None:
        room = scratch_for(FOUR * (_SEGMENT + SPAN)), np.empty((3, _SEGMENT + 2 * SPAN))
        _measure_segments(*work, *room, turn, turn + start, turn + stop)

    progress = progress or Progress()
    progress.stage("distances", len(held))
    for turn, rows in enumerate(np.diff(bounds).tolist()):
        cost = rows * float(len(held) - bounds[turn]) * space.pair_cost / 2
        run_ranges(partial(measure, turn), len(clusters) - turn, cost)
        _take_parts(segments, turn, parts, out)
        progress.advance(rows)
    return Reach.of(out)


@kernel
def _measure_segments(
    targets: Targets,
    words: Floats,
    length: int,
    segments: _Segments,
    parts: Floats,
    out: Floats,
    scratch: Floats,
    theirs: Floats,
    turn: int,
    start: int,
    stop: int,
) -> None:
    """Overwrite the `parts` that these segments give to the turn's rows, and give them theirs."""
    bounds, weights = segments.bounds, segments.weights
    top, bottom = item(bounds, turn), item(bounds, turn + 1)
    for segment in range(start, stop):
        block, end, ours = item(bounds, segment), item(bounds, segment + 1), parts[segment]
        corner = block // SPAN * SPAN
        sign = 1.0 if item(segments.clusters, segment) == item(segments.clusters, turn) else -1.0
        _clear(ours)
        _clear(theirs)
        while block < end:
            block_end = smaller((block // length + 1) * length, end)
            for first in range(top, bottom, FOUR):
                last = smaller(first + FOUR, bottom)
                shift, step = measure_rows(targets, words, first, last, block, block_end, scratch)
                for row in range(first, last):
                    place = shift - block + (row - first) * step
                    sums, squares, extreme = sums_over(
                        scratch, place, weights, block, block_end, sign
                    )
                    add_to(ours, (0, row - top), sums)
                    add_to(ours, (1, row - top), squares)
                    put(ours, (2, row - top), larger(extreme, item(ours, (2, row - top))))
                _add_down(scratch, step, weights[first:last], sign, theirs, block - shift - corner)
            block = block_end
        if segment > turn:
            _take(segments, turn, segment, theirs, item(bounds, segment) - corner, out)


@inlined
def _clear(sums: Floats) -> None:
    for at in range(sums.shape[1]):
        put(sums, (0, at), 0.0)
        put(sums, (1, at), 0.0)
        put(sums, (2, at), -np.inf)


@inlined
def _add_down(
    distances: Floats, step: int, weights: Floats, sign: float, theirs: Floats, start: int
) -> None:
    """Add a few rows of distances to their targets' sums, in whole tiles."""
    for at in range(0, step, SPAN):
        sums = vec.load(theirs, (0, start + at), SPAN)
        squares = vec.load(theirs, (1, start + at), SPAN)
        extremes = vec.load(theirs, (2, start + at), SPAN)
        for row in range(weights.shape[0]):
            values = vec.load(distances, row * step + at, SPAN)
            weighted = values * item(weights, row)
            sums, squares = sums + weighted, vec.fma(weighted, values, squares)
            extremes = vec.maximum(values * sign, extremes)
        vec.store(theirs, (0, start + at), sums)
        vec.store(theirs, (1, start + at), squares)
        vec.store(theirs, (2, start + at), extremes)


@kernel
def _take_parts(segments: _Segments, turn: int, parts: Floats, out: Floats) -> None:
    for segment in range(turn, parts.shape[0]):
        _take(segments, segment, turn, parts[segment], as_index(0), out)


@inlined
def _take(
    segments: _Segments, giver: int, taker: int, sums: Floats, start: int, out: Floats
) -> None:
    cluster, own = item(segments.clusters, giver), item(segments.clusters, taker)
    first, sign = item(segments.bounds, taker), 1.0 if cluster == own else -1.0
    for row in range(first, item(segments.bounds, taker + 1)):
        at = start + row - first
        take_in((item(sums, (0, at)), item(sums, (1, at)), item(sums, (2, at))), sign, out, row)
        if item(segments.clusters, giver + 1) != cluster:
            close(item(segments.masses, cluster), cluster, own, out, row)
