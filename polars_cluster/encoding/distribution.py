"""Order statistics of a column, where a row of weight 2 counts as two rows."""

import math
from typing import NamedTuple

import numpy as np

from polars_cluster.distances.table import UNWEIGHTED
from polars_cluster.runtime.arrays import Floats


class Distribution(NamedTuple):
    values: Floats  # ascending, no NaN
    weights: Floats  # one per value, or UNWEIGHTED

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> "Distribution":
        if not len(weights):
            ordered = np.sort(values)
            return cls(ordered[: np.searchsorted(ordered, np.nan)], UNWEIGHTED)
        present = ~np.isnan(values)
        values, weights = values[present], weights[present]
        # Equal values go by weight, so that running sums ignore the order of the rows.
        order = np.argsort(weights)
        order = order[np.argsort(values[order], kind="stable")]
        weights = weights[order]
        # Shares that add up to 1 must not make the column look like a single row.
        return cls(values[order], weights / min(weights.mean(), 1.0))

    @property
    def total(self) -> float:
        return float(self.weights.sum()) if len(self.weights) else len(self.values)

    def count_of(self, value: float) -> float:
        first, last = np.searchsorted(self.values, value), self.values.searchsorted(value, "right")
        return float(self.weights[first:last].sum() if len(self.weights) else last - first)

    def quantiles(self, *shares: float) -> list[float]:
        """With linear interpolation between rows."""
        places = np.array(shares) * (self.total - 1)
        below = np.floor(places)
        rows = np.stack([below, below + 1])
        if len(self.weights):
            rows = np.searchsorted(np.cumsum(self.weights), rows, "right")
        low, high = self.values[np.minimum(rows, len(self.values) - 1).astype(np.int64)]
        part = places - below
        found: list[float] = np.where(low == high, low, low * (1 - part) + high * part).tolist()
        return found

    def median_size(self) -> float:
        """The median of the absolute values that are not zero."""
        sizes = np.abs(self.values)
        sizes[self.values.searchsorted(0.0) : self.values.searchsorted(0.0, "right")] = np.nan
        return Distribution.of(sizes, self.weights).quantiles(0.5)[0]

    def extreme_share(self, mean: float, deviation: float) -> float:
        """The share of the variance held by the most extreme 1% of the rows, at least one."""
        extremes = max(1, math.floor(self.total / 100))
        values, weights = self.values, self.weights
        if not len(weights):
            values = np.concatenate([values[:extremes], values[-extremes:]])
            weights = np.ones(len(values))
        squares = (values / deviation - mean / deviation) ** 2
        order = np.argsort(-squares, kind="stable")
        taken = np.diff(np.minimum(np.cumsum(weights[order]), extremes), prepend=0.0)
        return float((squares[order] * taken).sum()) / self.total

    def mid_ranks(self) -> tuple[Floats, Floats]:
        """The distinct values, and the mid-rank of each on [0, 1]."""
        firsts = np.flatnonzero(np.append(True, self.values[1:] != self.values[:-1]))
        weights = self.weights if len(self.weights) else np.ones(len(self.values))
        counts = np.add.reduceat(weights, firsts)
        ranks = (np.cumsum(counts) - counts / 2 - 0.5) / (self.total - 1)
        return self.values[firsts], np.clip(ranks, 0.0, 1.0)
