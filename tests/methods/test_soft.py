"""`fuzzy` and `gaussian_mixture`."""

import json
import warnings
from typing import get_args

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy.stats import multivariate_normal, norm
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

import polars_cluster
from polars_cluster import ClusterError, ClusterWarning
from polars_cluster.engines.mixture import Covariance
from tests import centre_oracles as oracles
from tests.tables import blobs, mixed

SOFT = pytest.mark.parametrize("method", [polars_cluster.fuzzy, polars_cluster.gaussian_mixture])


def texts(rows, columns, k, seed=0):
    """Each class prefers one of four levels in each column."""
    rng = np.random.default_rng(seed)
    kind, liked = rng.integers(k, size=rows), rng.integers(4, size=(k, columns))
    levels = np.where(
        rng.random((rows, columns)) < 0.8, liked[kind], rng.integers(4, size=(rows, columns))
    )
    return pl.DataFrame(np.array(list("abcd"))[levels].tolist(), orient="row"), kind


def aligned(ours, theirs):
    """Their columns in the order of ours."""
    return theirs[:, (ours.T @ theirs / np.linalg.norm(theirs, axis=0)).argmax(axis=1)]


def test_fuzzy_matches_cmeans_of_r(data):
    expected = json.loads((data / "reference" / "cmeans_iris.json").read_text())["values"]
    frame = pl.read_csv(data / "reference" / "iris.csv").drop("Species")
    for options, close in (({"init": frame[[0, 50, 100]], "tol": 1e-15}, 1e-6), ({}, 1e-3)):
        result = frame.cluster.fuzzy(3, scale=None, **options)
        ours = result.memberships.to_numpy()
        assert_allclose(ours, aligned(ours, np.array(expected["membership"])), atol=close)
        assert_allclose(sorted(result.centers[:, 2:].rows()), expected["centers"], atol=close)
        assert result.summary["objective"].item() == pytest.approx(expected["objective"])
        coefficient = result.scores()["partition_coefficient"].item()
        assert coefficient == pytest.approx(expected["partition_coefficient"], abs=close)
        assert "fuzziness 2" in repr(result)


@pytest.mark.parametrize("fuzziness", [1.1, 1.5, 2, 3])
def test_fuzzy_steps_on_mixed_rows_follow_the_definition(fuzziness):
    frame = mixed(3000)
    values, starts = frame.cluster.encode().to_numpy(), frame.head(4)
    # The first step, with a row on each centre, would divide by zero in the plain formula.
    centres = values[:4] + 1e-13
    for _ in range(4):
        degrees, centres = oracles.fuzzy_step(values, centres, fuzziness)
    with warnings.catch_warnings(action="ignore", category=ClusterWarning):
        ours = frame.cluster.fuzzy(4, fuzziness=fuzziness, init=starts, max_iter=3).memberships
    assert_allclose(np.sort(ours.to_numpy()), np.sort(degrees), atol=1e-9)


def test_a_row_on_a_fuzzy_centre_has_membership_one():
    frame = pl.DataFrame({"x": [0.1] * 3 + [0.7] * 2, "t": list("aaabb")})
    for fuzziness in (None, 1.7):
        found = frame.cluster.fuzzy(2, fuzziness=fuzziness).memberships
        assert found.rows() == [(1, 0)] * 3 + [(0, 1)] * 2


def test_fuzzy_centres_do_not_collapse_by_default():
    frame, kind = texts(3000, 14, 10)
    result = frame.cluster.fuzzy(10)
    assert adjusted_rand_score(kind, result.labels["cluster"]) > 0.95
    assert result.scores()["partition_coefficient"].item() > 0.2
    with pytest.warns(ClusterWarning, match="all but coincide"):
        frame.cluster.fuzzy(10, fuzziness=2)


