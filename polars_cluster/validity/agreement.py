"""How well two labellings of the same rows agree, in each of several groups."""

from typing import NamedTuple

import numpy as np

from polars_cluster.runtime.arrays import Floats, Indices, Mask, sum_by


class Crossing(NamedTuple):
    """The cells of a contingency table that are not empty. No label is in two groups."""

    groups: Indices
    left: Indices
    right: Indices
    counts: Floats


def best_matching(left: Indices, right: Indices, counts: Floats) -> Mask:
    """The cells, no two in one row or column, with the largest total count."""
    # SciPy's sparse modules take longer to import than most fits take to run.
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    if not len(left):
        return np.empty(0, np.bool_)
    rows, columns = (np.unique(labels, return_inverse=True)[1] for labels in (left, right))
    height, width = rows.max() + 1, columns.max() + 1
    # Each row has a spare column of its own, so that all can be matched.
    spare, ceiling = np.arange(height), 2 * counts.max()
    costs = np.append(ceiling - counts, np.full(height, ceiling))
    cells = np.array([np.append(rows, spare), np.append(columns, width + spare)], np.int32)
    partners = min_weight_full_bipartite_matching(csr_array((costs, tuple(cells))))[1]
    chosen: Mask = partners[rows] == columns
    return chosen


def agreement(crossing: Crossing, count: int) -> dict[str, Floats]:
    """Each index per group; NaN for a group with no rows. Purity takes the left as the truth."""
    groups, left, right, cells = crossing

    def total(values: Floats) -> Floats:
        return sum_by(groups, values, count)

    rows = total(cells)
    # Each cell's row and column totals, and the rows of its group.
    ours, theirs, among = sum_by(left, cells)[left], sum_by(right, cells)[right], rows[groups]
    both, in_ours, in_theirs = (
        total(cells * np.maximum(sizes - 1, 0) / 2) for sizes in (cells, ours, theirs)
    )
    pairs, only_ours, only_theirs = rows * (rows - 1) / 2, in_ours - both, in_theirs - both
    neither, apart = pairs - both - only_ours - only_theirs, only_ours + only_theirs
    largest = np.zeros(right.max(initial=0) + 1)
    np.maximum.at(largest, right, cells)
    information = total(cells / among * np.log(cells * among / (ours * theirs)))
    entropies = total(cells / among * np.log(among * among / (ours * theirs)))
    chance = in_ours * (pairs - in_theirs) + in_theirs * (pairs - in_ours)
    with np.errstate(divide="ignore", invalid="ignore"):
        indices = {
            "accuracy": total(cells * best_matching(left, right, cells)) / rows,
            "purity": total(cells / theirs * largest[right]) / rows,
            "rand": 1 - apart / pairs,
            "adjusted_rand": 2 * (both * neither - only_ours * only_theirs) / chance,
            "normalized_mutual_information": np.maximum(2 * information / entropies, 0.0),
            "fowlkes_mallows": np.where(both > 0, both / np.sqrt(in_ours * in_theirs), 0.0),
            "pair_jaccard": both / (both + apart),
        }
    # Where no pair of rows is treated differently, a ratio of 0 to 0 is full agreement too.
    return {
        name: np.where(rows == 0, np.nan, np.where(apart == 0, 1.0, values))
        for name, values in indices.items()
    }
