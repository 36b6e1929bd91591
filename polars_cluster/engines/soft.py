"""The loop that the soft methods share: grade the rows, then move the components."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from polars_cluster.distances.blocks import Blocks, Held, add_parts
from polars_cluster.distances.centres import centres_at
from polars_cluster.distances.table import Table
from polars_cluster.engines.blanks import Grader
from polars_cluster.engines.grades import Components, Grades, Sums
from polars_cluster.runtime.arrays import Floats
from polars_cluster.runtime.compilation import brief_kernel
from polars_cluster.runtime.progress import Progress
from polars_cluster.runtime.scalars import add_to, item, put

# The fields of `Components` that have an entry per component.
_OWN = "means", "factors", "level_costs", "offsets"


class Settled(NamedTuple):
    means: Floats  # (k, p + L)
    components: Components
    grades: Grades
    iterations: int
    converged: bool


def alternate(
    rows: Blocks,
    means: Floats,
    components: Components,
    update: Callable[[Floats, Sums], Components],
    is_small: Callable[[float, float], bool],
    max_iter: int,
    progress: Progress,
) -> Settled:
    """Until a step's gain, beside the objective, `is_small`.

    If a component ends up with no row of its own, the last state in which each had one is given.
    If there was none, the fit goes on without it.
    """
    grade = grader_of(rows, components.blanks)
    state = whole = Settled(means, components, grade(components), 0, False)
    while state.iterations < max_iter and not state.converged:
        sums = state.grades.sums
        means = moved(state.means, sums)
        grades = grade(components := update(means, sums))
        objective = float(grades.sums.totals[0])
        converged = is_small(abs(float(sums.totals[0]) - objective), objective)
        state = Settled(means, components, grades, state.iterations + 1, converged)
        whole = state if grades.sums.counts.all() else whole
        progress.advance()
    if not (held := whole.grades.sums.counts > 0).all():
        kept = whole.components._replace(**{n: getattr(whole.components, n)[held] for n in _OWN})
        return alternate(rows, whole.means[held], kept, update, is_small, max_iter, progress)
    return whole


def grader_of(rows: Blocks, blanks: Floats) -> Callable[[Components], Grades]:
    """It takes the sums, and gives labels only for rows that are held."""
    if isinstance(rows, Held):
        return partial(Grader(rows.table, blanks), summed=True)

    def grade(components: Components) -> Grades:
        sums = rows.fold(partial(_sums, components), add_parts)
        return Grades(np.empty(0, np.int32), sums, np.empty((0, 0)))

    return grade


def _sums(components: Components, table: Table) -> Sums:
    return Grader(table, components.blanks)(components, summed=True).sums


def moved(means: Floats, sums: Sums) -> Floats:
    """The weighted means. A component with no weight stays where it is."""
    means = means.copy()
    _move(sums.masses, sums.gaps, sums.levels, means)
    return means


@brief_kernel
def _move(masses: Floats, gaps: Floats, levels: Floats, means: Floats) -> None:
    for part in range(means.shape[0]):
        mass, width = item(masses, part), gaps.shape[1]
        for axis in range(width if mass > 0 else 0):
            add_to(means, (part, axis), item(gaps, (part, axis)) / mass)
        for level in range(levels.shape[1] if mass > 0 else 0):
            put(means, (part, width + level), item(levels, (part, level)) / mass)


def round_components(means: Floats, table: Table, fuzziness: float) -> Components:
    """Those whose costs are squared Euclidean distances."""
    k, width, costs = len(means), table.width, centres_at(means, table.levels).level_costs
    return Components(
        means[:, :width].copy(),
        np.ones((k, 1, width)),
        costs,
        np.zeros(k),
        fuzziness,
        np.full(width, np.nan),
    )
