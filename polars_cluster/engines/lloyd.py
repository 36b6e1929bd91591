"""Lloyd's algorithm (1982): summarise blocks of rows, merge the summaries, move the centres.

Blocks are fixed and merged in order, so the answer is the same on any number of threads. A step
takes O(n k p) time at worst. Ties go to the first centre.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from polars_cluster.distances.blocks import Blocks, Held
from polars_cluster.distances.centres import (
    Centres,
    centres_at,
    means_of_rows,
    price_levels,
    squared_gap,
)
from polars_cluster.distances.content import distinct_rows
from polars_cluster.distances.few_centres import nearest_with_squares
from polars_cluster.distances.table import Table
from polars_cluster.distances.ties import TIE, ascending, clearly_below
from polars_cluster.distances.tiles import Tiles, tile_rows, viewpoint_of
from polars_cluster.engines.assignment import Assignment, rows_per_block
from polars_cluster.engines.cluster_sums import (
    WEIGHT,
    Totals,
    empty_totals,
    merge_blocks,
    sums_length,
)
from polars_cluster.engines.reassignment import Reassignment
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
    labels: Codes  # (n,), the nearest centre; empty unless the rows are held
    weights: Floats  # (k,)
    spreads: Floats  # (k,), the sum of squares about each cluster's mean, or snapped centre
    iterations: int
    converged: bool
    totals: Totals

    @property
    def objective(self) -> float:
        return float(self.spreads.sum())

    def cost(self, table: Table) -> Floats:
        """(k,): the sum of squares about each centre."""
        return _about_centres(self.totals, self.centres, table)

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
    return _run(Held(table), Assignment(table, tiles, means), means, max_iter, tol, progress, snap)


def lloyd_on(
    rows: Blocks,
    means: Floats,
    *,
    max_iter: int,
    tol: float,
    progress: Progress | None = None,
    snap: Snap | None = None,
) -> Partition:
    """The same on any rows. Unless they are held, a step may take a pass."""
    table = rows.table
    if isinstance(rows, Held):
        assignment = Assignment(table, tile_rows(table, viewpoint_of(table)), means)
        return _run(rows, assignment, means, max_iter, tol, progress, snap)
    passes = Reassignment(rows, means, moves=max_iter > 0)
    return _run(rows, passes, means, max_iter, tol, progress, snap)


def _run(
    rows: Blocks,
    assignment: Assignment | Reassignment,
    means: Floats,
    max_iter: int,
    tol: float,
    progress: Progress | None,
    snap: Snap | None,
) -> Partition:
    table, shifts = rows.table, np.zeros(len(means))
    centres, totals = centres_at(means.copy(), table.levels), empty_totals(table, len(means))
    _assign(rows, assignment, centres, shifts, totals)
    iterations, converged = 0, False
    while iterations < max_iter and not converged:
        iterations += 1
        targets = totals._replace(means=snap(totals.means)) if snap else totals
        gain, objective = _move(centres.means, table.levels.weights, targets, shifts)
        price_levels(centres, table.levels)
        repaired = gain > 0 and _assign(rows, assignment, centres, shifts, totals)
        converged = gain <= tol * objective and not repaired
        if progress:
            progress.advance()
    weights, labels = totals.weights.copy(), assignment.labels
    spreads = _about_centres(totals, centres, table) if snap else totals.spreads
    return Partition(centres, labels, weights, spreads, iterations, converged, totals)


def _about_centres(totals: Totals, centres: Centres, table: Table) -> Floats:
    gaps = np.square(totals.means - centres.means) @ table.axis_weights()
    spreads: Floats = totals.spreads + totals.weights * gaps
    return spreads


def lloyd_memory(table: Table, k: int) -> float:
    """Bytes that a run needs beside the table."""
    blocks = len(table) / rows_per_block(table, k) + 1
    return 16 * len(table) + 8 * k * sums_length(table) * (blocks + 8)


def _assign(
    rows: Blocks,
    assignment: Assignment | Reassignment,
    centres: Centres,
    shifts: Floats,
    totals: Totals,
) -> bool:
    """Bring the labels and totals up to date. Says whether an empty cluster needed repair."""
    table, repaired = rows.table, False
    while True:
        assignment.update(centres, shifts)
        empty, blurred = merge_blocks(assignment.summaries, table.levels.weights, totals)
        if not empty:
            break
        _relocate(rows, centres, np.flatnonzero(totals.counts == 0))
        assignment.restart(centres.means)
        repaired = True
    if blurred:
        assignment.restart(totals.means)
        assignment.update(centres, shifts)
        merge_blocks(assignment.summaries, table.levels.weights, totals)
    return repaired


def _farthest(centres: Centres, count: int, *tables: Table) -> Table:
    """Equal rows count once, and content, not position, breaks ties."""
    table = tables[0].followed_by(*tables[1:]) if tables[1:] else tables[0]
    if not len(table):
        return table
    squared, rank = nearest_with_squares(table, centres)[1], -min(count, len(table))
    far = np.flatnonzero((squared >= np.partition(squared, rank)[rank] * (1 - TIE)) & (squared > 0))
    far = far[distinct_rows(table.take(far)).firsts]
    return table.take(far[ascending(-squared[far])][:count])


def _relocate(rows: Blocks, centres: Centres, empty: Indices) -> None:
    """Put the centres of empty clusters on the rows that lie farthest from their own."""
    farthest = partial(_farthest, centres, len(empty))
    far = rows.fold(farthest, farthest)
    places = means_of_rows(far, np.arange(len(far)))
    if np.array_equal(places, centres.means[empty[: len(far)]]):
        raise ClusterValueError(
            f"`k` is {len(centres.means)}, but some rows differ by too little, "
            "beside the other columns, for float64 to form that many clusters",
            "lower `k`, or bring the columns to like sizes with `scale`.",
        )
    centres.means[empty[: len(far)]] = places
    price_levels(centres, rows.table.levels)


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
