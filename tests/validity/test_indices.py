"""`scores`, `silhouettes` and `evaluate` against definitions, scikit-learn and R."""

from typing import get_args

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy.stats import norm
from sklearn import metrics

import polars_cluster
from polars_cluster import ClusterTypeError, ClusterValueError
from polars_cluster.distances.metrics import METRICS, MetricName
from tests import validity_oracles as oracles
from tests.tables import blobs, matrix_of, mixed, suited_to

POINTS = pl.DataFrame(
    {"x": [1, 2, 2, 3, 8, 9, 9, 11, 4, 5, 15, 2], "y": [1, 1, 3, 2, 7, 9, 6, 8, 12, 14, 1, 1]}
)
LABELS = [1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 4, 1]


def scored(frame, labels, **options):
    return frame.cluster.evaluate(labels, **options).row(0, named=True)


def assert_has(found, expected, **tolerance):
    assert {name: found[name] for name in expected} == pytest.approx(expected, **tolerance)


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("euclidean", (0.685139923482681, 66.0757720471187, 1.84390889145858, 17.45)),
        ("manhattan", (0.701691925840111, 68.4129793510324, 2, 28.25)),
    ],
)
def test_values_from_cluster_stats_of_r_fpc(metric, expected):
    names = "silhouette", "calinski_harabasz", "dunn", "within_sum_of_squares"
    found = scored(POINTS, LABELS, metric=metric, scale=None, include="dunn")
    assert_has(found, dict(zip(names, expected, strict=True)), rel=1e-13)


def test_worked_by_hand():
    found = scored(pl.DataFrame({"x": [0, 2, 10, 11, 15]}), list("aabbb"), scale=None)
    by_hand = {
        "within_sum_of_squares": 2 + 14,
        "between_sum_of_squares": 2 * 3 / 5 * 11**2,
        "mean_squared_distance": 2 / 5 * 4 + 3 / 5 * (1 + 25 + 16) / 3,
        "davies_bouldin": (1 + 2) / 11,
    }
    assert_has(found, by_hand)
    assert (found["exact"], found["silhouette_error"], found["reason"]) == (True, 0, None)


def test_the_likelihood_is_that_of_round_gaussians():
    values, found = POINTS.to_numpy(), scored(POINTS, LABELS, scale=None)
    expected = sum(
        norm.logpdf(values[rows], values[rows].mean(axis=0), np.sqrt(17.45 / 24)).sum()
        + len(rows) * np.log(len(rows) / 12)
        for rows in oracles.members_of(LABELS).values()
    )
    parameters = 4 * 2 + 3 + 1
    assert found["log_likelihood"] == pytest.approx(expected)
    assert found["aic"] == pytest.approx(2 * parameters - 2 * expected)
    assert found["bic"] == pytest.approx(np.log(12) * parameters - 2 * expected)


@pytest.mark.parametrize(("metric", "width"), [("euclidean", 3), ("euclidean", 60), ("gower", 3)])
def test_long_uneven_clusters_give_the_figures_of_the_whole_matrix(metric, width):
    sizes = [1, 1100, 2, 513, 17, 512, 40]
    labels, rng = np.arange(len(sizes)).repeat(sizes), np.random.default_rng(0)
    values = rng.normal(size=(len(labels), width)) + labels[:, None] / 2
    copies = rng.permutation(np.append(np.arange(len(labels)), np.arange(5, 900, 3)))
    frame, labels = pl.DataFrame(values[copies]), labels[copies]
    matrix, same = matrix_of(frame, metric=metric), labels[:, None] == labels
    expected = {
        "silhouette": metrics.silhouette_score(matrix, labels, metric="precomputed"),
        "dunn": matrix[~same].min() / matrix[same].max(),
    }
    assert_has(scored(frame, labels, metric=metric, include="dunn"), expected, rel=1e-11)


