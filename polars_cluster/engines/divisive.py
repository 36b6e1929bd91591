"""Divisive analysis (DIANA; Kaufman and Rousseeuw, 1990), in linear memory unless rows are wide.

A cluster splits at the height of its diameter. The member that is farthest from the rest on
average starts a splinter group, which then takes, one by one, whoever is most nearer to it than to
the rest. A member's sum of distances and its farthest fellow pass from a cluster to its parts, so
time is about O(n^2) however uneven the splits. Ties go to the first row.
"""

from typing import NamedTuple

import numpy as np

from polars_cluster.distances.geometry import Geometry
from polars_cluster.distances.pairs import all_pairs
from polars_cluster.distances.space import WIDE, Space, Targets, measure, scratch_for, tile_words
from polars_cluster.distances.ties import TIE
from polars_cluster.engines.linkages import matrix_fits
from polars_cluster.engines.merges import Links, Merges
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Floats, Indices
from polars_cluster.runtime.compilation import inlined, kernel
from polars_cluster.runtime.progress import Progress
from polars_cluster.runtime.scalars import item, larger, lowest_bit, put
from polars_cluster.runtime.threads import run_ranges

# What is known of each member: its weight, and the part of that which stands for the member
# itself; its sum of distances to its cluster, that sum when last measured, and to the splinter
# group; a ceiling on its farthest fellow's distance; 0, or NaN once in the splinter group.
_WEIGHT, _SELF, _SUM, _MEASURED, _NEAR, _FAR, _MOVED, _SCORE = range(8)
# Of each cluster: its places, and where its split will begin the second part once it is done.
_START, _STOP, _MIDDLE = range(3)
_STEP = 8
# A sum that subtraction has brought below this share has lost digits, and is measured anew.
_BLURRED = 1 / 8
_WORK_PER_CALL = 2e8


class _Members(NamedTuple):
    """Each cluster is a run of places."""

    words: Floats  # by row
    targets: Targets  # by place
    rows: Indices  # by place
    figures: Floats  # (8, n), by place
    homes: Indices  # by row, where its cluster starts
    fellows: Indices  # by row, the farthest row when last measured


def divide(space: Space, weights: Floats, progress: Progress) -> Merges:
    """Split the rows, which should be distinct, down to single ones."""
    count = len(space)
    if space.words.shape[1] >= WIDE and matrix_fits(count):
        # Each pair is needed several times, and a wide one is dear to measure.
        progress.stage("measuring pairs", count)
        looked_up, places = Geometry.of_matrix(all_pairs(space, space, progress))
        space = looked_up.space(places)
    figures, rows = np.zeros((8, count)), np.arange(count)
    figures[_WEIGHT], figures[_SELF] = (
        weights / weights.max(),
        np.minimum(weights, 1) / weights.max(),
    )
    unknown = np.zeros((2, count), np.int64)
    members = _Members(space.words, space.tile(rows), rows, figures, unknown[0], unknown[1])

    def measure_range(start: int, stop: int, worker: int) -> None:
        scratch = scratch_for(count)
        _measure_members(members, start, stop, 0, count, scratch)
        progress.advance(stop - start)

    progress.stage("measuring rows", count)
    run_ranges(measure_range, count, count * count * space.pair_cost)
    progress.stage("splitting", count - 1)
    heights, sizes = np.empty(count - 1), np.empty(count - 1, np.int64)
    clusters = np.array([[0, count, 0]])
    while len(clusters := clusters[clusters[:, _STOP] - clusters[:, _START] > 1]):
        _split_for_a_while(members, clusters, heights, space.pair_cost)
        split = clusters[:, _MIDDLE] > 0
        starts, stops, middles = clusters[split].T
        sizes[middles - 1] = stops - starts
        parts = [
            np.stack([*ends, 0 * middles], 1) for ends in ((starts, middles), (middles, stops))
        ]
        clusters = np.concatenate([clusters[~split], *parts])
        progress.advance(len(middles))
    # Each split lies between two neighbouring places, and the smaller ones are parts of the larger.
    links = Links(np.stack([rows[:-1], rows[1:]], axis=1).astype(np.int32), heights)
    return links.take(np.argsort(sizes, kind="stable")).merges().by_height()


