"""Hierarchies beside their peers."""

from functools import partial

import numpy as np
import polars.selectors as cs
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from benchmarks import data, peers
from benchmarks.race import OURS, Race, labelled

K = 8


def linkage(name, rows, columns):
    frame = data.blobs(rows, columns, K)

    def ours(seed):
        if name == "divisive":
            return labelled(frame.cluster.divisive(K))
        return labelled(frame.cluster.hierarchical(K, linkage=name))

    def check(answers):
        tree = answers.pop(OURS)
        heights, labels = np.sort(tree.to_scipy()[:, 2]), tree.labels["cluster"]
        gap = max(np.abs(heights / np.sort(theirs) - 1).max() for theirs, _ in answers.values())
        same = all(adjusted_rand_score(labels, theirs) == 1 for _, theirs in answers.values())
        return gap < 1e-9 and same, f"heights within {gap:.0e}"

    return Race({OURS: ours, **peers.linkage_peers(frame, name, K)}, check)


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


def past_the_matrix(name, metric, rows):
    """No peer can run this, so a sample of the merges is checked against the definition."""
    frame = data.gower_table(rows) if metric == "gower" else data.blobs(rows, 8, K)
    values = frame.select(cs.numeric()).to_numpy()
    codes = frame.select(cs.string().rank("dense")).to_numpy() if metric == "gower" else None
    values = values / (np.ptp(values, axis=0) if metric == "gower" else values.std(axis=0))

    def distances(part):
        if metric == "euclidean":
            return cdist(values[part], values)
        mismatches = cdist(codes[part], codes, "hamming") * codes.shape[1]
        return (cdist(values[part], values, "cityblock") + mismatches) / frame.width

    def check(answers):
        tree, gaps = answers[OURS], []
        for k in np.unique(np.geomspace(2, rows, 60).astype(int)):
            labels, after = (tree.cut(each).labels["cluster"].to_numpy() for each in (k, k - 1))
            sizes = np.bincount(labels)
            part = labels == labels[sizes[labels] != np.bincount(after)[after]].max()
            if part.sum() <= 1500:
                if name == "average":
                    reach = np.bincount(labels, distances(part).mean(axis=0)) / sizes
                else:
                    reach = np.zeros(k)
                    np.maximum.at(reach, labels, distances(part).max(axis=0))
                reach[labels[part]] = np.inf
                gaps.append(abs(reach.min() / tree.to_scipy()[rows - k, 2] - 1))
        return max(
            gaps
        ) < 1e-9, f"{len(gaps)} merges are to the nearest cluster, within {max(gaps):.0e}"

    fit = partial(frame.cluster.hierarchical, K, linkage=name, metric=metric)
    return Race({OURS: lambda seed: labelled(fit())}, check)


def summarize(rows, size, threshold):
    """`threshold` gives Birch about as many leaves, on a tenth of the rows."""
    frame = data.blobs(rows, 8, K)
    tenth = frame.head(rows // 10)
    contenders = {
        OURS: lambda seed: labelled(frame.cluster.hierarchical(K, summarize=size, seed=seed)),
        "Birch, a tenth of the rows": lambda seed: peers.birch(tenth, K, threshold),
    }

    def check(answers):
        ours, birch = answers.values()
        values = peers.zscores(tenth)

        def squares(labels):
            return sum(
                values[labels == c].var(axis=0).sum() * (labels == c).sum() for c in range(K)
            )

        excess = (
            squares(ours.labels["cluster"].to_numpy()[: len(values)]) / squares(birch.labels_) - 1
        )
        leaves = len(birch.subcluster_centers_)
        similar = 0.8 < leaves / size < 1.25 and excess < 0.02
        return similar, f"sum of squares {excess:+.1%} against its {leaves:,} leaves"

    return Race(contenders, check)
