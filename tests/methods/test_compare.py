import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics

from polars_cluster import ClusterError, compare

THEN = pl.DataFrame({"key": [1, 2, 3, 4, 5], "x": [1, 2, 3, 20, None]})
NOW = pl.DataFrame({"key": [6, 5, 4, 3, 2], "x": [1, 2, 21, 20, 2]})


@pytest.mark.parametrize("seed", range(40))
def test_the_indices_are_those_of_scikit_learn_or_of_brute_force(seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(12, 60)
    a, b = (rng.integers(rng.integers(1, 6), size=rows) for _ in range(2))
    table = np.array([[((a == i) & (b == j)).sum() for j in range(5)] for i in range(5)])
    pairs = metrics.cluster.pair_confusion_matrix(a, b)
    expected = {
        "kept": (a == b).mean(),
        "accuracy": max(table[range(5), order].sum() for order in itertools.permutations(range(5)))
        / rows,
        "purity": table.max(axis=0).sum() / rows,
        "rand": metrics.rand_score(a, b),
        "adjusted_rand": metrics.adjusted_rand_score(a, b),
        "normalized_mutual_information": metrics.normalized_mutual_info_score(a, b),
        "fowlkes_mallows": metrics.fowlkes_mallows_score(a, b),
        "pair_jaccard": pairs[1, 1] / (pairs.sum() - pairs[0, 0]),
    }
    assert compare(a, b).scores.select(list(expected)).row(0, named=True) == pytest.approx(expected)


def test_rows_are_matched_by_the_results_ids():
    first = THEN.cluster.kmeans(2, id="key")
    second = NOW.lazy().cluster.kmeans(2, id="key", previous=first.model)
    comparison = compare(first, second)
    assert comparison.migration.rows() == [
        (0, 0, "same", 1, 1 / 3),
        (0, 1, "moved", 1, 1 / 3),
        (0, None, "dropped", 1, 1 / 3),
        (1, 1, "same", 1, 1.0),
        (None, 0, "moved", 1, 1.0),
        (None, 0, "added", 1, 1.0),
    ]
    assert comparison.scores[:, :5].row(0) == (3, 1, 1, 1, 2 / 3)
    narrow = second.labels.cast({"key": pl.Float32})
    for other in (compare(first, narrow), compare(first.frame, second.labels, id="key")):
        assert_frame_equal(other.migration, comparison.migration)
    assert compare(first, second, id=[]).scores["dropped"].item() == 0


def test_labels_of_any_kind_by_position():
    result = THEN.cluster.kmeans(2, id="key", name="tier")
    comparison = compare(pl.Series(["a", "a", None, "b", "b"]), result)
    assert comparison.migration.columns[:2] == ["tier", "tier_right"]
    assert comparison.scores.select("rows", "unlabelled", "kept", "accuracy").row(0) == (3, 2, 0, 1)
    assert compare([0.0, 1.0, float("nan")], (0, 1, 1)).scores.select("rows", "kept").row(0) == (
        2,
        1,
    )


def test_groups_are_compared_apart():
    then = pl.DataFrame({"g": list("aaabbb"), "key": range(6), "x": [1, 2, 9, 1, 2, 9]})
    now = then.with_columns(g=pl.Series(list("aaabbc")), x=pl.Series([1, 2, 9, 1, 9, 9]))
    first, second = (each.cluster.kmeans(2, id="key", group_by="g") for each in (then, now))
    scores = compare(first, second).scores
    assert scores.select("g", "rows", "dropped", "added", "kept").rows() == [
        ("a", 3, 0, 0, 1.0),
        ("b", 2, 1, 0, 0.5),
        ("c", 0, 0, 1, None),
    ]
    assert compare(first, [0, 0, 1, 1, 1, 0]).scores["adjusted_rand"].to_list() == [1, 1]


def test_degenerate_labellings_give_numbers_or_null_but_never_nan():
    for a, b in [([0], [5]), ([0, 1, 2], [2, 0, 1]), ([0, 0], [1, 1])]:
        assert set(compare(a, b).scores.row(0)[5:-1]) == {1.0}
    assert compare([0, 0, 0], [0, 1, 2]).scores.row(0)[5:-1] == (1 / 3, 1, 0, 0, 0, 0, 0)
    for a, b in [([], []), ([None, None], [0, 1])]:
        assert set(compare(a, b).scores.row(0)[4:]) == {None, "no row has a label on both sides"}


@pytest.mark.parametrize(
    ("a", "b", "options", "message"),
    [
        ([0, 1], [0], {}, "2 rows and `b` has 1"),
        (THEN, [0] * 5, {}, "no column of labels called 'cluster'"),
        (THEN.cluster.hierarchical(id="key"), [0] * 5, {}, "cut"),
        ("ab", "ab", {}, "of type str"),
        ([[0], [1]], [0, 1], {}, "not single values"),
        (
            THEN,
            THEN.with_columns(key=1),
            {"id": "key", "name": "x"},
            "`b` has several rows.*'key': 1",
        ),
        (THEN, THEN.drop("key"), {"id": "key", "name": "x"}, "`b` lacks the `id` column 'key'"),
        (
            THEN,
            THEN.cast({"key": pl.String}),
            {"id": "key", "name": "x"},
            "Int64 in `a` and String",
        ),
        (THEN.cluster.kmeans(2, id="key"), THEN.cluster.kmeans(2, id="x"), {}, "`id` is"),
    ],
)
def test_bad_input(a, b, options, message):
    with pytest.raises(ClusterError, match=message):
        compare(a, b, **options)


@pytest.mark.parametrize("name", ["status", "rows", "share"])
def test_labels_may_be_called_like_an_output(name):
    frame = pl.DataFrame({name: list("aab")})
    assert compare(frame, frame, name=name).migration.row(0) == ("a", "a", "same", 2, 1.0)


def test_labels_from_pandas():
    assert compare(pd.Categorical(list("aab")), pd.Series([1, 1, 0])).scores["accuracy"].item() == 1
