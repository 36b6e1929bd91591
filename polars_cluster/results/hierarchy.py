"""A tree of clusters, and the clusterings that cut it."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import polars as pl

from polars_cluster.encoding.encoder import Encoded
from polars_cluster.encoding.options import check_number, check_whole
from polars_cluster.engines.dendrogram import Dendrogram
from polars_cluster.exceptions import ClusterValueError
from polars_cluster.results.clustering import Clustering
from polars_cluster.results.result import Result
from polars_cluster.runtime.arrays import Floats, Indices


class Hierarchy(Result):
    """A tree whose leaves are the fitted rows. `cut` turns it into clusters."""

    _tree: Dendrogram
    _attached: Indices | None

    def __init__(
        self,
        encoded: Encoded,
        name: str,
        facts: Mapping[str, object],
        tree: Dendrogram,
        attached: Indices | None,
    ) -> None:
        """`attached` gives each weightless row the leaf whose cluster it shares."""
        Result.__init__(self, encoded, name, facts)
        vars(self).update(_tree=tree, _attached=attached)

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
                "size": tree.sizes[tree.rows :].copy(),
            }
        )

    @property
    def leaves(self) -> pl.DataFrame:
        """The leaves in drawing order: `node`, then the `id` columns or else the input `row`."""
        return self._leaves.clone()

    def cut(self, k: int | None = None, *, height: float | None = None) -> "HierarchyCut":
        """Cut the tree into clusters.

        Parameters
        ----------
        k
            The exact number of clusters, up to the number of distinct rows.
        height
            Instead of `k`: keep the merges up to and at this height.
        """
        check_cut(k, height)
        if height is not None:
            k = self._tree.clusters_at(float(height))
        if k is None:
            raise ClusterValueError("a cut needs `k` or `height`")
        self._encoded.require_distinct_rows(int(k), self._tree.distinct)
        return HierarchyCut(self, int(k))

    def to_scipy(self) -> Floats:
        """The linkage matrix that `scipy.cluster.hierarchy` takes."""
        tree = self._tree
        return np.column_stack([tree.children, tree.heights, tree.sizes[tree.rows :]])

    def __repr__(self) -> str:
        tops = ", ".join(f"{height:.4g}" for height in self._tree.heights[:-7:-1])
        return self._headline() + (f"\n  top heights: {tops}" if tops else "")

    @cached_property
    def _leaves(self) -> pl.DataFrame:
        encoded, nodes = self._encoded, self._tree.drawing_order()
        rows = nodes if encoded.fitted_rows is None else encoded.fitted_rows[nodes]
        ids = {name: encoded.frame[name].alias("value").gather(rows) for name in encoded.ids}
        return pl.DataFrame({"node": pl.Series(nodes)} | (ids or {"row": pl.Series(rows)}))


class HierarchyCut(Clustering, Hierarchy):
    """A `Clustering` cut from a tree. It has the tree's members too, so it can be cut again."""

    def __init__(self, whole: Hierarchy, k: int) -> None:
        known = whole._encoded, whole._name, whole._facts
        leaves = whole._tree.cut(k)
        labels = [leaves] if whole._attached is None else [leaves, leaves[whole._attached]]
        Hierarchy.__init__(self, *known, whole._tree, whole._attached)
        Clustering.__init__(self, *known, labels, k)


def check_cut(k: object, height: object) -> None:
    if k is not None and height is not None:
        raise ClusterValueError("both `k` and `height` are given", "a cut takes one of them.")
    if k is not None:
        check_whole("`k`", k, least=1)
    if height is not None:
        check_number("`height`", height)