@pytest.mark.parametrize("covariance", get_args(Covariance))
@pytest.mark.parametrize("columns", [1, 2, 9])
def test_a_mixture_steps_as_scikit_learn_does(covariance, columns):
    frame = blobs(2500, columns, 3, separation=1.5)[0].cluster.encode(scale="zscore")
    values, kind = frame.to_numpy(), covariance.replace("diagonal", "diag")
    nearest = np.linalg.norm(values[:, None] - values[:3], axis=2).argmin(axis=1)
    peer = GaussianMixture(3, covariance_type=kind, max_iter=6, tol=0)
    peer._initialize_parameters = lambda x, *_, **__: peer._initialize(x, np.eye(3)[nearest])
    with warnings.catch_warnings(action="ignore"):
        peer.fit(values)
    result = frame.cluster.gaussian_mixture(
        3, covariance=covariance, init=frame.head(3), max_iter=6, tol=0
    )
    ours, scores = result.memberships.to_numpy(), result.scores().row(0, named=True)
    assert_allclose(ours, aligned(ours, peer.predict_proba(values)), atol=1e-9)
    assert scores["log_likelihood"] == pytest.approx(2500 * peer.score(values), rel=1e-11)
    assert (scores["aic"], scores["bic"]) == pytest.approx((peer.aic(values), peer.bic(values)))
    means = ours.T @ values / ours.sum(axis=0)[:, None]
    assert result.summary["objective"].item() == -scores["log_likelihood"]
    assert_allclose(sorted(result.centers[:, 2:].rows()), sorted(map(tuple, means)))


def test_levels_and_tags_are_categorical_within_a_component():
    frame = mixed(600).select("x000", "x001", "word", pl.col("tags").fill_null([]))
    result = frame.cluster.gaussian_mixture(3, scale=None, tol=1e-13, max_iter=3000)
    degrees, values = result.memberships.to_numpy(), frame.select("x000", "x001").to_numpy()
    facts = [frame["word"].fill_null("").to_numpy()]
    facts += [frame["tags"].list.contains(tag).to_numpy() for tag in "abcd"]
    joint = []
    for weights in degrees.T:
        mean, spread = np.average(values, 0, weights), np.cov(values.T, aweights=weights, bias=True)
        chances = [np.equal.outer(each, each) @ weights / weights.sum() for each in facts]
        joint.append(
            weights.mean() * multivariate_normal(mean, spread).pdf(values) * np.prod(chances, 0)
        )
    assert_allclose(degrees.T, joint / np.sum(joint, axis=0), atol=5e-3)
    scores = result.scores()
    assert scores["log_likelihood"].item() == pytest.approx(
        np.log(np.sum(joint, 0)).sum(), rel=1e-4
    )
    parameters = 2 + 3 * (2 + 3 + frame["word"].n_unique() - 1 + 4)
    assert scores["aic"].item() == pytest.approx(
        2 * parameters - 2 * scores["log_likelihood"].item()
    )


@pytest.mark.parametrize("covariance", get_args(Covariance))
def test_missing_numbers_are_left_out_of_the_likelihood(covariance):
    rng, kind = np.random.default_rng(0), np.arange(900) % 3
    values = rng.normal(size=(900, 3)) @ (np.eye(3) + 0.5 * (covariance in ("full", "tied")))
    values += np.array([[0, 0, 0], [9, 0, 0], [0, 9, 0]])[kind]
    values[::5, 2] = values[1:99:7, 0] = np.nan
    frame = pl.DataFrame(values)
    result = frame.cluster.gaussian_mixture(range(1, 7), covariance=covariance, scale=None)
    assert adjusted_rand_score(kind, result.labels["cluster"]) > 0.95
    assert result.model.predict(frame).equals(result.frame)


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_one_component_with_gaps_has_the_greatest_likelihood(covariance):
    values = np.random.default_rng(0).normal(size=(60, 2)) @ [[1, 2], [0, 1]]
    values[::3, 1] = np.nan
    (x, y), known = values.T, np.arange(60) % 3 > 0
    # The likelihood factors into that of x, and that of the known y given x.
    residuals = y[known] - np.polyval(
        np.polyfit(x[known], y[known], int(covariance == "full")), x[known]
    )
    expected = sum(norm.logpdf(v, v.mean(), v.std()).sum() for v in (x, residuals))
    options = {"covariance": covariance, "scale": None, "tol": 1e-12}
    found = pl.DataFrame(values).cluster.gaussian_mixture(1, **options).summary["objective"]
    assert -found.item() == pytest.approx(expected)


