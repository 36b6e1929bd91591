"""Seeded tables for the benchmarks."""

import os
from pathlib import Path

import numpy as np
import polars as pl

DATA = Path(os.environ.get("POLARS_CLUSTER_DATA", Path(__file__).parents[2] / "shared" / "data"))

# The root mean square distance between two blob centres, in standard deviations of a blob.
# The nearest pairs are much closer, so the blobs overlap at every width.
SEPARATION = 6.0
LEVEL_COUNTS = (2, 3, 5, 8, 12, 20)


def blobs(rows, columns, k):
    """Float64 columns: `k` Gaussian blobs of equal weight, in random order."""
    return _blobs(np.random.default_rng(0), rows, columns, k)[0]


def mixed(rows, k):
    """Eight blob columns and six text columns, whose level shares differ by blob."""
    rng = np.random.default_rng(0)
    frame, blob = _blobs(rng, rows, 8, k)
    for column, count in enumerate(LEVEL_COUNTS):
        ceilings = rng.dirichlet(np.ones(count), k).cumsum(axis=1)[:, :-1]
        levels = (rng.random((rows, 1)) > ceilings[blob]).sum(axis=1)
        texts = pl.Series([f"level {level}" for level in range(count)])
        frame = frame.with_columns(texts.gather(levels).alias(f"text{column}"))
    return frame


def gower_table(rows):
    """Six of those numbers and four of those text columns."""
    return mixed(rows, 8).drop("x6", "x7", "text4", "text5")


def _blobs(rng, rows, columns, k):
    centres = rng.normal(size=(k, columns)) * SEPARATION / np.sqrt(2 * columns)
    blob = rng.integers(k, size=rows)
    values = centres[blob] + rng.normal(size=(rows, columns))
    return pl.DataFrame({f"x{column}": values[:, column].copy() for column in range(columns)}), blob
