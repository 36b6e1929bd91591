"""Distance matrices and neighbours beside their peers."""

from functools import partial

import numpy as np
import polars as pl
from scipy.spatial.distance import cdist

from benchmarks import data, peers
from benchmarks.race import OURS, Race

# Ours, then SciPy's. Its `hamming` is a share, and its `russellrao` is 1 less our similarity.
SCIPY_METRICS = {
    **{name: name for name in ("euclidean", "sqeuclidean", "chebyshev", "minkowski", "canberra")},
    **{name: name for name in ("mahalanobis", "cosine", "correlation", "jaccard", "dice")},
    "manhattan": "cityblock",
    "matching": "hamming",
    "rogers_tanimoto": "rogerstanimoto",
    "sokal_sneath": "sokalsneath",
    "russell_rao": "russellrao",
}
FLAG_METRICS = {"jaccard", "dice", "matching", "rogers_tanimoto", "sokal_sneath", "russell_rao"}


def matrix(metric, rows, columns):
    frame, power = data.blobs(rows, columns, 8), {"p": 3} if metric == "minkowski" else {}
    frame = frame.select(pl.all() > 0) if metric in FLAG_METRICS else frame
    method = frame.cluster.similarities if metric == "russell_rao" else frame.cluster.distances

    def scipy(seed):
        values = frame.to_numpy(order="c")
        inverse = {"VI": np.linalg.inv(np.cov(values.T))} if metric == "mahalanobis" else {}
        return cdist(values, values, SCIPY_METRICS[metric], **power, **inverse)

    def check(answers):
        ours = answers[OURS].to_series().to_numpy()
        # SciPy leaves some pairs of rows with no true flag undefined.
        gap = np.nanmax(np.abs((1 - ours if metric == "russell_rao" else ours) - answers["cdist"]))
        return gap < 1e-9, f"within {gap:.0e}"

    return Race(
        {
            OURS: lambda seed: method(form="matrix", metric=metric, scale=None, **power),
            "cdist": scipy,
        },
        check,
    )


def gower(rows, peer):
    frame = data.gower_table(rows)
    form, tolerance = ("long", 1e-9) if peer == "R daisy" else ("matrix", 1e-5)

    def check(answers):
        ours = answers[OURS]["distance"].to_numpy()
        gap = np.abs(ours - answers[peer]).max()
        return gap < tolerance, f"within {gap:.0e}"

    theirs = {
        "R daisy": peers.r_daisy,
        "gower, levels coded": partial(peers.gower_package, coded=True),
        "gower, levels as text": partial(peers.gower_package, coded=False),
    }[peer]
    contenders = {
        OURS: lambda seed: frame.cluster.distances(metric="gower", form=form),
        peer: lambda seed: theirs(frame),
    }
    return Race(contenders, check)


def neighbors(rows, columns, n=10):
    frame = data.blobs(rows, columns, 8)

    def check(answers):
        ours = answers.pop(OURS)["row_right"].to_numpy()
        shares = {name: (ours == found[:, 1:].ravel()).mean() for name, found in answers.items()}
        exact = all(share == 1 for name, share in shares.items() if "float32" not in name)
        return exact and min(shares.values()) > 0.999, "the same rows"

    return Race(
        {OURS: lambda seed: frame.cluster.neighbors(n), **peers.neighbour_peers(frame, n)}, check
    )
