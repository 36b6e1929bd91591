"""K-means: search for good centres on a sample, then finish with Lloyd's algorithm on all rows.

On a long table, all of that first runs on a pool, so that few steps on all rows remain.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from polars_cluster.distances.blocks import Blocks
from polars_cluster.distances.centres import cluster_means, means_of_rows, squared_distances_to_own
from polars_cluster.distances.content import content_keys, require_distinct
from polars_cluster.distances.few_centres import nearest_with_squares
from polars_cluster.distances.pool import Pool, is_long
from polars_cluster.distances.sampling import sample_rows, thin
from polars_cluster.distances.stack import Stack
from polars_cluster.distances.table import Table
from polars_cluster.distances.tiles import Tiles, tile_rows, viewpoint_of
from polars_cluster.engines import hartigan
from polars_cluster.engines.breathing import breathe, settle
from polars_cluster.engines.lloyd import Partition, Snap, lloyd, lloyd_memory, lloyd_on
from polars_cluster.engines.one_axis import best_means, has_one_axis
from polars_cluster.engines.seeding import SeedingRule, greedy_seeds, maxmin_seeds, random_seeds
from polars_cluster.runtime.arrays import Floats
from polars_cluster.runtime.memory import require_memory
from polars_cluster.runtime.progress import Progress
from polars_cluster.runtime.threads import map_items

_LEAST_SAMPLE = 4096
_SAMPLE_PER_CENTRE = 128
_SEEDING_PER_CENTRE = 32
_MODEST = 2**16
# With more centres, the luck of a start averages out, and one search does as well as two.
_FEW_CENTRES = 24
# On all rows, the sum of squares may exceed that of the pool by this share through chance alone.
_SURPRISE = 0.005


def require_kmeans_memory(table: Table, k: int, centres: int) -> None:
    """For a fit with `k` clusters, or for so many centres in all groups."""
    require_memory(
        lloyd_memory(table, min(k, centres)) + 32 * centres * table.axes,
        f"k-means with {centres:,} centres of {table.axes:,} numbers and levels",
        "lower `k`, or leave out the columns with the most levels.",
    )


def fit_kmeans(
    rows: Blocks,
    k: int,
    init: Floats | SeedingRule | None,
    *,
    max_iter: int,
    tol: float,
    seed: int,
    progress: Progress,
    snap: Snap | None = None,
) -> Partition:
    """There are at least `k` distinct rows, held unless long. With `init`, there is no search."""

    def refine(means: Floats) -> Partition:
        progress.stage("k-means: refining", max_iter)
        means = snap(means) if snap else means
        return lloyd_on(rows, means, max_iter=max_iter, tol=tol, progress=progress, snap=snap)

    if isinstance(init, np.ndarray):
        return refine(init)
    fit_table = partial(_fit_table, k, init, max_iter, tol, seed, snap)
    if not is_long(rows, k):
        return fit_table(progress, rows.table)
    progress.stage("k-means: searching")
    phase, search = np.random.default_rng(seed).random(), partial(_search_pool, k, fit_table)
    means, expected = Pool.of(rows, k, phase).hand_to(search)
    fit = refine(means)
    if init is None and fit.objective > expected * (1 + _SURPRISE):
        # A few far rows count for much, and the pool missed or overstated them.
        importance = partial(_importance, replace(fit, labels=np.empty(0, np.int32)))
        return fit.or_better(refine(Pool.of(rows, k, phase, importance).hand_to(search)[0]))
    return fit


def _search_pool(
    k: int, fit_table: Callable[[Progress, Table], Partition], pool: Table
) -> tuple[Floats, float]:
    require_distinct(k, len(pool))
    fit = fit_table(Progress(), pool)
    return fit.centres.means, fit.objective


def _fit_table(
    k: int,
    init: SeedingRule | None,
    max_iter: int,
    tol: float,
    seed: int,
    snap: Snap | None,
    progress: Progress,
    table: Table,
) -> Partition:
    tiles = tile_rows(table, viewpoint_of(table))

    def refine(rows: Table, tiles: Tiles, means: Floats) -> Partition:
        progress.stage("k-means: refining", max_iter)
        means = snap(means) if snap else means
        return lloyd(rows, tiles, means, max_iter=max_iter, tol=tol, progress=progress, snap=snap)

    def searched(sample: Table) -> Floats:
        size = len(sample) if complete else _short_size(table, k)
        if size <= _most_short(sample, k, snap):
            if not complete:
                few = _thinned(sample, _SEEDING_PER_CENTRE * k, rng)
                sample = resampled(_search_short(few, k, seed), size)
            return _search_short(sample, k, seed)
        means = settle(sample, tiled(sample), _seed(sample, k, rng)).centres.means
        sample = sample if complete else resampled(means, _sample_size(k))
        return _search(sample, tiled(sample), means, rng, progress, snap)

    def resampled(rough: Floats, size: int) -> Table:
        importance = _importance(_assign(table, tiles, rough), table)
        return sample_rows(table, keys, size, rng.random(), importance)[0]

    def tiled(rows: Table) -> Tiles:
        return tile_rows(rows, tiles.viewpoint)

    progress.stage("k-means: searching")
    rng, keys = np.random.default_rng(seed), content_keys(table)
    sample, complete = sample_rows(table, keys, _sample_size(k), rng.random())
    if len(sample) <= k:
        means = means_of_rows(sample, np.arange(k) % len(sample))
    elif init:
        means = (maxmin_seeds if init == "maxmin" else random_seeds)(sample, k, rng)
    elif has_one_axis(table, k) and not snap:
        means = best_means(sample if complete else table, k)
    else:
        means = searched(sample)
    if not complete:
        return refine(table, tiles, means)
    # The sample is the table, in content order, so that even ties ignore the order of rows.
    fit = refine(sample, tiled(sample), means)
    return replace(fit, labels=_assign(table, tiles, fit.centres.means).labels)


def _sample_size(k: int, least: int = _LEAST_SAMPLE) -> int:
    return max(least, _SAMPLE_PER_CENTRE * k)


def _short_size(table: Table, k: int) -> int:
    """A sample for Hartigan's search, which should not outlast the steps on all rows by much."""
    return _sample_size(k, _LEAST_SAMPLE // (4 if len(table) < _MODEST else 1))


def _most_short(sample: Table, k: int, snap: Snap | None) -> int:
    """The best means are a good start for directions, but a poor one for modes."""
    return 0 if snap and sample.rows.slots else hartigan.most_rows(sample, k)


def _search_short(sample: Table, k: int, seed: int) -> Floats:
    labels, group = np.empty(len(sample), np.int32), np.zeros(1, np.int64)
    (found,) = hartigan.search_groups(Stack.of(sample), group, k, seed, labels, Progress())
    return np.resize(cluster_means(sample, labels, found)[0], (k, sample.axes))


def _assign(table: Table, tiles: Tiles, means: Floats) -> Partition:
    return lloyd(table, tiles, means, max_iter=0, tol=0.0)


def _seed(sample: Table, k: int, rng: np.random.Generator) -> Floats:
    """Seeding costs as much as many steps, so it looks at part of a large sample."""
    size = max(_LEAST_SAMPLE // 4, _SEEDING_PER_CENTRE * k)
    return greedy_seeds(_thinned(sample, size, rng), k, rng)


def _thinned(sample: Table, size: int, rng: np.random.Generator) -> Table:
    return sample.subset(np.flatnonzero(thin(np.ones(len(sample)), size, rng.random())))


def _importance(rough: Partition, table: Table) -> Floats:
    """How much each row can matter, judged from rough centres.

    An even sample misses a few far rows that deserve a centre, and is thin in small clusters.
    """
    if len(labels := rough.labels):
        importance = squared_distances_to_own(table, rough.centres, labels)
    else:
        labels, importance = nearest_with_squares(table, rough.centres)
    importance /= rough.objective or np.inf
    importance += (1 / rough.weights.sum() + 1 / (len(rough.weights) * rough.weights)).take(labels)
    return importance


def _search(
    sample: Table,
    tiles: Tiles,
    first: Floats,
    rng: np.random.Generator,
    progress: Progress,
    snap: Snap | None,
) -> Floats:
    """The best centres found from `first` and from a fresh start."""
    k = len(first)
    if len(sample) <= k:
        return first
    starts = [first, _seed(sample, k, rng)] if k <= _FEW_CENTRES else [first]

    def improve(start: tuple[Floats, np.random.Generator]) -> Partition:
        return breathe(
            sample, tiles, settle(sample, tiles, start[0], snap), start[1], progress, snap
        )

    # Threads pay only if a single step outlasts handing over the GIL.
    step_cost = 4 * len(sample) * sample.row_cost
    found = map_items(improve, list(zip(starts, rng.spawn(2), strict=False)), step_cost)
    return found[0].or_better(found[-1]).centres.means
