import re
from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest

import polars_cluster
from polars_cluster import ClusterTypeError, ClusterValueError, ClusterWarning

ROWS = 120


def beside_a_feature(values, name="x"):
    series = values if isinstance(values, pl.Series) else pl.Series(values)
    return pl.DataFrame({"kept": np.sin(np.arange(len(series))), name: series})


def reason_left_out(values, name="x"):
    with pytest.warns(ClusterWarning, match=re.escape(repr(name))) as caught:
        features = beside_a_feature(values, name).cluster.kmeans(1).features
    assert len(caught) == 1
    assert features["used"].to_list() == [True, False]
    return features["reason"][1]


def is_used(values, name="x", **options):
    return beside_a_feature(values, name).cluster.kmeans(1, **options).features["used"][1]


@pytest.mark.parametrize(
    "name",
    [
        "id",
        "ID",
        "index",
        "customer_id",
        "CustomerID",
        "customerId",
        "customerid",
        "Customer Id",
        "id_user",
        "Unnamed: 0",
        "order_key",
        "uuid",
    ],
)
@pytest.mark.parametrize("values", [[7, 3, 9], [7.0, None, 9.0], ["a", "b", "c"]])
def test_keys_are_left_out(name, values):
    assert "key" in reason_left_out(values, name)


@pytest.mark.parametrize(
    "name", ["paid", "PAID", "price_index", "Valid", "humid", "idle", "key", "has_id", "größe"]
)
def test_names_that_only_resemble_keys_are_used(name):
    assert is_used([7, 3, 9], name)


def test_fractions_are_no_key():
    assert is_used([0.5, 1.5, 1.0], "index")


def test_row_numbers_are_left_out_in_any_order_from_100_rows_and_beside_others():
    numbers = np.random.default_rng(0).permutation(ROWS) + 1
    assert "numbers the rows" in reason_left_out(numbers)
    assert is_used(np.arange(99))
    assert is_used(np.where(numbers == 50, 51, numbers))
    assert pl.DataFrame({"x": numbers}).cluster.kmeans(2).features["used"].item()


def test_text_with_too_many_levels_is_left_out():
    def words(levels, rows):
        return [f"w{row % levels}" for row in range(rows)]

    assert "over 1,000 levels" in reason_left_out(words(1001, 9000))
    assert "21 levels in 41 values" in reason_left_out(words(21, 41))
    assert "over 1,000 levels" in reason_left_out([[word] for word in words(1001, 9000)])
    assert is_used(words(1000, 9000))
    assert is_used(words(21, 42))
    assert is_used(words(20, 20))


@pytest.mark.parametrize(
    ("texts", "mended"),
    [
        (["29.85", " ", "1889.5 ", "N/A"], [29.85, None, 1889.5, None]),
        (["1,5", "2,25", "1.234,5"], [1.5, 2.25, 1234.5]),
        (["$1,200", "$15", "-$3.50", "($20)"], [1200, 15, -3.5, -20]),
        (["1 200,50 €", "3 €"], [1200.5, 3]),
        (["12%", "7.5%"], [12, 7.5]),
        (["1e-3", "2.5E2"], [0.001, 250]),
        (["\N{MINUS SIGN}4.5", "2.5"], [-4.5, 2.5]),
        ([str(n) for n in range(13)], list(range(13))),
        (["2024-01-31T10:00:00Z"], [datetime(2024, 1, 31, 10, tzinfo=UTC)]),
        (["2024-01-31T10:00:00+01:00"], [datetime(2024, 1, 31, 9, tzinfo=UTC)]),
        (["2024-01-31 10:00:00"], [datetime(2024, 1, 31, 10)]),
        (["2024-01-31", "2023-12-01", ""], [date(2024, 1, 31), date(2023, 12, 1), None]),
    ],
)
def test_disguised_text_comes_with_a_cast_that_mends_it(texts, mended):
    cast = re.search(r"pl\.col.*strict=False\)", reason_left_out(texts))[0]
    assert pl.DataFrame({"x": texts}).select(eval(cast))["x"].to_list() == mended


@pytest.mark.parametrize(
    "text", ["01/02/2024", "31.12.23", "Jan 5, 2024", "5 March 2024", "1/2/2024 10:30"]
)
def test_other_dates_leave_the_format_to_the_caller(text):
    assert "format=..." in reason_left_out([text, text, None])


