"""Each feature's own values, for comparing columns with one another."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from polars_cluster.encoding.choice import assign_roles, choose_features
from polars_cluster.encoding.features import LevelFeature, NumberFeature
from polars_cluster.encoding.levels import LISTED, Coded
from polars_cluster.encoding.options import EncodingOptions
from polars_cluster.runtime.arrays import Codes, Floats, Indices
from polars_cluster.runtime.memory import require_memory


@dataclass(frozen=True)
class Readings:
    names: list[str]  # in input order
    nulls: list[int]
    places: Indices  # of each among the blocks and then the codes, which go by name
    blocks: list[Floats]  # (dimensions, n) each, NaN where missing
    codes: list[Codes]  # (n,) each, from 0
    weights: Floats  # (n,), or UNWEIGHTED


def read_variables(
    frame: pl.DataFrame, options: EncodingOptions, *, zero_matters: bool
) -> Readings:
    # That metric reads numbers as they are, and flags as 0 and 1.
    options = replace(options, metric="cosine", blank_rows=True)
    roles = assign_roles(frame, options)
    chosen = choose_features(frame, roles, options)
    blocks, codes = dict[str, Floats](), dict[str, Codes]()
    for name, fit in sorted(chosen.fits.items()):
        feature, values = fit.feature, fit.values
        if isinstance(feature, NumberFeature) and not isinstance(values, Coded):
            blocks[name] = _numbers(feature, values, zero_matters)
        elif isinstance(feature, LevelFeature) and isinstance(values, Coded):
            if feature.kind == "tags":
                blocks[name] = _tags(name, values)
            else:
                codes[name] = feature.axes_of(values.texts)[values.codes]
    names, stacked = [c.name for c in roles.columns if c.name in chosen.fits], [*blocks, *codes]
    places = dict(zip(stacked, range(len(stacked)), strict=True))
    return Readings(
        names,
        [chosen.nulls[name] for name in names],
        np.array([places[name] for name in names]),
        list(blocks.values()),
        list(codes.values()),
        chosen.sample.weights,
    )


def _numbers(feature: NumberFeature, values: Floats, zero_matters: bool) -> Floats:
    if not zero_matters and not feature.warps:
        return values
    starts, centers = np.array([0, values.shape[1]]), feature.scalings.figures.center
    warped = [feature.warp(dimension, each, starts) for dimension, each in enumerate(values)]
    return np.stack(warped) - centers * zero_matters


def _tags(name: str, coded: Coded) -> Floats:
    size = max(len(coded.texts), 1), len(coded.codes)
    require_memory(32 * size[0] * size[1], f"a flag per tag of column {name!r}", "leave it out.")
    flags = np.zeros(size)
    flags[coded.tags, coded.tag_rows] = 1.0
    flags[:, coded.codes != LISTED] = np.nan
    return flags
