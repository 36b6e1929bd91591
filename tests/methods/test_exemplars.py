"""`kmedoids`, `leader` and `maxmin`, whose centres are rows."""

import json
import sys
from typing import get_args

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import polars_cluster
from polars_cluster import ClusterError
from polars_cluster.distances.metrics import MetricName
from tests import centre_oracles as oracles
from tests.methods.test_reference import KINDS
from tests.tables import blobs, matrix_of, mixed, same_partition, suited_to

ALL_METRICS = pytest.mark.parametrize("metric", get_args(MetricName))


def with_matrix(metric, rows):
    frame, options = suited_to(metric, rows)
    precomputed = metric == "precomputed"
    return (
        frame,
        options,
        frame["distance"].to_numpy() if precomputed else matrix_of(frame, **options),
    )


def assert_follows(result, matrix, centres):
    assert same_partition(result.labels["cluster"], centres)
    expected = matrix[np.arange(len(matrix)), centres]
    assert_allclose(result.labels["cluster_distance"], expected, atol=1e-7)


def test_worked_example_of_maxmin():
    rows = [(0, 0), (3, 8), (2, 2), (1, 1), (5, 3), (4, 8), (6, 3), (5, 4), (6, 4), (7, 5)]
    result = pl.DataFrame(rows, ["x", "y"], orient="row").cluster.maxmin(0.5, scale=None)
    centres = result.labels.with_row_index().filter(cluster_distance=0)
    assert centres["index"].to_list() == [0, 5, 6]
    assert result.centers["cluster_size"][centres["cluster"]].to_list() == [3, 2, 5]


@ALL_METRICS
@pytest.mark.parametrize("quantile", [0.02, 0.4])
def test_threshold_methods_follow_their_rules(metric, quantile):
    frame, options, matrix = with_matrix(metric, 150)
    threshold = np.quantile(matrix, quantile, method="lower")
    assert_follows(
        frame.cluster.leader(threshold, **options), matrix, oracles.leader(matrix, threshold)
    )
    theta = 0.3 + quantile
    assert_follows(frame.cluster.maxmin(theta, **options), matrix, oracles.maxmin(matrix, theta))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "canberra"])
@pytest.mark.parametrize("whole", [False, True])
def test_thousands_of_centres_follow_the_same_rules(metric, whole):
    frame = (blobs(9000, 3, 1)[0] * 8).select(pl.all().round(0 if whole else 9))
    options = {"metric": metric, "scale": None}
    matrix = matrix_of(frame, **options)
    threshold = np.quantile(matrix[:50], 0.0005, method="lower")
    result = frame.cluster.leader(threshold, **options)
    assert result.summary["k"].item() > 2100
    assert_follows(result, matrix, oracles.leader(matrix, threshold))
    theta = threshold / matrix[0].max()
    assert_follows(frame.cluster.maxmin(theta, **options), matrix, oracles.maxmin(matrix, theta))


def test_with_a_threshold_of_zero_each_distinct_row_leads():
    frame = blobs(50_000, 4, 3)[0][np.arange(100_000) % 50_000]
    result = frame.cluster.leader(0)
    assert set(result.centers["cluster_size"]) == {2}
    assert_frame_equal(result.model.predict(frame.head(99)), result.frame.head(99))
    assert pl.DataFrame({"x": [1, 1, 1]}).cluster.maxmin().summary["k"].item() == 1


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_a_new_row_beyond_the_threshold_joins_no_leader(metric):
    frame = pl.DataFrame({"g": [1, 1, 1, 2, 2], "x": [0, 1, 10, 0, 5]})
    model = frame.cluster.leader(2, scale=None, metric=metric, group_by="g").model
    new = pl.DataFrame({"g": [2, 1, 1, 1, 3], "x": [4, 2, 5, 12, 0]})
    found = model.predict(new.lazy()).collect()
    assert found["cluster"].to_list() == [1, 0, None, 1, None]
    assert found["cluster_distance"].to_list() == [1, 2, None, 2, None]
    assert model.predict(new[2])["cluster"].to_list() == [None]
    assert "4 training rows" in repr(model)
    assert model.drift(new).clusters["rows_now"].sum() == 5


@ALL_METRICS
@pytest.mark.parametrize("k", [1, 3, 7])
def test_no_swap_improves_the_medoids(metric, k):
    frame, options, matrix = with_matrix(metric, 70)
    result = frame.with_row_index("key").cluster.kmedoids(k, id="key", **options)
    medoids = result.centers["key"].to_numpy()
    assert_allclose(result.distances().drop("key"), matrix[:, medoids], atol=1e-7)
    assert_allclose(result.labels["cluster_distance"], matrix[medoids].min(axis=0), atol=1e-7)
    objective = result.summary["objective"].item()
    assert objective == pytest.approx(result.labels["cluster_distance"].sum())
    assert objective <= oracles.best_swap_loss(matrix, medoids.tolist()) * (1 + 1e-9)
    assert_allclose(
        result.explain()["cluster_distance"], result.labels["cluster_distance"], atol=1e-12
    )


@pytest.mark.parametrize("seed", range(20))
def test_small_tables_get_the_best_medoids(seed):
    frame = mixed(14, seed)
    found = frame.cluster.kmedoids(4, metric="gower").summary["objective"].item()
    assert found == pytest.approx(oracles.least_medoid_loss(matrix_of(frame, metric="gower"), 4))


