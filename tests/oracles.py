"""The definitions, spelled out naively. Nothing here uses the package."""

import numpy as np


def squared_distances(rows, others):
    return ((rows[:, None, :] - others[None, :, :]) ** 2).sum(axis=2)


def lloyd(rows, centres, steps, weights=None):
    """Labels and centres after so many steps; no cluster may run empty."""
    for _ in range(steps):
        labels = squared_distances(rows, centres).argmin(axis=1)
        centres = np.array(
            [
                np.average(rows[labels == c], 0, None if weights is None else weights[labels == c])
                for c in range(len(centres))
            ]
        )
    return squared_distances(rows, centres).argmin(axis=1), centres


def check_ward(rows, tree, weights=None):
    """Replay a linkage matrix: each merge must be a cheapest one at its time, at that height."""
    weights = np.ones(len(rows)) if weights is None else np.asarray(weights, float)
    members = {row: [row] for row in range(len(rows))}
    for step, (left, right, height, size) in enumerate(tree):
        nodes = list(members)
        means = np.array([np.average(rows[members[n]], 0, weights[members[n]]) for n in nodes])
        masses = np.array([weights[members[node]].sum() for node in nodes])
        costs = (
            squared_distances(means, means)
            * np.outer(masses, masses)
            / np.add.outer(masses, masses)
        )
        np.fill_diagonal(costs, np.inf)
        cost = costs[nodes.index(left), nodes.index(right)]
        assert cost <= costs.min() * (1 + 1e-9) + 1e-20, f"merge {step} is not a cheapest one"
        assert np.isclose(height, np.sqrt(2 * cost), rtol=1e-9, atol=1e-10)
        members[len(rows) + step] = members.pop(left) + members.pop(right)
        assert size == len(members[len(rows) + step])
    assert len(members) == 1


def zscore(values):
    return (values - values.mean()) / values.std()


def auto_scale(values):
    """The name of the step that applies, and the scaled column."""

    def dominated(column):
        squares = np.sort((column - column.mean()) ** 2)
        return (
            len(column) >= 50 and squares[-max(1, len(column) // 100) :].sum() > squares.sum() / 4
        )

    def bend(column):
        return np.arcsinh(column / np.median(np.abs(column[column != 0])))

    if not dominated(values):
        return "zscore", zscore(values)
    if not dominated(bend(values)):
        return "asinh, zscore", zscore(bend(values))
    levels, counts = np.unique(values, return_counts=True)
    if counts.max() >= 0.9 * len(values):
        bent = bend(values - levels[counts.argmax()])
        return "asinh, range", bent * np.sqrt(2) / np.ptp(bent)
    core = np.clip(values, *np.percentile(values, [1, 99]))
    return "clipped zscore", np.clip((values - core.mean()) / core.std(), -6, 6)
