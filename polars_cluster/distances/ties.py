"""Ties that survive rounding.

Whole-numbered data is full of equal distances, but scaling leaves them unequal in the last
digits, and differently so after a change of unit. So squared distances and costs this close
count as equal, and a rule that goes by content decides.
"""

import numpy as np

from polars_cluster.runtime.arrays import Floats, Indices
from polars_cluster.runtime.compilation import inlined

TIE = 2.0**-40


@inlined
def clearly_below(value: float, other: float) -> bool:
    """For values of zero or more. Python can call this too."""
    return value < other * (1.0 - TIE)


def first_least(values: Floats) -> int:
    least = values.min()
    return int((values <= least + abs(least) * TIE).argmax())


def ascending(values: Floats) -> Indices:
    """The order that sorts the values, and leaves tied ones as they stand."""
    order = np.argsort(values)
    ordered = values[order]
    steps = ordered[1:] > ordered[:-1] + abs(ordered[:-1]) * TIE
    if steps.all():
        return order
    ranks = np.append(0, np.cumsum(steps))
    keys: Indices = np.sort(ranks * len(values) + order)
    return keys % len(values)
