"""Fuzzy c-means (Bezdek, 1981), from the centres of k-means. A step takes O(n k p) time.

In many dimensions, and so on most text, the usual fuzziness of 2 draws the centres together until
they coincide. By default, the fuzziness is lowered until they stay apart.
"""

import numpy as np

from polars_cluster.distances.content import content_keys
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
    table, start = task.table, starting_means(task)
    bar, means = _COLLAPSED**2 * _closest(start, table), start
    if fuzziness is None:
        size = max(_SAMPLE, _SAMPLE_PER_CENTRE * task.k)
        sample = sample_rows(table, content_keys(table), size, 0.5)[0]
        for fuzziness in _FUZZINESS:
            trial = _fit(sample, start, fuzziness, _TRIAL_STEPS, _TRIAL_TOLERANCE, Progress())
            stopped = len(trial.means) < task.k or not (
                trial.converged or trial.iterations == _TRIAL_STEPS
            )
            if _closest(trial.means, table) >= bar and not stopped:
                break
        means = trial.means if task.start is None and max_iter else start
    assert fuzziness is not None
    task.progress.stage("fuzzy c-means", max_iter)
    found = _fit(table, means, fuzziness, max_iter, tol, task.progress)
    objective, squares = found.grades.sums.totals.tolist()
    return Partitions.of_means(
        found.grades.labels,
        found.means,
        found.components,
        iterations=found.iterations,
        converged=found.converged,
        objective=objective * table.unit * table.unit,
        partition_coefficient=squares / table.row_weights().sum(),
        fuzziness=fuzziness,
        collapsed=_closest(found.means, table) < bar,
    )


def _fit(
    table: Table, means: Floats, fuzziness: float, max_iter: int, tol: float, progress: Progress
) -> Settled:
    return alternate(
        table,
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
