import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import get_args

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal, assert_series_equal

import polars_cluster
from polars_cluster import ClusterError, ClusterTypeError, ClusterValueError
from polars_cluster.distances.metrics import MetricName
from polars_cluster.results import scorer
from tests.tables import blobs, in_chunks, matrix_of, mixed, suited_to

METRICS = [name for name in get_args(MetricName) if name != "precomputed"]
PLAIN = pl.DataFrame({"x": [1.0, 2.0, 3.0, 20.0, 21.0], "plan": list("aaabb")})


@pytest.fixture(scope="module")
def model():
    return PLAIN.cluster.kmeans(2).model


def labels_by_every_route(model, frame):
    labels = model.predict(frame)["cluster"]
    assert_frame_equal(model.predict(frame.lazy()).collect(), model.predict(frame))
    assert_series_equal(frame.select(model.expr()).to_series(), labels)
    return labels.to_list()


def strange(frame):
    """The same kind of table, with values that the fit never saw."""
    return frame.with_columns(
        pl.col("x000") * 3,
        pl.col("word").replace("level 0", "new"),
        pl.col("tags").list.eval(pl.element().replace("a", "z")),
    )


def test_a_case_worked_by_hand(model):
    # Beside x's deviation of sqrt(82.64), the centres are at 2 and 20.5. An unseen plan adds 2.
    scored = model.predict(pl.DataFrame({"x": [4.0, 20.5, None], "plan": ["a", "c", "b"]}))
    assert scored["cluster"].to_list() == [0, 1, 1]
    expected = [2 / 82.64**0.5, 2**0.5, (20.5 - 9.4) / 82.64**0.5]
    assert_allclose(scored["cluster_distance"], expected)


@pytest.mark.parametrize("rows", [5, 30_000])
def test_new_rows_go_to_the_nearest_mean_of_the_encoded_rows(rows):
    training, new = mixed(800).drop("tags"), mixed(rows, seed=1).drop("tags")
    result = training.cluster.kmeans(6, tol=0)
    # Rows of weight 0 are encoded by the scales of the others.
    both = pl.concat([training.with_columns(w=1), new.with_columns(w=0)])
    points = both.cluster.encode(row_weights="w").to_numpy()
    labels = result.labels["cluster"].to_numpy()
    means = np.array([points[:800][labels == each].mean(axis=0) for each in range(6)])
    expected = np.linalg.norm(points[800:, None] - means, axis=2)
    scored = result.model.predict(new)
    assert scored["cluster"].to_list() == expected.argmin(axis=1).tolist()
    assert_allclose(scored["cluster_distance"], expected.min(axis=1))
    assert_allclose(result.model.distances(new).drop(new.columns), expected)


@pytest.mark.parametrize("metric", METRICS)
def test_a_cut_gives_new_rows_the_cluster_of_the_nearest_training_row(metric):
    frame, options = suited_to(metric, 260)
    training, new = frame.head(200), frame.tail(60)
    cut = training.cluster.hierarchical(7, linkage="average", **options)
    weighted = frame.with_columns(w=pl.int_range(260) < 200)
    expected = weighted.cluster.hierarchical(7, linkage="average", row_weights="w", **options)
    scored = cut.model.predict(new)
    assert_allclose(scored["cluster_distance"], expected.labels["cluster_distance"][200:])
    if metric not in ("gower", "mahalanobis", "oblique", "exponential"):
        raw = {} if metric in ("haversine", "hamming", "matching") else {"scale": None}
        cut = training.cluster.hierarchical(7, linkage="average", **options, **raw)
        lengths = matrix_of(new, training, **options, **raw)
        nearest = lengths <= lengths.min(axis=1, keepdims=True) * (1 + 1e-9) + 1e-12
        agree = (
            cut.model.predict(new)["cluster"].to_numpy()[:, None]
            == cut.labels["cluster"].to_numpy()
        )
        assert (nearest & agree).any(axis=1).all()


@pytest.mark.parametrize("summarize", [None, 30, 500])
@pytest.mark.parametrize("metric", METRICS)
def test_a_tree_predicts_its_own_rows_in_any_batch_and_after_saving(metric, summarize, tmp_path):
    frame, options = suited_to(metric, 150)
    cut = frame.cluster.hierarchical(5, linkage="average", summarize=summarize, **options)
    assert_frame_equal(cut.model.predict(frame), cut.frame, check_exact=True)
    new = suited_to(metric, 40, seed=1)[0]
    new = strange(new) if "x000" in new else new
    scored = cut.model.predict(new)
    assert_frame_equal(
        pl.concat(map(cut.model.predict, new.iter_slices(1))), scored, check_exact=True
    )
    cut.model.save(tmp_path / "m")
    assert_frame_equal(polars_cluster.load(tmp_path / "m").predict(new), scored, check_exact=True)