def test_a_tiny_component_keeps_its_row():
    frame = pl.DataFrame({"a": list("aabb"), "b": list("xyxy"), "w": [1e5, 1e5, 1e5, 1.0]})
    assert frame.cluster.gaussian_mixture(4, row_weights="w").centers.height == 4


def test_bic_picks_the_components_of_a_range():
    frame, kind = texts(4000, 12, 10)
    result = frame.cluster.gaussian_mixture(range(8, 13))
    assert result.candidates.filter("picked")["k"].item() == 10
    assert result.candidates["bic"].min() == result.scores()["bic"].item()
    assert adjusted_rand_score(kind, result.labels["cluster"]) > 0.9


def test_bic_tells_one_cloud_from_two_that_cross():
    rng = np.random.default_rng(0)
    cloud = rng.normal(size=(600, 2)) * [8, 1]
    cross = pl.DataFrame(np.vstack([cloud, cloud[:, ::-1] + 1]))
    assert cross.cluster.gaussian_mixture(range(1, 5)).summary["k"].item() == 2
    with pytest.warns(ClusterWarning, match="no cluster structure"):
        assert pl.DataFrame(cloud).cluster.gaussian_mixture(range(1, 5)).summary["k"].item() == 1


@pytest.mark.parametrize("covariance", get_args(Covariance))
@pytest.mark.parametrize("scale", [None, "auto"])
def test_equal_rows_and_sentinels_keep_a_positive_variance(covariance, scale):
    rng = np.random.default_rng(0)
    x = np.repeat([0, 9999, 1e9], [200, 30, 2])
    frame = pl.DataFrame({"x": x, "copy": 3 * x, "y": rng.normal(size=232) * (x == 0)})
    result = frame.cluster.gaussian_mixture(4, covariance=covariance, scale=scale)
    assert np.isfinite(result.scores()["bic"].item())
    assert_allclose(result.memberships.sum_horizontal(), 1)
    assert result.centers.height == 4


@SOFT
def test_heavy_duplicates_leave_no_empty_cluster(method):
    frame = texts(12, 3, 12)[0].unique(maintain_order=True)
    frame = frame[np.repeat(np.arange(frame.height), 10 ** (np.arange(frame.height) % 4))]
    for k in range(2, frame.n_unique() + 1):
        assert method(frame, k).labels["cluster"].n_unique() == k


@SOFT
def test_memberships_of_the_result_and_its_model_agree(method):
    frame = mixed(400).with_columns(g=np.minimum(np.arange(400), 2), key=np.arange(400))
    frame = frame.with_columns(pl.col("g").replace(1, 0))
    result = method(frame, 3, group_by="g", id="key", name="s")
    ours = result.memberships
    assert ours.columns == ["g", "key", *(f"s_membership_{n}" for n in range(3))]
    assert ours["s_membership_2"].null_count() == 2
    assert np.nanargmax(ours[:, 2:].to_numpy(), axis=1).tolist() == result.labels["s"].to_list()
    assert_frame_equal(result.model.memberships(frame.lazy()).collect().select(ours.columns), ours)
    far = frame.tail(2).with_columns(x000=pl.Series([1e300, -1e30]), word=pl.lit("unseen"))
    assert_allclose(result.model.memberships(far)[:, -3:].sum_horizontal(), 1)


def test_errors_name_the_cause():
    frame = mixed(30)
    for call, message in (
        (lambda: frame.cluster.fuzzy(2, fuzziness=1), "must be above 1"),
        (
            lambda: frame.cluster.fuzzy(2, metric="gower"),
            "takes only euclidean, mahalanobis, oblique",
        ),
        (lambda: frame.cluster.gaussian_mixture(2, covariance="diag"), "did you mean 'diagonal'"),
        (lambda: frame.cluster.gaussian_mixture(2, metric="cosine"), "takes only euclidean\n"),
        (lambda: frame.cluster.kmeans(2).memberships, "no memberships"),
        (lambda: frame.cluster.hierarchical(2).model.memberships(frame.lazy()), "no memberships"),
    ):
        with pytest.raises(ClusterError, match=message):
            call()