@pytest.mark.parametrize("rows", [30, 700, 3000])
@pytest.mark.parametrize("method", [polars_cluster.kmeans, polars_cluster.hierarchical])
def test_mixed_tables_agree_with_scikit_learn(method, rows):
    frame, truth = mixed(rows)[np.arange(rows) % (rows - 7)], np.arange(rows) % 3
    result, values = method(frame, 5), frame.cluster.encode().to_numpy()
    labels = result.labels["cluster"].to_numpy()
    expected = {
        "silhouette": metrics.silhouette_score(values, labels),
        "calinski_harabasz": metrics.calinski_harabasz_score(values, labels),
        "davies_bouldin": metrics.davies_bouldin_score(values, labels),
        "within_sum_of_squares": result.summary["objective"].item(),
        "rand": metrics.rand_score(truth, labels),
        "adjusted_rand": metrics.adjusted_rand_score(truth, labels),
        "normalized_mutual_information": metrics.normalized_mutual_info_score(truth, labels),
        "fowlkes_mallows": metrics.fowlkes_mallows_score(truth, labels),
        "purity": metrics.cluster.contingency_matrix(truth, labels).max(axis=0).mean() * 5 / rows,
    }
    assert_has(result.scores(truth=truth).row(0, named=True), expected, rel=1e-6)
    assert_has(scored(result.frame, "cluster", truth=truth), expected, rel=1e-6)
    widths = metrics.silhouette_samples(values, labels)
    assert_allclose(result.silhouettes()["silhouette"], widths, atol=1e-7)


@pytest.mark.parametrize("metric", get_args(MetricName))
def test_every_metric_follows_the_definitions(metric):
    frame, options = suited_to(metric, 90)
    result = frame.cluster.hierarchical(4, linkage="complete", **options)
    matrix = (
        frame["distance"].to_numpy() if metric == "precomputed" else matrix_of(frame, **options)
    )
    labels, found = (
        result.labels["cluster"].to_list(),
        result.scores(include="dunn").row(0, named=True),
    )
    widths, others = zip(*oracles.silhouettes(matrix, labels), strict=True)
    rows = result.silhouettes()
    assert_allclose(rows["silhouette"], widths, atol=1e-12)
    for means, neighbor in zip(others, rows["neighbor"], strict=True):
        assert means[neighbor] == pytest.approx(min(means.values()))
    assert_has(found, {"silhouette": np.mean(widths), "dunn": oracles.dunn(matrix, labels)})
    if METRICS[metric].is_euclidean or METRICS[metric].curve is None:
        assert_has(found, oracles.from_pairs(matrix, labels))
    assert scored(frame, labels, **options)["silhouette"] == pytest.approx(found["silhouette"])
    assert (result.scores(include="gap")["gap"].item() is None) == (metric == "precomputed")
    assert 0 < result.stability(3)["jaccard"].min() <= 1


def test_without_means_davies_bouldin_goes_by_medoids():
    frame, labels = blobs(83, 3, 3, seed=1)
    expected = oracles.davies_bouldin_by_medoids(matrix_of(frame, metric="chebyshev"), labels)
    found = scored(frame, labels, metric="chebyshev")
    assert found["davies_bouldin"] == pytest.approx(expected)
    assert (found["bic"], "needs means" in found["reason"]) == (None, True)


def test_the_gap_agrees_with_clusgap_of_r(data):
    frame = pl.read_csv(data / "reference" / "ruspini.csv")
    found = frame.cluster.kmeans(range(1, 7), criterion="gap", scale=None).candidates
    # With d.power = 2, spaceH0 = "original" and 500 tables, whose deviation is 0.08.
    assert_allclose(found["gap"], [-0.105, 0.220, 0.357, 1.362, 1.324, 1.258], atol=0.05)
    assert_allclose(found["gap_error"], 0.08, atol=0.03)
    assert found.filter("picked")["k"].item() == 4
    alone = frame.cluster.kmeans(4, scale=None).scores(include=["gap"])
    assert alone["gap"].item() == pytest.approx(found["gap"][3])


