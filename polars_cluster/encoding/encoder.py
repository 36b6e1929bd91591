"""The one encoder: from a frame to a table, with a record of what was done to each column."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from polars_cluster.distances.table import UNWEIGHTED, Table
from polars_cluster.encoding.assembly import Layout
from polars_cluster.encoding.columns import (
    Column,
    find_series,
    list_columns,
    resolve_names,
)
from polars_cluster.encoding.features import Feature, Values
from polars_cluster.encoding.options import EncodingOptions
from polars_cluster.encoding.rows import count_incomplete, kept_rows, read_weights, refuse_nulls
from polars_cluster.encoding.selection import (
    EARLIER_LABELS,
    check_selection,
    fit_columns,
    only_fitted,
    select_features,
    warn_of_left_out,
)
from polars_cluster.exceptions import ClusterValueError
from polars_cluster.runtime.arrays import Indices

_MOST_ROWS = 2**31 - 2**8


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

    @property
    def features(self) -> list[Feature]:
        return [treatment.feature for treatment in self.treatments if treatment.feature]

    def placed_tables(self) -> list[tuple[Table, Indices | None]]:
        """Each table with the places of its rows in the frame."""
        extra = [(self.weightless, self.weightless_rows)] if self.weightless else []
        return [(self.table, self.fitted_rows), *extra]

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
    if not 0 < frame.height <= _MOST_ROWS:
        raise ClusterValueError(
            f"the frame has {frame.height:,} rows, over the limit of {_MOST_ROWS:,}"
            if frame.height
            else "the frame is empty: there are no rows to cluster"
        )
    ids = list(resolve_names(frame, "id", options.id))
    weights = read_weights(frame, options.row_weights)
    reserved = dict.fromkeys(ids, "the `id`")
    if options.row_weights is not None:
        reserved[options.row_weights] = "the `row_weights`"
    columns = list_columns(frame, options, reserved | dict.fromkeys(replaced, EARLIER_LABELS))

    fitted_rows = None if weights.all() else np.flatnonzero(weights)
    # Which rows "exclude" drops depends on the columns, so their scaling waits for a second fit.
    two_fits = options.nulls == "exclude"
    trial = [replace(column, scale=None) for column in columns] if two_fits else columns
    outcomes = select_features(frame, trial, fitted_rows, weights)
    check_selection(columns, outcomes, options)
    fits = only_fitted(outcomes)
    used = [replace(column, named=True) for column in columns if column.name in fits]
    nulls = {name: fit.nulls for name, fit in fits.items()}

    kept = kept_rows({name: fit.values for name, fit in fits.items()}, nulls, options.nulls)
    if kept is not None:
        fitted_rows = np.flatnonzero(kept) if fitted_rows is None else fitted_rows[kept]
        if not len(fitted_rows):
            raise ClusterValueError(
                "no rows remain after dropping those with nulls",
                "fill the nulls, or leave the emptiest columns out of `columns`.",
            )
    if two_fits or kept is not None:
        fits = only_fitted(fit_columns(used, fitted_rows, weights))

    def read(rows: Indices) -> dict[str, Values]:
        return {c.name: fits[c.name].feature.read(c.series.gather(rows)) for c in used}

    weightless_rows = np.flatnonzero(weights == 0)
    if len(weightless_rows):
        values = read(weightless_rows)
        more_nulls = {name: count_incomplete(each) for name, each in values.items()}
        nulls = {name: count + more_nulls[name] for name, count in nulls.items()}
        if (kept := kept_rows(values, more_nulls, options.nulls)) is not None:
            weightless_rows = weightless_rows[kept]
    if options.nulls == "error":
        refuse_nulls(nulls)

    count = frame.height if fitted_rows is None else len(fitted_rows)
    weights = weights[fitted_rows] if len(weights) and fitted_rows is not None else weights
    layout = Layout([fit.feature for fit in fits.values()], count * float(weights.max(initial=1)))
    table = layout.assemble({name: fit.values for name, fit in fits.items()}, count, weights)
    weightless = None
    if len(weightless_rows):
        weightless = layout.assemble(read(weightless_rows), len(weightless_rows), UNWEIGHTED)

    treatments = [
        Treatment(column, nulls[column.name], fits[column.name].feature, None)
        if column.name in fits
        else Treatment(column, column.series.null_count(), None, str(outcomes[column.name]))
        for column in columns
    ]
    if options.columns is None:
        warn_of_left_out(columns, outcomes)
    return Encoded(
        frame.clone(), ids, treatments, layout, table, fitted_rows, weightless, weightless_rows
    )
