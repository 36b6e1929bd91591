"""How far rows lie from the members of each cluster, under any metric.

The members are sorted by cluster, so a row needs only running sums: the time is quadratic and the
memory linear. A row's sums are taken in one order, whichever thread takes them.
"""

from typing import NamedTuple, Self

import numpy as np

from polars_cluster.distances.space import FOUR, Space, Targets, measure_rows, scratch_for
from polars_cluster.distances.stack import Stack
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Codes, Floats, Indices, starts_of, sum_by
from polars_cluster.runtime.compilation import inlined, kernel
from polars_cluster.runtime.progress import Progress
from polars_cluster.runtime.scalars import as_index, item, larger, put, smaller
from polars_cluster.runtime.threads import run_ranges
from polars_cluster.validity.division import Division

_LANES = 16
_BATCH = 64
_LONGEST_BLOCK = 512
_OWN, _OWN_SQUARES, _WIDEST, _OTHER, _OTHER_SQUARES, _NEIGHBOUR, _CLOSEST, _SQUARES = range(8)
_SUM, _SUM_OF_SQUARES = 8, 9


class Reach(NamedTuple):
    """Per row. Means are weighted, and those in the row's own cluster include the row itself."""

    own: Floats  # the mean distance within its cluster
    own_squares: Floats  # the mean squared distance there
    widest: Floats  # the largest distance there
    other: Floats  # the least mean distance to another cluster; infinite if there is none
    other_squares: Floats  # the mean squared distance to that one
    neighbour: Floats  # its label, or -1
    closest: Floats  # the least distance to a member of any other cluster
    squares: Floats  # the weighted sum of squared distances to all members

    @classmethod
    def of(cls, figures: Floats) -> Self:
        return cls(*figures.T[:_SUM])


def blank_figures(rows: int) -> Floats:
    """Per row, those of a `Reach`, and then the running sums for one cluster."""
    out = np.zeros((rows, _SUM_OF_SQUARES + 1))
    out[:, _OTHER], out[:, _CLOSEST], out[:, _NEIGHBOUR] = np.inf, np.inf, -1
    return out


class _Members(NamedTuple):
    weights: Floats
    bounds: Indices  # (clusters + 1,), where each cluster's members begin
    masses: Floats  # per cluster
    firsts: Indices  # per cluster: a row of it is measured against the clusters from this one
    lasts: Indices  # up to this one


def reach(
    division: Division,
    members: Indices,
    weights: Floats,
    rows: Stack,
    labels: Codes,
    *,
    own_only: bool = False,
    progress: Progress | None = None,
) -> Reach:
    """From `rows`, which are points, to these rows of the division, which go by cluster."""
    starts, groups, held = division.starts, division.groups, division.labels[members]
    clusters, taken = np.arange(len(groups)), division.points.take(members)
    bounds = starts_of(np.bincount(held, minlength=len(groups)))
    spans = (clusters, clusters + 1) if own_only else (starts[groups], starts[groups + 1])
    masses, out = sum_by(held, weights, len(groups)), blank_figures(len(labels))
    # Between points, one formula serves all groups.
    if division.geometry.has_points:
        parts = [(division.geometry, taken.table, slice(0, None), rows.table, slice(None))]
    else:
        parts = [
            (division.geometry_of(g), taken[g], taken.span(g), rows[g], rows.span(g))
            for g in np.flatnonzero(rows.sizes).tolist()
        ]
    if progress:
        progress.stage("distances", len(labels))
    for geometry, theirs, their_span, ours, our_span in parts:
        space = geometry.on_points().space(theirs.followed_by(ours))
        own = _Members(weights[their_span], bounds - their_span.start, masses, *spans)
        _sweep(space, own, labels[our_span], out[our_span], progress)
    return Reach.of(out)


def _sweep(
    space: Space, members: _Members, labels: Codes, out: Floats, progress: Progress | None
) -> None:
    """The space holds the members, and then the rows."""
    count = len(members.weights)
    targets, words = space.tile(np.arange(count)), space.words[count:]

    block = min(space.block_length, _LONGEST_BLOCK)

    def sweep(start: int, stop: int, worker: int) -> None:
        _sweep_rows(
            targets, members, words, labels, block, scratch_for(FOUR * block), out, start, stop
        )
        if progress:
            progress.advance(stop - start)

    pairs = (members.bounds[members.lasts] - members.bounds[members.firsts])[labels].sum()
    run_ranges(sweep, len(labels), float(pairs) * space.pair_cost / 4)


