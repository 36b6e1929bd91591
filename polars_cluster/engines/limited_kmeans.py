"""K-means with limits on the clusters' sizes (Bradley, Bennett and Demiriz, 2000).

Each step assigns the rows exactly, in about O(n k) time and memory beside the distances. Rows go in
content order, and equal ones may be parted.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polars_cluster.distances.centres import centres_at, cluster_means, squared_distances_to_all
from polars_cluster.distances.content import content_keys
from polars_cluster.distances.table import Table
from polars_cluster.distances.ties import clearly_below
from polars_cluster.engines.grouped_kmeans import starting_means
from polars_cluster.engines.partitions import Partitions, Task
from polars_cluster.engines.seeding import greedy_seeds
from polars_cluster.engines.transport import Transport
from polars_cluster.runtime.arrays import Codes, Floats
from polars_cluster.runtime.memory import require_memory
from polars_cluster.runtime.progress import Progress
from polars_cluster.runtime.threads import map_items

_SAMPLE, _SAMPLE_PER_CENTRE = 4096, 64
_STARTS, _TRIAL_STEPS, _TRIAL_TOLERANCE = 8, 40, 1e-4


class _Fit(NamedTuple):
    labels: Codes
    means: Floats
    objective: float
    iterations: int
    converged: bool


@dataclass(frozen=True)
class LimitedKMeans:
    least: int
    most: int | None
    max_iter: int
    tol: float
    rows: int | None = None  # if given, the limits are for so many, and are scaled to the table
    weighted: bool = True  # a resample's weights are copies, which limits cannot count

    def __call__(self, task: Task) -> Partitions:
        count, k = len(task.table), task.k
        require_memory(
            Transport.memory(count, k),
            f"k-means with size limits, on {count:,} rows and {k:,} clusters,",
            "lower `k`, or fit parts of the rows under `group_by`.",
        )
        if not self.weighted:
            task = task._replace(table=task.table.take(np.arange(count)))
        weights = task.table.row_weights()
        order = np.lexsort((weights, content_keys(task.table)))
        table, means = task.table.subset(order), starting_means(task)
        if task.start is None:
            means = self._search(task, table, means)
        task.progress.stage("k-means with size limits", self.max_iter)
        fit = self._descend(task, table, means, self.max_iter, self.tol, task.progress)
        labels = np.empty_like(fit.labels)
        labels[order] = fit.labels
        return Partitions.of_means(
            labels, fit.means, iterations=fit.iterations, converged=fit.converged
        )

    def _search(self, task: Task, table: Table, free: Floats) -> Floats:
        """The best centres without limits can be a poor start with them."""
        size = min(max(_SAMPLE, _SAMPLE_PER_CENTRE * task.k), len(table))
        sample = table.subset(np.arange(size) * len(table) // size)

        def trial(rng: np.random.Generator | None) -> _Fit:
            means = free if rng is None else greedy_seeds(sample, task.k, rng)
            return self._descend(task, sample, means, _TRIAL_STEPS, _TRIAL_TOLERANCE, Progress())

        others = np.random.default_rng(task.seed).spawn(min(_STARTS, 400 // task.k))
        best, *rest = map_items(trial, [None, *others], 10 * size * task.k)
        for each in rest:
            best = each if clearly_below(each.objective, best.objective) else best
        return best.means

    def _descend(
        self, task: Task, table: Table, means: Floats, max_iter: int, tol: float, progress: Progress
    ) -> _Fit:
        count, k, whole = len(table), task.k, self.rows or len(task.table)
        least = min(max(self.least * count // whole, 1), count // k)
        most = min(max(-(-(self.most or whole) * count // whole), -(-count // k)), count)
        transport, last, rows = Transport(count, k, least, most), math.inf, np.arange(count)
        for step in range(max(max_iter, 1)):
            costs = squared_distances_to_all(table, centres_at(means, table.levels))
            if len(table.rows.weights):
                costs *= table.rows.weights
            labels = transport.assign(costs)
            objective = float(costs[labels, rows].sum())
            if max_iter:
                means = task.geometry.as_centres(cluster_means(table, labels, k)[0])
            progress.advance()
            if last - objective <= tol * objective:
                return _Fit(labels, means, objective, step + 1, True)
            last = objective
        return _Fit(labels, means, objective, max_iter, False)
