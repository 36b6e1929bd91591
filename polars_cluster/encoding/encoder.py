"""The one encoder: from a frame to a table, with a record of what was done to each column."""

import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from polars_cluster.distances.table import UNWEIGHTED, Table
from polars_cluster.encoding import choice
from polars_cluster.encoding.assembly import Layout
from polars_cluster.encoding.columns import (
    Column,
    find_series,
    is_label_pair,
    list_columns,
    require_column,
    resolve_names,
    settings_by_column,
)
from polars_cluster.encoding.features import Feature, LevelFeature, Values
from polars_cluster.encoding.fitting import Fitted, fit_column
from polars_cluster.encoding.levels import Coded
from polars_cluster.encoding.numbers import read_numbers
from polars_cluster.encoding.options import EncodingOptions, NullPolicy
from polars_cluster.exceptions import ClusterTypeError, ClusterValueError, ClusterWarning
from polars_cluster.messages import counted
from polars_cluster.runtime.arrays import Floats, Indices, Mask
from polars_cluster.runtime.threads import map_items

_EARLIER_LABELS = "the labels of an earlier run"
_MOST_ROWS = 2**31 - 2**8
_WEIGHT_SPAN = 1e30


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
    weights = _read_weights(frame, options.row_weights)
    reserved = dict.fromkeys(ids, "the `id`")
    if options.row_weights is not None:
        reserved[options.row_weights] = "the `row_weights`"
    columns = list_columns(frame, options, reserved | dict.fromkeys(replaced, _EARLIER_LABELS))
    outcomes = _choose(frame, columns, weights)
    fits = {name: fit for name, fit in outcomes.items() if isinstance(fit, Fitted)}
    left_out = {
        column.name: reason
        for column in columns
        if isinstance(reason := outcomes[column.name], str)
        and column.set_aside in (None, _EARLIER_LABELS)
    }
    _check_choice(columns, outcomes, left_out, options)
    nulls = {name: fit.nulls for name, fit in fits.items()}

    labelled = _labelled_rows(fits, options.nulls, frame.height)
    fitted_rows, weightless_rows = _split_rows(labelled, weights, frame.height)
    used = [column for column in columns if column.name in fits]
    if fitted_rows is not None:
        # The rows left out must not shape the scaling or the vocabularies.
        weights = weights[fitted_rows] if len(weights) else weights
        subset = [replace(c, series=c.series.gather(fitted_rows), named=True) for c in used]
        fits = {n: f for n, f in _fit_all(subset, weights).items() if isinstance(f, Fitted)}
    count = frame.height if fitted_rows is None else len(fitted_rows)
    heaviest = float(weights.max()) if len(weights) else 1.0
    layout = Layout([fit.feature for fit in fits.values()], count * heaviest)
    table = layout.assemble({name: fit.values for name, fit in fits.items()}, count, weights)
    weightless = None
    if len(weightless_rows):
        rest = {c.name: fits[c.name].feature.read(c.series.gather(weightless_rows)) for c in used}
        weightless = layout.assemble(rest, len(weightless_rows), UNWEIGHTED)

    treatments = [
        Treatment(column, nulls[column.name], fits[column.name].feature, None)
        if column.name in fits
        else Treatment(column, column.series.null_count(), None, str(outcomes[column.name]))
        for column in columns
    ]
    if left_out and options.columns is None:
        _warn(
            f"left out of the clustering:{_listing(left_out)}\nName `columns` to choose yourself."
        )
    return Encoded(
        frame.clone(), ids, treatments, layout, table, fitted_rows, weightless, weightless_rows
    )


def _read_weights(frame: pl.DataFrame, name: str | None) -> Floats:
    if name is None:
        return UNWEIGHTED
    require_column("row_weights", name, frame.columns)
    series = frame[name].alias("value")
    subject = f"`row_weights` column {name!r}"
    if not (series.dtype.is_numeric() or series.dtype in (pl.Boolean, pl.Null)):
        raise ClusterTypeError(f"{subject} is {series.dtype}, but it must hold numbers")
    weights = np.array(read_numbers(series))
    faults = {"null": np.isnan(weights), "negative": weights < 0, "infinite": np.isinf(weights)}
    for fault, rows in faults.items():
        if count := np.count_nonzero(rows):
            raise ClusterValueError(
                f"{subject} holds {counted(count, f'{fault} value')}",
                "weights must be zero or more; a row of weight 0 is labelled but shapes nothing.",
            )
    if not 1 / _WEIGHT_SPAN <= (heaviest := weights.max()) <= _WEIGHT_SPAN:
        raise ClusterValueError(
            f"the largest value in {subject} is {heaviest:g}",
            f"it must lie between {1 / _WEIGHT_SPAN:g} and {_WEIGHT_SPAN:g}.",
        )
    # So that the reciprocal of a vanishing weight stays finite.
    return np.maximum(weights, 1e-150, out=weights, where=weights > 0)