def _split_for_a_while(members: _Members, clusters: Indices, heights: Floats, cost: float) -> None:
    sizes = clusters[:, _STOP] - clusters[:, _START]

    def split_range(start: int, stop: int, worker: int) -> None:
        part, room = clusters[start:stop], int(sizes[start:stop].max(initial=0))
        scratch, spare = scratch_for(room), np.empty(room, np.int64)
        _split(members, part, heights, int(_WORK_PER_CALL / cost), scratch, spare)

    run_ranges(split_range, len(clusters), float(sizes @ (sizes + 100.0)) * cost)


@inlined
def _first_greatest(values: Floats, start: int, stop: int, slack: float) -> int:
    """Values within `slack` of the greatest, or tied with it, count as equal. NaN is ignored."""
    highs = vec.splat(-np.inf, _STEP)
    for at in range(start, stop, _STEP):
        lanes = vec.load_first(values, at, stop - at, _STEP)
        highs = vec.maximum(vec.select(vec.first_lanes(stop - at, _STEP), lanes, highs), highs)
    greatest = vec.greatest(highs)
    floor = greatest - larger(abs(greatest) * TIE, slack)
    for at in range(start, stop, _STEP):
        passing = floor <= vec.load_first(values, at, stop - at, _STEP)
        bits = vec.mask_bits(passing & vec.first_lanes(stop - at, _STEP))
        if bits:
            first: int = at + lowest_bit(bits)
            return first
    return start


@kernel
def _measure_members(
    members: _Members, first: int, last: int, start: int, stop: int, scratch: Floats
) -> None:
    """Overwrite the sums and farthest fellows at places `first` to `last` of one cluster."""
    figures = members.figures
    for place in range(first, last):
        row = item(members.rows, place)
        source = measure(members.targets, members.words, row, start, stop, scratch)
        sums = vec.splat(0.0, _STEP)
        for at in range(0, stop - start, _STEP):
            weights = vec.load_first(figures, (_WEIGHT, start + at), stop - start - at, _STEP)
            sums = vec.fma(
                vec.load_first(scratch, source + at, stop - start - at, _STEP), weights, sums
            )
        far = _first_greatest(scratch, source, source + stop - start, 0.0)
        put(figures, (_SUM, place), vec.total(sums))
        put(figures, (_MEASURED, place), vec.total(sums))
        put(figures, (_FAR, place), item(scratch, far))
        put(members.fellows, row, item(members.rows, start + far - source))


@kernel
def _split(
    members: _Members,
    clusters: Indices,
    heights: Floats,
    pairs: int,
    scratch: Floats,
    spare: Indices,
) -> None:
    """Take each cluster's split further, by about so many pairs at most.

    One that is done gets its `_MIDDLE`, and its diameter goes to `heights[middle - 1]`.
    """
    for cluster in range(clusters.shape[0]):
        start, stop = item(clusters, (cluster, _START)), item(clusters, (cluster, _STOP))
        steps = 1 + pairs // (stop - start)
        steps, diameter = _settle_figures(members, start, stop, steps, scratch)
        if steps and _grow_splinter(members, start, stop, steps, diameter * TIE, scratch):
            middle = _part(members, start, stop, scratch, spare)
            put(clusters, (cluster, _MIDDLE), middle)
            put(heights, middle - 1, diameter)


@inlined
def _settle_figures(
    members: _Members, start: int, stop: int, steps: int, scratch: Floats
) -> tuple[int, float]:
    """Measure members until no sum is blurred and the diameter is certain. Gives the steps left."""
    figures, place = members.figures, start
    while steps:
        while place < stop and item(figures, (_SUM, place)) >= _BLURRED * item(
            figures, (_MEASURED, place)
        ):
            place += 1
        doubtful = place
        if place == stop:
            doubtful = _first_greatest(figures[_FAR], start, stop, 0.0)
            if item(members.homes, item(members.fellows, item(members.rows, doubtful))) == start:
                return steps, item(figures, (_FAR, doubtful))
        _measure_members(members, doubtful, doubtful + 1, start, stop, scratch)
        steps -= 1
    return 0, 0.0


