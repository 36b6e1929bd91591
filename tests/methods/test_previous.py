import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import polars_cluster
from polars_cluster import ClusterError
from tests.tables import blobs, mixed

THEN = pl.DataFrame({"x": [0, 0, 0, 2, 10, 10, 20]})
NOW = pl.DataFrame({"x": [1, 11, 11, 21, 21, 24]})


@pytest.mark.parametrize(
    "method", [polars_cluster.kmeans, polars_cluster.hierarchical, polars_cluster.divisive]
)
def test_numbers_and_scales_are_kept_although_the_sizes_turn_round(method):
    first = method(THEN, 3)
    second = method(NOW, 3, previous=first.model)
    assert method(NOW, 3).labels["cluster"].to_list() == [2, 1, 1, 0, 0, 0]
    assert second.centers.rows() == [(0, 1, 1.0), (1, 2, 11.0), (2, 3, 22.0)]
    assert second.labels["cluster_distance"][-1] == pytest.approx(2 / THEN["x"].std(ddof=0))
    assert_frame_equal(second.model.predict(NOW), second.frame)
    assert second.model.drift(NOW).columns["shift"].item() == 0
    assert method(THEN, 3, previous=second.model).labels["cluster"].equals(first.labels["cluster"])


def test_a_refit_is_lloyds_algorithm_from_the_old_centres():
    then, now = blobs(500, 3, 4)[0], blobs(700, 3, 4, seed=1)[0]
    first = then.cluster.kmeans(4, scale="zscore", tol=0)
    mean, deviation = then.to_numpy().mean(axis=0), then.to_numpy().std(axis=0)
    points, centres = (
        (each - mean) / deviation for each in (now.to_numpy(), first.centers[:, 2:].to_numpy())
    )
    for _ in range(100):
        labels = np.linalg.norm(points[:, None] - centres, axis=2).argmin(axis=1)
        centres = np.array([points[labels == each].mean(axis=0) for each in range(4)])
    refit = now.cluster.kmeans(4, previous=first.model, tol=0)
    assert refit.labels["cluster"].to_list() == labels.tolist()


@pytest.mark.parametrize(
    "options", [{}, {"nulls": "exclude", "scale": "rank"}, {"group_by": "flag"}]
)
def test_with_no_step_a_refit_is_the_prediction_even_from_a_file(options, tmp_path):
    mixed(900).cluster.kmeans(3, **options).model.save(tmp_path / "m")
    model = polars_cluster.load(tmp_path / "m")
    now = mixed(700).with_columns(pl.col("word").replace("level 0", "brand new"))
    for repeated in ({}, options):
        refit = now.cluster.kmeans(3, previous=model, max_iter=0, **repeated)
        assert_frame_equal(refit.frame, model.predict(now))


def test_new_levels_join_the_encoding_and_new_columns_do_not():
    first = pl.DataFrame({"x": [1, 2, 9], "plan": list("bbd")}).cluster.kmeans(2)
    now = pl.DataFrame({"x": [1, 1, 9], "plan": list("acd"), "extra": [5, 900, 5]})
    second = now.cluster.kmeans(2, previous=first.model)
    assert_allclose(second.labels["cluster_distance"], [0.5**0.5, 0.5**0.5, 0])
    assert second.model.columns == ["x", "plan"]
    assert second.model.drift(now).columns["unseen_rate"].to_list() == [0, 0]


def test_a_segment_that_has_gone_leaves_its_number_to_another():
    now = pl.DataFrame({"x": [0, 0, 20, 21, 40]})
    second = now.cluster.kmeans(3, previous=THEN.cluster.kmeans(3).model)
    assert second.labels["cluster"].to_list() == [0, 0, 2, 2, 1]


def test_groups_continue_or_start_afresh():
    then = pl.concat(
        [THEN.with_columns(g=pl.lit(key)) for key in ("old", "gone")]
        + [pl.DataFrame({"x": [5], "g": "tiny"})]
    )
    now = pl.concat([NOW.with_columns(g=pl.lit(key)) for key in ("new", "old", "tiny")])
    second = now.cluster.kmeans(
        3, previous=then.cluster.kmeans(3, group_by="g", scale="rank").model
    )
    labels = dict(second.labels.group_by("g").agg("cluster").rows())
    assert labels["old"][0] == 0
    assert (
        labels["new"]
        == labels["tiny"]
        == NOW.cluster.kmeans(3, scale="rank").labels["cluster"].to_list()
    )
    assert_frame_equal(second.model.predict(now), second.frame)


def test_one_model_can_start_every_group():
    now = pl.concat([NOW.with_columns(g=1), THEN.with_columns(g=2)])
    second = now.cluster.kmeans(3, group_by="g", previous=THEN.cluster.hierarchical(3).model)
    assert second.labels["cluster"].to_list() == [0, 1, 1, 2, 2, 2, 0, 0, 0, 0, 1, 1, 2]


