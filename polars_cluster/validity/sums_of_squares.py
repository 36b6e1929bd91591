"""How the sum of squares between clusters divides among the axes."""

from polars_cluster.distances.centres import cluster_means
from polars_cluster.distances.table import Table
from polars_cluster.runtime.arrays import Codes, Floats


def between_squares(table: Table, labels: Codes, k: int) -> Floats:
    """(p + L,): each axis' part of the between-cluster sum of squares."""
    means, weights = cluster_means(table, labels, k)
    means -= means[weights.argmax()].copy()
    means -= (means * (weights / weights.sum())[:, None]).sum(axis=0)
    squares: Floats = (means * means * weights[:, None]).sum(axis=0)
    squares[table.width :] *= table.levels.weights
    return squares
