"""The steps of a packet's walk through a k-d tree, whatever it looks for.

A pair's cost is its squared distance over its summed slack. With slack 1 / weight that is Ward's
criterion; with slack 1 / 2 it is the squared distance. Or a formula gives the cost, and the tree
only bounds it. A packet of neighbouring queries walks the tree together, so every point that is
fetched serves them all.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from polars_cluster.distances.centres import squared_numbers_gap
from polars_cluster.distances.kd_tree import HIGH, LOW, KdTree
from polars_cluster.distances.leaf_screen import set_reach, within
from polars_cluster.distances.packets import Packet
from polars_cluster.distances.points import Points
from polars_cluster.distances.space import NO_MATRIX, SPAN, measure_run
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Codes, Floats, Indices
from polars_cluster.runtime.compilation import inlined
from polars_cluster.runtime.scalars import as_index, count_bits, item, lowest_bit, put
from polars_cluster.runtime.threads import run_ranges

# From this many coordinates, pairs are measured one by one, with the axes in the lanes.
_WIDE = 24
FIRST_STRIDE = 16
_UNGROUPED: Codes = np.empty(0, np.int32)
_NO_FLOORS: Floats = np.empty(0)


class Candidates(NamedTuple):
    """The points in tree order. Those that follow the tree's own can only be queries."""

    points: Points  # a point whose first coordinate is infinite is passed over
    slacks: Floats  # (n,)
    names: Indices  # (n,), distinct; of equally near points, the least XOR of names wins
    groups: Codes = _UNGROUPED  # (n,); a query passes over its own group, or else over itself
    node_groups: Codes = _UNGROUPED  # from `group_nodes`
    words: Floats = NO_MATRIX  # those of the Space whose formula gives the costs
    stretch: float = 0.0  # that Space's; 0 without one
    floors: Floats = _NO_FLOORS  # (n,); a pair costs at least the floor of either point
    node_floors: Floats = _NO_FLOORS  # from `lowest_in_nodes`


def leaf_size_for(width: int) -> int:
    # Boxes rule out little in many dimensions, so it pays to test fewer of them.
    return 64 if width <= 3 else 192 if width <= 128 else 1024


def packet_cost(candidates: Candidates) -> float:
    """Rough nanoseconds for a packet that can rule out nothing."""
    dense, tails = candidates.points.dense, candidates.points.tails
    each = 1 + 0.3 * dense.shape[1] + 50 * bool(len(tails.levels)) + 10 * candidates.words.shape[1]
    return len(dense) * float(each)


def share_queries(
    search: Callable[[slice], None], candidates: Candidates, count: int, more_cost: float = 0.0
) -> None:
    """Cover so many queries with spans of whole packets, each of which costs that much more."""
    packets, worst = -(-count // SPAN), packet_cost(candidates)
    # Short pieces keep Ctrl-C quick even if little is ruled out, and long ones keep calls few.
    each = max(min(worst / 10, 1e6), worst / 25, min(worst, 5000))
    dense, tails = candidates.points.dense, candidates.points.tails
    if dense.shape[1] <= 3 and not candidates.stretch and not len(tails.levels):
        each = min(each, 20_000)
    each += more_cost
    run_ranges(
        lambda start, stop, _: search(slice(start * SPAN, stop * SPAN)), packets, packets * each
    )


@inlined
def load_query(candidates: Candidates, query: int, lane: int, packet: Packet) -> None:
    dense, words = candidates.points.dense, candidates.words
    for axis in range(dense.shape[1]):
        put(packet.queries, (axis, lane), item(dense, (query, axis)))
    for column in range(packet.codes.shape[0]):
        put(packet.codes, (column, lane), item(candidates.points.codes, (query, column)))
    for word in range(words.shape[1]):
        put(packet.tile.tiles, (0, word, lane), item(words, (query, word)))
    put(packet.queries, (dense.shape[1], lane), item(candidates.slacks, query))


@inlined
def ceilings_of(packet: Packet) -> Any:
    return vec.load(packet.costs, (packet.costs.shape[0] - 1, 0), SPAN)


@inlined
def renew_reach(tree: KdTree, candidates: Candidates, packet: Packet) -> None:
    zoomed, stretch = (ceilings_of(packet) + 5e-324) * tree.zoom, candidates.stretch
    set_reach(packet, (zoomed * stretch) * (zoomed * stretch) if stretch else zoomed * tree.zoom)


@inlined
def push_root(tree: KdTree, candidates: Candidates, packet: Packet) -> None:
    """Begin a walk, once the queries and their ceilings are loaded."""
    put(packet.stack, 0, 0)
    vec.store(packet.gaps, (0, 0), vec.splat(np.float32(0.0), SPAN))
    renew_reach(tree, candidates, packet)


@inlined
def pop_node(tree: KdTree, waiting: int, lanes: int, packet: Packet) -> tuple[int, int]:
    """The node at this height of the stack, and those of the lanes that reach its box."""
    node, gaps = as_index(item(packet.stack, waiting)), vec.load(packet.gaps, (waiting, 0), SPAN)
    return node, within(gaps, packet.reach, item(tree.slacks, node)) & lanes


@inlined
def push_children(tree: KdTree, child: int, wanting: int, waiting: int, packet: Packet) -> None:
    boxes = tree.boxes
    a = b = vec.splat(0.0, SPAN)
    for axis in range(boxes.shape[2]):
        lanes = vec.load(packet.queries, (axis, 0), SPAN)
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


@inlined
def measure_hits(candidates: Candidates, hit: int, hits: int, packet: Packet) -> int:
    """Measure by the formula this hit and those right after it. Gives the point after them."""
    point, run = item(packet.hits, (hit, 0)), 1
    while hit + run < hits and item(packet.hits, (hit + run, 0)) == point + run:
        run += 1
    measure_run(packet.tile, candidates.words, point, point + run, packet.measured)
    return as_index(point + run)


@inlined
def dense_squares(
    dense: Floats,
    point: int,
    queries: Codes,
    first: int,
    lane: int,
    wanted: int,
    packet: Packet,
    squared: Any,
) -> Any:
    """From a point to the wanted lanes from `lane` on, as many as the zeros in `squared`."""
    width = dense.shape[1]
    each = wanted if width >= _WIDE else 0
    while each:
        at, each = lowest_bit(each), each & each - 1
        own = squared_numbers_gap(
            dense, as_index(item(queries, first + lane + at)), dense, point, width
        )
        squared = vec.select(vec.mask_of(1 << at, squared), own, squared)
    for axis in range(width if width < _WIDE else 0):
        gap = vec.load(packet.queries, (axis, lane), squared) - item(dense, (point, axis))
        squared = vec.fma(gap, gap, squared)
    return squared
