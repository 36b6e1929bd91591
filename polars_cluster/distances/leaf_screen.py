"""Ruling out, in float32, the points of a leaf that cannot improve a packet's queries."""

from typing import Any

import numpy as np

from polars_cluster.distances.kd_tree import ORIGIN, KdTree
from polars_cluster.distances.packets import BASE, FEW_LANES, NORM, RATE, Packet
from polars_cluster.distances.space import SPAN
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Singles
from polars_cluster.runtime.compilation import inlined
from polars_cluster.runtime.scalars import (
    count_bits,
    item,
    larger,
    lowest_bit,
    prefetch,
    put,
    smaller,
)

# Added wherever float32 could underflow.
_TINY = 1e-36


@inlined
def set_reach(packet: Packet, zoomed_costs: Any) -> None:
    """From the costs to beat, as zoomed squared distances over summed slacks."""
    width = packet.slopes.shape[0]
    rate = zoomed_costs * (1.0 + 2.0**-8 + 2 * _rounding(packet))
    base = rate * vec.load(packet.queries, (width, 0), SPAN)
    vec.store(packet.reach, (RATE, 0), vec.to_float32(rate + _TINY))
    vec.store(packet.reach, (BASE, 0), vec.to_float32(base + _TINY))


@inlined
def within(squared: Any, reach: Singles, slack: float) -> int:
    """The lanes that something this far off, with this slack, might improve. NaN might."""
    rate, base = vec.load(reach, (RATE, 0), SPAN), vec.load(reach, (BASE, 0), SPAN)
    bits: int = ~vec.mask_bits(squared > vec.fma(rate, slack + _TINY, base))
    return bits


@inlined
def face_leaf(tree: KdTree, leaf: int, packet: Packet) -> None:
    """Overwrite the packet's view of its queries with that from the leaf's origin."""
    width, norm = packet.slopes.shape[0], vec.splat(np.float32(0.0), SPAN)
    for axis in range(width):
        offset = vec.load(packet.queries, (axis, 0), SPAN) - item(tree.boxes, (leaf, ORIGIN, axis))
        lanes = vec.to_float32(offset * tree.zoom)
        norm = vec.fma(lanes, lanes, norm)
        vec.store(packet.slopes, (axis, 0), lanes * -2.0)
    # The error is at most rounding * (|q| + |p|)^2, and |p| <= |q| + distance; the reach allows
    # for the distance's part. Going through a large factor makes a huge norm pass everything.
    vec.store(packet.reach, (NORM, 0), norm - (norm * 2.0**20) * (8 * 2.0**-20 * _rounding(packet)))


@inlined
def screen_points(
    tree: KdTree, leaf: int, start: int, stop: int, wanting: int, packet: Packet
) -> int:
    """Overwrite the hits, among these points, of the lanes in `wanting`. Gives their number."""
    if count_bits(wanting) <= FEW_LANES:
        return _screen_by_query(tree, start, stop, wanting, packet)
    return _screen_by_point(tree, start, stop, item(tree.slacks, leaf), wanting, packet)


@inlined
def _rounding(packet: Packet) -> float:
    """The relative error of a float32 score, its inputs' rounding included."""
    terms: int = packet.slopes.shape[0] + packet.codes.shape[0]
    return (terms + 8) * 2.0**-24


@inlined
def _with_mismatch(scores: Any, codes: Any, code: float, mismatch: float) -> Any:
    """A comparison of lanes is false for NaN, so a mean of several levels adds nothing."""
    return vec.select(codes != code, scores + mismatch, scores)


@inlined
def _screen_by_point(
    tree: KdTree, start: int, stop: int, slack: float, wanting: int, packet: Packet
) -> int:
    offsets, slopes, width, count = tree.offsets, packet.slopes, packet.slopes.shape[0], 0
    zero, norm = vec.splat(np.float32(0.0), SPAN), vec.load(packet.reach, (NORM, 0), SPAN)
    for first in range(start & -4, stop, 4):
        tile, at = first // SPAN, first % SPAN
        a, b = zero + item(offsets, (tile, width, at)), zero + item(offsets, (tile, width, at + 1))
        c = zero + item(offsets, (tile, width, at + 2))
        d = zero + item(offsets, (tile, width, at + 3))
        for axis in range(width):
            lanes = vec.load(slopes, (axis, 0), SPAN)
            # Wide tiles come from memory, too far apart for the processor to foresee.
            prefetch(offsets, (tile + 1, 0, at * width + 4 * axis))
            a = vec.fma(lanes, item(offsets, (tile, axis, at)), a)
            b = vec.fma(lanes, item(offsets, (tile, axis, at + 1)), b)
            c = vec.fma(lanes, item(offsets, (tile, axis, at + 2)), c)
            d = vec.fma(lanes, item(offsets, (tile, axis, at + 3)), d)
        for column in range(packet.codes.shape[0]):
            lanes, row = vec.load(packet.codes, (column, 0), SPAN), width + 2 + column
            mismatch = item(tree.mismatches, column)
            a = _with_mismatch(a, lanes, item(offsets, (tile, row, at)), mismatch)
            b = _with_mismatch(b, lanes, item(offsets, (tile, row, at + 1)), mismatch)
            c = _with_mismatch(c, lanes, item(offsets, (tile, row, at + 2)), mismatch)
            d = _with_mismatch(d, lanes, item(offsets, (tile, row, at + 3)), mismatch)
        # A point of another leaf can spoil the least with NaN, which passes, or hide a NaN,
        # so both ends of a leaf are looked at point by point.
        least = vec.minimum(vec.minimum(a, b), vec.minimum(c, d))
        if within(least + norm, packet.reach, slack) & wanting or not start <= first <= stop - 4:
            point = first
            for score in (a, b, c, d):
                own_slack = np.float64(item(offsets, (tile, width + 1, point % SPAN)))
                passing = within(score + norm, packet.reach, own_slack) & wanting
                put(packet.hits, (count, 0), point)
                put(packet.hits, (count, 1), passing)
                count += (passing != 0) & (start <= point) & (point < stop)
                point += 1
    return count


@inlined
def _screen_by_query(tree: KdTree, start: int, stop: int, wanting: int, packet: Packet) -> int:
    offsets, reach, width, count = tree.offsets, packet.reach, packet.slopes.shape[0], 0
    while wanting:
        lane = lowest_bit(wanting)
        wanting &= wanting - 1
        for tile in range(start // SPAN, (stop + SPAN - 1) // SPAN):
            score = vec.load(offsets, (tile, width, 0), SPAN)
            for axis in range(width):
                column = vec.load(offsets, (tile, axis, 0), SPAN)
                score = vec.fma(column, item(packet.slopes, (axis, lane)), score)
            for coded in range(packet.codes.shape[0]):
                codes = vec.load(offsets, (tile, width + 2 + coded, 0), SPAN)
                own, mismatch = item(packet.codes, (coded, lane)), item(tree.mismatches, coded)
                score = _with_mismatch(score, codes, own, mismatch)
            slacks = vec.load(offsets, (tile, width + 1, 0), SPAN) + _TINY
            limit = vec.fma(slacks, item(reach, (RATE, lane)), item(reach, (BASE, lane)))
            inside = (1 << smaller(stop - tile * SPAN, SPAN)) - (
                1 << larger(start - tile * SPAN, 0)
            )
            passing = ~vec.mask_bits(score + item(reach, (NORM, lane)) > limit) & inside
            while passing:
                put(packet.hits, (count, 0), tile * SPAN + lowest_bit(passing))
                put(packet.hits, (count, 1), 1 << lane)
                passing, count = passing & passing - 1, count + 1
    return count
