"""Fitted features: plain data that turns a column of any frame into the same coordinates."""

from dataclasses import dataclass
from typing import Literal, NoReturn, TypeAlias

import numpy as np
import polars as pl

from polars_cluster.distances.reading import LevelKind
from polars_cluster.encoding import levels
from polars_cluster.encoding.arrow import NULL
from polars_cluster.encoding.columns import Path
from polars_cluster.encoding.levels import FLAG_TEXTS, LISTED, UNSEEN, Coded
from polars_cluster.encoding.numbers import (
    Axis,
    axis_of,
    element_dtype,
    list_lengths,
    read_embedding,
    read_numbers,
)
from polars_cluster.encoding.scaling import Curve, Scaling
from polars_cluster.exceptions import ClusterTypeError, ClusterValueError
from polars_cluster.messages import counted
from polars_cluster.runtime.arrays import Codes, Floats, Mask


@dataclass(frozen=True)
class _Feature:
    path: Path
    weight: float

    @property
    def name(self) -> str:
        return ".".join(self.path)

    def _refuse(self, series: pl.Series, fitted: str) -> NoReturn:
        raise ClusterTypeError(
            f"column {self.name!r} is {series.dtype} here, but it was fitted as {fitted}",
            "cast it to the dtype that it has in the fitted frame.",
        )


@dataclass(frozen=True)
class NumberFeature(_Feature):
    kind: Literal["numeric", "ordinal", "embedding"]
    axis: Axis
    origin: int
    order: tuple[str, ...] | None  # the levels of an ordinal column that is not made of numbers
    scalings: tuple[Scaling, ...]  # one per dimension

    @property
    def varies(self) -> bool:
        return self.weight > 0 and any(scaling.varies for scaling in self.scalings)

    @property
    def scale(self) -> str:
        names = {scaling.name for scaling in self.scalings if scaling.varies}
        return " or ".join(sorted(names)) or self.scalings[0].name

    def read(self, series: pl.Series) -> Floats:
        """(dimensions, n), before scaling; NaN where missing."""
        width = len(self.scalings)
        if series.null_count() == len(series):
            return np.full((width, len(series)), np.nan)
        if self.order is not None:
            values = positions_in(self.order, series, self.name)[None]
        elif self.kind == "embedding":
            inner = element_dtype(series.dtype)
            if inner is None or axis_of(inner) != "number" or list_lengths(series) != [width]:
                self._refuse(series, f"vectors of {width} numbers")
            values = read_embedding(series, width)
        elif axis_of(series.dtype) == self.axis:
            values = read_numbers(series, self.origin)[None]
        else:
            self._refuse(series, f"a {self.axis}")
        refuse_infinities(self.name, values)
        warps = [scaling.warps[0] for scaling in self.scalings if scaling.warps]
        if any(isinstance(warp, Curve) and warp.function == "log" for warp in warps):
            require_positive(self.name, values, self.origin)
        return values


@dataclass(frozen=True)
class LevelFeature(_Feature):
    """Its axes are, in order: those of `specials`, then one per level."""

    kind: Literal["nominal", "binary", "asymmetric", "tags"]
    levels: tuple[str, ...]
    is_flag: bool
    cutoff: float | None  # where a number was split into a flag
    origin: int
    distinct: bool  # whether the fitted rows differ

    @property
    def varies(self) -> bool:
        return self.weight > 0 and self.distinct

    @property
    def level_kind(self) -> LevelKind:
        if self.kind in ("asymmetric", "tags"):
            return self.kind
        return "flag" if self.is_flag else "nominal"

    @property
    def specials(self) -> tuple[int, ...]:
        return (NULL, UNSEEN, LISTED) if self.kind == "tags" else (NULL, UNSEEN)

    def axis_weights(self) -> Floats:
        silent = {LISTED, FLAG_TEXTS[0]} if self.kind == "asymmetric" else {LISTED}
        return np.array([self.weight * (key not in silent) for key in self.specials + self.levels])

    def axis_leads(self) -> Mask:
        """The axes of which each row holds exactly one."""
        keys = self.specials + self.levels
        return np.array([self.kind != "tags" or key in (NULL, LISTED) for key in keys])

    def axes_of(self, texts: tuple[str, ...]) -> Codes:
        """The axis of each code of a `Coded` with these texts; special codes wrap around."""
        axes = {key: axis for axis, key in enumerate(self.specials + self.levels)}
        keys: tuple[str | int, ...] = (*texts, LISTED, UNSEEN, NULL)
        return np.array([axes.get(key, axes[UNSEEN]) for key in keys], np.int32)

    def read(self, series: pl.Series) -> Coded:
        if series.null_count() == len(series):
            return Coded(np.full(len(series), NULL, np.int32), ())
        if self.kind == "tags":
            if not (levels.is_text(inner := element_dtype(series.dtype)) or inner == pl.Null):
                self._refuse(series, "lists of text")
            return levels.read_tags(series)
        if series.dtype.is_nested() or series.dtype.is_object():
            self._refuse(series, "single levels")
        if not self.is_flag:
            return levels.read_levels(series)
        if axis_of(series.dtype) is None:
            return levels.truths_of(levels.read_levels(series))
        return levels.flags_of(read_numbers(series, self.origin), self.cutoff)


Feature: TypeAlias = NumberFeature | LevelFeature
Values: TypeAlias = Floats | Coded


def positions_in(order: tuple[str, ...], series: pl.Series, name: str) -> Floats:
    """Each value's position among the ordered levels, NaN where missing."""
    coded = levels.read_levels(series)
    positions = {text: position for position, text in enumerate(order)}
    if unknown := sorted(set(coded.texts) - set(order)):
        raise ClusterValueError(
            f"column {name!r} holds {', '.join(map(repr, unknown[:5]))}, "
            "which its order of levels lacks",
            "list every level in `kinds`.",
        )
    found: Floats = np.array([*(positions[text] for text in coded.texts), np.nan])[coded.codes]
    return found


def refuse_infinities(name: str, values: Floats) -> None:
    if count := np.count_nonzero(np.isinf(values)):
        raise ClusterValueError(
            f"column {name!r} holds {counted(count, 'infinite value')}",
            "filter out those rows, or replace the values with null.",
        )


def require_positive(name: str, values: Floats, origin: int) -> None:
    if count := np.count_nonzero(values <= -float(origin)):
        raise ClusterValueError(
            f"`scale` is 'log' for column {name!r}, but {count:,} of its values are zero or less",
            "use 'auto', which tames long tails of either sign.",
        )
