"""An order of rows that depends on their content alone, and the rows that are equal.

Whatever follows this order is the same for any order or partition of the input.
"""

from dataclasses import dataclass

import numpy as np

from polars_cluster.distances.table import Rows, Table, code_span
from polars_cluster.exceptions import TooFewRowsError
from polars_cluster.runtime.arrays import Floats, Indices, Mask, Words, sum_by, take_rows
from polars_cluster.runtime.compilation import brief_kernel, inlined, kernel
from polars_cluster.runtime.elementary import ROUNDER
from polars_cluster.runtime.scalars import float_bits, item, put, smaller, stir
from polars_cluster.runtime.threads import run_ranges

# Cells per column range. Not round, so that regular values do not sit on a cell's edge.
_CELLS = 1048573.618033988
_START = np.uint64(0x2545F4914F6CDD1D)
_HALF = np.uint64(32)
_FEW_KEYS = 500


@dataclass(frozen=True)
class DistinctRows:
    firsts: Indices  # (m,), one row for each content, in content order
    groups: Indices  # (n,), each row's position in `firsts`

    def totals(self, values: Floats) -> Floats:
        """(m,): the sum of the values over each content's copies."""
        return sum_by(self.groups, values)

    def collapse(self, table: Table) -> Table:
        """One row for each content, with the weight of all its copies."""
        return table.take(self.firsts, self.totals(table.row_weights()))


def content_keys(table: Table) -> Words:
    """A hash of each row.

    Its upper half hashes the numbers rounded to a fine grid, so that the last-digit noise of
    a change of unit leaves the order alone. The lower half hashes their every bit.
    """
    keys = np.empty(len(table), np.uint64)
    cells = _CELLS / np.maximum(table.ranges, 1e-300)
    run_ranges(
        lambda start, stop, _: _hash_rows(
            table.rows, table.levels.salts, table.lows, cells, keys, start, stop
        ),
        len(table),
        2 * len(table) * table.row_cost,
    )
    return keys


def distinct_rows(table: Table, keys: Words | None = None) -> DistinctRows:
    order, keys = _sorted(content_keys(table) if keys is None else keys)
    opens = np.empty(len(table), np.bool_)
    if _mark_new_content(table.rows, keys, order, opens):
        # Different rows share a key: sort those by their values.
        shared = np.isin(keys, keys[1:][opens[1:] & (keys[1:] == keys[:-1])])
        values = table.take(order[shared]).sort_keys()
        order[shared] = order[shared][np.lexsort((*values, keys[shared]))]
        _mark_new_content(table.rows, keys, order, opens)
    groups = np.empty(len(table), np.int64)
    groups[order] = opens.cumsum() - 1
    return DistinctRows(order[opens], groups)


def _sorted(keys: Words) -> tuple[Indices, Words]:
    """Sorting is several times quicker than `argsort`, so each row rides in its key's last bits."""
    if len(keys) < _FEW_KEYS:
        return (order := keys.argsort()), keys[order]
    last_bits = np.uint64((1 << len(keys).bit_length()) - 1)
    tagged = keys & ~last_bits
    tagged |= np.arange(len(keys), dtype=np.uint64)
    tagged.sort()
    tagged &= last_bits
    order = tagged.view(np.int64)
    keys = take_rows(keys, order)
    if (keys[1:] < keys[:-1]).any():
        rest = np.argsort(keys, kind="stable")
        return order[rest], keys[rest]
    return order, keys


def count_distinct(table: Table, enough: int) -> int:
    """The number of distinct rows, or any figure from `enough` up if there are that many."""
    glimpse = table.take(np.arange(0, len(table), len(table) // (4 * enough + 64) + 1))
    seen = len(set(content_keys(glimpse).tolist()))
    return seen if seen >= enough else len(distinct_rows(table).firsts)


def require_distinct(k: int, distinct: int, remark: str = "") -> None:
    if k > distinct:
        rows = "is only 1 distinct row" if distinct == 1 else f"are only {distinct:,} distinct rows"
        raise TooFewRowsError(
            f"`k` is {k:,}, but there {rows} in the encoded features{remark}",
            "lower `k`, or add columns that tell the rows apart.",
        )


@kernel
def _hash_rows(
    rows: Rows, salts: Words, lows: Floats, cells: Floats, keys: Words, start: int, stop: int
) -> None:
    numbers, codes = rows.numbers, rows.codes
    for row in range(start, stop):
        coarse = _START
        first, last = code_span(rows, row)
        for slot in range(first, last):
            coarse = stir(coarse, item(salts, item(codes, slot)))
        exact = coarse
        for axis in range(numbers.shape[1]):
            value = item(numbers, (row, axis))
            cell = (value - item(lows, axis)) * item(cells, axis) + ROUNDER
            coarse = stir(coarse, float_bits(cell))
            exact = stir(exact, float_bits(value))
        upper, lower = stir(coarse, _START) >> _HALF, stir(exact, _START) >> _HALF
        put(keys, row, upper << _HALF | lower)


@inlined
def compare_rows(rows: Rows, one: int, other: int) -> float:
    """Negative, zero or positive, as row `one` sorts before, with or after `other`."""
    numbers, codes = rows.numbers, rows.codes
    for axis in range(numbers.shape[1]):
        gap: float = item(numbers, (one, axis)) - item(numbers, (other, axis))
        if gap != 0.0:
            return gap
    (first, last), (other_first, other_last) = code_span(rows, one), code_span(rows, other)
    for slot in range(smaller(last - first, other_last - other_first)):
        gap = np.float64(item(codes, first + slot) - item(codes, other_first + slot))
        if gap != 0.0:
            return gap
    return np.float64((last - first) - (other_last - other_first))


@inlined
def sort_rows(rows: Rows, first: int, last: int, order: Indices, spare: Indices) -> None:
    """Overwrite `order` with these rows in the order of `compare_rows`, by a merge sort."""
    count, run = last - first, 1
    for at in range(count):
        put(order, at, first + at)
    while run < count:
        for start in range(0, count, 2 * run):
            middle, stop = smaller(start + run, count), smaller(start + 2 * run, count)
            left, right = start, middle
            for at in range(start, stop):
                from_left = right == stop
                if left < middle and right < stop:
                    from_left = compare_rows(rows, item(order, left), item(order, right)) <= 0.0
                put(spare, at, item(order, left if from_left else right))
                left, right = left + from_left, right + (not from_left)
        for at in range(count):
            put(order, at, item(spare, at))
        run *= 2


@brief_kernel
def _mark_new_content(rows: Rows, keys: Words, order: Indices, opens: Mask) -> bool:
    """Overwrite `opens` with whether each row differs from the last. Says if keys collide."""
    collided = False
    for at in range(order.shape[0]):
        opens[at] = at == 0 or keys[at] != keys[at - 1]
        if not opens[at] and compare_rows(rows, order[at], order[at - 1]) != 0.0:
            opens[at] = collided = True
    return collided
