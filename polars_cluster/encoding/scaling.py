"""Fitting each `scale` to runs of numbers: the groups of a column, in each of its dimensions."""

import math

import numpy as np

from polars_cluster.encoding.distribution import Distribution, Runs
from polars_cluster.encoding.moments import Moments
from polars_cluster.encoding.options import Scale
from polars_cluster.encoding.scalings import Figures, Interpolation, Scalings, bend
from polars_cluster.runtime.arrays import Floats, Indices, Mask, spans_of

_DOMINANT_SHARE = 0.25
_LEAST_ROWS = 50
_OUTLIER_LIMIT = 6.0
# Interpolating in a table of this many steps misplaces a rank by at most one step.
_RANK_STEPS = 10_000


class _Draft:
    """The scaling of each run, which begins as the z-score."""

    def __init__(self, moments: Moments) -> None:
        self.array = np.zeros((len(Figures._fields), len(moments.low)))
        self.figures = Figures._make(self.array)
        self.figures.floor[:], self.figures.ceiling[:] = -math.inf, math.inf
        self.names = np.empty(len(moments.low), object)
        self.rankings: dict[int, Interpolation] = {}
        self.set(slice(None), "zscore", moments, center=moments.mean, divisor=_deviation(moments))

    def set(
        self,
        runs: Indices | Mask | slice,
        name: str,
        moments: Moments | None = None,
        **figures: Floats | float,
    ) -> None:
        """`moments` are those of the values once they are bent, ranked or held."""
        self.names[runs] = name
        if moments:
            self.array[:4, runs] = moments.low, moments.high, moments.mean, moments.deviation
        for key, values in figures.items():
            getattr(self.figures, key)[runs] = values


def fit_scalings(scale: Scale, runs: Runs, moments: Moments, origin: float, width: int) -> Scalings:
    """The runs go by dimension and then by group. Their values lie `origin` below the column's."""
    with np.errstate(all="ignore"):
        draft, low, high = _Draft(moments), moments.low, moments.high
        if isinstance(scale, str):
            _fit_named(scale, draft, runs, moments, origin)
        else:
            name = "none" if scale is None else f"x / {float(scale):g}"
            draft.set(slice(None), name, center=-origin, divisor=float(scale or 1))
    if (flat := low >= high).any():
        if isinstance(scale, str):
            draft.set(flat, "none", moments.only(flat), center=low[flat], divisor=1.0)
        nothing = dict.fromkeys(("low", "high", "mean", "center"), 0.0)
        draft.set(low > high, "none", None, **nothing, divisor=1.0)

    names = draft.names.reshape(width, -1)
    if width > 1:
        pairs = zip(names.T, (~flat).reshape(width, -1).T, strict=True)
        names = np.array(
            [[" or ".join(sorted({*own[used]})) or own[0] for own, used in pairs]], object
        )
    rankings = {divmod(run, names.shape[1]): each for run, each in draft.rankings.items()}
    return Scalings(tuple(names[0]), draft.array.reshape(len(draft.array), width, -1), rankings)


def _fit_named(scale: str, draft: _Draft, runs: Runs, moments: Moments, origin: float) -> None:
    every, low, high = slice(None), moments.low, moments.high
    match scale:
        case "auto":
            _tame_extremes(draft, runs, moments, origin)
        case "meanabs":
            gaps = np.abs(runs.values / 2 - runs.per_value(moments.mean) / 2)
            half = runs.holding(gaps).moments().mean
            draft.set(every, scale, divisor=np.where(half > 0, 2 * half, high - low))
        case "robust":
            lower, median, upper = map(runs.sorted().quantile, (0.25, 0.5, 0.75))
            spread = np.where(upper > lower, upper - lower, _deviation(moments))
            draft.set(every, scale, center=median, divisor=spread)
        case "minmax" | "range":
            draft.set(
                every, scale, center=low if scale == "minmax" else -origin, divisor=high - low
            )
        case "maxabs":
            size = np.maximum(abs(low + origin), abs(high + origin))
            draft.set(every, scale, center=-origin, divisor=size)
        case "rank":
            column, ranks = runs.sorted(), runs.values.copy()
            for run, spans in enumerate(
                zip(*map(spans_of, (column.starts, runs.starts)), strict=True)
            ):
                if low[run] < high[run]:
                    draft.rankings[run] = ranking = _ranking(*column.mid_ranks(spans[0]))
                    ranks[spans[1]] = ranking(ranks[spans[1]])
            draft.set(every, scale, runs.holding(ranks).moments(), center=0.0, divisor=1.0)


