import itertools

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy

import polars_cluster
from polars_cluster import ClusterValueError
from polars_cluster.distances import points
from polars_cluster.engines import linkages, ward
from tests import oracles
from tests.tables import blobs, mixed, same_partition


def assert_like_scipy(frame, **options):
    expected = hierarchy.linkage(frame.cluster.encode(**options).to_numpy(), "ward")
    assert_allclose(frame.cluster.hierarchical(**options).to_scipy(), expected, rtol=1e-9)


@pytest.fixture(params=["short", "matrix", "rounds", "chain"])
def either_search(request, monkeypatch):
    """Runs a test by each plan, the last with every round counted as stalled."""
    if request.param != "short":
        monkeypatch.setattr(linkages, "SHORT_WORK", 0)
    if request.param in ("rounds", "chain"):
        monkeypatch.setattr(linkages, "_MOST_WARD_MATRIX_ROWS", 0)
    if request.param == "chain":
        run_round = ward._run_round
        monkeypatch.setattr(ward, "_run_round", lambda *state: run_round(*state) or True)


def test_worked_example():
    tree = pl.DataFrame({"x": [1, 2, 3.5, 7, 9]}, strict=False).cluster.hierarchical(scale=None)
    assert tree.dendrogram.drop("height").rows() == [
        (5, 0, 1, 2),
        (6, 3, 4, 2),
        (7, 2, 5, 3),
        (8, 6, 7, 5),
    ]
    assert_allclose(tree.dendrogram["height"] ** 2 / 2, [0.5, 2, 8 / 3, 245 / 6])


@pytest.mark.parametrize(
    ("rows", "width"), [(2, 1), (33, 2), (2500, 1), (2500, 3), (2000, 9), (1200, 40)]
)
def test_the_tree_is_scipys(either_search, rows, width):
    assert_like_scipy(blobs(rows, width, 5)[0])


@pytest.mark.parametrize("levels", [5, 300])
def test_on_mixed_rows_the_tree_is_scipys_on_the_one_hot_table(either_search, levels):
    assert_like_scipy(mixed(1500, levels=levels), column_weights={"word": 3.5, "tags": 0.4})


