"""Merging the closest clusters by Lance and Williams' update (1967), on a matrix of distances.

A merge writes one row of the matrix and no column: a row catches up with the merges that it has
missed only when it is next read. Where the matrix is over the budget, only some rows are held,
and the others are measured from the clusters' members as their turn nears. Time is O(n^2).
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from polars_cluster.distances.pairs import BATCH, fill_pairs
from polars_cluster.distances.space import BLOCK, SPAN, WIDE, Space, scratch_for
from polars_cluster.engines.closest_pair import (
    STEP,
    Queue,
    cheapest,
    first_near,
    note_merge,
    note_search,
    queue_of,
)
from polars_cluster.engines.first_merges import Clusters
from polars_cluster.engines.members import (
    Members,
    Rule,
    add_distances,
    chain_together,
    members_of,
    share_in_union,
)
from polars_cluster.engines.merges import Links, add_link
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Codes, Floats, Indices, aligned_empty, round_up
from polars_cluster.runtime.compilation import inlined, kernel
from polars_cluster.runtime.progress import Progress
from polars_cluster.runtime.scalars import item, larger, put, smaller
from polars_cluster.runtime.threads import run_ranges

_NO_SLOT = -1
_LEAST_SLOTS = 16
# The entries that one call of the merging kernel reads, roughly.
_WORK_PER_CALL = 10**8


class _Matrix(NamedTuple):
    """An entry is NaN where the other cluster is the row's own, or is gone."""

    rows: Floats  # (slots, m rounded up to STEP)
    blank: Floats  # one such row, with 0 for every cluster that is left
    slots: Indices  # (m,), each cluster's, or _NO_SLOT
    owners: Indices  # (slots,), or _NO_SLOT
    stamps: Indices  # (slots,), the merges that each row has seen
    pairs: Codes  # (m - 1, 2), the clusters kept and gone in each merge
    terms: Floats  # (m - 1, 3), their factors and the constant


class _State(NamedTuple):
    members: Members
    rule: Rule
    weights: Floats  # (m,)
    sizes: Indices  # (m,), the rows in each cluster
    firsts: Indices  # (m,), one of them
    pair_cost: float