def _deviation(moments: Moments) -> Floats:
    return np.where(moments.deviation, moments.deviation, moments.high - moments.low)


def _ranking(knots: Floats, ranks: Floats) -> Interpolation:
    if len(knots) > _RANK_STEPS:
        # Both neighbours of every step, so that a value with many rows keeps its own rank.
        above = np.searchsorted(ranks, np.linspace(0, 1, _RANK_STEPS + 1))
        kept = np.unique(np.clip([above - 1, above], 0, len(knots) - 1))
        knots, ranks = knots[kept], ranks[kept]
    return Interpolation(knots, ranks)


def _is_dominated(column: Distribution, moments: Moments) -> Mask:
    shares = column.extreme_share(moments.mean, moments.deviation)
    dominated: Mask = (moments.deviation == 0) | (shares > _DOMINANT_SHARE)
    return dominated


def _bent(column: Distribution, shift: Floats, size: Floats) -> Distribution:
    return column.holding(bend(column.values, column.per_value(shift), column.per_value(size)))


def _held(column: Distribution, floor: Floats, ceiling: Floats) -> Moments:
    values = np.clip(column.values, column.per_value(floor), column.per_value(ceiling))
    return column.holding(values).moments()


def _tame_extremes(draft: _Draft, runs: Runs, moments: Moments, origin: float) -> None:
    """Refine the z-scores where the most extreme rows would decide the result.

    Each step settles some runs and hands on the rest.
    """
    # By Cauchy-Schwarz, a share s of the rows holds at most sqrt(s * kurtosis) of the variance.
    # So most columns are cleared without sorting. Under 100 rows, one row is more than 1%.
    share = np.where(moments.weight >= 100, 0.01, 1 / _LEAST_ROWS)
    suspect = share * moments.kurtosis > 0.99 * _DOMINANT_SHARE**2
    if not suspect.any():
        return
    column = runs.only(suspect).sorted()
    left = (column.totals() >= _LEAST_ROWS) & _is_dominated(column, moments.only(suspect))
    places, column = np.flatnonzero(suspect)[left], column.only(left)
    if not len(places):
        return

    size = column.holding(column.values + origin).median_size()
    bent = _bent(column, np.array([-origin]), size)
    after = bent.moments()
    left = _is_dominated(bent, after)
    after = after.only(~left)
    curve = {"shift": np.array([-origin]), "size": size[~left]}
    draft.set(
        places[~left], "asinh, zscore", after, center=after.mean, divisor=_deviation(after), **curve
    )
    places, column = places[left], column.only(left)
    if not len(places):
        return

    lower, median, upper = map(column.quantile, (0.01, 0.5, 0.99))
    rare = (column.count_of(median) >= 0.9 * column.totals()) | (lower == upper)
    counts, median = column.only(rare), median[rare]
    half_gaps = counts.holding(counts.values / 2 - counts.per_value(median) / 2)
    size = np.minimum(2 * half_gaps.median_size(), 1e308)
    after = _bent(counts, median, size).moments()
    divisor = (after.high - after.low) / math.sqrt(2)
    draft.set(
        places[rare], "asinh, range", after, center=0.0, divisor=divisor, shift=median, size=size
    )

    column = column.only(~rare)
    core = _held(column, lower[~rare], upper[~rare])
    center, divisor = core.mean, _deviation(core)
    limits = {
        "floor": center - _OUTLIER_LIMIT * divisor,
        "ceiling": center + _OUTLIER_LIMIT * divisor,
    }
    after = _held(column, **limits)
    draft.set(places[~rare], "clipped zscore", after, center=center, divisor=divisor, **limits)
