"""The methods with centres, straight from their definitions."""

import itertools

import numpy as np
from scipy.optimize import linprog


def leader(matrix, threshold):
    """Each row's leader."""
    leaders, followed = [], []
    for row, distances in enumerate(matrix):
        near = distances[leaders]
        if not leaders or near.min() > threshold * (1 + 1e-12):
            leaders.append(row)
            followed.append(row)
        else:
            followed.append(leaders[np.flatnonzero(near <= near.min() * (1 + 1e-12))[0]])
    return np.array(followed)


def maxmin(matrix, theta):
    """Each row's centre."""

    def farthest(distances):
        return np.flatnonzero(distances >= distances.max() * (1 - 1e-12))[0]

    centres = [0, farthest(matrix[0])]
    nearest = matrix[centres].min(axis=0)
    while nearest.max() > theta * matrix[0].max() * (1 + 1e-12):
        centres.append(farthest(nearest))
        nearest = np.minimum(nearest, matrix[centres[-1]])
    return np.array(centres)[(matrix[centres] <= nearest * (1 + 1e-12)).argmax(axis=0)]


def least_medoid_loss(matrix, k):
    return min(
        matrix[list(c)].min(axis=0).sum() for c in itertools.combinations(range(len(matrix)), k)
    )


def best_swap_loss(matrix, medoids):
    rests = (
        matrix[[m for m in medoids if m != out]].min(axis=0, initial=np.inf) for out in medoids
    )
    return min(np.minimum(matrix, rest).sum(axis=1).min() for rest in rests)


def cheapest_assignment(costs, least, most):
    """Of costs (rows, clusters), as a linear programme."""
    rows, k = costs.shape
    each_row, each_cluster = np.kron(np.eye(rows), np.ones(k)), np.tile(np.eye(k), rows)
    limits = np.vstack([each_cluster, -each_cluster]), [most] * k + [-least] * k
    return linprog(costs.ravel(), *limits, each_row, np.ones(rows)).fun


def fuzzy_step(values, centres, fuzziness):
    """The memberships under these centres, and the next centres."""
    distances = np.linalg.norm(values[:, None] - centres, axis=2)
    degrees = 1 / ((distances[:, :, None] / distances[:, None]) ** (2 / (fuzziness - 1))).sum(
        axis=2
    )
    weights = degrees**fuzziness
    return degrees, weights.T @ values / weights.sum(axis=0)[:, None]
