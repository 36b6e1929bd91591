"""Grids, graphs and fractals, and what all results with noise share."""

import itertools

import numpy as np
import polars as pl
import pytest
import scipy.linalg
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy import ndimage
from scipy.sparse import csr_array
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

import polars_cluster
from polars_cluster import ClusterError, ClusterValueError
from polars_cluster.distances.content import distinct_rows
from polars_cluster.engines import laplacian
from polars_cluster.runtime.progress import Progress
from tests.tables import blobs, labels_of, mixed, same_partition, suited_to


@pytest.mark.parametrize(
    ("method", "options", "name"),
    [
        ("dbscan", {}, "fcps_chainlink"),
        ("dbscan", {}, "fcps_lsun"),
        ("dbscan", {}, "fcps_hepta"),
        ("hdbscan", {}, "fcps_chainlink"),
        ("hdbscan", {"scale": None}, "fcps_lsun"),
        ("hdbscan", {}, "fcps_hepta"),
        ("spectral", {"k": 2}, "sipu_jain"),
        ("spectral", {"k": 2}, "fcps_chainlink"),
        ("grid", {"bins": 20, "min_count": 1, "scale": None}, "fcps_lsun"),
    ],
)
def test_benchmark_shapes(data, method, options, name):
    frame = pl.read_parquet(data / "shapes" / f"{name}.parquet")
    result = getattr(polars_cluster, method)(frame[:, :-1], **options)
    assert adjusted_rand_score(labels_of(result), frame[:, -1]) >= 0.95


@pytest.mark.parametrize("seed", range(20))
def test_a_grid_is_the_connected_dense_cells_of_a_histogram(seed):
    rng = np.random.default_rng(seed)
    width, bins, least = int(rng.integers(1, 5)), int(rng.integers(1, 25)), int(rng.integers(1, 6))
    values, weights = blobs(2000, width, 5, seed)[0].to_numpy(), rng.integers(1, 3, 2000)
    values = (values * 3).round() if seed % 2 else values
    shifted = values - values.min(axis=0)
    cells = tuple(np.maximum(np.ceil(shifted * bins / shifted.max() - 1e-12) - 1, 0).astype(int).T)
    counts = np.zeros((bins,) * width)
    np.add.at(counts, cells, weights)
    expected = ndimage.label(counts >= least, np.ones((3,) * width))[0][cells]
    frame = pl.DataFrame(values, orient="row").with_columns(w=weights)
    result = frame.cluster.grid(bins, min_count=least, scale=None, row_weights="w")
    assert result.details["cell_count"].to_list() == counts[cells].tolist()
    assert result.details["noise"].to_list() == (expected == 0).tolist()
    assert same_partition(labels_of(result), expected)


def test_cells_of_different_levels_never_touch_and_new_rows_need_a_dense_cell():
    frame = pl.DataFrame({"x": [0, 3, 4, 0, 3, 10], "t": list("aaabba")})
    result = frame.cluster.grid(5, min_count=1, scale=None)
    assert labels_of(result).tolist() == [0, 0, 0, 1, 1, 2]
    new = pl.DataFrame({"x": [1.5, 1.5, 1.5, 5, -0.1, 1e300], "t": list("abcaaa")})
    assert labels_of(result.model.predict(new)).tolist() == [0, 1, -1, -1, -1, -1]
    assert "no training rows, but 5 dense cells" in repr(result.model)


def test_a_grid_over_50_columns_or_with_a_trillion_bins():
    rng, blob = np.random.default_rng(0), np.arange(3000) % 3
    frame = pl.DataFrame(rng.normal(size=(3, 50))[blob] + rng.normal(0, 0.01, (3000, 50)))
    assert same_partition(labels_of(frame.cluster.grid(20, min_count=1)), blob)
    assert frame.cluster.grid(2**40).summary["noise"].item() == 3000
    assert frame.cluster.grid().summary["k"].item() == 3
    line = pl.DataFrame({"x": np.arange(200_000.0)}).cluster.grid(199_999, min_count=1)
    assert line.summary["k"].item() == 1


