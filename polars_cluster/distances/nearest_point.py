"""Each query's exact nearest points in a k-d tree.

A pair's cost is its squared distance over its summed slack. With slack 1 / weight that is Ward's
criterion; with slack 1 / 2 it is the squared distance. Or a formula gives the cost, and the tree
only bounds it. A packet of neighbouring queries walks the tree together, so every point that is
fetched serves them all. Float32 rules points out, and float64 decides among the rest.
"""

from typing import Any, NamedTuple

import numpy as np

from polars_cluster.distances.centres import squared_numbers_gap
from polars_cluster.distances.kd_tree import CHILD, HIGH, LOW, START, STOP, KdTree
from polars_cluster.distances.leaf_screen import face_leaf, screen_points, set_reach, within
from polars_cluster.distances.packets import (
    NO_TAG,
    PART,
    PLACE_BITS,
    Packet,
    empty_packet,
    offer,
    spell_tail,
    tail_gap_floors,
)
from polars_cluster.distances.points import Points, squared_tail_gap
from polars_cluster.distances.space import NO_MATRIX, SPAN, Space, measure_run
from polars_cluster.distances.ties import TIE
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Codes, Floats, Indices
from polars_cluster.runtime.compilation import inlined, kernel
from polars_cluster.runtime.progress import Progress
from polars_cluster.runtime.scalars import as_index, count_bits, item, lowest_bit, put, smaller
from polars_cluster.runtime.threads import run_ranges

NOWHERE = -1
# From this many coordinates, pairs are measured one by one, with the axes in the lanes.
_WIDE = 24
_FIRST_STRIDE = 16
_UNGROUPED: Codes = np.empty(0, np.int32)


class Candidates(NamedTuple):
    """The points in tree order. Those that follow the tree's own can only be queries."""

    points: Points  # a point whose first coordinate is infinite is passed over
    slacks: Floats  # (n,)
    names: Indices  # (n,), distinct; of equally near points, the least XOR of names wins
    groups: Codes = _UNGROUPED  # (n,); a query passes over its own group, or else over itself
    node_groups: Codes = _UNGROUPED  # from `group_nodes`
    words: Floats = NO_MATRIX  # those of the Space whose formula gives the costs
    stretch: float = 0.0  # that Space's; 0 without one


class Nearest(NamedTuple):
    """Per query, the nearest points in order. A search finds none that costs more than it held."""

    places: Codes  # (queries, count), or NOWHERE
    costs: Floats  # (queries, count)


def leaf_size_for(width: int) -> int:
    # Boxes rule out little in many dimensions, so it pays to test fewer of them.
    return 64 if width <= 3 else 192


def packet_cost(candidates: Candidates) -> float:
    """Rough nanoseconds for a packet that can rule out nothing."""
    dense, _, tails = candidates.points
    each = 1 + 0.3 * dense.shape[1] + 50 * bool(len(tails.levels)) + 10 * candidates.words.shape[1]
    return len(dense) * float(each)


