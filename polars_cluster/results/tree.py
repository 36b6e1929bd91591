"""What every result with a tree offers, whether its leaves are rows or columns."""

import numpy as np

from polars_cluster.encoding.options import check_number
from polars_cluster.engines.dendrogram import Dendrogram
from polars_cluster.exceptions import ClusterValueError
from polars_cluster.results.candidates import Wanted, check_no_criterion
from polars_cluster.runtime.arrays import Floats, Indices
from polars_cluster.validity.choice import Criterion


def dendrogram_columns(tree: Dendrogram, node_sizes: Indices) -> dict[str, Floats | Indices]:
    return {
        "node": np.arange(tree.rows, len(tree.sizes)),
        "left": tree.children[:, 0].copy(),
        "right": tree.children[:, 1].copy(),
        "height": tree.heights.copy(),
        "size": node_sizes[tree.rows :].copy(),
    }


def linkage_matrix(tree: Dendrogram) -> Floats:
    return np.column_stack([tree.children, tree.heights, tree.sizes[tree.rows :]])


def count_of_cut(tree: Dendrogram, wanted: Wanted | None, height: float | None) -> int:
    """The lowest, for a range."""
    if wanted is not None:
        return wanted.lowest
    if height is None:
        raise ClusterValueError("a cut needs `k` or `height`")
    return tree.clusters_at(float(height))


def check_cut(k: object, height: object, criterion: Criterion) -> Wanted | None:
    if k is not None and height is not None:
        raise ClusterValueError("both `k` and `height` are given", "a cut takes one of them.")
    if k is not None:
        return Wanted.of(k, criterion)
    if height is not None:
        check_number("`height`", height)
    check_no_criterion(criterion)
    return None
