import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import polars_cluster
from polars_cluster import ClusterError, ClusterMemoryError, ClusterWarning
from polars_cluster.runtime import memory
from tests.tables import same_partition

pytestmark = pytest.mark.parametrize("method", [polars_cluster.kmeans, polars_cluster.hierarchical])

PLAIN = pl.DataFrame({"spend": [1.0, 2.0, 2.0, 9.0], "plan": ["a", "b", "b", None]})
GROUPS = np.arange(900) % 3


def three_clusters(**extra):
    noise = np.random.default_rng(0).normal(size=(2, 900)) * 0.4
    return pl.DataFrame(
        {
            "x": np.array([0, 10, 5])[GROUPS] + noise[0],
            "y": np.array([0, 0, 9])[GROUPS] + noise[1],
            **extra,
        }
    )


def with_odd(values, *odd):
    return np.concatenate([odd, values[len(odd) :]])


@pytest.mark.parametrize(
    ("frame", "k", "options", "error", "message"),
    [
        (PLAIN.clear(), 1, {}, ValueError, "the frame is empty"),
        (pl.DataFrame(), 1, {}, ValueError, "the frame is empty"),
        ({"x": [1]}, 1, {}, TypeError, r"dict, not a polars frame.*\n\n.*convert"),
        (pl.DataFrame({"id": [1, 2]}), 1, {}, ValueError, "no usable column:\n  'id': named like"),
        (PLAIN, 1, {"columns": []}, ValueError, "no usable column"),
        (PLAIN, 1, {"columns": ["Spent"]}, ValueError, "did you mean 'spend'"),
        (PLAIN, 1, {"columns": pl.col("spent")}, ValueError, "did you mean 'spend'"),
        (PLAIN, 1, {"columns": pl.col("spend") * 2}, TypeError, "neither a name nor a selector"),
        (PLAIN, 1, {"columns": pl.selectors.matches("(")}, ValueError, "a selector that fails"),
        (PLAIN, 1, {"scale": 10**400}, ValueError, "must be finite"),
        (PLAIN, 1, {"columns": 0}, TypeError, "neither a name nor a selector"),
        (PLAIN, 1, {"columns": "plan", "id": "plan"}, ValueError, "that is the `id`"),
        (PLAIN, 1, {"id": "plam"}, ValueError, "did you mean 'plan'"),
        (PLAIN, 1, {"kinds": {"plam": "nominal"}}, ValueError, "did you mean 'plan'"),
        (PLAIN, 1, {"kinds": "nominal"}, TypeError, "must be a dict"),
        (PLAIN, 1, {"scale": "z-score"}, ValueError, "did you mean 'zscore'"),
        (PLAIN, 1, {"scale": 0}, ValueError, "above zero"),
        (PLAIN, 1, {"scale": 1e-320}, ValueError, "'spend' overflows"),
        (PLAIN, 1, {"column_weights": {"spend": -1}}, ValueError, "'spend' is -1"),
        (PLAIN, 1, {"nulls": "drop"}, ValueError, "'impute', 'exclude', 'error'"),
        (PLAIN, 1, {"nulls": "error"}, ValueError, "1 in 'plan'"),
        (PLAIN[3], 1, {"nulls": "exclude", "columns": pl.all()}, ValueError, "no rows remain"),
        (PLAIN, 1, {"name": 3}, TypeError, "`name` is 3"),
        (PLAIN, 1, {"progress": "yes"}, TypeError, "`progress` is 'yes'"),
        (PLAIN, 0, {}, ValueError, "`k` is 0, but it must be at least 1"),
        (PLAIN, 2.5, {}, TypeError, "`k` is 2.5, but it must be a whole number"),
        (PLAIN, True, {}, TypeError, "whole number"),
        (PLAIN, 4, {}, ValueError, "`k` is 4, but there are only 3 distinct rows"),
        (PLAIN, 10**30, {}, ValueError, "only 3 distinct rows"),
        (PLAIN, 3, {"nulls": "exclude"}, ValueError, "only 2 distinct rows.*without those skipped"),
        (pl.DataFrame({"x": [0.0, -0.0]}), 2, {"scale": None}, ValueError, "only 1 distinct row"),
        (
            pl.DataFrame({"x": [np.inf, 1, -np.inf]}),
            1,
            {},
            ValueError,
            "'x' holds 2 infinite values",
        ),
        (pl.DataFrame({"x": [[np.inf, 1.0]]}), 1, {}, ValueError, "'x' holds 1 infinite value"),
        (PLAIN.with_columns(w=-1), 1, {"row_weights": "w"}, ValueError, "'w' holds 4 negative"),
        (PLAIN.with_columns(w=None), 1, {"row_weights": "w"}, ValueError, "'w' holds 4 null"),
        (PLAIN.with_columns(w=np.inf), 1, {"row_weights": "w"}, ValueError, "'w' holds 4 infinite"),
        (PLAIN.with_columns(w=0), 1, {"row_weights": "w"}, ValueError, "largest value.* is 0"),
        (PLAIN, 1, {"row_weights": "plan"}, TypeError, "must hold numbers"),
        (PLAIN, 1, {"row_weights": [1, 1, 1, 1]}, TypeError, "not the name of a column"),
        (PLAIN, 1, {"name": "plan"}, ValueError, "'plan' clashes"),
        (PLAIN.with_columns(cluster=1), 1, {}, ValueError, "'cluster' clashes"),
        (PLAIN.with_columns(cluster_distance=1.0), 1, {}, ValueError, "'cluster_distance' clashes"),
        (PLAIN.with_columns(cluster_size=3), 1, {}, ValueError, "'cluster_size' clashes"),
        (
            PLAIN.with_columns(cluster_distance_0=3),
            1,
            {"id": "cluster_distance_0"},
            ValueError,
            "clashes",
        ),
    ],
)
def test_errors_name_the_cause(method, frame, k, options, error, message):
    with pytest.raises(error, match=message) as caught:
        method(frame, k, **options)
    assert isinstance(caught.value, ClusterError)