def find_nearest(
    tree: KdTree,
    candidates: Candidates,
    queries: Codes,
    progress: Progress,
    *,
    count: int = 1,
    ceilings: Floats | None = None,
    space: Space | None = None,
    counted: bool = False,
) -> Nearest:
    """`queries` are places, which should ascend. If `counted`, each is a step of progress."""
    nearest = Nearest(np.empty((len(queries), count), np.int32), np.empty((len(queries), count)))

    def search(start: int, stop: int, worker: int) -> None:
        span = slice(start * SPAN, stop * SPAN)
        part = Nearest(nearest.places[span], nearest.costs[span])
        part.costs[:, -1] = np.inf if ceilings is None else ceilings[span]
        search_packets(
            tree,
            candidates,
            queries[span],
            part,
            empty_packet(tree, candidates.points.tails, count, space),
        )
        progress.advance(len(part.costs) * counted)

    packets, worst = -(-len(queries) // SPAN), packet_cost(candidates)
    # Short pieces keep Ctrl-C quick even if little is ruled out, and long ones keep calls few.
    each = max(min(worst / 10, 1e6), worst / 25, min(worst, 5000)) + 20 * count * (count + 50)
    run_ranges(search, packets, packets * each)
    return nearest


@kernel
def search_packets(
    tree: KdTree, candidates: Candidates, queries: Codes, nearest: Nearest, packet: Packet
) -> None:
    """Overwrite `nearest`, whose last costs are the ceilings."""
    _, heads, tails = candidates.points
    for first in range(0, queries.shape[0], SPAN):
        count = smaller(queries.shape[0] - first, SPAN)
        _load_queries(candidates, queries, nearest, first, count, packet)
        put(packet.stack, 0, 0)
        vec.store(packet.gaps, (0, 0), vec.splat(np.float32(0.0), SPAN))
        _renew_reach(packet, tree.zoom, candidates.stretch)
        waiting, stride = 1, _FIRST_STRIDE
        while waiting:
            waiting -= 1
            node = as_index(item(packet.stack, waiting))
            gaps = vec.load(packet.gaps, (waiting, 0), SPAN)
            wanting = within(gaps, packet.reach, item(tree.slacks, node)) & (1 << count) - 1
            if candidates.node_groups.shape[0]:
                wanting &= _outside(packet, item(candidates.node_groups, node))
            child = as_index(item(tree.nodes, (node, CHILD)))
            if wanting and child:
                _push_children(tree, child, wanting, waiting, packet)
                waiting += 2
            elif wanting:
                face_leaf(tree, node, packet)
                start, end = (
                    as_index(item(tree.nodes, (node, START))),
                    item(tree.nodes, (node, STOP)),
                )
                while start < end:
                    # At first everything passes the screen, so the reach is renewed often.
                    stop, stride = smaller(start + stride, end), smaller(2 * stride, tree.leaf_size)
                    hits = screen_points(tree, node, start, stop, wanting, packet)
                    if hits:
                        _consider(candidates, queries, first, hits, packet)
                        _renew_reach(packet, tree.zoom, candidates.stretch)
                    start = stop

        for lane in range(count):
            spell_tail(packet, lane, tails, item(heads, item(queries, first + lane)), 0.0)
            for rank in range(nearest.costs.shape[1]):
                tag = item(packet.tags, (rank + 1, lane))
                place = NOWHERE if tag == NO_TAG else tag & (1 << PLACE_BITS) - 1
                put(nearest.places, (first + lane, rank), place)
                put(nearest.costs, (first + lane, rank), item(packet.costs, (rank + 1, lane)))


@inlined
def _renew_reach(packet: Packet, zoom: float, stretch: float) -> None:
    zoomed = (vec.load(packet.costs, (packet.costs.shape[0] - 1, 0), SPAN) + 5e-324) * zoom
    set_reach(packet, (zoomed * stretch) * (zoomed * stretch) if stretch else zoomed * zoom)


@inlined
def _group_of(candidates: Candidates, point: int) -> int:
    return as_index(item(candidates.groups, point)) if candidates.groups.shape[0] else point


@inlined
def _outside(packet: Packet, group: int) -> int:
    bits: int = ~vec.mask_bits(vec.load(packet.groups, 0, SPAN) == group)
    return bits


@inlined
def _load_queries(
    candidates: Candidates, queries: Codes, nearest: Nearest, first: int, count: int, packet: Packet
) -> None:
    (dense, heads, tails), words, ranks = (
        candidates.points,
        candidates.words,
        nearest.costs.shape[1],
    )
    for lane in range(count):
        query = as_index(item(queries, first + lane))
        for axis in range(dense.shape[1]):
            put(packet.queries, (axis, lane), item(dense, (query, axis)))
        for word in range(words.shape[1]):
            put(packet.tile.tiles, (0, word, lane), item(words, (query, word)))
        put(packet.queries, (dense.shape[1], lane), item(candidates.slacks, query))
        spell_tail(packet, lane, tails, item(heads, query), 1.0)
        put(packet.names, lane, item(candidates.names, query) << PLACE_BITS)
        put(packet.groups, lane, _group_of(candidates, query))
        put(packet.costs, (ranks, lane), item(nearest.costs, (first + lane, ranks - 1)))
    ceilings = vec.load(packet.costs, (ranks, 0), SPAN)
    for rank in range(1, ranks + 1):
        vec.store(packet.costs, (rank, 0), ceilings)
        vec.store(packet.tags, (rank, 0), vec.splat(as_index(NO_TAG), SPAN))


@inlined
def _push_children(tree: KdTree, child: int, wanting: int, waiting: int, packet: Packet) -> None:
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
def _consider(
    candidates: Candidates, queries: Codes, first: int, hits: int, packet: Packet
) -> None:
    """Offer each hit, at its exact cost, to the lanes that it passed for."""
    run_start = run_stop = 0
    for hit in range(hits):
        point = item(packet.hits, (hit, 0))
        passing = item(packet.hits, (hit, 1)) & _outside(packet, _group_of(candidates, point))
        if passing and candidates.stretch:
            if not run_start <= point < run_stop:
                run = 1
                while hit + run < hits and item(packet.hits, (hit + run, 0)) == point + run:
                    run += 1
                run_start, run_stop = point, point + run
                measure_run(packet.tile, candidates.words, run_start, run_stop, packet.measured)
            worst = vec.load(packet.costs, (packet.costs.shape[0] - 1, 0), SPAN)
            measured = vec.load(packet.measured, (point - run_start) * SPAN, SPAN)
            passing &= vec.mask_bits(measured * (1.0 - TIE) <= worst)
        while passing:
            lane = lowest_bit(passing) & -PART
            wanted = passing >> lane & (1 << PART) - 1
            passing ^= wanted << lane
            if candidates.stretch:
                cost = vec.load(packet.measured, (point - run_start) * SPAN + lane, PART)
            else:
                cost = _costs(candidates, point, queries, first, lane, wanted, packet)
            tag = item(candidates.names, point) << PLACE_BITS | point
            tags = vec.bits_xor(vec.load(packet.names, lane, PART), tag)
            offer(packet, lane, vec.mask_of(wanted, PART), cost, tags)


@inlined
def _costs(
    candidates: Candidates,
    point: int,
    queries: Codes,
    first: int,
    lane: int,
    wanted: int,
    packet: Packet,
) -> Any:
    """From a point to PART lanes. Both ends of a pair get the very same cost."""
    dense, heads, tails = candidates.points
    width, squared = dense.shape[1], vec.splat(0.0, PART)
    slacks = vec.load(packet.queries, (width, lane), PART) + item(candidates.slacks, point)
    each = wanted if width >= _WIDE else 0
    while each:
        at, each = lowest_bit(each), each & each - 1
        own = squared_numbers_gap(
            dense, as_index(item(queries, first + lane + at)), dense, point, width
        )
        squared = vec.select(vec.mask_of(1 << at, PART), own, squared)
    for axis in range(width if width < _WIDE else 0):
        gap = vec.load(packet.queries, (axis, lane), PART) - item(dense, (point, axis))
        squared = vec.fma(gap, gap, squared)
    if tails.axes:
        # Walking two tails is slow, so only the pairs that could still win are measured.
        floors = squared + tail_gap_floors(packet, lane, tails, item(heads, point))
        worst = vec.load(packet.costs, (packet.costs.shape[0] - 1, lane), PART)
        hopeful = floors * (1.0 - 2 * TIE) <= worst * slacks
        squared, each = vec.select(hopeful, squared, np.inf), vec.mask_bits(hopeful) & wanted
        while each:
            at, each = lowest_bit(each), each & each - 1
            own = squared_tail_gap(
                tails, item(heads, item(queries, first + lane + at)), item(heads, point)
            )
            squared = vec.select(vec.mask_of(1 << at, PART), squared + own, squared)
    return squared / slacks
