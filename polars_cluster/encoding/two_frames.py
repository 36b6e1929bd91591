"""One encoding for two frames, so that every row of one can be compared with the other's."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from polars_cluster.distances.table import UNWEIGHTED
from polars_cluster.encoding.columns import Column, find_series, list_columns, resolve_names
from polars_cluster.encoding.encoder import Encoded, encode_frame
from polars_cluster.encoding.families import family_of
from polars_cluster.encoding.fitting import Sample
from polars_cluster.encoding.levels import is_text
from polars_cluster.encoding.metric_input import coordinate_names
from polars_cluster.encoding.options import EncodingOptions
from polars_cluster.encoding.selection import (
    check_selection,
    only_fitted,
    select_features,
    warn_of_left_out,
)
from polars_cluster.exceptions import ClusterTypeError, ClusterValueError

TimeUnit: TypeAlias = Literal["ns", "us"]


def encode_together(frame: pl.DataFrame, other: pl.DataFrame, options: EncodingOptions) -> Encoded:
    """Encode the rows of `frame` and then those of `other`, with scales and levels from both."""
    if options.metric == "precomputed":
        raise ClusterValueError("`metric` is 'precomputed', so there can be no `other`")
    for subject, each in (("the frame", frame), ("`other`", other)):
        if not each.height:
            raise ClusterValueError(f"{subject} is empty: there are no rows to compare")
    ids = resolve_names(frame, "id", options.id)
    columns = list_columns(frame, options, dict.fromkeys(ids, "the `id`"))
    coordinates = coordinate_names(frame, columns, options)
    theirs = {c.name: find_series(other, c.path) for c in columns if not c.set_aside}
    columns = [_with_order(column, theirs.get(column.name)) for column in columns]
    # A few values cannot show that a column is a key or free text, so the fuller side is judged.
    trial = [
        replace(
            column, scale=None, series=max(_sides(column, theirs.get(column.name)), key=_filled)
        )
        for column in columns
    ]
    # A group may reach past the end of the shorter side, since no trial is scaled.
    one_group = np.array([0, max(frame.height, other.height)])
    outcomes = select_features(frame, trial, None, Sample(UNWEIGHTED, one_group))
    check_selection(columns, outcomes, options)
    used = [column for column in columns if column.name in only_fitted(outcomes)]
    joined = pl.DataFrame({column.name: _join(column, theirs[column.name]) for column in used})
    scales = {c.name: c.scale for c in used if c.scale != options.reading.auto}
    settings = replace(
        options,
        columns=coordinates or joined.columns,
        id=None,
        kinds={column.name: column.kind for column in used if column.kind is not None},
        scale=scales if isinstance(options.scale, Mapping) else options.scale,
        column_weights={column.name: column.weight for column in used if column.weight != 1},
    )
    encoded = encode_frame(joined, settings)
    if options.columns is None:
        warn_of_left_out(columns, outcomes)
    return encoded


def _sides(column: Column, theirs: pl.Series | None) -> list[pl.Series]:
    return [column.series] if theirs is None else [column.series, theirs]


def _filled(series: pl.Series) -> int:
    return (series.drop_nans() if series.dtype.is_float() else series).count()


def _with_order(column: Column, theirs: pl.Series | None) -> Column:
    """An Enum on either side gives an ordinal column its levels."""
    for side in _sides(column, theirs):
        if column.kind == "ordinal" and isinstance(side.dtype, pl.Enum):
            return replace(column, kind=side.dtype.categories.to_list())
    return column


def _join(column: Column, theirs: pl.Series | None) -> pl.Series:
    if theirs is None:
        raise ClusterValueError(
            f"`other` lacks the column {column.name!r}",
            "add it, or choose `columns` that both have.",
        )
    ours = column.series
    parts = [ours, theirs]
    mismatch = ClusterTypeError(
        f"column {column.name!r} is {ours.dtype} in the frame, but {theirs.dtype} in `other`",
        "cast one of them.",
    )
    if ours.dtype != theirs.dtype:
        blank = [part.null_count() == len(part) or part.dtype == pl.List(pl.Null) for part in parts]
        if not any(blank) and family_of(ours.dtype) != family_of(theirs.dtype):
            raise mismatch
    unit: TimeUnit = (
        "ns" if "ns" in {getattr(part.dtype, "time_unit", None) for part in parts} else "us"
    )
    try:
        parts = parts if ours.dtype == theirs.dtype else [_plain(part, unit) for part in parts]
        joined = pl.concat([part.to_frame() for part in parts], how="vertical_relaxed").to_series()
    except pl.exceptions.PolarsError:
        raise mismatch from None
    # A value that the common dtype cannot hold has become null.
    if joined.null_count() > ours.null_count() + theirs.null_count():
        raise mismatch
    return joined


def _plain(series: pl.Series, unit: TimeUnit) -> pl.Series:
    """In a dtype that any other of its family can join."""
    if series.null_count() == len(series):
        return pl.Series(series.name, [None]).new_from_index(0, len(series))
    if isinstance(series.dtype, pl.Datetime | pl.Duration):
        # Polars would join on the coarser unit.
        return series.dt.cast_time_unit(unit)
    if family_of(series.dtype) == "list of text":
        return series.cast(pl.List(pl.String))
    return series.cast(pl.String) if is_text(series.dtype) else series
