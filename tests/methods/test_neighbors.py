from typing import get_args

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from polars_cluster import ClusterError
from polars_cluster.distances.metrics import MetricName
from tests.tables import blobs, matrix_of, mixed, suited_to


def assert_nearest(frame, n, other=None, **options):
    found, matrix = (
        frame.cluster.neighbors(n, other=other, **options),
        matrix_of(frame, other, **options),
    )
    if other is None:
        matrix = matrix + np.diag(np.full(len(matrix), np.inf))
    assert_array_equal(found["row"], np.arange(frame.height).repeat(n))
    assert_array_equal(found["rank"], np.tile(np.arange(1, n + 1), frame.height))
    assert found.n_unique(["row", "row_right"]) == found.height
    close = {"rtol": 1e-11, "atol": 1e-14}
    assert_allclose(found["distance"], matrix[found["row"], found["row_right"]], **close)
    assert_allclose(found["distance"], np.sort(matrix, axis=1)[:, :n].ravel(), **close)


@pytest.mark.parametrize("metric", get_args(MetricName))
def test_the_neighbours_are_the_least_of_the_matrix(metric):
    frame, options = suited_to(metric, 700)
    assert_nearest(frame, 6, **options)
    if metric != "precomputed":
        assert_nearest(frame[:150], 80, frame[100:], **options)
        assert_nearest(frame[:3], 80, frame[100:], **options)


@pytest.mark.parametrize(("rows", "width", "n"), [(30_000, 1, 3), (30_000, 3, 10), (4000, 32, 40)])
@pytest.mark.parametrize(
    ("metric", "p"), [("euclidean", 2), ("manhattan", 1), ("chebyshev", np.inf)]
)
def test_the_neighbours_are_scipys(rows, width, n, metric, p):
    frame = blobs(rows, width, 4)[0]
    lengths, nearest = KDTree(frame.to_numpy()).query(frame.to_numpy(), n + 1, p=p)
    found = frame.cluster.neighbors(n, metric=metric, scale=None)
    assert_array_equal(found["row_right"], nearest[:, 1:].ravel())
    assert_allclose(found["distance"], lengths[:, 1:].ravel(), rtol=1e-12)


@pytest.mark.parametrize("width", [33, 130])
@pytest.mark.parametrize("far", [0, 1e3, 1e25, 1e100])
def test_wide_rows_along_a_line_in_clumps_and_in_copies(width, far):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(1300, 1)) * rng.normal(size=width)
    values += rng.normal(size=values.shape) * 10.0 ** rng.integers(-30, 1, (1300, 1))
    values[::3] = (values[::3] * 1e-6 + 1) * far
    found = pl.DataFrame({"vector": values}).cluster.neighbors(4, scale=None)
    expected = np.sort(cdist(values, values), axis=1)[:, 1:5]
    assert_allclose(found["distance"], expected.ravel(), rtol=1e-12)


def test_many_levels():
    frame = mixed(900, levels=400)
    assert_nearest(frame, 5, columns=pl.all())
    assert_nearest(frame[:99], 5, frame[99:], columns=["word", "tags"])


@pytest.mark.parametrize("weight", [1e-9, 0.3, 1e9])
def test_several_columns_of_many_levels(weight):
    rng = np.random.default_rng(0)
    texts = {f"of {n}": [f"level {at}" for at in rng.integers(n, size=1500)] for n in (4, 30, 90)}
    frame = blobs(1500, 2, 3)[0].with_columns(pl.Series(*each) for each in texts.items())
    frame = frame.with_columns(pl.col("of 90").replace("level 7", None))
    assert_nearest(frame, 7, column_weights={"of 30": weight})
    assert_nearest(frame[:40], 7, frame[30:], column_weights={"of 30": weight})


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("far", [1e9, 1e25, 1e100])
def test_clumps_far_apart_keep_their_own_detail(far, metric):
    values = blobs(900, 3, 2)[0].to_numpy()
    values[::2] = (values[::2] * 1e-6 + 1) * far
    assert_nearest(pl.DataFrame(values), 4, scale=None, metric=metric)


@pytest.mark.parametrize("n", [1, 7, 299])
@pytest.mark.parametrize("values", [1, 2, 9])
def test_equal_rows_come_first_and_a_row_is_not_its_own_neighbour(n, values):
    assert_nearest(pl.DataFrame(np.random.default_rng(0).integers(2, 2 + values, (300, 2))), n)


def test_ties_go_by_content_on_any_number_of_threads(use_threads):
    grid = pl.DataFrame(np.indices((70, 70)).reshape(2, -1).T).with_row_index("key")
    use_threads(1)
    expected = grid.cluster.neighbors(3, id="key")
    use_threads(3)
    shuffled = grid.sample(fraction=1.0, shuffle=True, seed=0).cluster.neighbors(3, id="key")
    assert shuffled.sort("key", "rank").equals(expected)


def test_a_skipped_row_has_null_neighbours_and_is_nobodys():
    frame = pl.DataFrame({"key": list("abcd"), "x": [1.0, None, 4.0, 6.0]})
    found = frame.cluster.neighbors(1, id="key", scale=None)
    assert found.columns == ["key", "key_right", "distance", "rank"]
    assert found.rows() == [
        ("a", "c", 3, 1),
        ("b", None, None, 1),
        ("c", "d", 2, 1),
        ("d", "c", 2, 1),
    ]
    against = frame[:2].cluster.neighbors(2, other=frame[1:], columns="x", scale=None)
    assert against.rows() == [(0, 1, 3, 1), (0, 2, 5, 2), (1, None, None, 1), (1, None, None, 2)]
    assert frame[1:2].cluster.neighbors(1, other=frame, id="key").rows() == [("b", None, None, 1)]


@pytest.mark.parametrize(
    ("n", "options", "message"),
    [
        (0, {}, "at least 1"),
        (4, {}, "only 3 other rows"),
        (3, {"columns": "x"}, "only 2 other rows"),
        (1, {"id": "rank"}, "'rank' clashes"),
    ],
)
def test_bad_input(n, options, message):
    frame = pl.DataFrame({"x": [1.0, None, 4.0, 6.0], "rank": [4, 5, 6, 7]})
    with pytest.raises(ClusterError, match=message):
        frame.cluster.neighbors(n, **options)