def test_the_objective_of_pam_in_r_is_reached(data):
    paths = sorted((data / "reference").glob("pam_*.json"))
    assert len(paths) == 4
    for case in (json.loads(path.read_text()) for path in paths):
        frame, options = pl.read_csv(data / "reference" / case["data"]), {"scale": None}
        if case["parameters"]["metric"] == "gower":
            kinds = {c["name"]: KINDS.get(c["gower_type"]) or c["levels"] for c in case["columns"]}
            options |= {"metric": "gower", "kinds": kinds}
        for k, theirs in case["values"]["by_k"].items():
            ours = frame.cluster.kmedoids(int(k), **options).summary["objective"].item()
            assert ours <= theirs["total_distance"] * (1 + 1e-9), (case["case"], k)


def test_centers_are_the_first_copies_of_real_rows():
    frame = mixed(40)[np.arange(120) % 40].with_row_index("key")
    centers = frame.cluster.kmedoids(3, id="key", metric="gower").centers
    assert_frame_equal(centers.drop("cluster", "cluster_size"), frame[centers["key"]])
    assert centers["key"].max() < 40


def test_the_batch_route_is_close_to_a_full_search_and_says_so():
    frame = blobs(5000, 4, 6, separation=1.5)[0].with_row_index("key")
    result = frame.cluster.kmedoids(8, id="key")
    bound = oracles.best_swap_loss(matrix_of(frame.drop("key")), result.centers["key"].to_list())
    assert result.summary["objective"].item() <= bound * 1.002
    assert (result.summary["exact"].item(), "approximate" in repr(result)) == (False, True)
    assert frame.head(4096).cluster.kmedoids(8, id="key").summary["exact"].item()


@pytest.mark.parametrize("rows", [60, 6000])
def test_given_starts_become_the_nearest_rows(rows):
    frame = blobs(rows, 2, 3)[0].with_row_index("key")
    starts = frame[[3, 9, 27]].drop("key") + 1e-9
    assert set(frame.cluster.kmedoids(3, id="key", init=starts, max_iter=0).centers["key"]) == {
        3,
        9,
        27,
    }
    for init in (starts[[0, 0, 0]], "maxmin", "random"):
        assert frame.cluster.kmedoids(3, id="key", init=init).summary["k"].item() == 3


def test_rows_at_no_distance_still_give_k_medoids():
    frame = pl.DataFrame({"x": [1, 2, 4, 0], "y": [1, 2, 4, 5]})
    assert frame.cluster.kmedoids(3, metric="hamming").summary["k"].item() == 3
    nulls = pl.DataFrame({"a": ["p", None, "p"], "b": [None, "q", "q"], "c": [1, 1, 1]})
    assert nulls.cluster.kmedoids(3, metric="gower").labels["cluster"].n_unique() == 3


@pytest.mark.parametrize("seed", range(15))
def test_no_swap_improves_the_medoids_among_many_nulls(seed):
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame({name: rng.choice(["a", "b", "c", None], 25).tolist() for name in "xyz"})
    frame = frame.filter(pl.any_horizontal(pl.all().is_not_null()))
    result = frame.with_row_index("key").cluster.kmedoids(3, metric="gower", id="key")
    bound = oracles.best_swap_loss(
        matrix_of(frame, metric="gower"), result.centers["key"].to_list()
    )
    assert result.summary["objective"].item() <= bound + 1e-9
    assert result.model.predict(frame)["cluster"].equals(result.labels["cluster"])


@pytest.mark.parametrize(("rows", "far"), [(10_000, 3), (100_000, 20)])
def test_a_few_far_rows_get_a_medoid(rows, far):
    values = np.random.default_rng(0).normal(size=(rows, 2))
    values[:far] += 5000
    for seed in range(5):
        result = pl.DataFrame(values).cluster.kmedoids(3, scale=None, seed=seed)
        assert result.centers["cluster_size"][-1] == far


def test_a_huge_threshold_gives_one_cluster():
    for values, threshold in (([1.0, 2.0], sys.float_info.max), ([1e-200, 5e-200], 1e200)):
        result = pl.DataFrame({"x": values}).cluster.leader(threshold, scale=None)
        assert result.model.predict(result.frame)["cluster"].to_list() == [0, 0]


@pytest.mark.parametrize(
    ("method", "first", "options", "message"),
    [
        ("leader", -1, {}, "`threshold` is -1"),
        ("leader", "2", {}, "must be a number"),
        ("maxmin", 1.5, {}, "a share, from 0 to 1"),
        ("kmedoids", 99, {}, "only 20 distinct rows"),
        ("kmedoids", 2, {"metric": "gowr"}, "did you mean 'gower'"),
    ],
)
def test_errors_name_the_cause(method, first, options, message):
    with pytest.raises(ClusterError, match=message):
        getattr(polars_cluster, method)(mixed(20), first, **options)


@pytest.mark.parametrize("theta", [0.1, 0.5])
def test_maxmin_on_wide_rows_with_many_centres(theta):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"vector": rng.random((400, 9 if theta > 0.1 else 3)).repeat(20, axis=1)})
    matrix = matrix_of(frame)
    assert_follows(frame.cluster.maxmin(theta), matrix, oracles.maxmin(matrix, theta))
