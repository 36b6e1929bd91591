import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

from tests.tables import in_chunks, mixed

THEN = pl.DataFrame(
    {"x": [1.0, 1, 3, 3], "plan": ["a", "a", "b", None], "same": 5, "site": "north"}, strict=False
)


def test_a_case_worked_by_hand():
    now = pl.DataFrame(
        {
            "x": [3.0, 5.0, None, float("inf"), None],
            "plan": ["b", "b", "c", "b", None],
            "same": [5, 6, 5, 5, None],
            "site": ["north", "south", "north", "north", None],
        }
    )
    drift = THEN.cluster.kmeans(2).model.drift(now)
    assert drift.columns.rows() == [
        ("x", 0.0, 0.4, 0.2, 2.0),
        ("plan", 0.25, 0.2, 0.2, pytest.approx(0.55)),
        ("same", 0.0, 0.2, 0.0, float("inf")),
        ("site", 0.0, 0.2, 0.2, pytest.approx(0.4)),
    ]
    assert drift.clusters.rows() == [(0, 0.5, 0.0, 0), (1, 0.5, 0.6, 3), (None, 0.0, 0.4, 2)]
    assert "unseen_rate" in repr(drift)


@pytest.mark.parametrize(
    "options", [{}, {"nulls": "exclude"}, {"scale": "rank"}, {"group_by": "flag"}]
)
def test_the_training_rows_have_not_drifted(options):
    frame = mixed(900)
    drift = frame.cluster.kmeans(4, **options).model.drift(frame)
    assert (drift.columns["shift"] == 0).all()
    assert drift.columns["null_rate_now"].equals(drift.columns["null_rate_then"])
    assert drift.clusters["share_now"].equals(drift.clusters["share_then"])
    assert drift.clusters["rows_now"].sum() == 900


def test_tags_and_embeddings():
    then = pl.DataFrame({"tags": [["a", "b"], ["a"]], "v": [[0.0, 0.0], [6.0, 8.0]]})
    now = pl.DataFrame({"tags": [["a", "y", "z"], []], "v": [[3.0, 14.0], [3.0, 14.0]]})
    columns = then.cluster.kmeans(2).model.drift(now).columns
    assert columns["unseen_rate"].to_list() == [0.5, 0.0]
    # The shares of a, b and unseen go from 1, 0.5 and 0 to 0.5, 0 and 1.
    assert_allclose(columns["shift"], [2 / 3, 10 / 5])


def test_a_plan_is_read_in_batches_to_the_same_figures():
    model, now = mixed(500).cluster.kmeans(3).model, mixed(250_000, seed=1)
    eager, lazy = model.drift(now), model.drift(in_chunks(now, 60_000).lazy())
    assert_frame_equal(lazy.columns, eager.columns)
    assert_frame_equal(lazy.clusters, eager.clusters)
    before = mixed(500)["x000"]
    assert eager.columns["shift"][0] == pytest.approx(
        (now["x000"].mean() - before.mean()) / np.std(before.to_numpy())
    )


def test_no_rows_give_no_rates():
    model = THEN.cluster.kmeans(2).model
    for empty in (THEN.clear(), THEN.clear().lazy()):
        drift = model.drift(empty)
        assert drift.columns["shift"].null_count() == drift.columns["unseen_rate"].null_count() == 4
        assert drift.clusters.rows() == [(0, 0.5, None, 0), (1, 0.5, None, 0)]


def test_groups_drift_apart_and_new_ones_show():
    then = pl.DataFrame({"g": list("aabb"), "x": [1, 3, 10, 30]})
    now = pl.DataFrame({"g": ["a", "c", "c", None], "x": [4, 1, 1, 1]})
    drift = then.cluster.kmeans(1, group_by="g").model.drift(now)
    assert drift.columns.select("g", "shift").rows() == [("a", 2.0), ("b", None)]
    assert drift.clusters.rows() == [
        ("a", 0, 1.0, 1.0, 1),
        ("b", 0, 1.0, None, 0),
        ("c", None, None, 1.0, 2),
        (None, None, None, 1.0, 1),
    ]


def test_a_constant_column_that_moves_both_ways_and_nulls_that_predict_refuses():
    model = THEN.drop_nulls().cluster.kmeans(2, nulls="error").model
    drift = model.drift(THEN.with_columns(same=pl.Series([4, 500, 600, 700])))
    assert drift.columns.select("null_rate_now", "shift").rows()[1:3] == [
        (0.25, pytest.approx(0.25)),
        (0.0, float("inf")),
    ]
