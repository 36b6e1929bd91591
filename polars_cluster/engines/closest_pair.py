"""A queue that finds the closest two clusters from lazily kept nearest neighbours.

After Müllner (2011). A cluster's cost is that of its nearest neighbour when it last searched. A
new cluster searches at once, so the least cost never exceeds that of the closest pair, and equals
it if the neighbour has not changed since. Of tied clusters, the first comes up.
"""

from typing import NamedTuple

import numpy as np

from polars_cluster.distances.ties import TIE, clearly_below
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Floats, Indices
from polars_cluster.runtime.compilation import brief_kernel, inlined
from polars_cluster.runtime.scalars import item, lowest_bit, put, smaller

_NEVER = 2**62
# Rows of costs are scanned this many at a time, and padded to a multiple.
STEP = 32


class Queue(NamedTuple):
    partners: Indices  # (m,)
    costs: Floats  # (m + 1,), infinite once merged away; the last pads the tournament
    winners: Indices  # a binary tree in an array: each entry is the cheaper of its two children
    searched: Indices  # (m,), the count of merges at each cluster's last search
    changed: Indices  # (m,), and after its last merge


def empty_queue(count: int) -> Queue:
    """Room for up to so many clusters, for `opened`."""
    partners, searched, changed = np.empty((3, count), np.int64)
    return Queue(partners, np.empty(count + 1), np.empty(4 * count, np.int64), searched, changed)


def open_queue(room: Queue) -> Queue:
    """Once all its partners and costs have been written."""
    return room._replace(winners=room.winners[: _open(room)])


@inlined
def opened(room: Queue, count: int) -> Queue:
    """The queue of the first `count` clusters, whose partners and costs have been written."""
    leaves = 1
    while leaves < count:
        leaves *= 2
    queue = Queue(
        room.partners[:count],
        room.costs[: count + 1],
        room.winners[: 2 * leaves],
        room.searched[:count],
        room.changed[:count],
    )
    for one in range(count):
        put(queue.costs, one, smaller(item(queue.costs, one), 1e308))
        put(queue.searched, one, 0)
        put(queue.changed, one, 0)
    put(queue.costs, count, np.inf)
    for leaf in range(leaves):
        put(queue.winners, leaves + leaf, smaller(leaf, count))
    for match in range(leaves - 1, 0, -1):
        _play(queue, match)
    return queue


@inlined
def cheapest(queue: Queue) -> tuple[int, int, bool]:
    """The cluster with the least cost, its partner, and whether they are the closest pair."""
    one = item(queue.winners, 1)
    other = item(queue.partners, one)
    return one, other, item(queue.changed, other) <= item(queue.searched, one)


@inlined
def note_merge(queue: Queue, kept: int, gone: int, done: int) -> None:
    """`done` counts this merge too. The kept cluster must search next."""
    put(queue.changed, kept, done)
    put(queue.changed, gone, _NEVER)
    _set_cost(queue, gone, np.inf)


@inlined
def note_search(queue: Queue, one: int, partner: int, cost: float, done: int) -> None:
    put(queue.partners, one, partner)
    put(queue.searched, one, done)
    _set_cost(queue, one, smaller(cost, 1e308))


@inlined
def first_near(costs: Floats, row: int, width: int, least: float) -> tuple[int, float]:
    """The first entry of a row that ties with its least, and that entry."""
    at, limit = 0, least * (1.0 + TIE)
    while at < width - STEP and not vec.mask_bits(vec.load(costs, (row, at), STEP) <= limit):
        at += STEP
    at += lowest_bit(vec.mask_bits(vec.load(costs, (row, at), STEP) <= limit))
    return at, item(costs, (row, at))


@inlined
def _set_cost(queue: Queue, one: int, cost: float) -> None:
    put(queue.costs, one, cost)
    match = (queue.winners.shape[0] // 2 + one) // 2
    while match:
        _play(queue, match)
        match //= 2


@inlined
def _play(queue: Queue, match: int) -> None:
    left, right = item(queue.winners, 2 * match), item(queue.winners, 2 * match + 1)
    upset = clearly_below(item(queue.costs, right), item(queue.costs, left))
    put(queue.winners, match, right if upset else left)


@brief_kernel
def _open(room: Queue) -> int:
    size: int = opened(room, room.partners.shape[0]).winners.shape[0]
    return size
