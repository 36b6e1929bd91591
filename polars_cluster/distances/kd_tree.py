"""A k-d tree over points that are stored in the tree's own order."""

import math
from typing import Any, NamedTuple

import numpy as np

from polars_cluster.distances.points import Points
from polars_cluster.distances.space import SPAN
from polars_cluster.distances.tiles import LEAST_SQUARE, PACKED_WIDTHS, pack_at_length
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Codes, Floats, Indices, Singles, aligned_empty
from polars_cluster.runtime.compilation import brief_kernel, inlined, kernel
from polars_cluster.runtime.scalars import as_index, item, larger, put, smaller
from polars_cluster.runtime.threads import map_items

# A node's points, and its first child (the second follows; 0 for a leaf).
START, STOP, CHILD = range(3)
LOW, HIGH, ORIGIN = range(3)
# The first rows of a tile of offsets.
SQUARED, LENGTH, SLACK, FIRST_CODE = range(4)
# With fewer axes, packing a query for each leaf costs more than it saves.
_LEAST_PACKED = 32
# Points looked at to choose a split.
_PROBES = 32
_STEP = 8
# Points are put in order down to groups of this size, so that neighbouring lanes are near.
_FINEST = 12
_BRANCHES, _LEAST_BRANCH = 8, 4096


class KdTree(NamedTuple):
    """All but the nodes is filled by `fit_tree`."""

    nodes: Codes  # (nodes, 3), parents before children
    boxes: Floats  # (nodes, 3, D): the least and greatest coordinates, and a leaf's origin
    slacks: Floats  # (nodes,), the greatest slack of a point
    # (tiles, FIRST_CODE + C + words, SPAN): see the rows' names. Last comes each point as seen from
    # its leaf's origin, times the zoom. So near an origin, float32 is precise however far apart the
    # leaves are.
    offsets: Singles
    packed: bool  # whether those are pairs of int16, as in `tiles`
    mismatches: Singles  # (C,), those of the points, zoomed
    zoom: float
    leaf_size: int
    depth: int


