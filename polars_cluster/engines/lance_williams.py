"""Merging the closest clusters by Lance and Williams' update (1967), on a matrix of distances.

A merge writes one row of the matrix and no column: a row catches up with the merges that it has
missed only when it is next read. Where the matrix is over the budget, only some rows are held,
and the others are measured from the clusters' members when needed. Time is O(n^2).
"""

from typing import Any, NamedTuple

import numpy as np

from polars_cluster.distances.pairs import BATCH
from polars_cluster.distances.space import BLOCK, Space, scratch_for
from polars_cluster.distances.ties import TIE
from polars_cluster.engines.closest_pair import Queue, cheapest, note_merge, note_search, queue_of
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
from polars_cluster.runtime.scalars import as_index, item, larger, lowest_bit, put, smaller
from polars_cluster.runtime.threads import run_ranges

_STEP = 32
_NO_SLOT = -1
# The slots that are looked at for the one to give up.
_EVICTION_WINDOW = 8
# Rough nanoseconds in one call of the merging kernel.
_WORK_PER_CALL = 1e8


class _Matrix(NamedTuple):
    """An entry is NaN where the other cluster is the row's own, or is gone."""

    rows: Floats  # (slots, m rounded up to _STEP)
    blank: Floats  # one such row, with 0 for every cluster that is left
    slots: Indices  # (m,), each cluster's, or _NO_SLOT
    owners: Indices  # (slots,), or _NO_SLOT
    stamps: Indices  # (slots,), the merges that each row has seen
    free: Indices  # a stack of slots; its first entry is its height, its second the next to evict
    pairs: Codes  # (m - 1, 2), the clusters kept and gone in each merge
    terms: Floats  # (m - 1, 3), their factors and the constant


class _State(NamedTuple):
    members: Members
    rule: Rule
    weights: Floats  # (m,)
    sizes: Indices  # (m,), the rows in each cluster
    firsts: Indices  # (m,), one of them
    scratch: Floats


def merge_by_matrix(
    space: Space, rule: Rule, clusters: Clusters, budget: float, links: Links, progress: Progress
) -> None:
    """Write the last of `links`, in `budget` bytes. Only a rule without `beta` can do with less
    than the whole matrix."""
    count = len(clusters.rows)
    if count == 1:
        return
    # The largest clusters are the dearest to measure, so they come first and get the slots.
    sizes = np.bincount(clusters.labels)
    order = np.argsort(-sizes, kind="stable")
    labels = np.argsort(order).astype(np.int32)[clusters.labels]
    members = members_of(space, labels, clusters.shares)[0]
    known = clusters.weights[order], sizes[order], clusters.rows[order]
    state = _State(members, rule, *known, scratch_for(2 * BLOCK))
    matrix = _empty_matrix(count, budget)
    queue = queue_of(*_fill(state, matrix, space.pair_cost, progress))

    ours = Links(links.rows[1 - count :], links.heights[1 - count :])
    progress.stage("merging", count - 1)
    done = 0
    while done < count - 1:
        before, done = done, _merge_closest(state, matrix, queue, ours, done, space.pair_cost)
        progress.advance(done - before)


def _empty_matrix(count: int, budget: float) -> _Matrix:
    width = round_up(count, _STEP)
    held = int(min(max(budget / (8 * width), 2 * _EVICTION_WINDOW), count))
    return _Matrix(
        # An odd number of cache lines, so that a column does not fall into a few cache sets.
        aligned_empty((held, width + 8), np.float64),
        np.append(np.zeros(count), np.full(width - count, np.nan)),
        np.append(np.arange(held), np.full(count - held, _NO_SLOT)),
        np.arange(held),
        np.zeros(held, np.int64),
        np.zeros(held + 2, np.int64),
        np.empty((count - 1, 2), np.int32),
        np.empty((count - 1, 3)),
    )


