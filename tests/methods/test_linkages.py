from typing import get_args

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from polars_cluster import ClusterError, ClusterMemoryError
from polars_cluster.distances.metrics import METRICS, MetricName
from polars_cluster.engines import divisive, first_merges, linkages, medoid
from tests import oracles
from tests.tables import blobs, matrix_of, mixed, same_partition, suited_to

BY_MEMBERS = ["average", "complete", "weighted"]
SCIPYS = ["single", *BY_MEMBERS, "centroid", "median"]
LINKAGES = [name for name in get_args(linkages.Linkage) if name != "ward"]


@pytest.fixture(params=["short", "matrix", "neighbours first", "few rows held"])
def any_plan(request, monkeypatch):
    """Runs a small test by each of the plans that large tables take."""
    if request.param != "short":
        monkeypatch.setattr(linkages, "SHORT_WORK", 0)
    if request.param == "neighbours first":
        monkeypatch.setattr(linkages, "FEW_ROWS", 0)
        monkeypatch.setattr(linkages, "_MATRIX_ROWS_PER_AXIS", 0)
        monkeypatch.setattr(linkages, "_MOST_WARD_MATRIX_ROWS", 0)
        monkeypatch.setattr(first_merges, "_LISTED", 12)
    if request.param == "few rows held":
        monkeypatch.setattr(linkages, "MATRIX_BUDGET", 0)


def assert_like_scipy(frame, linkage, **options):
    expected = hierarchy.linkage(squareform(matrix_of(frame, **options)), linkage)
    found = frame.cluster.hierarchical(linkage=linkage, **options).to_scipy()
    assert_allclose(found, expected, rtol=1e-9)


def assert_closest_pairs(frame, linkage, beta=None, **options):
    tree = frame.cluster.hierarchical(linkage=linkage, beta=beta, **options).to_scipy()
    weights = frame[options.pop("row_weights")] if "row_weights" in options else None
    order = np.argsort(np.lexsort(frame.to_numpy().T[::-1])) if "medoid" in linkage else None
    beta = -0.25 if beta is None else beta
    oracles.check_linkage(matrix_of(frame, **options), tree, linkage, weights, beta, order)


@pytest.mark.parametrize(
    ("linkage", "heights"), [("single", [1, 1.5, 2, 3.5]), ("complete", [1, 2, 2.5, 8])]
)
def test_worked_example(linkage, heights):
    tree = pl.DataFrame({"x": [1.0, 2, 3.5, 7, 9]}).cluster.hierarchical(
        linkage=linkage, scale=None
    )
    assert tree.dendrogram["height"].to_list() == heights


@pytest.mark.parametrize("linkage", SCIPYS)
@pytest.mark.parametrize(
    ("rows", "width"), [(2, 1), (33, 2), (2500, 1), (2500, 3), (2000, 9), (1600, 40)]
)
def test_the_tree_is_scipys(linkage, rows, width):
    assert_like_scipy(blobs(rows, width, 5)[0], linkage)


@pytest.mark.parametrize("linkage", ["ward", *SCIPYS])
def test_on_wide_rows_every_plan_gives_scipys_tree(any_plan, linkage):
    assert_like_scipy(blobs(500, 65, 4)[0], linkage)


@pytest.mark.parametrize("linkage", SCIPYS)
@pytest.mark.parametrize("levels", [5, 300])
def test_on_mixed_rows_the_tree_is_scipys(linkage, levels):
    assert_like_scipy(mixed(1600, levels=levels), linkage, column_weights={"word": 3.5})


@pytest.mark.parametrize("linkage", BY_MEMBERS)
@pytest.mark.parametrize("metric", ["euclidean", "gower", "manhattan", "cosine"])
def test_every_plan_gives_scipys_tree(any_plan, linkage, metric):
    assert_like_scipy(mixed(600), linkage, metric=metric)


@pytest.mark.parametrize("linkage", ["single", "average", "complete", "flexible"])
@pytest.mark.parametrize("metric", get_args(MetricName))
def test_under_each_metric_each_merge_is_of_a_closest_pair(any_plan, linkage, metric):
    frame, options = suited_to(metric, 45)
    assert_closest_pairs(frame, linkage, **options)


