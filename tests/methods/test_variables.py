import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist

from polars_cluster import ClusterError, ClusterWarning
from tests.tables import blobs, mixed


def associations(frame, **options):
    found = frame.cluster.variables(**options).associations
    return {frozenset(pair): value for *pair, value in found.rows()}


def related(rows=500):
    rng = np.random.default_rng(0)
    size, age = rng.normal(size=(2, rows))
    return pl.DataFrame(
        {
            "height": size + 0.4 * rng.normal(size=rows),
            "size": size,
            "lightness": -size + 0.4 * rng.normal(size=rows),
            "age": age,
            "age_band": np.array(list("abcd"))[np.digitize(age, [-0.7, 0, 0.7])],
            "colour": rng.choice(list("rgb"), rows),
        }
    )


def test_redundant_columns_of_any_kind_are_grouped_with_one_to_keep():
    result = related().cluster.variables()
    assert result.labels["cluster"].to_list() == [0, 0, 0, 1, 1, 2]
    assert result.labels["representative"].to_list() == ["size"] * 3 + ["age"] * 2 + ["colour"]
    assert result.representatives == ["size", "age", "colour"]
    assert result.labels["association"][0] == pytest.approx(
        np.corrcoef(related()[:, :2].to_numpy().T)[0, 1]
    )
    assert result.cut(6).representatives == related().columns
    assert result.cut(height=1).labels["cluster"].n_unique() == 1
    assert "6 columns, 3 clusters" in repr(result)


@pytest.mark.parametrize("linkage", ["single", "complete", "average", "weighted"])
def test_the_tree_is_scipys_on_one_less_the_absolute_correlation(linkage):
    frame = blobs(200, 12, 3)[0][:, ::-1]
    expected = hierarchy.linkage(1 - abs(1 - pdist(frame.to_numpy().T, "correlation")), linkage)
    result = frame.cluster.variables(linkage=linkage)
    assert_allclose(result.to_scipy(), expected)
    assert result.leaves["column"].to_list() == [
        frame.columns[at] for at in hierarchy.leaves_list(expected)
    ]


def test_spearman_and_cosine():
    x, y = np.random.default_rng(0).integers(2, 9, (2, 80))
    frame = pl.DataFrame({"x": x, "y": (x + y) ** 3})
    (spearman,) = associations(frame, association="spearman").values()
    assert spearman == pytest.approx(stats.spearmanr(*frame).statistic)
    (cosine,) = associations(frame, association="cosine").values()
    assert cosine == pytest.approx(1 - pdist(frame.to_numpy().T, "cosine")[0])


@pytest.mark.parametrize("levels", [4, 90])
def test_the_correlation_ratio_and_cramers_v(levels):
    frame = mixed(400, levels=levels).select(
        "x000", "word", kind=pl.col("count").cast(pl.String) + "x"
    )
    found = associations(frame, columns=pl.all())
    explained = frame.select(pl.col("x000").mean().over("word").var() / pl.col("x000").var()).item()
    assert found[frozenset(["x000", "word"])] == pytest.approx(explained**0.5)
    table = stats.contingency.crosstab(*frame.select("word", "kind").fill_null("none")).count
    assert found[frozenset(["word", "kind"])] == pytest.approx(stats.contingency.association(table))


@pytest.mark.parametrize(("rows", "width"), [(40_003, 5), (27_001, 40)])
def test_long_tables_with_weights_and_nulls_give_the_textbook_figures(rows, width):
    rng = np.random.default_rng(0)
    levels, weights = rng.integers(3, size=rows), rng.random(rows)
    values = rng.normal(size=(rows, width)) + levels[:, None] * rng.random(width)
    known = rng.random(values.shape) < 0.9
    filled = np.where(known, values, np.average(values, axis=0, weights=known * weights[:, None]))
    frame = pl.DataFrame(np.where(known, values, np.nan)).with_columns(
        level=np.array(list("abc"))[levels], w=weights
    )
    found = associations(frame, row_weights="w")
    covariances = np.cov(filled.T, aweights=weights, ddof=0)
    means = [np.average(filled, axis=0, weights=weights * (levels == at)) for at in range(3)]
    between = np.cov(np.array(means)[levels].T, aweights=weights, ddof=0)
    for one, name in enumerate(frame.columns[:width]):
        ratio = (between[one, one] / covariances[one, one]) ** 0.5
        correlation = (
            covariances[one, one - 1] / np.sqrt(covariances.diagonal()[[one, one - 1]]).prod()
        )
        assert found[frozenset([name, "level"])] == pytest.approx(ratio)
        assert found[frozenset([name, f"column_{(one - 1) % width}"])] == pytest.approx(
            abs(correlation)
        )


def test_a_flag_scores_the_same_however_it_is_stored():
    frame = related().with_columns(flag=pl.col("age") + pl.col("size") > 0)
    expected = associations(frame)
    for dtype in (pl.Int8, pl.String):
        assert associations(frame.cast({"flag": dtype})) == pytest.approx(expected)


def test_an_embedding_and_tags_count_as_one_column_each():
    frame = related().select(
        "age", "colour", both=pl.concat_arr("size", "height"), tags=pl.concat_list("colour")
    )
    found = associations(frame)
    design = np.column_stack([np.ones(500), related()["size"], related()["height"]])
    fitted = design @ np.linalg.lstsq(design, frame["age"].to_numpy())[0]
    assert found[frozenset(["age", "both"])] == pytest.approx(
        np.corrcoef(fitted, frame["age"])[0, 1]
    )
    assert found[frozenset(["colour", "tags"])] == 1


def test_columns_that_barely_overlap_are_not_redundant():
    frame = related().select(
        a=pl.when(pl.int_range(500) < 251).then("size"),
        b=pl.when(pl.int_range(500) > 248).then("age"),
    )
    assert frame.cluster.variables().representatives == ["a", "b"]
    assert frame.cluster.variables(nulls="exclude").representatives == ["a"]


def test_of_two_copies_the_fuller_is_kept_and_constants_stand_alone():
    size = pl.col("size")
    frame = related().select(
        a=pl.when(size < 2).then(size), b=size * 1e-200, c=3, d=pl.lit("x"), e=3
    )
    result = frame.cluster.variables()
    assert result.representatives == ["b", "c", "d", "e"]
    assert result.associations["association"].is_between(0, 1).all()


def test_offsets_and_column_order_change_nothing_and_weight_two_is_the_row_twice():
    frame, weights = mixed(300), np.arange(300) % 3
    expected = associations(frame[np.arange(300).repeat(weights)], association="spearman")
    moved = frame.with_columns(pl.col("count") + 2**60, w=weights)[:, ::-1]
    assert associations(moved, row_weights="w", association="spearman") == pytest.approx(expected)


def test_an_association_of_just_the_height_joins():
    frame = pl.DataFrame({"a": [1, 2, 3, 4, 5], "c": [2, 3, 1, 4, 5]})
    assert frame.cluster.variables(height=0.3).representatives == ["a"]


def test_keys_are_left_out():
    with pytest.warns(ClusterWarning, match="'customer_id'"):
        result = (
            related().with_row_index("customer_id").select("customer_id", "age").cluster.variables()
        )
    assert result.labels.rows() == [("age", 0, "age", 1.0)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 7}, "only 6 usable columns"),
        ({"k": 2, "height": 0.5}, "both `k` and `height`"),
        ({"linkage": "ward"}, "needs Euclidean distances"),
        ({"association": "kendall"}, "'pearson', 'spearman'"),
        ({"name": "column"}, "another column of `labels`"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ClusterError, match=message):
        related().cluster.variables(**options)