@kernel
def _sweep_rows(
    targets: Targets,
    members: _Members,
    words: Floats,
    labels: Codes,
    length: int,
    scratch: Floats,
    out: Floats,
    start: int,
    stop: int,
) -> None:
    bounds, firsts, shift, step = members.bounds, members.firsts, as_index(0), as_index(0)
    while start < stop:
        label, end = item(labels, start), start + 1
        first = item(firsts, label)
        while end < smaller(start + _BATCH, stop) and item(firsts, item(labels, end)) == first:
            end += 1
        block, last = item(bounds, first), item(bounds, item(members.lasts, label))
        while block < last:
            block_end = smaller((block // length + 1) * length, last)
            while item(bounds, first + 1) <= block:
                first += 1
            for row in range(start, end):
                if (row - start) % FOUR == 0:
                    bottom = smaller(row + FOUR, end)
                    shift, step = measure_rows(
                        targets, words, row, bottom, block, block_end, scratch
                    )
                    shift -= block
                else:
                    shift += step
                own, cluster, at = as_index(item(labels, row)), first, block
                while at < block_end:
                    until = smaller(item(bounds, cluster + 1), block_end)
                    if until > at:
                        sign = 1.0 if cluster == own else -1.0
                        sums = sums_over(scratch, shift, members.weights, at, until, sign)
                        take_in(sums, sign, out, row)
                        if until == item(bounds, cluster + 1):
                            close(item(members.masses, cluster), cluster, own, out, row)
                    at, cluster = until, cluster + 1
            block = block_end
        start = end


@inlined
def sums_over(
    distances: Floats, shift: int, weights: Floats, start: int, stop: int, sign: float
) -> tuple[float, float, float]:
    """Of the distances to members `start` to `stop`, and of their squares; and the largest of them
    times the sign, which is positive within the row's own cluster."""
    sums = squares = vec.splat(0.0, _LANES)
    extreme = vec.splat(-np.inf, _LANES)
    whole = stop - (stop - start) % _LANES
    for at in range(start, whole, _LANES):
        values = vec.load(distances, shift + at, _LANES)
        weighted = values * vec.load(weights, at, _LANES)
        sums, squares = sums + weighted, vec.fma(weighted, values, squares)
        extreme = vec.maximum(values * sign, extreme)
    if whole < stop:
        values = vec.load_first(distances, shift + whole, stop - whole, _LANES)
        weighted = values * vec.load_first(weights, whole, stop - whole, _LANES)
        sums, squares = sums + weighted, vec.fma(weighted, values, squares)
        real = vec.first_lanes(stop - whole, _LANES)
        extreme = vec.select(real, vec.maximum(values * sign, extreme), extreme)
    return vec.total(sums), vec.total(squares), vec.greatest(extreme)


@inlined
def take_in(sums: tuple[float, float, float], sign: float, out: Floats, row: int) -> None:
    put(out, (row, _SUM), item(out, (row, _SUM)) + sums[0])
    put(out, (row, _SUM_OF_SQUARES), item(out, (row, _SUM_OF_SQUARES)) + sums[1])
    place = (row, _WIDEST if sign > 0 else _CLOSEST)
    put(out, place, sign * larger(sums[2], sign * item(out, place)))


@inlined
def close(mass: float, cluster: int, own: int, out: Floats, row: int) -> None:
    mean, squares = item(out, (row, _SUM)) / mass, item(out, (row, _SUM_OF_SQUARES))
    put(out, (row, _SUM), 0.0)
    put(out, (row, _SUM_OF_SQUARES), 0.0)
    put(out, (row, _SQUARES), item(out, (row, _SQUARES)) + squares)
    if cluster == own:
        put(out, (row, _OWN), mean)
        put(out, (row, _OWN_SQUARES), squares / mass)
    elif mean < item(out, (row, _OTHER)):
        put(out, (row, _OTHER), mean)
        put(out, (row, _OTHER_SQUARES), squares / mass)
        put(out, (row, _NEIGHBOUR), cluster)
