"""Indices and profiles straight from their definitions, one row or pair at a time."""

import itertools
import statistics

import numpy as np


def members_of(labels):
    return {label: np.flatnonzero(np.asarray(labels) == label) for label in sorted(set(labels))}


def silhouettes(matrix, labels):
    """Per row: its width, and its mean distance to each other cluster."""
    clusters, found = members_of(labels), []
    for row, label in enumerate(labels):
        others = {c: matrix[row, rows].mean() for c, rows in clusters.items() if c != label}
        mates = [matrix[row, mate] for mate in clusters[label] if mate != row]
        near, far = np.mean(mates or [0]), min(others.values())
        found.append(((far - near) / max(near, far) if mates and (near or far) else 0.0, others))
    return found


def sum_of_squares(matrix, rows):
    return sum(matrix[a, b] ** 2 for a, b in itertools.combinations(rows, 2)) / len(rows)


def from_pairs(matrix, labels):
    clusters, count = list(members_of(labels).values()), len(labels)
    within = sum(sum_of_squares(matrix, rows) for rows in clusters)
    between = sum_of_squares(matrix, range(count)) - within
    mean_squares = [
        np.mean([matrix[a, b] ** 2 for a, b in itertools.combinations(rows, 2)] or [0])
        for rows in clusters
    ]
    return {
        "within_sum_of_squares": within,
        "between_sum_of_squares": between,
        "mean_squared_distance": np.average(mean_squares, weights=list(map(len, clusters))),
        "calinski_harabasz": between / (len(clusters) - 1) / (within / (count - len(clusters))),
    }


def dunn(matrix, labels):
    same = np.equal.outer(labels, labels)
    return matrix[~same].min() / matrix[same].max()


def medoids(matrix, labels):
    clusters = members_of(labels).values()
    return [min(rows, key=lambda row, rows=rows: matrix[row, rows].sum()) for rows in clusters]


def davies_bouldin_by_medoids(matrix, labels):
    centres, clusters = medoids(matrix, labels), members_of(labels).values()
    spreads = {c: matrix[c, rows].mean() for c, rows in zip(centres, clusters, strict=True)}
    return np.mean(
        [max((spreads[a] + spreads[b]) / matrix[a, b] for b in centres if b != a) for a in centres]
    )


def number_profile(values, inside):
    ours, theirs = (
        [v for v, member in zip(values, inside, strict=True) if member == side and v is not None]
        for side in (True, False)
    )
    return {
        "mean": statistics.fmean(ours),
        "median": statistics.median(ours),
        "mean_overall": statistics.fmean(ours + theirs),
        "median_overall": statistics.median(ours + theirs),
        "total_share": sum(ours) / sum(ours + theirs),
        "null_share": 1 - len(ours) / sum(inside),
        "effect": np.sign(np.subtract.outer(ours, theirs)).mean(),
    }
