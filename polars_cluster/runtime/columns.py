"""Reading a column of numbers a vector at a time, where NaN stands for no value."""

from typing import Any

import numpy as np

from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Floats
from polars_cluster.runtime.compilation import inlined
from polars_cluster.runtime.scalars import prefetch

# The same on every processor, so that sums are taken in one order.
COLUMN_LANES = 8


@inlined
def next_values(values: Floats, at: int) -> Any:
    """NaN past the end."""
    left = values.shape[0] - at
    prefetch(values, at + 512)
    if left >= COLUMN_LANES:
        return vec.load(values, at, COLUMN_LANES)
    lanes = vec.load_first(values, at, left, COLUMN_LANES)
    return vec.select(vec.first_lanes(left, COLUMN_LANES), lanes, np.nan)