@pytest.mark.parametrize("seed", range(12))
def test_with_ties_duplicates_and_weights_each_merge_is_a_cheapest(
    either_search, monkeypatch, seed
):
    monkeypatch.setattr(points, "DENSE_LEVELS", seed % 3 * 4)
    monkeypatch.setattr(points, "UNCODED_LEVELS", seed % 2 * 20)
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame(
        {
            "x": rng.integers(2, 5, 90),
            "t": rng.choice([*"abcde", None], 90).tolist(),
            "u": rng.choice(list("pq"), 90),
            "w": rng.choice([1.0, 2.0, 0.3][: 1 + seed // 4], 90),
        }
    )
    options = {"row_weights": "w", "scale": None}
    tree = frame.cluster.hierarchical(**options).to_scipy()
    oracles.check_ward(frame.cluster.encode(**options).to_numpy(), tree, frame["w"])


def test_a_regular_grid(either_search):
    grid = np.array(list(itertools.product(range(12), repeat=2)), float)
    oracles.check_ward(grid, pl.DataFrame(grid).cluster.hierarchical(scale=None).to_scipy())


def test_a_large_grid_loses_no_variance():
    grid = pl.DataFrame(list(itertools.product(range(200), repeat=2)), orient="row")
    heights = grid.cluster.hierarchical().dendrogram["height"]
    assert (heights**2).sum() / 2 == pytest.approx(2 * 200**2)


@pytest.mark.parametrize("values", [1.2 ** np.arange(1500), np.arange(3000.0) ** 2.001])
def test_chains_where_a_round_finds_one_pair(either_search, values):
    assert_like_scipy(pl.DataFrame({"x": values}), scale=None)


def test_a_long_chain_takes_few_rounds(monkeypatch):
    rounds, run_round = [], ward._run_round
    monkeypatch.setattr(ward, "_run_round", lambda *state: rounds.append(1) or run_round(*state))
    pl.DataFrame({"x": np.arange(100_000.0) ** 2}).cluster.hierarchical(scale=None)
    assert len(rounds) < 1000


def test_levels_that_are_all_equally_far_apart(either_search):
    levels = np.arange(400)
    frame = pl.DataFrame({"t": [f"w{level}" for level in levels], "w": levels + 1.0})
    heights = frame.cluster.hierarchical(columns="t", row_weights="w").dendrogram["height"]
    total = frame["w"].sum()
    assert (heights**2).sum() / 2 == pytest.approx(total - (frame["w"] ** 2).sum() / total)
    assert heights[0] == pytest.approx(np.sqrt(2 * 2 * 1 * 2 / 3))


@pytest.mark.parametrize("far", [1e9, 1e25, 1e100])
def test_clumps_far_apart_keep_their_own_detail(either_search, far):
    values = blobs(900, 3, 2)[0].to_numpy()
    values[::2] = (values[::2] * 1e-6 + 1) * far
    expected = hierarchy.linkage(values, "ward")
    assert_allclose(
        pl.DataFrame(values).cluster.hierarchical(scale=None).to_scipy(), expected, rtol=1e-6
    )


def test_every_k_up_to_the_distinct_rows_gives_exactly_k_nested_clusters():
    frame = pl.DataFrame(np.random.default_rng(0).integers(2, 8, (300, 2)))
    tree, coarser = frame.cluster.hierarchical(), np.zeros(300)
    for k in range(1, 37):
        labels = tree.cut(k).labels["cluster"]
        assert len(set(zip(labels, coarser, strict=True))) == labels.n_unique() == k
        coarser = labels
    assert same_partition(labels, frame.rows())
    with pytest.raises(ClusterValueError, match="only 36 distinct rows"):
        tree.cut(37)


def test_cuts_and_leaves_are_scipys():
    frame = blobs(500, 2, 4)[0].with_row_index("key")
    tree = frame.cluster.hierarchical(id="key")
    matrix = tree.to_scipy()
    assert hierarchy.is_valid_linkage(matrix)
    assert tree.leaves.columns == ["node", "key"]
    assert_array_equal(tree.leaves["node"], hierarchy.leaves_list(matrix))
    assert_array_equal(tree.leaves["key"], tree.leaves["node"])
    for height in (0, matrix[-5, 2], 3.0, 1e9):
        expected = hierarchy.fcluster(matrix, height, "distance")
        assert same_partition(tree.cut(height=height).labels["cluster"], expected)
    assert frame.cluster.hierarchical(height=3.0, id="key").labels.equals(
        tree.cut(height=3.0).labels
    )


def test_a_tree_as_deep_as_its_rows():
    tree = pl.DataFrame({"x": [5.0] * 50_000 + [6.0]}).cluster.hierarchical(2)
    assert tree.leaves["node"].n_unique() == 50_001
    assert tree.centers["cluster_size"].to_list() == [50_000, 1]


def test_leaves_name_their_rows_when_some_are_skipped():
    tree = pl.DataFrame({"x": [None, 1.0, None, 2.0, 9.0]}).cluster.hierarchical()
    assert tree.leaves.sort("node").rows() == [(0, 1), (1, 3), (2, 4)]


def test_a_weightless_row_joins_the_cluster_of_its_nearest_row():
    frame = mixed(900, levels=150).with_columns(w=np.arange(900) % 3 > 0)
    labels = frame.cluster.hierarchical(40, row_weights="w").labels["cluster"].to_numpy()
    values, fitted = frame.cluster.encode(row_weights="w").to_numpy(), frame["w"].to_numpy()
    nearest = oracles.squared_distances(values[~fitted], values[fitted]).argmin(axis=1)
    assert_array_equal(labels[~fitted], labels[fitted][nearest])


def test_a_cut_is_a_clustering_and_still_a_tree():
    cut = blobs(50, 2, 2)[0].cluster.hierarchical(2)
    assert isinstance(cut, polars_cluster.Clustering)
    assert cut.cut(3).summary["k"].item() == 3
    top = cut.dendrogram["height"][-1]
    assert cut.summary["objective"].item() == pytest.approx(2 * 50 - top**2 / 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda frame: frame.cluster.hierarchical(2, height=1.0), "both `k` and `height`"),
        (lambda frame: frame.cluster.hierarchical(height=-1), "`height` is -1"),
        (lambda frame: frame.cluster.hierarchical(linkage="wart"), "did you mean 'ward'"),
        (lambda frame: frame.cluster.hierarchical().cut(), "needs `k` or `height`"),
        (lambda frame: frame.cluster.hierarchical(id="node"), "'node' clashes"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ClusterValueError, match=message):
        call(pl.DataFrame({"x": [1.0, 2.0, 5.0], "node": [4, 5, 6]}))