@pytest.mark.parametrize("linkage", ["ward", "centroid"])
@pytest.mark.parametrize("metric", [name for name, each in METRICS.items() if each.is_euclidean])
def test_metrics_that_are_euclidean_after_a_transform(linkage, metric):
    assert_like_scipy(blobs(300, 4, 3)[0], linkage, metric=metric)


@pytest.mark.parametrize("linkage", LINKAGES)
@pytest.mark.parametrize("seed", range(4))
def test_with_ties_duplicates_and_weights_each_merge_is_of_a_closest_pair(any_plan, linkage, seed):
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame(rng.integers(2, 5 + 2 * seed, (60, 2)), ["a", "b"])
    options = {"columns": ["a", "b"], "scale": None if seed % 2 else 0.3}
    if linkage.startswith("flexible"):
        options["beta"] = [-0.25, 0.4, -1, 0][seed]
    elif seed > 1:
        frame, options["row_weights"] = frame.with_columns(w=rng.integers(1, 4, 60)), "w"
    assert_closest_pairs(frame, linkage, **options)


@pytest.mark.parametrize("linkage", ["medoid", "median_medoid"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_medoids_on_spread_rows(linkage, metric):
    assert_closest_pairs(blobs(120, 3, 2)[0], linkage, metric=metric)


@pytest.mark.parametrize("linkage", SCIPYS)
@pytest.mark.parametrize("values", [1.2 ** np.arange(1600), np.arange(2000.0) ** 2.001])
def test_chains(linkage, values):
    assert_like_scipy(pl.DataFrame({"x": values}), linkage, scale=None)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "canberra"])
def test_single_linkage_across_many_separate_clumps(metric):
    frame = blobs(3000, 2, 60, separation=300)[0]
    assert_like_scipy(frame, "single", metric=metric)


def test_single_linkage_on_a_large_grid():
    grid = pl.DataFrame(np.indices((300, 300)).reshape(2, -1).T)
    tree = grid.cluster.hierarchical(linkage="single", scale=None)
    assert tree.dendrogram["height"].unique().to_list() == [1.0]
    assert hierarchy.is_valid_linkage(tree.to_scipy())


def build(frame, linkage, **options):
    if linkage == "divisive":
        return frame.cluster.divisive(**options)
    return frame.cluster.hierarchical(linkage=linkage, **options)


@pytest.mark.parametrize("linkage", [*LINKAGES, "divisive"])
def test_duplicates_and_inversions_still_cut_to_exactly_k(linkage):
    frame = pl.DataFrame(np.random.default_rng(0).integers(2, 6, (200, 3)))
    tree = build(frame, linkage)
    assert hierarchy.is_valid_linkage(tree.to_scipy())
    for k in range(1, frame.n_unique() + 1):
        labels = tree.cut(k).labels["cluster"]
        assert labels.n_unique() == k
    assert same_partition(labels, frame.rows())


@pytest.mark.parametrize("linkage", [*LINKAGES, "divisive"])
@pytest.mark.parametrize("values", [[3.0], [3.0, 3.0], [3.0, 5.0]])
def test_one_or_two_rows(linkage, values):
    tree = build(pl.DataFrame({"x": values}), linkage, scale=None)
    assert tree.dendrogram["height"].to_list() == [values[-1] - values[0]][: len(values) - 1]
    assert tree.cut(1).labels["cluster"].to_list() == [0] * len(values)
    assert tree.merges.height == tree.cophenetic().height == len(values) - 1


@pytest.mark.parametrize("linkage", ["centroid", "median"])
def test_a_cut_by_height_under_inversions_is_scipys(linkage):
    tree = blobs(200, 6, 2)[0].cluster.hierarchical(linkage=linkage)
    matrix = tree.to_scipy()
    assert not hierarchy.is_monotonic(matrix)
    for height in matrix[::7, 2]:
        expected = hierarchy.fcluster(matrix, height, "distance")
        assert same_partition(tree.cut(height=height).labels["cluster"], expected)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "gower", "cosine"])
@pytest.mark.parametrize("work", [1, 1e9])
def test_the_divisive_tree_is_the_naive_one(metric, work, monkeypatch):
    monkeypatch.setattr(divisive, "_WORK_PER_CALL", work)
    frame = mixed(250)
    found = oracles.clusters_of(frame.cluster.divisive(metric=metric).to_scipy())
    assert found == pytest.approx(oracles.diana(matrix_of(frame, metric=metric)), rel=1e-12)


