"""A tree of clusters of rows, and the clusterings that cut it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from polars_cluster.distances.table import Table
from polars_cluster.encoding.encoder import Encoded
from polars_cluster.engines.dendrogram import Dendrogram
from polars_cluster.exceptions import ClusterValueError
from polars_cluster.results.clustering import Clustering
from polars_cluster.results.pairs import Form, Keys, check_pairs, pair_frame
from polars_cluster.results.result import Result
from polars_cluster.results.tree import Tree
from polars_cluster.runtime.arrays import Floats, Indices
from polars_cluster.validity import trees


@dataclass(frozen=True)
class Leaves:
    """The leaves are the fitted rows, or the centres of a summary."""

    table: Table  # through `geometry.points`
    of_weightless: Indices | None  # the leaf whose cluster each weightless row shares
    of_fitted: Indices | None = None  # in a summary, each fitted row's leaf
    spreads: Floats | float = 0.0  # and the sum of squares within each leaf


class Hierarchy(Result, Tree):
    """A tree whose leaves are the fitted rows, or a summary's centres. `cut` gives clusters."""

    _leaves: Leaves

    def __init__(
        self,
        encoded: Encoded,
        name: str,
        facts: Mapping[str, object],
        tree: Dendrogram,
        leaves: Leaves,
    ) -> None:
        Result.__init__(self, encoded, name, facts)
        vars(self).update(_tree=tree, _leaves=leaves)

    @property
    def leaves(self) -> pl.DataFrame:
        """The leaves in drawing order: `node`, then the `id` columns or else the input `row`.

        Under `summarize`: `node`, and its `size` in rows.
        """
        return self._drawn_leaves.clone()

    @property
    def merges(self) -> pl.DataFrame:
        """Per merge, in order, the figures for choosing a cut.

        `clusters` is how many it leaves, and `gap` how much higher the next merge is. Where the
        metric has means: `variance_lost`, the share of the total sum of squares that it adds;
        `r_squared`, the share that still lies between clusters; `pseudo_f` and `pseudo_t2`.
        """
        return self._merges.clone()

    @property
    def coefficient(self) -> float:
        """The agglomerative or divisive coefficient: near 1 where the clusters are distinct."""
        return trees.structure_coefficient(self._tree.children, self._tree.heights)

    def cophenetic(self, *, form: Form = "long") -> pl.DataFrame:
        """The height at which each two leaves join, laid out as by `df.cluster.distances`.

        Under `summarize`, the leaves go by `node`.
        """
        encoded, rows = self._encoded, self._leaf_rows()
        if self._leaves.of_fitted is None:
            keys = Keys(encoded.frame, encoded.ids).only(rows)
        else:
            keys = Keys(pl.DataFrame({"node": np.arange(self._tree.rows)}), ["node"])
        check_pairs(keys, None, form, "distance", "`cophenetic_correlation` needs no such frame.")
        values = trees.cophenetic_distances(self._drawing(), later=form == "long")
        return pair_frame(values, keys, None, form, "distance")

    def cophenetic_correlation(self) -> float:
        """How well the heights at which leaves join follow their distances; 1 is perfect.

        It takes quadratic time and linear memory.
        """
        space = self._encoded.geometry.on_points().space(self._leaves.table)
        return trees.cophenetic_correlation(space, self._drawing())

    def cut(self, k: int | None = None, *, height: float | None = None) -> "HierarchyCut":
        """Cut the tree into clusters.

        Parameters
        ----------
        k
            The exact number of clusters, up to the number of distinct rows.
        height
            Instead of `k`: keep the merges before the first that is above this height.
        """
        k = self._count_of_cut(k, height)
        if k > self._tree.rows and not self._facts["exact"]:
            raise ClusterValueError(
                f"`k` is {k:,}, but the summary has only {self._tree.rows:,} centres",
                "lower `k`, or raise `summarize`.",
            )
        self._encoded.require_distinct_rows(k, self._tree.distinct)
        return HierarchyCut(self, k)

    def __repr__(self) -> str:
        tops = ", ".join(f"{height:.4g}" for height in self._tree.heights[:-7:-1])
        return self._headline() + (f"\n  top heights: {tops}" if tops else "")

    def _leaf_rows(self) -> pl.Series:
        rows = self._encoded.fitted_rows
        rows = np.arange(len(self._encoded.table)) if rows is None else rows
        return pl.Series(rows, dtype=pl.UInt32)

    def _node_sizes(self) -> Indices:
        if self._leaves.of_fitted is None:
            return self._tree.sizes
        return self._tree.totals(np.bincount(self._leaves.of_fitted))

    def _drawing(self) -> trees.Drawing:
        return trees.Drawing(self._tree.drawing_order(), *self._tree.joints(), self._tree.heights)

    @cached_property
    def _drawn_leaves(self) -> pl.DataFrame:
        nodes = pl.Series(self._tree.drawing_order())
        if self._leaves.of_fitted is not None:
            return pl.DataFrame(
                {"node": nodes, "size": pl.Series(self._node_sizes()).gather(nodes)}
            )
        keys = Keys(self._encoded.frame, self._encoded.ids).at(self._leaf_rows().gather(nodes))
        return pl.DataFrame({"node": nodes} | keys)

    @cached_property
    def _merges(self) -> pl.DataFrame:
        tree = self._tree
        with np.errstate(all="ignore"):
            figures = {"height": tree.heights.copy(), "gap": np.diff(tree.heights, append=np.nan)}
            figures |= self._variance_figures()
        nodes = np.arange(tree.rows, len(tree.sizes))
        return pl.DataFrame(
            {"node": pl.Series(nodes), "clusters": pl.Series(len(tree.sizes) - nodes)}
            | {name: pl.Series(values, nan_to_null=True) for name, values in figures.items()}
        )

    def _variance_figures(self) -> dict[str, Floats]:
        names = "variance_lost", "r_squared", "pseudo_f", "pseudo_t2"
        children, count = self._tree.children, self._tree.rows
        if not self._encoded.geometry.has_points:
            return {name: np.full(count - 1, np.nan) for name in names}
        added, own, weights = trees.merge_squares(
            self._leaves.table, children, self._leaves.spreads
        )
        clusters = np.arange(count - 1, 0, -1)
        within = own[:count].sum() + np.cumsum(added)
        between = np.append(np.cumsum(added[:0:-1])[::-1], 0.0)[: count - 1]
        # Weights that average less than 1 are shares, and not counts of rows.
        rows = weights * max(len(self._encoded.table) / weights[-1], 1.0)
        pseudo_f = between / (clusters - 1) / (within / (rows[-1] - clusters))
        pseudo_t2 = added / (own[children].sum(axis=1) / (rows[count:] - 2))
        figures = added / own[-1], between / own[-1], pseudo_f, pseudo_t2
        return {
            name: np.where(np.isfinite(values) & (values >= 0), values, np.nan)
            for name, values in zip(names, figures, strict=True)
        }


class HierarchyCut(Clustering, Hierarchy):
    """A `Clustering` cut from a tree. It has the tree's members too, so it can be cut again."""

    def __init__(self, whole: Hierarchy, k: int) -> None:
        known, leaves = (whole._encoded, whole._name, whole._facts), whole._leaves
        clusters = whole._tree.cut(k)
        labels = [clusters if leaves.of_fitted is None else clusters.take(leaves.of_fitted)]
        if leaves.of_weightless is not None:
            labels.append(clusters.take(leaves.of_weightless))
        Hierarchy.__init__(self, *known, whole._tree, leaves)
        Clustering.__init__(self, *known, labels, k)
