"""Groups of columns that say much the same."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_cluster.distances.geometry import Geometry
from polars_cluster.distances.ties import first_least
from polars_cluster.engines.dendrogram import Dendrogram
from polars_cluster.exceptions import ClusterValueError
from polars_cluster.messages import counted
from polars_cluster.results.candidates import K, candidates_frame, warn_of
from polars_cluster.results.immutable import Immutable
from polars_cluster.results.plotting import VariablePlots
from polars_cluster.results.tree import check_cut, count_of_cut, dendrogram_columns, linkage_matrix
from polars_cluster.runtime.arrays import Floats, Indices
from polars_cluster.runtime.caching import cached_property
from polars_cluster.runtime.progress import Progress
from polars_cluster.validity.choice import Choice, Criterion, choose
from polars_cluster.validity.division import Division


class Variables(NamedTuple):
    """The features, in input order."""

    names: list[str]
    nulls: list[int]
    associations: Floats  # (p, p), from 0 to 1


class VariableClusters(Immutable):
    """A tree whose leaves are columns, cut into groups with one representative each."""

    _variables: Variables
    _tree: Dendrogram
    _name: str
    _k: int

    def __init__(
        self,
        variables: Variables,
        tree: Dendrogram,
        name: str,
        k: K | None,
        height: float | None,
        criterion: Criterion,
    ) -> None:
        wanted = check_cut(k, height, criterion)
        vars(self).update(_variables=variables, _tree=tree, _name=name)
        vars(self).update(_k=count_of_cut(tree, wanted, height))
        if self._k > tree.rows:
            raise ClusterValueError(
                f"`k` is {self._k:,}, but there are only {counted(tree.rows, 'usable column')}",
                "lower `k`.",
            )
        if wanted and wanted.is_range:
            warn_of(choice := self._choose(wanted.reaching(tree.rows), criterion))
            vars(self).update(_k=int(choice.picked_counts[0]), _choice=choice)

    @property
    def labels(self) -> pl.DataFrame:
        """Per `column`: its cluster, that cluster's `representative`, and their `association`.

        Clusters are numbered from 0 by falling size.
        """
        names, (clusters, leaders) = pl.Series(self._variables.names), self._groups
        return pl.DataFrame(
            {
                "column": names,
                self._name: pl.Series(clusters, dtype=pl.Int32),
                "representative": names.gather(leaders),
                "association": self._variables.associations[np.arange(len(names)), leaders],
            }
        )

    @property
    def representatives(self) -> list[str]:
        """One column of each cluster, in input order: those to keep."""
        return [self._variables.names[leader] for leader in np.unique(self._groups[1])]

    @property
    def associations(self) -> pl.DataFrame:
        """Per pair of columns: `column`, `column_right` and their `association`, from 0 to 1."""
        names, (ones, others) = (
            pl.Series(self._variables.names),
            np.triu_indices(self._tree.rows, 1),
        )
        values = self._variables.associations[ones, others]
        return pl.DataFrame(
            {
                "column": names.gather(ones),
                "column_right": names.gather(others),
                "association": values,
            }
        )

    @property
    def leaves(self) -> pl.DataFrame:
        """The leaves in drawing order: `node` and `column`."""
        nodes = self._tree.drawing_order()
        return pl.DataFrame(
            {"node": nodes, "column": pl.Series(self._variables.names).gather(nodes)}
        )

    @property
    def dendrogram(self) -> pl.DataFrame:
        """Per merge, in order: `node`, `left`, `right`, `height` and `size`."""
        return pl.DataFrame(dendrogram_columns(self._tree, self._tree.sizes))

    def to_scipy(self) -> Floats:
        """The linkage matrix that `scipy.cluster.hierarchy` takes."""
        return linkage_matrix(self._tree)

    @property
    def candidates(self) -> pl.DataFrame:
        """Per `k` that was tried: its indices, at distances of 1 less the association."""
        return candidates_frame(self._choice).drop("group")

    @property
    def plot(self) -> VariablePlots:
        """Altair charts: `dendrogram` and `candidates`."""
        return VariablePlots(
            self._tree, self._variables.names, self._groups[0], self._name, lambda: self._choice
        )

    def cut(
        self,
        k: K | None = None,
        *,
        height: float | None = None,
        criterion: Criterion = "silhouette",
    ) -> "VariableClusters":
        """Cut the same tree into `k` clusters, or at a height of 1 less the association."""
        return VariableClusters(self._variables, self._tree, self._name, k, height, criterion)

    def __repr__(self) -> str:
        kept, columns = self.representatives, counted(self._tree.rows, "column")
        return (
            f"VariableClusters: {columns}, {counted(self._k, 'cluster')}\n"
            f"  representatives: {', '.join(map(repr, kept[:12]))}{', ...' if kept[12:] else ''}"
        )

    @cached_property
    def _choice(self) -> Choice:
        return self._choose([self._k], "silhouette")

    def _choose(self, counts: Sequence[int], criterion: Criterion) -> Choice:
        geometry, places = Geometry.of_matrix(1 - self._variables.associations)
        cuts = (Division.of(geometry, places, places, self._tree.cut(k)) for k in counts)
        return choose(counts, cuts, criterion, None, 0, Progress(), most=self._tree.rows)

    @cached_property
    def _groups(self) -> tuple[Indices, Indices]:
        """Each column's cluster, and its representative.

        That is the member most associated with the others, then the one with the fewest nulls,
        then the first by name.
        """
        names, nulls, associations = self._variables
        cut, groups = self._tree.cut(self._k), [list[int]() for _ in range(self._k)]
        for column in sorted(range(len(names)), key=lambda at: (nulls[at], names[at])):
            groups[cut[column]].append(column)
        groups.sort(key=lambda group: (-len(group), min(names[column] for column in group)))
        clusters, leaders = np.empty((2, len(names)), np.int64)
        for number, group in enumerate(groups):
            totals = associations[np.ix_(group, group)].sum(axis=1)
            clusters[group], leaders[group] = number, group[first_least(-totals)]
        return clusters, leaders
