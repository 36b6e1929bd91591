"""Frames with a value for each pair of rows."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Literal, TypeAlias, get_args

import numpy as np
import polars as pl

from polars_cluster.distances.pairs import first_later_pair
from polars_cluster.encoding.options import check_choice
from polars_cluster.exceptions import ClusterValueError
from polars_cluster.runtime.arrays import Codes, Floats, Mask
from polars_cluster.runtime.compilation import kernel
from polars_cluster.runtime.memory import require_memory
from polars_cluster.runtime.scalars import put
from polars_cluster.runtime.threads import run_ranges

Form: TypeAlias = Literal["long", "matrix"]

_MOST_PAIRS = 2**32 - 2


class Keys:
    """What names each row in a frame of pairs: its `id` columns, or else its number."""

    def __init__(self, frame: pl.DataFrame, ids: Collection[str]) -> None:
        self.columns = {name: frame[name].alias("value") for name in ids}
        self.count = frame.height

    @property
    def names(self) -> list[str]:
        return list(self.columns) or ["row"]

    @property
    def bytes_each(self) -> float:
        # A gathered text is a view of 16 bytes, however long it is.
        return 4 + sum(8 if each.dtype.is_numeric() else 16 for each in self.columns.values())

    def only(self, rows: pl.Series) -> "Keys":
        """The keys of some rows, which keep their numbers."""
        return (
            self
            if len(rows) == self.count
            else Keys(frame := pl.DataFrame(self.at(rows)), frame.columns)
        )

    def at(self, rows: pl.Series, suffix: str = "") -> dict[str, pl.Series]:
        picked = {name: series.gather(rows) for name, series in self.columns.items()}
        return {name + suffix: series for name, series in (picked or {"row": rows}).items()}


def row_numbers(rows: Codes) -> pl.Series:
    return pl.Series(rows.reshape(-1).view(np.uint32))


def check_long(left: Keys, pairs: int, values: Sequence[str], way_out: str) -> None:
    """Raise unless a long frame of so many pairs can be built."""
    _check_names([*left.names, *(f"{name}_right" for name in left.names), *values])
    job = f"a frame of {pairs:,} pairs of rows"
    require_memory(pairs * (2 * left.bytes_each + 8 * len(values)), job, way_out)
    if pairs > _MOST_PAIRS:
        raise ClusterValueError(f"{job} is over polars' limit of {_MOST_PAIRS:,} rows", way_out)


def check_pairs(left: Keys, right: Keys | None, form: Form, value: str, way_out: str) -> None:
    """Raise unless `pair_frame` can be built."""
    check_choice("`form`", form, get_args(Form))
    count, others = left.count, (right or left).count
    if form == "long":
        check_long(left, count * others if right else count * (count - 1) // 2, [value], way_out)
    else:
        _check_names([*left.columns, value])
        require_memory(8 * count * others, f"a matrix of {count:,} by {others:,} rows", way_out)


def pair_frame(
    values: Floats,
    left: Keys,
    right: Keys | None,
    form: Form,
    name: str,
    skipped: tuple[Mask, Mask] | None = None,
) -> pl.DataFrame:
    """`values` is a matrix or, for the long form within one frame, in the order of `pdist`.

    They are used up. The pairs of `skipped` rows, left and right, become null.
    """
    gaps = skipped is not None
    if form == "matrix":
        if skipped is not None:
            values[skipped[0]], values[:, skipped[1]] = np.nan, np.nan
        column = pl.Series(values, nan_to_null=gaps)
        return pl.DataFrame(left.columns | {name: column})
    ones, others = np.empty(values.size, np.int32), np.empty(values.size, np.int32)
    number = partial(_number_pairs, (right or left).count, right is None, ones, others)
    run_ranges(number, left.count, values.size)
    values = values.reshape(-1)
    if skipped is not None:
        values[skipped[0][ones] | skipped[1][others]] = np.nan
    keys = left.at(row_numbers(ones)) | (right or left).at(row_numbers(others), "_right")
    return pl.DataFrame(keys | {name: pl.Series(values, nan_to_null=gaps)})


def _check_names(names: Sequence[str]) -> None:
    for name in names:
        if names.count(name) > 1:
            raise ClusterValueError(
                f"the `id` column {name!r} clashes with an output column of that name", "rename it."
            )


@kernel
def _number_pairs(
    count: int, later: bool, ones: Codes, others: Codes, start: int, stop: int, _: int
) -> None:
    """Pair each of these rows with all `count` others, or with the later ones."""
    for one in range(start, stop):
        first, place = (one + 1, first_later_pair(one, count)) if later else (0, one * count)
        for step in range(count - first):
            put(ones, place + step, one)
            put(others, place + step, first + step)