@pytest.mark.parametrize("scale", ["auto", "rank", "robust", None])
def test_a_label_never_depends_on_the_batch(scale, monkeypatch, use_threads):
    model = mixed(2000).cluster.kmeans(7, scale=scale).model
    new = strange(mixed(20_000, seed=1)).with_columns(pl.col("x001").replace({0: 1e300}))
    new[5, "x001"] = 1e300
    scored = model.predict(new)
    assert_frame_equal(model.predict(new.reverse()).reverse(), scored, check_exact=True)
    singly = pl.concat(map(model.predict, new.head(60).iter_slices(1)))
    assert_frame_equal(singly, scored.head(60), check_exact=True)
    monkeypatch.setattr(scorer, "_BLOCK_VALUES", 20_000)
    use_threads(3)
    assert_frame_equal(model.predict(in_chunks(new, 777)), scored, check_exact=True)


def test_columns_may_be_reordered_added_and_of_compatible_dtypes():
    start = datetime(2024, 1, 1)
    frame = pl.DataFrame(
        {
            "n": [1.0, 2.0, 30.0, 31.0],
            "plan": list("abab"),
            "at": [start + timedelta(hours=hours) for hours in (0, 1, 90, 95)],
            "wait": [timedelta(seconds=each) for each in (1, 2, 3, 4)],
            "flag": [True, False, False, True],
            "zip": [10, 20, 10, 30],
            "vector": [[1.0, 2.0], [1.0, 3.0], [5.0, 2.0], [6.0, 0.0]],
        }
    )
    result = frame.cluster.kmeans(2, columns=pl.all(), kinds={"zip": "nominal"})
    for dtypes in (
        {"n": pl.Int32, "plan": pl.Categorical, "at": pl.Datetime("ns"), "flag": pl.UInt8},
        {"n": pl.Decimal(9, 2), "plan": pl.Enum(list("zba")), "wait": pl.Duration("ms")},
        {"zip": pl.Float64, "vector": pl.Array(pl.Float32, 2), "at": pl.Datetime("ms", "UTC")},
    ):
        other = frame.cast(dtypes).select(pl.lit(1).alias("extra"), *reversed(frame.columns))
        other = other.with_columns(
            pl.col(pl.Datetime(time_zone="*")).dt.convert_time_zone("Asia/Tokyo")
        )
        labels_by_every_route(result.model, other)
        assert_frame_equal(result.model.predict(other)[:, -2:], result.labels, check_exact=True)


def test_struct_fields_and_names_that_look_like_patterns():
    frame = pl.DataFrame(
        {"*": [1, 2, 9], "^a$": list("ppq"), "s": [{"*": 1.5}, {"*": 2.0}, {"*": 8.0}]}
    )
    result = frame.cluster.kmeans(2)
    assert result.model.columns == ["*", "^a$", "s.*"]
    assert labels_by_every_route(result.model, frame) == [0, 0, 1]
    alone = frame.cluster.kmeans(2, columns="^a$").model
    assert labels_by_every_route(alone, frame) == [0, 0, 1]
    flat = pl.DataFrame({"*": [9], "^a$": ["q"], "s.*": [8.0]})
    assert labels_by_every_route(result.model, flat) == [1]


def test_an_empty_frame_keeps_its_schema():
    for result in (
        mixed(60).cluster.kmeans(2),
        mixed(60).cluster.hierarchical(2, metric="cosine", linkage="single"),
    ):
        assert labels_by_every_route(result.model, mixed(60).clear()) == []
        assert result.model.predict(mixed(60).clear()).schema == result.frame.schema
        assert result.model.distances(mixed(60).clear()).shape == (0, 9)


@pytest.mark.parametrize(
    ("training", "options", "new"),
    [
        ([1.0, 2, 9], {}, [float("inf"), -float("inf"), None, float("nan"), 9.0]),
        ([1.0, 2, 90], {"scale": "log"}, [0.0, -1.0, 90.0]),
        ([1.0, 2, 9], {"kinds": {"x": "ordinal"}, "scale": "rank"}, [float("inf"), 9.0]),
        (["S", "S", "L"], {"kinds": {"x": ["S", "M", "L"]}}, ["XL", None, "L"]),
        ([[1.0, 1], [1, 2], [9, 9]], {}, [[1.0], [], None, [1.0, float("inf")], [9.0, 9.0]]),
        ([[1.0, 1], [1, 2], [9, 9]], {"nulls": "exclude"}, [[9.0, None], [9.0, 9.0]]),
    ],
)
def test_a_row_that_cannot_be_scored_keeps_its_place(training, options, new):
    model = pl.DataFrame({"x": training}, strict=False).cluster.kmeans(2, **options).model
    frame = pl.DataFrame({"x": new})
    assert labels_by_every_route(model, frame) == [None] * (len(new) - 1) + [1]
    assert model.predict(frame)["cluster_distance"].null_count() == len(new) - 1
    assert labels_by_every_route(model, frame.head(1)) == [None]