@inlined
def _grow_splinter(
    members: _Members, start: int, stop: int, steps: int, slack: float, scratch: Floats
) -> bool:
    """Move members to the splinter group. Says whether no more want to go."""
    figures = members.figures
    for _ in range(steps):
        inside = outside = vec.splat(0.0, _STEP)
        for at in range(start, stop, _STEP):
            weights = vec.load_first(figures, (_WEIGHT, at), stop - at, _STEP)
            stays = vec.load_first(figures, (_MOVED, at), stop - at, _STEP) == 0.0
            inside += vec.select(stays, 0.0, weights)
            outside += vec.select(stays, weights, 0.0)
        moved, rest = vec.total(inside), vec.total(outside)
        for at in range(start, stop, _STEP):
            near = vec.load_first(figures, (_NEAR, at), stop - at, _STEP)
            sums = vec.load_first(figures, (_SUM, at), stop - at, _STEP) - near
            others = vec.maximum(
                rest - vec.load_first(figures, (_SELF, at), stop - at, _STEP), 1e-300
            )
            score = sums / others - near * (1.0 / moved if moved else 0.0)
            score += vec.load_first(figures, (_MOVED, at), stop - at, _STEP)
            vec.store_first(figures, (_SCORE, at), stop - at, score)
        mover = _first_greatest(figures[_SCORE], start, stop, slack)
        if moved and not (
            item(figures, (_SCORE, mover)) > slack and _stayers(figures, start, stop) > 1
        ):
            return True
        put(figures, (_MOVED, mover), np.nan)
        row, weight = item(members.rows, mover), item(figures, (_WEIGHT, mover))
        source = measure(members.targets, members.words, row, start, stop, scratch) - start
        for at in range(start, stop, _STEP):
            near = vec.load_first(figures, (_NEAR, at), stop - at, _STEP)
            near = vec.fma(vec.load(scratch, source + at, _STEP), weight, near)
            vec.store_first(figures, (_NEAR, at), stop - at, near)
    return False


@inlined
def _stayers(figures: Floats, start: int, stop: int) -> int:
    """How many members are not in the splinter group, up to 2."""
    count = 0
    while start < stop and count < 2:
        count, start = count + (item(figures, (_MOVED, start)) == 0.0), start + 1
    return count


@inlined
def _part(members: _Members, start: int, stop: int, scratch: Floats, order: Indices) -> int:
    """Put the splinter group after the rest, both in their old order. Gives where it begins."""
    figures, rows, middle = members.figures, members.rows, start
    for place in range(start, stop):
        middle += item(figures, (_MOVED, place)) == 0.0
    ours, theirs = start, middle
    for place in range(start, stop):
        stays, near = item(figures, (_MOVED, place)) == 0.0, item(figures, (_NEAR, place))
        put(figures, (_SUM, place), item(figures, (_SUM, place)) - near if stays else near)
        put(figures, (_MEASURED, place), item(figures, (_MEASURED, place)) if stays else near)
        put(figures, (_NEAR, place), 0.0)
        put(figures, (_MOVED, place), 0.0)
        put(members.homes, item(rows, place), start if stays else middle)
        put(order, place - start, ours if stays else theirs)
        ours, theirs = ours + stays, theirs + (not stays)
    for figure in (_WEIGHT, _SELF, _SUM, _MEASURED, _FAR):
        for place in range(start, stop):
            put(scratch, item(order, place - start) - start, item(figures, (figure, place)))
        for place in range(start, stop):
            put(figures, (figure, place), item(scratch, place - start))
    for place in range(start, stop):
        put(scratch, item(order, place - start) - start, item(rows, place))
    for place in range(start, stop):
        put(rows, place, item(scratch, place - start))
    tile_words(members.words, rows, members.targets.tiles, start, stop)
    return middle
