"""Lazy frames and Arrow streams, in place of a DataFrame."""

import duckdb
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_cluster
from polars_cluster import ClusterTypeError
from tests.tables import mixed

FRAME = mixed(120)
CALLS = {
    "kmeans": lambda table: polars_cluster.kmeans(table, 3).frame,
    "hierarchical": lambda table: polars_cluster.hierarchical(table).cut(3).labels,
    "divisive": lambda table: polars_cluster.divisive(table, 3).labels,
    "encode": polars_cluster.encode,
    "distances": polars_cluster.distances,
    "similarities": polars_cluster.similarities,
    "neighbors": lambda table: polars_cluster.neighbors(table, 2),
    "predict": lambda table: FRAME.cluster.kmeans(3).model.predict(table),
}
STREAMS = {
    "pyarrow": FRAME.to_arrow,
    "batches": lambda: FRAME.to_arrow().to_reader(7),
    "pandas": lambda: FRAME.to_pandas(use_pyarrow_extension_array=True),
    "duckdb": lambda: duckdb.connect().from_arrow(FRAME.to_arrow()),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_lazy_in_gives_lazy_out(call):
    plan = call(FRAME.lazy())
    assert isinstance(plan, pl.LazyFrame)
    assert_frame_equal(plan.collect(), call(FRAME), check_exact=True)


@pytest.mark.parametrize("stream", STREAMS.values(), ids=STREAMS)
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_arrow_streams_give_what_the_frame_gives(call, stream):
    assert_frame_equal(call(stream()), call(FRAME), check_exact=True)


def test_other_tables_may_be_lazy_or_streams_too():
    start, expected = FRAME.head(3), FRAME.cluster.kmeans(3, init=FRAME.head(3)).labels
    assert_frame_equal(FRAME.cluster.kmeans(3, init=start.lazy()).labels, expected)
    assert_frame_equal(FRAME.cluster.distances(start.to_arrow()), FRAME.cluster.distances(start))
    assert_frame_equal(FRAME.lazy().cluster.variables().labels, FRAME.cluster.variables().labels)


def test_labels_stay_on_their_rows_when_a_plan_changes_its_order():
    runs = []

    def shuffled(frame):
        runs.append(frame.height)
        return frame.sample(fraction=1.0, shuffle=True, seed=len(runs))

    sales = pl.LazyFrame({"key": list(range(300)) * 2}).with_columns(
        spend=pl.col("key") // 200 * 50.0
    )
    plan = (
        sales.group_by("key")
        .sum()
        .join(sales.unique("key").select("key"), on="key")
        .map_batches(shuffled)
    )
    result = plan.cluster.kmeans(2, id="key")
    routes = [
        result.frame,
        result.labels,
        result.model.predict(plan),
        plan.with_columns(pl.col("spend").cluster.kmeans(2)),
    ]
    assert len(runs) == 1
    for route in routes * 2:
        assert route.collect().select((pl.col("key") // 200 == pl.col("cluster")).all()).item()


def test_a_pandas_index_is_no_feature():
    table = pd.DataFrame({"x": [1.0, 2.0, 3.0, 9.0], "t": list("aaab")}, index=[70, 5, 9, 8])
    result = polars_cluster.kmeans(table, 2)
    assert result.frame.columns == ["x", "t", "cluster", "cluster_distance"]


def test_what_cannot_be_read_is_named():
    with pytest.raises(
        ClusterTypeError, match=r"(?s)DataFrame, and polars cannot read it.*one type"
    ):
        polars_cluster.kmeans(pd.DataFrame({"x": [1, "a"]}), 1)