def test_values_that_a_metric_is_not_defined_on_get_no_label():
    places = pl.DataFrame({"lat": [10.0, 11, 80], "east": [0.0, 1, 170]})
    options = {"metric": "haversine", "linkage": "single", "columns": ["lat", "east"]}
    new = pl.DataFrame({"lat": [91.0, None, 10, 79], "east": [0.0, 0, 400, -179]})
    model = places.cluster.hierarchical(2, **options).model
    assert labels_by_every_route(model, new) == [None, None, None, 1]
    flags = pl.DataFrame({"v": [[1, 0], [1, 0], [0, 1]]})
    model = flags.cluster.hierarchical(2, metric="jaccard", linkage="single").model
    assert labels_by_every_route(model, pl.DataFrame({"v": [[2, 0], [0, 1]]})) == [None, 1]


def test_the_policy_for_nulls_carries_over(model):
    gappy = pl.DataFrame({"x": [None, 20.0], "plan": ["b", "b"]})
    assert labels_by_every_route(model, gappy) == [1, 1]
    assert labels_by_every_route(PLAIN.cluster.kmeans(2, nulls="exclude").model, gappy) == [None, 1]
    with pytest.raises(ClusterValueError, match="1 in 'x'"):
        PLAIN.cluster.kmeans(2, nulls="error").model.predict(gappy)


def test_a_column_of_nulls_may_have_any_dtype(model):
    blank = pl.DataFrame({"x": pl.Series([None], dtype=pl.String), "plan": ["b"]})
    assert model.predict(blank)["cluster"].to_list() == [1]
    assert labels_by_every_route(model, blank.with_columns(x=None)) == [1]


@pytest.mark.parametrize(
    ("frame", "error", "message"),
    [
        (PLAIN.drop("x"), ClusterValueError, "needs the column 'x'"),
        (PLAIN.rename({"plan": "Plan"}), ClusterValueError, "needs the column 'plan'"),
        (PLAIN.select(y=1), ClusterValueError, "needs the column 'x'"),
        (PLAIN.cast({"x": pl.String}), ClusterTypeError, "'x' is String here.*fitted as number"),
        (PLAIN.with_columns(plan=1), ClusterTypeError, "'plan' is Int32 here.*fitted as text"),
        (PLAIN.with_columns(x=date(2020, 1, 1)), ClusterTypeError, "'x' is Date"),
        (PLAIN.with_columns(x=[Decimal(1)]), ClusterTypeError, "'x' is List"),
    ],
)
def test_a_missing_or_unsuitable_column_is_named_when_the_plan_is_built(
    model, frame, error, message
):
    def never_runs(batch):
        raise AssertionError

    plan = frame.lazy().map_batches(never_runs)
    for use in (model.predict, model.distances, model.drift):
        for each in (frame, frame.clear(), plan):
            with pytest.raises(error, match=message):
                use(each)
    with pytest.raises(error, match=message):
        plan.select(model.expr()).collect_schema()


def test_output_replaces_an_earlier_run_and_nothing_else(model):
    scored = model.predict(PLAIN).select("cluster_distance", "x", "cluster", "plan")
    assert_frame_equal(model.predict(scored), scored)
    assert_frame_equal(model.predict(scored.lazy()).collect(), scored)
    assert model.predict(scored, name="b").columns[-2:] == ["b", "b_distance"]
    wide = model.distances(PLAIN)
    assert_frame_equal(model.distances(wide.lazy()).collect(), wide)
    for frame in (
        PLAIN.with_columns(cluster=pl.lit("mine")),
        PLAIN.lazy().with_columns(cluster_distance=1.0),
    ):
        with pytest.raises(ClusterValueError, match="clashes"):
            model.predict(frame)
    with pytest.raises(ClusterValueError, match="'x' clashes"):
        model.expr(name="x")
    assert PLAIN.with_columns(model.expr()).columns == ["x", "plan", "cluster"]


