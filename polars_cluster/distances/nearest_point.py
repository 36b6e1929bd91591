"""Each query's exact nearest points in a k-d tree. Float32 rules points out; float64 decides."""

from typing import Any, NamedTuple

import numpy as np

from polars_cluster.distances.kd_tree import CHILD, START, STOP, KdTree
from polars_cluster.distances.leaf_screen import face_leaf, screen_points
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
from polars_cluster.distances.points import squared_tail_gap
from polars_cluster.distances.space import SPAN, Space
from polars_cluster.distances.ties import TIE
from polars_cluster.distances.walk import (
    FIRST_STRIDE,
    Candidates,
    ceilings_of,
    dense_squares,
    load_query,
    measure_hits,
    pop_node,
    push_children,
    push_root,
    renew_reach,
    share_queries,
)
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Codes, Floats
from polars_cluster.runtime.compilation import inlined, kernel
from polars_cluster.runtime.progress import Progress
from polars_cluster.runtime.scalars import as_index, item, lowest_bit, put, smaller

NOWHERE = -1


class Nearest(NamedTuple):
    """Per query, the nearest points in order. A search finds none that costs more than it held."""

    places: Codes  # (queries, count), or NOWHERE
    costs: Floats  # (queries, count)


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

    def search(span: slice) -> None:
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

    share_queries(search, candidates, len(queries), 20 * count * (count + 50))
    return nearest


@kernel
def search_packets(
    tree: KdTree, candidates: Candidates, queries: Codes, nearest: Nearest, packet: Packet
) -> None:
    """Overwrite `nearest`, whose last costs are the ceilings."""
    _, heads, tails, _, _ = candidates.points
    for first in range(0, queries.shape[0], SPAN):
        count = smaller(queries.shape[0] - first, SPAN)
        _load_queries(candidates, queries, nearest, first, count, packet)
        push_root(tree, candidates, packet)
        waiting, stride = 1, FIRST_STRIDE
        while waiting:
            waiting -= 1
            node, wanting = pop_node(tree, waiting, (1 << count) - 1, packet)
            if candidates.floors.shape[0]:
                wanting &= _improvable(packet, item(candidates.node_floors, node))
            if candidates.node_groups.shape[0]:
                wanting &= _outside(packet, item(candidates.node_groups, node))
            child = as_index(item(tree.nodes, (node, CHILD)))
            if wanting and child:
                push_children(tree, child, wanting, waiting, packet)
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
                        renew_reach(tree, candidates, packet)
                    start = stop

        for lane in range(count):
            spell_tail(packet, lane, tails, item(heads, item(queries, first + lane)), 0.0)
            for rank in range(nearest.costs.shape[1]):
                tag = item(packet.tags, (rank + 1, lane))
                place = NOWHERE if tag == NO_TAG else tag & (1 << PLACE_BITS) - 1
                put(nearest.places, (first + lane, rank), place)
                put(nearest.costs, (first + lane, rank), item(packet.costs, (rank + 1, lane)))


@inlined
def _group_of(candidates: Candidates, point: int) -> int:
    return as_index(item(candidates.groups, point)) if candidates.groups.shape[0] else point


@inlined
def _outside(packet: Packet, group: int) -> int:
    bits: int = ~vec.mask_bits(vec.load(packet.groups, 0, SPAN) == group)
    return bits


@inlined
def _floor_of(candidates: Candidates, point: int) -> float:
    floor: float = item(candidates.floors, point) if candidates.floors.shape[0] else 0.0
    return floor


@inlined
def _improvable(packet: Packet, floor: float) -> int:
    """The lanes that a point with this floor might give a lower cost. Ties are passed over."""
    floors = vec.maximum(vec.load(packet.floors, 0, SPAN), floor)
    bits: int = vec.mask_bits(floors < ceilings_of(packet))
    return bits


@inlined
def _load_queries(
    candidates: Candidates, queries: Codes, nearest: Nearest, first: int, count: int, packet: Packet
) -> None:
    (_, heads, tails, _, _), ranks = candidates.points, nearest.costs.shape[1]
    for lane in range(count):
        query = as_index(item(queries, first + lane))
        load_query(candidates, query, lane, packet)
        spell_tail(packet, lane, tails, item(heads, query), 1.0)
        put(packet.names, lane, item(candidates.names, query) << PLACE_BITS)
        put(packet.groups, lane, _group_of(candidates, query))
        put(packet.floors, lane, _floor_of(candidates, query))
        put(packet.costs, (ranks, lane), item(nearest.costs, (first + lane, ranks - 1)))
    ceilings = vec.load(packet.costs, (ranks, 0), SPAN)
    for rank in range(1, ranks + 1):
        vec.store(packet.costs, (rank, 0), ceilings)
        vec.store(packet.tags, (rank, 0), vec.splat(as_index(NO_TAG), SPAN))


@inlined
def _consider(
    candidates: Candidates, queries: Codes, first: int, hits: int, packet: Packet
) -> None:
    """Offer each hit, at its exact cost, to the lanes that it passed for."""
    run_start = run_stop = 0
    for hit in range(hits):
        point = item(packet.hits, (hit, 0))
        passing = item(packet.hits, (hit, 1)) & _outside(packet, _group_of(candidates, point))
        if candidates.floors.shape[0]:
            passing &= _improvable(packet, item(candidates.floors, point))
        if passing and candidates.stretch:
            if not run_start <= point < run_stop:
                run_start, run_stop = point, measure_hits(candidates, as_index(hit), hits, packet)
            measured = vec.load(packet.measured, (point - run_start) * SPAN, SPAN)
            passing &= vec.mask_bits(measured * (1.0 - TIE) <= ceilings_of(packet))
        while passing:
            lane = lowest_bit(passing) & -PART
            wanted = passing >> lane & (1 << PART) - 1
            passing ^= wanted << lane
            if candidates.stretch:
                cost = vec.load(packet.measured, (point - run_start) * SPAN + lane, PART)
            else:
                cost = _costs(candidates, point, queries, first, lane, wanted, packet)
            if candidates.floors.shape[0]:
                floors = vec.load(packet.floors, lane, PART)
                cost = vec.maximum(vec.maximum(floors, item(candidates.floors, point)), cost)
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
    dense, heads, tails, _, _ = candidates.points
    slacks = vec.load(packet.queries, (dense.shape[1], lane), PART) + item(candidates.slacks, point)
    zeros = vec.splat(0.0, PART)
    squared = dense_squares(dense, point, queries, first, lane, wanted, packet, zeros)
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
