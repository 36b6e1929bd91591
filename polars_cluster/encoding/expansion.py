"""The encoded table spelled out as columns, for people and for other tools."""

import math
from collections import Counter

import numpy as np
import polars as pl

from polars_cluster.encoding.arrow import NULL
from polars_cluster.encoding.encoder import Encoded
from polars_cluster.encoding.features import LevelFeature, NumberFeature
from polars_cluster.encoding.levels import UNSEEN, Coded
from polars_cluster.exceptions import ClusterValueError
from polars_cluster.runtime.arrays import Floats, Mask
from polars_cluster.runtime.memory import require_memory


def expand(encoded: Encoded) -> pl.DataFrame:
    """The group and id columns, then a Float64 column per number and per level, in input order."""
    height = encoded.frame.height
    width = sum(
        feature.width if isinstance(feature, NumberFeature) else len(feature.levels) + 1
        for feature in encoded.features
    )
    require_memory(
        8 * height * width,
        f"an encoded frame of {height:,} rows and {width:,} columns",
        "encode fewer rows, or leave out the columns with the most levels.",
    )
    places = {key: place for place, key in enumerate(encoded.layout.axis_keys())}
    skipped = encoded.table_positions.is_null().to_numpy()

    columns: list[tuple[str, Floats]] = []
    for treatment in encoded.treatments:
        feature = treatment.feature
        if isinstance(feature, NumberFeature):
            columns += _number_columns(encoded, feature, places)
        elif feature:
            columns += _level_columns(feature, feature.read(treatment.column.series), ~skipped)
    names = Counter([*encoded.carried, *(name for name, _ in columns)])
    if twice := [name for name, count in names.items() if count > 1]:
        raise ClusterValueError(
            f"two encoded columns would both be named {twice[0]!r}", "rename one of their sources."
        )
    for _, values in columns:
        values[skipped] = np.nan
    ids = {name: encoded.frame[name] for name in encoded.carried}
    return pl.DataFrame(ids | {name: pl.Series(v, nan_to_null=True) for name, v in columns})


def _number_columns(
    encoded: Encoded, feature: NumberFeature, places: dict[tuple[str, str | int], int]
) -> list[tuple[str, Floats]]:
    figures, columns = feature.scalings.figures, []
    offsets = (figures.anchor - figures.center) / figures.divisor * math.sqrt(feature.weight)
    for dimension in range(feature.width):
        values, place = np.zeros(encoded.frame.height), places.get((feature.name, dimension))
        for stack, rows in encoded.placed:
            scaled = 0.0 if place is None else stack.table.rows.numbers[:, place] * stack.table.unit
            values[slice(None) if rows is None else rows] = (
                offsets[dimension].repeat(stack.sizes) + scaled
            )
        suffix = f"[{dimension}]" if feature.kind == "embedding" else ""
        columns.append((feature.name + suffix, values))
    return columns


def _level_columns(feature: LevelFeature, coded: Coded, kept: Mask) -> list[tuple[str, Floats]]:
    rows, codes = coded.holdings()
    rows, axes = rows[kept[rows]], feature.axes_of(coded.texts)[codes[kept[rows]]]
    weights, keys = feature.axis_weights(), feature.specials + feature.levels
    # An axis that no row holds has no column, and levels come before the special axes.
    shown = np.flatnonzero(np.bincount(axes, minlength=len(keys)) * weights)
    shown = shown[np.argsort(shown < len(feature.specials), kind="stable")]
    places = np.full(len(keys), len(shown))
    places[shown] = np.arange(len(shown))
    values = np.zeros((len(shown) + 1, len(kept)))
    np.add.at(values, (places[axes], rows), np.sqrt(weights)[axes])
    suffixes: dict[str | int, str] = {NULL: " is null", UNSEEN: " is unseen"}
    names = [feature.name + suffixes.get(keys[axis], f"={keys[axis]}") for axis in shown]
    # A feature with no axis at all still gets a column, of zeros.
    return list(zip(names or [feature.name], values, strict=False))
