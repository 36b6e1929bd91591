"""A local search that moves k-means centres from where they are spare to where they lack.

After Fritzke's breathing k-means (2020): add centres by splitting the widest clusters, run
Lloyd, take as many away by merging the closest clusters, run Lloyd, and keep what is better.
"""

import numpy as np

from polars_cluster.distances.centres import means_of_rows, squared_distances_to_own
from polars_cluster.distances.table import Table
from polars_cluster.distances.ties import ascending, clearly_below
from polars_cluster.distances.tiles import Tiles
from polars_cluster.engines.lloyd import Partition, Snap, lloyd
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Floats, Indices, Mask, round_up
from polars_cluster.runtime.compilation import kernel
from polars_cluster.runtime.progress import Progress
from polars_cluster.runtime.scalars import add_to, item, lowest_bit, put
from polars_cluster.runtime.threads import run_ranges

# Lloyd's algorithm need only run far enough to tell two starts apart.
_STEPS = 30
_TOLERANCE = 1e-3
# A breath has failed if, for each two centres that it moves, it gains less than this share of an
# average cluster's sum of squares.
_WORTHWHILE = 0.01
# Each failure makes the next breath shallower; this many shallow failures end the search.
_PATIENCE = 2
_SHALLOW = 4
# Among hundreds of centres a breath always finds a little, so their number is held down.
_LEAST_BREATHS, _MOST_BREATHS, _MOVES = 6, 40, 4000
# Noise on the logarithm of the clusters' widths lets a repeated attempt split others.
_NOISE = 0.7
_STALE, _LANES = -1, 32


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
    for _ in range(min(max(_MOVES // k, _LEAST_BREATHS), _MOST_BREATHS)):
        if failures == _PATIENCE or not depth or not best.objective:
            break
        inhaled = settle(table, tiles, _split_widest(table, best, depth, rng), snap)
        exhaled = settle(table, tiles, _merge_closest(table, inhaled, k), snap)
        if exhaled.objective > best.objective * (1 - _WORTHWHILE * max(depth / 2, 1) / max(k, 10)):
            failures += depth <= max(_SHALLOW, k // 10)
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
    partners, costs = np.full(len(means), _STALE), np.zeros(len(means))
    roots = np.sqrt(table.axis_weights())
    while len(means) > k:
        spare, stale = len(means) - k, partners == _STALE
        # A stale cost is a floor, and need not be renewed if enough others are lower.
        bar = np.partition(np.where(stale, np.inf, costs), spare - 1)[spare - 1]
        renewed = np.flatnonzero(stale & (costs <= 1.001 * bar))
        _renew_partners(means * roots, 1 / weights, renewed, partners, costs)
        touched, kept = np.zeros(len(means), np.bool_), np.ones(len(means), np.bool_)
        pairs = ascending(costs)[:spare]
        _merge_pairs(pairs, partners, means, weights, touched, kept)
        # A merged cluster is no closer to a third than its parts were, so other partners stand.
        stale, costs[touched] = (partners == _STALE) | touched | touched[partners], 0.0
        partners = np.where(stale, _STALE, (kept.cumsum() - 1)[partners])
        means, weights, partners, costs = means[kept], weights[kept], partners[kept], costs[kept]
    return means


@kernel
def _merge_pairs(
    ones: Indices, partners: Indices, means: Floats, weights: Floats, touched: Mask, kept: Mask
) -> None:
    for at in range(ones.shape[0]):
        one, other = item(ones, at), item(partners, item(ones, at))
        if not touched[one] and not touched[other]:
            touched[one], touched[other], kept[one] = True, True, False
            add_to(weights, other, item(weights, one))
            share = item(weights, one) / item(weights, other)
            for axis in range(means.shape[1]):
                gap = item(means, (one, axis)) - item(means, (other, axis))
                add_to(means, (other, axis), gap * share)


def _renew_partners(
    points: Floats, slacks: Floats, stale: Indices, partners: Indices, costs: Floats
) -> None:
    k, axes = points.shape
    # With a centre in each vector lane. Those that pad the last tile are too far to be picked.
    padded = np.full((round_up(k, _LANES), axes + 1), np.inf)
    padded[:k, :-1], padded[:, -1] = points, np.resize(slacks, len(padded))
    tiles = np.ascontiguousarray(padded.reshape(-1, _LANES, axes + 1).swapaxes(1, 2))
    costs[stale], partners[stale] = np.inf, stale == 0

    def find(start: int, stop: int, worker: int) -> None:
        _find_partners(tiles, padded, stale[start:stop], partners, costs)

    run_ranges(find, len(stale), len(stale) * k * (0.5 + 0.1 * axes))


@kernel
def _find_partners(
    tiles: Floats, points: Floats, ones: Indices, partners: Indices, costs: Floats
) -> None:
    """The last axis holds the slacks. Each tile serves all of `ones` while it is in the cache."""
    axes = points.shape[1] - 1
    for tile in range(tiles.shape[0]):
        for place in range(ones.shape[0]):
            one, squares = item(ones, place), vec.splat(0.0, _LANES)
            for axis in range(axes):
                gaps = vec.load(tiles, (tile, axis, 0), _LANES) - item(points, (one, axis))
                squares = vec.fma(gaps, gaps, squares)
            slacks = vec.load(tiles, (tile, axes, 0), _LANES) + item(points, (one, axes))
            closer = vec.mask_bits(squares < slacks * item(costs, one))
            while closer:
                lane, closer = lowest_bit(closer), closer & closer - 1
                cost = vec.total(vec.select(vec.mask_of(1 << lane, _LANES), squares / slacks, 0.0))
                if clearly_below(cost, item(costs, one)) and tile * _LANES + lane != one:
                    put(costs, one, cost)
                    put(partners, one, tile * _LANES + lane)
