"""K-means beside its peers. Each race has its contenders, ours first, and a check of answers."""

import os
import subprocess
import sys
import tempfile
from functools import partial

import polars as pl
from sklearn.metrics import adjusted_rand_score

import polars_cluster
from benchmarks import data, peers
from benchmarks.race import OURS, Race, labelled


def lloyd(rows, columns, k):
    frame = data.blobs(rows, columns, k)

    def ours(seed):
        fit = frame.cluster.kmeans(k, init=frame.head(k), max_iter=20, tol=0, scale="zscore")
        return fit.labels["cluster"]

    def check(answers):
        scores = {name: adjusted_rand_score(answers[OURS], got) for name, got in answers.items()}
        exact, worst = scores["scikit-learn float64"], min(scores.values())
        return (
            exact == 1 and worst > 0.9,
            f"adjusted Rand {exact:.6f} with float64, least {worst:.4f}",
        )

    return Race({OURS: ours, **peers.lloyd_peers(frame, k, 20)}, check)


def compare_squares(ours, theirs, whose, allowed):
    excess = ours.summary["objective"].item() / theirs.inertia_ - 1
    return excess <= allowed, f"sum of squares {excess:+.4%} against {whose}"


def default_kmeans(rows, columns, k, allowed=1e-4):
    frame = data.blobs(rows, columns, k)
    contenders = {
        OURS: lambda seed: labelled(frame.cluster.kmeans(k, seed=seed)),
        "scikit-learn": partial(peers.sklearn_default, frame, k),
    }

    def check(answers):
        best = peers.sklearn_default(frame, k, 0, starts=10)
        return compare_squares(answers[OURS], best, "its best of ten starts", allowed)

    return Race(contenders, check)


def mixed_kmeans(rows, k):
    frame = data.mixed(rows, k)
    contenders = {
        OURS: lambda seed: labelled(frame.cluster.kmeans(k, seed=seed)),
        "scikit-learn": partial(peers.sklearn_pipeline, frame, k),
    }
    return Race(
        contenders,
        lambda got: compare_squares(got[OURS], got["scikit-learn"], "its one start", 1e-4),
    )


def new_process(compiled):
    setup = (
        "import polars as pl; f = pl.DataFrame({'x': [1., 2, 3, 11, 12], 'y': [2., 1, 2, 9, 8]});"
    )
    scripts = {
        OURS: "import polars_cluster; labels = f.cluster.kmeans(2).labels['cluster']",
        "scikit-learn": "from sklearn.cluster import KMeans;"
        "labels = KMeans(2).fit(f.select((pl.all() - pl.all().mean()) / pl.all().std())).labels_",
    }

    def run(script, seed):
        with tempfile.TemporaryDirectory() as empty:
            cache = {} if compiled else {"NUMBA_CACHE_DIR": empty}
            command = [sys.executable, "-c", f"{setup}{script}; print(*labels)"]
            return subprocess.check_output(command, env=os.environ | cache, text=True).split()

    return Race(
        {name: partial(run, script) for name, script in scripts.items()},
        lambda answers: (adjusted_rand_score(*answers.values()) == 1, "the same labels"),
    )


def shapes(name):
    table = pl.read_parquet(data.DATA / "shapes" / f"sipu_{name}.parquet")
    frame, truth = table.drop("label"), table.group_by("label").mean().drop("label").to_numpy()
    k = len(truth)
    contenders = {
        OURS: lambda seed: labelled(polars_cluster.kmeans(frame, k, seed=seed)),
        "scikit-learn, ten starts": partial(peers.sklearn_default, frame, k, starts=10),
    }

    def finds_all(seed):
        found = contenders[OURS](seed).centers.select(frame.columns).to_numpy()
        squares = ((found[:, None] - truth[None]) ** 2).sum(axis=2)
        return len(set(squares.argmin(axis=0))) == len(set(squares.argmin(axis=1))) == k

    def check(answers):
        hits = sum(map(finds_all, range(10)))
        return hits == 10, f"every cluster found for {hits} seeds of 10"

    return Race(contenders, check)