def test_a_plan_streams_and_scores_each_row_once(tmp_path, monkeypatch):
    frame = blobs(400_000, 2, 3)[0]
    frame.write_parquet(tmp_path / "in.parquet", row_group_size=50_000)
    model, sizes, columns = frame.head(500).cluster.kmeans(3).model, [], scorer.Scorer.columns
    expected = model.predict(frame)
    monkeypatch.setattr(
        scorer.Scorer, "columns", lambda *given: sizes.append(given[1].height) or columns(*given)
    )
    model.predict(pl.scan_parquet(tmp_path / "in.parquet")).sink_parquet(tmp_path / "out.parquet")
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), expected, check_exact=True)
    assert sum(sizes) == frame.height
    assert max(sizes) < frame.height / 2


def test_the_expression_works_in_filters_groups_and_windows(model):
    frame = PLAIN.with_columns(g=pl.Series([0, 1, 0, 1, 0]))
    assert frame.lazy().filter(model.expr() == 1).collect()["x"].to_list() == [20, 21]
    assert frame.select(model.expr().over("g"))["cluster"].to_list() == [0, 0, 0, 1, 1]
    assert frame.group_by(model.expr()).len().sort("cluster").rows() == [(0, 3), (1, 2)]
    assert frame.group_by("g").agg(model.expr()).sort("g")["cluster"].to_list() == [
        [0, 0, 1],
        [0, 1],
    ]


def test_a_model_says_what_it_holds_and_keeps_no_ids():
    frame = mixed(50).with_columns(key=pl.format("secret person {}", pl.int_range(50)))
    centres, tree = frame.cluster.kmeans(3, id="key"), frame.cluster.hierarchical(3, id="key")
    assert repr(centres.model) == "Model: kmeans, 3 clusters, 7 features\n  holds no training rows"
    assert "holds 50 training rows" in repr(tree.model)
    assert "no training rows" in repr(frame.cluster.hierarchical(3, id="key", summarize=9).model)
    assert b"secret" not in pickle.dumps(centres.model) + pickle.dumps(tree.model)
    with pytest.raises(AttributeError):
        tree.model.k = 2


def test_what_has_no_model_or_no_centres_says_why():
    matrix = PLAIN.cluster.distances(form="matrix")
    with pytest.raises(ClusterError, match="precomputed"):
        _ = matrix.cluster.hierarchical(2, metric="precomputed", linkage="single").model
    with pytest.raises(ClusterError, match="no mean"):
        PLAIN.cluster.hierarchical(2, metric="gower", linkage="single").model.distances(
            PLAIN.lazy()
        )


def test_models_and_plans_pickle_for_a_spawned_process():
    frame = mixed(200).with_columns(g=pl.int_range(200) % 2)
    results = frame.cluster.kmeans(3, group_by="g"), frame.cluster.hierarchical(3, summarize=20)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for result in results:
            assert_frame_equal(pool.submit(result.model.predict, frame).result(), result.frame)
        plan = results[0].model.predict(frame.lazy())
        assert_frame_equal(pool.submit(pl.LazyFrame.collect, plan).result(), results[0].frame)
        fitted = pool.submit(polars_cluster.kmeans, frame, 3, group_by="g").result()
    assert_frame_equal(fitted.labels, results[0].labels, check_exact=True)


@pytest.mark.parametrize("k", [1, 8, 9, 16, 17])
@pytest.mark.parametrize("width", [1, 7, 8, 19])
def test_every_way_of_measuring_gives_the_same_bits(width, k):
    frame = blobs(3000, width, 5)[0].with_columns(mixed(3000)["word"])
    result = frame.cluster.kmeans(k)
    assert_frame_equal(result.model.predict(frame), result.frame, check_exact=True)
    assert_frame_equal(result.model.predict(frame[:1]), result.frame[:1], check_exact=True)


@pytest.mark.parametrize(
    ("fitted", "given"),
    [([True, False], [1, 0]), ([1, 0], [True, False]), ([10**16, 0], [1e16, 0.0])],
)
def test_equal_values_of_one_family_are_one_key_and_one_level(fitted, given):
    ours, theirs = (pl.DataFrame({"v": each, "x": 1}) for each in (fitted, given))
    for options in ({"group_by": "v"}, {"kinds": {"v": "nominal"}}, {"kinds": {"v": fitted}}):
        result = ours.cluster.kmeans(2, **options)
        assert_frame_equal(result.model.predict(theirs).drop("v"), result.frame.drop("v"))


def test_a_struct_of_nulls_and_an_enum_key_with_other_values():
    key = pl.Series(["a"] * 3, dtype=pl.Enum(["a", "unrelated"]))
    frame = pl.DataFrame({"g": key, "t": list("ppq"), "s": [{"x": 1}, {"x": 2}, {"x": 9}]})
    model = frame.cluster.kmeans(2, group_by="g").model
    assert labels_by_every_route(model, pl.DataFrame({"g": ["a"], "t": ["q"], "s": [None]})) == [1]
    assert b"unrelated" not in pickle.dumps(model)
