import pickle
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.tables import mixed


def test_labels_and_distances_carry_the_ids():
    frame = mixed(200).with_columns(shop=pl.lit("a"), key=pl.int_range(200))
    result = frame.cluster.kmeans(3, id=["shop", "key"], name="segment")
    assert result.labels.schema == pl.Schema(
        {"shop": pl.String, "key": pl.Int64, "segment": pl.Int32, "segment_distance": pl.Float64}
    )
    distances = result.distances()
    assert distances.columns == ["shop", "key", *(f"segment_distance_{n}" for n in range(3))]
    assert_array_equal(distances[:, 2:].to_numpy().argmin(axis=1), result.labels["segment"])
    assert_array_equal(distances[:, 2:].to_numpy().min(axis=1), result.labels["segment_distance"])


def test_centers_are_in_each_columns_own_terms():
    def at(hour):
        return datetime(2024, 3, 1, hour, tzinfo=ZoneInfo("Asia/Tokyo"))

    frame = pl.DataFrame(
        {
            "number": [1, None, 4],
            "day": [date(2024, 1, 1), date(2024, 1, 5), None],
            "instant": pl.Series([at(1), at(2), at(6)]).dt.cast_time_unit("ns"),
            "wait": [timedelta(seconds=1), timedelta(seconds=2), None],
            "clock": [time(8), time(9), time(13)],
            "size": pl.Series(["S", "L", "L"], dtype=pl.Enum(["S", "L"])),
            "tie": ["b", None, "a"],
            "flag": [1, 1, 0],
            "tags": [["a", "b"], ["b"], []],
            "vector": [[1.0, 0.0], [2.0, 3.0], None],
            "place": [{"x": 1.0}, {"x": 2.0}, {"x": 6.0}],
        }
    )
    result = frame.cluster.kmeans(1, columns=frame.columns, kinds={"size": "ordinal"})
    assert result.centers.row(0, named=True) == {
        "cluster": 0,
        "cluster_size": 3,
        "number": 2.5,
        "day": date(2024, 1, 3),
        "instant": at(3),
        "wait": timedelta(seconds=1.5),
        "clock": time(10),
        "size": "L",
        "tie": "a",
        "flag": 1,
        "tags": ["b"],
        "vector": [1.5, 1.5],
        "place.x": pytest.approx(3),
    }
    assert result.centers["size"].dtype == frame["size"].dtype
    assert frame.cluster.kmeans(1, columns=frame.columns, init=result.centers).labels.height == 3


@pytest.mark.parametrize("k", [4, 150])
def test_centers_agree_with_polars(k):
    result = mixed(600, levels=40).cluster.hierarchical(k)
    expected = (
        result.frame.group_by("cluster")
        .agg(pl.col("spend").mean(), pl.col("word").mode().sort(nulls_last=True).first())
        .sort("cluster")
    )
    assert_allclose(result.centers["spend"], expected["spend"])
    assert result.centers["word"].equals(expected["word"])


def test_features_report_the_treatment_and_the_share_of_between_squares():
    frame = mixed(800).with_columns(key=pl.int_range(800), same=2.5)
    options = {"id": "key", "column_weights": {"word": 2}}
    result = frame.cluster.kmeans(4, **options)
    features = {row[0]: row[1:-1] for row in result.features.rows()}
    assert features["key"] == (False, "the `id`", None, None, None, 0)
    assert features["word"] == (True, None, "nominal", None, 2, frame["word"].null_count())
    assert features["spend"] == (
        True,
        None,
        "numeric",
        "asinh, zscore",
        1,
        frame["spend"].null_count(),
    )
    assert features["same"][:2] == (True, "constant, so it adds no distance")

    encoded, labels = (
        frame.cluster.encode(**options).drop("key"),
        result.labels["cluster"].to_numpy(),
    )
    values = encoded.to_numpy() - encoded.to_numpy().mean(axis=0)
    between = sum((labels == c).sum() * values[labels == c].mean(axis=0) ** 2 for c in range(4))
    for name, importance in result.features.filter("used").select("column", "importance").rows():
        own = np.array([column.startswith(name) for column in encoded.columns])
        assert importance == pytest.approx(between[own].sum() / between.sum())


def test_one_cluster_has_no_importance():
    assert mixed(50).cluster.kmeans(1).features["importance"].is_null().all()


def test_summary_and_repr():
    frame = pl.DataFrame({"x": [1.0, 2.0, 9.0, None]})
    result = frame.cluster.kmeans(2, scale=None)
    assert result.summary.drop("iterations").row(0) == (
        "kmeans",
        2,
        3,
        0.5,
        True,
        True,
        1,
        1,
        None,
        "euclidean",
    )
    assert (
        repr(result)
        == "Clustering: kmeans, 2 clusters, 3 rows, 1 feature, 1 row skipped\n  sizes: 2, 1"
    )
    tree = frame.head(3).cluster.hierarchical(scale=None)
    assert repr(tree) == "Hierarchy: hierarchical ward, 3 rows, 1 feature\n  top heights: 8.66, 1"
    assert tree.summary["k"].item() is None


def test_results_pickle():
    result = mixed(100).cluster.hierarchical(3)
    assert pickle.loads(pickle.dumps(result)).cut(4).frame.equals(result.cut(4).frame)


def test_centers_at_the_end_of_a_dtypes_range():
    frame = pl.DataFrame({"wait": pl.Series([1, 2, 2**63 - 1]).cast(pl.Duration("ns"))})
    assert frame.cluster.kmeans(2).centers["wait"].to_physical()[1] == pytest.approx(
        2**63, rel=1e-15
    )
