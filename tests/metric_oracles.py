"""Each metric by its definition, one pair at a time. Nothing here uses the package."""

import math

import numpy as np
import polars as pl

FLAG_SIMILARITIES = {
    "jaccard": lambda a, b, e: (a, a + b),
    "dice": lambda a, b, e: (2 * a, 2 * a + b),
    "russell_rao": lambda a, b, e: (a, a + b + e),
    "matching": lambda a, b, e: (a + e, a + b + e),
    "rogers_tanimoto": lambda a, b, e: (a + e, a + e + 2 * b),
    "sokal_sneath": lambda a, b, e: (a, a + 2 * b),
    "kulczynski": lambda a, b, e: (a, b),
}


def each_pair(rows, measure):
    return np.array([[measure(one, other) for other in rows] for one in rows], float)


def one_hot(frame):
    """Numbers, with null as the mean, and a column per level and tag; and each one's source."""
    columns = []
    for series in frame:
        values = series.to_list()
        if series.dtype == pl.List:
            tags = sorted({tag for each in values for tag in each or ()})
            found = [[tag in (each or ()) for each in values] for tag in tags]
            found += [[each is None for each in values]] if None in values else []
        elif series.dtype == pl.String:
            found = [[each == level for each in values] for level in set(values)]
        else:
            found = [series.cast(pl.Float64).fill_null(series.mean()).to_list()]
        columns += [(series.name, each) for each in found]
    return np.array([each for _, each in columns], float).T, [name for name, _ in columns]


def numeric(rows, metric, weights=1.0, p=2):
    def angle(x, y):
        lengths = math.sqrt((x @ x) * (y @ y))
        return 1 - x @ y / lengths if lengths else float(x.any() or y.any())

    def canberra(x, y):
        return (weights * abs(x - y) / np.where(abs(x) + abs(y), abs(x) + abs(y), 1)).sum()

    inverse = np.linalg.pinv(np.cov(rows.T), 1e-11) if metric == "mahalanobis" else None
    correlations = np.corrcoef(rows.T) if metric == "oblique" else None
    shares, variances = np.ones(rows.shape[1]) * weights, rows.var(axis=0)
    measures = {
        "euclidean": lambda x, y: math.sqrt((weights * (x - y) ** 2).sum()),
        "sqeuclidean": lambda x, y: (weights * (x - y) ** 2).sum(),
        "manhattan": lambda x, y: (weights * abs(x - y)).sum(),
        "chebyshev": lambda x, y: (weights * abs(x - y)).max(),
        "minkowski": lambda x, y: (weights * abs(x - y) ** p).sum() ** (1 / p),
        "canberra": canberra,
        "mahalanobis": lambda x, y: math.sqrt(abs((x - y) @ inverse @ (x - y))),
        "oblique": lambda x, y: math.sqrt(abs((x - y) @ correlations @ (x - y))) / len(x),
        "cosine": angle,
        "correlation": lambda x, y: angle(x - x.mean(), y - y.mean()),
        "tanimoto": lambda x, y: 1 - x @ y / (x @ x + y @ y - x @ y) if (x != y).any() else 0,
        "exponential": lambda x, y: (
            1 - np.average(np.exp(-0.75 * (x - y) ** 2 / variances), weights=shares)
        ),
    }
    return each_pair(rows, measures[metric])


def flag_similarity(flags, name):
    def measure(x, y):
        above, below = FLAG_SIMILARITIES[name]((x & y).sum(), (x ^ y).sum(), (~x & ~y).sum())
        return above / below if below else math.inf if above else 1.0

    return each_pair(flags, measure)


def gower(frame, asymmetric=(), weights=None):
    ranges = {s.name: s.max() - s.min() for s in frame if s.dtype.is_numeric() and s.count()}

    def terms(name, x, y):
        if x is None or y is None:
            return []
        if isinstance(x, list):
            return [(tag in x) != (tag in y) for tag in {*x, *y}]
        if name in asymmetric:
            return [x != y] if x or y else []
        return [abs(x - y) / (ranges[name] or 1)] if name in ranges else [x != y]

    def measure(one, other):
        found = [
            (term, (weights or {}).get(name, 1))
            for name in one
            for term in terms(name, one[name], other[name])
        ]
        if not found:
            return one != other
        return sum(term * weight for term, weight in found) / sum(weight for _, weight in found)

    return each_pair(frame.to_dicts(), measure)


def haversine(degrees):
    def measure(one, other):
        north, east = (one - other) / 2
        square = math.sin(north) ** 2 + math.cos(one[0]) * math.cos(other[0]) * math.sin(east) ** 2
        return 2 * 6371.0088 * math.asin(math.sqrt(square))

    return each_pair(np.radians(degrees), measure)
