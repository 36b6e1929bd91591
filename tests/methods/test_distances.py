from typing import get_args

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.metrics import silhouette_score

from polars_cluster import ClusterError, ClusterMemoryError, ClusterWarning
from polars_cluster.distances.metrics import METRICS, MetricName, SimilarityName
from tests import metric_oracles as oracles
from tests.tables import blobs, in_chunks, matrix_of, mixed, suited_to

WEIGHABLE = ["euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski", "canberra"]
NUMERIC = [*WEIGHABLE, "exponential", "mahalanobis", "oblique", "cosine", "correlation", "tanimoto"]


def only_value(frame):
    return frame[:, -1].item()


def test_worked_example_of_numbers():
    rows = [(75, 76, 101, 83, 102, 96, 91, 82), (70, 74, 90, 76, 99, 96, 90, 86)]
    frame = pl.DataFrame(rows, orient="row")
    for metric, expected in {"euclidean": 15, "manhattan": 33, "chebyshev": 11}.items():
        assert only_value(frame.cluster.distances(metric=metric, scale=None)) == expected
    minkowski = frame.cluster.distances(metric="minkowski", p=8, scale=None)
    assert only_value(minkowski) == pytest.approx(11.039449, abs=5e-7)


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Boolean])
def test_worked_example_of_flags(dtype):
    frame = pl.DataFrame([(0, 1, 0, 1, 1, 0), (0, 0, 1, 1, 0, 1)], orient="row").cast(dtype)
    expected = {"jaccard": 5, "russell_rao": 6, "matching": 3, "dice": 3, "kulczynski": 4}
    for metric, denominator in expected.items():
        found = frame.cluster.similarities(metric=metric, scale=None)
        assert only_value(found) == pytest.approx(1 / denominator)


