"""Filling a matrix of distances between clusters on several threads, and merging by it.

Where the matrix is over the budget, only some rows are held, and the others are measured from the
clusters' members as their turn nears.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from polars_cluster.distances.pairs import BATCH, fill_pairs
from polars_cluster.distances.space import BLOCK, SPAN, WIDE, Space, scratch_for
from polars_cluster.engines.closest_pair import Queue, empty_queue, open_queue
from polars_cluster.engines.first_merges import Clusters
from polars_cluster.engines.lance_williams import (
    NO_SLOT,
    Matrix,
    empty_matrix,
    finish_row,
    least_in_row,
    merge_closest,
)
from polars_cluster.engines.members import Members, Rule, add_distances, chain_together, members_of
from polars_cluster.engines.merges import Links
from polars_cluster.runtime.arrays import Floats, Indices
from polars_cluster.runtime.compilation import kernel
from polars_cluster.runtime.progress import Progress
from polars_cluster.runtime.scalars import as_index, item, larger, put, smaller
from polars_cluster.runtime.threads import run_ranges


class _State(NamedTuple):
    members: Members
    farthest: bool
    sizes: Indices  # (m,), the rows in each cluster
    pair_cost: float


def merge_by_matrix(
    space: Space, rule: Rule, clusters: Clusters, budget: float, links: Links, progress: Progress
) -> None:
    """Write the last of `links`, in `budget` bytes. A rule with `beta`, `of_centres` or `ward`
    needs the whole matrix."""
    count = len(clusters.rows)
    if count == 1:
        return
    matrix, room, state = empty_matrix(clusters.weights, budget), empty_queue(count), None
    progress.stage("measuring clusters", len(space))
    # Only then is a distance between clusters just that between two rows.
    if len(matrix.rows) == len(space) and (clusters.shares == 1).all():
        _measure_all(space, rule, matrix, room, progress)
    else:
        members = members_of(space, clusters.labels, clusters.shares)[0]
        state = _State(members, rule.farthest, np.bincount(clusters.labels), space.pair_cost)
        _measure_in_batches(state, matrix, room, progress)

    queue, ours = open_queue(room), Links(links.rows[1 - count :], links.heights[1 - count :])
    # A whole matrix has no more use for the members.
    state, done = state if len(matrix.rows) < count else None, 0
    progress.stage("merging", count - 1)
    while done < count - 1:
        if state:
            wanted = _next_needed(queue, len(matrix.rows) // 4)
            _measure(state, matrix, _claim_slots(state, matrix, queue.costs, wanted), done)
        before, done = done, merge_closest(rule, clusters.rows, matrix, queue, ours, done)
        if state:
            _hand_over_members(state, matrix, before, done)
        progress.advance(done - before)


def _measure_all(space: Space, rule: Rule, matrix: Matrix, room: Queue, progress: Progress) -> None:
    matrix.slots[:] = matrix.owners[:] = np.arange(len(space))
    fill_pairs(space, space, matrix.rows, progress)
    run_ranges(partial(_finish_rows, rule, matrix, room), len(space), matrix.rows.size)


@kernel
def _finish_rows(rule: Rule, matrix: Matrix, room: Queue, start: int, stop: int, _: int) -> None:
    for one in range(start, stop):
        room.partners[one], room.costs[one] = finish_row(rule, matrix, one, matrix.slots.shape[0])


def _measure_in_batches(state: _State, matrix: Matrix, room: Queue, progress: Progress) -> None:
    count, held = len(matrix.slots), len(matrix.rows)
    room.costs[:] = 0.0
    # The largest clusters are the dearest to measure, so they come last and keep their slots.
    order = np.arange(count) if held == count else np.argsort(state.sizes, kind="stable")
    for batch in np.split(order, range(count % held or held, count, held)):
        _measure(state, matrix, _claim_slots(state, matrix, room.costs, batch), 0, progress)
        search = partial(_find_partners, matrix, batch, room.partners, room.costs)
        run_ranges(search, len(batch), len(batch) * count)


def _next_needed(queue: Queue, count: int) -> Indices:
    """About so many of the cheapest clusters, and their partners."""
    costs, partners = queue.costs[:-1], queue.partners
    cheap = np.flatnonzero(costs <= np.partition(costs, count)[count])
    cheap = cheap[np.argsort(costs[cheap], kind="stable")[:count]]
    cheap = np.append(cheap[costs[cheap] < np.inf], queue.winners[1])
    wanted: Indices = np.union1d(cheap, partners[cheap])
    return wanted[costs[wanted] < np.inf]


def _claim_slots(state: _State, matrix: Matrix, costs: Floats, wanted: Indices) -> Indices:
    """Give a slot to each wanted cluster that lacks one. Gives those clusters.

    Free slots go first, and then those of small clusters whose turn is far off.
    """
    slots, owners = matrix.slots, matrix.owners
    missing: Indices = wanted[slots[wanted] == NO_SLOT]
    free = owners == NO_SLOT
    keys = (-costs[owners], state.sizes[owners], np.isin(owners, wanted))
    taken = np.append(np.flatnonzero(free), (order := np.lexsort(keys))[~free[order]])[
        : len(missing)
    ]
    slots[owners[taken[~free[taken]]]] = NO_SLOT
    owners[taken], slots[missing] = missing, taken
    return missing


def _measure(
    state: _State, matrix: Matrix, clusters: Indices, done: int, progress: Progress | None = None
) -> None:
    """Overwrite the rows of these clusters. If those are all, in order, half is mirrored."""
    mirror, ends = len(clusters) == len(matrix.slots), np.append(0, state.sizes[clusters].cumsum())

    def measure_range(start: int, stop: int, worker: int) -> None:
        # Pieces are of members, since the clusters' sizes differ.
        part = clusters[slice(*ends.searchsorted([start, stop]))]
        _measure_rows(state.members, state.farthest, matrix, part, mirror, scratch_for(2 * BLOCK))
        if progress:
            progress.advance(stop - start)

    pairs = int(ends[-1]) * len(state.members.labels) / (1 + mirror)
    run_ranges(measure_range, int(ends[-1]), pairs * state.pair_cost / 2)
    matrix.stamps[matrix.slots[clusters]] = done


@kernel
def _measure_rows(
    members: Members,
    farthest: bool,
    matrix: Matrix,
    clusters: Indices,
    mirror: bool,
    scratch: Floats,
) -> None:
    """To `mirror`, the clusters are consecutive, and each has the slot of its own number."""
    rows, starts, count = matrix.rows, members.starts, matrix.slots.shape[0]
    # A whole block of wide rows would not stay in the cache for the batch.
    length = BLOCK if members.words.shape[1] < WIDE else SPAN
    for first in range(0, clusters.shape[0], BATCH):
        batch = clusters[first : first + BATCH]
        low, high = item(batch, 0), item(batch, batch.shape[0] - 1)
        for one in batch:
            slot = item(matrix.slots, one)
            # Other threads may be writing past the diagonal.
            for other in range(one if mirror else count):
                put(rows, (slot, other), item(matrix.blank, other))
            for other in range(count, matrix.blank.shape[0]):
                put(rows, (slot, other), np.nan)
        for block in range(0, item(starts, high if mirror else count), length):
            for one in batch:
                stop = smaller(block + length, item(starts, one if mirror else count))
                add_distances(
                    members, farthest, one, block, stop, scratch, rows[item(matrix.slots, one)]
                )
        for one in batch:
            put(rows, (item(matrix.slots, one), one), np.nan)
        for other in range(high if mirror else 0):
            for one in range(larger(low, other + 1), high + 1):
                put(rows, (other, one), item(rows, (one, other)))


@kernel
def _find_partners(
    matrix: Matrix,
    clusters: Indices,
    partners: Indices,
    costs: Floats,
    start: int,
    stop: int,
    _: int,
) -> None:
    for one in clusters[start:stop]:
        partners[one], costs[one] = least_in_row(
            matrix.rows, item(matrix.slots, one), matrix.blank.shape[0]
        )


@kernel
def _hand_over_members(state: _State, matrix: Matrix, start: int, stop: int) -> None:
    for merge in range(start, stop):
        kept, gone = as_index(matrix.pairs[merge, 0]), as_index(matrix.pairs[merge, 1])
        put(state.sizes, kept, item(state.sizes, kept) + item(state.sizes, gone))
        chain_together(state.members, kept, gone, matrix.terms[merge, 0], matrix.terms[merge, 1])
