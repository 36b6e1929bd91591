"""K-means: search for good centres on a sample, then finish with Lloyd's algorithm on all rows."""

from dataclasses import replace

import numpy as np

from polars_cluster.distances.centres import means_of_rows
from polars_cluster.distances.content import content_keys, distinct_rows
from polars_cluster.distances.table import Table
from polars_cluster.distances.tiles import Tiles, Viewpoint, tile_rows, viewpoint_of
from polars_cluster.engines.breathing import breathe, settle
from polars_cluster.engines.lloyd import Partition, lloyd, lloyd_memory
from polars_cluster.engines.sampling import sample_rows
from polars_cluster.engines.seeding import SeedingRule, greedy_seeds, maxmin_seeds, random_seeds
from polars_cluster.runtime.arrays import Floats
from polars_cluster.runtime.memory import require_memory
from polars_cluster.runtime.progress import Progress
from polars_cluster.runtime.threads import map_items

_STARTS = 2
_SAMPLE = 4096
_PER = 256


def fit_kmeans(
    table: Table,
    k: int,
    init: Floats | SeedingRule | None,
    *,
    max_iter: int,
    tol: float,
    seed: int,
    progress: Progress,
) -> Partition:
    """The table has at least `k` distinct rows. With `init`, there is no search."""
    require_memory(
        lloyd_memory(table, k),
        f"k-means with {k:,} centres of {table.axes:,} numbers and levels",
        "lower `k`, or leave out the columns with the most levels.",
    )
    viewpoint = viewpoint_of(table)
    rng = np.random.default_rng(seed)
    size = max(_SAMPLE, _PER * k)
    groups = None
    if len(table) <= size and not isinstance(init, np.ndarray):
        # The whole fit then runs in content order, so that even ties ignore the order of rows.
        distinct = distinct_rows(table)
        table, groups = distinct.collapse(table), distinct.groups
    tiles = tile_rows(table, viewpoint)

    progress.stage("k-means: searching")
    if isinstance(init, np.ndarray):
        means = init
    elif groups is None:
        means = _start_from_sample(table, tiles, k, init, size, rng, progress)
    else:
        means = _start(table, viewpoint, k, init, rng, progress)
    progress.stage("k-means: refining", max_iter)
    partition = lloyd(table, tiles, means, max_iter=max_iter, tol=tol, progress=progress)
    return partition if groups is None else replace(partition, labels=partition.labels[groups])


def _start_from_sample(
    table: Table,
    tiles: Tiles,
    k: int,
    rule: SeedingRule | None,
    size: int,
    rng: np.random.Generator,
    progress: Progress,
) -> Floats:
    keys = content_keys(table)
    phase = float(rng.spawn(1)[0].random())
    sample = sample_rows(table, keys, size, phase)
    return _start(sample, tiles.viewpoint, k, rule, rng, progress)


def _start(
    sample: Table,
    viewpoint: Viewpoint,
    k: int,
    rule: SeedingRule | None,
    rng: np.random.Generator,
    progress: Progress,
) -> Floats:
    """Starting centres from distinct rows in content order."""
    if len(sample) <= k:
        return means_of_rows(sample, np.arange(k) % len(sample))
    if rule is not None:
        return (maxmin_seeds if rule == "maxmin" else random_seeds)(sample, k, rng)
    tiles = tile_rows(sample, viewpoint)

    def search(rng: np.random.Generator) -> Partition:
        seeds = greedy_seeds(sample, k, rng)
        return breathe(sample, tiles, settle(sample, tiles, seeds), rng, progress)

    found = map_items(search, rng.spawn(_STARTS), 0)
    return min(found, key=lambda partition: partition.objective).centres.means
