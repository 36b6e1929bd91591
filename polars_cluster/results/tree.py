"""What every result with a tree offers, whether its leaves are rows or columns."""

import numpy as np
import polars as pl

from polars_cluster.encoding.options import check_number, check_whole
from polars_cluster.engines.dendrogram import Dendrogram
from polars_cluster.exceptions import ClusterValueError
from polars_cluster.results.result import Immutable
from polars_cluster.runtime.arrays import Floats, Indices


class Tree(Immutable):
    _tree: Dendrogram

    @property
    def dendrogram(self) -> pl.DataFrame:
        """Per merge, in order: its `node`, the `left` and `right` nodes, its `height` and `size`.

        Numbers and heights are SciPy's: the n leaves are nodes 0 to n - 1, in input order.
        """
        tree = self._tree
        return pl.DataFrame(
            {
                "node": np.arange(tree.rows, len(tree.sizes)),
                "left": tree.children[:, 0].copy(),
                "right": tree.children[:, 1].copy(),
                "height": tree.heights.copy(),
                "size": self._node_sizes()[tree.rows :].copy(),
            }
        )

    def to_scipy(self) -> Floats:
        """The linkage matrix that `scipy.cluster.hierarchy` takes. Its sizes count leaves."""
        tree = self._tree
        return np.column_stack([tree.children, tree.heights, tree.sizes[tree.rows :]])

    def _node_sizes(self) -> Indices:
        return self._tree.sizes

    def _count_of_cut(self, k: int | None, height: float | None) -> int:
        check_cut(k, height)
        if height is not None:
            return self._tree.clusters_at(float(height))
        if k is None:
            raise ClusterValueError("a cut needs `k` or `height`")
        return int(k)


def check_cut(k: object, height: object) -> None:
    if k is not None and height is not None:
        raise ClusterValueError("both `k` and `height` are given", "a cut takes one of them.")
    if k is not None:
        check_whole("`k`", k, least=1)
    if height is not None:
        check_number("`height`", height)
