"""How strongly each two columns go together, on one scale from 0 to 1.

The figure is the root mean square of the two columns' canonical correlations. For two numbers that
is the absolute correlation; for a number and levels, the correlation ratio; for two columns of
levels, Cramér's V. A missing number takes its column's mean.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Codes, Floats, read_only, sum_by
from polars_cluster.runtime.columns import COLUMN_LANES, next_values
from polars_cluster.runtime.compilation import kernel
from polars_cluster.runtime.memory import require_memory
from polars_cluster.runtime.scalars import larger
from polars_cluster.runtime.threads import map_items

Association: TypeAlias = Literal["pearson", "spearman", "cosine"]

# A share of a variance that is smaller than this is rounding.
_FLAT = 1e-12


def associations(
    blocks: Sequence[Floats], codes: Sequence[Codes], weights: Floats, kind: Association
) -> Floats:
    """The matrix over the blocks of numbers, each (dimensions, n) with NaN for null, and then the
    columns of levels. A column that does not vary has 0 with every other."""
    count, width, dimensions = len(blocks) + len(codes), len(blocks), sum(map(len, blocks))
    require_memory(
        16 * dimensions * len(weights) + 48 * (dimensions + len(codes)) ** 2,
        f"comparing {dimensions + len(codes):,} columns over {len(weights):,} rows",
        "use a sample of the rows, or fewer `columns`.",
    )
    shares = weights / weights.sum()
    roots = np.sqrt(shares)
    owners = np.arange(width).repeat([len(block) for block in blocks])
    units, starts = np.empty((dimensions, len(shares))), owners.searchsorted(np.arange(width + 1))
    squares, ranks = np.zeros((count, count)), np.empty(count, np.int64)
    ranks[:width] = map_items(
        lambda at: _basis(blocks[at], shares, roots, kind, units[starts[at] : starts[at + 1]]),
        range(width),
        5 * len(shares),
    )
    if width:
        by_row = np.add.reduceat(np.square(units @ units.T), starts[:-1])
        squares[:width, :width] = np.add.reduceat(by_row, starts[:-1], axis=1)

    levels = [_Levels(each, shares) for each in codes]
    ranks[width:] = [len(each.masses) - 1 for each in levels]
    ratios = map_items(lambda each: each.squared_ratios(units, roots), levels, 2 * units.size)
    for at, ratio in enumerate(ratios, width):
        squares[at, :width] = squares[:width, at] = sum_by(owners, ratio, width)
    pairs = list(itertools.combinations(range(len(codes)), 2))
    phis = map_items(lambda at: levels[at[0]].squared_phi(levels[at[1]]), pairs, 3 * len(shares))
    for (one, other), phi in zip(pairs, phis, strict=True):
        squares[width + one, width + other] = squares[width + other, width + one] = phi

    least = np.minimum.outer(ranks, ranks)
    squares = np.clip((squares + squares.T) / 2 / np.maximum(least, 1), 0, least > 0)
    # So that a copy of a column is at a distance of exactly 0.
    squares[squares > 1 - _FLAT] = 1.0
    np.fill_diagonal(squares, 1.0)
    return np.sqrt(squares)


def _basis(block: Floats, shares: Floats, roots: Floats, kind: Association, out: Floats) -> int:
    """Overwrite `out` with zero or orthonormal rows that span the block's, once each entry is
    times the root of its share. Gives the rank."""
    rank = 0
    for values, unit in zip(block, out, strict=True):
        values = _mid_ranks(values, shares) if kind == "spearman" else values
        rank += _to_unit(
            read_only(np.ascontiguousarray(values)), shares, roots, kind != "cosine", unit
        )
    if rank < 2:
        return rank
    variances, vectors = np.linalg.eigh(out @ out.T)
    kept = variances > _FLAT * variances.max()
    out[:] = (vectors * kept / np.sqrt(np.where(kept, variances, 1.0))).T @ out
    return int(kept.sum())


def _mid_ranks(values: Floats, shares: Floats) -> Floats:
    groups = np.unique(values, return_inverse=True)[1]
    totals = sum_by(groups, shares)
    return np.where(np.isnan(values), np.nan, (np.cumsum(totals) - totals / 2)[groups])


@kernel
def _to_unit(values: Floats, shares: Floats, roots: Floats, centred: bool, out: Floats) -> bool:
    """Overwrite `out` with the values, filled and times the roots, at length 1 or else 0."""
    count, zeros = values.shape[0], vec.splat(0.0, COLUMN_LANES)
    lows, highs = zeros + np.inf, zeros - np.inf
    for at in range(0, count, COLUMN_LANES):
        lows, highs = (
            vec.minimum(next_values(values, at), lows),
            vec.maximum(next_values(values, at), highs),
        )
    # Halves cannot overflow, and taking off a value first keeps the digits under a large offset.
    low, high = vec.least(lows) / 2, vec.greatest(highs) / 2
    start = low if centred else 0.0
    size = larger(larger(high - start, start - low), 5e-324)
    sums = masses = squares = zeros
    for at in range(0, count, COLUMN_LANES):
        lanes = (next_values(values, at) * 0.5 - start) / size
        vec.store_first(out, at, count - at, lanes)
        sums = vec.select(lanes == lanes, vec.fma(lanes, next_values(shares, at), sums), sums)
        masses = vec.select(lanes == lanes, masses + next_values(shares, at), masses)
    mean = vec.total(sums) / larger(vec.total(masses), 5e-324)
    for at in range(0, count, COLUMN_LANES):
        lanes = next_values(out, at)
        lanes = vec.select(lanes == lanes, lanes, mean) - mean * centred
        lanes = lanes * vec.load_first(roots, at, count - at, COLUMN_LANES)
        vec.store_first(out, at, count - at, lanes)
        squares = vec.fma(lanes, lanes, squares)
    length = math.sqrt(vec.total(squares))
    for at in range(0, count if length else 0, COLUMN_LANES):
        vec.store_first(out, at, count - at, next_values(out, at) * (1.0 / length))
    return length > 0.0


class _Levels:
    def __init__(self, codes: Codes, shares: Floats) -> None:
        masses = np.bincount(codes, shares)
        self.codes, self.masses = (np.cumsum(masses > 0) - 1)[codes], masses[masses > 0]
        self._shares = shares

    def squared_ratios(self, units: Floats, roots: Floats) -> Floats:
        """The share of each row's variance that lies between the levels."""
        ratios = np.empty(len(units))
        for at, unit in enumerate(units):
            sums = sum_by(self.codes, unit * roots)
            mean = sums.sum()
            between, variance = (
                (np.square(sums - mean * self.masses) / self.masses).sum(),
                1 - mean * mean,
            )
            ratios[at] = between / variance if variance > _FLAT else 0.0
        return ratios

    def squared_phi(self, other: "_Levels") -> float:
        """Chi-squared over the number of rows."""
        count, cells = len(other.masses), self.codes * len(other.masses) + other.codes
        if len(self.masses) * count <= len(cells):
            found, size = np.arange(len(self.masses) * count), len(self.masses) * count
        else:
            found, cells = np.unique(cells, return_inverse=True)
            size = len(found)
        expected = self.masses[found // count] * other.masses[found % count]
        # Each cell that is not listed is empty, and adds what it was expected to hold.
        unlisted = 1 - expected.sum() if size < len(self.masses) * count else 0.0
        return float(
            (np.square(sum_by(cells, self._shares, size) - expected) / expected).sum() + unlisted
        )
