"""Exact centroid and median linkage in linear memory.

A merged cluster can be nearer to a third than both its parts were, so merges must be made one at
a time, each of the closest pair. Searches run in a k-d tree that follows the moving centres. Time
is O(n log n) in few dimensions and about O(n^2 D) in many.
"""

import math
from typing import NamedTuple

import numpy as np

from polars_cluster.distances.kd_tree import KdTree, build_tree, fit_tree, follow_move, hide_point
from polars_cluster.distances.nearest_point import Nearest, find_nearest, search_packets
from polars_cluster.distances.packets import Packet, empty_packet
from polars_cluster.distances.points import blend_points, points_of, require_points_memory
from polars_cluster.distances.table import Table
from polars_cluster.distances.tiles import viewpoint_of
from polars_cluster.distances.walk import Candidates, leaf_size_for, packet_cost
from polars_cluster.engines.closest_pair import (
    Queue,
    cheapest,
    empty_queue,
    note_merge,
    note_search,
    open_queue,
)
from polars_cluster.engines.merges import Links, Merges, add_link, empty_links
from polars_cluster.runtime.arrays import Codes, Floats, Indices
from polars_cluster.runtime.compilation import kernel
from polars_cluster.runtime.progress import Progress
from polars_cluster.runtime.scalars import as_index, item, put


class _Clusters(NamedTuple):
    candidates: Candidates  # the centres in tree order; a name is one of the cluster's rows
    weights: Floats  # 0 once merged into another
    places: Codes  # by the queue's number, which goes by name so that the tree cannot sway a tie
    numbers: Indices  # by place


def centroid_linkage(table: Table, progress: Progress, *, median: bool) -> Merges:
    """Under `median` a new centre lies midway between the two old ones, whatever their weights."""
    count, title = len(table), f"{'median' if median else 'centroid'} linkage"
    require_points_memory(table, title, "pass `summarize`, or use `kmeans`.", 200)
    points, rows, weights = points_of(table), np.arange(count), table.row_weights()
    links, zoom = empty_links(count), viewpoint_of(table).zoom
    progress.stage(title, count - 1)
    while len(rows) > 1:
        tree, order = build_tree(points, leaf_size_for(points.dense.shape[1]), zoom)
        candidates = Candidates(points.take(order), np.full(len(rows), 0.5), rows[order])
        places = np.argsort(order).astype(np.int32)
        clusters = _Clusters(candidates, weights[order], places, order.astype(np.int64))
        _merge_most(tree, clusters, median, links, progress)
        kept = places[clusters.weights[places] > 0]
        points, rows = candidates.points.take(kept), candidates.names[kept]
        weights = clusters.weights[kept]
    return links.merges()


def _merge_most(
    tree: KdTree, clusters: _Clusters, median: bool, links: Links, progress: Progress
) -> None:
    """Merge until a fresh tree pays."""
    candidates, room = clusters.candidates, len(clusters.weights)
    fit_tree(tree, candidates.points, candidates.slacks)
    first = find_nearest(tree, candidates, np.arange(room, dtype=np.int32), progress)
    queue = empty_queue(room)
    queue.partners[:] = clusters.numbers[first.places[clusters.places, 0]]
    queue.costs[:-1] = first.costs[clusters.places, 0]
    queue, packet = open_queue(queue), empty_packet(tree, candidates.points.tails)
    done = len(links.heights) + 1 - room
    goal = done + (room // 3 if room > 1000 else room - 1)
    searches = 1 + int(5e8 / packet_cost(candidates))
    while done < goal:
        state = tree, clusters, queue, packet, first, links
        before, done = done, _merge_closest(*state, median, done, goal, searches)
        progress.advance(done - before)


@kernel
def _merge_closest(
    tree: KdTree,
    clusters: _Clusters,
    queue: Queue,
    packet: Packet,
    found: Nearest,
    links: Links,
    median: bool,
    done: int,
    goal: int,
    searches: int,
) -> int:
    """Gives the count of merges. `found` is scratch space."""
    candidates, weights, places, numbers = clusters
    points, slacks, names = candidates.points, candidates.slacks, candidates.names
    while searches and done < goal:
        searches -= 1
        one, other, closest = cheapest(queue)
        if closest:
            height = math.sqrt(item(queue.costs, one))
            if item(weights, item(places, other)) > item(weights, item(places, one)):
                one, other = other, one
            kept, gone = as_index(item(places, one)), as_index(item(places, other))
            add_link(links, done, item(names, kept), item(names, gone), height)
            done += 1
            weight = item(weights, kept) + item(weights, gone)
            blend_points(points, kept, gone, 0.5 if median else item(weights, gone) / weight)
            put(weights, kept, weight)
            put(weights, gone, 0.0)
            put(points.dense, (gone, 0), np.inf)
            hide_point(tree, gone)
            follow_move(tree, points, slacks, kept)
            note_merge(queue, one, other, done)
        if done < goal:
            put(found.costs, (0, 0), np.inf)
            search_packets(tree, candidates, places[one : one + 1], found, packet)
            partner = item(numbers, item(found.places, (0, 0)))
            note_search(queue, one, partner, item(found.costs, (0, 0)), done)
    return done
