from datetime import date
from typing import get_args

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import polars_cluster
from polars_cluster import ClusterError, ClusterWarning
from polars_cluster.distances.metrics import MetricName
from polars_cluster.encoding.options import ScaleName
from polars_cluster.methods import trees
from tests.tables import blobs, in_chunks, mixed, suited_to

METHODS = [polars_cluster.kmeans, polars_cluster.hierarchical, polars_cluster.divisive]


def with_groups(frame, shares=(0.6, 0.3, 0.1)):
    keys = np.random.default_rng(0).choice(len(shares), frame.height, p=shares)
    return frame.with_columns(g=pl.Series(["p", None, "a"]).gather(keys))


def assert_as_alone(
    method, frame, k, members=("labels", "centers", "summary", "features"), **options
):
    result = method(frame, k, group_by="g", **options)
    assert_frame_equal(result.model.predict(frame), result.frame, check_exact=True)
    for (key,), part in frame.group_by("g"):
        alone = method(part.drop("g"), k, **options)
        for member in members:
            ours, theirs = getattr(result, member), getattr(alone, member)
            ours, theirs = (ours(), theirs()) if callable(ours) else (ours, theirs)
            ours = ours.filter(pl.col("g").eq_missing(key)).drop("g")
            ours = ours.filter(pl.col("column") != "g") if member == "features" else ours
            assert_frame_equal(ours, theirs, rel_tol=1e-7, abs_tol=1e-7)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("options", [{}, {"nulls": "exclude"}, {"row_weights": "w"}], ids=str)
def test_each_group_is_fitted_as_if_alone(method, options):
    frame = with_groups(mixed(1500)).with_columns(w=np.random.default_rng(0).integers(4, size=1500))
    # The groups differ in their units and in their levels.
    frame = frame.with_columns(
        x000=pl.when(g="p").then(pl.col("x000") * 1e6 + 1e9).otherwise("x000"),
        word=pl.when(g="a").then("a " + pl.col("word")).otherwise("word"),
    )
    members = ["labels", "centers", "summary", "features", "distances"]
    members += [] if method is polars_cluster.kmeans else ["dendrogram", "merges"]
    assert_as_alone(method, frame, 4, members, **options)


@pytest.mark.parametrize("scale", [*get_args(ScaleName), None, 2.5])
def test_each_group_has_its_own_scales(scale):
    rng = np.random.default_rng(1)
    frame = pl.DataFrame(
        {
            "tail": rng.lognormal(0, 2, 1200),
            "rare": 1 + (rng.random(1200) < 0.04) * rng.geometric(0.1, 1200),
            "typo": np.where(np.arange(1200) % 400 == 0, 1e9, rng.normal(100, 1, 1200)),
            "vector": rng.lognormal(size=(1200, 3)),
        }
    )
    frame = with_groups(frame)
    assert_as_alone(polars_cluster.kmeans, frame, 3, scale=scale)
    encoded = frame.cluster.encode(group_by="g", scale=scale).filter(g="a").drop("g")
    assert_frame_equal(encoded, frame.filter(g="a").drop("g").cluster.encode(scale=scale))


@pytest.mark.parametrize(
    ("k", "options"),
    [(3, {}), (20, {}), (3, {"init": "maxmin"}), (3, {"init": blobs(3, 3, 3)[0], "max_iter": 2})],
)
def test_long_and_short_groups_together(k, options):
    assert_as_alone(polars_cluster.kmeans, with_groups(blobs(12_000, 3, 5)[0]), k, **options)


@pytest.mark.parametrize("summarize", [None, 70])
@pytest.mark.parametrize("metric", [name for name in get_args(MetricName) if name != "precomputed"])
def test_every_metric_is_fitted_per_group(metric, summarize, tmp_path):
    frame, options = suited_to(metric, 400)
    frame, options = with_groups(frame), options | {"linkage": "average", "summarize": summarize}
    assert_as_alone(polars_cluster.hierarchical, frame, 3, ["labels", "dendrogram"], **options)
    result = frame.cluster.hierarchical(3, group_by="g", **options)
    result.model.save(tmp_path / "m")
    scored = polars_cluster.load(tmp_path / "m").predict(frame.filter(g="a"))
    assert_frame_equal(scored, result.frame.filter(g="a"), check_exact=True)


