import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, squareform
from sklearn.metrics import calinski_harabasz_score

from polars_cluster import ClusterMemoryError, ClusterValueError
from tests import metric_oracles
from tests.tables import blobs, mixed, suited_to


def squares(rows):
    return ((rows - rows.mean(axis=0)) ** 2).sum()


def test_the_share_of_variance_lost_in_the_worked_example():
    merges = pl.DataFrame({"x": [1.0, 2, 3.5, 7, 9]}).cluster.hierarchical(scale=None).merges
    assert merges.select("node", "clusters").rows() == [(5, 4), (6, 3), (7, 2), (8, 1)]
    assert_allclose(merges["variance_lost"], np.array([0.5, 2, 8 / 3, 245 / 6]) / 46)
    assert merges["gap"].to_list()[::3] == [1.0, None]


@pytest.mark.parametrize("linkage", ["ward", "average", "centroid"])
def test_the_figures_of_each_merge_are_those_of_its_cut(linkage):
    frame = mixed(200, levels=100)
    tree = frame.cluster.hierarchical(linkage=linkage, columns=pl.all())
    rows = frame.cluster.encode(columns=pl.all()).to_numpy()
    for k in (2, 3, 9, 40):
        figures = tree.merges.row(by_predicate=pl.col("clusters") == k, named=True)
        labels, finer = (tree.cut(each).labels["cluster"].to_numpy() for each in (k, k + 1))
        within, before = (sum(squares(rows[cut == c]) for c in set(cut)) for cut in (labels, finer))
        assert figures["r_squared"] == pytest.approx(1 - within / squares(rows))
        assert figures["variance_lost"] == pytest.approx((within - before) / squares(rows))
        assert figures["pseudo_f"] == pytest.approx(calinski_harabasz_score(rows, labels))
        union = next(labels == c for c in range(k) if len(set(finer[labels == c])) == 2)
        parts = sum(squares(rows[finer == c]) for c in set(finer[union]))
        t2 = pytest.approx((within - before) / (parts / (union.sum() - 2))) if parts else None
        assert figures["pseudo_t2"] == t2


@pytest.mark.parametrize("linkage", ["single", "average", "centroid"])
def test_cophenetic_distances_and_correlation_are_scipys(linkage):
    frame = blobs(300, 5, 3)[0]
    frame = pl.concat([frame, frame[:20]])
    tree = frame.cluster.hierarchical(linkage=linkage)
    correlation, heights = hierarchy.cophenet(
        tree.to_scipy(), frame.cluster.distances()["distance"].to_numpy()
    )
    assert_array_equal(tree.cophenetic()["distance"], heights)
    assert_array_equal(tree.cophenetic(form="matrix")["distance"].to_numpy(), squareform(heights))
    assert tree.cophenetic_correlation() == pytest.approx(correlation, rel=1e-11)


def test_cophenetic_distances_name_the_fitted_rows():
    frame = pl.DataFrame({"key": list("abcd"), "x": [1.0, None, 2.0, 5.0]})
    options = {"linkage": "single", "columns": "x", "scale": None}
    assert frame.cluster.hierarchical(**options).cophenetic().rows() == [
        (0, 2, 1),
        (0, 3, 3),
        (2, 3, 3),
    ]
    assert frame.cluster.hierarchical(id="key", **options).cophenetic().row(0) == ("a", "c", 1)


def test_cophenetic_distances_that_cannot_fit_are_refused():
    with pytest.raises(ClusterMemoryError, match="cophenetic_correlation"):
        pl.DataFrame({"x": np.arange(900_000) % 3}).cluster.hierarchical().cophenetic()


def test_figures_that_equal_rows_leave_undefined():
    tree = pl.DataFrame({"x": [2.0] * 5}).cluster.hierarchical()
    assert np.isnan([tree.coefficient, tree.cophenetic_correlation()]).all()
    assert tree.merges["variance_lost"].null_count() == 4


@pytest.mark.parametrize("metric", ["sqeuclidean", "mahalanobis", "cosine"])
def test_a_cut_measures_to_its_means_in_the_metric(metric):
    frame = blobs(80, 3, 3)[0]
    cut = frame.cluster.hierarchical(3, linkage="average", metric=metric, scale=None)
    rows, labels = frame.to_numpy(), cut.labels["cluster"].to_numpy()
    points = rows / np.linalg.norm(rows, axis=1, keepdims=True) if metric == "cosine" else rows
    means = np.array([points[labels == cluster].mean(axis=0) for cluster in range(3)])
    more = {"VI": np.linalg.inv(np.cov(rows.T))} if metric == "mahalanobis" else {}
    expected = cdist(rows, means, metric, **more)
    assert_allclose(cut.distances().to_numpy(), expected, atol=1e-12)
    assert_allclose(cut.labels["cluster_distance"], expected[np.arange(80), labels], atol=1e-12)


@pytest.mark.parametrize("metric", ["mahalanobis", "oblique", "cosine", "haversine", "gower"])
def test_a_cut_pickles(metric):
    frame, options = suited_to(metric, 40)
    cut = frame.cluster.hierarchical(3, linkage="average", **options)
    assert pickle.loads(pickle.dumps(cut)).cut(4).labels.equals(cut.cut(4).labels)


def test_heights_that_overflow_leave_the_figures_undefined():
    frame = pl.DataFrame({"x": [0.0, 1, 3, 1e200]})
    tree = frame.cluster.hierarchical(linkage="average", metric="sqeuclidean", scale=None)
    assert np.isnan([tree.coefficient, tree.cophenetic_correlation()]).all()


def test_a_cut_of_places_measures_kilometres_across_the_date_line():
    frame = pl.DataFrame({"lat": [0.0, 0.0, 50.0], "lon": [179.0, -179.0, 0.0]})
    cut = frame.cluster.hierarchical(
        2, linkage="single", metric="haversine", columns=["lat", "lon"]
    )
    degree = metric_oracles.haversine(np.array([[0, 0], [0, 1]]))[0, 1]
    assert_allclose(cut.labels["cluster_distance"], [degree, degree, 0], atol=1e-9)


def test_a_cut_under_a_metric_without_means():
    frame = mixed(200)
    cut = frame.cluster.hierarchical(4, linkage="average", metric="gower")
    assert cut.labels["cluster_distance"].null_count() == 200
    assert cut.summary.select("metric", "objective", "exact").row(0) == ("gower", None, True)
    assert cut.features["importance"].sum() == pytest.approx(1)
    expected = cut.frame.group_by("cluster").agg(pl.col("spend").mean()).sort("cluster")
    assert_allclose(cut.centers["spend"], expected["spend"])
    assert cut.merges["r_squared"].null_count() == 199
    with pytest.raises(ClusterValueError, match="no mean to measure to"):
        cut.distances()


def test_a_cut_of_a_precomputed_matrix_can_run_again_on_its_output():
    matrix = mixed(50).with_row_index("key").cluster.distances(id="key", form="matrix")
    options = {"linkage": "average", "metric": "precomputed", "id": "key"}
    cut = matrix.cluster.hierarchical(3, **options)
    assert cut.centers.columns == ["cluster", "cluster_size"]
    assert cut.features["reason"].to_list() == ["the `id`", "precomputed distances"]
    assert cut.frame.cluster.hierarchical(3, **options).frame.equals(cut.frame)
