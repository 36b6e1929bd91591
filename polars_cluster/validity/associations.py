"""How strongly each two columns go together, on one scale from 0 to 1.

The figure is the root mean square of the two columns' canonical correlations. For two numbers that
is the absolute correlation; for a number and levels, the correlation ratio; for two columns of
levels, Cramér's V. A missing number takes its column's mean.
"""

import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from polars_cluster.runtime.arrays import Codes, Floats, Indices, spans_of, starts_of
from polars_cluster.runtime.memory import require_memory
from polars_cluster.runtime.threads import map_items
from polars_cluster.validity.products import products

Association: TypeAlias = Literal["pearson", "spearman", "cosine"]

# A share of a variance that is smaller than this is rounding.
_FLAT = 1e-12


def associations(
    blocks: Sequence[Floats], codes: Sequence[Codes], weights: Floats, kind: Association
) -> Floats:
    """The matrix over the blocks of numbers, each (dimensions, n) with NaN for null, and then the
    columns of levels. A column that does not vary has 0 with every other. `weights` may be empty.
    """
    count, width, dimensions = len(blocks) + len(codes), len(blocks), sum(map(len, blocks))
    rows = len(codes[0]) if codes else blocks[0].shape[1]
    weights = weights / weights.max() if len(weights) else weights
    levels = [_Levels(each, weights) for each in codes]
    cells = sum(len(each.masses) for each in levels)
    require_memory(
        8 * dimensions * (rows * (kind == "spearman") + 4 * cells)
        + 64 * (dimensions + len(codes)) ** 2,
        f"comparing {dimensions + len(codes):,} columns over {rows:,} rows",
        "use a sample of the rows, or fewer `columns`.",
    )
    squares, ranks = np.zeros((count, count)), np.empty(count, np.int64)
    ranks[width:] = [len(each.masses) - 1 for each in levels]
    if width:
        columns, starts = (
            [each for block in blocks for each in block],
            starts_of([*map(len, blocks)]),
        )
        if kind == "spearman":
            columns = map_items(partial(_mid_ranks, weights), columns, 50 * rows)
        own_codes = [each.codes for each in levels]
        gram, sums = products(columns, own_codes, weights, centred=kind != "cosine")
        ranks[:width] = _whiten(gram, sums, starts)
        by_row = np.add.reduceat(np.square(gram), starts[:-1])
        squares[:width, :width] = np.add.reduceat(by_row, starts[:-1], axis=1)
        for at, (each, own) in enumerate(zip(levels, sums, strict=True), width):
            ratios = np.add.reduceat(each.squared_ratios(own), starts[:-1])
            squares[at, :width] = squares[:width, at] = ratios
    pairs = list(itertools.combinations(range(len(codes)), 2))
    phis = map_items(lambda at: levels[at[0]].squared_phi(levels[at[1]]), pairs, 3 * rows)
    for (one, other), phi in zip(pairs, phis, strict=True):
        squares[width + one, width + other] = squares[width + other, width + one] = phi

    least = np.minimum.outer(ranks, ranks)
    squares = np.clip((squares + squares.T) / 2 / np.maximum(least, 1), 0, least > 0)
    # So that a copy of a column is at a distance of exactly 0.
    squares[squares > 1 - _FLAT] = 1.0
    np.fill_diagonal(squares, 1.0)
    return np.sqrt(squares)


def _whiten(gram: Floats, sums: list[Floats], starts: Indices) -> Indices:
    """Overwrite both, as if each block's columns were zero or orthonormal. Gives the ranks."""
    lengths = np.sqrt(gram.diagonal())
    factors = 1 / np.where(lengths > 0, lengths, np.inf)
    for each in (gram, gram.T, *sums):
        each *= factors
    ranks: Indices = np.add.reduceat(lengths > 0, starts[:-1], dtype=np.int64)
    spans = spans_of(starts)
    for block in np.flatnonzero(ranks > 1):
        variances, vectors = np.linalg.eigh(gram[(span := spans[block]), span])
        kept = variances > _FLAT * variances.max()
        turn, ranks[block] = vectors * kept / np.sqrt(np.where(kept, variances, 1.0)), kept.sum()
        for each in (gram, gram.T, *sums):
            each[:, span] = each[:, span] @ turn
    return ranks


def _mid_ranks(weights: Floats, values: Floats) -> Floats:
    groups = np.unique(values, return_inverse=True)[1]
    totals = _weigh(groups, weights)
    return np.where(np.isnan(values), np.nan, (np.cumsum(totals) - totals / 2)[groups])


def _weigh(groups: Indices | Codes, weights: Floats, count: int = 0) -> Floats:
    return np.asarray(np.bincount(groups, weights if len(weights) else None, count), np.float64)


class _Levels:
    def __init__(self, codes: Codes, weights: Floats) -> None:
        totals = _weigh(codes, weights)
        self._weights, self._total = weights, totals.sum()
        self.codes = (np.cumsum(totals > 0) - 1)[codes]
        self.masses = totals[totals > 0] / self._total

    def squared_ratios(self, sums: Floats) -> Floats:
        """The share of each variance that lies between the levels, from a unit column's sums."""
        sums = sums / math.sqrt(self._total)
        means = sums.sum(axis=0)
        between = (1 / self.masses) @ np.square(sums - np.outer(self.masses, means))
        variances = 1 - means * means
        ratios: Floats = between / np.where(variances > _FLAT, variances, np.inf)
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
        shares = _weigh(cells, self._weights, size) / self._total
        return float((np.square(shares - expected) / expected).sum() + unlisted)
