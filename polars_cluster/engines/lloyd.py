"""Lloyd's algorithm (1982): summarise blocks of rows, merge the summaries, move the centres.

Blocks are fixed and merged in order, so the answer is the same on any number of threads. A step
takes O(n k p) time at worst. Ties go to the first centre.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from polars_cluster.distances.centres import (
    Centres,
    centres_at,
    means_of_rows,
    price_levels,
    squared_distances_to_own,
    squared_gap,
)
from polars_cluster.distances.content import content_keys
from polars_cluster.distances.table import Table
from polars_cluster.distances.ties import TIE, ascending, clearly_below
from polars_cluster.distances.tiles import Tiles
from polars_cluster.engines.assignment import Assignment, rows_per_block
from polars_cluster.engines.cluster_sums import (
    WEIGHT,
    Totals,
    empty_totals,
    merge_blocks,
    sums_length,
)
from polars_cluster.exceptions import ClusterValueError
from polars_cluster.runtime.arrays import Codes, Floats, Indices
from polars_cluster.runtime.compilation import kernel
from polars_cluster.runtime.progress import Progress
from polars_cluster.runtime.scalars import item, put

# From the clusters' means to the nearest centres of the kind that a method allows.
Snap: TypeAlias = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Partition:
    centres: Centres
    labels: Codes  # (n,), the nearest centre
    weights: Floats  # (k,)
    spreads: Floats  # (k,), the sum of squares about each cluster's mean, or snapped centre
    iterations: int
    converged: bool

    @property
    def objective(self) -> float:
        return float(self.spreads.sum())

    def or_better(self, other: "Partition") -> "Partition":
        return other if clearly_below(other.objective, self.objective) else self


def lloyd(
    table: Table,
    tiles: Tiles,
    means: Floats,
    *,
    max_iter: int,
    tol: float,
    progress: Progress | None = None,
    snap: Snap | None = None,
) -> Partition:
    """Improve `means` until a step gains at most `tol` of the objective. No cluster is empty."""
    centres, shifts = centres_at(means.copy(), table.levels), np.zeros(len(means))
    assignment, totals = Assignment(table, tiles, means), empty_totals(table, len(means))
    _assign(table, assignment, centres, shifts, totals)
    iterations, converged = 0, False
    while iterations < max_iter and not converged:
        iterations += 1
        targets = totals._replace(means=snap(totals.means)) if snap else totals
        gain, objective = _move(centres.means, table.levels.weights, targets, shifts)
        price_levels(centres, table.levels)
        repaired = gain > 0 and _assign(table, assignment, centres, shifts, totals)
        converged = gain <= tol * objective and not repaired
        if progress:
            progress.advance()
    weights, spreads = totals.weights.copy(), totals.spreads
    if snap:
        gaps = np.square(totals.means - centres.means) @ table.axis_weights()
        spreads = spreads + weights * gaps
    return Partition(centres, assignment.labels, weights, spreads, iterations, converged)


def lloyd_memory(table: Table, k: int) -> float:
    """Bytes that a run needs beside the table."""
    blocks = len(table) / rows_per_block(table, k) + 1
    return 16 * len(table) + 8 * k * sums_length(table) * (blocks + 8)


def _assign(
    table: Table, assignment: Assignment, centres: Centres, shifts: Floats, totals: Totals
) -> bool:
    """Bring the labels and totals up to date. Says whether an empty cluster needed repair."""
    repaired = False
    while True:
        assignment.update(centres, shifts)
        empty, blurred = merge_blocks(assignment.summaries, table.levels.weights, totals)
        if not empty:
            break
        _relocate(table, centres, assignment.labels, np.flatnonzero(totals.counts == 0))
        assignment.restart(centres.means)
        repaired = True
    if blurred:
        assignment.restart(totals.means)
        assignment.update(centres, shifts)
        merge_blocks(assignment.summaries, table.levels.weights, totals)
    return repaired


def _relocate(table: Table, centres: Centres, labels: Codes, empty: Indices) -> None:
    """Put the centres of empty clusters on the rows that lie farthest from their own."""
    squared = squared_distances_to_own(table, centres, labels)
    cutoff = np.partition(squared, -len(empty))[-len(empty)]
    far = np.flatnonzero((squared >= cutoff * (1 - TIE)) & (squared > 0))
    # Equal rows count once, and content, not position, breaks ties.
    far = far[np.unique(content_keys(table.take(far)), return_index=True)[1]]
    far = far[ascending(-squared[far])][: len(empty)]
    places = means_of_rows(table, far)
    if np.array_equal(places, centres.means[empty[: len(far)]]):
        raise ClusterValueError(
            f"`k` is {len(centres.means)}, but some rows differ by too little, "
            "beside the other columns, for float64 to form that many clusters",
            "lower `k`, or bring the columns to like sizes with `scale`.",
        )
    centres.means[empty[: len(far)]] = places
    price_levels(centres, table.levels)


@kernel
def _move(
    means: Floats, level_weights: Floats, totals: Totals, shifts: Floats
) -> tuple[float, float]:
    """Overwrite `means` and `shifts` from the totals. Gives the gain and the new objective."""
    gain = objective = 0.0
    for cluster in range(means.shape[0]):
        squared = squared_gap(totals.means, cluster, means, cluster, level_weights)
        for axis in range(means.shape[1]):
            put(means, (cluster, axis), item(totals.means, (cluster, axis)))
        put(shifts, cluster, math.sqrt(squared))
        gain += squared * item(totals.sums, (cluster, WEIGHT))
        objective += item(totals.spreads, cluster)
    return gain, objective
