import numpy as np
import pytest
from numpy.testing import assert_array_equal

from polars_cluster.distances.centres import centres_at
from polars_cluster.distances.content import distinct_rows
from polars_cluster.distances.nearest_centre import nearest_centres
from polars_cluster.distances.table import EVEN, UNWEIGHTED, Rows, Table
from polars_cluster.distances.tiles import tile_rows, viewpoint_of
from tests import oracles


def table_of(values):
    rows = Rows(values, np.empty(0, np.int32), 0, EVEN, UNWEIGHTED)
    levels = Table.of_numbers(np.zeros((1, 1))).levels
    return Table(rows, levels, values.min(axis=0), np.ptp(values, axis=0))


def nearest(values, means):
    table = table_of(values)
    tiles = tile_rows(table, viewpoint_of(table))
    return nearest_centres(table, tiles, centres_at(means, table.levels))


@pytest.mark.parametrize("width", [1, 2, 5, 6, 15, 16, 17, 70])
@pytest.mark.parametrize("k", [1, 2, 5, 17, 70])
def test_rows_a_hair_from_a_boundary_go_the_float64_way(width, k):
    rng = np.random.default_rng(width * k)
    means = rng.normal(size=(k, width))
    one, other = means[rng.integers(k, size=(2, 700))]
    lean = rng.choice([-1, 1], (700, 1)) * 10.0 ** rng.uniform(-10, -1, (700, 1))
    values = one + (other - one) * (0.5 + lean)
    assert_array_equal(
        nearest(values, means), oracles.squared_distances(values, means).argmin(axis=1)
    )


@pytest.mark.parametrize("width", [2, 9])
@pytest.mark.parametrize("far", [1e-40, 1e4, 1e9, 1e18, 3e19, 1e30, 1e100])
def test_groups_of_very_different_size_are_each_resolved(width, far):
    rng = np.random.default_rng(0)
    for share in (0.1, 0.9):
        sizes = np.where(rng.random((330, 1)) < share, far, 1.0)
        points = (rng.normal(size=(330, width)) * 1e-3 + 1) * sizes
        values, means = points[:300], points[300:]
        expected = oracles.squared_distances(values, means).argmin(axis=1)
        assert_array_equal(nearest(values, means), expected)


@pytest.mark.parametrize("width", [2, 8])
def test_a_true_tie_goes_to_the_first_centre(width):
    points = np.random.default_rng(0).integers(3, size=(520, width)).astype(float)
    values, means = points[:500], points[500:]
    assert_array_equal(
        nearest(values, means), oracles.squared_distances(values, means).argmin(axis=1)
    )


@pytest.mark.parametrize("rows", [200, 2000])
def test_rows_whose_hashes_collide_stay_distinct(rows):
    values = np.random.default_rng(0).integers(4, size=(rows, 2)).astype(float)
    distinct = distinct_rows(table_of(values), (values[:, 0] > 1).astype(np.uint64))
    assert len(distinct.firsts) == 16
    assert_array_equal(values[distinct.firsts[distinct.groups]], values)