@pytest.mark.parametrize(
    "texts",
    [
        ["1", "2", "3", ""],
        [f"{n:03}" for n in range(15)],
        ["18-24", "25-34", "65+"],
        ["1", "2", "many"],
        ["-1", "0", "1"],
    ],
)
def test_codes_are_nominal(texts):
    assert beside_a_feature(texts).cluster.kmeans(1).features["kind"][1] == "nominal"


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ([date(2024, 1, 1), date(2024, 1, 2)], "a date"),
        ([b"a", b"b"], "no meaning"),
        (pl.Series([object(), object()], dtype=pl.Object), "no meaning"),
        ([[[1]], [[2]]], "no meaning"),
        ([[1], [2, 3]], "not one fixed count"),
        ([None, None], "every value is null"),
        ([float("nan"), None], "every value is null"),
        (pl.Series([None, None], dtype=pl.String), "every value is null"),
    ],
)
def test_other_columns_that_are_left_out(values, reason):
    assert reason in reason_left_out(values)


def test_labels_of_an_earlier_run_are_left_out_but_lookalikes_are_not():
    frame = beside_a_feature([1.0, 2.0, 4.0]).cluster.kmeans(2, name="old").frame
    with pytest.warns(ClusterWarning, match="'old': the labels.*\n.*'old_distance': the labels"):
        assert frame.cluster.encode().columns == ["kept", "x"]
    trips = pl.DataFrame({"trip": ["air", "rail"], "trip_distance": [900.0, 80.0]})
    assert trips.cluster.kmeans(2).features["used"].all()


@pytest.mark.parametrize(
    "values",
    [
        [date(2024, 1, 1), date(2024, 1, 2)],
        ["1.5", "2.5"],
        [3, 4],
        [None, None],
        [f"w{n}" for n in range(1500)],
    ],
)
def test_a_named_column_is_used(values):
    assert is_used(values, "x_id", columns=["kept", "x_id"])


def test_a_named_column_without_meaning_is_an_error():
    with pytest.raises(ClusterTypeError, match="'x' cannot be used: dtype Binary"):
        is_used([b"a", b"b"], columns=["kept", "x"])


def test_giving_a_kind_names_a_column():
    assert is_used([3, 4], "store_id", kinds={"store_id": "nominal"})


def test_selectors_skip_the_id_and_the_weights():
    frame = pl.DataFrame({"n": [1, 2], "w": [1.0, 2.0], "a": [5.0, 7.0], "t": ["x", "y"]})
    got = frame.cluster.encode(columns=[cs.numeric()], id="n", row_weights="w")
    assert got.columns == ["n", "a"]
    assert frame.cluster.encode(columns=pl.col("w", "a")).columns == ["w", "a"]


def test_the_warning_points_at_the_caller():
    frame = beside_a_feature([1, 2], "id")
    with pytest.warns(ClusterWarning) as caught:
        frame.pipe(polars_cluster.kmeans, 1)
    assert caught[0].filename == __file__


def test_a_setting_for_an_unused_column_is_an_error():
    with pytest.raises(ClusterValueError, match="`scale` names 'id', which is not a feature"):
        is_used([1, 2], "id", scale={"id": "zscore"})
    with pytest.raises(ClusterValueError, match="levels are not scaled"):
        is_used(["a", "b"], scale={"x": "zscore"})


@pytest.mark.parametrize("name", ["id_type", "musical_key"])
def test_a_category_with_a_key_word_in_its_name_is_used(name):
    assert is_used(["a", "b", "a"], name)
    assert "key" in reason_left_out(np.arange(90) % 30, name)


def test_a_setting_for_an_unused_struct_is_an_error():
    with pytest.raises(ClusterValueError, match="`column_weights` names 'x', which is not a"):
        is_used([{"a": 1}, {"a": 2}], columns="kept", column_weights={"x": 5})


def test_rows_of_weight_zero_have_no_say_in_the_choice():
    frame = beside_a_feature(["a", "b"] * 20 + [f"w{row}" for row in range(80)])
    frame = frame.with_columns(w=np.arange(ROWS) < 40, n=np.random.default_rng(0).permutation(ROWS))
    with pytest.warns(ClusterWarning, match="'n': just numbers the rows"):
        features = frame.cluster.kmeans(2, row_weights="w").features
    assert features["used"].to_list() == [True, True, False, False]
