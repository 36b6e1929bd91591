"""Exact Ward linkage (1963) in linear memory, by merging reciprocal nearest neighbours.

A merged cluster is never nearer to a third than the nearer of its parts was. So all mutual
pairs can merge in one round, and only clusters whose neighbour merged need a new search
(Bruynooghe, 1977). Where rounds find few pairs, a nearest-neighbour chain takes over, which
needs O(1) searches per merge. Time is O(n log n) in few dimensions and O(n^2 D) at worst.
Ties go by the clusters' numbers, which follow from the order of the rows given.
"""

import math
from typing import NamedTuple

import numpy as np

from polars_cluster.distances.kd_tree import (
    KdTree,
    build_tree,
    drop_points,
    fit_tree,
    follow_move,
    hide_point,
)
from polars_cluster.distances.nearest_point import NOWHERE, Nearest, find_nearest, search_packets
from polars_cluster.distances.packets import Packet, empty_packet
from polars_cluster.distances.points import blend_points, points_of, require_points_memory
from polars_cluster.distances.table import Table
from polars_cluster.distances.ties import clearly_below
from polars_cluster.distances.tiles import viewpoint_of
from polars_cluster.distances.walk import Candidates, leaf_size_for, packet_cost
from polars_cluster.engines.merges import Merges
from polars_cluster.runtime.arrays import Bytes, Codes, Floats, Indices
from polars_cluster.runtime.compilation import inlined, kernel
from polars_cluster.runtime.progress import Progress
from polars_cluster.runtime.scalars import as_index, item, put

# Up to this many clusters, even rounds of one pair each are quick.
_FEW = 256


class _Steps(NamedTuple):
    """To a cluster, at a cost: what their merge would add to the sum of squares."""

    places: Codes
    costs: Floats


class _Clusters(NamedTuple):
    candidates: Candidates  # centroids; a name is a node, a slack is 1 / weight
    weights: Floats  # 0 once merged into another
    nearest: _Steps  # NOWHERE where not known


