"""Reducing a table to a few weighted centres, on which a tree can be built.

Centres are spread over a sample by k-means++ in the metric itself, but for Gower's, where a
row with a null would stand in for all that agree on the rest. Where the metric has means, Lloyd's
algorithm then improves them on the sample. Every row goes to its nearest centre.
"""

from dataclasses import dataclass

import numpy as np

from polars_cluster.distances.centres import cluster_means, means_of_rows
from polars_cluster.distances.content import content_keys, count_distinct, distinct_rows
from polars_cluster.distances.geometry import Geometry
from polars_cluster.distances.pairs import all_pairs
from polars_cluster.distances.sampling import sample_rows
from polars_cluster.distances.table import Table
from polars_cluster.distances.tiles import tile_rows, viewpoint_of
from polars_cluster.engines.breathing import settle
from polars_cluster.engines.lloyd import lloyd, lloyd_memory
from polars_cluster.engines.rules import Locator, MeanLeaves, RowLeaves
from polars_cluster.engines.seeding import draw
from polars_cluster.runtime.arrays import Floats, Indices, sum_by
from polars_cluster.runtime.memory import require_memory
from polars_cluster.runtime.progress import Progress

_SEEDING_PER_CENTRE = 12
_SAMPLE_PER_CENTRE = 48
_LEAST_SAMPLE = 8192


@dataclass(frozen=True)
class Summary:
    centres: Table  # with the weight of their rows
    labels: Indices  # (n,), each row's centre
    spreads: Floats  # each centre's sum of squares, where the metric has those
    leaves: Locator  # finds the centres of further rows
    exact: bool  # whether the centres are simply the distinct rows


def summarise(
    geometry: Geometry, table: Table, size: int, seed: int, progress: Progress
) -> Summary:
    """At most `size` centres. The table has been through `geometry.points`."""
    if count_distinct(table, size + 1) <= size:
        distinct = distinct_rows(table)
        centres = distinct.collapse(table)
        leaves = RowLeaves(centres.rows, stand_ins=False)
        return Summary(centres, distinct.groups, np.zeros(len(centres)), leaves, exact=True)
    if geometry.has_points:
        require_memory(
            lloyd_memory(table, size),
            f"a summary by {size:,} centres of {table.axes:,} numbers and levels",
            "lower `summarize`, or leave out the columns with the most levels.",
        )
    rng, keys = np.random.default_rng(seed), content_keys(table)

    def sample_of(per_centre: int) -> Table:
        return sample_rows(table, keys, max(_LEAST_SAMPLE, per_centre * size), rng.random())[0]

    sample = sample_of(_SEEDING_PER_CENTRE)
    if len(sample) < size:
        # A few rows fill most of the table, and the sample with them.
        sample = distinct_rows(table, keys).collapse(table)
    seeds = sample.take(_spread_over(*geometry.gapless(sample), size, rng, progress))
    if geometry.has_points:
        means = means_of_rows(seeds, np.arange(len(seeds)))
        return _by_means(geometry, table, sample_of(_SAMPLE_PER_CENTRE), means, progress)
    labels = RowLeaves(seeds.rows, stand_ins=True).locate(geometry, table, progress)
    weights = sum_by(labels, table.row_weights(), len(seeds))
    # A centre at distance 0 from an earlier one gets no rows.
    used = weights > 0
    centres = seeds.take(np.flatnonzero(used), weights[used])
    leaves = RowLeaves(centres.rows, stand_ins=True)
    return Summary(
        centres, (np.cumsum(used) - 1)[labels], np.zeros(len(centres)), leaves, exact=False
    )


def _spread_over(
    geometry: Geometry, sample: Table, size: int, rng: np.random.Generator, progress: Progress
) -> Indices:
    """Rows with chances by weight and squared distance from those picked; fewer if none is left."""
    space, weights = geometry.space(sample), sample.row_weights()
    picks, nearest, masses = list[int](), np.full(len(sample), np.inf), weights
    progress.stage("summarising: choosing centres", size)
    while len(picks) < size:
        picks.append(int(draw(masses, 1, rng)[0]))
        np.minimum(nearest, all_pairs(space.take(np.array(picks[-1:])), space)[0], out=nearest)
        if not (farthest := nearest.max()):
            break
        masses = weights * np.square(nearest / farthest)
        progress.advance()
    return np.array(picks)


def _by_means(
    geometry: Geometry, table: Table, sample: Table, means: Floats, progress: Progress
) -> Summary:
    progress.stage("summarising: assigning rows")
    viewpoint = viewpoint_of(table)
    if len(sample) > len(means):
        means = settle(sample, tile_rows(sample, viewpoint), means).centres.means
    partition = lloyd(table, tile_rows(table, viewpoint), means, max_iter=0, tol=0.0)
    means, weights = cluster_means(table, partition.labels, len(means))
    means[:, table.width :] *= np.sqrt(table.levels.weights)
    centres = Table.of_numbers(geometry.as_centres(means), weights, table.unit)
    labels, leaves = partition.labels.astype(np.int64), MeanLeaves(partition.centres)
    return Summary(centres, labels, partition.spreads, leaves, exact=False)
