"""Reading one column, deciding its kind, and fitting its feature."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from polars_cluster.encoding import levels, suspects
from polars_cluster.encoding.arrow import NULL
from polars_cluster.encoding.columns import Column
from polars_cluster.encoding.distribution import Distribution
from polars_cluster.encoding.features import (
    Feature,
    LevelFeature,
    NumberFeature,
    Values,
    positions_in,
    refuse_infinities,
    require_positive,
)
from polars_cluster.encoding.levels import FLAG_TEXTS, UNSEEN, Coded
from polars_cluster.encoding.moments import Moments, moments_of
from polars_cluster.encoding.numbers import (
    axis_of,
    element_dtype,
    list_lengths,
    origin_of,
    read_embedding,
    read_numbers,
)
from polars_cluster.encoding.scaling import Interpolation, Scaling, fit_scaling
from polars_cluster.exceptions import ClusterTypeError, ClusterValueError
from polars_cluster.runtime.arrays import Floats
from polars_cluster.runtime.memory import require_memory


@dataclass(frozen=True)
class Fitted:
    feature: Feature
    values: Values
    nulls: int  # rows with any part missing


def fit_column(column: Column, weights: Floats) -> Fitted | str:
    """The column's feature, or why it is left out."""
    fitted = _fit(column, weights)
    if not isinstance(fitted, str) and not column.named and fitted.nulls == len(column.series):
        values = fitted.values
        if isinstance(values, Coded) or np.isnan(values).all():
            return "every value is null"
    return fitted


def _fit(column: Column, weights: Floats) -> Fitted | str:
    dtype, kind = column.series.dtype, column.kind
    if (inner := element_dtype(dtype)) is not None:
        if levels.is_text(inner) and len(getattr(dtype, "shape", ())) < 2:
            return _fit_tags(column)
        if axis_of(inner) == "number":
            return _fit_embedding(column, weights)
    if dtype.is_nested() or dtype.is_object() or (dtype == pl.Binary and kind != "nominal"):
        return _meaningless(column, f"dtype {dtype} has no meaning as a feature")
    if kind == "nominal" and dtype != pl.Boolean:
        return _level_feature(column, "nominal", levels.read_levels(column.series))
    if not isinstance(kind, str | None) or (kind == "ordinal" and dtype == pl.Enum):
        return _fit_ordered_levels(column, weights)
    as_number = kind in ("numeric", "ordinal") or (
        not kind and column.reading.zero_one == "numbers"
    )
    if dtype == pl.Boolean and not as_number:
        return _flag(column, levels.read_booleans(column.series))
    if axis_of(dtype) is None and dtype != pl.Null:
        return _fit_text(column)
    if axis_of(dtype) in ("date", "datetime") and not column.named:
        return "a date; name it in `columns` to use it"
    return _fit_numbers(column, weights)


def _meaningless(column: Column, reason: str) -> str:
    if column.named:
        raise ClusterTypeError(
            f"column {column.name!r} cannot be used: {reason}",
            "convert it to numbers or text, or leave it out.",
        )
    return reason


def _wrong_kind(column: Column, hint: str) -> ClusterTypeError:
    return ClusterTypeError(
        f"`kinds` makes column {column.name!r} {column.kind!r}, but it is {column.series.dtype}",
        hint,
    )