def ward(table: Table, progress: Progress) -> Merges:
    """Merge the rows, which should be distinct, into one cluster."""
    n = len(table)
    require_points_memory(table, "Ward linkage", "pass `summarize`, or use `kmeans`.", 200)
    weights = table.row_weights().copy()
    clusters = _Clusters(
        Candidates(points_of(table), 1 / weights, np.arange(n)),
        weights,
        _Steps(np.full(n, NOWHERE, np.int32), np.empty(n)),
    )
    merges = Merges(np.empty((n - 1, 2), np.int64), np.empty(n - 1))
    zoom, stalled = viewpoint_of(table).zoom, False
    progress.stage("Ward linkage", n - 1)
    while len(clusters.weights) > 1:
        points = clusters.candidates.points
        tree, order = build_tree(points, leaf_size_for(points.dense.shape[1]), zoom)
        clusters = _take(clusters, order)
        # Merged centroids drift out of their cells, and in the end a fresh tree pays.
        while len(clusters.weights) > max(len(order) // 4, 1):
            fit_tree(tree, clusters.candidates.points, clusters.candidates.slacks)
            if stalled:
                _run_chain(tree, clusters, merges, progress)
            stalled = not stalled and _run_round(tree, clusters, merges, progress)
            kept = clusters.weights > 0
            drop_points(tree, np.append(0, np.cumsum(kept)))
            clusters = _take(clusters, np.flatnonzero(kept).astype(np.int32))
    return merges.by_height()


def _run_round(tree: KdTree, clusters: _Clusters, merges: Merges, progress: Progress) -> bool:
    """Merge every mutual pair. Says whether they were too few for rounds to pay."""
    candidates, weights, nearest = clusters
    stale = np.flatnonzero(nearest.places == NOWHERE).astype(np.int32)
    found, places = find_nearest(tree, candidates, stale, progress), nearest.places
    places[stale], nearest.costs[stale] = found.places[:, 0], found.costs[:, 0]
    here = np.arange(len(places), dtype=np.int32)
    ones = np.flatnonzero(
        (places.take(places) == here) & (candidates.names < candidates.names.take(places))
    )
    # New nodes are numbered by their parts' names, so that the tree's layout cannot sway a tie.
    numbers = np.empty(len(ones), np.int64)
    numbers[np.argsort(candidates.names[ones])] = np.arange(len(ones))
    _merge_pairs(clusters, merges, len(merges.heights) + 1 - len(weights), ones, numbers)
    progress.advance(len(ones))
    if not len(ones):
        # Old neighbours that tie with new clusters can point in a circle.
        places.fill(NOWHERE)
        return len(stale) == len(weights)
    return len(weights) > _FEW and len(ones) < max(len(stale) / 40, len(weights) / 200)


def _run_chain(tree: KdTree, clusters: _Clusters, merges: Merges, progress: Progress) -> None:
    """Merge an eighth of the clusters, one pair at a time."""
    room = len(clusters.weights)
    done = len(merges.heights) + 1 - room
    chain = _Steps(np.empty(room, np.int32), np.empty(room))
    found = Nearest(np.empty((1, 1), np.int32), np.empty((1, 1)))
    chained = np.zeros(room, np.uint8)
    packet, goal, length = (
        empty_packet(tree, clusters.candidates.points.tails),
        done + max(room // 8, 1),
        0,
    )
    searches = 1 + int(2e8 / packet_cost(clusters.candidates))
    while done < goal:
        before = done
        done, length = _follow_chain(
            tree, clusters, merges, packet, found, chain, chained, length, done, goal, searches
        )
        progress.advance(done - before)
    clusters.nearest.places.fill(NOWHERE)


def _take(clusters: _Clusters, places: Codes) -> _Clusters:
    """The clusters at these places. A neighbour that is not among them becomes stale."""
    candidates, weights, nearest = clusters
    moved_to = np.full(len(weights) + 1, NOWHERE, np.int32)
    moved_to[places] = np.arange(len(places), dtype=np.int32)
    return _Clusters(
        Candidates(
            candidates.points.take(places),
            candidates.slacks.take(places),
            candidates.names.take(places),
        ),
        weights.take(places),
        _Steps(moved_to.take(nearest.places.take(places)), nearest.costs.take(places)),
    )


@inlined
def _merge(
    clusters: _Clusters, merges: Merges, done: int, one: int, other: int, cost: float
) -> int:
    """Record a merge, and put the result in the place of the heavier part, which it gives."""
    candidates, weights, _ = clusters
    points, slacks, names = candidates.points, candidates.slacks, candidates.names
    if item(weights, other) > item(weights, one):
        one, other = other, one
    put(merges.children, (done, 0), item(names, one))
    put(merges.children, (done, 1), item(names, other))
    put(merges.heights, done, math.sqrt(2.0 * cost))

    weight = item(weights, one) + item(weights, other)
    blend_points(points, one, other, item(weights, other) / weight)
    put(names, one, merges.heights.shape[0] + 1 + done)
    put(weights, one, weight)
    put(slacks, one, 1.0 / weight)
    put(weights, other, 0.0)
    put(points.dense, (other, 0), np.inf)
    return one


@kernel
def _merge_pairs(
    clusters: _Clusters, merges: Merges, done: int, ones: Indices, numbers: Indices
) -> None:
    """Merge `ones` with their neighbours. Those and whoever pointed at them become stale."""
    places, costs = clusters.nearest
    names, newest = clusters.candidates.names, merges.heights.shape[0] + done
    for pair in range(ones.shape[0]):
        one = item(ones, pair)
        other = as_index(item(places, one))
        _merge(clusters, merges, done + item(numbers, pair), one, other, item(costs, one))
    for one in range(places.shape[0]):
        other = item(places, one)
        changed = (item(names, other) > newest) | (item(names, one) > newest)
        put(places, one, NOWHERE if changed else other)


@kernel
def _follow_chain(
    tree: KdTree,
    clusters: _Clusters,
    merges: Merges,
    packet: Packet,
    found: Nearest,
    chain: _Steps,
    chained: Bytes,
    length: int,
    done: int,
    goal: int,
    searches: int,
) -> tuple[int, int]:
    """Step from neighbour to ever nearer neighbour, merging where no nearer one is left.

    The chain holds each cluster with its cost to the one before. Gives `done` and `length`.
    """
    candidates, weights, start = clusters.candidates, clusters.weights, 0
    while searches and done < goal:
        searches -= 1
        if not length:
            while not item(weights, start):
                start += 1
            put(chained, start, 1)
            put(chain.places, 0, start)
            put(chain.costs, 0, np.inf)
            length = 1
        last, link = as_index(item(chain.places, length - 1)), item(chain.costs, length - 1)
        put(found.costs, (0, 0), link)
        search_packets(tree, candidates, chain.places[length - 1 : length], found, packet)
        ahead, cost = item(found.places, (0, 0)), item(found.costs, (0, 0))
        # Only rounding can make a cluster farther back in the chain look nearer.
        if clearly_below(cost, link) and not item(chained, ahead):
            put(chained, ahead, 1)
            put(chain.places, length, ahead)
            put(chain.costs, length, cost)
            length += 1
        else:
            other = as_index(item(chain.places, length - 2))
            merged = _merge(clusters, merges, done, last, other, link)
            put(chained, merged, 0)
            follow_move(tree, candidates.points, candidates.slacks, merged)
            hide_point(tree, last + other - merged)
            done, length = done + 1, length - 2
    return done, length