def test_a_cut_scores_its_tree_too():
    for method, name in (("hierarchical", "agglomerative"), ("divisive", "divisive")):
        cut = getattr(POINTS.cluster, method)(3)
        found = cut.scores(include="cophenetic_correlation")
        assert found[f"{name}_coefficient"].item() == cut.coefficient
        assert found["cophenetic_correlation"].item() == cut.cophenetic_correlation()
        assert not {"cophenetic_correlation", "dunn", "gap"} & set(cut.scores().columns)


@pytest.mark.parametrize("metric", ["euclidean", "gower"])
def test_weights_act_as_copies_and_shares_as_their_multiples(metric):
    rng = np.random.default_rng(0)
    frame = mixed(80).with_columns(c=rng.integers(3, size=80), t=rng.integers(2, size=80))
    weights = rng.integers(4, size=80)
    options = {"truth": "t", "metric": metric, "include": "dunn", "scale": "range"}
    copies = frame[np.arange(80).repeat(weights)].cluster.evaluate("c", **options).drop("rows")
    weighted = frame.with_columns(w=weights).cluster.evaluate("c", row_weights="w", **options)
    assert_frame_equal(weighted.drop("rows"), copies)
    shares = frame.with_columns(w=1e-3).cluster.evaluate("c", row_weights="w", **options)
    sums = ["within_sum_of_squares", "between_sum_of_squares"]
    assert_frame_equal(shares.drop(sums), frame.cluster.evaluate("c", **options).drop(sums))


def test_weightless_and_skipped_rows_shape_no_silhouette():
    frame = pl.DataFrame({"x": [0, 2, 10, 12, 3, None], "w": [1, 1, 1, 1, 0, 1]})
    result = frame.cluster.kmeans(2, row_weights="w", scale=None)
    expected = [9 / 11, 7 / 9, 7 / 9, 9 / 11, 6 / 8]
    assert result.silhouettes()["silhouette"].to_list() == pytest.approx([*expected, None])
    assert result.scores()["silhouette"].item() == pytest.approx(np.mean(expected[:4]))


@pytest.mark.parametrize("metric", ["euclidean", "mahalanobis", "gower"])
def test_groups_score_as_they_would_alone(metric):
    rng = np.random.default_rng(0)
    frame = (
        mixed(2600)
        .drop("tags")
        .with_columns(
            g=rng.choice(list("abc"), 2600, p=[0.9, 0.07, 0.03]), c=rng.integers(-1, 3, 2600)
        )
    )
    frame = frame.with_columns(c=pl.when(g="c").then(-1).otherwise("c"))
    options = {"metric": metric, "include": "dunn", "truth": "flag"}
    together = frame.cluster.evaluate("c", group_by="g", **options)
    alone = [frame.filter(g=g).drop("g").cluster.evaluate("c", **options) for g in "abc"]
    assert_frame_equal(together.drop("g"), pl.concat(alone))


def test_noise_is_left_out_and_counted():
    expected = scored(POINTS[:9], LABELS[:9], scale=None) | {"noise_share": 0.25}
    for mark, options in ((None, {}), (-1, {}), (float("nan"), {}), (0, {"noise": 0})):
        assert scored(POINTS, LABELS[:9] + [mark] * 3, scale=None, **options) == expected
    assert scored(POINTS, LABELS[:9] + [-1] * 3, noise=None)["k"] == 4


def test_any_kind_of_label_will_do():
    expected = scored(POINTS, LABELS)
    texts = [f"<{label}>" for label in LABELS]
    for labels in (
        texts,
        np.array(texts),
        pl.Series(texts, dtype=pl.Categorical),
        np.float32(LABELS),
    ):
        assert scored(POINTS, labels) == pytest.approx(expected)
    lazy = POINTS.with_columns(segment=pl.Series(texts)).lazy().cluster.evaluate("segment")
    assert lazy.collect().row(0, named=True) == pytest.approx(expected)


def test_only_the_labels_own_column_is_no_feature():
    expected = scored(POINTS, (POINTS["x"] > 4).to_list())
    assert scored(POINTS, POINTS["x"] > 4) == expected
    frame = POINTS.with_columns(c=pl.col("x") > 4)
    assert scored(frame, frame["c"]) == scored(frame, "c") == expected


