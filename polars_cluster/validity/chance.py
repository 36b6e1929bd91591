"""What the same method finds in made-up rows that have no clusters."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from polars_cluster.distances.content import content_keys
from polars_cluster.distances.sampling import sample_rows
from polars_cluster.distances.table import Table
from polars_cluster.runtime.arrays import Floats, Indices
from polars_cluster.runtime.progress import Progress
from polars_cluster.validity.division import Division, Refit
from polars_cluster.validity.indices import within_squares
from polars_cluster.validity.survey import Survey

_GAP_TABLES, _GAP_ROWS = 20, 5000
_STRUCTURE_TABLES, _STRUCTURE_ROWS = 5, 1000
_ROWS_PER_CLUSTER = 50
# Silhouettes must beat chance by this many of its standard deviations, and by this share.
_DEVIATIONS, _MARGIN = 2.0, 0.08
# Without rows to imitate, Kaufman and Rousseeuw's bound for "no substantial structure".
_WEAK = 0.25
# A few rows leave chance much room, but clusters this far apart need no test.
_STRONG = 0.8
# Numbers with no more values than this are steps on a scale, whose gaps are not valleys.
_FEW_VALUES = 12

Draw: TypeAlias = Callable[[np.random.Generator], Floats]


def expected_spread(
    division: Division, refit: Refit, counts: Indices, seed: int, progress: Progress
) -> tuple[Floats, Floats]:
    """The mean `log_spread` of uniform tables, and its standard error, per count and group.

    This is the reference of the gap statistic (Tibshirani, Walther and Hastie, 2001).
    """
    logarithms = np.full((_GAP_TABLES, *counts.shape), np.nan)
    groups = np.flatnonzero(counts.min(axis=0)).tolist() if can_imitate(division) else []
    progress.stage("gap", _GAP_TABLES * len(groups))
    for group in groups:
        wanted = counts[:, group].tolist()
        tables = _imitations(division, group, _uniform, _GAP_ROWS, wanted, refit, seed)
        for turn, found in zip(range(_GAP_TABLES), tables, strict=False):
            logarithms[turn, :, group] = [log_spread(Survey(each)).item() for each in found]
            progress.advance()
    return logarithms.mean(axis=0), logarithms.std(axis=0, ddof=1) * np.sqrt(1 + 1 / _GAP_TABLES)


def log_spread(survey: Survey) -> Floats:
    """Per group, the logarithm of the sum of squares per row; NaN if that is zero."""
    within = survey.division.per_group(within_squares(survey))
    return np.log(np.where(within > 0, within, np.nan) / survey.division.totals)


def can_imitate(division: Division) -> bool:
    return division.geometry.name != "precomputed"


def chance_silhouette(
    division: Division, group: int, k: int, refit: Refit | None, seed: int
) -> float:
    """The silhouette that `k` clusters must exceed to be more than the cuts of a single cloud."""
    if refit is None or not can_imitate(division):
        return _WEAK
    tables = _imitations(division, group, _one_cloud, _STRUCTURE_ROWS, [k], refit, seed)
    widths = [Survey(next(tables)[0]).silhouette()[0].item() for _ in range(_STRUCTURE_TABLES)]
    found = np.nan_to_num(widths)
    mean = float(found.mean())
    margin = max(_DEVIATIONS * float(found.std(ddof=1)), _MARGIN * min(mean, 1 - mean))
    return min(mean + margin, _STRONG)


def _imitations(
    division: Division,
    group: int,
    model: Callable[[Table], Draw],
    most_rows: int,
    counts: Sequence[int],
    refit: Refit,
    seed: int,
) -> Iterator[list[Division]]:
    """Endless tables of numbers from the model and unrelated levels, each divided by `counts`."""
    geometry, table = division.geometry_of(group), division.stack[group]
    rng = np.random.default_rng(seed)
    copies = round(division.totals[group] / division.row_worth[group])
    rows = min(copies, max(most_rows, _ROWS_PER_CLUSTER * max(counts)))
    sample = sample_rows(table, content_keys(table), rows, rng.random())[0]
    running = np.cumsum(sample.row_weights())
    like = geometry.filled(
        sample.take(running.searchsorted((np.arange(rows) + 0.5) / rows * running[-1]))
    )
    # Copies of a row of measurements are no accident, and would be tight clusters in any cloud.
    values = np.count_nonzero(np.diff(np.sort(sample.rows.numbers, axis=0), axis=0), axis=0)
    copied = model is _one_cloud and values.max(initial=0) > max(len(sample) / 2, _FEW_VALUES)
    draw = _shuffled(like) if geometry.metric.reading.as_codes else model(like)
    while True:
        # Tags make rows of uneven length, whose levels can only move together.
        made = like.take(rng.permutation(rows)).rows
        if not len(made.starts):
            made = made._replace(codes=rng.permuted(made.codes.reshape(rows, -1), axis=0).ravel())
        table = replace(like, rows=made._replace(numbers=np.ascontiguousarray(draw(rng))))
        if copied:
            table = table.take(np.arange(min(len(sample), rows)), sample.rows.weights[:rows])
        points = geometry.points(table)
        labels = refit(geometry.on_points(), points, counts, seed)
        yield [Division.of(geometry, table, points, each) for each in labels]


def _shuffled(like: Table) -> Draw:
    return lambda rng: rng.permuted(like.rows.numbers, axis=0)


def _uniform(like: Table) -> Draw:
    return lambda rng: like.lows + like.ranges * rng.random(like.rows.numbers.shape)


def _one_cloud(like: Table) -> Draw:
    """Each number keeps its skew and its correlations, but has the valleys between peaks filled."""
    numbers, count = like.rows.numbers, len(like)
    centred = numbers - numbers.mean(axis=0)
    lengths = np.sqrt(np.einsum("rc,rc->c", centred, centred))
    mixing = np.linalg.qr(centred / np.where(lengths > 0, lengths, 1.0), mode="r")
    ordered = np.sort(numbers, axis=0)
    for column in ordered.T:
        if np.count_nonzero(np.diff(column)) >= min(_FEW_VALUES, count // 4):
            column[:] = _one_peak(column)

    def draw(rng: np.random.Generator) -> Floats:
        order = np.argsort(rng.normal(size=(count, len(mixing))) @ mixing, axis=0)
        places = np.sort(rng.integers(count, size=numbers.shape), axis=0)
        drawn = np.empty_like(numbers)
        np.put_along_axis(drawn, order, np.take_along_axis(ordered, places, axis=0), axis=0)
        return drawn

    return draw


def _one_peak(ordered: Floats) -> Floats:
    """Values whose gaps narrow up to the densest part and then widen: Grenander's estimate."""
    from scipy.optimize import isotonic_regression

    gaps, window = np.diff(ordered), max(len(ordered) // 10, 1)
    if len(gaps) < 2:
        return ordered
    peak = int((ordered[window:] - ordered[:-window]).argmin()) + window // 2
    peak = min(max(peak, 1), len(gaps) - 1)
    sides = isotonic_regression(gaps[:peak], increasing=False), isotonic_regression(gaps[peak:])
    return np.cumsum(np.concatenate([ordered[:1], *(side.x for side in sides)]))