def test_a_job_that_cannot_fit_is_refused(method, monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 1e8)
    frame = pl.DataFrame({"t": [f"w{row}" for row in range(5000)]})
    with pytest.raises(
        ClusterMemoryError, match=r"needs about \d\.\d GB, but this process may use 0.1 GB"
    ):
        _ = method(frame, 4000, columns="t").labels


def test_one_row(method):
    result = method(PLAIN.head(1), 1)
    assert result.labels.rows() == [(0, 0.0)]
    assert result.centers.rows() == [(0, 1, 1.0, "a")]


@pytest.mark.parametrize("rows", [2, 5000])
def test_as_many_clusters_as_rows(method, rows):
    result = method(pl.DataFrame({"x": np.arange(rows) / 3}), rows)
    assert result.labels.rows() == [(row, 0.0) for row in range(rows)]


def test_all_text(method):
    frame = pl.DataFrame({"a": list("xxxxyyy"), "b": list("pppqrrr"), "c": list("uuuuvvv")})
    result = method(frame, 2)
    assert result.centers.rows() == [(0, 4, "x", "p", "u"), (1, 3, "y", "r", "v")]
    assert result.summary["objective"].item() == pytest.approx(1.5)


def test_all_integer(method):
    result = method(pl.DataFrame({"a": [2, 3, 2, 50, 51], "b": [7, 7, 8, 90, 90]}), 2)
    assert_allclose(result.centers.to_numpy(), [(0, 3, 7 / 3, 22 / 3), (1, 2, 50.5, 90)])


def test_all_null_and_constant_columns_change_nothing(method):
    frame = three_clusters()
    padded = frame.with_columns(gap=pl.lit(None, pl.Float64), price=14.62, word=pl.lit("same"))
    with pytest.warns(ClusterWarning, match="'gap': every value is null"):
        assert method(padded, 7, nulls="exclude").labels.equals(method(frame, 7).labels)
    named = method(padded, 7, columns=padded.columns)
    assert named.labels.equals(method(frame, 7).labels)
    assert named.centers.select("gap", "price", "word").unique().rows() == [(None, 14.62, "same")]


def test_a_thousand_copies_of_one_value(method):
    result = method(pl.DataFrame({"x": [14.62] * 1000}), 1)
    assert result.centers.rows() == [(0, 1000, 14.62)]
    assert result.summary["objective"].item() == 0


