"""Ward linkage for short tables, in one compiled call: the closest pair, from a scan of all means.

A search takes O(n p) time, and a merge usually needs about three.
"""

import math

import numpy as np

from polars_cluster.distances.table import Table
from polars_cluster.distances.transforms import spell_out, used_levels
from polars_cluster.engines.closest_pair import (
    STEP,
    Queue,
    cheapest,
    first_near,
    note_merge,
    note_search,
    queue_of,
)
from polars_cluster.engines.merges import Links, Merges, add_link, empty_links
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Floats, round_up
from polars_cluster.runtime.compilation import inlined, kernel
from polars_cluster.runtime.scalars import item, larger, put, smaller

# Past this many pairs times axes, a k-d tree repays the cost of setting it up.
MOST_WORK = 1e7
# Ties among many levels would make the queue repeat its searches.
_MOST_LEVELS = 64


def is_short(table: Table) -> bool:
    pairs = len(table) ** 2
    if pairs * (table.width + 4) > MOST_WORK:
        return False
    levels = int(used_levels(table).sum())
    return levels <= _MOST_LEVELS and pairs * (table.width + levels + 4) <= MOST_WORK


def short_ward(table: Table) -> Merges:
    """Merge the rows, which should be distinct, into one cluster."""
    n, rows = len(table), spell_out(table, used_levels(table))
    # A row per axis; then each cluster's weight, its inverse (NaN once gone), and scratch space.
    means = np.full((rows.shape[1] + 3, round_up(n, STEP)), np.nan)
    weights = table.row_weights()
    means[:-3, :n], means[-3, :n], means[-2, :n] = rows.T, weights, 1 / weights
    queue, links = queue_of(np.arange(n), np.zeros(n)), empty_links(n)
    _merge_all(means, queue, links)
    return links.merges().by_height()


@kernel
def _merge_all(means: Floats, queue: Queue, links: Links) -> None:
    width, count, done, step = means.shape[0] - 3, queue.partners.shape[0], 0, 0
    while done < count - 1:
        one, other, closest = cheapest(queue)
        if step < count:
            # Every cluster searches once before the first merge.
            one, step = step, step + 1
        elif closest:
            height = math.sqrt(2 * item(queue.costs, one))
            one, other = smaller(one, other), larger(one, other)
            add_link(links, done, one, other, height)
            weight = item(means, (width, one)) + item(means, (width, other))
            share = item(means, (width, other)) / weight
            for axis in range(width):
                ours = item(means, (axis, one))
                put(means, (axis, one), ours + (item(means, (axis, other)) - ours) * share)
            put(means, (width, one), weight)
            put(means, (width + 1, one), 1 / weight)
            put(means, (width + 1, other), np.nan)
            done += 1
            note_merge(queue, one, other, done)
        if done < count - 1:
            partner, cost = _cheapest_partner(means, one)
            note_search(queue, one, partner, cost, done)


@inlined
def _cheapest_partner(means: Floats, one: int) -> tuple[int, float]:
    """The first of the cheapest."""
    width, lows = means.shape[0] - 3, vec.splat(np.inf, STEP)
    slack = item(means, (width + 1, one))
    put(means, (width + 1, one), np.nan)
    for at in range(0, means.shape[1], STEP):
        squares = vec.splat(0.0, STEP)
        for axis in range(width):
            gap = vec.load(means, (axis, at), STEP) - item(means, (axis, one))
            squares = vec.fma(gap, gap, squares)
        costs = squares / (vec.load(means, (width + 1, at), STEP) + slack)
        vec.store(means, (width + 2, at), costs)
        lows = vec.minimum(costs, lows)
    put(means, (width + 1, one), slack)
    return first_near(means, width + 2, means.shape[1], vec.least(lows))
