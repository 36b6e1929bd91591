"""The encoded table that every engine works on."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from polars_cluster.runtime.arrays import Codes, Floats, Indices, Mask, Words, starts_of, take_rows
from polars_cluster.runtime.compilation import inlined
from polars_cluster.runtime.scalars import as_index, item, prefetch

# The weights of a table whose rows all count once.
UNWEIGHTED: Floats = np.empty(0)
# The starts of a table with no tags.
EVEN: Indices = np.empty(0, np.int64)
# Stands for a missing number, under the metrics that tell one apart. No value is larger.
MISSING = 2.0**505


class Rows(NamedTuple):
    """Row-major values: a bounded search reads few rows, and each is then a few cache lines."""

    numbers: Floats  # (n, p), scaled, finite
    codes: Codes  # the levels that each row holds, row after row; see `code_span`
    slots: int  # the most codes that a row has
    starts: Indices  # (n + 1,) where each row's codes begin; EVEN if all have `slots`
    weights: Floats  # (n,) and positive, or UNWEIGHTED


class Levels(NamedTuple):
    """The one-hot axes that codes stand for. A row lies at `sqrt(weight)` on each of its own."""

    weights: Floats  # (L,)
    starts: Indices  # (columns + 1,), where each column's levels begin
    leads: Mask  # (L,), of which a row holds exactly one per column; tags come on top
    salts: Words  # (L,), a hash of each level's text, which other levels cannot change


@dataclass(frozen=True)
class Table:
    rows: Rows
    levels: Levels
    lows: Floats  # (p,), the smallest fitted values
    ranges: Floats  # (p,), the largest less the smallest
    unit: float = 1.0  # a distance here times this is the true one; it keeps squares finite

    @classmethod
    def of_numbers(cls, numbers: Floats, weights: Floats = UNWEIGHTED, unit: float = 1.0) -> Self:
        levels = Levels(
            np.empty(0), np.zeros(1, np.int64), np.empty(0, np.bool_), np.empty(0, np.uint64)
        )
        rows = Rows(np.ascontiguousarray(numbers), np.empty(0, np.int32), 0, EVEN, weights)
        known = numbers if len(numbers) else np.zeros((1, numbers.shape[1]))
        lows = known.min(axis=0)
        return cls(rows, levels, lows, known.max(axis=0) - lows, unit)

    def __len__(self) -> int:
        return len(self.rows.numbers)

    @property
    def width(self) -> int:
        """How many numbers each row has."""
        return int(self.rows.numbers.shape[1])

    @property
    def codes_per_row(self) -> float:
        return len(self.rows.codes) / max(len(self), 1)

    @property
    def axes(self) -> int:
        """The length of a mean: the numbers, then a share per level."""
        return self.width + len(self.levels.weights)

    @property
    def row_cost(self) -> float:
        """Rough nanoseconds to read one row."""
        return 2 + 0.4 * (self.width + self.codes_per_row)

    def axis_weights(self) -> Floats:
        """The factor on each axis of a mean in a squared distance."""
        return np.append(np.ones(self.width), self.levels.weights)

    def row_weights(self) -> Floats:
        return self.rows.weights if len(self.rows.weights) else np.ones(len(self))

    def code_owners(self) -> Indices:
        """The row of each code."""
        starts = self.rows.starts
        return np.arange(len(self)).repeat(np.diff(starts) if len(starts) else self.rows.slots)

    def holders(self) -> Indices:
        """(L,): how many rows hold each level."""
        return np.bincount(self.rows.codes, minlength=len(self.levels.weights))

    def followed_by(self, *others: "Table", weighted: bool = False) -> Self:
        """The rows of tables of one encoding. Their weights are dropped unless `weighted`."""
        tables: list[Table] = [self, *others]
        starts, weights = EVEN, UNWEIGHTED
        if any(len(each.rows.starts) for each in tables):
            counts = [np.bincount(each.code_owners(), minlength=len(each)) for each in tables]
            starts = starts_of(np.concatenate(counts))
        if weighted and any(len(each.rows.weights) for each in tables):
            weights = np.concatenate([each.row_weights() for each in tables])
        numbers = np.vstack([each.rows.numbers for each in tables])
        codes = np.concatenate([each.rows.codes for each in tables])
        slots = max(each.rows.slots for each in tables)
        return replace(self, rows=Rows(numbers, codes, slots, starts, weights))

    def sort_keys(self) -> list[NDArray[Any]]:
        """For `np.lexsort` of a few rows, into the order of `compare_rows`."""
        owners = self.code_owners()
        codes = np.full((self.rows.slots, len(self)), -1)
        codes[np.arange(len(owners)) - owners.searchsorted(owners), owners] = self.rows.codes
        return [*codes[::-1], *self.rows.numbers.T[::-1]]

    def take(self, indices: Indices, weights: Floats = UNWEIGHTED) -> Self:
        numbers, codes, slots, starts, _ = self.rows
        if len(starts):
            firsts, counts = starts[indices], starts[indices + 1] - starts[indices]
            starts = np.append(0, np.cumsum(counts))
            codes = codes[np.arange(starts[-1]) + (firsts - starts[:-1]).repeat(counts)]
        else:
            codes = (
                take_rows(codes.reshape(len(self), slots), indices).reshape(-1) if slots else codes
            )
        rows = Rows(take_rows(numbers, indices), codes, slots, starts, weights)
        return replace(self, rows=rows)

    def subset(self, indices: Indices) -> Self:
        """These rows, each with the weight that it has here."""
        weights = self.rows.weights
        return self.take(indices, weights[indices] if len(weights) else UNWEIGHTED)


@inlined
def code_span(rows: Rows, row: int) -> tuple[int, int]:
    """Where a row's codes begin and end."""
    if rows.starts.shape[0]:
        return item(rows.starts, row), item(rows.starts, row + 1)
    return row * rows.slots, (row + 1) * rows.slots


@inlined
def weight_of(rows: Rows, row: int) -> float:
    weight: float = item(rows.weights, row) if rows.weights.shape[0] else 1.0
    return weight


@inlined
def prefetch_row(rows: Rows, row: int) -> None:
    for at in range(0, rows.numbers.shape[1], 8):
        prefetch(rows.numbers, (row, at))


@inlined
def rows_ahead(numbers: Floats) -> int:
    """How far ahead a scan should prefetch; the processor alone lags behind masked loads."""
    return 1 + 512 // (as_index(numbers.shape[1]) + 1)
