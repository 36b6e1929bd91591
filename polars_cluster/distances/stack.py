"""The tables of several groups, end to end. Without groups, there is one of all rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from polars_cluster.distances.table import Rows, Table
from polars_cluster.runtime.arrays import Floats, Indices, owners_of, starts_of


@dataclass(frozen=True)
class Stack:
    table: Table
    starts: Indices  # (groups + 1,), where each group's rows begin; a group may have none
    lows: Floats  # (groups, p), those of each group's own table
    ranges: Floats
    narrower: Sequence[Table] = ()  # the groups' own tables, where `table` pads them

    @classmethod
    def of(cls, table: Table) -> Self:
        return cls(table, np.array([0, len(table)]), table.lows[None], table.ranges[None])

    @classmethod
    def of_numbers(cls, tables: Sequence[Table], weights: Floats) -> Self:
        """From tables without levels. Zeros, which add no distance, fill up the narrower ones."""
        if len(tables) == 1:
            return cls.of(tables[0])
        starts, width = starts_of([len(table) for table in tables]), max(t.width for t in tables)
        numbers, unused = np.zeros((starts[-1], width)), np.empty((0, width))
        for group, table in enumerate(tables):
            numbers[starts[group] : starts[group + 1], : table.width] = table.rows.numbers
        return cls(
            Table.of_numbers(numbers, weights, tables[0].unit), starts, unused, unused, tables
        )

    @property
    def count(self) -> int:
        return len(self.starts) - 1

    @property
    def sizes(self) -> Indices:
        return self.starts[1:] - self.starts[:-1]

    def owners(self) -> Indices:
        """The group of each row."""
        return owners_of(self.starts)

    def span(self, group: int) -> slice:
        return slice(int(self.starts[group]), int(self.starts[group + 1]))

    def __getitem__(self, group: int) -> Table:
        """A view."""
        if self.count == 1 or self.narrower:
            return self.narrower[group] if self.narrower else self.table
        numbers, codes, slots, starts, weights = self.table.rows
        span = self.span(group)
        if len(starts):
            starts = starts[span.start : span.stop + 1]
            codes, starts = codes[starts[0] : starts[-1]], starts - starts[0]
        else:
            codes = codes[span.start * slots : span.stop * slots]
        rows = Rows(numbers[span], codes, slots, starts, weights[span])
        return Table(rows, self.table.levels, self.lows[group], self.ranges[group], self.table.unit)

    def take(self, rows: Indices) -> Self:
        """These rows, which go group by group. Of a padded stack, only `table` follows."""
        return replace(self, table=self.table.subset(rows), starts=rows.searchsorted(self.starts))