def _fill(
    state: _State, matrix: _Matrix, pair_cost: float, progress: Progress
) -> tuple[Indices, Floats]:
    """Measure every cluster. Gives the nearest other of each, and its distance."""
    count, held, members = len(matrix.slots), len(matrix.rows), state.members
    partners, costs, whole = np.empty(count, np.int64), np.empty(count), held == count

    def find_partners(start: int, rows: Floats) -> None:
        _find_partners(rows, len(matrix.blank), partners[start:], costs[start:])

    def measure_range(start: int, stop: int, worker: int) -> None:
        # Pieces are of rows, not of clusters, whose sizes fall.
        first, last = members.starts.searchsorted([start, stop])
        scratch, spare = scratch_for(2 * BLOCK), np.empty((BATCH, matrix.rows.shape[1]))
        spans = [(first, min(last, held))] if first < held else []
        spans += [(at, min(at + BATCH, last)) for at in range(max(first, held), last, BATCH)]
        for begin, end in spans:
            rows = matrix.rows[begin:end] if begin < held else spare[: end - begin]
            _measure_rows(members, state.rule.farthest, matrix, int(begin), whole, scratch, rows)
            if not whole:
                find_partners(begin, rows)
        progress.advance(stop - start)

    rows = len(members.labels)
    progress.stage("measuring clusters", rows)
    run_ranges(measure_range, rows, rows * rows * pair_cost / (1 + whole) / 2)
    if whole:
        run_ranges(
            lambda at, stop, _: find_partners(at, matrix.rows[at:stop]), count, count * count
        )
    return partners, costs


@kernel
def _measure_rows(
    members: Members,
    farthest: bool,
    matrix: _Matrix,
    start: int,
    mirror: bool,
    scratch: Floats,
    rows: Floats,
) -> None:
    """Overwrite the rows of the clusters from `start` on; to `mirror`, only up to the diagonal,
    and the same part of their columns."""
    starts, count = members.starts, matrix.slots.shape[0]
    for batch in range(start, start + rows.shape[0], BATCH):
        end = smaller(batch + BATCH, start + rows.shape[0])
        for one in range(batch, end):
            for other in range(one if mirror else count):
                put(rows, (one - start, other), 0.0)
        for block in range(0, item(starts, end if mirror else count), BLOCK):
            for one in range(batch, end):
                stop = smaller(block + BLOCK, item(starts, one if mirror else count))
                add_distances(members, farthest, one, block, stop, scratch, rows[one - start])
        for one in range(batch, end):
            put(rows, (one - start, one), np.nan)
            for other in range(count, matrix.blank.shape[0]):
                put(rows, (one - start, other), np.nan)
        for other in range(end if mirror else 0):
            for one in range(larger(batch, other + 1), end):
                put(matrix.rows, (other, one), item(rows, (one - start, other)))


@kernel
def _find_partners(rows: Floats, width: int, partners: Indices, costs: Floats) -> None:
    for at in range(rows.shape[0]):
        partners[at], costs[at] = _nearest(rows, at, width)


@inlined
def _nearest(rows: Floats, slot: int, width: int) -> tuple[int, float]:
    """The first of the row's least entries."""
    lows = vec.splat(np.inf, _STEP)
    for at in range(0, width, _STEP):
        lows = vec.minimum(vec.load(rows, (slot, at), _STEP), lows)
    least, at = vec.least(lows), 0
    while at < width - _STEP and not vec.mask_bits(
        vec.load(rows, (slot, at), _STEP) <= least * (1.0 + TIE)
    ):
        at += _STEP
    at += lowest_bit(vec.mask_bits(vec.load(rows, (slot, at), _STEP) <= least * (1.0 + TIE)))
    return at, item(rows, (slot, at))


