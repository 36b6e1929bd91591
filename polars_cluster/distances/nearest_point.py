"""Each point's exact nearest other point, where nearness is squared distance over summed slack.

With slack 1 / weight that is Ward's criterion; with equal slacks it is plain distance. A
packet of neighbouring queries, one in each vector lane, walks the tree together, so every
point that is fetched serves them all.
"""

from typing import Any, NamedTuple

import numpy as np

from polars_cluster.distances.kd_tree import AXIS, CHILD, START, STOP, KdTree, build_tree, fit_boxes
from polars_cluster.distances.points import Points, points_of, squared_tail_gap
from polars_cluster.distances.table import Table
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Codes, Floats, Indices, aligned_empty
from polars_cluster.runtime.compilation import inlined, kernel
from polars_cluster.runtime.progress import Progress
from polars_cluster.runtime.scalars import item, lowest_bit, put, smaller
from polars_cluster.runtime.threads import run_ranges
from polars_cluster.runtime.vectors import LANES

PACKET = LANES
# Rows of a packet's values: these, then the coordinates.
_LIMIT, _SLACK, _SQUARED, _DENSE = range(4)


class Targets(NamedTuple):
    """The points in tree order. Those that follow the tree's own can only be queries."""

    points: Points  # a point whose first coordinate is NaN is passed over
    slacks: Floats  # (n,)
    names: Indices  # (n,), distinct; of equally near points, the least XOR of names wins


class Nearest(NamedTuple):
    places: Codes  # (n,)
    costs: Floats  # (n,)


class Packet(NamedTuple):
    """One thread's scratch space."""

    values: Floats  # (_DENSE + D, PACKET)
    stack: Codes  # (depth + 2,)


def leaf_size_for(width: int) -> int:
    # Boxes rule out little in many dimensions, so it pays to test fewer of them.
    return 16 if width <= 12 else 64


def empty_packet(tree: KdTree) -> Packet:
    values = aligned_empty((_DENSE + tree.boxes.shape[2], PACKET), np.float64)
    return Packet(values, np.empty(tree.depth + 2, np.int32))


def packet_cost(targets: Targets) -> float:
    """Rough nanoseconds for a packet that can rule out nothing."""
    dense, _, tails = targets.points
    return len(dense) * (1 + 0.3 * dense.shape[1] + 50 * bool(len(tails.levels)))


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
    tree, order = build_tree(points.dense[: len(table)], leaf_size_for(points.dense.shape[1]))
    # Queries go in the order of a tree of their own, so that each packet is close together.
    asked = build_tree(points.dense[len(table) :], PACKET)[1]
    stored = np.concatenate([order, len(table) + asked])
    names = np.concatenate([order, np.zeros(len(queries), np.int64)])
    points = points._replace(dense=points.dense[stored], heads=points.heads[stored])
    targets = Targets(points, np.ones(len(stored)), names)
    fit_boxes(tree, points.dense, targets.slacks)
    nearest = Nearest(np.empty(len(stored), np.int32), np.empty(len(stored)))
    find_nearest(tree, targets, np.arange(len(table), len(stored), dtype=np.int32), nearest)
    found = np.empty(len(queries), np.int64)
    found[asked] = order[nearest.places[len(table) :]]
    return found


