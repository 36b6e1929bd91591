"""The relatives of k-means beside their peers."""

import warnings

import numpy as np
import polars as pl
import polars.selectors as cs
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import normalize

from benchmarks import data
from benchmarks.peers import zscores
from benchmarks.race import OURS, Race, labelled

STEPS = 20


def _objective_within(share, what):
    """For peers that answer with their objective."""

    def check(answers):
        excess = answers.pop(OURS).summary["objective"].item() / min(answers.values()) - 1
        return excess <= share, f"{what} {excess:+.2%}"

    return check


def _fasterpam(matrix_of):
    import kmedoids

    return lambda seed: kmedoids.fasterpam(matrix_of(), 10, random_state=seed, n_cpu=2).loss


def medoids(rows, columns):
    frame = data.blobs(rows, columns, 10)
    contenders = {OURS: lambda seed: labelled(frame.cluster.kmedoids(10, seed=seed))}
    for dtype in (pl.Float32, pl.Float64):
        contenders[f"FasterPAM {dtype}"] = _fasterpam(
            lambda dtype=dtype: pairwise_distances(zscores(frame, dtype))
        )
    return Race(contenders, _objective_within(0.005, "loss"))


def gower_medoids(rows):
    """The peer is given our own matrix, as no other is as quick to make."""
    frame = data.gower_table(rows)

    def matrix():
        return frame.cluster.distances(metric="gower", form="matrix")["distance"].to_numpy()

    def ours(seed):
        return labelled(frame.cluster.kmedoids(10, metric="gower", seed=seed))

    return Race({OURS: ours, "FasterPAM": _fasterpam(matrix)}, _objective_within(0.02, "loss"))


def many_medoids():
    frame = data.gower_table(1_000_000).with_row_index("key")

    def check(answers):
        result, rows = answers[OURS], slice(0, 2000)
        medoids = frame[result.centers["key"]]
        expected = result.model.distances(frame[rows]).select(cs.starts_with("cluster_distance"))
        gap = (expected.min_horizontal() - result.labels["cluster_distance"][rows]).abs().max()
        real = medoids.equals(result.centers.select(frame.columns))
        return real and gap < 1e-12, "real rows, and each row at its nearest"

    def ours(seed):
        return labelled(frame.cluster.kmedoids(10, metric="gower", id="key", seed=seed))

    return Race({OURS: ours}, check)


def spherical(rows, columns):
    """The peer is plain k-means on unit vectors, which is the usual stand-in."""
    frame = pl.DataFrame({"vector": data.blobs(rows, columns, 16).to_numpy(order="c").astype("f4")})

    def peer(seed):
        units = normalize(frame["vector"].to_numpy())
        return KMeans(16, random_state=seed, copy_x=False).fit(units).inertia_

    def check(answers):
        within = answers[OURS].scores(sample=1000)["within_sum_of_squares"].item()
        excess = within / answers["scikit-learn"] - 1
        return excess < 1e-3, f"sum of squares {excess:+.2%}"

    def ours(seed):
        return labelled(frame.cluster.kmeans(16, metric="cosine", seed=seed))

    return Race({OURS: ours, "scikit-learn": peer}, check)


def prototypes(rows):
    from kmodes.kprototypes import KPrototypes

    frame = data.mixed(rows, 8)

    def peer(seed):
        codes = frame.select(cs.string().rank("dense")).to_numpy()
        values = np.hstack([zscores(frame.select(cs.float())), codes])
        model = KPrototypes(8, n_init=1, gamma=2, random_state=seed)
        return model.fit(values, categorical=list(range(8, 14))).cost_

    contenders = {OURS: lambda seed: labelled(frame.cluster.kprototypes(8, seed=seed))}
    return Race(contenders | {"kmodes": peer}, _objective_within(1e-6, "cost"))


def mixture(rows, columns):
    """Both start from the rows nearest to each of the first eight."""
    frame = data.blobs(rows, columns, 8)

    def ours(seed):
        return labelled(
            frame.cluster.gaussian_mixture(8, init=frame.head(8), max_iter=STEPS, tol=0)
        )

    def peer(dtype):
        values = zscores(frame, dtype)
        nearest = pairwise_distances(values, values[:8]).argmin(axis=1)
        parts = [values[nearest == each] for each in range(8)]
        floor = 1e-6 * np.eye(columns)
        precisions = np.linalg.inv([np.cov(part.T, bias=True) + floor for part in parts])
        model = GaussianMixture(
            8,
            tol=0,
            max_iter=STEPS,
            init_params="random_from_data",
            weights_init=np.bincount(nearest) / rows,
            means_init=[part.mean(axis=0) for part in parts],
            precisions_init=(precisions + precisions.transpose(0, 2, 1)) / 2,
        )
        with warnings.catch_warnings(action="ignore"):
            model.fit_predict(values)
        return model

    def check(answers):
        theirs = rows * answers["scikit-learn Float64"].score(zscores(frame))
        gap = abs(answers[OURS].summary["objective"].item() / -theirs - 1)
        return gap < 1e-9, f"log-likelihood within {gap:.0e}"

    peers = {f"scikit-learn {t}": lambda seed, t=t: peer(t) for t in (pl.Float32, pl.Float64)}
    return Race({OURS: ours} | peers, check)


def fuzzy(rows, columns):
    from skfuzzy.cluster import cmeans

    frame = data.blobs(rows, columns, 8)

    def ours(seed):
        with warnings.catch_warnings(action="ignore"):
            result = frame.cluster.fuzzy(8, fuzziness=2, init=frame.head(8), max_iter=STEPS, tol=0)
        return labelled(result).memberships

    def peer(seed):
        values = zscores(frame)
        odds = 1 / np.fmax(pairwise_distances(values[:8], values, metric="sqeuclidean"), 1e-300)
        return cmeans(values.T, 8, 2, 0, STEPS, init=odds / odds.sum(axis=0))[1].T

    def check(answers):
        gap = abs(np.sort(answers[OURS].to_numpy()) - np.sort(answers["scikit-fuzzy"])).max()
        return gap < 1e-9, f"memberships within {gap:.0e}"

    return Race({OURS: ours, "scikit-fuzzy": peer}, check)


def limits(rows):
    """Ten clusters of eight blobs, each within 5% of the even share."""
    from k_means_constrained import KMeansConstrained

    frame, least, most = data.blobs(rows, 8, 8), int(0.095 * rows), int(0.105 * rows)

    def ours(seed):
        result = labelled(frame.cluster.kmeans(10, min_size=least, max_size=most, seed=seed))
        assert result.centers["cluster_size"].is_between(least, most).all()
        return result

    def peer(seed):
        model = KMeansConstrained(10, size_min=least, size_max=most, n_init=1, random_state=seed)
        return model.fit(zscores(frame)).inertia_

    return Race(
        {OURS: ours, "k-means-constrained": peer}, _objective_within(0.005, "sum of squares")
    )


def beside_kmeans(name, setting):
    frame = data.blobs(1_000_000, 8, 30)

    def check(answers):
        k = answers[OURS].summary["k"].item()
        return 24 <= k <= 36, f"{k} clusters"

    def ours(seed):
        return labelled(getattr(frame.cluster, name)(setting, seed=seed))

    def kmeans(seed):
        return labelled(frame.cluster.kmeans(30, seed=seed))

    return Race({OURS: ours, "our kmeans(30)": kmeans}, check)