@pytest.mark.parametrize("metric", NUMERIC)
@pytest.mark.parametrize("levels", [4, 60])
def test_on_mixed_rows_each_metric_is_its_definition_on_the_one_hot_table(metric, levels):
    frame = mixed(70, levels=levels).with_columns(pl.col("flag").cast(pl.Int8).fill_null(0))
    rows, names = oracles.one_hot(frame)
    weighted = {"word": 2.5, "tags": 0.3, "count": 4} if METRICS[metric].weighable else {}
    power = {"p": 2.7} if metric == "minkowski" else {}
    expected = oracles.numeric(rows, metric, np.array([weighted.get(n, 1) for n in names]), **power)
    options = {"columns": pl.all(), "scale": None, "column_weights": weighted} | power
    assert_allclose(matrix_of(frame, metric=metric, **options), expected, rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize("p", [1, 1.5, 2, 3, 8, 64, 200.5])
def test_minkowski_is_scipys(p):
    frame = blobs(300, 7, 3)[0]
    found = frame.cluster.distances(metric="minkowski", p=p, scale=None)["distance"]
    assert_allclose(found, pdist(frame.to_numpy(), "minkowski", p=p), rtol=1e-12)


@pytest.mark.parametrize("metric", NUMERIC)
def test_the_default_scale_is_the_z_score_unless_the_metric_has_its_own(metric):
    frame = blobs(40, 4, 2)[0] * 7
    scale = "zscore" if metric in [*WEIGHABLE[:5], "oblique"] else None
    assert_allclose(matrix_of(frame, metric=metric), matrix_of(frame, metric=metric, scale=scale))


def test_scaled_values_keep_their_origin_where_it_matters():
    values = blobs(30, 4, 2)[0].to_numpy() + 50
    scores = (values - values.mean(axis=0)) / values.std(axis=0)
    for scale, expected in {"zscore": scores, "log": np.log(values)}.items():
        found = matrix_of(pl.DataFrame(values), metric="cosine", scale=scale)
        assert_allclose(found, oracles.numeric(expected, "cosine"), atol=1e-12)


@pytest.mark.parametrize("name", oracles.FLAG_SIMILARITIES)
@pytest.mark.parametrize("width", [2, 150])
def test_flags_are_their_definition(name, width):
    flags = np.random.default_rng(0).random((50, width)) < 0.3
    flags[:2], flags[:, 0] = False, False
    frame, expected = pl.DataFrame(flags), oracles.flag_similarity(flags, name)
    for each in (frame, frame.cast(pl.Float32), pl.DataFrame({"a": flags.astype(np.int8)})):
        found = each.cluster.similarities(metric=name, form="matrix")["similarity"]
        assert_allclose(found.to_numpy(), expected, atol=1e-15)
    if name in get_args(MetricName):
        assert_allclose(matrix_of(frame, metric=name), 1 - expected, atol=1e-15)


def test_under_a_flag_metric_text_expands_and_declared_numbers_split():
    frame = mixed(60, levels=40).select("word", "x000", pl.col("tags").fill_null([]), "flag")
    flags = frame.with_columns(
        pl.col("x000") > pl.col("x000").median(), pl.col("flag").fill_null(False)
    )
    expected = oracles.flag_similarity(oracles.one_hot(flags)[0] > 0, "rogers_tanimoto")
    options = {"metric": "rogers_tanimoto", "kinds": {"x000": "binary"}, "columns": pl.all()}
    assert_allclose(matrix_of(frame, **options), 1 - expected, atol=1e-15)


def test_hamming_counts_the_columns_of_any_kind_that_differ():
    frame = mixed(60, levels=50).drop("tags").with_columns(same=pl.lit("a"))
    weights = dict.fromkeys(frame.columns, 1) | {"count": 3, "word": 0.5}
    expected = oracles.each_pair(
        frame.to_dicts(), lambda x, y: sum(weights[name] * (x[name] != y[name]) for name in x)
    )
    options = {"column_weights": weights, "columns": pl.all()}
    assert_allclose(matrix_of(frame, metric="hamming", **options), expected)
    assert_allclose(
        matrix_of(frame, metric="matching", **options), expected / sum(weights.values())
    )


@pytest.mark.parametrize("seed", range(4))
def test_gower_is_its_definition(seed):
    frame = mixed(80, seed).with_columns(same=3, rare=pl.col("count") > 5, whole=pl.col("x000") > 0)
    frame = frame.drop("x000", "x001", "whole", "same") if seed % 2 else frame
    weights = {"word": 2.0, "tags": 0.5, "spend": 3.0} if seed > 1 else None
    found = matrix_of(frame, metric="gower", kinds={"rare": "asymmetric"}, column_weights=weights)
    assert_allclose(found, oracles.gower(frame, ["rare"], weights), atol=1e-14)


@pytest.mark.parametrize(
    "columns",
    [
        {"a": [-5.0, -1.0, -3.0], "b": [-9.0, -7.0, -7.5]},
        {"a": [1, 4, 2], "b": [10, 20, 20]},
        {"a": ["x", "y", "x"], "b": ["p", "q", "q"]},
        {"a": [1.0, None, None, 3.0, None], "b": [None, "p", None, "q", None]},
        {"a": [1e9, 1e9 + 1, 1e9 + 4], "b": [1e-9, 2e-9, 3e-9]},
    ],
)
def test_gower_stays_between_0_and_1(columns):
    found = matrix_of(pl.DataFrame(columns), metric="gower")
    assert_allclose(found, oracles.gower(pl.DataFrame(columns)), atol=1e-15)
    assert (found.min(), found.max()) == (0, 1)


def test_mahalanobis_on_columns_that_sum_to_a_constant():
    shares = np.random.default_rng(0).dirichlet([1, 2, 3], 50)
    found = matrix_of(pl.DataFrame(shares).with_columns(same=4.0), metric="mahalanobis")
    assert_allclose(found, squareform(pdist(shares[:, :2], "mahalanobis")), rtol=1e-9)


def test_mahalanobis_ignores_offsets_and_units():
    values = np.random.default_rng(0).integers(0, 1000, (50, 3)).astype(float)
    found = matrix_of(pl.DataFrame(values * [1e-9, 1, 1e200] + [0, 1e9, 0]), metric="mahalanobis")
    assert_allclose(found, squareform(pdist(values, "mahalanobis")), rtol=1e-9)


@pytest.mark.parametrize("sentinel", [99_999_999, 10**12])
def test_a_sentinel_row_does_not_flatten_mahalanobis(sentinel):
    frame = pl.DataFrame({"x": [1, 2, 3, sentinel], "y": [3, 2, 1, sentinel]})
    assert_allclose(matrix_of(frame, metric="mahalanobis")[0, :3], [0, 1.5**0.5, 6**0.5], 1e-4)


def test_mahalanobis_takes_float32_rounding_for_no_direction():
    shares = np.random.default_rng(0).dirichlet([1, 2, 3], 50).astype(np.float32)
    found = matrix_of(pl.DataFrame(shares), metric="mahalanobis")
    assert_allclose(found, squareform(pdist(shares[:, :2], "mahalanobis")), rtol=1e-4)


@pytest.mark.parametrize("outlier", [-3.4e38, 3.4e38])
def test_an_outlier_does_not_blur_gower(outlier):
    found = matrix_of(pl.DataFrame({"x": [1.0, 50, 2, outlier]}), metric="gower")
    assert_allclose(found[0, :3] * 3.4e38, [0, 49, 1])


def test_hamming_tells_large_whole_numbers_apart():
    frame = pl.DataFrame({"x": [2**60 + 1, 2**60 + 2, 0, 5, 6, 2**60 + 1]})
    assert matrix_of(frame, metric="hamming")[0].tolist() == [0, 1, 1, 1, 1, 0]


def test_rows_with_no_direction_and_rows_with_no_flag():
    zeros = pl.DataFrame({"a": [0.0, 0.0, 3.0], "b": [0.0, 0.0, 4.0]})
    flat = pl.DataFrame({"a": [0.1, 7.0, 3.0], "b": [0.1, 7.0, 4.0], "c": [0.1, 7.0, 9.0]})
    for frame, metric in ((zeros, "cosine"), (flat, "correlation"), (zeros > 0, "jaccard")):
        assert_allclose(frame.cluster.distances(metric=metric)["distance"], [0, 1, 1], atol=1e-15)


@pytest.mark.parametrize("names", [["a", "b"], ["north", "east"]])
def test_haversine_is_in_kilometres(names):
    degrees = np.array([[51.5, -0.13], [48.86, 2.35], [-33.87, 151.2], [90, 0], [51.5, -0.1299]])
    frame = pl.DataFrame(degrees, names)
    found = matrix_of(frame[:, ::-1], metric="haversine", columns=names)
    assert_allclose(found, oracles.haversine(degrees), rtol=1e-9)
    assert found[0, 1] == pytest.approx(343, abs=1)
    gappy = frame.vstack(pl.DataFrame([(None, 1.0)], frame.schema, orient="row"))
    assert gappy.cluster.distances(metric="haversine", columns=names)["distance"].null_count() == 5


@pytest.mark.parametrize("metric", get_args(MetricName))
def test_each_metric_obeys_the_laws_that_it_declares(metric):
    frame, options = suited_to(metric, 75)
    found = matrix_of(frame, **options)
    assert np.isfinite(found).all()
    assert_array_equal(found, found.T)
    assert found.min() == found[0, 9] == found.diagonal().max() == 0
    assert_array_equal(frame.cluster.distances(**options)["distance"], squareform(found))
    if METRICS[metric].triangle:
        assert (found <= (found[:, None] + found[None]).min(axis=2) * (1 + 1e-9)).all()
    if metric in get_args(SimilarityName):
        alike = frame.cluster.similarities(form="matrix", **options)["similarity"].to_numpy()
        assert_allclose(alike, 1 - found, atol=1e-15)


@pytest.mark.parametrize("metric", sorted(set(get_args(MetricName)) - {"precomputed"}))
def test_the_same_rows_give_the_same_bits(metric, use_threads):
    frame, options = suited_to(metric, 600)
    order = np.random.default_rng(0).permutation(600)
    use_threads(1)
    expected = matrix_of(frame, **options)[np.ix_(order, order)]
    use_threads(3)
    assert_array_equal(matrix_of(in_chunks(frame[order, ::-1], 50), **options), expected)


@pytest.mark.parametrize("size", [1e-200, 1e200])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "minkowski", "cosine", "tanimoto"])
def test_tiny_and_huge_units(metric, size):
    frame, options = blobs(20, 3, 2)[0], {"metric": metric, "scale": None}
    expected = matrix_of(frame, **options) * size ** METRICS[metric].degree
    assert_allclose(matrix_of(frame * size, **options), expected, rtol=1e-11)


