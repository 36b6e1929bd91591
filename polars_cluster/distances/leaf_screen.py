"""Ruling out, in float32, the points of a leaf that cannot improve a packet's queries."""

from typing import Any

import numpy as np

from polars_cluster.distances.kd_tree import FIRST_CODE, LENGTH, ORIGIN, SLACK, SQUARED, KdTree
from polars_cluster.distances.packets import BASE, FEW_LANES, NORM, OWN_LENGTH, RATE, Packet
from polars_cluster.distances.space import SPAN
from polars_cluster.distances.tiles import (
    LEAST_SQUARE,
    PACKED_LENGTH,
    pack_at_length,
    packing_error,
)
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
    if tree.packed:
        length, zero = vec.sqrt(norm + LEAST_SQUARE), vec.splat(np.float32(0.0), SPAN)
        vec.store(packet.reach, (OWN_LENGTH, 0), length)
        for axis in range(0, width, 2):
            low = vec.load(packet.slopes, (axis, 0), SPAN)
            high = vec.load(packet.slopes, (axis + 1, 0), SPAN) if axis + 1 < width else zero
            vec.store(packet.slopes, (axis // 2, 0), pack_at_length(low, high, length * 2.0))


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
def _unpacked(products: Any, lengths: Any, length: float, packet: Packet) -> Any:
    """Just under -2 times the products of points and queries, from those of their packed forms."""
    slope, error = 2.0 / (PACKED_LENGTH * PACKED_LENGTH), packing_error(packet.slopes.shape[0])
    return (vec.to_float32(products) * slope - error) * lengths * length


@inlined
def _four_products(tree: KdTree, tile: int, at: int, packet: Packet) -> tuple[Any, Any, Any, Any]:
    """At most -2 times the products of the queries with each of four points, but for rounding."""
    offsets, first = tree.offsets, FIRST_CODE + packet.codes.shape[0]
    words = offsets.shape[1] - first
    if tree.packed:
        e = f = g = h = vec.splat(np.int32(0), SPAN)
        for word in range(words):
            lanes, row = vec.load(packet.slopes, (word, 0), SPAN), first + word
            # Wide tiles come from memory, too far apart for the processor to foresee.
            prefetch(offsets, (tile + 1, first, at * words + 4 * word))
            e = vec.add_pair_products(lanes, item(offsets, (tile, row, at)), e)
            f = vec.add_pair_products(lanes, item(offsets, (tile, row, at + 1)), f)
            g = vec.add_pair_products(lanes, item(offsets, (tile, row, at + 2)), g)
            h = vec.add_pair_products(lanes, item(offsets, (tile, row, at + 3)), h)
        lengths = vec.load(packet.reach, (OWN_LENGTH, 0), SPAN)
        return (
            _unpacked(e, lengths, item(offsets, (tile, LENGTH, at)), packet),
            _unpacked(f, lengths, item(offsets, (tile, LENGTH, at + 1)), packet),
            _unpacked(g, lengths, item(offsets, (tile, LENGTH, at + 2)), packet),
            _unpacked(h, lengths, item(offsets, (tile, LENGTH, at + 3)), packet),
        )
    a = b = c = d = vec.splat(np.float32(0.0), SPAN)
    for word in range(words):
        lanes, row = vec.load(packet.slopes, (word, 0), SPAN), first + word
        a = vec.fma(lanes, item(offsets, (tile, row, at)), a)
        b = vec.fma(lanes, item(offsets, (tile, row, at + 1)), b)
        c = vec.fma(lanes, item(offsets, (tile, row, at + 2)), c)
        d = vec.fma(lanes, item(offsets, (tile, row, at + 3)), d)
    return a, b, c, d


@inlined
def _tile_products(tree: KdTree, tile: int, lane: int, packet: Packet) -> Any:
    """The same of one query with a tile of points."""
    offsets, first = tree.offsets, FIRST_CODE + packet.codes.shape[0]
    if tree.packed:
        sums = vec.splat(np.int32(0), SPAN)
        for word in range(offsets.shape[1] - first):
            pairs = vec.load(offsets, (tile, first + word, 0), SPAN)
            sums = vec.add_pair_products(pairs, item(packet.slopes, (word, lane)), sums)
        lengths = vec.load(offsets, (tile, LENGTH, 0), SPAN)
        return _unpacked(sums, lengths, item(packet.reach, (OWN_LENGTH, lane)), packet)
    products = vec.splat(np.float32(0.0), SPAN)
    for word in range(offsets.shape[1] - first):
        column = vec.load(offsets, (tile, first + word, 0), SPAN)
        products = vec.fma(column, item(packet.slopes, (word, lane)), products)
    return products


@inlined
def _screen_by_point(
    tree: KdTree, start: int, stop: int, slack: float, wanting: int, packet: Packet
) -> int:
    offsets, norm, count = tree.offsets, vec.load(packet.reach, (NORM, 0), SPAN), 0
    for first in range(start & -4, stop, 4):
        tile, at = first // SPAN, first % SPAN
        a, b, c, d = _four_products(tree, tile, at, packet)
        a, b = a + item(offsets, (tile, SQUARED, at)), b + item(offsets, (tile, SQUARED, at + 1))
        c += item(offsets, (tile, SQUARED, at + 2))
        d += item(offsets, (tile, SQUARED, at + 3))
        for column in range(packet.codes.shape[0]):
            lanes, row = vec.load(packet.codes, (column, 0), SPAN), FIRST_CODE + column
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
                own_slack = np.float64(item(offsets, (tile, SLACK, point % SPAN)))
                passing = within(score + norm, packet.reach, own_slack) & wanting
                put(packet.hits, (count, 0), point)
                put(packet.hits, (count, 1), passing)
                count += (passing != 0) & (start <= point) & (point < stop)
                point += 1
    return count


@inlined
def _screen_by_query(tree: KdTree, start: int, stop: int, wanting: int, packet: Packet) -> int:
    offsets, reach, count = tree.offsets, packet.reach, 0
    while wanting:
        lane = lowest_bit(wanting)
        wanting &= wanting - 1
        for tile in range(start // SPAN, (stop + SPAN - 1) // SPAN):
            score = _tile_products(tree, tile, lane, packet) + vec.load(
                offsets, (tile, SQUARED, 0), SPAN
            )
            for coded in range(packet.codes.shape[0]):
                codes = vec.load(offsets, (tile, FIRST_CODE + coded, 0), SPAN)
                own, mismatch = item(packet.codes, (coded, lane)), item(tree.mismatches, coded)
                score = _with_mismatch(score, codes, own, mismatch)
            slacks = vec.load(offsets, (tile, SLACK, 0), SPAN) + _TINY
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
