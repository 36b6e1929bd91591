"""Rows as points that can be averaged, in memory that does not grow with the levels.

The numbers and the most telling levels are dense coordinates. The other levels form each
point's tail: a linked list in level order. Merging two lists never takes more room. A column with
many levels is wholly in the tails, and also has a code, by which a search rules points out.
"""

import itertools
from typing import NamedTuple, Self

import numpy as np

from polars_cluster.distances.table import Table
from polars_cluster.runtime.arrays import Codes, Floats, Indices, Mask, Singles, take_rows
from polars_cluster.runtime.compilation import inlined
from polars_cluster.runtime.memory import require_memory
from polars_cluster.runtime.scalars import item, put

DENSE_LEVELS = 64
# Of those, so many may come from columns with one level a row. Past that, codes are quicker.
UNCODED_LEVELS = 20
END = -1


class Tails(NamedTuple):
    levels: Codes  # (entries,)
    values: Floats  # (entries,), the coordinate on that level's axis
    nexts: Indices  # (entries + 1,), END after a list's last entry; the last is a scratch slot
    axes: int  # every level is below this


class Points(NamedTuple):
    dense: Floats  # (n, D), D at least 1
    heads: Indices  # (n,), each tail's first entry, or END
    tails: Tails
    codes: Singles  # (n, C), the level; NaN for a mean of several
    mismatches: Floats  # (C,), the least squared distance between two of a column's levels

    def take(self, places: Codes) -> Self:
        heads = self.heads.take(places) if len(self.tails.levels) else np.full(len(places), END)
        dense, codes = take_rows(self.dense, places), self.codes.take(places, axis=0)
        return self._replace(dense=dense, heads=heads, codes=codes)

    def run(self, span: slice) -> Self:
        return self._replace(dense=self.dense[span], heads=self.heads[span], codes=self.codes[span])


def require_points_memory(table: Table, job: str, way_out: str, more_per_row: float) -> None:
    """For the rows as points in a tree, and so many bytes more for each."""
    width = table.width + min(len(table.levels.weights), DENSE_LEVELS)
    size = len(table) * (24 * width + 32 * table.codes_per_row + more_per_row)
    require_memory(size, f"{job} of {len(table):,} distinct rows", way_out)


def points_of(table: Table) -> Points:
    holders = table.holders()
    columns = _plain_columns(table, holders)
    coded = _coded_among(columns)
    axes, values, in_tail = _place_levels(table, holders, columns, coded)
    width, codes, rows = table.width, table.rows.codes, table.code_owners()
    dense = np.zeros((len(table), max(width + int(axes.max(initial=-1)) + 1, 1)))
    dense[:, :width] = table.rows.numbers
    near = axes[codes] >= 0
    dense[rows[near], width + axes[codes[near]]] = values[codes[near]]
    # Features, and tags within them, are laid out in ascending order.
    owner, level = rows[in_tail[codes]], codes[in_tail[codes]]
    nexts = np.arange(1, len(owner) + 2)
    nexts[np.flatnonzero(np.diff(owner, append=END))] = END
    firsts = np.flatnonzero(np.diff(owner, prepend=END))
    heads = np.full(len(dense), END)
    heads[owner[firsts]] = firsts
    tails = Tails(level, values[level], nexts, int(level.max(initial=-1)) + 1)
    by_column = np.empty((len(table), len(coded)), np.float32)
    for at, held in enumerate(coded):
        by_column[:, at] = codes[(held[0] <= codes) & (codes <= held[-1])]
    mismatches = np.array([2 * table.levels.weights[held].min() for held in coded])
    return Points(dense, heads, tails, by_column, mismatches)


def _plain_columns(table: Table, holders: Indices) -> list[Indices]:
    """The held levels of each column that has one level a row."""
    _, starts, leads, _ = table.levels
    return [
        start + np.flatnonzero(holders[start:stop])
        for start, stop in itertools.pairwise(starts)
        if leads[start:stop].all()
    ]


def _coded_among(columns: list[Indices]) -> list[Indices]:
    """Those that are left once the smallest have their dense axes."""
    columns = sorted((held for held in columns if len(held) > 2), key=len)
    totals = np.cumsum([len(held) for held in columns])
    return columns[totals.searchsorted(UNCODED_LEVELS, "right") :]


def _place_levels(
    table: Table, holders: Indices, columns: list[Indices], coded: list[Indices]
) -> tuple[Indices, Floats, Mask]:
    """Per level: its dense axis or -1, a holder's coordinate, and whether it goes in the tails."""
    weights = table.levels.weights
    worth = weights * holders * np.maximum(len(table) - holders, 0)
    values, twins = np.sqrt(weights), np.arange(len(weights))
    for held in columns:
        if len(held) == 2:
            # Two levels need only one axis.
            values[held] = np.array([-0.5, 0.5]) * np.sqrt(weights[held].sum())
            worth[held], twins[held] = (0.0, np.inf), held[1]
    varied = worth > 0
    for held in coded:
        worth[held] = 0.0
    count = max(min(DENSE_LEVELS, int((worth > 0).sum())), int(np.isinf(worth).sum()))
    axes = np.full(len(weights), -1)
    axes[np.argsort(-worth, kind="stable")[:count]] = np.arange(count)
    return axes[twins], values, (axes < 0) & varied


@inlined
def blend_points(points: Points, one: int, other: int, share: float) -> None:
    """Move point `one` a `share` of the way to `other`, whose tail is used up."""
    dense, heads, tails, codes, _ = points
    for column in range(codes.shape[1]):
        if item(codes, (one, column)) != item(codes, (other, column)):
            put(codes, (one, column), np.nan)
    for axis in range(dense.shape[1]):
        value = item(dense, (one, axis))
        put(dense, (one, axis), value + (item(dense, (other, axis)) - value) * share)
    put(heads, one, _blend_tails(tails, item(heads, one), item(heads, other), share))


@inlined
def squared_tail_gap(tails: Tails, one: int, other: int) -> float:
    """The squared distance between the tails that start at two entries."""
    levels, values, nexts, _ = tails
    squared = 0.0
    while one != END or other != END:
        ours, theirs = _next_levels(levels, one, other)
        gap = (item(values, one) if ours else 0.0) - (item(values, other) if theirs else 0.0)
        squared += gap * gap
        one = item(nexts, one) if ours else one
        other = item(nexts, other) if theirs else other
    return squared


@inlined
def _blend_tails(tails: Tails, one: int, other: int, share: float) -> int:
    """Move tail `one` a `share` of the way to tail `other`, using up both. Gives the new head."""
    levels, values, nexts, _ = tails
    last = anchor = nexts.shape[0] - 1
    while one != END or other != END:
        ours, theirs = _next_levels(levels, one, other)
        value = item(values, one) if ours else 0.0
        entry = one if ours else other
        put(values, entry, value + ((item(values, other) if theirs else 0.0) - value) * share)
        one = item(nexts, one) if ours else one
        other = item(nexts, other) if theirs else other
        put(nexts, last, entry)
        last = entry
    put(nexts, last, END)
    head: int = item(nexts, anchor)
    return head


@inlined
def _next_levels(levels: Codes, one: int, other: int) -> tuple[bool, bool]:
    """Which of two entries hold the lowest level that is left."""
    if one == END or other == END:
        return one != END, other != END
    return item(levels, one) <= item(levels, other), item(levels, other) <= item(levels, one)