def test_labels_from_pandas():
    table = pd.DataFrame(POINTS.to_dict(as_series=False) | {"c": LABELS})
    expected = scored(POINTS, LABELS)
    for labels in (table["c"], table["c"].to_numpy()):
        assert polars_cluster.evaluate(table, labels).row(0, named=True) == expected
    for dtype in ("string", "Int64", "category", "datetime64[s]", object):
        found = scored(POINTS, pd.Series([None, 1, 2] * 4, dtype=dtype))
        assert (found["k"], found["noise_share"]) == (2, 1 / 3)


def test_the_error_of_a_sample_covers_its_bias():
    frame, labels = blobs(6000, 3, 1)[0], np.arange(6000) % 12
    exact, found = (scored(frame, labels, sample=n, metric="manhattan") for n in (None, 1000))
    assert 0.3 < (exact["silhouette"] - found["silhouette"]) / found["silhouette_error"] < 2
    seeds = [scored(frame, labels % 2, sample=1000, metric="manhattan", seed=s) for s in range(6)]
    assert min(each["calinski_harabasz"] for each in seeds) >= 0


def test_huge_weights_still_match_classes():
    frame = POINTS.with_columns(w=1e17)
    assert scored(frame, LABELS, truth=LABELS, row_weights="w")["accuracy"] == 1


def test_nulls_in_the_truth_are_left_out():
    found = scored(POINTS, LABELS, truth=[*LABELS[:9], None, None, None])
    assert (found["truth_null_share"], found["adjusted_rand"], found["k"]) == (0.25, 1, 4)
    found = scored(POINTS, LABELS, truth=[None] * 12)
    assert (found["rand"], "`truth` is null" in found["reason"]) == (None, True)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "gower"])
@pytest.mark.parametrize(
    ("labels", "reason"),
    [
        ([0] * 12, "only one cluster"),
        ([-1] * 12, "no row is in a cluster"),
        ([None] * 12, "no row is in a cluster"),
        (range(12), "a cluster of its own"),
    ],
)
def test_degenerate_labels_give_null_and_a_reason(labels, reason, metric):
    found = scored(POINTS, labels, include=["dunn", "gap"], truth=LABELS, metric=metric)
    assert reason in found["reason"]
    assert {found[n] for n in ("silhouette", "calinski_harabasz", "davies_bouldin", "dunn")} == {
        None
    }
    assert not any(value != value for value in found.values())


def test_equal_rows_and_equal_centres_give_null_and_a_reason():
    found = scored(pl.DataFrame({"x": [1, 1, 5, 5]}), [0, 0, 1, 1], include="dunn")
    assert (found["silhouette"], found["calinski_harabasz"], found["dunn"]) == (1, None, None)
    assert found["reason"] == "the rows of each cluster are equal"
    found = scored(pl.DataFrame({"x": [1, 5, 1, 5]}), [0, 0, 1, 1])
    assert (found["silhouette"], found["davies_bouldin"]) == (-0.5, None)
    assert found["reason"] == "two clusters have the same centre"


@pytest.mark.parametrize(("factor", "offset"), [(1, 1e9), (1e-200, 0), (1e200, 0)])
def test_units_and_offsets_blur_nothing(factor, offset):
    names = "silhouette", "calinski_harabasz", "davies_bouldin", "dunn"
    for metric in ("euclidean", "manhattan"):
        options = {"scale": None, "metric": metric, "include": "dunn"}
        expected = scored(POINTS, LABELS, **options)
        found = scored(POINTS * float(factor) + offset, LABELS, **options)
        assert_has(found, {name: expected[name] for name in names})


