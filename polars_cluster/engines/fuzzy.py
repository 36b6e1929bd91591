"""Fuzzy c-means (Bezdek, 1981), from the centres of k-means. A step takes O(n k p) time.

In many dimensions, and so on most text, the usual fuzziness of 2 draws the centres together until
they coincide. By default, the fuzziness is lowered until they stay apart.
"""

from functools import partial

import numpy as np

from polars_cluster.distances.blocks import Blocks, Held
from polars_cluster.distances.content import content_keys
from polars_cluster.distances.pool import is_long
from polars_cluster.distances.sampling import sample_rows
from polars_cluster.distances.table import Table
from polars_cluster.engines.grouped_kmeans import starting_means
from polars_cluster.engines.partitions import Partitions, Task
from polars_cluster.engines.soft import Settled, alternate, round_components
from polars_cluster.runtime.arrays import Floats
from polars_cluster.runtime.progress import Progress

_FUZZINESS = tuple(1 + 2.0**-halvings for halvings in range(8))
_SAMPLE, _SAMPLE_PER_CENTRE = 4096, 64
_TRIAL_STEPS, _TRIAL_TOLERANCE = 100, 1e-7
# Centres have collapsed if the closest two keep less than this share of their first distance.
_COLLAPSED = 1 / 3


def fuzzy(fuzziness: float | None, max_iter: int, tol: float, task: Task) -> Partitions:
    table, rows = task.table, task.rows
    if is_long(rows, task.k) and (fuzziness is None or task.start is None):
        fuzziness, means, bar = task.on_pool(partial(_start_on_pool, fuzziness, max_iter, tol))
    else:
        fuzziness, means, bar = _start(fuzziness, max_iter, task)
    task.progress.stage("fuzzy c-means", max_iter)
    found = _fit(rows, means, fuzziness, max_iter, tol, task.progress)
    objective, squares = found.grades.sums.totals.tolist()
    return Partitions.of_means(
        found.grades.labels,
        found.means,
        found.components,
        found.grades.sums.counts,
        iterations=found.iterations,
        converged=found.converged,
        objective=objective * table.unit * table.unit,
        partition_coefficient=squares / rows.weight,
        fuzziness=fuzziness,
        collapsed=_closest(found.means, table) < bar,
    )


def _start(fuzziness: float | None, max_iter: int, task: Task) -> tuple[float, Floats, float]:
    """The fuzziness, the first means, and the squared distance under which two have collapsed."""
    table, start = task.table, starting_means(task)
    bar = _COLLAPSED**2 * _closest(start, table)
    if fuzziness is not None:
        return fuzziness, start, bar
    size = max(_SAMPLE, _SAMPLE_PER_CENTRE * task.k)
    sample = Held(sample_rows(table, content_keys(table), size, 0.5)[0])
    for tried in _FUZZINESS:
        trial = _fit(sample, start, tried, _TRIAL_STEPS, _TRIAL_TOLERANCE, Progress())
        stopped = len(trial.means) < task.k or not (
            trial.converged or trial.iterations == _TRIAL_STEPS
        )
        if _closest(trial.means, table) >= bar and not stopped:
            break
    return tried, trial.means if task.start is None and max_iter else start, bar


def _start_on_pool(
    fuzziness: float | None, max_iter: int, tol: float, task: Task
) -> tuple[float, Floats, float]:
    fuzziness, means, bar = _start(fuzziness, max_iter, task)
    if task.start is None:
        means = _fit(task.rows, means, fuzziness, max_iter, tol, task.progress).means
    return fuzziness, means, bar


def _fit(
    rows: Blocks, means: Floats, fuzziness: float, max_iter: int, tol: float, progress: Progress
) -> Settled:
    table = rows.table
    return alternate(
        rows,
        means,
        round_components(means, table, fuzziness),
        lambda means, _: round_components(means, table, fuzziness),
        lambda gain, objective: gain < tol * objective or (tol > 0 and not objective),
        max_iter,
        progress,
    )


def _closest(means: Floats, table: Table) -> float:
    """The least squared distance between two centres."""
    weights = table.axis_weights()
    gaps = (np.square(means[:at] - means[at]) @ weights for at in range(1, len(means)))
    return float(min((each.min() for each in gaps), default=0.0))