def build_tree(points: Points, leaf_size: int, zoom: float) -> tuple[KdTree, Codes]:
    """The tree, not yet fitted, and the order to store the points in.

    Splitting at the mean of the most varied axis takes one pass, and keeps equal values,
    such as those of a level, on one side.
    """
    dense = points.dense
    order = np.arange(len(dense), dtype=np.int32)

    def split(start: int, stop: int, largest_leaf: int, finest: int) -> tuple[Codes, int]:
        part = order[start:stop]
        nodes, pending = (
            np.empty((2 * len(part), 3), np.int32),
            np.empty((len(part) + 1, 4), np.int32),
        )
        count, depth = _split(
            dense, largest_leaf, finest, part, np.empty_like(part), nodes, pending
        )
        return nodes[:count] + np.array([start, start, 0], np.int32), depth

    # The trunk's leaves are split further on several threads.
    branch = max(len(dense) // _BRANCHES, _LEAST_BRANCH)
    trunk, depth = split(0, len(dense), branch, branch)
    tips = np.flatnonzero(trunk[:, CHILD] == 0)
    branches = map_items(
        lambda tip: split(trunk[tip, START], trunk[tip, STOP], leaf_size, _FINEST),
        tips.tolist(),
        50 * branch,
    )
    count = len(trunk)
    for tip, (nodes, _) in zip(tips, branches, strict=True):
        nodes[nodes[:, CHILD] > 0, CHILD] += count - 1
        trunk[tip], count = nodes[0], count + len(nodes) - 1
    nodes = np.concatenate([trunk, *(nodes[1:] for nodes, _ in branches)])
    depth += max(each for _, each in branches)

    boxes, width = np.empty((count, 3, dense.shape[1])), dense.shape[1]
    packed = width >= _LEAST_PACKED and width in PACKED_WIDTHS
    rows = FIRST_CODE + len(points.mismatches) + ((width + 1) // 2 if packed else width)
    offsets = aligned_empty((-(-len(dense) // SPAN), rows, SPAN), np.float32)
    offsets[-1] = 0.0
    mismatches = np.minimum(points.mismatches * zoom * zoom, 1e30).astype(np.float32)
    return KdTree(
        nodes, boxes, np.empty(count), offsets, packed, mismatches, zoom, leaf_size, depth
    ), order


def drop_points(tree: KdTree, kept_before: Indices) -> None:
    """Follow a compaction of the points; `kept_before[i]` counts those kept before place i."""
    tree.nodes[:, START : STOP + 1] = kept_before[tree.nodes[:, START : STOP + 1]]


@kernel
def _split(
    points: Floats,
    leaf_size: int,
    finest: int,
    order: Codes,
    spare: Codes,
    nodes: Codes,
    pending: Codes,
) -> tuple[int, int]:
    """Overwrite `nodes` and `order`. Gives the number of nodes and the depth."""
    pending[0, 0] = pending[0, 1] = pending[0, 2] = 0
    pending[0, 3] = order.shape[0]
    count = waiting = 1
    deepest = 0
    while waiting:
        waiting -= 1
        node, depth = item(pending, (waiting, 0)), item(pending, (waiting, 1))
        start, stop = item(pending, (waiting, 2)), item(pending, (waiting, 3))
        child = count if stop - start > leaf_size else 0
        if node >= 0:
            put(nodes, (node, START), start)
            put(nodes, (node, STOP), stop)
            put(nodes, (node, CHILD), child)
            deepest = larger(deepest, depth)
        if stop - start <= finest:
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

        middle, above = as_index(start), 0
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
            middle = (as_index(start) + stop) // 2

        for side in range(2):
            put(pending, (waiting, 0), child + side if child else -1)
            put(pending, (waiting, 1), depth + 1)
            put(pending, (waiting, 2), middle if side else start)
            put(pending, (waiting, 3), stop if side else middle)
            waiting += 1
        count += 2 if child else 0
    return count, deepest


@kernel
def fit_tree(tree: KdTree, points: Points, slacks: Floats) -> None:
    """Fit boxes, slacks and offsets to the points. A node that has become small turns leaf."""
    nodes, boxes, width = tree.nodes, tree.boxes, points.dense.shape[1]
    for node in range(nodes.shape[0]):
        child = item(nodes, (node, CHILD))
        if child and item(nodes, (node, STOP)) - item(nodes, (node, START)) <= tree.leaf_size:
            put(nodes, (node, CHILD), 0)
            for orphan in range(child, child + 2):
                put(nodes, (orphan, STOP), item(nodes, (orphan, START)))
    for node in range(nodes.shape[0] - 1, -1, -1):
        start, stop = item(nodes, (node, START)), item(nodes, (node, STOP))
        child = item(nodes, (node, CHILD))
        for at in range(0, width, _STEP):
            lows, highs = vec.splat(np.inf, _STEP), vec.splat(-np.inf, _STEP)
            if child:
                for part in range(child, child + 2):
                    low = vec.load_first(boxes, (part, LOW, at), width - at, _STEP)
                    high = vec.load_first(boxes, (part, HIGH, at), width - at, _STEP)
                    lows, highs = vec.minimum(low, lows), vec.maximum(high, highs)
            else:
                origin = lows
                for point in range(start, stop):
                    origin = vec.load_first(points.dense, (point, at), width - at, _STEP)
                    lows, highs = vec.minimum(origin, lows), vec.maximum(origin, highs)
                vec.store_first(boxes, (node, ORIGIN, at), width - at, origin)
            vec.store_first(boxes, (node, LOW, at), width - at, lows)
            vec.store_first(boxes, (node, HIGH, at), width - at, highs)
        slack = larger(item(tree.slacks, child), item(tree.slacks, child + 1)) if child else 0.0
        for point in range(start, start if child else stop):
            slack = larger(item(slacks, point), slack)
            _set_offsets(tree, points, slacks, point, node)
        put(tree.slacks, node, slack)


@inlined
def follow_move(tree: KdTree, points: Points, slacks: Floats, point: int) -> None:
    """Widen the boxes that hold a point's place to where it has moved, and renew its offsets."""
    node, boxes = 0, tree.boxes
    while True:
        for axis in range(boxes.shape[2]):
            value = item(points.dense, (point, axis))
            put(boxes, (node, LOW, axis), smaller(value, item(boxes, (node, LOW, axis))))
            put(boxes, (node, HIGH, axis), larger(value, item(boxes, (node, HIGH, axis))))
        child = item(tree.nodes, (node, CHILD))
        if not child:
            break
        node = child + (point >= item(tree.nodes, (child, STOP)))
    _set_offsets(tree, points, slacks, point, as_index(node))


@inlined
def hide_point(tree: KdTree, point: int) -> None:
    """Let searches pass over a point cheaply."""
    put(tree.offsets, (point // SPAN, SQUARED, point % SPAN), np.inf)


@inlined
def _set_offsets(tree: KdTree, points: Points, slacks: Floats, point: int, leaf: int) -> None:
    offsets, width, tile, lane = tree.offsets, tree.boxes.shape[2], point // SPAN, point % SPAN
    first, squared = FIRST_CODE + points.codes.shape[1], 0.0
    for axis in range(width):
        offset = _offset(tree, points, point, leaf, axis)
        squared += offset * offset
    length = math.sqrt(squared + LEAST_SQUARE)
    put(offsets, (tile, SQUARED, lane), squared)
    put(offsets, (tile, LENGTH, lane), length)
    put(offsets, (tile, SLACK, lane), item(slacks, point))
    for column in range(points.codes.shape[1]):
        put(offsets, (tile, FIRST_CODE + column, lane), item(points.codes, (point, column)))
    for word in range(offsets.shape[1] - first):
        if tree.packed:
            low = _offset(tree, points, point, leaf, 2 * word)
            high = _offset(tree, points, point, leaf, 2 * word + 1) if 2 * word + 1 < width else 0.0
            pair = pack_at_length(_single(low), _single(high), _single(length))
            vec.store(offsets, (tile, first + word, lane), pair)
        else:
            put(offsets, (tile, first + word, lane), _offset(tree, points, point, leaf, word))


@inlined
def _single(value: float) -> Any:
    return vec.splat(np.float32(value), 1)


@inlined
def _offset(tree: KdTree, points: Points, point: int, leaf: int, axis: int) -> float:
    gap: float = item(points.dense, (point, axis)) - item(tree.boxes, (leaf, ORIGIN, axis))
    return gap * tree.zoom


@brief_kernel
def group_nodes(nodes: Codes, groups: Codes, shared: Codes) -> None:
    """Overwrite `shared` with the group that all of each node's points are in, or with -1."""
    for node in range(nodes.shape[0] - 1, -1, -1):
        child, start = item(nodes, (node, CHILD)), item(nodes, (node, START))
        group, alike = item(groups, start), True
        if child:
            alike = item(shared, child) == group and item(shared, child + 1) == group
        else:
            for point in range(start, item(nodes, (node, STOP))):
                alike &= item(groups, point) == group
        put(shared, node, group if alike else -1)


@brief_kernel
def lowest_in_nodes(nodes: Codes, values: Floats, lowest: Floats) -> None:
    """Overwrite `lowest` with the least value of each node's points."""
    for node in range(nodes.shape[0] - 1, -1, -1):
        child, start = item(nodes, (node, CHILD)), item(nodes, (node, START))
        least = smaller(item(lowest, child), item(lowest, child + 1)) if child else np.inf
        for point in range(start, start if child else item(nodes, (node, STOP))):
            least = smaller(item(values, point), least)
        put(lowest, node, least)
