"""Which columns and rows take part, and each column's fitted feature."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_cluster.encoding.columns import Column, list_columns, resolve_names
from polars_cluster.encoding.features import Values
from polars_cluster.encoding.fitting import Fitted
from polars_cluster.encoding.options import EncodingOptions
from polars_cluster.encoding.rows import count_incomplete, kept_rows, read_weights, refuse_nulls
from polars_cluster.encoding.selection import (
    EARLIER_LABELS,
    Outcomes,
    check_selection,
    fit_columns,
    only_fitted,
    select_features,
    warn_of_left_out,
)
from polars_cluster.exceptions import ClusterValueError
from polars_cluster.runtime.arrays import Floats, Indices

_MOST_ROWS = 2**31 - 2**8


class Roles(NamedTuple):
    """What the arguments make of a frame's columns."""

    ids: list[str]
    weights: Floats
    columns: list[Column]


@dataclass(frozen=True)
class Choice:
    outcomes: Outcomes  # by name: why a column is left out, if it is
    fits: dict[str, Fitted]  # the features, fitted on the fitted rows
    nulls: dict[str, int]  # per feature, among all rows
    count: int  # of the fitted rows
    fitted_rows: Indices | None  # None if they are all of the frame
    weights: Floats  # theirs
    weightless_rows: Indices
    weightless_values: dict[str, Values]


def assign_roles(
    frame: pl.DataFrame, options: EncodingOptions, replaced: Sequence[str] = ()
) -> Roles:
    """`replaced` columns will be overwritten by output."""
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
    reserved |= dict.fromkeys(replaced, EARLIER_LABELS)
    return Roles(ids, weights, list_columns(frame, options, reserved))


def choose_features(frame: pl.DataFrame, roles: Roles, options: EncodingOptions) -> Choice:
    _, weights, columns = roles
    fitted_rows = None if weights.all() else np.flatnonzero(weights)
    # Which rows "exclude" drops depends on the columns, so their scaling waits for a second fit.
    two_fits = options.nulls == "exclude"
    trial = [replace(column, scale=None) for column in columns] if two_fits else columns
    outcomes = select_features(frame, trial, fitted_rows, weights)
    check_selection(columns, outcomes, options)
    fits = only_fitted(outcomes)
    used = [replace(column, named=True) for column in columns if column.name in fits]
    nulls = {name: fit.nulls for name, fit in fits.items()}

    kept = kept_rows({name: fit.values for name, fit in fits.items()}, nulls, options)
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

    weightless_rows, values = np.flatnonzero(weights == 0), {}
    if len(weightless_rows):
        values = read(weightless_rows)
        more_nulls = {name: count_incomplete(each) for name, each in values.items()}
        nulls = {name: count + more_nulls[name] for name, count in nulls.items()}
        if (kept := kept_rows(values, more_nulls, options)) is not None:
            weightless_rows = weightless_rows[kept]
            values = read(weightless_rows) if len(weightless_rows) else {}
    if options.nulls == "error":
        refuse_nulls(nulls)
    if options.columns is None:
        warn_of_left_out(columns, outcomes)

    count = frame.height if fitted_rows is None else len(fitted_rows)
    weights = weights[fitted_rows] if len(weights) and fitted_rows is not None else weights
    return Choice(outcomes, fits, nulls, count, fitted_rows, weights, weightless_rows, values)
