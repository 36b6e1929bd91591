from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy.spatial.distance import pdist

from polars_cluster import ClusterTypeError, ClusterValueError
from tests import oracles
from tests.tables import in_chunks, mixed

NUMERIC = [
    *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Int128),
    *(pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64, pl.UInt128),
    *(pl.Float16, pl.Float32, pl.Float64, pl.Decimal(10, 2), pl.Decimal(38, 20)),
]


def encoded(values, dtype=None, **options):
    frame = pl.DataFrame({"x": pl.Series(values, dtype=dtype), "same": 5})
    return frame.cluster.encode(columns=frame.columns, **options).drop("same")


@pytest.mark.parametrize("dtype", NUMERIC, ids=str)
def test_every_numeric_dtype_is_its_value(dtype):
    values = pl.Series([2, None, 4, 12]).cast(dtype)
    assert encoded(values, scale=None)["x"].to_list() == [2, 6, 4, 12]


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([Decimal("1.25"), Decimal("-3.50")], None, [1.25, -3.5]),
        ([timedelta(minutes=1), timedelta(seconds=1.5)], pl.Duration("ms"), [60, 1.5]),
        ([timedelta(days=900), timedelta(seconds=3)], pl.Duration("ns"), [77760000, 3]),
        ([time(1), time(0, 0, 30)], None, [3600, 30]),
        ([date(1970, 1, 3), date(1969, 12, 31)], None, [2, -1]),
        ([datetime(1970, 1, 2), datetime(2001, 9, 9, 1, 46, 40)], pl.Datetime("ns"), [86400, 1e9]),
    ],
)
def test_times_count_seconds_and_dates_days(values, dtype, expected):
    assert_allclose(encoded(values, dtype, scale=None)["x"], expected)


def test_instants_a_nanosecond_apart_stay_apart():
    ticks = pl.Series([0, 1, 5]) + 1_700_000_000 * 10**9
    assert_allclose(
        encoded(ticks.cast(pl.Datetime("ns")))["x"], oracles.zscore(np.array([0, 1, 5]))
    )


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["z", "null", "b", "", "a"])])
def test_text_is_one_hot_and_null_is_not_the_text_null(dtype):
    assert encoded(["b", "null", None, "", "b"], dtype).to_dict(as_series=False) == {
        "x=": [0, 0, 0, 1, 0],
        "x=b": [1, 0, 0, 0, 1],
        "x=null": [0, 1, 0, 0, 0],
        "x is null": [0, 0, 1, 0, 0],
    }


def test_texts_that_differ_in_any_byte_are_different_levels():
    texts = [
        "a" * at + mark + "a" * (length - at - 1)
        for length in range(1, 42)
        for at in range(length)
        for mark in "b\0"
    ]
    frame = encoded(texts * 2)
    assert frame.width == len(texts)
    assert [frame.columns[at] for at in frame.to_numpy().argmax(axis=1)] == [
        f"x={t}" for t in texts * 2
    ]


@pytest.mark.parametrize("dtype", [pl.Int8, pl.Float64])
def test_zero_and_one_are_exactly_a_boolean(dtype):
    flags = pl.Series([True, False, None, False, False])
    assert_frame_equal(encoded(flags.cast(dtype)), encoded(flags))
    assert encoded(flags).columns == ["x=false", "x=true", "x is null"]


def test_zero_and_one_are_numbers_on_request():
    assert encoded([0, 1], kinds={"x": "numeric"})["x"].to_list() == [-1, 1]
    assert encoded([0, 1], scale="zscore")["x"].to_list() == [-1, 1]
    assert encoded([False, True], kinds={"x": "numeric"})["x"].to_list() == [-1, 1]


@pytest.mark.parametrize(
    ("values", "dtype", "kind", "expected"),
    [
        (["hi", "lo", None], pl.Enum(["lo", "mid", "hi"]), "ordinal", [2, 0, 1]),
        (["hi", "lo", "mid"], None, ["lo", "mid", "hi"], [2, 0, 1]),
        ([1000.0, -5.0, 7.0, 7.0], None, "ordinal", [2, 0, 1, 1]),
        ([1.0, 2.0, 3.0], None, [3, 1, 2], [1, 2, 0]),
    ],
)
def test_an_ordinal_is_its_position(values, dtype, kind, expected):
    assert encoded(values, dtype, kinds={"x": kind}, scale=None)["x"].to_list() == expected


def test_numbers_can_be_levels():
    got = encoded([1.0, 2.5, float("nan"), -0.0, 0.0], kinds={"x": "nominal"})
    assert got.sum().row(0, named=True) == {"x=0": 2, "x=1": 1, "x=2.5": 1, "x is null": 1}


@pytest.mark.parametrize("values", [[False, True], [0, 1], ["No", "yes"], [3, 8]])
def test_an_asymmetric_flag_has_no_axis_for_absence(values):
    assert encoded(values, kinds={"x": "asymmetric"}).to_dict(as_series=False) == {"x=true": [0, 1]}


@pytest.mark.parametrize(
    ("values", "expected"), [([1, 2, 3, 9], [0, 0, 1, 1]), ([1, 2, 2], [0, 1, 1])]
)
def test_a_number_declared_binary_splits_at_its_median(values, expected):
    assert encoded(values, kinds={"x": "binary"})["x=true"].to_list() == expected