def test_the_long_form_is_keyed_by_row_or_id():
    frame = pl.DataFrame({"shop": list("abc"), "*": [1, 1, 2], "x": [0.0, 3.0, 7.0]})
    numbered = frame[["x"]].cluster.distances(scale=None)
    assert numbered.schema == {"row": pl.UInt32, "row_right": pl.UInt32, "distance": pl.Float64}
    keyed = frame.cluster.distances(id=["shop", "*"], scale=None)
    assert keyed.columns == ["shop", "*", "shop_right", "*_right", "distance"]
    assert keyed.rows() == [("a", 1, "b", 1, 3.0), ("a", 1, "c", 2, 7.0), ("b", 1, "c", 2, 4.0)]
    matrix = frame.cluster.distances(id="shop", columns="x", form="matrix", scale=None)
    assert matrix.schema == {"shop": pl.String, "distance": pl.Array(pl.Float64, 3)}
    assert frame[:1].cluster.distances(id="shop").shape == (0, 3)


def test_the_pairs_of_a_skipped_row_are_null():
    frame = pl.DataFrame({"x": [1.0, None, 4.0]})
    assert frame.cluster.distances(scale=None)["distance"].to_list() == [None, 3.0, None]
    matrix = frame.cluster.distances(frame[1:], form="matrix", scale=None)["distance"]
    assert matrix.to_list() == [[None, 3.0], [None, None], [None, 0.0]]


