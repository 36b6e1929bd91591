"""Labels that a caller supplies, as a column's name or as the values themselves."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from polars_cluster.encoding.columns import require_column
from polars_cluster.exceptions import ClusterTypeError, ClusterValueError
from polars_cluster.messages import counted, describe

Labels: TypeAlias = str | pl.Series | Sequence[Any] | NDArray[Any]


def is_values(given: object) -> bool:
    return isinstance(given, pl.Series | list | tuple | range) or getattr(given, "ndim", None) == 1


def as_labels(argument: str, values: Any) -> pl.Series:
    if not isinstance(values, pl.Series):
        try:
            # As in pandas, NaN among text is null.
            values = pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError):
            values = list(values)
    labels = pl.Series(values=values, strict=False).alias("value")
    if labels.dtype.is_nested() or labels.dtype.is_object():
        raise ClusterTypeError(f"the labels in `{argument}` are {labels.dtype}, not single values")
    return labels.fill_nan(None) if labels.dtype.is_float() else labels


def read_labels(argument: str, given: object, frame: pl.DataFrame) -> pl.Series:
    """One for each row of the frame."""
    if isinstance(given, str):
        require_column(argument, given, frame.columns)
        given = frame[given]
    if not is_values(given):
        raise ClusterTypeError(
            f"`{argument}` is {describe(given)}, not the name of a column or a label for each row"
        )
    labels = as_labels(argument, given)
    require_height(argument, len(labels), frame)
    return labels


def require_height(argument: str, height: int, frame: pl.DataFrame) -> None:
    if height != frame.height:
        raise ClusterValueError(
            f"`{argument}` has {counted(height, 'row')}, but the frame has {frame.height:,}",
            "rows are matched by position, so join on a key first.",
        )
