"""Each point's exact nearest other point, where nearness is squared distance over summed slack.

With slack 1 / weight that is Ward's criterion; with equal slacks it is plain distance. A
packet of neighbouring queries, one in each vector lane, walks the tree together, so every
point that is fetched serves them all. Float32 rules points out, and float64 decides among the rest.
"""

from typing import Any, NamedTuple

import numpy as np

from polars_cluster.distances.centres import squared_numbers_gap
from polars_cluster.distances.kd_tree import (
    CHILD,
    HIGH,
    LOW,
    ORIGIN,
    START,
    STOP,
    KdTree,
    build_tree,
    fit_tree,
)
from polars_cluster.distances.points import Points, points_of, squared_tail_gap
from polars_cluster.distances.table import Table
from polars_cluster.distances.ties import clearly_below
from polars_cluster.distances.tiles import viewpoint_of
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Codes, Floats, Indices, Singles, aligned_empty
from polars_cluster.runtime.compilation import inlined, kernel
from polars_cluster.runtime.progress import Progress
from polars_cluster.runtime.scalars import as_index, count_bits, item, lowest_bit, put, smaller
from polars_cluster.runtime.threads import run_ranges
from polars_cluster.runtime.vectors import LANES

PACKET = 2 * LANES
_RATE, _BASE = range(2)
# Added wherever float32 could underflow.
_TINY = 1e-36


class Targets(NamedTuple):
    """The points in tree order. Those that follow the tree's own can only be queries."""

    points: Points  # a point whose first coordinate is infinite is passed over
    slacks: Floats  # (n,)
    names: Indices  # (n,), distinct; of equally near points, the least XOR of names wins


class Nearest(NamedTuple):
    places: Codes  # (n,)
    costs: Floats  # (n,)


class Packet(NamedTuple):
    """One thread's scratch space."""

    queries: Floats  # (D, PACKET)
    slopes: Singles  # (D, PACKET), -2 times the queries as seen from the current leaf
    # (2, PACKET): a better point's zoomed squared distance is within rate * its slack + base
    reach: Singles
    stack: Codes  # (depth + 2,), the nodes still to visit
    gaps: Singles  # (depth + 2, PACKET), the squared distances to their boxes


def leaf_size_for(width: int) -> int:
    # Boxes rule out little in many dimensions, so it pays to test fewer of them.
    return 64 if width <= 3 else 192


def empty_packet(tree: KdTree) -> Packet:
    width = tree.boxes.shape[2]
    queries = aligned_empty((width, PACKET), np.float64)
    singles = aligned_empty((width + 2 + tree.depth + 2, PACKET), np.float32)
    queries.fill(0.0)
    slopes, reach, gaps = singles[:width], singles[width : width + 2], singles[width + 2 :]
    return Packet(queries, slopes, reach, np.empty(tree.depth + 2, np.int32), gaps)


def packet_cost(targets: Targets) -> float:
    """Rough nanoseconds for a packet that can rule out nothing."""
    dense, _, tails = targets.points
    return len(dense) * (1 + 0.3 * int(dense.shape[1]) + 50 * bool(len(tails.levels)))