def _fit_all(columns: Sequence[Column], weights: Floats) -> dict[str, Fitted | str]:
    cost = 2 * len(columns[0].series) if columns else 0
    fits = map_items(lambda column: fit_column(column, weights), columns, cost)
    return {column.name: fit for column, fit in zip(columns, fits, strict=True)}


def _choose(
    frame: pl.DataFrame, columns: Sequence[Column], weights: Floats
) -> dict[str, Fitted | str]:
    """Each column's feature, or why it has none."""
    outcomes: dict[str, Fitted | str] = {c.name: c.set_aside for c in columns if c.set_aside}
    names = set(frame.columns)
    labels = [name for name in names if f"{name}_distance" in names and is_label_pair(frame, name)]
    pairs = {*labels, *(f"{name}_distance" for name in labels)}
    for column in columns:
        if column.name in pairs and not column.named:
            outcomes.setdefault(column.name, _EARLIER_LABELS)
    # With a row of weight 0, this fit serves only to choose, and weights play no part in that.
    weights = weights if weights.all() else UNWEIGHTED
    outcomes |= _fit_all([column for column in columns if column.name not in outcomes], weights)
    fits = {name: fit for name, fit in outcomes.items() if isinstance(fit, Fitted)}
    if any(fit.feature.varies and not fit.numbers_the_rows for fit in fits.values()):
        outcomes |= {name: choice.ROW_NUMBERS for name, fit in fits.items() if fit.numbers_the_rows}
    return outcomes


def _check_choice(
    columns: Sequence[Column],
    outcomes: Mapping[str, Fitted | str],
    left_out: Mapping[str, str],
    options: EncodingOptions,
) -> None:
    """Raise if nothing is usable, or if a column's own setting would be ignored."""
    if not any(isinstance(outcome, Fitted) for outcome in outcomes.values()):
        raise ClusterValueError(
            f"there is no usable column{':' + _listing(left_out) if left_out else ''}",
            "mend the columns, or name the ones to use in `columns`.",
        )
    for argument, settings in settings_by_column(options).items():
        for name in (column.name for column in columns if column.name in settings):
            outcome, setting = outcomes[name], settings[name]
            if isinstance(outcome, str) and (argument, setting) != ("column_weights", 0):
                raise ClusterValueError(
                    f"`{argument}` names {name!r}, which is not a feature: {outcome}",
                    f"name it in `columns`, or take it out of `{argument}`.",
                )
            has_levels = isinstance(outcome, Fitted) and isinstance(outcome.feature, LevelFeature)
            if argument == "scale" and has_levels and setting not in (None, "auto"):
                raise ClusterValueError(
                    f"`scale` is {setting!r} for column {name!r}, but levels are not scaled",
                    "use `column_weights` to change how much it counts.",
                )


def _labelled_rows(fits: Mapping[str, Fitted], nulls: NullPolicy, count: int) -> Mask | None:
    """The rows that the null policy keeps; None if it keeps all."""
    gappy = {name: fit for name, fit in fits.items() if fit.nulls}
    if nulls == "error" and gappy:
        counts = ", ".join(f"{fit.nulls:,} in {name!r}" for name, fit in gappy.items())
        raise ClusterValueError(
            f"`nulls` is 'error', and there are nulls: {counts}",
            "fill them, or pass nulls='impute' or nulls='exclude'.",
        )
    if not gappy or (nulls == "impute" and len(gappy) < len(fits)):
        return None
    skipped = np.full(count, nulls == "impute")
    for fit in gappy.values():
        if nulls == "impute":
            skipped &= _missing(fit.values).all(axis=0)
        else:
            skipped |= _missing(fit.values).any(axis=0)
    return ~skipped if skipped.any() else None


def _missing(values: Values) -> Mask:
    return values.missing[None] if isinstance(values, Coded) else np.isnan(values)


def _split_rows(
    labelled: Mask | None, weights: Floats, count: int
) -> tuple[Indices | None, Indices]:
    """The rows that shape the fit (None for all), and those that are only labelled."""
    if labelled is None and weights.all():
        return None, np.empty(0, np.int64)
    labelled = np.ones(count, np.bool_) if labelled is None else labelled
    fitted = labelled & (weights > 0) if len(weights) else labelled
    if not fitted.any():
        raise ClusterValueError(
            "no rows remain after dropping those with nulls" + " or weight 0" * bool(len(weights)),
            "fill the nulls, or leave the emptiest columns out of `columns`.",
        )
    return np.flatnonzero(fitted), np.flatnonzero(labelled & ~fitted)


def _listing(reasons: Mapping[str, str]) -> str:
    return "".join(f"\n  {name!r}: {reason}" for name, reason in reasons.items())


def _warn(message: str) -> None:
    """Warn at the caller's own line, however many of our and polars' frames lie between."""
    ours = tuple(f"{folder}{os.sep}" for folder in (Path(__file__).parents[1], *pl.__path__))
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(ours):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ClusterWarning, stacklevel=level)
