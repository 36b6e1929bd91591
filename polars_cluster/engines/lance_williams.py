"""Merging the closest clusters by Lance and Williams' update (1967), on a matrix of distances.

A merge writes one row of the matrix and no column: a row catches up with the merges that it has
missed only when it is next read. Time is O(n^2).
"""

from typing import Any, NamedTuple

import numpy as np

from polars_cluster.engines.closest_pair import (
    STEP,
    Queue,
    cheapest,
    first_near,
    note_merge,
    note_search,
)
from polars_cluster.engines.members import Rule, share_in_union
from polars_cluster.engines.merges import Links, add_link
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Codes, Floats, Indices, aligned_empty, round_up
from polars_cluster.runtime.compilation import inlined, kernel
from polars_cluster.runtime.scalars import item, larger, put, smaller

NO_SLOT = -1
_LEAST_SLOTS = 16
# The entries that one call of the merging kernel reads, roughly.
_WORK_PER_CALL = 10**8


class Matrix(NamedTuple):
    """An entry is NaN where the other cluster is the row's own, or is gone."""

    rows: Floats  # (slots, m rounded up to STEP)
    blank: Floats  # one such row, with 0 for every cluster that is left
    slots: Indices  # (m,), each cluster's, or NO_SLOT
    owners: Indices  # (slots,), or NO_SLOT
    stamps: Indices  # (slots,), the merges that each row has seen
    pairs: Codes  # (m - 1, 2), the clusters kept and gone in each merge
    terms: Floats  # (m - 1, 3), their factors and the constant; for Ward, weights and height
    weights: Floats  # as long as a row


def empty_matrix(weights: Floats, budget: float = np.inf) -> Matrix:
    """For clusters of these weights, with as many slots as fit in `budget` bytes."""
    count, width = len(weights), round_up(len(weights), STEP)
    held = int(min(max(budget / (8 * width), _LEAST_SLOTS), count))
    return Matrix(
        # An odd number of cache lines, so that a column does not fall into a few cache sets.
        aligned_empty((held, width + 8), np.float64),
        np.append(np.zeros(count), np.full(width - count, np.nan)),
        np.full(count, NO_SLOT),
        np.full(held, NO_SLOT),
        np.zeros(held, np.int64),
        np.empty((count - 1, 2), np.int32),
        np.empty((count - 1, 3)),
        np.append(weights, np.ones(width - count)),
    )


@inlined
def least_in_row(rows: Floats, slot: int, width: int) -> tuple[int, float]:
    """The first of the row's least entries."""
    lows = vec.splat(np.inf, STEP)
    for at in range(0, width, STEP):
        lows = vec.minimum(vec.load(rows, (slot, at), STEP), lows)
    return first_near(rows, slot, width, vec.least(lows))


@inlined
def finish_row(rule: Rule, matrix: Matrix, one: int, count: int) -> tuple[int, float]:
    """Of a whole matrix, once the row holds its distances to all. Gives the nearest."""
    rows, width = matrix.rows, matrix.blank.shape[0]
    for other in range(count, width):
        put(rows, (one, other), np.nan)
    put(rows, (one, one), np.nan)
    for at in range(0, width if rule.ward else 0, STEP):
        theirs, ours = vec.load(matrix.weights, at, STEP), item(matrix.weights, one)
        # By the lighter of the two, so that both rows get the same and nothing overflows.
        factors = vec.minimum(theirs, ours) * (vec.maximum(theirs, ours) / (theirs + ours) * 2.0)
        vec.store(rows, (one, at), vec.load(rows, (one, at), STEP) * factors)
    return least_in_row(rows, one, width)