def test_divisive_peels_off_outliers_without_blurring_the_rest():
    values = np.append(np.random.default_rng(0).normal(size=80), 10.0 ** np.arange(2, 60, 3))
    tree = pl.DataFrame({"x": values}).cluster.divisive(scale=None).to_scipy()
    assert oracles.clusters_of(tree) == pytest.approx(oracles.diana(abs(values[:, None] - values)))


@pytest.mark.parametrize("seed", range(5))
def test_with_ties_and_duplicates_each_split_is_at_its_diameter(seed):
    frame = pl.DataFrame(np.random.default_rng(seed).integers(2, 6, (80, 2)))
    matrix, tree = matrix_of(frame), frame.cluster.divisive().to_scipy()
    assert hierarchy.is_monotonic(tree)
    for rows, height in oracles.clusters_of(tree).items():
        assert height == pytest.approx(matrix[np.ix_(list(rows), list(rows))].max())


@pytest.mark.parametrize("metric", ["euclidean", "gower", "cosine", "manhattan", "precomputed"])
def test_a_weightless_row_joins_the_cluster_of_its_nearest_row(metric):
    frame, options = suited_to(metric, 300)
    matrix = matrix_of(frame, **options)
    # Copies of fitted rows have a plain nearest row, whatever the scaling.
    weights = np.arange(300) % 10 != 9
    cut = frame.with_columns(w=weights).cluster.hierarchical(
        30, linkage="average", row_weights="w", **options
    )
    labels = cut.labels["cluster"].to_numpy()
    assert (matrix[0, ~weights] == 0).all()
    assert (labels[~weights] == labels[0]).all()


@pytest.mark.parametrize("summarize", [None, 5])
def test_a_weightless_row_joins_its_equal_before_another_at_distance_zero(summarize):
    frame = pl.DataFrame({"a": [None, 0, 5, None, 0], "b": [3, 3, 2, 3, 3], "w": [1, 1, 1, 0, 0]})
    options = {"linkage": "average", "metric": "gower", "row_weights": "w", "summarize": summarize}
    labels = frame.cluster.hierarchical(3, **options).labels["cluster"]
    assert labels[3:].equals(labels[:2])


def test_tied_members_are_not_all_measured_after_each_merge(monkeypatch):
    measured, medians = [], medoid._medians
    monkeypatch.setattr(
        medoid, "_medians", lambda rows, w: measured.append(len(rows)) or medians(rows, w)
    )
    frame = pl.DataFrame({"x": np.arange(400.0) ** 2})
    tree = frame.cluster.hierarchical(linkage="median_medoid", metric="hamming")
    assert tree.dendrogram["height"].unique().to_list() == [1]
    assert sum(measured) < 20 * 400


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "gower"}, r"(?s)'ward', which needs a Euclidean metric.*linkage='average'"),
        ({"linkage": "median", "metric": "precomputed"}, "'median', which needs a Euclidean"),
        ({"linkage": "average", "beta": -0.2}, "`beta` is given"),
        ({"linkage": "flexible", "beta": 1}, "at least -1 and under 1"),
        ({"linkage": "flexible", "beta": np.nan}, "at least -1 and under 1"),
        ({"linkage": "flexible", "beta": "low"}, "must be a number"),
        ({"linkage": "flexible", "row_weights": "x"}, "no meaning for `row_weights`"),
        ({"linkage": "single", "metric": "russell_rao"}, "only `similarities`"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ClusterError, match=message):
        pl.DataFrame({"x": [1.0, 2.0, 5.0]}).cluster.hierarchical(**options)


def test_a_matrix_that_cannot_fit_is_refused():
    with pytest.raises(
        ClusterMemoryError, match=r"(?s)500,000 distinct rows.*2,000\.8 GB.*`summarize`"
    ):
        blobs(500_000, 2, 2)[0].cluster.hierarchical(linkage="flexible")


def test_a_wide_divisive_tree_is_the_same_without_its_matrix(monkeypatch):
    frame = blobs(300, 60, 4)[0]
    tree = frame.cluster.divisive().dendrogram
    monkeypatch.setattr(linkages, "MATRIX_BUDGET", 0)
    assert tree.equals(frame.cluster.divisive().dendrogram)
