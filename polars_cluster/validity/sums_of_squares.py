"""How the sum of squares between clusters divides among the axes."""

import numpy as np

from polars_cluster.distances.table import Table
from polars_cluster.runtime.arrays import Floats, Indices, owners_of, sum_runs


def between_squares(table: Table, means: Floats, weights: Floats, starts: Indices) -> Floats:
    """(groups, p + L): each axis' part. A group's clusters begin at its start."""
    groups = owners_of(starts)
    heaviest = np.lexsort((-weights, groups))[starts[groups]]
    means = means - means[heaviest]
    shares = weights / sum_runs(weights, starts)[groups]
    means -= sum_runs(means * shares[:, None], starts)[groups]
    squares = sum_runs(means * means * weights[:, None], starts)
    squares[:, table.width :] *= table.levels.weights
    return squares
