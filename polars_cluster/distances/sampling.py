"""Weighted samples that depend on the rows' content, not on their order or partition."""

from typing import NamedTuple

import numpy as np

from polars_cluster.distances.content import distinct_rows
from polars_cluster.distances.table import Table
from polars_cluster.runtime.arrays import Floats, Indices, Words, sum_by
from polars_cluster.runtime.compilation import kernel
from polars_cluster.runtime.scalars import item, put

# Rows are first thinned by hash prefix to about this many times the sample, to avoid a full sort.
_OVERSAMPLING = 4


def thin(masses: Floats, size: int, phase: float) -> Floats:
    """Keep about `size` items at even steps through their mass.

    Gives for each item the factor that makes it stand for those skipped, or 0. An item that is
    at least a step heavy is kept as it is, and the steps are shared among the rest.
    """
    if np.count_nonzero(masses) <= size:
        return np.ones(len(masses))
    light, step = masses, masses.sum() / size
    for _ in range(8):
        if light.max() < step:
            break
        heavy = masses >= step
        light = np.where(heavy, 0.0, masses)
        step = light.sum() / max(size - np.count_nonzero(heavy), 1)
    factors = np.empty(len(masses))
    _take_steps(masses, light, float(step), phase, factors)
    return factors


@kernel
def _take_steps(masses: Floats, light: Floats, step: float, phase: float, factors: Floats) -> None:
    running = passed = 0.0
    for at in range(masses.shape[0]):
        running += item(light, at)
        hits = np.floor(running / step + phase) - passed
        passed += hits
        as_it_is = 1.0 if item(light, at) != item(masses, at) else 0.0
        put(factors, at, hits * step / item(masses, at) if hits else as_it_is)


class Picked(NamedTuple):
    """Distinct rows in content order."""

    rows: Indices
    weights: Floats  # of all that each stands for
    own_weights: Floats  # of its copies alone
    complete: bool  # whether they are all the distinct rows


def pick_rows(
    table: Table,
    keys: Words,
    size: int,
    phase: float,
    importance: Floats | None = None,
    oversampling: int = _OVERSAMPLING,
) -> Picked:
    """About `size` rows. A row's chance goes by its weight times its `importance`."""
    own = weights = table.row_weights()
    masses = weights if importance is None else importance
    if importance is not None and len(table.rows.weights):
        masses = weights * importance
    count, rows = len(table), None
    if count > _OVERSAMPLING * size:
        shift = max(64 - (4 * _OVERSAMPLING * size).bit_length(), 32)
        buckets = (keys >> np.uint64(shift)).view(np.int64)
        factors = thin(sum_by(buckets, masses), oversampling * size, phase)
        rows = np.flatnonzero((factors > 0).take(buckets))
        factors, own = factors[buckets[rows]], weights[rows]
        table, keys = table.take(rows), keys[rows]
        weights, masses = own * factors, masses[rows] * factors
    distinct = distinct_rows(table, keys)
    factors = thin(distinct.totals(masses), size, phase)
    kept = np.flatnonzero(factors)
    return Picked(
        distinct.firsts[kept] if rows is None else rows[distinct.firsts[kept]],
        (distinct.totals(weights) * factors)[kept],
        distinct.totals(own)[kept],
        len(table) == count and len(kept) == len(factors),
    )


def sample_rows(
    table: Table, keys: Words, size: int, phase: float, importance: Floats | None = None
) -> tuple[Table, bool]:
    """The rows of `pick_rows`, weighted to stand for the table; and whether they are complete."""
    picked = pick_rows(table, keys, size, phase, importance)
    return table.take(picked.rows, picked.weights), picked.complete
