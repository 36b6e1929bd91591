"""A packet of queries, one in each vector lane, with the nearest points found for each so far."""

from typing import Any, NamedTuple

import numpy as np

from polars_cluster.distances.kd_tree import KdTree
from polars_cluster.distances.points import END, Tails
from polars_cluster.distances.space import NO_TARGETS, SPAN, Space, Targets
from polars_cluster.distances.ties import TIE
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Codes, Floats, Indices, Singles, aligned_empty
from polars_cluster.runtime.compilation import inlined
from polars_cluster.runtime.scalars import item, put

# Lanes that are measured and ranked together; the rest of a packet is often not concerned.
PART = 8
# Through so few ranks, running on is quicker than a branch that is hard to predict.
_SHORT_LIST = 12
# Up to this many queries, a leaf is screened quicker with its points in the lanes.
FEW_LANES = SPAN // 4
RATE, BASE, NORM, OWN_LENGTH = range(4)
PLACE_BITS = 31
NO_TAG = 2**63 - 1


class Packet(NamedTuple):
    """One thread's scratch space."""

    queries: Floats  # (D + 1, SPAN): the coordinates, then the slack
    names: Indices  # (SPAN,), shifted as in a tag
    groups: Codes  # (SPAN,)
    floors: Floats  # (SPAN,)
    tails: Floats  # (levels + 1, SPAN): the queries' tails spelled out, then their squared lengths
    tile: Targets  # the queries' words, where a formula gives the costs
    # (count + 1, SPAN) each: a row that nothing beats, then the nearest points in order. A tag
    # is the XOR of the two names, which breaks ties, and in its lowest bits the point's place.
    costs: Floats
    tags: Indices
    # (D, SPAN), -2 times the queries as seen from the current leaf; or those, packed
    slopes: Singles
    codes: Singles  # (C, SPAN)
    # (4, SPAN): a better point's zoomed squared distance is within rate * its slack + base;
    # then a lower bound on each query's squared distance from the leaf's origin; that distance
    reach: Singles
    hits: Indices  # (room, 2): points of the current leaf, each with the lanes it might improve
    measured: Floats  # (leaf size * SPAN,)
    stack: Codes  # (depth + 2,), the nodes still to visit
    gaps: Singles  # (depth + 2, SPAN), the squared distances to their boxes


def empty_packet(tree: KdTree, tails: Tails, count: int = 1, space: Space | None = None) -> Packet:
    width, tile = tree.boxes.shape[2], NO_TARGETS if space is None else space.empty_targets(SPAN)
    doubles = aligned_empty((width + count + 2, SPAN), np.float64)
    singles = aligned_empty((width + tree.depth + 6, SPAN), np.float32)
    for unset in (doubles, tile.tiles):
        unset.fill(0.0)
    doubles[width + 1] = -1.0
    return Packet(
        doubles[: width + 1],
        np.empty(SPAN, np.int64),
        np.empty(SPAN, np.int32),
        np.zeros(SPAN),
        np.zeros((tails.axes + 1, SPAN)),
        tile,
        doubles[width + 1 :],
        aligned_empty((count + 1, SPAN), np.int64),
        singles[:width],
        np.zeros((len(tree.mismatches), SPAN), np.float32),
        singles[width : width + 4],
        np.empty((tree.leaf_size * FEW_LANES + 4, 2), np.int64),
        aligned_empty((tree.leaf_size * SPAN,), np.float64),
        np.empty(tree.depth + 2, np.int32),
        singles[width + 4 :],
    )


@inlined
def offer(packet: Packet, lane: int, wanted: Any, cost: Any, tag: Any) -> None:
    """Put a point in its place among the nearest of the `wanted` ones of PART lanes."""
    costs, tags, rank = packet.costs, packet.tags, packet.costs.shape[0] - 1
    high, low = cost * (1.0 + TIE), cost * (1.0 - TIE)
    held, held_tag = vec.load(costs, (rank, lane), PART), vec.load(tags, (rank, lane), PART)
    beats = wanted & (cost < np.inf) & ((high < held) | ((low <= held) & (tag < held_tag)))
    short = rank <= _SHORT_LIST and vec.mask_bits(beats) != 0
    while rank if short else vec.mask_bits(beats):
        above = vec.load(costs, (rank - 1, lane), PART)
        above_tag = vec.load(tags, (rank - 1, lane), PART)
        rises = beats & ((high < above) | ((low <= above) & (tag < above_tag)))
        vec.store(costs, (rank, lane), vec.select(rises, above, vec.select(beats, cost, held)))
        vec.store(
            tags, (rank, lane), vec.select(rises, above_tag, vec.select(beats, tag, held_tag))
        )
        rank, held, held_tag, beats = rank - 1, above, above_tag, rises


@inlined
def spell_tail(packet: Packet, lane: int, tails: Tails, entry: int, factor: float) -> None:
    """Write the tail that starts at an entry into a lane or, with `factor` 0, wipe it out."""
    squared = 0.0
    while entry != END:
        value = item(tails.values, entry) * factor
        put(packet.tails, (item(tails.levels, entry), lane), value)
        squared, entry = squared + value * value, item(tails.nexts, entry)
    put(packet.tails, (tails.axes, lane), squared)


@inlined
def tail_gap_floors(packet: Packet, lane: int, tails: Tails, entry: int) -> Any:
    """Just under the squared distances from a tail to those of PART lanes, however long those."""
    lengths, products = vec.load(packet.tails, (tails.axes, lane), PART), vec.splat(0.0, PART)
    while entry != END:
        value, theirs = (
            item(tails.values, entry),
            vec.load(packet.tails, (item(tails.levels, entry), lane), PART),
        )
        lengths, products = lengths + value * value, vec.fma(theirs, value, products)
        entry = item(tails.nexts, entry)
    return lengths * (1.0 - 2.0**-30) - products * 2.0