def test_any_cut_of_a_tree_follows_the_old_numbers():
    tree = NOW.cluster.hierarchical(previous=THEN.cluster.kmeans(3).model)
    assert tree.cut(4).labels["cluster"].to_list() == [0, 1, 1, 2, 2, 3]
    assert tree.cut(2).labels["cluster"].to_list() == [1, 1, 1, 0, 0, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 2}, "`k` is 2, but the `previous` model has 3"),
        ({"init": "random"}, "both `init` and `previous`"),
        ({"previous": "a.model"}, "not a Model"),
        ({"previous": THEN.cluster.kmeans(3)}, "(?s)not a Model.*result's `model`"),
        ({"previous": THEN.rename({"x": "z"}).cluster.kmeans(3).model}, "needs the column 'z'"),
        ({"previous": THEN.cluster.divisive(3, metric="gower").model}, "`metric` is 'euclidean'"),
        (
            {
                "previous": THEN.with_columns(y=1).cluster.kmeans(3, group_by="y").model,
                "group_by": "t",
            },
            "`group_by` is",
        ),
        ({"columns": ["x", "y"]}, r"`columns` is \['x', 'y'\], but .* has \['x'\]"),
        ({"scale": "minmax"}, "`scale` for column 'x' is 'minmax', but .* has 'auto'"),
        ({"kinds": {"x": "nominal"}}, "`kinds` for column 'x'"),
        ({"kinds": {"x": [1, 11, 21, 24]}}, "`kinds` for column 'x'"),
        ({"column_weights": {"x": 2}}, "`column_weights` for column 'x'"),
        ({"column_weights": {"y": 2}}, "`column_weights` names 'y'"),
        ({"id": "x"}, "'x' is the `id`, but it is a feature"),
    ],
)
def test_contradictions_are_refused(options, message):
    arguments = {"k": 3, "previous": THEN.cluster.kmeans(3).model} | options
    with pytest.raises(ClusterError, match=message):
        NOW.with_columns(y=1, t=2).cluster.kmeans(**arguments)


@pytest.mark.parametrize("method", [polars_cluster.kmeans, polars_cluster.hierarchical])
def test_a_group_that_shrinks_keeps_its_numbers(method, tmp_path):
    full = pl.DataFrame({"g": "a", "x": [1, 2, 10, 11, 20, 21]})
    few = pl.DataFrame({"g": "a", "x": [10, 21]})
    second = method(few, 3, previous=method(full, 3, group_by="g").model)
    assert second.centers.rows() == [("a", 1, 1, 10.0), ("a", 2, 1, 21.0)]
    assert second.summary["k"].item() == 2
    assert second.features["importance"].sum() == 1
    second.model.save(tmp_path / "m")
    model = polars_cluster.load(tmp_path / "m")
    assert_frame_equal(model.distances(few).drop("x"), second.distances())
    assert model.drift(few).clusters.filter(pl.col("rows_now") > 0)["cluster"].to_list() == [1, 2]
    if method is polars_cluster.kmeans:
        assert method(full, 3, previous=model).labels["cluster"].to_list() == [0, 0, 1, 1, 2, 2]


def test_name_nulls_and_weights_stay_unless_given():
    frame = pl.DataFrame({"x": [1, 2, 5, 6, 90, None], "y": 1, "w": [1, 1, 1, 1, 0, 1]})
    first = frame.cluster.kmeans(2, name="tier", nulls="exclude", row_weights="w")
    assert_frame_equal(first.frame.cluster.kmeans(2, previous=first.model).frame, first.frame)
    other = frame.drop("w").cluster.kmeans(2, previous=first.model, name="cluster", nulls="impute")
    assert other.centers["cluster_size"].sort().to_list() == [1, 5]


def test_free_text_does_not_join_the_model():
    model = pl.DataFrame({"x": [1, 2, 9], "t": list("aab")}).cluster.kmeans(2).model
    swapped = pl.select(x=pl.int_range(50), t=pl.format("person {}", pl.int_range(50)))
    assert b"person" not in pickle.dumps(swapped.cluster.kmeans(2, previous=model).model)


def test_a_group_that_a_height_left_few_clusters_keeps_its_scales():
    then = pl.DataFrame({"g": list("aaaabbbb"), "x": [0.0, 0.1, 10, 10.1, 0, 10, 20, 30]})
    first = then.cluster.hierarchical(height=0.5, group_by="g")
    assert first.summary["k"].to_list() == [2, 4]
    second = then.with_columns(pl.col("x") * 2).cluster.hierarchical(previous=first.model)
    assert_allclose(second.dendrogram["height"], 2 * first.dendrogram["height"])