@pytest.mark.parametrize("linkage", ["ward", "single", "complete", "centroid", "medoid"])
def test_trees_that_are_merged_together_are_those_merged_alone(linkage, monkeypatch):
    monkeypatch.setattr(trees, "_BATCH_PAIRS", 20_000)
    sizes = [3, 33, 64, 5, 1200, 31, 3, 120, 32, 90, 7]
    keys, rng = np.arange(len(sizes)).repeat(sizes), np.random.default_rng(0)
    shops = (keys * 20 + rng.integers(30, size=len(keys))).astype(str)
    values = {"x": rng.random(len(keys)), "y": rng.integers(4, size=len(keys)), "shop": shops}
    frame = pl.DataFrame({"g": keys.astype(str), **values})
    options = {"linkage": linkage, "columns": list(values), "scale": "zscore"}
    frame = pl.concat([frame, frame.gather_every(9)])
    assert_as_alone(polars_cluster.hierarchical, frame, 3, ["labels", "dendrogram"], **options)


@pytest.mark.parametrize("method", METHODS)
def test_small_groups_get_as_many_clusters_as_they_can_hold(method):
    frame = pl.DataFrame(
        {
            "g": ["big"] * 5 + ["twins"] * 3 + ["one", "blank", "blank", "idle"],
            "x": [1, 2, 3, 10, 20, 7, 7, 9, 4, None, None, 5],
            "w": [1] * 11 + [0],
        }
    )
    result = method(frame, 3, group_by="g", row_weights="w")
    assert result.summary.select("g", "k", "rows", "skipped").rows() == [
        ("big", 3, 5, 0),
        ("one", 1, 1, 0),
        ("twins", 2, 3, 0),
        ("blank", 0, 0, 2),
        ("idle", 0, 0, 1),
    ]
    assert result.labels["cluster"].to_list() == [0, 0, 0, 1, 2, 0, 0, 1, 0, None, None, None]
    assert result.distances().row(5) == ("twins", 0.0, pytest.approx(4.5**0.5), None)
    assert "5 groups, 6 clusters" in repr(result)
    new = pl.DataFrame({"g": ["one", "blank", "new", None, "twins"], "x": [900, 1, 1, 1, 100]})
    scored = result.model.predict(new)
    assert scored["cluster"].to_list() == [0, None, None, None, 1]
    assert scored["cluster_distance"][0] == 0


def test_keys_match_by_value_across_dtypes_and_null_is_a_key():
    keys = {
        "n": [1.0, None, float("nan"), -0.0],
        "t": ["a", "a", "a", None],
        "day": [date(2020, 1, 1)] * 4,
    }
    frame = pl.DataFrame(keys).join(pl.DataFrame({"x": [1, 2, 9]}), how="cross")
    result = frame.cluster.kmeans(2, group_by=["n", "t", "day"])
    assert result.summary.select("n", "t", "rows").rows() == [
        (0, None, 3),
        (1, "a", 3),
        (None, "a", 6),
    ]
    other = frame.fill_nan(None).cast({"n": pl.Int8, "t": pl.Categorical}).reverse()
    assert result.model.group_by == ["n", "t", "day"]
    assert other.select(result.model.expr()).reverse().equals(result.labels.select("cluster"))
    with pytest.raises(ClusterError, match="`group_by` column 'n' is String"):
        result.model.predict(frame.lazy().cast({"n": pl.String}))
    with pytest.raises(ClusterError, match="needs the column 'day'"):
        result.model.predict(frame.lazy().drop("day"))