def test_the_default_grid_is_not_blurred_by_a_far_row():
    frame, blob = blobs(5000, 2, 3, separation=20)
    frame[0, "x000"] = 1e7
    result = frame.cluster.grid(scale=None)
    labels = labels_of(result)
    assert adjusted_rand_score(labels[labels >= 0], blob[labels >= 0]) > 0.99
    assert (labels < 0).mean() < 0.1
    settings = result.summary.select("bins", "min_count").row(0, named=True)
    assert frame.cluster.grid(**settings, scale=None).labels.equals(result.labels)


@pytest.mark.parametrize(("rows", "width"), [(60, 2), (1200, 2), (1200, 9)])
@pytest.mark.parametrize("filtered", [False, True])
def test_modes_are_those_of_a_dense_solver_even_where_clusters_are_barely_linked(
    rows, width, filtered, monkeypatch
):
    if filtered:
        monkeypatch.setattr(laplacian, "_THIN", 0)
        monkeypatch.setattr(laplacian, "_NARROW", 0)
        monkeypatch.delattr(laplacian, "_inverse")
    block = kneighbors_graph(blobs(rows // 6, width, 1)[0].to_numpy(), 8).toarray()
    weights = np.kron(np.eye(6), block + block.T)
    for one, other in itertools.pairwise(range(0, rows, rows // 6)):
        weights[one, other] = weights[other, one] = 1e-3
    degrees = np.diag(weights.sum(axis=1))
    values, vectors = scipy.linalg.eigh(degrees - weights, degrees, subset_by_index=(1, 5))
    found, modes = laplacian.lowest_modes(csr_array(weights), 5, 0, Progress())
    assert_allclose(found, values, rtol=1e-3)
    assert scipy.linalg.subspace_angles(modes, vectors).max() < 1e-4


def test_a_disconnected_graph():
    line = np.arange(300.0)
    sizes, gaps = [300, 200, 40, 20], [0, 10_000, 11_000, -5000]
    part = np.arange(4).repeat(sizes)
    frame = pl.DataFrame(
        {"x": np.concatenate([line[:n] + at for n, at in zip(sizes, gaps, strict=True)])}
    )
    labels = {k: labels_of(frame.cluster.spectral(k, scale=None)) for k in (2, 4, 5, 6)}
    assert labels[4].tolist() == part.tolist()
    assert labels[2].tolist() == np.array([0, 1, 1, 0])[part].tolist()
    # The longest line is the cheapest to cut, and then the next.
    assert_allclose(np.bincount(labels[5]), [200, 150, 150, 40, 20], atol=2)
    assert_allclose(np.bincount(labels[6]), [150, 150, 100, 100, 40, 20], atol=2)


@pytest.mark.parametrize("metric", ["gower", "jaccard", "haversine", "cosine", "precomputed"])
@pytest.mark.parametrize("k", [1, 4, 50])
def test_spectral_gives_k_clusters_under_any_metric(metric, k):
    frame, options = suited_to(metric, 300)
    assert frame.cluster.spectral(k, **options).labels["cluster"].n_unique() == k


def test_fractal_follows_the_paper_row_by_row():
    frame, layers, threshold = blobs(400, 2, 3)[0], 4, 0.02
    result = frame.cluster.fractal(3, sample=60, layers=layers, threshold=threshold, scale=None)
    order, labels = distinct_rows(result._whole.table).firsts, labels_of(result)
    values, changes = (
        frame.to_numpy() - frame.to_numpy()[order[:60]].min(axis=0),
        result.details["dimension_change"],
    )
    values /= values[order[:60]].max() * (1 + 1e-12)

    def dimension(rows):
        bins = 2 ** np.arange(1, layers + 1)
        boxes = [len(np.unique(np.floor(values[rows] * each), axis=0)) for each in bins]
        return np.polyfit(np.log(bins), np.log(boxes), 1)[0]

    members = [[row for row in order[:60] if labels[row] == label] for label in range(3)]
    for row in order[60:].tolist():
        impacts = [abs(dimension([*rows, row]) - dimension(rows)) for rows in members]
        assert changes[row] == pytest.approx(min(impacts), abs=1e-12)
        assert (labels[row] < 0) == (min(impacts) > threshold)
        if labels[row] >= 0:
            assert impacts[labels[row]] == pytest.approx(min(impacts), abs=1e-12)
            members[labels[row]].append(row)
    assert (changes.null_count(), labels.min()) == (60, -1)


@pytest.mark.parametrize("method", ["dbscan", "hdbscan", "grid"])
def test_equal_rows_are_one_cluster_and_too_few_are_noise(method):
    frame, fit = pl.DataFrame({"x": [2.5] * 9, "t": "a"}), getattr(polars_cluster, method)
    assert labels_of(fit(frame)).tolist() == [0] * 9
    assert labels_of(fit(frame.head(1))).tolist() == [-1]
    options = {"min_count" if method == "grid" else "min_samples": 9}
    assert fit(mixed(8), **options).details["noise"].all()


@pytest.mark.parametrize("group_by", [None, "g"])
@pytest.mark.parametrize(("method", "setting"), [("dbscan", 1e-9), ("hdbscan", 99), ("grid", 999)])
def test_all_noise_is_a_result_with_no_centres(method, setting, group_by, tmp_path):
    frame = mixed(60).with_columns(g=pl.int_range(60) % 2)
    result = getattr(frame.cluster, method)(setting, group_by=group_by)
    assert "all rows are noise" in repr(result)
    assert result.frame["cluster"].null_count() == result.summary["noise"].sum() == 60
    assert result.summary["k"].sum() == result.model.k == 0
    for member in (
        result.centers,
        result.profile(),
        result.describe(),
        result.stability(2),
        result.outliers(),
    ):
        assert member.is_empty()
    assert result.centers.schema == frame.cluster.kmeans(2, group_by=group_by).centers.schema
    assert result.scores()["noise_share"].min() == 1
    assert result.candidates["k"].sum() == result.features["importance"].count() == 0
    with pytest.raises(ClusterValueError, match="all rows are noise"):
        result.silhouettes()
    result.report(tmp_path / "report.html")
    result.model.save(tmp_path / "model")
    model = polars_cluster.load(tmp_path / "model")
    assert_frame_equal(model.predict(frame.lazy()).collect(), result.frame)
    assert_frame_equal(model.distances(frame.lazy()).collect(), frame)
    assert model.drift(frame).clusters["share_now"].min() == 1


def test_members_beside_noise():
    frame = pl.DataFrame({"x": [*range(6), 50, 20, 21, 22], "g": "a"})
    result = frame.cluster.dbscan(1, min_samples=2, scale=None, columns="x")
    assert result.centers.rows() == [(0, 6, 2.5), (1, 3, 21.0)]
    assert result.describe()["share"].to_list() == [0.6, 0.3]
    assert result.profile()["mean_overall"].to_list() == pytest.approx([12.8] * 2)
    assert result.distances().row(6) == result.model.distances(frame).row(6)[2:] == (47.5, 29.0)
    assert result.explain()["margin"].is_null().arg_true().to_list() == [6]
    evaluated = result.frame.cluster.evaluate("cluster", columns="x", scale=None)
    assert_frame_equal(result.scores(), evaluated)
    points = result.plot.scatter("x", "x").data
    assert points.filter(cluster=-1)["x"].to_list() == [50]
    assert "1 row of noise" in repr(result)
    assert "holds 9 training rows" in repr(result.model)


def test_a_group_of_noise_between_others():
    frame = pl.DataFrame({"x": [0, 1, 9, 5, 0, 1, 7, 8, 9], "g": [0, 0, 0, 1, 2, 2, 2, 2, 2]})
    result = frame.cluster.dbscan(1, min_samples=2, scale=None, group_by="g")
    assert labels_of(result).tolist() == [0, 0, -1, -1, 1, 1, 0, 0, 0]
    assert result.summary.select("k", "rows", "noise").rows() == [(1, 2, 1), (0, 0, 1), (2, 5, 0)]
    assert result.profile().select("g", "cluster", "mean").rows() == [
        (0, 0, 0.5),
        (2, 0, 8),
        (2, 1, 0.5),
    ]
    assert result.candidates["k"].to_list() == [1, 0, 2]
    assert result.model.predict(frame).equals(result.frame)
    trees = frame.cluster.hdbscan(2, scale=None, group_by="g").condensed_tree
    assert trees.drop_nulls().select("g", "size", "cluster").sort("size").rows() == [
        (2, 2, 1),
        (2, 3, 0),
    ]


def test_stability_does_not_take_noise_for_a_cluster():
    firm, frail = np.linspace(0, 1, 200), np.linspace(9, 9.1, 5)
    found = pl.DataFrame({"x": [*firm, *frail]}).cluster.dbscan(0.2, scale=None).stability(40)
    assert found["jaccard"][0] == 1
    assert 0.3 < found["dissolved"][1] < 0.7


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("dbscan", {"min_samples": 0}, "`min_samples` is 0"),
        ("dbscan", {"min_samples": 10**400}, "at most"),
        ("hdbscan", {"min_size": 1}, "`min_size` is 1"),
        ("hdbscan", {"min_samples": 2.5}, "whole number"),
        ("grid", {"bins": 0}, "`bins` is 0"),
        ("grid", {"bins": 2**41}, "at most"),
        ("grid", {"min_count": -1}, "`min_count` is -1"),
        ("grid", {"metric": "gower"}, "`grid` takes only"),
        ("spectral", {"k": 99}, "only 9 distinct rows"),
        ("spectral", {"k": 2, "neighbors": 0}, "`neighbors` is 0"),
        ("fractal", {"k": 2, "layers": 1}, "`layers` is 1"),
        ("fractal", {"k": 2, "threshold": -1}, "`threshold` is -1"),
    ],
)
def test_bad_arguments_are_named(method, options, message):
    with pytest.raises(ClusterError, match=message):
        getattr(mixed(9).cluster, method)(**options)


def test_members_of_another_method_say_whose_they_are():
    result = mixed(50).cluster.spectral(2)
    with pytest.raises(ClusterValueError, match="use `hdbscan`"):
        _ = result.condensed_tree
    with pytest.raises(ClusterValueError, match="use `dbscan`"):
        result.plot.eps()


def test_a_cloud_with_a_long_tail():
    cloud, tail = (
        np.random.default_rng(0).normal(size=(3000, 10)),
        np.outer(np.arange(6000), np.eye(10)[0]) / 5,
    )
    labels = labels_of(pl.DataFrame(np.vstack([cloud, tail])).cluster.spectral(4, scale=None))
    assert len(set(labels[:3000])) == 1
    assert np.count_nonzero(np.diff(labels[3000:])) == 3


def test_a_far_row_does_not_crowd_the_fractal_boxes():
    frame, blob = blobs(6000, 2, 2, separation=20)
    frame[0, "x000"] = 1e5
    assert same_partition(
        labels_of(frame.cluster.fractal(2, scale=None, threshold=9))[1:], blob[1:]
    )


@pytest.mark.parametrize("method", ["dbscan", "hdbscan", "grid"])
def test_defaults_on_rows_that_all_have_many_copies(method):
    levels = pl.DataFrame({"t": list("abc") * 20})
    assert labels_of(getattr(levels.cluster, method)()).tolist() == [0, 1, 2] * 20
    frame, blob = blobs(400, 2, 2, separation=20)
    labels = labels_of(getattr(pl.concat([frame] * 5).cluster, method)())[:400]
    assert adjusted_rand_score(labels, blob) > 0.8


def test_the_default_grid_takes_weights_that_are_shares():
    frame = blobs(2000, 2, 2, separation=20)[0]
    shares = frame.with_columns(w=1 / 2000).cluster.grid(row_weights="w")
    assert shares.labels["cluster"].equals(frame.cluster.grid().labels["cluster"])


@pytest.mark.parametrize("method", ["dbscan", "hdbscan"])
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_squared_distances_beyond_float64(method, unit):
    frame = blobs(300, 2, 2, separation=20)[0]
    plain, scaled = (
        getattr(each.cluster, method)(metric="sqeuclidean", scale=None)
        for each in (frame, frame * unit)
    )
    assert scaled.labels["cluster"].equals(plain.labels["cluster"])