@kernel
def search_packets(
    tree: KdTree, targets: Targets, queries: Codes, nearest: Nearest, packet: Packet
) -> None:
    nodes, boxes, dense, slacks = tree.nodes, tree.boxes, targets.points.dense, targets.slacks
    values, stack = packet
    width = dense.shape[1]
    zero = vec.splat(0.0, PACKET)
    for first in range(0, queries.shape[0], PACKET):
        count = smaller(queries.shape[0] - first, PACKET)
        for lane in range(PACKET):
            query = item(queries, first + smaller(lane, count - 1))
            put(nearest.places, query, -1)
            put(nearest.costs, query, np.inf)
            # Nothing passes a limit of NaN, so spare lanes find nothing.
            put(values, (_LIMIT, lane), np.inf if lane < count else np.nan)
            put(values, (_SLACK, lane), item(slacks, query))
            for axis in range(width):
                put(values, (_DENSE + axis, lane), item(dense, (query, axis)))
        slack, limit = vec.load(values, (_SLACK, 0), PACKET), vec.load(values, (_LIMIT, 0), PACKET)

        put(stack, 0, 0)
        waiting = 1
        while waiting:
            waiting -= 1
            node = item(stack, waiting)
            squared = zero
            for axis in range(width):
                lanes = vec.load(values, (_DENSE + axis, 0), PACKET)
                inside = vec.maximum(lanes, item(boxes, (node, 0, axis)))
                gap = lanes - vec.minimum(inside, item(boxes, (node, 1, axis)))
                squared = vec.fma(gap, gap, squared)
            wanting = vec.mask_bits(squared <= limit * (slack + item(tree.slacks, node)))
            if not wanting:
                continue
            start, stop = item(nodes, (node, START)), item(nodes, (node, STOP))
            child = item(nodes, (node, CHILD))
            if child and stop - start > tree.leaf_size:
                guide = item(values, (_DENSE + item(nodes, (node, AXIS)), lowest_bit(wanting)))
                near = guide >= item(tree.cuts, node)
                put(stack, waiting, child + 1 - near)
                put(stack, waiting + 1, child + near)
                waiting += 2
                continue

            for point in range(start, stop, 4):
                second, third = smaller(point + 1, stop - 1), smaller(point + 2, stop - 1)
                fourth = smaller(point + 3, stop - 1)
                a = b = c = d = zero
                for axis in range(width):
                    lanes = vec.load(values, (_DENSE + axis, 0), PACKET)
                    a = _add_square(lanes - item(dense, (point, axis)), a)
                    b = _add_square(lanes - item(dense, (second, axis)), b)
                    c = _add_square(lanes - item(dense, (third, axis)), c)
                    d = _add_square(lanes - item(dense, (fourth, axis)), d)
                hopeful = a <= limit * (slack + item(slacks, point))
                hopeful = hopeful | (b <= limit * (slack + item(slacks, second)))
                hopeful = hopeful | (c <= limit * (slack + item(slacks, third)))
                hopeful = hopeful | (d <= limit * (slack + item(slacks, fourth)))
                if not vec.mask_bits(hopeful):
                    continue
                target = np.int64(point)
                for squared in (a, b, c, d):
                    passing = vec.mask_bits(squared <= limit * (slack + item(slacks, target)))
                    if passing:
                        vec.store(values, (_SQUARED, 0), squared)
                        _consider(targets, target, queries, first, passing, nearest, values)
                        limit = vec.load(values, (_LIMIT, 0), PACKET)
                    target += 1
                    if target == stop:
                        break


@inlined
def _add_square(gap: Any, squared: Any) -> Any:
    return vec.fma(gap, gap, squared)


@inlined
def _consider(
    targets: Targets,
    target: int,
    queries: Codes,
    first: int,
    passing: int,
    nearest: Nearest,
    values: Floats,
) -> None:
    """Offer a target to each lane in `passing`. Both ends of a pair get the very same cost."""
    (_, heads, tails), slacks, names = targets
    while passing:
        lane = lowest_bit(passing)
        passing &= passing - 1
        query = item(queries, first + lane)
        if query == target:
            continue
        squared = item(values, (_SQUARED, lane))
        if tails.levels.shape[0]:
            squared += squared_tail_gap(tails, item(heads, query), item(heads, target))
        cost = squared / (item(values, (_SLACK, lane)) + item(slacks, target))
        least, rival, name = (
            item(nearest.costs, query),
            item(nearest.places, query),
            item(names, query),
        )
        if cost < least or (
            cost == least and (name ^ item(names, target)) < (name ^ item(names, rival))
        ):
            put(nearest.costs, query, cost)
            put(nearest.places, query, target)
            # A hair above, so that no rounding in the tests can hide a tie.
            put(values, (_LIMIT, lane), cost * (1.0 + 2.0**-48) + 5e-324)