@kernel
def merge_closest(
    rule: Rule, firsts: Indices, matrix: Matrix, queue: Queue, links: Links, done: int
) -> int:
    """Merge for a while, or until a row is not held. Gives the count of merges."""
    width = matrix.blank.shape[0]
    for _ in range(1 + _WORK_PER_CALL // width):
        one, other, closest = cheapest(queue)
        slots = item(matrix.slots, one), item(matrix.slots, other if closest else one)
        if done == links.heights.shape[0] or smaller(slots[0], slots[1]) == NO_SLOT:
            break
        for slot in slots:
            _catch_up(rule, matrix, slot, done)
        if closest:
            height = item(queue.costs, one)
            one, other = smaller(one, other), larger(one, other)
            add_link(links, done, item(firsts, one), item(firsts, other), height)
            _merge(rule, matrix, one, other, height, done)
            done += 1
            note_merge(queue, one, other, done)
        if done < links.heights.shape[0]:
            partner, cost = least_in_row(matrix.rows, item(matrix.slots, one), width)
            note_search(queue, one, partner, cost, done)
    return done


@inlined
def _catch_up(rule: Rule, matrix: Matrix, slot: int, done: int) -> None:
    """Apply to a row the merges that it has missed."""
    rows, weight = matrix.rows, vec.load(matrix.weights, item(matrix.owners, slot), 1)
    for merge in range(item(matrix.stamps, slot), done):
        kept, gone = item(matrix.pairs, (merge, 0)), item(matrix.pairs, (merge, 1))
        ours, theirs = vec.load(rows, (slot, kept), 1), vec.load(rows, (slot, gone), 1)
        vec.store(rows, (slot, kept), _combine(rule, matrix.terms, merge, ours, theirs, weight))
        put(rows, (slot, gone), np.nan)
    put(matrix.stamps, slot, done)


@inlined
def _combine(rule: Rule, terms: Floats, merge: int, kept: Any, gone: Any, weight: Any) -> Any:
    """From a third cluster, of this weight, to the union."""
    if rule.ward:
        ours, theirs = item(terms, (merge, 0)), item(terms, (merge, 1))
        share = 1.0 / (weight + (ours + theirs))
        rest = (gone - item(terms, (merge, 2))) * (weight * share) + gone * (theirs * share)
        return vec.fma(kept, (weight + ours) * share, rest)
    if rule.farthest or rule.nearest:
        return vec.maximum(kept, gone) if rule.farthest else vec.minimum(kept, gone)
    rest = vec.fma(gone, item(terms, (merge, 1)), item(terms, (merge, 2)))
    return vec.fma(kept, item(terms, (merge, 0)), rest)


@inlined
def _merge(rule: Rule, matrix: Matrix, kept: int, gone: int, height: float, done: int) -> None:
    """Both rows are up to date."""
    weights, rows = matrix.weights, matrix.rows
    ours = share_in_union(rule, item(weights, kept), item(weights, gone))
    theirs = share_in_union(rule, item(weights, gone), item(weights, kept))
    put(matrix.pairs, (done, 0), kept)
    put(matrix.pairs, (done, 1), gone)
    constant = height * (-ours * theirs if rule.of_centres else rule.beta)
    put(matrix.terms, (done, 0), item(weights, kept) if rule.ward else ours * (1.0 - rule.beta))
    put(matrix.terms, (done, 1), item(weights, gone) if rule.ward else theirs * (1.0 - rule.beta))
    put(matrix.terms, (done, 2), height if rule.ward else constant)

    slot, spare = item(matrix.slots, kept), item(matrix.slots, gone)
    for at in range(0, matrix.blank.shape[0], STEP):
        pair = vec.load(rows, (slot, at), STEP), vec.load(rows, (spare, at), STEP)
        thirds = vec.load(weights, at, STEP)
        vec.store(rows, (slot, at), _combine(rule, matrix.terms, done, pair[0], pair[1], thirds))
    put(rows, (slot, kept), np.nan)
    put(rows, (slot, gone), np.nan)
    put(matrix.blank, gone, np.nan)
    put(matrix.stamps, slot, done + 1)
    put(matrix.owners, spare, NO_SLOT)
    put(weights, kept, item(weights, kept) + item(weights, gone))
