"""Prediction and groups beside their peers."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import data, peers
from benchmarks.race import OURS, Race, SelfTimed

_PART_ROWS = 1_000_000
_SCAN = """
import re, sys, time
import polars as pl, polars_cluster
model, source, target, parts, predicts = sys.argv[1:]
model = polars_cluster.load(model)
model.predict(pl.read_parquet(source, n_rows=200_000))
start, plan = time.perf_counter(), pl.scan_parquet([source] * int(parts))
(model.predict(plan) if int(predicts) else plan).sink_parquet(target)
seconds = time.perf_counter() - start
print(seconds, int(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1]) / 1e3)
"""


def predict(rows, calls=1):
    """The peer's pipeline is given our centres, so that the labels can be compared."""
    frame = data.mixed(max(rows, 100_000), 8)
    training, new = frame.head(100_000), frame.tail(rows)
    result = training.cluster.kmeans(8, tol=0)
    model, labels = result.model, result.labels["cluster"].to_numpy()

    def repeated(predictor):
        return lambda seed: [predictor.predict(new) for _ in range(calls)].pop()

    contenders = {OURS: repeated(model)}
    for form, sparse in (("dense", False), ("sparse", True)):
        encoder = peers.sklearn_encoder(training, sparse)
        points = encoder.fit_transform(training)
        centres = np.vstack([np.asarray(points[labels == each].mean(axis=0)) for each in range(8)])
        pipeline = make_pipeline(encoder, KMeans(8, init=centres, n_init=1).fit(points))
        contenders[f"scikit-learn, {form}"] = repeated(pipeline)

    def check(answers):
        ours = answers.pop(OURS)["cluster"].to_numpy()
        share = min((ours == each).mean() for each in answers.values())
        return share == 1, f"{share:.4%} of the labels are the same"

    return Race(contenders, check)


def scan(parts):
    """Each run is a process of its own, whose peak memory then shows. It needs Linux."""
    folder = tempfile.TemporaryDirectory()

    def paths():
        return [Path(folder.name) / name for name in ("model", "part.parquet", "out.parquet")]

    frame = data.mixed(_PART_ROWS, 8)
    frame.write_parquet(paths()[1])
    (result := frame.cluster.kmeans(8)).model.save(paths()[0])

    def run(parts, predicts):
        command = [sys.executable, "-c", _SCAN, *paths(), str(parts), str(int(predicts))]
        seconds, megabytes = map(float, subprocess.check_output(command).split())
        return SelfTimed(megabytes, seconds)

    def check(answers):
        fifth = run(parts // 5, True).answer
        written = pl.scan_parquet(paths()[2]).tail(_PART_ROWS).collect()
        peaks = f"{answers[OURS]:.0f} MB, or {fifth:.0f} on a fifth of the rows"
        return written.equals(result.frame), f"peak {peaks}; {answers['no predict']:.0f} without"

    contenders = {OURS: lambda seed: run(parts, True), "no predict": lambda seed: run(parts, False)}
    return Race(contenders, check)


def _groups(count, rows, skewed):
    frame = data.blobs(count * rows, 6, 3)
    frame = frame.with_columns(pl.col("x0", "x1").exp()) if skewed else frame
    return frame.with_columns(group=np.random.default_rng(1).permutation(frame.height) % count)


def _parts(frame):
    """The quickest way that we found to each group's array."""
    ordered = frame.sort("group", maintain_order=True)
    return np.split(ordered.drop("group").to_numpy(order="c"), ordered["group"].n_unique())


def grouped_kmeans(count, rows, k, *, over=False, skewed=False):
    frame = _groups(count, rows, skewed)

    def ours(seed):
        if over:
            return frame.select(pl.exclude("group").cluster.kmeans(k, seed=seed).over("group"))
        return frame.cluster.kmeans(k, group_by="group", seed=seed).labels

    def loop(seed):
        fits = (KMeans(k, random_state=seed, copy_x=False) for _ in range(count))
        return [
            f.fit(StandardScaler().fit_transform(p))
            for f, p in zip(fits, _parts(frame), strict=True)
        ]

    def check(answers):
        plain = frame.cluster.kmeans(k, group_by="group", scale="zscore").summary["objective"]
        excess = plain.sum() / sum(fit.inertia_ for fit in answers["scikit-learn"]) - 1
        return excess <= 0, f"sum of squares of z-scores {excess:+.2%}"

    return Race({OURS: ours, "scikit-learn": loop}, check)


def grouped_ward(count, rows, k):
    import fastcluster
    from scipy.cluster.hierarchy import fcluster

    frame = _groups(count, rows, False)

    def ours(seed):
        return frame.cluster.hierarchical(k, group_by="group", scale="zscore").labels

    def loop(seed):
        trees = (fastcluster.linkage((p - p.mean(0)) / p.std(0), "ward") for p in _parts(frame))
        return [fcluster(tree, k, "maxclust") for tree in trees]

    def check(answers):
        labels = _parts(answers[OURS].select("group", "cluster"))
        least = min(map(adjusted_rand_score, map(np.ravel, labels), answers["fastcluster"]))
        return least == 1, f"least adjusted Rand {least:.4f}"

    return Race({OURS: ours, "fastcluster": loop}, check)