def find_nearest(
    tree: KdTree,
    targets: Targets,
    queries: Codes,
    nearest: Nearest,
    progress: Progress | None = None,
) -> None:
    """Overwrite `nearest` at the places in `queries`, which should ascend."""

    def search(start: int, stop: int, worker: int) -> None:
        batch = queries[start * PACKET : stop * PACKET]
        search_packets(tree, targets, batch, nearest, empty_packet(tree))
        if progress:
            progress.advance(0)

    packets = -(-len(queries) // PACKET)
    worst = packet_cost(targets)
    run_ranges(search, packets, packets * max(worst / 10, min(worst, 5000)))


def nearest_rows(table: Table, queries: Table) -> Indices:
    """For each query, the nearest row of the table; of equally near ones, the first."""
    points = points_of([table, queries])
    zoom = viewpoint_of(table).zoom
    tree, order = build_tree(points.dense[: len(table)], leaf_size_for(points.dense.shape[1]), zoom)
    # Queries go in the order of a tree of their own, so that each packet is close together.
    asked = build_tree(points.dense[len(table) :], PACKET, zoom)[1]
    stored = np.concatenate([order, len(table) + asked])
    names = np.concatenate([order, np.zeros(len(queries), np.int64)])
    points = points._replace(dense=points.dense[stored], heads=points.heads[stored])
    targets = Targets(points, np.ones(len(stored)), names)
    fit_tree(tree, points.dense, targets.slacks)
    nearest = Nearest(np.empty(len(stored), np.int32), np.empty(len(stored)))
    find_nearest(tree, targets, np.arange(len(table), len(stored), dtype=np.int32), nearest)
    found = np.empty(len(queries), np.int64)
    found[asked] = order[nearest.places[len(table) :]]
    return found


@kernel
def search_packets(
    tree: KdTree, targets: Targets, queries: Codes, nearest: Nearest, packet: Packet
) -> None:
    nodes, boxes, dense = tree.nodes, tree.boxes, targets.points.dense
    for first in range(0, queries.shape[0], PACKET):
        count = smaller(queries.shape[0] - first, PACKET)
        for lane in range(count):
            query = item(queries, first + lane)
            put(nearest.places, query, -1)
            put(nearest.costs, query, np.inf)
            put(packet.reach, (_RATE, lane), np.inf)
            put(packet.reach, (_BASE, lane), np.inf)
            for axis in range(dense.shape[1]):
                put(packet.queries, (axis, lane), item(dense, (query, axis)))

        put(packet.stack, 0, 0)
        vec.store(packet.gaps, (0, 0), vec.splat(np.float32(0.0), PACKET))
        waiting = 1
        while waiting:
            waiting -= 1
            node = as_index(item(packet.stack, waiting))
            gaps = vec.load(packet.gaps, (waiting, 0), PACKET)
            wanting = _within(gaps, packet.reach, item(tree.slacks, node)) & (1 << count) - 1
            child = item(nodes, (node, CHILD))
            if wanting and not child:
                _search_leaf(tree, targets, node, queries, first, wanting, nearest, packet)
            elif wanting:
                a = b = vec.splat(0.0, PACKET)
                for axis in range(dense.shape[1]):
                    lanes = vec.load(packet.queries, (axis, 0), PACKET)
                    inside = vec.maximum(lanes, item(boxes, (child, LOW, axis)))
                    gap = lanes - vec.minimum(inside, item(boxes, (child, HIGH, axis)))
                    a = vec.fma(gap, gap, a)
                    inside = vec.maximum(lanes, item(boxes, (child + 1, LOW, axis)))
                    gap = lanes - vec.minimum(inside, item(boxes, (child + 1, HIGH, axis)))
                    b = vec.fma(gap, gap, b)
                # The child that is nearer to most lanes goes on top.
                near = 2 * count_bits(vec.mask_bits(b < a) & wanting) > count_bits(wanting)
                put(packet.stack, waiting + 1 - near, child)
                put(packet.stack, waiting + near, child + 1)
                zoom = tree.zoom * tree.zoom
                vec.store(packet.gaps, (waiting + 1 - near, 0), vec.to_float32(a * zoom))
                vec.store(packet.gaps, (waiting + near, 0), vec.to_float32(b * zoom))
                waiting += 2


@inlined
def _search_leaf(
    tree: KdTree,
    targets: Targets,
    leaf: int,
    queries: Codes,
    first: int,
    wanting: int,
    nearest: Nearest,
    packet: Packet,
) -> None:
    offsets, slopes, width = tree.offsets, packet.slopes, packet.slopes.shape[0]
    zero = norm = vec.splat(np.float32(0.0), PACKET)
    for axis in range(width):
        offset = vec.load(packet.queries, (axis, 0), PACKET) - item(
            tree.boxes, (leaf, ORIGIN, axis)
        )
        lanes = vec.to_float32(offset * tree.zoom)
        norm = vec.fma(lanes, lanes, norm)
        vec.store(slopes, (axis, 0), lanes * -2.0)
    # The error is at most rounding * (|q| + |p|)^2, and |p| <= |q| + distance; the reach allows
    # for the distance's part. Going through a large factor makes a huge norm pass everything.
    norm = norm - (norm * 2.0**20) * (8 * 2.0**-20 * _rounding(width))

    last = item(tree.nodes, (leaf, STOP)) - 1
    for point in range(item(tree.nodes, (leaf, START)), last + 1, 4):
        second, third = smaller(point + 1, last), smaller(point + 2, last)
        fourth = smaller(point + 3, last)
        a, b = zero + item(offsets, (point, width)), zero + item(offsets, (second, width))
        c, d = zero + item(offsets, (third, width)), zero + item(offsets, (fourth, width))
        for axis in range(width):
            lanes = vec.load(slopes, (axis, 0), PACKET)
            a = vec.fma(lanes, item(offsets, (point, axis)), a)
            b = vec.fma(lanes, item(offsets, (second, axis)), b)
            c = vec.fma(lanes, item(offsets, (third, axis)), c)
            d = vec.fma(lanes, item(offsets, (fourth, axis)), d)
        least = vec.minimum(vec.minimum(a, b), vec.minimum(c, d))
        if _within(least + norm, packet.reach, item(tree.slacks, leaf)) & wanting:
            target = as_index(point)
            for score in (a, b, c, d):
                passing = _within(score + norm, packet.reach, item(targets.slacks, target))
                passing &= wanting
                _consider(
                    targets, tree.zoom, target, queries, first, passing, nearest, packet.reach
                )
                if target == last:
                    break
                target += 1


@inlined
def _rounding(width: int) -> float:
    """The relative error of a float32 sum of this many products, inputs' rounding included."""
    return (width + 8) * 2.0**-24


@inlined
def _within(squared: Any, reach: Singles, slack: float) -> int:
    """The lanes that something this far off, with this slack, might improve. NaN might."""
    rate, base = vec.load(reach, (_RATE, 0), PACKET), vec.load(reach, (_BASE, 0), PACKET)
    bits: int = ~vec.mask_bits(squared > vec.fma(rate, slack + _TINY, base))
    return bits


@inlined
def _consider(
    targets: Targets,
    zoom: float,
    target: int,
    queries: Codes,
    first: int,
    passing: int,
    nearest: Nearest,
    reach: Singles,
) -> None:
    """Offer a target to each lane in `passing`. Both ends of a pair get the very same cost."""
    (dense, heads, tails), slacks, names = targets
    while passing:
        lane = lowest_bit(passing)
        passing &= passing - 1
        query = as_index(item(queries, first + lane))
        squared = squared_numbers_gap(dense, query, dense, target, dense.shape[1])
        if tails.levels.shape[0]:
            squared += squared_tail_gap(tails, item(heads, query), item(heads, target))
        cost = squared / (item(slacks, query) + item(slacks, target))
        least = item(nearest.costs, query)
        if query == target or clearly_below(least, cost) or cost == np.inf:
            continue
        if not clearly_below(cost, least):
            name, rival = item(names, query), item(names, item(nearest.places, query))
            if name ^ rival <= name ^ item(names, target):
                continue
        put(nearest.costs, query, cost)
        put(nearest.places, query, target)
        rate = (cost + 5e-324) * zoom * zoom * (1.0 + 2.0**-8 + 2 * _rounding(dense.shape[1]))
        put(reach, (_RATE, lane), rate + _TINY)
        put(reach, (_BASE, lane), rate * item(slacks, query) + _TINY)