def merge_by_matrix(
    space: Space, rule: Rule, clusters: Clusters, budget: float, links: Links, progress: Progress
) -> None:
    """Write the last of `links`, in `budget` bytes. A rule with `beta` or `of_centres` needs the
    whole matrix."""
    count = len(clusters.rows)
    if count == 1:
        return
    members, sizes = (
        members_of(space, clusters.labels, clusters.shares)[0],
        np.bincount(clusters.labels),
    )
    state = _State(members, rule, clusters.weights.copy(), sizes, clusters.rows, space.pair_cost)
    matrix = _empty_matrix(count, budget)
    # Only then is a distance between clusters just that between two rows.
    plain = len(matrix.rows) == len(space) and (clusters.shares == 1).all()
    queue = queue_of(*_first_search(state, matrix, space if plain else None, progress))

    ours = Links(links.rows[1 - count :], links.heights[1 - count :])
    progress.stage("merging", count - 1)
    done = 0
    while done < count - 1:
        if len(matrix.rows) < count:
            wanted = _next_needed(queue, len(matrix.rows) // 4)
            _measure(state, matrix, _claim_slots(state, matrix, queue.costs, wanted), done)
        before, done = done, _merge_closest(state, matrix, queue, ours, done)
        progress.advance(done - before)


def _empty_matrix(count: int, budget: float) -> _Matrix:
    width = round_up(count, STEP)
    held = int(min(max(budget / (8 * width), _LEAST_SLOTS), count))
    return _Matrix(
        # An odd number of cache lines, so that a column does not fall into a few cache sets.
        aligned_empty((held, width + 8), np.float64),
        np.append(np.zeros(count), np.full(width - count, np.nan)),
        np.full(count, _NO_SLOT),
        np.full(held, _NO_SLOT),
        np.empty(held, np.int64),
        np.empty((count - 1, 2), np.int32),
        np.empty((count - 1, 3)),
    )


def _first_search(
    state: _State, matrix: _Matrix, plain: Space | None, progress: Progress
) -> tuple[Indices, Floats]:
    """Measure every cluster. Gives the nearest other of each, and its distance."""
    count, held = len(matrix.slots), len(matrix.rows)
    partners, costs = np.empty(count, np.int64), np.zeros(count)
    progress.stage("measuring clusters", len(state.members.labels))
    # The largest clusters are the dearest to measure, so they come last and keep their slots.
    order = np.arange(count) if held == count else np.argsort(state.sizes, kind="stable")
    for batch in np.split(order, range(count % held or held, count, held)):
        missing = _claim_slots(state, matrix, costs, batch)
        if plain:
            fill_pairs(plain, plain, matrix.rows, progress)
            matrix.rows[:, count:], matrix.rows[order, order], matrix.stamps[:] = np.nan, np.nan, 0
        else:
            _measure(state, matrix, missing, 0, progress)
        search = partial(_find_partners, matrix, batch, partners, costs)
        run_ranges(search, len(batch), len(batch) * count)
    return partners, costs


def _next_needed(queue: Queue, count: int) -> Indices:
    """About so many of the cheapest clusters, and their partners."""
    costs, partners = queue.costs[:-1], queue.partners
    cheap = np.flatnonzero(costs <= np.partition(costs, count)[count])
    cheap = cheap[np.argsort(costs[cheap], kind="stable")[:count]]
    cheap = np.append(cheap[costs[cheap] < np.inf], queue.winners[1])
    wanted: Indices = np.union1d(cheap, partners[cheap])
    return wanted[costs[wanted] < np.inf]


def _claim_slots(state: _State, matrix: _Matrix, costs: Floats, wanted: Indices) -> Indices:
    """Give a slot to each wanted cluster that lacks one. Gives those clusters.

    Free slots go first, and then those of small clusters whose turn is far off.
    """
    slots, owners = matrix.slots, matrix.owners
    missing: Indices = wanted[slots[wanted] == _NO_SLOT]
    free = owners == _NO_SLOT
    keys = (-costs[owners], state.sizes[owners], np.isin(owners, wanted))
    taken = np.append(np.flatnonzero(free), (order := np.lexsort(keys))[~free[order]])[
        : len(missing)
    ]
    slots[owners[taken[~free[taken]]]] = _NO_SLOT
    owners[taken], slots[missing] = missing, taken
    return missing


def _measure(
    state: _State, matrix: _Matrix, clusters: Indices, done: int, progress: Progress | None = None
) -> None:
    """Overwrite the rows of these clusters. If those are all, in order, half is mirrored."""
    mirror, ends = len(clusters) == len(matrix.slots), np.append(0, state.sizes[clusters].cumsum())

    def measure_range(start: int, stop: int, worker: int) -> None:
        # Pieces are of members, since the clusters' sizes differ.
        part = clusters[slice(*ends.searchsorted([start, stop]))]
        _measure_rows(
            state.members, state.rule.farthest, matrix, part, mirror, scratch_for(2 * BLOCK)
        )
        if progress:
            progress.advance(stop - start)

    pairs = int(ends[-1]) * len(state.members.labels) / (1 + mirror)
    run_ranges(measure_range, int(ends[-1]), pairs * state.pair_cost / 2)
    matrix.stamps[matrix.slots[clusters]] = done


@kernel
def _measure_rows(
    members: Members,
    farthest: bool,
    matrix: _Matrix,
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
    matrix: _Matrix,
    clusters: Indices,
    partners: Indices,
    costs: Floats,
    start: int,
    stop: int,
    _: int,
) -> None:
    for one in clusters[start:stop]:
        partners[one], costs[one] = _nearest(
            matrix.rows, item(matrix.slots, one), matrix.blank.shape[0]
        )


@inlined
def _nearest(rows: Floats, slot: int, width: int) -> tuple[int, float]:
    """The first of the row's least entries."""
    lows = vec.splat(np.inf, STEP)
    for at in range(0, width, STEP):
        lows = vec.minimum(vec.load(rows, (slot, at), STEP), lows)
    return first_near(rows, slot, width, vec.least(lows))


@kernel
def _merge_closest(state: _State, matrix: _Matrix, queue: Queue, links: Links, done: int) -> int:
    """Merge for a while, or until a row is not held. Gives the count of merges."""
    width = matrix.blank.shape[0]
    for _ in range(1 + _WORK_PER_CALL // width):
        one, other, closest = cheapest(queue)
        slots = item(matrix.slots, one), item(matrix.slots, other if closest else one)
        if done == links.heights.shape[0] or smaller(slots[0], slots[1]) == _NO_SLOT:
            break
        for slot in slots:
            _catch_up(state.rule, matrix, slot, done)
        if closest:
            height = item(queue.costs, one)
            one, other = smaller(one, other), larger(one, other)
            add_link(links, done, item(state.firsts, one), item(state.firsts, other), height)
            _merge(state, matrix, one, other, height, done)
            done += 1
            note_merge(queue, one, other, done)
        if done < links.heights.shape[0]:
            partner, cost = _nearest(matrix.rows, item(matrix.slots, one), width)
            note_search(queue, one, partner, cost, done)
    return done


@inlined
def _catch_up(rule: Rule, matrix: _Matrix, slot: int, done: int) -> None:
    """Apply to a row the merges that it has missed."""
    rows = matrix.rows
    for merge in range(item(matrix.stamps, slot), done):
        kept, gone = item(matrix.pairs, (merge, 0)), item(matrix.pairs, (merge, 1))
        ours, theirs = vec.load(rows, (slot, kept), 1), vec.load(rows, (slot, gone), 1)
        vec.store(rows, (slot, kept), _combine(rule, matrix.terms, merge, ours, theirs))
        put(rows, (slot, gone), np.nan)
    put(matrix.stamps, slot, done)


@inlined
def _combine(rule: Rule, terms: Floats, merge: int, kept: Any, gone: Any) -> Any:
    if rule.farthest:
        return vec.maximum(kept, gone)
    rest = vec.fma(gone, item(terms, (merge, 1)), item(terms, (merge, 2)))
    return vec.fma(kept, item(terms, (merge, 0)), rest)


@inlined
def _merge(state: _State, matrix: _Matrix, kept: int, gone: int, height: float, done: int) -> None:
    """Both rows are up to date."""
    rule, weights, rows = state.rule, state.weights, matrix.rows
    ours = share_in_union(rule, item(weights, kept), item(weights, gone))
    theirs = share_in_union(rule, item(weights, gone), item(weights, kept))
    put(matrix.pairs, (done, 0), kept)
    put(matrix.pairs, (done, 1), gone)
    put(matrix.terms, (done, 0), ours * (1.0 - rule.beta))
    put(matrix.terms, (done, 1), theirs * (1.0 - rule.beta))
    put(matrix.terms, (done, 2), height * (-ours * theirs if rule.of_centres else rule.beta))

    slot, spare = item(matrix.slots, kept), item(matrix.slots, gone)
    for at in range(0, matrix.blank.shape[0], STEP):
        pair = vec.load(rows, (slot, at), STEP), vec.load(rows, (spare, at), STEP)
        vec.store(rows, (slot, at), _combine(rule, matrix.terms, done, pair[0], pair[1]))
    put(rows, (slot, kept), np.nan)
    put(rows, (slot, gone), np.nan)
    put(matrix.blank, gone, np.nan)
    put(matrix.stamps, slot, done + 1)
    put(matrix.owners, spare, _NO_SLOT)

    put(weights, kept, item(weights, kept) + item(weights, gone))
    put(state.sizes, kept, item(state.sizes, kept) + item(state.sizes, gone))
    if rows.shape[0] < matrix.slots.shape[0]:
        chain_together(state.members, kept, gone, ours, theirs)