@pytest.mark.parametrize("metric", sorted(set(get_args(MetricName)) - {"precomputed"}))
def test_against_other_is_a_corner_of_the_joint_matrix(metric):
    frame, options = suited_to(metric, 90)
    expected = matrix_of(frame, **options)[:20, 20:]
    assert_array_equal(matrix_of(frame[:20], frame[20:, ::-1], **options), expected)
    long = frame[:20].cluster.distances(frame[20:], **options)
    assert_array_equal(long["distance"], expected[long["row"], long["row_right"]])
    assert long.height == 20 * 70


def test_other_may_store_the_same_values_in_other_dtypes():
    ours = pl.DataFrame(
        {
            "x": [1, 5],
            "size": pl.Series(["S", "L"], dtype=pl.Enum(["S", "M", "L"])),
            "t": ["a", "b"],
        }
    ).with_columns(s=pl.struct(y=pl.col("x") * 2))
    theirs = pl.DataFrame({"x": [2.5], "size": ["M"], "t": [None], "s": [{"y": 3.0}], "more": [1]})
    options = {"kinds": {"size": "ordinal"}, "scale": None, "column_weights": {"s": 0}}
    expected = np.sqrt(cdist([[1, 0], [5, 2]], [[2.5, 1]], "sqeuclidean") + 2)
    assert_allclose(matrix_of(ours, theirs, **options), expected)


