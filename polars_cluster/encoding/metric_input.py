"""Checks that the columns hold what a metric is defined on."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from polars_cluster.distances.table import MISSING, Table
from polars_cluster.encoding.assembly import Layout
from polars_cluster.encoding.columns import Column, resolve_names
from polars_cluster.encoding.options import EncodingOptions
from polars_cluster.exceptions import ClusterValueError
from polars_cluster.messages import counted
from polars_cluster.runtime.arrays import Floats, Mask

_COORDINATES = "pass columns=[latitude, longitude]: two columns of degrees, in that order."
_DEGREES = 90, 360


def are_flags(table: Table) -> Mask:
    """(n, p)."""
    numbers = table.rows.numbers
    flags: Mask = (numbers == 0) | (numbers * table.unit == 1) | (numbers == MISSING)
    return flags


def are_degrees(table: Table, latitude: int) -> Mask:
    """(n, 2), given the latitude's place."""
    limits: Floats = np.roll(_DEGREES, latitude)[: table.width] / table.unit
    return np.abs(table.rows.numbers) <= limits


def check_flags(table: Table, layout: Layout, metric: str) -> None:
    flags = are_flags(table).all(axis=0)
    if not flags.all():
        feature = layout.numbers[int(flags.argmin())][0]
        name, splittable = feature.name, feature.kind != "embedding"
        split = f"split it at its median with kinds={{{name!r}: 'binary'}}, " * splittable
        raise ClusterValueError(
            f"`metric` is {metric!r}, which compares flags, "
            f"but column {name!r} holds numbers other than 0 and 1",
            f"{split}leave it out, or use metric='gower'.",
        )


def coordinate_names(
    frame: pl.DataFrame, columns: Sequence[Column], options: EncodingOptions
) -> list[str]:
    """The latitude and the longitude, under the metric that takes those; else no names."""
    if options.metric != "haversine":
        return []
    by_name = {column.name: column for column in columns if not column.set_aside}
    known = [name for column in columns for name in (column.name, *column.path)]
    picked = resolve_names(frame, "columns", options.columns, known)
    names = [name for each in picked for name in by_name if by_name[name].is_covered_by(each)]
    if len(names) != 2:
        raise ClusterValueError(
            f"`metric` is 'haversine', but `columns` names {counted(len(names), 'column')}",
            _COORDINATES,
        )
    for column in map(by_name.__getitem__, names):
        dtype = column.series.dtype
        if not (dtype.is_numeric() or dtype == pl.Null) or column.kind not in (None, "numeric"):
            raise ClusterValueError(
                f"`metric` is 'haversine', but column {column.name!r} is not a plain number",
                _COORDINATES,
            )
    return names


def check_coordinates(table: Table, layout: Layout, latitude: int) -> None:
    for place, count in enumerate((~are_degrees(table, latitude)).sum(axis=0)):
        if count:
            role = "latitude" if place == latitude else "longitude"
            raise ClusterValueError(
                f"column {layout.numbers[place][0].name!r} is taken as the {role}, but holds "
                f"{counted(count, 'value')} beyond {_DEGREES[place != latitude]} degrees",
                _COORDINATES,
            )