def test_columns_and_kinds_are_chosen_once():
    frame = pl.DataFrame({"g": list("aaabbb"), "n": [0, 1, 1, 0, 5, 9], "order_id": range(6)})
    with pytest.warns(ClusterWarning, match="order_id") as caught:
        features = frame.cluster.kmeans(2, group_by="g").features
    assert len(caught) == 1
    assert features.filter(column="n")["kind"].to_list() == ["numeric", "numeric"]
    assert features.filter(column="g")["reason"].to_list() == ["in `group_by`"] * 2


def test_many_groups_ignore_threads_chunks_and_row_order(use_threads):
    frame = mixed(20_000).with_columns(g=pl.int_range(20_000) % 700).with_row_index("key")
    use_threads(1)
    expected = frame.cluster.kmeans(3, group_by="g", id="key")
    assert expected.labels.columns == ["g", "key", "cluster", "cluster_distance"]
    use_threads(3)
    again = in_chunks(frame, 999).cluster.kmeans(3, group_by="g", id="key")
    assert_frame_equal(again.labels, expected.labels, check_exact=True)
    shuffled = frame.sample(fraction=1.0, shuffle=True, seed=0).cluster.kmeans(
        3, group_by="g", id="key"
    )
    assert_frame_equal(shuffled.labels.sort("key"), expected.labels)
    assert_frame_equal(shuffled.summary, expected.summary)


def test_the_members_of_a_tree_per_group():
    frame = pl.DataFrame({"g": ["a", None] * 3 + ["z"], "x": [1.0, 10, 2, 30, 9, 31, 5]})
    tree = frame.cluster.hierarchical(linkage="single", scale=None, group_by="g")
    assert tree.to_scipy("a").tolist() == [[0, 1, 1, 2], [2, 3, 7, 3]]
    assert tree.to_scipy(group=(None,))[:, 2].tolist() == [1, 20]
    assert tree.leaves.rows()[3:] == [("z", 0, 6), (None, 0, 1), (None, 1, 3), (None, 2, 5)]
    assert tree.cophenetic(group=None).rows() == [(1, 3, 20.0), (1, 5, 20.0), (3, 5, 1.0)]
    assert_allclose(tree.coefficient["coefficient"], [4 / 7, np.nan, 38 / 60])
    assert tree.cophenetic_correlation().columns == ["g", "cophenetic_correlation"]
    assert tree.cut(height=10).summary["k"].to_list() == [1, 1, 2]
    for group, message in [
        ((), "must name one"),
        (("b",), "no such group"),
        ((["a", 1],), "no such"),
    ]:
        with pytest.raises(ClusterError, match=message):
            tree.to_scipy(*group)
    with pytest.raises(ClusterError, match="no `group_by`"):
        frame.cluster.hierarchical().to_scipy("a")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group_by": "gg"}, "did you mean 'g'"),
        ({"group_by": "g", "columns": ["g", "x"]}, "in `group_by`, so it is no feature"),
        ({"group_by": "kind"}, "'kind' clashes with an output"),
        ({"group_by": "height"}, "'height' clashes with an output"),
        ({"group_by": "g", "name": "g"}, "clashes"),
        ({"group_by": "lists"}, "cannot be a key"),
        ({"group_by": 3}, "neither a name nor a selector"),
        ({"group_by": "g", "metric": "precomputed", "linkage": "single"}, "cannot go with"),
    ],
)
def test_bad_groups(options, message):
    frame = pl.DataFrame(
        {"g": [1, 1], "x": [1.0, 2.0], "kind": "a", "height": 3, "lists": [[1], [2]]}
    )
    with pytest.raises(ClusterError, match=message):
        frame.cluster.hierarchical(1, **options)


@pytest.mark.parametrize(
    "keys", [pl.Series([1, 2]).cast(pl.Time), pl.Series([0.1, 0.2], dtype=pl.Float32)]
)
def test_close_keys_stay_apart(keys):
    frame = pl.DataFrame({"g": keys.gather([0, 0, 1, 1]), "x": [1, 2, 30, 50]})
    cut = frame.cluster.hierarchical(2, group_by="g")
    assert_frame_equal(cut.model.predict(frame), cut.frame)
    assert keys.dtype == pl.Time or len(cut.to_scipy(keys[1])) == 1
