"""The one encoder: from a frame to a table, with a record of what was done to each column."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from polars_cluster.distances.geometry import Geometry
from polars_cluster.distances.reading import Reading
from polars_cluster.distances.table import UNWEIGHTED, Table
from polars_cluster.encoding.assembly import Layout
from polars_cluster.encoding.choice import Roles, assign_roles, choose_features
from polars_cluster.encoding.columns import Column, find_series
from polars_cluster.encoding.features import Feature
from polars_cluster.encoding.metric_input import check_coordinates, check_flags, coordinate_names
from polars_cluster.encoding.options import EncodingOptions
from polars_cluster.encoding.precomputed import read_matrix
from polars_cluster.exceptions import ClusterValueError
from polars_cluster.runtime.arrays import Indices


@dataclass(frozen=True)
class Treatment:
    """What became of one input column: its feature, or why it has none."""

    column: Column
    nulls: int
    feature: Feature | None
    reason: str | None


@dataclass(frozen=True)
class Encoded:
    """A frame's rows in three groups: fitted, weightless, and skipped (in neither table)."""

    frame: pl.DataFrame
    ids: list[str]
    treatments: list[Treatment]
    layout: Layout
    table: Table  # the rows that shape the fit
    fitted_rows: Indices | None  # their places in the frame; None if they are all of it
    weightless: Table | None  # rows of weight 0, which are only labelled
    weightless_rows: Indices
    geometry: Geometry

    @property
    def features(self) -> list[Feature]:
        return [treatment.feature for treatment in self.treatments if treatment.feature]

    def placed_tables(self) -> list[tuple[Table, Indices | None]]:
        """Each table with the places of its rows in the frame."""
        extra = [(self.weightless, self.weightless_rows)] if self.weightless else []
        return [(self.table, self.fitted_rows), *extra]

    @cached_property
    def points(self) -> list[Table]:
        """The placed tables, through `geometry.points`."""
        return [self.geometry.points(table) for table, _ in self.placed_tables()]

    @cached_property
    def table_positions(self) -> pl.Series:
        """Per input row: its position in the placed tables joined end to end; null if skipped."""
        fitted = np.arange(len(self.table)) if self.fitted_rows is None else self.fitted_rows
        rows = np.concatenate([fitted, self.weightless_rows])
        positions = np.full(self.frame.height, -1)
        positions[rows] = np.arange(len(rows))
        return pl.Series(positions).cast(pl.UInt32, strict=False)

    def require_distinct_rows(self, k: int, distinct: int) -> None:
        if k > distinct:
            dropped = "" if self.fitted_rows is None else ", without those skipped or of weight 0"
            rows = (
                "is only 1 distinct row"
                if distinct == 1
                else f"are only {distinct:,} distinct rows"
            )
            raise ClusterValueError(
                f"`k` is {k:,}, but there {rows} in the encoded features{dropped}",
                "lower `k`, or add columns that tell the rows apart.",
            )

    def encode_alike(self, frame: pl.DataFrame, argument: str) -> Table:
        """The rows of another frame, given as `argument`, in the fitted encoding."""
        values = {}
        for feature in self.layout.features:
            if (series := find_series(frame, feature.path)) is None:
                raise ClusterValueError(
                    f"`{argument}` lacks the column {feature.name!r}",
                    "give it every column that is clustered on, in the original units.",
                )
            values[feature.name] = feature.read(series)
        return self.layout.assemble(values, frame.height, UNWEIGHTED)


def encode_frame(
    frame: pl.DataFrame, options: EncodingOptions, replaced: Sequence[str] = ()
) -> Encoded:
    """Choose, fit and encode the features. `replaced` columns will be overwritten by output."""
    roles = assign_roles(frame, options, replaced)
    if options.metric == "precomputed":
        return _encode_matrix(frame, roles)
    if options.metric == "haversine" and options.nulls == "impute":
        # The mean of coordinates is a place where the row was not.
        options = replace(options, nulls="exclude")
    coordinates = coordinate_names(frame, roles.columns, options)
    choice = choose_features(frame, roles, options)
    fits, rest = choice.fits, choice.weightless_rows

    features = [fit.feature for fit in fits.values()]
    layout = Layout(features, choice.count * float(choice.weights.max(initial=1)), options.reading)
    values = {name: fit.values for name, fit in fits.items()}
    table = layout.assemble(values, choice.count, choice.weights)
    weightless = None
    if len(rest):
        weightless = layout.assemble(choice.weightless_values, len(rest), UNWEIGHTED)
    latitude = int(coordinates != sorted(coordinates))
    geometry = Geometry(options.metric, table, layout.axes, float(options.p or 2), latitude)
    for each in filter(None, (table, weightless)):
        if geometry.metric.flags:
            check_flags(each, layout, options.metric)
        if coordinates:
            check_coordinates(each, layout, coordinates)

    treatments = [
        Treatment(column, choice.nulls[column.name], fits[column.name].feature, None)
        if column.name in fits
        else Treatment(column, column.series.null_count(), None, str(choice.outcomes[column.name]))
        for column in roles.columns
    ]
    placed = table, choice.fitted_rows, weightless, rest
    return Encoded(frame.clone(), roles.ids, treatments, layout, *placed, geometry)


def _encode_matrix(frame: pl.DataFrame, roles: Roles) -> Encoded:
    ids, weights, columns = roles
    matrix, unit = read_matrix([column for column in columns if not column.set_aside], frame.height)
    geometry, rest = Geometry.of_matrix(matrix, unit), np.flatnonzero(weights == 0)
    rows = np.flatnonzero(weights) if len(weights) else np.arange(frame.height)
    table = geometry.fitted.take(rows, weights[weights > 0])
    weightless = geometry.fitted.take(rest) if len(rest) else None
    placed = table, rows if weightless else None, weightless
    treatments = [Treatment(c, 0, None, c.set_aside or "precomputed distances") for c in columns]
    layout = Layout([], 1.0, Reading())
    return Encoded(frame.clone(), ids, treatments, layout, *placed, rest, geometry)
