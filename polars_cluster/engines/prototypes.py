"""K-prototypes (Huang, 1998): k-means whose centres hold one level of each column."""

from functools import partial

import numpy as np

from polars_cluster.distances.table import Levels, Table
from polars_cluster.engines.kmeans import fit_kmeans, require_kmeans_memory
from polars_cluster.engines.partitions import Partitions, Task
from polars_cluster.runtime.arrays import Floats
from polars_cluster.runtime.compilation import brief_kernel
from polars_cluster.runtime.elementary import ROUNDER
from polars_cluster.runtime.scalars import item, put

# Shares are rounded to so many steps, so that the noise of sums breaks no tie.
_STEPS = 1e9


def kprototypes(max_iter: int, task: Task) -> Partitions:
    table, k = task.table, task.k
    require_kmeans_memory(table, k, k)
    fit = fit_kmeans(
        *(task.rows, k, task.start),
        max_iter=max_iter,
        tol=1e-6 if table.width else 0.0,
        seed=task.seed,
        progress=task.progress,
        snap=partial(_modes, table) if table.rows.slots else None,
    )
    return Partitions.of_lloyd(fit, table)


def _modes(table: Table, means: Floats) -> Floats:
    """The level that costs its rows least, the first among equals; and the tags that most have."""
    modes = means.copy()
    _snap_shares(table.levels, table.width, modes)
    return modes


@brief_kernel
def _snap_shares(levels: Levels, width: int, means: Floats) -> None:
    weights, starts, leads, _ = levels
    for centre in range(means.shape[0]):
        for column in range(starts.shape[0] - 1):
            best, least = item(starts, column), np.inf
            for level in range(item(starts, column), item(starts, column + 1)):
                share = (item(means, (centre, width + level)) * _STEPS + ROUNDER - ROUNDER) / _STEPS
                cost = item(weights, level) * (1 - 2 * share)
                if leads[level] and share > 0 and cost < least:
                    best, least = level, cost
                put(means, (centre, width + level), not leads[level] and share > 0.5)
            put(means, (centre, width + best), 1.0)
