import itertools

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans

from polars_cluster import ClusterTypeError, ClusterValueError
from tests import oracles
from tests.tables import blobs, mixed, same_partition


def objective(result):
    return result.summary["objective"].item()


def test_worked_example():
    frame = pl.DataFrame({"x": [1, 2, 1, 2, 4, 5, 4, 5], "y": [1, 1, 2, 2, 3, 3, 4, 4]})
    result = frame.cluster.kmeans(2, scale=None)
    assert result.centers.rows() == [(0, 4, 1.5, 1.5), (1, 4, 4.5, 3.5)]
    assert objective(result) == 4
    assert_allclose(result.labels["cluster_distance"], np.sqrt(0.5))


@pytest.mark.parametrize(
    ("rows", "width", "k"), [(30_000, 3, 7), (9_000, 8, 8), (9_000, 33, 40), (65, 1, 3)]
)
@pytest.mark.parametrize("steps", [1, 6, 300])
def test_from_given_starts_it_is_scikit_learns_lloyd(rows, width, k, steps):
    frame, _ = blobs(rows, width, k, separation=2.5 / np.sqrt(width))
    values = frame.to_numpy()
    theirs = KMeans(k, init=values[:k], n_init=1, max_iter=steps, tol=0).fit(values)
    ours = frame.cluster.kmeans(k, init=frame.head(k), max_iter=steps, tol=0, scale=None)
    assert same_partition(ours.labels["cluster"], theirs.labels_)
    assert objective(ours) == pytest.approx(theirs.inertia_, rel=1e-11)
    assert ours.summary["iterations"].item() == theirs.n_iter_


@pytest.mark.parametrize("seed", range(8))
def test_on_mixed_weighted_rows_it_is_lloyd_on_the_one_hot_table(seed):
    rng = np.random.default_rng(seed)
    k, levels = int(rng.integers(2, 20)), int(rng.integers(4, 60))
    frame = mixed(5000, seed, levels).with_columns(w=rng.lognormal(0, 1, 5000))
    options = {"row_weights": "w", "column_weights": {"word": 2.7, "tags": 0.3, "count": 1.5}}
    values, weights = frame.cluster.encode(**options).to_numpy(), frame["w"].to_numpy()
    labels, centres = oracles.lloyd(values, values[:k], 7, weights)
    ours = frame.cluster.kmeans(k, init=frame.head(k), max_iter=7, tol=0, **options)
    assert same_partition(ours.labels["cluster"], labels)
    squares = oracles.squared_distances(values, centres)
    assert_allclose(np.sort(ours.distances().to_numpy() ** 2), np.sort(squares), atol=1e-9)
    assert objective(ours) == pytest.approx(squares.min(axis=1) @ weights)


@pytest.mark.parametrize("init", [None, "random", "maxmin"])
@pytest.mark.parametrize("rows", [400, 20_000])
def test_the_answer_is_a_fixed_point(init, rows):
    frame = mixed(rows)
    result = frame.cluster.kmeans(6, init=init, tol=0)
    values, labels = frame.cluster.encode().to_numpy(), result.labels["cluster"].to_numpy()
    means = np.array([values[labels == cluster].mean(axis=0) for cluster in range(6)])
    assert_array_equal(oracles.squared_distances(values, means).argmin(axis=1), labels)
    assert result.summary["converged"].item()


@pytest.mark.parametrize("name", ["s1", "a1", "unbalance", "birch1"])
def test_every_true_cluster_is_found_for_every_seed(data, name):
    table = pl.read_parquet(data / "shapes" / f"sipu_{name}.parquet")
    truth = table.group_by("label").mean().drop("label").to_numpy()
    for seed in range(10):
        found = table.cluster.kmeans(len(truth), columns=["x0", "x1"], seed=seed).centers
        squares = oracles.squared_distances(found.select("x0", "x1").to_numpy(), truth)
        assert len(set(squares.argmin(axis=0))) == len(set(squares.argmin(axis=1))) == len(truth)


def test_the_search_matches_ten_starts():
    frame, _ = blobs(12_000, 12, 24, separation=1.5)
    best = KMeans(24, n_init=10, random_state=0).fit(frame.to_numpy()).inertia_
    assert objective(frame.cluster.kmeans(24, scale=None)) <= best * 1.0001