def _fit_text(column: Column) -> Fitted | str:
    series, kind = column.series, column.kind
    if kind in ("numeric", "ordinal"):
        raise _wrong_kind(column, "cast it to numbers, or give `kinds` its levels in order.")
    if not column.named:
        if suspects.is_key(column.path[-1], column.series):
            return suspects.KEY
        few = levels.read_few_levels(series, levels.USUAL_LEVELS)
        texts = few.texts if few else series.drop_nulls().head(200).cast(pl.String).to_list()
        count = len(few.texts) if few else len(series)
        reasons = (
            suspects.too_many_levels(count, series.count()),
            suspects.disguised_text(column.name, texts),
        )
        if few and not any(reasons):
            return _level_feature(column, "nominal", few)
        return "; ".join(filter(None, reasons))

    coded = levels.read_levels(series)
    if kind == "asymmetric":
        flags = levels.truths_of(coded)
        if (flags.codes == UNSEEN).any():
            raise _wrong_kind(column, "make it a Boolean, so that it is clear which level is true.")
        return _flag(column, flags)
    if kind == "binary" and len(coded.texts) > 2:
        raise _wrong_kind(column, f"it has {len(coded.texts):,} levels, so use 'nominal'.")
    return _level_feature(column, "binary" if kind == "binary" else "nominal", coded)


def _fit_tags(column: Column) -> Fitted | str:
    if column.kind not in (None, "asymmetric"):
        raise _wrong_kind(column, "a list of text is always a set of tags.")
    if not column.named:
        flat = levels.flatten_lists(column.series)
        few = levels.read_few_levels(flat, levels.USUAL_LEVELS)
        if reason := suspects.too_many_levels(len(few.texts) if few else len(flat), flat.count()):
            return reason
    return _level_feature(column, "tags", levels.read_tags(column.series))


def _flag(column: Column, coded: Coded, cutoff: float | None = None, origin: int = 0) -> Fitted:
    kind: Literal["asymmetric", "binary"] = (
        "asymmetric" if column.kind == "asymmetric" else "binary"
    )
    return _level_feature(column, kind, coded, is_flag=True, cutoff=cutoff, origin=origin)


def _level_feature(
    column: Column,
    kind: Literal["nominal", "binary", "asymmetric", "tags"],
    coded: Coded,
    *,
    is_flag: bool = False,
    cutoff: float | None = None,
    origin: int = 0,
) -> Fitted:
    nulls = int(np.count_nonzero(coded.codes == NULL))
    some_lack_a_tag = len(coded.tags) < len(coded.codes) * len(coded.texts) and kind == "tags"
    distinct = some_lack_a_tag or bool((coded.codes != coded.codes[0]).any())
    texts = FLAG_TEXTS if is_flag else tuple(sorted(coded.texts))
    feature = LevelFeature(
        column.path, column.weight, kind, texts, is_flag, cutoff, origin, distinct
    )
    return Fitted(feature, coded, nulls)


def _fit_ordered_levels(column: Column, weights: Floats) -> Fitted:
    dtype = column.series.dtype
    if isinstance(dtype, pl.Enum) and column.kind == "ordinal":
        order = dtype.categories.to_list()
    else:
        order = levels.as_text(pl.Series(list(column.kind or ()), strict=False)).to_list()
    if None in order or len(set(order)) < len(order):
        raise ClusterValueError(
            f"`kinds` lists the levels of column {column.name!r} as {column.kind!r}",
            "list each level once, and all of one type.",
        )
    positions = positions_in(tuple(order), column.series, column.name)
    moments = moments_of(positions, weights)
    scaling = _scale(column, positions, moments, weights, 0)
    feature = NumberFeature(
        column.path, column.weight, "ordinal", "number", 0, tuple(order), (scaling,)
    )
    return Fitted(feature, positions[None], moments.missing)