def test_it_does_not_matter_which_side_has_the_nulls_the_enum_or_the_finer_unit():
    size = pl.Series(["S", "L"], dtype=pl.Enum(["S", "M", "L"]))
    one = pl.DataFrame(
        {"b": [None, None], "size": size, "t": pl.Series([1, 2], dtype=pl.Duration("ms"))}
    )
    other = pl.DataFrame({"b": [5], "size": ["M"], "t": pl.Series([1900], dtype=pl.Duration("us"))})
    options = {"metric": "manhattan", "scale": None, "kinds": {"size": "ordinal"}}
    assert_allclose(matrix_of(one, other, **options), [[1.0009], [1.0001]])
    assert_allclose(matrix_of(other, one, **options), [[1.0009, 1.0001]])
    with pytest.raises(ClusterError, match="2 in 'b'"):
        matrix_of(other, one, nulls="error")


def test_values_that_no_common_dtype_holds_are_not_lost():
    pairs = [
        (pl.Series([2**127 + 5], dtype=pl.UInt128), pl.Series([-1], dtype=pl.Int8)),
        (pl.Series([10**15], dtype=pl.Datetime("ms")), pl.Series([1], dtype=pl.Datetime("ns"))),
    ]
    for ours, theirs in pairs:
        with pytest.raises(ClusterError, match="cast one of them"):
            matrix_of(pl.DataFrame({"x": ours}), pl.DataFrame({"x": theirs}), columns="x")


def test_one_row_against_many_leaves_out_what_the_many_show_to_be_free_text():
    many = pl.DataFrame({"note": [f"note {row}" for row in range(50)], "x": np.arange(50.0) ** 2})
    with pytest.warns(ClusterWarning, match="'note'") as caught:
        found = matrix_of(many[2:3], many, scale=None)
    assert len(caught) == 1
    assert_array_equal(found[0], abs(many["x"].to_numpy() - 4))


def test_a_precomputed_matrix_comes_in_columns_or_as_one_array():
    frame = blobs(300, 2, 2)[0].with_row_index("key")
    expected = frame.cluster.distances(id="key")
    matrix = frame.cluster.distances(id="key", form="matrix")
    wide = pl.DataFrame(matrix["distance"].to_numpy()).with_row_index("key")
    for each in (matrix, wide, matrix.cast({"distance": pl.List(pl.Float64)})):
        assert_frame_equal(each.cluster.distances(id="key", metric="precomputed"), expected)
    wide[5, "column_7"] *= 1 + 1e-9
    found = matrix_of(wide, id="key", metric="precomputed")
    assert found[5, 7] == found[7, 5]


def square(*rows):
    return pl.DataFrame(rows, orient="row", strict=False), {"metric": "precomputed"}