@pytest.mark.parametrize("scale", ["auto", None])
@pytest.mark.parametrize(("unit", "offset"), [(1e-12, 0), (1e-300, 0), (1e-3, 1e9), (1e300, 0)])
def test_units_and_offsets_blur_nothing(method, scale, unit, offset):
    plain = method(three_clusters(), 3, scale=scale)
    result = method(three_clusters().select(pl.all() * unit + offset), 3, scale=scale)
    assert same_partition(result.labels["cluster"], GROUPS)
    distances = result.labels["cluster_distance"].to_numpy() / (1 if scale else unit)
    assert_allclose(distances, plain.labels["cluster_distance"], atol=1e-3 if offset else 1e-9)
    assert_allclose((result.centers["x"].to_numpy() - offset) / unit, plain.centers["x"], atol=1e-3)


@pytest.mark.parametrize("scale", ["zscore", None])
@pytest.mark.parametrize("outlier", [1e12, -1e25, 1e100])
def test_one_huge_outlier_does_not_blur_the_rest(method, scale, outlier):
    values = with_odd(100 + 10 * GROUPS + three_clusters()["y"].to_numpy() % 1, outlier)
    result = method(pl.DataFrame({"x": values}), 4, scale=scale)
    assert same_partition(result.labels["cluster"], with_odd(GROUPS, 3))


@pytest.mark.parametrize("case", ["sentinel", "year", "coordinates", "rare count"])
def test_a_few_odd_values_do_not_hide_three_clear_clusters(method, case):
    rng, base = np.random.default_rng(1), three_clusters()
    frame = {
        "sentinel": three_clusters(z=with_odd(rng.normal(100, 5, 900), 1e12)),
        "year": three_clusters(year=with_odd(rng.integers(2010, 2024, 900), 20200)),
        "coordinates": pl.DataFrame(
            {
                "latitude": with_odd(40.7 + base["x"].to_numpy() / 100, *[0] * 5),
                "longitude": with_odd(-74 + base["y"].to_numpy() / 100, *[0] * 5),
            }
        ),
        "rare count": three_clusters(claims=with_odd(np.zeros(900), 1, 1, 2, 1, 40, 3)),
    }[case]
    assert same_partition(method(frame, 3).labels["cluster"][6:], GROUPS[6:])


@pytest.mark.parametrize("scale", ["auto", None])
def test_integers_past_float64_precision(method, scale):
    frame = pl.DataFrame({"x": [2**62 + step for step in (0, 1, 2, 20, 21)]})
    result = method(frame, 2, scale=scale)
    assert result.labels["cluster"].to_list() == [0, 0, 0, 1, 1]
    assert scale or result.labels["cluster_distance"].to_list() == [1, 0, 1, 0.5, 0.5]


def test_the_text_null_is_not_null(method):
    frame = pl.DataFrame({"t": ["null", "null", "null", None, None], "same": 7})
    assert method(frame, 2).centers.select("cluster_size", "t").rows() == [(3, "null"), (2, None)]


@pytest.mark.parametrize("rows", [1000, 100_000])
def test_nine_in_ten_rows_are_one_row(method, rows):
    groups = np.where(np.arange(rows) % 10, 0, 1 + np.arange(rows) // 10 % 3)
    noise = np.random.default_rng(0).normal(size=rows) * (groups > 0)
    result = method(pl.DataFrame({"x": groups * 100 + noise}), 4, scale="zscore")
    assert same_partition(result.labels["cluster"], groups)


def test_odd_column_names(method):
    names = {"x": "*", "y": "^a$", "t": "", "key": "^.*$", "w": "a"}
    frame = three_clusters(t=np.array(list("pqr"))[GROUPS], key=np.arange(900), w=1.0)
    odd = pl.DataFrame({names[series.name]: series for series in frame})
    options = {"id": "^.*$", "row_weights": "a", "name": "^c", "nulls": "exclude"}
    result = method(odd, 3, **options)
    assert result.frame.columns == [*names.values(), "^c", "^c_distance"]
    assert result.centers.columns == ["^c", "^c_size", "*", "^a$", ""]
    assert same_partition(result.labels["^c"], GROUPS)
    assert method(odd, 3, columns="*", scale={"*": None}).features["used"].sum() == 1
