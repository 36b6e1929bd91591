"""The result of every method that labels rows."""

from collections.abc import Mapping
from typing import Any, Generic, cast

import numpy as np
import polars as pl

from polars_cluster.distances.centres import (
    Centres,
    centres_at,
    cluster_means,
    squared_distances_to_own,
)
from polars_cluster.encoding.fitted import Placed
from polars_cluster.encoding.inputs import Frame
from polars_cluster.engines.rules import NearestCentre, Rule
from polars_cluster.exceptions import ClusterValueError
from polars_cluster.messages import counted
from polars_cluster.results.centers import Members, typical_values
from polars_cluster.results.clusters import Clusters, Labelled
from polars_cluster.results.drift import tally_of
from polars_cluster.results.model import Model
from polars_cluster.results.numbering import count_members, follow, number_by_size
from polars_cluster.results.result import Job, Result
from polars_cluster.results.scorer import Scorer
from polars_cluster.runtime.arrays import Codes, Floats, Indices, spans_of
from polars_cluster.runtime.caching import cached_property
from polars_cluster.runtime.threads import map_items
from polars_cluster.validity.sums_of_squares import between_squares


class Clustering(Result, Generic[Frame]):
    """Rows divided into clusters, which are numbered from 0 by falling size.

    Under `previous` they keep that model's numbers. The costlier members are computed on first use.
    """

    _fitted_labels: Codes
    _starts: Indices
    _rule: Rule
    _kept_numbers: Indices | None = None

    def __init__(
        self,
        job: Job,
        labels: Codes,
        starts: Indices,
        rule: Rule,
        kept_numbers: Indices | None = None,
    ) -> None:
        """`labels` are the engine's, for the fitted rows, and each group's begin at its start.

        A kept number of -1 is still open.
        """
        vars(self).update(_job=job, _fitted_labels=labels, _starts=starts, _rule=rule)
        vars(self).update(_kept_numbers=kept_numbers)
        if isinstance(rule, NearestCentre):
            vars(self).update(_centres=rule.centres)

    @property
    def labels(self) -> Frame:
        """Per input row: the group and `id` columns, its cluster, and its distance to the centre.

        Both are null for a row that was skipped, and the distance under a metric without means.
        """
        return self._like_input(self._with_ids(self._label_columns))

    @property
    def frame(self) -> Frame:
        """The input, with the cluster and distance columns added."""
        return self._like_input(pl.DataFrame(self._encoded.frame.to_dict() | self._label_columns))

    @property
    def centers(self) -> pl.DataFrame:
        """Per cluster: its size, and each feature's mean or most frequent level, unscaled."""
        return self._centers.clone()

    @cached_property
    def model(self) -> Model:
        """What is needed to label new rows, without the input."""
        encoded = self._encoded
        if not encoded.features:
            raise ClusterValueError(
                "`metric` is 'precomputed', so a model would have no columns to read new rows from",
                "cluster the rows themselves, with a `metric`.",
            )
        scorer = Scorer(encoded.encoding, self._rule, self._clusters)
        baseline = tally_of(scorer, encoded.encoding.read(encoded.frame), self._sizes)
        return Model(scorer, baseline, self._job.title, self._job.name)

    def distances(self) -> pl.DataFrame:
        """Per input row: the group and `id` columns, and its distance to each centre."""
        return self._with_ids(self._labelled.distance_columns(self._job.name))

    def __repr__(self) -> str:
        listed, facts = self._listed, self._job.facts
        sizes = [f"{size:,}" for size in self._sizes[listed[:13]]]
        lines = [
            self._headline(counted(len(listed), "cluster")),
            f"  sizes: {', '.join(sizes[:12])}{', ...' if sizes[12:] else ''}",
        ]
        if not np.all(facts.get("converged", True)):
            lines.append(f"  not converged after {np.max(facts['iterations'])} iterations")
        return "\n".join(lines)

    def _like_input(self, frame: pl.DataFrame) -> Frame:
        return cast(Frame, frame.lazy() if self._job.lazy else frame)

    @cached_property
    def _assigned(self) -> list[Codes]:
        """The engine's labels for each placed table."""
        encoded = self._encoded
        rest = (
            self._rule.assign(each, encoded.encoding.geometry).labels for each in encoded.points[1:]
        )
        return [self._fitted_labels, *rest]

    @cached_property
    def _sizes(self) -> Indices:
        return count_members(self._assigned, int(self._starts[-1]))

    @cached_property
    def _numbers(self) -> Indices:
        encoded, previous, kept = self._encoded, self._job.previous, self._kept_numbers
        if kept is not None and kept.min() >= 0:
            return kept
        numbers = number_by_size(encoded.table, self._fitted_labels, self._sizes, self._starts)
        if previous:
            earlier = previous._scorer.numbers(encoded.frame).fill_null(-1).to_numpy()
            earlier = earlier if encoded.fitted_rows is None else earlier[encoded.fitted_rows]
            room = previous.k if encoded.grouped else 0
            numbers = follow(earlier, self._fitted_labels, numbers, self._starts, room)
        return numbers if kept is None else np.where(kept < 0, numbers, kept)

    @cached_property
    def _centres(self) -> Centres | None:
        """The means, unless the engine has centres of its own."""
        geometry = self._encoded.geometry
        if not geometry.has_points:
            return None
        points = self._encoded.points[0].table
        means = cluster_means(points, self._fitted_labels, int(self._starts[-1]))[0]
        return centres_at(geometry.as_centres(means), points.levels)

    @cached_property
    def _clusters(self) -> Clusters:
        return Clusters(self._starts, self._numbers, self._centres)

    @cached_property
    def _listed(self) -> Indices:
        """The labels that have fitted rows, in order. A refit keeps centres that have none."""
        listed, placed = self._clusters.listed, self._encoded.placed
        sizes = count_members([self._fitted_labels], len(listed)) if placed[1:] else self._sizes
        held: Indices = listed[sizes[listed] > 0]
        return held

    @cached_property
    def _labelled(self) -> Labelled:
        encoded = self._encoded
        placed = [
            Placed(p, rows) for p, (_, rows) in zip(encoded.points, encoded.placed, strict=True)
        ]
        height = encoded.frame.height
        return Labelled(self._clusters, encoded.geometry, height, placed, self._assigned)

    @cached_property
    def _label_columns(self) -> dict[str, pl.Series]:
        return self._labelled.columns(self._job.name)

    @cached_property
    def _centers(self) -> pl.DataFrame:
        encoded, rows, clusters = self._encoded, self._encoded.fitted_rows, self._clusters
        listed, places = self._listed, np.empty(len(clusters.numbers), np.int64)
        places[listed] = np.arange(len(listed))
        members = Members(places[self._fitted_labels], encoded.table.row_weights(), len(listed))
        sources = [(t.feature, t.column.series) for t in encoded.treatments if t.feature]
        typical = map_items(
            lambda source: typical_values(
                source[0], source[1] if rows is None else source[1].gather(rows), members
            ),
            sources,
            5 * len(encoded.table),
        )
        columns = {
            self._job.name: pl.Series(clusters.numbers[listed], dtype=pl.Int32),
            f"{self._job.name}_size": pl.Series(self._sizes[listed]),
            **{f.name: column for f, column in zip(encoded.features, typical, strict=True)},
        }
        return encoded.groups.keys.beside(clusters.groups[listed], columns)

    def _measures(self) -> Mapping[str, Any]:
        counts = np.bincount(self._clusters.groups[self._listed])
        points = self._encoded.points[0]
        if self._centres is None:
            return {"k": counts}
        table = points.table
        squares = squared_distances_to_own(table, self._centres, self._fitted_labels)
        squares *= table.row_weights()
        sums = [float(squares[span].sum()) for span in spans_of(points.starts)]
        return {"k": counts, "objective": [each * table.unit * table.unit for each in sums]}

    @cached_property
    def _shares(self) -> dict[str, Floats]:
        encoded = self._encoded
        table = encoded.encoding.filled(encoded.stack)
        squares = between_squares(table, self._fitted_labels, self._starts)
        totals = squares.sum(axis=1)
        totals[totals == 0] = np.nan
        shares = {feature.name: totals * 0 for feature in encoded.features}
        for (owner, _), part in zip(encoded.layout.axis_keys(), squares.T, strict=True):
            shares[owner] += part / totals
        return shares

    def _importance(self) -> Mapping[str, Floats]:
        return self._shares if self._encoded.features else {}
