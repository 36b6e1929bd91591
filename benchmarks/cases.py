"""The table of cases. Each builds its contenders, ours first, and a check of their answers."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
from sklearn.metrics import adjusted_rand_score

import polars_cluster
from benchmarks import data, peers

OURS = "polars_cluster"


@dataclass(frozen=True)
class Race:
    contenders: dict[str, Callable]  # each takes the round's number as its seed
    check: Callable  # from each contender's last answer to (whether they agree, the evidence)


@dataclass(frozen=True)
class Case:
    race: Callable[[], Race]
    ratio: float | None = None  # the target: the fastest peer's time over ours
    rounds: int = 7
    memory_share: float | None = None  # the most that ours may be of that peer's
    megabytes: float | None = None
    seconds: float | None = None
    warm_up: bool = True  # whether the peers, like ours, first run once untimed


def labelled(result):
    """The result, with its labels computed."""
    assert result.labels.height
    return result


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


def ward(rows, columns):
    frame = data.blobs(rows, columns, 8)
    contenders = {
        OURS: lambda seed: labelled(frame.cluster.hierarchical(8)),
        "fastcluster": lambda seed: peers.fastcluster_ward(frame, 8),
    }

    def check(answers):
        tree, labels = answers["fastcluster"]
        gap = np.abs(answers[OURS].to_scipy()[:, 2] / tree[:, 2] - 1).max()
        same = adjusted_rand_score(answers[OURS].labels["cluster"], labels) == 1
        return gap < 1e-9 and same, f"heights within {gap:.0e}"

    return Race(contenders, check)


def ward_growth(rows, columns):
    large, small = data.blobs(rows, columns, 8), data.blobs(rows // 10, columns, 8)
    contenders = {
        OURS: lambda seed: labelled(large.cluster.hierarchical(8)),
        "ours, a tenth of the rows": lambda seed: labelled(small.cluster.hierarchical(8)),
    }

    def check(answers):
        # The merges of z-scored columns must add up to the whole sum of squares.
        gap = abs((answers[OURS].to_scipy()[:, 2] ** 2).sum() / (2 * rows * columns) - 1)
        return gap < 1e-9, f"merges add up to the total within {gap:.0e}"

    return Race(contenders, check)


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


CASES = {
    "lloyd-1Mx8-k8": Case(partial(lloyd, 1_000_000, 8, 8), 4, rounds=11),
    "lloyd-1Mx16-k32": Case(partial(lloyd, 1_000_000, 16, 32), 4, rounds=11),
    "lloyd-200kx128-k256": Case(partial(lloyd, 200_000, 128, 256), 2, rounds=5),
    "kmeans-1Mx16-k32": Case(partial(default_kmeans, 1_000_000, 16, 32), 4),
    "kmeans-1M-mixed-k8": Case(partial(mixed_kmeans, 1_000_000, 8), 8, memory_share=1 / 3),
    "kmeans-1k-mixed-k8": Case(partial(mixed_kmeans, 1_000, 8), 1, rounds=31),
    **{
        f"shapes-{name}": Case(partial(shapes, name), 2, rounds=5)
        for name in ("s1", "a1", "unbalance", "birch1")
    },
    "ward-100kx8": Case(partial(ward, 100_000, 8), 40, rounds=3, warm_up=False),
    "ward-30kx32": Case(partial(ward, 30_000, 32), 10, rounds=3, warm_up=False),
    "ward-1Mx3": Case(partial(ward_growth, 1_000_000, 3), 1 / 15, megabytes=1000),
    "startup-compiled": Case(partial(new_process, compiled=True), 1),
    "startup-first-ever": Case(partial(new_process, compiled=False), rounds=3, seconds=10),
}