@pytest.mark.parametrize(("columns", "k"), [(2, 2), (16, 12)])
def test_a_sampled_silhouette_is_within_its_standard_error(columns, k):
    frame, labels = blobs(12_000, columns, k, separation=1.0)
    exact = scored(frame, labels)
    found = [scored(frame, labels, sample=2000, seed=seed) for seed in range(40)]
    deviations = [(f["silhouette"] - exact["silhouette"]) / f["silhouette_error"] for f in found]
    assert (exact["exact"], any(each["exact"] for each in found)) == (True, False)
    assert 0.6 < np.sqrt(np.mean(np.square(deviations))) < 1.4


def test_sampled_rows_are_within_their_standard_errors():
    result = blobs(8000, 4, 5)[0].cluster.kmeans(5)
    exact, sampled = result.silhouettes(sample=None), result.silhouettes(sample=1000)
    deviations = (sampled["silhouette"] - exact["silhouette"]) / sampled["silhouette_error"]
    assert (exact["silhouette_error"].max(), 0.5 < deviations.std() < 1.5) == (0, True)


def test_a_sample_sees_small_clusters_and_is_not_needed_for_few_distinct_rows():
    frame = pl.DataFrame({"x": np.append(np.linspace(0, 1, 100_000), [3, 3.1, 3.2])})
    labels = [0] * 100_000 + [1] * 3
    assert scored(frame, labels, scale=None)["silhouette"] == pytest.approx(0.87, abs=0.01)
    assert scored(POINTS[np.arange(120_000) % 12], LABELS * 10_000)["exact"]


def test_scores_are_the_same_for_any_threads_and_row_order(use_threads):
    frame, found = mixed(30_000), []
    for threads, rows in ((1, frame), (3, frame), (2, frame.reverse())):
        use_threads(threads)
        result = rows.cluster.kmeans(4)
        found.append([result.scores(sample=3000), result.stability(2), result.profile()])
    for one, threaded, reversed_ in zip(*found, strict=True):
        assert_frame_equal(one, threaded, check_exact=True)
        assert_frame_equal(one, reversed_, rel_tol=1e-9)


def test_stability_agrees_with_clusterboot_of_r(data):
    frame = pl.read_csv(data / "reference" / "ruspini.csv")
    found = frame.cluster.kmeans(5, scale=None).stability(300)
    assert found["cluster_size"].to_list() == [23, 20, 15, 13, 4]
    # From 1,000 resamples with multipleboot = TRUE, each fitted from 300 starts.
    assert_allclose(found["jaccard"], [0.948, 0.940, 1.0, 0.929, 0.684], atol=0.05)


def test_stability_tells_real_clusters_from_slices():
    rng = np.random.default_rng(0)
    values = np.vstack([rng.normal(size=(600, 6)), rng.normal(30, size=(50, 6))])
    found = pl.DataFrame(values).cluster.hierarchical(5).stability()
    assert found.row(-1) == (4, 50, 1.0, 0.0)
    assert found["jaccard"][:4].max() < 0.6
    assert found["dissolved"][:4].min() > 0.5


@pytest.mark.parametrize(
    ("labels", "options", "error", "message"),
    [
        (LABELS[:5], {}, ClusterValueError, "`labels` has 5 rows, but the frame has 12"),
        (LABELS, {"truth": [1]}, ClusterValueError, "`truth` has 1 row,"),
        ("z", {}, ClusterValueError, "`labels` names 'z'"),
        (3, {}, ClusterTypeError, "not the name of a column"),
        ([[1]] * 12, {}, ClusterTypeError, "not single values"),
        ("x", {"truth": "y"}, ClusterValueError, "compare"),
        (LABELS, {"include": "dun"}, ClusterValueError, "did you mean 'dunn'"),
        (LABELS, {"include": "cophenetic_correlation"}, ClusterValueError, "from no tree"),
        (LABELS, {"sample": 5}, ClusterValueError, "at least 1000"),
    ],
)
def test_errors_name_the_cause(labels, options, error, message):
    with pytest.raises(error, match=message):
        POINTS.cluster.evaluate(labels, **options)


def test_one_cluster_has_no_silhouettes():
    with pytest.raises(ClusterValueError, match="only one cluster"):
        POINTS.cluster.kmeans(1).silhouettes()
