"""Fitting many short columns of ordinary numbers at once, which spares most of the fixed costs.

It gives the features that `fit_column` would, and leaves to it any column that needs a rule.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from polars_cluster.encoding.arrow import read_floats
from polars_cluster.encoding.columns import Column
from polars_cluster.encoding.distribution import Runs
from polars_cluster.encoding.features import NumberFeature
from polars_cluster.encoding.fitting import Fitted, Sample, common_fields
from polars_cluster.encoding.numbers import LARGEST_EXACT
from polars_cluster.encoding.options import Scale
from polars_cluster.encoding.scaling import fit_scalings
from polars_cluster.encoding.scalings import Scalings
from polars_cluster.encoding.suspects import LEAST_DATE, named_like_key
from polars_cluster.runtime.threads import map_items

_DTYPES = {pl.Float64, pl.Float32, pl.Int64, pl.Int32}
_MOST_ROWS, _BATCH_VALUES = 2**15, 2**18


def fit_plain_numbers(columns: Sequence[Column], sample: Sample) -> dict[str, Fitted]:
    if (rows := int(sample.starts[-1])) > _MOST_ROWS:
        return {}
    by_scale = defaultdict[Scale, list[Column]](list)
    for column in columns:
        if _may_be_plain(column) and column.name not in sample.earlier:
            by_scale[column.scale].append(column)
    step = _BATCH_VALUES // max(rows, 1)
    batches = [
        each[at : at + step] for each in by_scale.values() for at in range(0, len(each), step)
    ]
    cost = 2 * rows * min(step, len(columns))
    fits = map_items(partial(_fit_batch, sample), [each for each in batches if each[1:]], cost)
    return {name: fit for batch in fits for name, fit in batch.items()}


def _may_be_plain(column: Column) -> bool:
    return (
        type(column.series.dtype) in _DTYPES
        and column.kind is None
        and column.scale not in ("log", "rank")
        and (column.named or named_like_key(column.path[-1]) is False)
    )


def _fit_batch(sample: Sample, columns: Sequence[Column]) -> dict[str, Fitted]:
    count, scale = len(columns), columns[0].scale
    values = [read_floats(column.series) for column in columns]
    runs = Runs.side_by_side(np.array(values), sample.weights, sample.starts)
    moments = runs.moments()
    lows, highs, nulls = (
        each.reshape(count, -1) for each in (moments.low, moments.high, moments.missing)
    )
    low, high = lows.min(axis=1), highs.max(axis=1)
    # Not constants, flags, infinities, whole numbers that float64 may have rounded, or dates.
    plain = (low < high) & ((low != 0) | (high != 1)) & (np.maximum(-low, high) < LARGEST_EXACT)
    plain &= low < LEAST_DATE
    if not plain.any():
        return {}
    kept = plain.repeat(groups := lows.shape[1])
    scalings = fit_scalings(scale, runs.only(kept), moments.only(kept), 0.0, 1)
    if scalings.overflows:
        return {}
    arrays = np.ascontiguousarray(
        scalings.array.reshape(len(scalings.array), -1, groups).swapaxes(0, 1)
    )
    fits, counts = {}, nulls.sum(axis=1).tolist()
    for at, place in enumerate(np.flatnonzero(plain).tolist()):
        own = Scalings(scalings.names[at * groups : (at + 1) * groups], arrays[at, :, None], {})
        feature = NumberFeature(
            *common_fields(columns[place], 0), "numeric", None, None, scale, own
        )
        fits[feature.name] = Fitted(feature, values[place][None], int(counts[place]))
    return fits
