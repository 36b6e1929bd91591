"""A k-d tree over points that are stored in the tree's own order."""

from typing import NamedTuple

import numpy as np

from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Codes, Floats, Indices
from polars_cluster.runtime.compilation import inlined, kernel
from polars_cluster.runtime.scalars import item, larger, put, smaller

# A node's points, its first child (the second follows; 0 for a leaf), and the axis it splits.
START, STOP, CHILD, AXIS = range(4)
# Points looked at to choose a split.
_PROBES = 32


class KdTree(NamedTuple):
    nodes: Codes  # (nodes, 4), parents before children
    cuts: Floats  # (nodes,), where each splits its axis
    boxes: Floats  # (nodes, 2, D), the least and the greatest coordinates; see `fit_boxes`
    slacks: Floats  # (nodes,), the greatest slack of a point
    leaf_size: int  # a node with no more points than this is searched as a leaf
    depth: int


def build_tree(points: Floats, leaf_size: int) -> tuple[KdTree, Codes]:
    """The tree, with its boxes not yet fitted, and the order to store the points in.

    Splitting at the mean of the most varied axis takes one pass, and keeps equal values,
    such as those of a level, on one side.
    """
    order = np.arange(len(points), dtype=np.int32)
    nodes, cuts = np.empty((2 * len(points), 4), np.int32), np.empty(2 * len(points))
    pending = np.empty((len(points) + 1, 2), np.int32)
    count, depth = _split(points, leaf_size, order, np.empty_like(order), nodes, cuts, pending)
    boxes = np.empty((count, 2, points.shape[1]))
    tree = KdTree(
        nodes[:count].copy(), cuts[:count].copy(), boxes, np.empty(count), leaf_size, depth
    )
    return tree, order


def drop_points(tree: KdTree, kept_before: Indices) -> None:
    """Follow a compaction of the points; `kept_before[i]` counts those kept before place i."""
    tree.nodes[:, START : STOP + 1] = kept_before[tree.nodes[:, START : STOP + 1]]


@kernel
def _split(
    points: Floats,
    leaf_size: int,
    order: Codes,
    spare: Codes,
    nodes: Codes,
    cuts: Floats,
    pending: Codes,
) -> tuple[int, int]:
    nodes[0, START], nodes[0, STOP] = 0, order.shape[0]
    pending[0, 0] = pending[0, 1] = 0
    count = waiting = 1
    deepest = 0
    while waiting:
        waiting -= 1
        node, depth = item(pending, (waiting, 0)), item(pending, (waiting, 1))
        start, stop = item(nodes, (node, START)), item(nodes, (node, STOP))
        put(nodes, (node, CHILD), 0)
        deepest = larger(deepest, depth)
        if stop - start <= leaf_size:
            continue

        step = (stop - start + _PROBES - 1) // _PROBES
        widest, axis, cut = -1.0, 0, 0.0
        for candidate in range(points.shape[1]):
            anchor = item(points, (item(order, start), candidate))
            probes = total = squares = 0.0
            for at in range(start, stop, step):
                gap = item(points, (item(order, at), candidate)) - anchor
                probes, total, squares = probes + 1.0, total + gap, squares + gap * gap
            variation = squares - total * total / probes
            if variation > widest:
                widest, axis, cut = variation, candidate, anchor + total / probes

        middle, above = np.int64(start), 0
        for at in range(start, stop):
            point = item(order, at)
            below = item(points, (point, axis)) < cut
            put(order, middle, point)
            put(spare, above, point)
            middle += below
            above += not below
        for at in range(above):
            put(order, middle + at, item(spare, at))
        if above == 0 or middle == start:
            middle = (np.int64(start) + stop) // 2

        put(nodes, (node, CHILD), count)
        put(nodes, (node, AXIS), axis)
        put(cuts, node, cut)
        for side in range(2):
            put(nodes, (count, START), middle if side else start)
            put(nodes, (count, STOP), stop if side else middle)
            put(pending, (waiting, 0), count)
            put(pending, (waiting, 1), depth + 1)
            count, waiting = count + 1, waiting + 1
    return count, deepest


@kernel
def fit_boxes(tree: KdTree, points: Floats, slacks: Floats) -> None:
    """Overwrite each node's box and slack from its points and theirs."""
    nodes, boxes = tree.nodes, tree.boxes
    for node in range(nodes.shape[0] - 1, -1, -1):
        child = item(nodes, (node, CHILD))
        if child:
            put(tree.slacks, node, larger(item(tree.slacks, child), item(tree.slacks, child + 1)))
            for axis in range(points.shape[1]):
                low = smaller(item(boxes, (child, 0, axis)), item(boxes, (child + 1, 0, axis)))
                high = larger(item(boxes, (child, 1, axis)), item(boxes, (child + 1, 1, axis)))
                put(boxes, (node, 0, axis), low)
                put(boxes, (node, 1, axis), high)
            continue
        start, stop = item(nodes, (node, START)), item(nodes, (node, STOP))
        slack = 0.0
        for point in range(start, stop):
            slack = larger(item(slacks, point), slack)
        put(tree.slacks, node, slack)
        for at in range(0, points.shape[1], 8):
            left = points.shape[1] - at
            lows, highs = vec.splat(np.inf, 8), vec.splat(-np.inf, 8)
            for point in range(start, stop):
                lanes = vec.load_first(points, (point, at), left, 8)
                lows, highs = vec.minimum(lanes, lows), vec.maximum(lanes, highs)
            vec.store_first(boxes, (node, 0, at), left, lows)
            vec.store_first(boxes, (node, 1, at), left, highs)


@inlined
def widen_boxes(tree: KdTree, points: Floats, point: int) -> None:
    """Let the boxes that hold a point's place take in where it has moved to."""
    node = 0
    while True:
        for axis in range(points.shape[1]):
            value = item(points, (point, axis))
            put(tree.boxes, (node, 0, axis), smaller(value, item(tree.boxes, (node, 0, axis))))
            put(tree.boxes, (node, 1, axis), larger(value, item(tree.boxes, (node, 1, axis))))
        child = item(tree.nodes, (node, CHILD))
        if not child:
            return
        node = child + (point >= item(tree.nodes, (child, STOP)))
