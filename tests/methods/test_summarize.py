import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.cluster import hierarchy
from sklearn.metrics import adjusted_rand_score

from polars_cluster import ClusterValueError
from tests import oracles
from tests.tables import blobs, mixed, same_partition, suited_to


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"linkage": "average", "metric": "manhattan"},
        {"linkage": "flexible", "metric": "gower"},
        {"linkage": "complete", "metric": "cosine"},
        {"linkage": "single", "metric": "mahalanobis"},
    ],
)
def test_the_clusters_are_found_and_every_row_is_labelled(options):
    frame, truth = blobs(40_000, 4, 4, separation=25)
    cut = frame.cluster.hierarchical(4, summarize=150, **options)
    assert adjusted_rand_score(truth, cut.labels["cluster"]) > 0.99
    assert cut.summary.select("rows", "exact").row(0) == (40_000, False)
    assert "approximate" in repr(cut)
    assert cut.leaves.columns == ["node", "size"]
    assert (cut.leaves.height, cut.leaves["size"].sum()) == (150, 40_000)
    assert cut.dendrogram["size"][-1] == 40_000
    assert hierarchy.is_valid_linkage(cut.to_scipy())
    assert cut.cophenetic().columns == ["node", "node_right", "distance"]
    assert 0.5 < cut.cophenetic_correlation() < 1


def test_the_tree_is_wards_on_the_weighted_means_of_the_leaves():
    frame = mixed(3000)
    tree, rows = frame.cluster.hierarchical(summarize=60), frame.cluster.encode().to_numpy()
    labels = tree.cut(60).labels["cluster"].to_numpy()
    means, sizes = (
        np.array([rows[labels == c].mean(axis=0) for c in range(60)]),
        np.bincount(labels),
    )
    # The numbers of the leaves are not those of the clusters, so compare by what each merge adds.
    costs = oracles.squared_distances(means, means) / np.add.outer(1 / sizes, 1 / sizes)
    assert tree.dendrogram["height"][0] ** 2 / 2 == pytest.approx(costs[costs > 0].min())
    total = ((rows - rows.mean(axis=0)) ** 2).sum()
    for k in (2, 7, 59):
        explained = tree.merges.filter(clusters=k)["r_squared"].item()
        assert explained == pytest.approx(1 - tree.cut(k).summary["objective"].item() / total)


@pytest.mark.parametrize("linkage", ["ward", "average", "flexible"])
def test_with_few_distinct_rows_the_summary_is_exact(linkage):
    frame = blobs(40, 2, 3)[0].sample(5000, with_replacement=True, seed=0)
    whole, short = (frame.cluster.hierarchical(5, linkage=linkage, summarize=m) for m in (None, 40))
    assert short.summary["exact"].item()
    assert short.labels.equals(whole.labels)
    assert_allclose(short.dendrogram["height"], whole.dendrogram["height"][-39:])


def test_a_table_that_one_row_nearly_fills():
    frame = pl.DataFrame({"x": np.append(np.zeros(200_000), np.arange(1.0, 301))})
    assert frame.cluster.hierarchical(summarize=200, scale=None).leaves.height == 200


@pytest.mark.parametrize("metric", ["jaccard", "precomputed", "haversine"])
def test_equal_rows_share_a_leaf_under_any_metric(metric):
    frame, options = suited_to(metric, 400)
    labels = frame.cluster.divisive(30, summarize=30, **options).labels["cluster"]
    assert labels.n_unique() == 30
    assert labels[9::10].unique().to_list() == [labels[0]]


@pytest.mark.parametrize("seed", range(8))
def test_under_gower_a_row_with_a_null_does_not_swallow_its_group(seed):
    values = pl.Series(np.random.default_rng(0).normal(size=1000)).scatter(range(300), None)
    frame = pl.DataFrame({"plan": ["a", "b"] * 500, "x": values})
    tree = frame.cluster.hierarchical(linkage="average", metric="gower", summarize=100, seed=seed)
    assert tree.leaves.height == 100
    assert tree.leaves["size"].max() < 200


def test_the_seed_picks_the_centres():
    frame = blobs(2000, 2, 1)[0]
    first, again, other = (frame.cluster.hierarchical(20, summarize=20, seed=s) for s in (0, 0, 1))
    assert first.labels.equals(again.labels)
    assert not same_partition(first.labels["cluster"], other.labels["cluster"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda frame: frame.cluster.hierarchical(summarize=1), "at least 2"),
        (lambda frame: frame.cluster.divisive(9, summarize=5), "leaves only 5 centres"),
        (lambda frame: frame.cluster.hierarchical(summarize=5).cut(9), "has only 5 centres"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ClusterValueError, match=message):
        call(blobs(100, 2, 2)[0])
