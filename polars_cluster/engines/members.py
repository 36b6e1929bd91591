"""Distances between clusters, from their rows: the largest, or the sum by the rows' shares.

The first is complete linkage. The second is average linkage where a share is a part of the
cluster's weight, and weighted linkage where each merge halves it.
"""

from typing import Any, NamedTuple

import numpy as np

from polars_cluster.distances.points import END
from polars_cluster.distances.space import BLOCK, Space, Targets, measure
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Codes, Floats, Indices
from polars_cluster.runtime.compilation import inlined, kernel
from polars_cluster.runtime.scalars import add_to, as_index, item, larger, put, smaller

_STEP = 8


class Rule(NamedTuple):
    """How the distances to two clusters give the distance to their union."""

    farthest: bool = False  # the larger, and not a mean
    by_weight: bool = False  # whether that mean counts the clusters' weights
    beta: float = 0.0  # the part that the distance within the pair has in it
    of_centres: bool = False  # whether the distances are squared ones between the clusters' centres
    nearest: bool = False  # the smaller, and not a mean
    ward: bool = False  # whether they are twice what a merge would add to the sum of squares


class Members(NamedTuple):
    """Rows in order of their first cluster. Later clusters are chains of those."""

    words: Floats
    targets: Targets
    labels: Codes  # (n,), each row's present cluster
    shares: Floats  # (n,)
    starts: Indices  # (m + 1,), of the first clusters
    nexts: Indices  # (m,), the next in a chain, or END


def members_of(space: Space, labels: Codes, shares: Floats) -> tuple[Members, Indices]:
    """`labels` number the clusters from 0. Also gives the row at each place."""
    order = np.argsort(labels, kind="stable")
    space, starts = space.take(order), np.append(0, np.bincount(labels).cumsum())
    nexts = np.full(len(starts) - 1, END)
    return Members(space.words, space.targets, labels[order], shares[order], starts, nexts), order


@inlined
def share_in_union(rule: Rule, weight: Any, other_weight: Any) -> Any:
    """Python can call this too, with arrays."""
    return weight / (weight + other_weight) if rule.by_weight else 0.5


@inlined
def _against_block(
    members: Members,
    farthest: bool,
    cluster: int,
    start: int,
    stop: int,
    scratch: Floats,
    out: Floats,
) -> None:
    """Overwrite `out` with the distances from a cluster to up to BLOCK rows."""
    fresh = True
    while cluster != END:
        for row in range(item(members.starts, cluster), item(members.starts, cluster + 1)):
            source = measure(members.targets, members.words, row, start, stop, scratch)
            share = item(members.shares, row)
            for at in range(0, stop - start, _STEP):
                lanes = vec.load(scratch, source + at, _STEP)
                held = vec.splat(0.0, _STEP) if fresh else vec.load(out, at, _STEP)
                vec.store(
                    out, at, vec.maximum(lanes, held) if farthest else vec.fma(lanes, share, held)
                )
            fresh = False
        cluster = item(members.nexts, cluster)


@kernel
def add_distances(
    members: Members,
    farthest: bool,
    cluster: int,
    start: int,
    stop: int,
    scratch: Floats,
    out: Floats,
) -> None:
    """Count rows `start` to `stop` into `out`, which holds the distances to their clusters.

    `scratch` is from `scratch_for(2 * BLOCK)`.
    """
    block, rest = scratch[:BLOCK], scratch[BLOCK:]
    for first in range(start, stop, BLOCK):
        last = smaller(first + BLOCK, stop)
        _against_block(members, farthest, cluster, first, last, rest, block)
        for row in range(first, last):
            label, distance = item(members.labels, row), item(block, row - first)
            if farthest:
                put(out, label, larger(distance, item(out, label)))
            else:
                add_to(out, label, distance * item(members.shares, row))


@inlined
def chain_together(members: Members, kept: int, gone: int, ours: float, theirs: float) -> None:
    """Hand the rows of `gone` to `kept`. The two have these shares of their union."""
    last = kept
    for first, factor in ((kept, ours), (gone, theirs)):
        cluster = first
        if first == gone:
            put(members.nexts, last, gone)
        while cluster != END:
            for row in range(item(members.starts, cluster), item(members.starts, cluster + 1)):
                put(members.labels, row, kept)
                put(members.shares, row, item(members.shares, row) * factor)
            last, cluster = cluster, as_index(item(members.nexts, cluster))