@kernel
def _merge_closest(
    state: _State, matrix: _Matrix, queue: Queue, links: Links, done: int, pair_cost: float
) -> int:
    """Merge for a while. Gives the count of merges."""
    width, work = matrix.blank.shape[0], 0.0
    while done < links.heights.shape[0] and work < _WORK_PER_CALL:
        one, other, closest = cheapest(queue)
        for cluster in (one, other if closest else one):
            measured = _update_row(state, matrix, cluster, one, done)
            work += width + measured * (item(state.sizes, cluster) * pair_cost + 1)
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
def _update_row(state: _State, matrix: _Matrix, cluster: int, busy: int, done: int) -> int:
    """Bring a cluster's row up to date, sparing that of `busy`. Gives the rows measured for it."""
    rows, slot, measured = matrix.rows, item(matrix.slots, cluster), 0
    if slot == _NO_SLOT:
        slot, measured = _claim_slot(state, matrix, cluster, busy), state.members.labels.shape[0]
        for at in range(0, matrix.blank.shape[0], _STEP):
            vec.store(rows, (slot, at), vec.load(matrix.blank, at, _STEP))
        start = as_index(0)
        add_distances(
            state.members, state.rule.farthest, cluster, start, measured, state.scratch, rows[slot]
        )
        put(rows, (slot, cluster), np.nan)
    else:
        for merge in range(item(matrix.stamps, slot), done):
            kept, gone = item(matrix.pairs, (merge, 0)), item(matrix.pairs, (merge, 1))
            ours, theirs = (
                vec.splat(item(rows, (slot, kept)), 1),
                vec.splat(item(rows, (slot, gone)), 1),
            )
            vec.store(rows, (slot, kept), _combine(state.rule, matrix.terms, merge, ours, theirs))
            put(rows, (slot, gone), np.nan)
    put(matrix.stamps, slot, done)
    return measured


@inlined
def _combine(rule: Rule, terms: Floats, merge: int, kept: Any, gone: Any) -> Any:
    if rule.farthest:
        return vec.maximum(kept, gone)
    rest = vec.fma(gone, item(terms, (merge, 1)), item(terms, (merge, 2)))
    return vec.fma(kept, item(terms, (merge, 0)), rest)


@inlined
def _claim_slot(state: _State, matrix: _Matrix, cluster: int, busy: int) -> int:
    """A free slot, or else that of a small cluster."""
    free, owners = matrix.free, matrix.owners
    height = item(free, 0)
    if height:
        put(free, 0, height - 1)
        slot: int = item(free, height + 1)
    else:
        slot, least = _NO_SLOT, 2**62
        for _ in range(_EVICTION_WINDOW):
            put(free, 1, (item(free, 1) or owners.shape[0]) - 1)
            owner = item(owners, item(free, 1))
            if owner != busy and item(state.sizes, owner) < least:
                slot, least = item(free, 1), item(state.sizes, owner)
        put(matrix.slots, item(owners, slot), _NO_SLOT)
    put(owners, slot, cluster)
    put(matrix.slots, cluster, slot)
    return slot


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
    put(matrix.terms, (done, 2), height * rule.beta)

    slot, spare = item(matrix.slots, kept), item(matrix.slots, gone)
    for at in range(0, matrix.blank.shape[0], _STEP):
        pair = vec.load(rows, (slot, at), _STEP), vec.load(rows, (spare, at), _STEP)
        vec.store(rows, (slot, at), _combine(rule, matrix.terms, done, pair[0], pair[1]))
    put(rows, (slot, kept), np.nan)
    put(rows, (slot, gone), np.nan)
    put(matrix.blank, gone, np.nan)
    put(matrix.stamps, slot, done + 1)
    put(matrix.free, 0, item(matrix.free, 0) + 1)
    put(matrix.free, item(matrix.free, 0) + 1, spare)

    put(weights, kept, item(weights, kept) + item(weights, gone))
    put(state.sizes, kept, item(state.sizes, kept) + item(state.sizes, gone))
    if rows.shape[0] < matrix.slots.shape[0]:
        chain_together(state.members, kept, gone, ours, theirs)
