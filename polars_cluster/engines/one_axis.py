"""K-means on a single number, by dynamic programming over the places where a cluster can end.

With few distinct values the optimum is exact (Bellman, 1973). With more, clusters may end only at
evenly spread places and at the widest gaps. The best start of a last cluster never moves left as
it takes more values, or as clusters are added, so m places take O(k m log m) time at worst.
"""

import numpy as np

from polars_cluster.distances.table import Table
from polars_cluster.distances.ties import clearly_below
from polars_cluster.runtime.arrays import Codes, Floats, Indices
from polars_cluster.runtime.compilation import kernel
from polars_cluster.runtime.scalars import as_index, item, larger, put, smaller

_LEAST_PLACES, _PLACES_PER_CENTRE = 2048, 12
# The table of choices grows as the square of this.
_MOST_CENTRES = 1500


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
    offsets = values - values[len(values) // 2]
    sums = np.add.reduceat([weights, weights * offsets, weights * offsets * offsets], firsts, 1)
    # Running sums go outwards, so that a far value blurs none that are nearer the middle.
    middle = int(firsts.searchsorted(len(values) // 2))
    below, above = sums[:, :middle][:, ::-1].cumsum(1)[:, ::-1], sums[:, middle:].cumsum(1)
    running = np.ascontiguousarray(np.hstack([-below, np.zeros((3, 1)), above]).T)
    choices, starts = np.zeros((k, len(running)), np.int32), np.empty(k, np.int64)
    _split(running, np.empty((2, len(running))), choices, starts)
    starts = firsts[starts]
    gaps = values - values[starts].repeat(np.diff(starts, append=len(values)))
    shifts = np.add.reduceat(weights * gaps, starts) / np.add.reduceat(weights, starts)
    means: Floats = (values[starts] + shifts)[:, None]
    return means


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


@kernel
def _split(running: Floats, costs: Floats, choices: Codes, starts: Indices) -> None:
    """Overwrite `starts` with each cluster's first place. `choices` begin as zeros."""
    k, count, widest = choices.shape[0], running.shape[0] - 1, 1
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
                    mass = item(running, (end, 0)) - item(running, (start, 0))
                    total = item(running, (end, 1)) - item(running, (start, 1))
                    own = (
                        item(running, (end, 2)) - item(running, (start, 2)) - total * (total / mass)
                    )
                    cost = item(costs, (1 - now, start)) + (larger(own, 0.0) if mass > 0 else 0.0)
                    if clearly_below(cost, least):
                        best, least = start, cost
                put(choices, (last, end), best)
                put(costs, (now, end), least)
            stride //= 2
    for last in range(k - 1, -1, -1):
        count = as_index(item(choices, (last, count)))
        put(starts, last, count)