NUMBERS = pl.DataFrame({"x": [1.0, 2.0, 500.0], "y": [0, 1, 0], "distance": [7, 8, 9]})


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (*square([0, 1, 2], [1, 0, 3]), "not square: it has 2 rows and 3 columns"),
        (*square([0, 1], [2, 0]), "not symmetric: row 1, column 0 holds 2"),
        (*square([0, None], [1, 0]), "not finite: row 0, column 1 holds null"),
        (*square([0.0, np.inf], [np.inf, 0.0]), "not finite"),
        (*square([0, -1], [-1, 0]), "negative distance"),
        (*square([1.0, 0.5], [0.5, 1.0]), "diagonal that is not zero"),
        (*square(["a", 0, 1], ["b", 1, 0]), "pass it as `id`"),
        (NUMBERS, {"metric": "precomputed", "other": NUMBERS}, "no `other`"),
        (NUMBERS, {"metric": "jaccard", "columns": ["y", "x"]}, "'x' holds numbers other than 0"),
        (NUMBERS, {"metric": "kulczynski"}, "only `similarities`"),
        (NUMBERS, {"metric": "manhatan"}, "did you mean 'manhattan'"),
        (NUMBERS, {"p": 3}, "`p` is given, but `metric` is 'euclidean'"),
        (NUMBERS, {"metric": "minkowski", "p": 0.5}, "at least 1"),
        (NUMBERS, {"metric": "minkowski", "p": np.inf}, "chebyshev"),
        (NUMBERS, {"metric": "cosine", "column_weights": {"x": 2}}, "no term per column"),
        (NUMBERS, {"metric": "hamming", "scale": "zscore"}, "leave `scale` out"),
        (NUMBERS, {"metric": "haversine"}, r"columns=\[latitude, longitude\]"),
        (NUMBERS, {"metric": "haversine", "columns": ["x", "y"]}, "'x' is taken as the latitude"),
        (NUMBERS, {"form": "wide"}, "`form` is 'wide'"),
        (NUMBERS, {"id": "distance"}, "'distance' clashes"),
        (NUMBERS, {"other": NUMBERS.drop("x")}, "`other` lacks the column 'x'"),
        (NUMBERS, {"other": NUMBERS.drop("y"), "id": "y"}, "lacks the `id` column 'y'"),
        (NUMBERS, {"other": NUMBERS.cast({"x": pl.String})}, "Float64 in the frame, but String"),
        (NUMBERS, {"other": NUMBERS.clear()}, "`other` is empty"),
        (NUMBERS, {"other": [1.0]}, "`other` is of type list"),
    ],
)
def test_bad_input(frame, options, message):
    with pytest.raises(ClusterError, match=message):
        frame.cluster.distances(**options)


def test_a_metric_without_a_similarity():
    with pytest.raises(ClusterError, match="'euclidean', which has no similarity"):
        NUMBERS.cluster.similarities(metric="euclidean")


@pytest.mark.parametrize("form", ["long", "matrix"])
def test_too_many_pairs_are_refused_before_the_columns_are_read(form):
    frame = pl.DataFrame({"x": np.full(2_000_000, np.inf)})
    with pytest.raises(ClusterMemoryError, match=r"(?s)needs about 32,000\.0 GB.*`neighbors`"):
        frame.cluster.distances(form=form)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize(("rows", "width"), [(3, 60), (70, 48), (301, 200)])
def test_wide_rows_are_measured_alike_in_every_form(metric, rows, width):
    values = np.random.default_rng(0).normal(size=(rows, width))
    words = np.arange(rows) % 3
    frame = pl.DataFrame({"vector": values, "word": np.array(list("abc"))[words]})
    points = np.hstack([values, np.eye(3)[words]])
    expected = cdist(points, points, metric.replace("manhattan", "cityblock"))
    options = {"metric": metric, "scale": None}
    matrix = matrix_of(frame, **options)
    assert_allclose(matrix, expected, atol=1e-12)
    assert (matrix == matrix.T).all()
    assert (matrix_of(frame[:1], frame, **options) == matrix[:1]).all()
    long = frame.cluster.distances(**options)["distance"].to_numpy()
    assert (long == matrix[np.triu_indices(rows, 1)]).all()
    halves = np.arange(rows) % 2
    assert frame.cluster.evaluate(halves, **options)["silhouette"].item() == pytest.approx(
        silhouette_score(expected * (1 - np.eye(rows)), halves, metric="precomputed")
    )


def test_each_registered_metric_has_a_public_name():
    assert set(METRICS) == {*get_args(MetricName), *get_args(SimilarityName)}


@pytest.mark.parametrize("offset", [0, 3, 1e8])
def test_wide_rows_keep_their_digits_however_near_they_lie(offset):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(7, 700)).repeat(19, axis=0) + offset
    values += rng.normal(size=values.shape) * 10.0 ** rng.integers(-17, 1, (len(values), 1))
    frame = pl.DataFrame({"vector": values})
    matrix = matrix_of(frame, scale=None)
    assert_allclose(matrix, np.linalg.norm(values[:, None] - values, axis=2), rtol=1e-13)
    assert (matrix_of(frame[1:], frame, scale=None) == matrix[1:]).all()
