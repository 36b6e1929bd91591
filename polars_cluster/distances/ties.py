"""Ties that survive rounding.

Whole-numbered data is full of equal distances, but scaling leaves them unequal in the last
digits, and differently so after a change of unit. So squared distances and costs this close
count as equal, and a rule that goes by content decides.
"""

import numpy as np

from polars_cluster.runtime.arrays import Floats, Indices, take_rows
from polars_cluster.runtime.compilation import inlined

TIE = 2.0**-40


@inlined
def clearly_below(value: float, other: float) -> bool:
    """For values of zero or more. Python can call this too."""
    return value < other * (1.0 - TIE)


def first_least(values: Floats) -> int:
    least = values.min()
    return int((values <= least + abs(least) * TIE).argmax())


def ascending(values: Floats, tie_keys: Indices | None = None) -> Indices:
    """The order that sorts the values. Tied ones go by their keys, or stay as they stand."""
    order = np.argsort(values)
    ordered = take_rows(values, order)
    steps = ordered[1:] > ordered[:-1] + abs(ordered[:-1]) * TIE
    if not steps.all():
        tied = np.flatnonzero(~(np.append(steps, True) & np.append(True, steps)))
        members, runs = order[tied], np.cumsum(np.append(True, steps)[tied])
        keys = members if tie_keys is None else tie_keys[members]
        by_key = np.argsort(keys)
        order[tied] = members[
            by_key[np.sort(runs[by_key] * len(tied) + np.arange(len(tied))) % len(tied)]
        ]
    return order