def _fit_numbers(column: Column, weights: Floats) -> Fitted | str:
    axis = axis_of(column.series.dtype) or "number"
    origin = origin_of(column.series)
    values = read_numbers(column.series, origin)
    moments = moments_of(values, weights)
    judged = not column.named and axis == "number"
    if judged and suspects.is_key(column.path[-1], column.series) and suspects.is_whole(values):
        return suspects.KEY
    if moments.low == -math.inf or moments.high == math.inf:
        refuse_infinities(column.name, values)
    if column.reading.as_codes and column.kind is None and max(-moments.low, moments.high) >= 2**53:
        # Whole numbers this far apart may differ by less than float64 can show.
        return _level_feature(column, "nominal", levels.read_levels(column.series))

    ends = {moments.low, moments.high}
    zero_or_one = axis == "number" and not origin and ends <= {0, 1} and suspects.is_whole(values)
    as_flag = column.scale == "auto" or column.reading.zero_one == "flags"
    if column.kind in ("binary", "asymmetric") or (zero_or_one and not column.kind and as_flag):
        cutoff = None if zero_or_one else _median_cutoff(values, moments, weights)
        return _flag(column, levels.flags_of(values, cutoff), cutoff, origin)

    if column.kind == "ordinal" and moments.low < moments.high:
        knots = np.unique(values[~np.isnan(values)])
        ordering = Interpolation(knots, np.arange(len(knots), dtype=np.float64))
        positions = ordering(values)
        scaling = _scale(column, positions, moments_of(positions, weights), weights, 0)
        scaling = replace(scaling, warps=(ordering, *scaling.warps))
    else:
        scaling = _scale(column, values, moments, weights, origin)
    kind: Literal["ordinal", "numeric"] = "ordinal" if column.kind == "ordinal" else "numeric"
    feature = NumberFeature(column.path, column.weight, kind, axis, origin, None, (scaling,))
    return Fitted(feature, values[None], moments.missing)


def _median_cutoff(values: Floats, moments: Moments, weights: Floats) -> float:
    if not moments.low < moments.high:
        return moments.high
    median = Distribution.of(values, weights).quantiles(0.5)[0]
    # Where most rows hold the largest value, those are the true ones.
    return median if median < moments.high else float(values[values < median].max())


def _fit_embedding(column: Column, weights: Floats) -> Fitted | str:
    if column.kind not in (None, "numeric"):
        raise _wrong_kind(column, "a vector of numbers is always an embedding.")
    lengths = list_lengths(column.series) or [1]
    if len(lengths) > 1 or lengths == [0]:
        spread = f"from {lengths[0]} to {lengths[-1]}" if lengths[1:] else "no"
        return _meaningless(column, f"its lists hold {spread} numbers, not one fixed count")
    require_memory(
        16 * lengths[0] * len(column.series),
        f"column {column.name!r}",
        "cluster a sample of the rows, or reduce the dimensions.",
    )
    values = read_embedding(column.series, lengths[0])
    moments = [moments_of(dimension, weights) for dimension in values]
    if any(each.low == -math.inf or each.high == math.inf for each in moments):
        refuse_infinities(column.name, values)
    # Bending single dimensions would distort the space, so "auto" is the plain z-score.
    column = replace(column, scale="zscore" if column.scale == "auto" else column.scale)
    scalings = [_scale(column, *pair, weights, 0) for pair in zip(values, moments, strict=True)]
    if isinstance(column.scale, str):
        common = math.hypot(*(scaling.divisor for scaling in scalings if scaling.varies))
        scalings = [replace(scaling, divisor=common or 1.0) for scaling in scalings]
    feature = NumberFeature(
        column.path, column.weight, "embedding", "number", 0, None, tuple(scalings)
    )
    incomplete = any(each.missing for each in moments) and np.isnan(values).any(axis=0)
    return Fitted(feature, values, int(np.count_nonzero(incomplete)))


def _scale(
    column: Column, values: Floats, moments: Moments, weights: Floats, origin: int
) -> Scaling:
    if column.scale == "log":
        require_positive(column.name, values, origin)
    if moments.missing == len(values):
        return Scaling("none", Moments(len(values), 0.0, 0.0, mean=0.0), 0.0, 1.0)
    scaling = fit_scaling(
        column.scale, values, moments, weights, float(origin), column.reading.auto
    )
    size = max(-scaling.moments.low, scaling.moments.high)
    if not (0 < scaling.divisor < math.inf and size / scaling.divisor < math.inf):
        raise ClusterValueError(
            f"column {column.name!r} overflows float64 under `scale` {column.scale!r}",
            "use 'zscore' for it.",
        )
    return scaling
