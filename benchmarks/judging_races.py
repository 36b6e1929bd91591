"""Silhouettes, the choice of k, and the members that explain a result."""

import time
import warnings
from operator import attrgetter

import numpy as np
import polars as pl
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.metrics import silhouette_score
from sklearn.metrics.cluster import contingency_matrix
from sklearn.preprocessing import StandardScaler

from benchmarks import data
from benchmarks.race import OURS, Race, SelfTimed, labelled
from polars_cluster import ClusterWarning, compare

PLOTS = ("scatter", "profile", "silhouette", "candidates", "dendrogram", "migration")
MEMBERS = {"profile": "profile", "scores": "scores"} | {f"plot-{n}": f"plot.{n}" for n in PLOTS}


def _scaled(frame):
    return StandardScaler().fit_transform(frame.to_numpy(order="c"))


def silhouette(rows, columns, metric="euclidean"):
    """Ours computes the other default indices too."""
    frame = data.blobs(rows, columns, 8)
    labels = frame.cluster.kmeans(8).labels["cluster"]

    def ours(seed):
        scores = frame.cluster.evaluate(labels, sample=None, scale="zscore", metric=metric)
        return scores["silhouette"].item()

    def peer(seed):
        return silhouette_score(_scaled(frame), labels.to_numpy(), metric=metric)

    def check(answers):
        gap = abs(answers[OURS] - answers["scikit-learn"])
        return gap <= 1e-9, f"within {gap:.0e}" if gap else "equal"

    return Race({OURS: ours, "scikit-learn": peer}, check)


def choose(rows, columns):
    frame, counts = data.blobs(rows, columns, 8), range(2, 11)

    def ours(seed):
        return labelled(frame.cluster.kmeans(counts, seed=seed))

    def loop(seed):
        points, found = _scaled(frame), []
        for k in counts:
            fit = KMeans(k, random_state=seed).fit(points)
            width = silhouette_score(points, fit.labels_, sample_size=10_000, random_state=seed)
            found.append((fit.inertia_, width))
        return np.array(found)

    def check(answers):
        objectives = answers[OURS].candidates["objective"].to_numpy()
        excess = (objectives / answers["scikit-learn"][:, 0]).mean() - 1
        return excess <= 0, f"sums of squares {excess:+.2%} on average"

    return Race({OURS: ours, "scikit-learn": loop}, check)


def rule(tables=300):
    """How often the true k is picked, on tables that played no part in setting the rule."""

    def table(seed):
        rng = np.random.default_rng(seed)
        k, columns = int(rng.integers(2, 13)), int(rng.choice([2, 3, 5, 10]))
        sizes, spreads = rng.integers(40, 200, k), rng.uniform(0.4, 1.4, k)
        values = make_blobs(sizes, columns, cluster_std=spreads, random_state=seed)[0]
        return pl.DataFrame(values), k

    frames, truths = zip(*map(table, range(5000, 5000 + tables)), strict=True)

    def ours(seed):
        with warnings.catch_warnings(action="ignore", category=ClusterWarning):
            return [frame.cluster.kmeans(range(2, 17)).candidates for frame in frames]

    def check(answers):
        widths = pl.col("silhouette").filter(~pl.col("set_aside"))
        rules = {
            "ours": pl.col("picked"),
            "best silhouette": pl.col("silhouette") == pl.col("silhouette").max(),
            "largest within 1% of it": ~pl.col("set_aside")
            & (pl.col("silhouette") >= 0.99 * widths.max()),
        }
        hits = {
            name: sum(
                c.filter(picks)["k"].max() == k for c, k in zip(answers[OURS], truths, strict=True)
            )
            for name, picks in rules.items()
        }
        listing = ", ".join(f"{name} {count}" for name, count in hits.items())
        return hits["ours"] == max(hits.values()), f"true k of {tables}: {listing}"

    return Race({OURS: ours}, check)


def stability(rows, columns, resamples=20):
    frame = data.blobs(rows, columns, 8)
    result = frame.cluster.kmeans(8)
    labels = result.labels["cluster"].to_numpy()

    def loop(seed):
        points, rng, found = _scaled(frame), np.random.default_rng(seed), []
        for _ in range(resamples):
            drawn = rng.integers(rows, size=rows)
            again = KMeans(8, random_state=seed).fit_predict(points[drawn])
            cells = contingency_matrix(labels[drawn], again)
            found.append((cells / (cells.sum(0) + cells.sum(1)[:, None] - cells)).max(axis=1))
        return np.mean(found)

    def check(answers):
        ours, theirs = answers[OURS]["jaccard"].mean(), answers["scikit-learn"]
        return ours >= theirs - 0.01, f"mean Jaccard {ours:.3f}; the loop {theirs:.3f}"

    return Race(
        {OURS: lambda seed: result.stability(resamples, seed=seed), "scikit-learn": loop}, check
    )


def beside_the_fit(member):
    """The first call on a new result, so that nothing is known yet."""
    frame = data.blobs(1_000_000, 16, 32)

    def fit(seed):
        return labelled(frame.cluster.kmeans(32, seed=seed))

    def tree(seed):
        return labelled(frame.cluster.hierarchical(32, summarize=2000, seed=seed))

    def comparison(seed):
        return compare(fit(seed), fit(seed + 1))

    owner = {"plot.dendrogram": tree, "plot.migration": comparison}.get(member, fit)

    def ours(seed):
        result, start = owner(seed), time.perf_counter()
        return SelfTimed(attrgetter(member)(result)(), time.perf_counter() - start)

    def check(answers):
        found = answers[OURS]
        if isinstance(found, pl.DataFrame):
            return found.height in (1, 32 * 16), f"{found.height} x {found.width} frame"
        rows = sum(map(len, found.to_dict()["datasets"].values()))
        return 0 < rows <= 5000, f"a valid chart of {rows:,} rows"

    return Race({OURS: ours, "our fit": fit}, check)