@pytest.mark.parametrize("seed", range(5))
def test_a_few_far_rows_that_an_even_sample_would_miss_get_a_centre(seed):
    frame, _ = blobs(200_000, 2, 3, seed)
    far = pl.DataFrame({"x000": [5000.0, 5001, 5002], "x001": 0.0})
    assert pl.concat([frame, far]).cluster.kmeans(4, scale=None).centers["cluster_size"][3] == 3


@pytest.mark.parametrize("start", [[0.0, 0, 0, 0], [1e6, 2e6, 3e6, 4e6], [1e300, -1e300, 5, None]])
@pytest.mark.parametrize("steps", [0, 1, 50])
def test_empty_clusters_are_repaired(start, steps):
    frame = pl.DataFrame({"x": [1.0] * 50 + [2.0] * 50 + [30.0] * 9 + [40.0, 41.0]})
    result = frame.cluster.kmeans(4, init=pl.DataFrame({"x": start}), max_iter=steps, scale=None)
    assert result.labels["cluster"].n_unique() == 4
    assert same_partition(result.labels["cluster"][100:109], [0] * 9)


def test_a_huge_row_that_passes_through_a_cluster_leaves_no_trace():
    frame = pl.DataFrame({"x": [1.0, 1.1, 1.2, 5.0, 5.1, 1e17, 3e17]})
    init = pl.DataFrame({"x": [1.0, 5.0, 5e17]})
    result = frame.cluster.kmeans(3, init=init, scale=None, tol=0)
    assert result.labels["cluster"].to_list() == [0, 0, 0, 0, 0, 1, 2]
    assert_allclose(result.labels["cluster_distance"][:5], abs(frame["x"][:5].to_numpy() - 2.68))


def test_a_heavy_row_that_leaves_a_cluster_leaves_no_trace():
    frame = pl.DataFrame({"x": [0.0, 1.0, 6.0, 9.0], "w": [1.0, 1.0, 1e20, 1e21]})
    init = pl.DataFrame({"x": [5.0, 8.0]})
    result = frame.cluster.kmeans(2, init=init, row_weights="w", scale=None, tol=0)
    labels, centres = oracles.lloyd(
        frame[["x"]].to_numpy(), init.to_numpy(), 9, frame["w"].to_numpy()
    )
    assert_allclose(
        result.labels["cluster_distance"],
        abs(frame["x"].to_numpy() - centres[labels, 0]),
        atol=1e-12,
    )


def test_centers_serve_as_a_start():
    frame, _ = blobs(2000, 3, 4)
    first = frame.cluster.kmeans(4, tol=0)
    again = frame.cluster.kmeans(4, init=first.centers, max_iter=0)
    assert again.labels["cluster"].equals(first.labels["cluster"])


def test_a_start_may_hold_unseen_levels_and_other_dtypes():
    frame = pl.DataFrame({"x": [0.0, 1.0, 10.0, 11.0], "t": ["a", "a", "b", "b"]})
    init = pl.DataFrame({"t": pl.Series(["new", None], dtype=pl.Categorical), "x": [0, 10]})
    result = frame.cluster.kmeans(2, init=init, max_iter=0, scale=None)
    assert_allclose(result.labels["cluster_distance"] ** 2, [2, 3, 2, 3])


def test_stopping_early_is_reported():
    frame, _ = blobs(3000, 2, 1)
    result = frame.cluster.kmeans(9, init=frame.head(9), max_iter=2)
    assert result.summary.select("iterations", "converged").row(0) == (2, False)
    assert "not converged" in repr(result)


