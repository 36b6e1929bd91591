"""A local search that moves k-means centres from where they are spare to where they lack.

After Fritzke's breathing k-means (2020): add centres by splitting the widest clusters, run
Lloyd, take as many away by merging the closest clusters, run Lloyd, and keep what is better.
"""

import numpy as np

from polars_cluster.distances.centres import means_of_rows, squared_distances_to_own, squared_gap
from polars_cluster.distances.table import Table
from polars_cluster.distances.ties import ascending, clearly_below
from polars_cluster.distances.tiles import Tiles
from polars_cluster.engines.lloyd import Partition, Snap, lloyd
from polars_cluster.runtime.arrays import Floats, Indices
from polars_cluster.runtime.compilation import kernel
from polars_cluster.runtime.progress import Progress
from polars_cluster.runtime.scalars import item, put
from polars_cluster.runtime.threads import run_ranges

# Lloyd's algorithm need only run far enough to tell two starts apart.
_STEPS = 30
_TOLERANCE = 1e-3
# A breath has failed if it gains less than this share of an average cluster's sum of squares.
_WORTHWHILE = 0.01
# Each failure makes the next breath shallower; this many shallow failures end the search.
_PATIENCE = 2
_SHALLOW = 4
_MOST_BREATHS = 40
# Noise on the logarithm of the clusters' widths lets a repeated attempt split others.
_NOISE = 0.7


def settle(table: Table, tiles: Tiles, means: Floats, snap: Snap | None = None) -> Partition:
    return lloyd(table, tiles, means, max_iter=_STEPS, tol=_TOLERANCE, snap=snap)


def breathe(
    table: Table,
    tiles: Tiles,
    best: Partition,
    rng: np.random.Generator,
    progress: Progress,
    snap: Snap | None,
) -> Partition:
    """Improve a partition of a table of distinct rows."""
    k = len(best.weights)
    depth, failures = min(max(k // 2, 2), k, len(table) - k), 0
    for _ in range(_MOST_BREATHS):
        if failures == _PATIENCE or not depth or not best.objective:
            break
        inhaled = settle(table, tiles, _split_widest(table, best, depth, rng), snap)
        exhaled = settle(table, tiles, _merge_closest(table, inhaled, k), snap)
        if exhaled.objective > best.objective * (1 - _WORTHWHILE / max(k, 10)):
            failures += depth <= _SHALLOW
            depth = (depth + 2) // 3
        best = best.or_better(exhaled)
        progress.advance()
    return best


def _split_widest(
    table: Table, partition: Partition, count: int, rng: np.random.Generator
) -> Floats:
    """The centres, and a twin for some of the widest, moved towards one of its far rows."""
    means, labels = partition.centres.means, partition.labels
    widths = partition.spreads * np.exp(_NOISE * rng.normal(size=len(means)))
    chosen = np.argsort(-widths, kind="stable")[:count]
    masses = squared_distances_to_own(table, partition.centres, labels) * table.row_weights()
    # The largest mass over an exponential draw is a pick with chances by mass.
    tickets = masses / rng.standard_exponential(len(table))
    winning = np.zeros(len(means))
    np.maximum.at(winning, labels, tickets)
    winners = np.flatnonzero(tickets == winning[labels])
    picks = np.zeros(len(means), np.int64)
    picks[labels[winners]] = winners
    chosen = chosen[winning[chosen] > 0]
    # A nudge halves a cluster, also in many dimensions; a jump reaches a small far group.
    step = np.where(rng.random((len(chosen), 1)) < 0.5, 1.0, 0.01)
    twins = means[chosen] + step * (means_of_rows(table, picks[chosen]) - means[chosen])
    return np.concatenate([means, twins])


def _merge_closest(table: Table, partition: Partition, k: int) -> Floats:
    """Merge disjoint pairs of clusters, cheapest by Ward's criterion first, down to `k`."""
    means, weights = partition.centres.means.copy(), partition.weights.copy()
    while len(means) > k:
        partners, costs = _cheapest_partners(means, weights, table.levels.weights)
        touched: set[int] = set()
        kept = np.ones(len(means), np.bool_)
        for one in ascending(costs)[: len(means) - k].tolist():
            other = int(partners[one])
            if touched.isdisjoint((one, other)):
                touched.update((one, other))
                weights[other] += weights[one]
                means[other] += (means[one] - means[other]) * (weights[one] / weights[other])
                kept[one] = False
        means, weights = means[kept], weights[kept]
    return means


def _cheapest_partners(
    means: Floats, weights: Floats, level_weights: Floats
) -> tuple[Indices, Floats]:
    partners, costs = np.empty(len(means), np.int64), np.empty(len(means))
    run_ranges(
        lambda start, stop, _: _find_partners(
            means, weights, level_weights, partners, costs, start, stop
        ),
        len(means),
        len(means) ** 2 * (3 + 0.2 * means.shape[1]),
    )
    return partners, costs


@kernel
def _find_partners(
    means: Floats,
    weights: Floats,
    level_weights: Floats,
    partners: Indices,
    costs: Floats,
    start: int,
    stop: int,
) -> None:
    for one in range(start, stop):
        least, partner = np.inf, 0 if one else 1
        for other in range(means.shape[0]):
            squared = squared_gap(means, one, means, other, level_weights)
            cost = squared / (1.0 / item(weights, one) + 1.0 / item(weights, other))
            if clearly_below(cost, least) and other != one:
                least, partner = cost, other
        put(costs, one, least)
        put(partners, one, partner)
