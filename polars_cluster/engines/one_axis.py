"""K-means on a single number, by dynamic programming over the places where a cluster can end.

With few distinct values the optimum is exact (Bellman, 1973). With more, clusters may end only at
evenly spread places and at the widest gaps. The best start of a last cluster never moves left as
it takes more values, or as clusters are added, so m places take O(k m log m) time at worst.
"""

from typing import TypeAlias

import numpy as np

from polars_cluster.distances.table import Table
from polars_cluster.distances.ties import clearly_below
from polars_cluster.runtime.arrays import Codes, Floats, Indices
from polars_cluster.runtime.compilation import inlined, kernel
from polars_cluster.runtime.scalars import as_index, float_bits, item, larger, put, smaller

_LEAST_PLACES, _PLACES_PER_CENTRE = 2048, 12
# The table of choices grows as the square of this.
_MOST_CENTRES = 1500

_Summary: TypeAlias = tuple[float, float, float]


def has_one_axis(table: Table, k: int) -> bool:
    return table.width == 1 and not table.rows.slots and k <= _MOST_CENTRES


def best_means(table: Table, k: int) -> Floats:
    """(k, 1), of at least `k` distinct values."""
    values, weights = table.rows.numbers[:, 0], table.row_weights()
    if len(table.rows.weights):
        values, weights = values[order := np.lexsort((weights, values))], weights[order]
    else:
        values = np.sort(values)
    firsts = _places(values, max(_LEAST_PLACES, _PLACES_PER_CENTRE * k))
    runs = np.empty((len(firsts).bit_length() + 1, len(firsts), 3))
    runs[0] = np.column_stack(_summaries(values, weights, firsts))
    _tabulate(runs)
    choices, starts = np.zeros((k, len(firsts) + 1), np.int32), np.empty(k, np.int64)
    _split(runs, np.empty((2, len(firsts) + 1)), choices, starts)
    return _summaries(values, weights, firsts[starts])[1][:, None]


def _summaries(values: Floats, weights: Floats, starts: Indices) -> tuple[Floats, Floats, Floats]:
    """The mass, mean and sum of squares of each run."""
    sizes, masses = np.diff(starts, append=len(values)), np.add.reduceat(weights, starts)
    gaps = values - values[starts].repeat(sizes)
    shifts = np.add.reduceat(weights * gaps, starts) / masses
    gaps -= shifts.repeat(sizes)
    return masses, values[starts] + shifts, np.add.reduceat(weights * gaps * gaps, starts)


def _places(values: Floats, most: int) -> Indices:
    """Where a cluster of the sorted values may begin."""
    gaps = values[1:] - values[:-1]
    places = np.flatnonzero(gaps)
    if len(places) > most:
        gaps = gaps[places]
        # Gaps that differ only by rounding share their fate.
        kept = gaps > np.partition(gaps, -most // 2)[-most // 2] * (1 + 1e-6)
        kept[np.arange(most // 2) * len(kept) // (most // 2)] = True
        places = places[kept]
    return np.append(0, places + 1)


@inlined
def _summary(runs: Floats, level: int, place: int) -> _Summary:
    return (
        item(runs, (level, place, 0)),
        item(runs, (level, place, 1)),
        item(runs, (level, place, 2)),
    )


@inlined
def _joined(one: _Summary, other: _Summary) -> _Summary:
    mass, gap = one[0] + other[0], other[1] - one[1]
    share = other[0] / mass
    return mass, one[1] + gap * share, one[2] + other[2] + one[0] * share * gap * gap


@kernel
def _tabulate(runs: Floats) -> None:
    """At level l, each place gets the summary from itself to the middle of its block of 2^l.

    So any run is two summaries joined. Differences of running sums would lose a far group's digits.
    """
    count = runs.shape[1]
    for level in range(1, runs.shape[0]):
        half = 1 << (level - 1)
        for middle in range(half, count, 2 * half):
            for first, stop, step in (
                (middle - 1, middle - half - 1, as_index(-1)),
                (middle, smaller(middle + half, count), as_index(1)),
            ):
                total = _summary(runs, as_index(0), first)
                for place in range(first, stop, step):
                    if place != first:
                        total = _joined(total, _summary(runs, as_index(0), place))
                    runs[level, place, 0], runs[level, place, 1], runs[level, place, 2] = total


@inlined
def _squares(runs: Floats, first: int, last: int) -> float:
    """Of the places from `first` to `last`."""
    if first == last:
        return _summary(runs, as_index(0), first)[2]
    # The bit length, from the exponent.
    level = as_index(float_bits(np.float64(first ^ last)) >> np.uint64(52)) - 1022
    return _joined(_summary(runs, level, first), _summary(runs, level, last))[2]


@kernel
def _split(runs: Floats, costs: Floats, choices: Codes, starts: Indices) -> None:
    """Overwrite `starts` with each cluster's first place. `choices` begin as zeros."""
    k, count, widest = choices.shape[0], runs.shape[1], 1
    while 2 * widest <= count:
        widest *= 2
    put(costs, (1, 0), 0.0)
    for last in range(k):
        now, stride = last % 2, widest
        # Each end lies between two that have been solved.
        while stride:
            for end in range(stride, count + 1, 2 * stride):
                low = larger(item(choices, (last, end - stride)), last)
                low = larger(item(choices, (larger(last - 1, 0), end)), low)
                high = item(choices, (last, end + stride)) if end + stride <= count else end
                high = smaller(larger(high, low), end - 1) if last else 0
                best, least = high, np.inf
                for start in range(smaller(low, high), high + 1 if end > last else 0):
                    cost = item(costs, (1 - now, start)) + _squares(runs, start, end - 1)
                    if clearly_below(cost, least):
                        best, least = start, cost
                put(choices, (last, end), best)
                put(costs, (now, end), least)
            stride //= 2
    for last in range(k - 1, -1, -1):
        count = as_index(item(choices, (last, count)))
        put(starts, last, count)
