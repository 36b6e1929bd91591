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


def check_linkage(matrix, tree, linkage, weights=None, beta=-0.25, order=None):
    """Replay a linkage matrix: each merge must be of a closest pair at its time, at that height.

    `order` ranks the rows, for ties between medoids.
    """
    count = len(matrix)
    weights = np.ones(count) if weights is None else np.asarray(weights, float)
    order = np.arange(count) if order is None else order
    members = {row: [row] for row in range(count)}
    shares = {row: np.eye(count)[row] for row in range(count)}
    gaps = np.full((2 * count, 2 * count), np.inf)
    gaps[:count, :count] = matrix + np.diag(np.full(count, np.inf))

    def medoid(rows):
        within = matrix[np.ix_(rows, rows)].repeat(weights[rows].astype(int), axis=1)
        scores = within.sum(axis=1) if linkage == "medoid" else np.median(within, axis=1)
        return min(np.array(rows)[scores <= scores.min() * (1 + 1e-11)], key=order.__getitem__)

    def between(one, other):
        block = matrix[np.ix_(members[one], members[other])]
        if linkage in ("single", "complete"):
            return block.min() if linkage == "single" else block.max()
        if linkage in ("average", "weighted"):
            return shares[one] @ matrix @ shares[other]
        if linkage in ("centroid", "median"):
            gap = shares[one] - shares[other]
            return np.sqrt(max(-gap @ matrix**2 @ gap / 2, 0))
        return matrix[medoid(members[one]), medoid(members[other])]

    for node, (left, right, height, size) in enumerate(tree, count):
        left, right = int(left), int(right)
        assert np.isclose(height, gaps[left, right], rtol=1e-9, atol=1e-12), f"node {node}"
        assert gaps[left, right] <= gaps.min() * (1 + 1e-9) + 1e-12, f"node {node} is not closest"
        masses = weights[members[left]].sum(), weights[members[right]].sum()
        by_weight = linkage in ("average", "centroid", "flexible_average")
        part = masses[0] / sum(masses) if by_weight else 0.5
        members[node] = members.pop(left) + members.pop(right)
        shares[node] = part * shares[left] + (1 - part) * shares[right]
        assert size == len(members[node])
        for other in members.keys() - {node}:
            if linkage.startswith("flexible"):
                mean = part * gaps[left, other] + (1 - part) * gaps[right, other]
                gaps[node, other] = gaps[other, node] = (1 - beta) * mean + beta * height
            else:
                gaps[node, other] = gaps[other, node] = between(node, other)
        gaps[[left, right]] = gaps[:, [left, right]] = np.inf
    assert len(members) == 1


def diana(matrix):
    """The diameter of each cluster that is split, by its set of rows."""
    found, waiting = {}, [list(range(len(matrix)))]
    while waiting:
        rest, splinter = waiting.pop(), []
        if len(rest) < 2:
            continue
        found[frozenset(rest)] = matrix[np.ix_(rest, rest)].max()
        while len(rest) > 1:
            scores = matrix[np.ix_(rest, rest)].sum(axis=1) / (len(rest) - 1)
            if splinter:
                scores -= matrix[np.ix_(rest, splinter)].mean(axis=1)
                if scores.max() <= 0:
                    break
            splinter.append(rest.pop(scores.argmax()))
        waiting += [rest, splinter]
    return found


def clusters_of(tree):
    """The height of each merge of a linkage matrix, by its set of rows."""
    members = [frozenset([row]) for row in range(len(tree) + 1)]
    for left, right, _, _ in tree:
        members.append(members[int(left)] | members[int(right)])
    return dict(zip(members[len(tree) + 1 :], tree[:, 2], strict=True))
