"""A few thousand rows on a plane that keeps as much of their distances as it can."""

from typing import NamedTuple

import numpy as np

from polars_cluster.distances.centres import means_of_rows
from polars_cluster.distances.geometry import Geometry
from polars_cluster.distances.pairs import all_pairs
from polars_cluster.distances.table import Table
from polars_cluster.runtime.arrays import Floats

_MOST_AXES = 400
_LANDMARKS = 300


class Projection(NamedTuple):
    places: Floats  # (n, 2), in the table's unit
    shares: Floats  # (2,), of the variance
    loadings: Floats | None  # (axes, 2), for principal components


def project(geometry: Geometry, points: Table, weights: Floats) -> Projection:
    """Principal components or, without means or with very many axes, classical scaling on landmark
    rows (de Silva and Tenenbaum, 2004)."""
    if geometry.has_points and points.axes <= _MOST_AXES:
        values = means_of_rows(points, np.arange(len(points)))
        values[:, points.width :] *= np.sqrt(points.levels.weights)
        values -= np.average(values, axis=0, weights=weights)
        _, shares, vectors = _leading((values.T * (weights / weights.sum())) @ values)
        return Projection(values @ vectors, shares, vectors)
    space = geometry.on_points().space(points)
    landmarks = np.unique(np.linspace(0, len(points) - 1, _LANDMARKS).astype(np.int64))
    halves = np.square(all_pairs(space, space.take(landmarks))) / -2
    halves -= halves[landmarks].mean(axis=0)
    halves -= halves.mean(axis=1, keepdims=True)
    variances, shares, vectors = _leading(halves[landmarks])
    places = halves @ vectors / np.sqrt(np.where(shares > 1e-12, variances, np.inf))
    return Projection(places, shares, None)


def _leading(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """The two largest eigenvalues, their shares, and vectors whose largest entry is positive."""
    variances, vectors = np.linalg.eigh(np.pad(matrix, (0, max(2 - len(matrix), 0))))
    variances, vectors = np.maximum(variances[::-1], 0), vectors[:, :-3:-1]
    vectors = vectors * np.sign(vectors[abs(vectors).argmax(axis=0), [0, 1]])
    return variances[:2], variances[:2] / (variances.sum() or 1.0), vectors[: len(matrix)]
