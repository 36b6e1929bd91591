"""One pass of a soft method: each row's degree in each component, and the sums that follow.

A block of rows is turned so that each lies in a vector lane. Chunks of blocks are fixed and merged
in order, so the answer is the same on any number of threads.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from polars_cluster.distances.table import Rows, Table, code_span, weight_of
from polars_cluster.distances.ties import TIE
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Codes, Floats, aligned_empty, round_up
from polars_cluster.runtime.compilation import inlined, kernel
from polars_cluster.runtime.elementary import exp, log
from polars_cluster.runtime.memory import require_memory
from polars_cluster.runtime.scalars import add_to, as_index, item, put, smaller
from polars_cluster.runtime.threads import run_ranges

# In place of a fuzziness: degrees are posterior chances, or 1 for the least cost alone.
POSTERIOR, HARD = 0.0, 1.0
_BLOCK, _WIDE, _LANES = 256, 32, 16
_MOST_CHUNKS, _MOST_SUMS = 64, 2**24
# Smaller degrees count as 0, since their products would be slow, denormal numbers.
_FAINT = 1e-100
_NO_DEGREES: Floats = np.empty((0, 0))


class Components(NamedTuple):
    """A row's cost is the squared length of its factored gap, plus its levels' and the offset."""

    means: Floats  # (k, p)
    factors: Floats  # (k, p, p) and lower triangular, or (k, 1, p) for a diagonal
    level_costs: Floats  # (k, L)
    offsets: Floats  # (k,)
    fuzziness: float
    blanks: Floats  # (p,), what stands for a missing number, or NaN; see `Grader`


class Sums(NamedTuple):
    """Weighted by row and degree; under a fuzziness, by that power of the degree."""

    masses: Floats  # (k,)
    gaps: Floats  # (k, p), from the means
    products: Floats  # of two gaps, shaped as the factors
    levels: Floats  # (k, L)
    counts: Floats  # (k,), of the rows for which it has the least cost
    totals: Floats  # (2,): the objective, which is -2 log-likelihood; the squared degrees


class Grades(NamedTuple):
    labels: Codes
    sums: Sums
    degrees: Floats  # (k, n), if asked for


class _Work(NamedTuple):
    values: Floats  # (p, _BLOCK)
    gaps: Floats  # (p, _BLOCK)
    weighted: Floats  # (_BLOCK,)
    weights: Floats  # (_BLOCK,)
    costs: Floats  # (k, _BLOCK), and later the weights in the sums
    places: Floats  # (_BLOCK,), of the least costs


def grade(
    table: Table, components: Components, *, summed: bool = False, kept: bool = False
) -> Grades:
    """The sums are taken only if `summed`, and the degrees stored only if `kept`."""
    (k, width), count = components.means.shape, len(table)
    shapes = (k,), (k, width), components.factors.shape, components.level_costs.shape, (k,), (2,)
    size = sum(map(math.prod, shapes)) * summed
    if kept:
        require_degrees(count, k)
    length = round_up(count // min(_MOST_SUMS // (size + 1) or 1, _MOST_CHUNKS) + 1, _BLOCK)
    length = max(length, 8 * _BLOCK)
    chunks = -(-count // length)
    sums = Sums._make([np.zeros((chunks * summed, *shape)) for shape in shapes])
    labels, degrees = np.empty(count, np.int32), np.empty((k, count)) if kept else _NO_DEGREES

    def weigh(start: int, stop: int, worker: int) -> None:
        # An odd number of cache lines, so that a column does not fall into a few cache sets.
        room = aligned_empty((2 * width + k + 3, _BLOCK + 8), np.float64)
        values, gaps, costs = room[:width], room[width : 2 * width], room[2 * width : -3]
        work = _Work(values, gaps, room[-1], room[-2], costs, room[-3])
        _grade_chunks(table.rows, components, work, length, labels, sums, degrees, start, stop)

    cost = 2 + 0.1 * components.factors.size / k + table.codes_per_row
    run_ranges(weigh, chunks, count * k * cost)
    totals = [each[0] if len(each) == 1 else each.sum(axis=0) for each in sums]
    return Grades(labels, Sums._make(totals), degrees)


def require_degrees(count: int, k: int) -> None:
    job = f"the memberships of {count:,} rows in {k:,} clusters"
    require_memory(8 * k * count, job, "lower `k`.")


@kernel
def _grade_chunks(
    rows: Rows,
    components: Components,
    work: _Work,
    length: int,
    labels: Codes,
    sums: Sums,
    degrees: Floats,
    start: int,
    stop: int,
) -> None:
    for chunk in range(start, stop):
        end = smaller((chunk + 1) * length, labels.shape[0])
        for block in range(chunk * length, end, _BLOCK):
            count = smaller(end - block, _BLOCK)
            span = (count + _WIDE - 1) // _WIDE * _WIDE
            for lane in range(span):
                row = block + smaller(lane, count - 1)
                for axis in range(work.values.shape[0]):
                    put(work.values, (axis, lane), item(rows.numbers, (row, axis)))
                put(work.weights, lane, weight_of(rows, row) if lane < count else 0.0)
            _price(rows, components, work, block, count, span)
            objective, squares = _share_out(components.fuzziness, work, degrees, block, count, span)
            for lane in range(count):
                put(labels, block + lane, as_index(item(work.places, lane)))
            if sums.totals.shape[0]:
                add_to(sums.totals, (chunk, 0), objective)
                add_to(sums.totals, (chunk, 1), squares)
                _sum_numbers(components, work, sums, chunk, span)
                for lane in range(count):
                    add_to(sums.counts, (chunk, item(labels, block + lane)), 1.0)
                    first, last = code_span(rows, block + lane)
                    for slot in range(first, last):
                        for part in range(work.costs.shape[0]):
                            spot = (chunk, part, item(rows.codes, slot))
                            add_to(sums.levels, spot, item(work.costs, (part, lane)))


@inlined
def _price(
    rows: Rows, components: Components, work: _Work, block: int, count: int, span: int
) -> None:
    means, factors, level_costs, offsets, _, _ = components
    for at in range(0, span, _WIDE):
        for part in range(means.shape[0]):
            cost = vec.splat(item(offsets, part), _WIDE)
            for axis in range(means.shape[1]):
                gap = vec.load(work.values, (axis, at), _WIDE) - item(means, (part, axis))
                if factors.shape[1] == 1:
                    turned = gap * item(factors, (part, 0, axis))
                else:
                    vec.store(work.gaps, (axis, 0), gap)
                    turned = gap * item(factors, (part, axis, axis))
                    for other in range(axis):
                        earlier = vec.load(work.gaps, (other, 0), _WIDE)
                        turned = vec.fma(earlier, item(factors, (part, axis, other)), turned)
                cost = vec.fma(turned, turned, cost)
            # This also turns the NaN of an overflow into a cost.
            vec.store(work.costs, (part, at), vec.minimum(cost, 1e307))
    for lane in range(count if rows.slots else 0):
        first, last = code_span(rows, block + lane)
        for part in range(means.shape[0]):
            mismatch = 0.0
            for slot in range(first, last):
                mismatch += item(level_costs, (part, item(rows.codes, slot)))
            add_to(work.costs, (part, lane), mismatch)


@inlined
def _share_out(
    fuzziness: float, work: _Work, degrees: Floats, block: int, count: int, span: int
) -> tuple[float, float]:
    """Turn costs into weights. Gives the objective, and the sum of the squared degrees."""
    costs, zeros = work.costs, vec.splat(0.0, _LANES)
    objective = squares = zeros
    for at in range(0, span, _LANES):
        least, place = vec.load(costs, (0, at), _LANES), zeros
        for part in range(1, costs.shape[0]):
            cost = vec.load(costs, (part, at), _LANES)
            closer = cost < least - vec.absolute(least) * TIE
            least, place = (
                vec.select(closer, cost, least),
                vec.select(closer, np.float64(part), place),
            )
        vec.store(work.places, at, place)
        total, weights = zeros, vec.load(work.weights, at, _LANES)
        for part in range(costs.shape[0]):
            cost = vec.load(costs, (part, at), _LANES)
            if fuzziness == POSTERIOR:
                odds = exp(vec.minimum(least - cost, 0.0) * 0.5)
            elif fuzziness == HARD:
                odds = vec.select(place == np.float64(part), 1.0, zeros)
            else:
                odds = vec.select(
                    cost > vec.maximum(least, 0.0), vec.maximum(least, 0.0) / cost, 1.0
                )
                odds = _power(odds, 1 / (fuzziness - 1))
            odds = vec.select(odds > _FAINT, odds, 0.0)
            vec.store(costs, (part, at), odds)
            total += odds
        scale, own = 1.0 / total, zeros
        for part in range(costs.shape[0]):
            degree = vec.load(costs, (part, at), _LANES) * scale
            if degrees.shape[0] and at < count:
                vec.store_first(degrees, (part, block + at), count - at, degree)
            own = vec.fma(degree, degree, own)
            if fuzziness > HARD:
                degree = _power(degree, fuzziness)
            vec.store(costs, (part, at), vec.select(degree > _FAINT, degree, 0.0) * weights)
        if fuzziness == POSTERIOR:
            least = vec.fma(log(total), -2.0, least)
        elif fuzziness > HARD:
            least = vec.maximum(least, 0.0) * _power(scale, fuzziness - 1)
        objective, squares = vec.fma(least, weights, objective), vec.fma(own, weights, squares)
    return vec.total(objective), vec.total(squares)


@inlined
def _power(values: Any, power: float) -> Any:
    """Of values from 0 to 1."""
    if power == 1.0:
        return values
    if power == 2.0:
        return values * values
    return vec.select(values > 0.0, exp(log(values) * power), 0.0)


@inlined
def _sum_numbers(components: Components, work: _Work, sums: Sums, chunk: int, span: int) -> None:
    means, full = components.means, components.factors.shape[1] > 1
    for part in range(means.shape[0]):
        mass = vec.splat(0.0, _LANES)
        for at in range(0, span, _LANES):
            mass += vec.load(work.costs, (part, at), _LANES)
        add_to(sums.masses, (chunk, part), vec.total(mass))
        for axis in range(means.shape[1]):
            first = second = vec.splat(0.0, _LANES)
            for at in range(0, span, _LANES):
                gap = vec.load(work.values, (axis, at), _LANES) - item(means, (part, axis))
                weighted = gap * vec.load(work.costs, (part, at), _LANES)
                first, second = first + weighted, vec.fma(weighted, gap, second)
                if full:
                    vec.store(work.gaps, (axis, at), gap)
                    vec.store(work.weighted, at, weighted)
            add_to(sums.gaps, (chunk, part, axis), vec.total(first))
            add_to(sums.products, (chunk, part, axis * full, axis), vec.total(second))
            for other in range(axis * full):
                second = vec.splat(0.0, _LANES)
                for at in range(0, span, _LANES):
                    earlier = vec.load(work.gaps, (other, at), _LANES)
                    second = vec.fma(vec.load(work.weighted, at, _LANES), earlier, second)
                add_to(sums.products, (chunk, part, axis, other), vec.total(second))