def test_the_seed_matters():
    frame, _ = blobs(500, 2, 1)
    found = {objective(frame.cluster.kmeans(9, init="random", seed=seed)) for seed in range(3)}
    assert len(found) == 3


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"init": "k-means++"}, ClusterValueError, "choose from 'maxmin', 'random'"),
        ({"init": np.zeros((2, 1))}, ClusterTypeError, "`init` is of type ndarray"),
        ({"init": pl.DataFrame({"x": [1]})}, ClusterValueError, "has 1 row, but `k` is 2"),
        ({"init": pl.DataFrame({"y": [1, 2]})}, ClusterValueError, "lacks the column 'x'"),
        ({"init": pl.DataFrame({"x": ["a", "b"]})}, ClusterTypeError, "'x' is String here"),
        ({"init": pl.DataFrame({"x": [1, np.inf]}, strict=False)}, ClusterValueError, "1 infinite"),
        ({"max_iter": -1}, ClusterValueError, "`max_iter` is -1"),
        ({"tol": float("nan")}, ClusterValueError, "`tol` is nan"),
        ({"seed": "a"}, ClusterTypeError, "`seed` is 'a'"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        pl.DataFrame({"x": [1.0, 2.0, 5.0]}).cluster.kmeans(2, **options)


@pytest.mark.parametrize("seed", range(30))
def test_a_tiny_table_gets_the_best_of_all_partitions(seed):
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame(
        {"x": rng.integers(9, size=8), "t": rng.choice(list("ab"), 8), "w": rng.integers(1, 4, 8)}
    )
    points, weights = frame.cluster.encode(row_weights="w").to_numpy(), frame["w"].to_numpy()
    members = np.eye(3)[list(itertools.product(range(3), repeat=8))] * weights[:, None]
    sums, sizes = np.einsum("prk,rc->pkc", members, points), members.sum(axis=1)
    between = ((sums**2).sum(axis=2) / np.maximum(sizes, 1)).sum(axis=1).max()
    least = (weights @ points**2).sum() - between
    assert frame.cluster.kmeans(3, row_weights="w").summary["objective"].item() == pytest.approx(
        least
    )


@pytest.mark.parametrize("k", [2, 8, 9, 16, 17, 33, 62])
def test_on_a_short_table_no_single_row_can_move_for_the_better(k):
    frame = mixed(300, seed=k)
    points, labels = (
        frame.cluster.encode().to_numpy(),
        frame.cluster.kmeans(k).labels["cluster"].to_numpy(),
    )
    sizes = np.bincount(labels)
    means = np.array([points[labels == each].mean(axis=0) for each in range(k)])
    squares, own = ((points[:, None] - means) ** 2).sum(axis=2), np.eye(k, dtype=bool)[labels]
    saved = squares[own] * sizes[labels] / np.maximum(sizes[labels] - 1, 1)
    assert (np.where(own, np.inf, squares * sizes / (sizes + 1)).min(axis=1) >= saved - 1e-7).all()


def least_squares_in_runs(values, weights, k):
    """Of sorted values, by trying every last run."""
    costs = np.full((len(values) + 1,) * 2, np.inf)
    for start, stop in zip(*np.triu_indices(len(values) + 1, 1), strict=True):
        run, masses = values[start:stop] - values[start], weights[start:stop]
        costs[start, stop] = masses @ (run - masses @ run / masses.sum()) ** 2
    best = costs[0]
    for _ in range(k - 1):
        best = (best[:, None] + costs).min(axis=0)
    return best[-1]


@pytest.mark.parametrize("k", [1, 2, 7, 40, 119])
@pytest.mark.parametrize("shape", ["skewed", "even", "far", "two groups"])
def test_a_single_column_gets_the_best_clusters_that_there_are(shape, k):
    rng = np.random.default_rng(k)
    values = np.arange(120.0) if shape == "even" else np.sort(rng.lognormal(0, 2, 120))
    values[[0, -1]] += np.array([-1e9, 1e7]) * (shape == "far")
    values[50:] += 1e9 * (shape == "two groups")
    copies = np.full(120, 50) if shape == "even" else rng.integers(35, 90, 120)
    frame = pl.DataFrame({"x": rng.permutation(values.repeat(copies))})
    found = frame.cluster.kmeans(k, scale=None).summary["objective"].item()
    assert found == pytest.approx(least_squares_in_runs(values, copies, k), rel=1e-6)


def test_a_single_column_of_many_values_keeps_its_small_far_groups():
    rng = np.random.default_rng(0)
    truth = np.append(np.zeros(30_000, int), np.arange(1, 9).repeat(3))
    frame = pl.DataFrame({"x": truth * 1e4 + rng.normal(size=len(truth))})
    labels = frame.cluster.kmeans(9, scale=None).labels["cluster"]
    assert labels.n_unique() == len(set(zip(labels, truth, strict=True))) == 9