def test_tags_are_a_set():
    got = encoded([["b", "a", "b"], [], None, ["a", None]])
    assert got.to_dict(as_series=False) == {
        "x=a": [1, 0, 0, 1],
        "x=b": [1, 0, 0, 0],
        "x is null": [0, 0, 1, 0],
    }


@pytest.mark.parametrize(
    "dtype", [pl.List(pl.Float64), pl.Array(pl.Float32, 3), pl.Array(pl.Int16, 3)]
)
def test_an_embedding_has_one_scale_and_weighs_as_one_column(dtype):
    values = np.random.default_rng(0).integers(-9, 9, (300, 3)) * [1, 10, 0]
    series = pl.Series([[9, 9, 9], *values.tolist(), None]).cast(dtype)[1:]
    expected = (values - values.mean(axis=0)) / np.sqrt(values.var(axis=0).sum())
    assert_allclose(encoded(series).to_numpy(), [*expected, [0, 0, 0]], atol=1e-12)


def test_a_struct_is_its_fields():
    flat = pl.DataFrame({"s.a": [1.0, 3.0, 8.0], "s.t.*": ["x", "y", None]})
    inner = [{"a": a, "t": {"*": text}} for a, text in flat.rows()]
    weights = {"s.a": 4, "s.t.*": 4}
    assert_frame_equal(
        pl.DataFrame({"s": inner}).cluster.encode(column_weights={"s": 4}),
        flat.cluster.encode(column_weights=weights),
    )
    assert pl.DataFrame({"s": inner}).cluster.encode(columns="s.a").columns == ["s.a"]


def test_a_column_weight_multiplies_its_term():
    frame = pl.DataFrame({"x": [0.0, 3.0], "t": ["a", "b"], "off": [1.0, 9.0]})
    got = frame.cluster.encode(scale=None, column_weights={"x": 2, "t": 5, "off": 0})
    assert_allclose(pdist(got.to_numpy(), "sqeuclidean"), [2 * 9 + 5 * 2])


@pytest.mark.parametrize("size", [1, 7, 4099, 5003])
def test_slices_and_chunks_read_like_a_fresh_frame(size):
    whole = mixed(300 if size == 1 else 21_000).with_columns(
        small=pl.col("count").cast(pl.Int32), single=pl.col("spend").cast(pl.Float32)
    )[3:]
    fresh = pl.DataFrame(whole.to_dict(as_series=False), whole.schema)
    chunked = in_chunks(whole, size)
    chunks = chunked.n_chunks("all")
    assert_frame_equal(chunked.cluster.encode(), fresh.cluster.encode(), check_exact=True)
    assert chunked.n_chunks("all") == chunks


@pytest.mark.parametrize(
    ("values", "kind", "error", "message"),
    [
        (["a", "b"], "numeric", ClusterTypeError, "cast it to numbers"),
        (["a", "b"], "ordinal", ClusterTypeError, "levels in order"),
        (["a", "b"], "asymmetric", ClusterTypeError, "which level is true"),
        (["a", "b", "c"], "binary", ClusterTypeError, "it has 3 levels"),
        (["a", "b"], ["a"], ClusterValueError, "holds 'b', which its order of levels lacks"),
        (["a", "b"], ["a", "b", "a"], ClusterValueError, "each level once"),
        (["a", "b"], [["a"], ["b"]], ClusterTypeError, "cannot be a level"),
        (["a", "b"], "nominl", ClusterValueError, "did you mean 'nominal'"),
        ([[1.0], [2.0]], "nominal", ClusterTypeError, "always an embedding"),
        ([["a"], ["b"]], "numeric", ClusterTypeError, "always a set of tags"),
        ([[1.0], [2.0, 3.0]], "numeric", ClusterTypeError, "from 1 to 2 numbers"),
    ],
)
def test_a_kind_that_does_not_fit_is_an_error(values, kind, error, message):
    with pytest.raises(error, match=message):
        encoded(values, kinds={"x": kind})


@pytest.mark.parametrize(
    ("values", "dtype", "order"),
    [
        ([Decimal(10), Decimal("2.5")], pl.Decimal(5, 2), [2.5, 10]),
        ([datetime(2024, 1, 2), datetime(2024, 1, 1)], pl.Datetime("ns"), None),
        ([timedelta(days=1), timedelta(seconds=1)], pl.Duration("ms"), None),
    ],
)
def test_equal_values_are_one_level_whatever_their_dtype(values, dtype, order):
    got = encoded(values, dtype, kinds={"x": order or sorted(values)}, scale=None)
    assert got["x"].to_list() == [1, 0]


def test_a_feature_with_no_axis_still_has_its_rows():
    assert encoded(["a", "b"], column_weights={"x": 0}).to_dict(as_series=False) == {"x": [0, 0]}


def test_one_long_list_of_tags_takes_no_room_in_other_rows():
    tags = [[f"t{tag}" for tag in range(900)]] + [[f"t{row % 7}"] for row in range(5000)]
    result = pl.DataFrame({"tags": tags}).cluster.kmeans(8)
    assert len(result._encoded.table.rows.codes) == 5001 + 5900
    assert result.centers["tags"].list.len().to_list() == [1] * 7 + [900]
