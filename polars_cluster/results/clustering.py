"""The result of every method that labels rows."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_cluster.distances.centres import (
    Centres,
    centres_at,
    cluster_means,
    squared_distances_to_all,
    squared_distances_to_own,
)
from polars_cluster.encoding.encoder import Encoded
from polars_cluster.exceptions import ClusterValueError
from polars_cluster.messages import counted
from polars_cluster.results.centers import Members, typical_values
from polars_cluster.results.numbering import count_members, rank_clusters, renumber
from polars_cluster.results.result import Result
from polars_cluster.runtime.arrays import Codes, Floats, Indices
from polars_cluster.runtime.memory import require_memory
from polars_cluster.runtime.threads import map_items
from polars_cluster.validity.sums_of_squares import between_squares


class Clustering(Result):
    """Rows divided into clusters, which are numbered from 0 by falling size.

    The costlier members are computed on first use.
    """

    _assigned: list[Codes]
    _k: int
    _fitted_centres: Centres | None

    def __init__(
        self,
        encoded: Encoded,
        name: str,
        facts: Mapping[str, object],
        labels: list[Codes],
        k: int,
        centres: Centres | None = None,
    ) -> None:
        """`labels` are the engine's own, for each placed table. Centres default to the means."""
        Result.__init__(self, encoded, name, facts)
        vars(self).update(_assigned=labels, _k=k, _fitted_centres=centres)

    @property
    def labels(self) -> pl.DataFrame:
        """Per input row: the `id` columns, its cluster, and its distance to that cluster's centre.

        Both are null for a row that was skipped, and the distance under a metric without means.
        """
        return self._with_ids(self._label_columns)

    @property
    def frame(self) -> pl.DataFrame:
        """The input, with the cluster and distance columns added."""
        columns = {series.name: series for series in self._encoded.frame}
        return pl.DataFrame(columns | self._label_columns)

    @property
    def centers(self) -> pl.DataFrame:
        """Per cluster: its size, and each feature's mean or most frequent level, unscaled."""
        return self._centers.clone()

    def distances(self) -> pl.DataFrame:
        """Per input row: the `id` columns, and a column with its distance to each centre."""
        height, geometry = self._encoded.frame.height, self._encoded.geometry
        if not geometry.has_points:
            raise ClusterValueError(
                f"`metric` is {geometry.name!r}, under which a cluster has no mean to measure to",
                "`df.cluster.distances` and `df.cluster.neighbors` measure between rows.",
            )
        require_memory(
            8 * height * self._k,
            f"a frame of distances from {height:,} rows to {self._k:,} centres",
            "`labels` has each row's distance to its own centre.",
        )
        parts = [
            self._as_distances(squared_distances_to_all(points, self._centres))
            for points in self._encoded.points
        ]
        return self._with_ids(
            {
                f"{self._name}_distance_{number}": self._per_row([part[cluster] for part in parts])
                for number, cluster in enumerate(self._ranking)
            }
        )

    def __repr__(self) -> str:
        sizes = [f"{size:,}" for size in self._sizes[self._ranking][:13]]
        lines = [
            self._headline(counted(self._k, "cluster")),
            f"  sizes: {', '.join(sizes[:12])}{', ...' if sizes[12:] else ''}",
        ]
        if self._facts.get("converged") is False:
            lines.append(f"  not converged after {self._facts['iterations']} iterations")
        return "\n".join(lines)

    @cached_property
    def _sizes(self) -> Indices:
        return count_members(self._assigned, self._k)

    @cached_property
    def _ranking(self) -> Indices:
        return rank_clusters(self._encoded.table, self._assigned[0], self._sizes)

    @cached_property
    def _numbered(self) -> list[Codes]:
        return [renumber(labels, self._ranking) for labels in self._assigned]

    @cached_property
    def _centres(self) -> Centres:
        if self._fitted_centres:
            return self._fitted_centres
        points = self._encoded.points[0]
        means = cluster_means(points, self._assigned[0], self._k)[0]
        return centres_at(self._encoded.geometry.as_centres(means), points.levels)

    def _as_distances(self, squares: Floats) -> Floats:
        geometry = self._encoded.geometry
        return geometry.in_true_units(geometry.from_squares(squares))

    @cached_property
    def _label_columns(self) -> dict[str, pl.Series]:
        encoded = self._encoded
        if encoded.geometry.has_points:
            parts = [
                self._as_distances(squared_distances_to_own(points, self._centres, labels))
                for points, labels in zip(encoded.points, self._assigned, strict=True)
            ]
            distances = self._per_row(parts)
        else:
            distances = pl.Series([None], dtype=pl.Float64).new_from_index(0, encoded.frame.height)
        return {self._name: self._per_row(self._numbered), f"{self._name}_distance": distances}

    @cached_property
    def _centers(self) -> pl.DataFrame:
        encoded, rows = self._encoded, self._encoded.fitted_rows
        members = Members(self._numbered[0].astype(np.int64), encoded.table.row_weights(), self._k)
        sources = [(t.feature, t.column.series) for t in encoded.treatments if t.feature]
        typical = map_items(
            lambda source: typical_values(
                source[0], source[1] if rows is None else source[1].gather(rows), members
            ),
            sources,
            5 * len(encoded.table),
        )
        return pl.DataFrame(
            {
                self._name: pl.Series(np.arange(self._k, dtype=np.int32)),
                f"{self._name}_size": pl.Series(self._sizes[self._ranking]),
                **{f.name: column for f, column in zip(encoded.features, typical, strict=True)},
            }
        )

    @cached_property
    def _between_squares(self) -> Floats:
        table = self._encoded.geometry.filled(self._encoded.table)
        return between_squares(table, self._assigned[0], self._k)

    def _measures(self) -> Mapping[str, object]:
        if not self._encoded.geometry.has_points:
            return {"k": self._k}
        table = self._encoded.points[0]
        squares = squared_distances_to_own(table, self._centres, self._assigned[0])
        objective = float((squares * table.row_weights()).sum()) * table.unit * table.unit
        return {"k": self._k, "objective": objective}

    def _importance(self) -> Mapping[str, float]:
        if not self._encoded.features or not (total := self._between_squares.sum()):
            return {}
        shares = dict.fromkeys((feature.name for feature in self._encoded.features), 0.0)
        for owner, squares in zip(
            self._encoded.layout.owners(), self._between_squares, strict=True
        ):
            shares[owner] += squares / total
        return shares

    def _per_row(self, parts: Sequence[NDArray[Any]]) -> pl.Series:
        """The values of each placed table, at their rows of the input; null elsewhere."""
        if self._encoded.fitted_rows is None:
            return pl.Series(parts[0])
        return pl.Series(np.concatenate(parts)).gather(self._encoded.table_positions)
