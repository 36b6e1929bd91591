"""One column's numbers, sorted within each cluster: their medians, and how clusters differ."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from polars_cluster.distances.table import UNWEIGHTED
from polars_cluster.runtime.arrays import (
    Codes,
    Floats,
    Indices,
    owners_of,
    ratio,
    read_only,
    spans_of,
    starts_of,
    sum_by,
    sum_runs,
)
from polars_cluster.runtime.caching import cached_property
from polars_cluster.runtime.compilation import kernel
from polars_cluster.runtime.scalars import item, put

# From this many rows per cluster, a call to sort each is quicker than one order of all.
_LONG_RUN = 64
# A longer run is compared with the others by this many of its quantiles.
_QUANTILES = 1024
_STRIDE = 128
_TIE = 1e-9


@dataclass(frozen=True)
class Runs:
    """Figures are per run, and NaN for an empty one."""

    values: Floats
    weights: Floats  # or UNWEIGHTED
    starts: Indices

    @classmethod
    def of(cls, values: Floats, labels: Codes, sizes: Indices, weights: Floats) -> Self:
        """`sizes` counts each label. NaN is left out."""
        if len(values) and np.isnan(values.min()):
            missing = np.isnan(values)
            sizes, kept = sizes - np.bincount(labels[missing], minlength=len(sizes)), ~missing
            values, labels = values[kept], labels[kept]
            weights = weights[kept] if len(weights) else weights
        starts = starts_of(sizes)
        if len(weights) or len(values) < _LONG_RUN * len(sizes):
            order = np.argsort(values)
            labels = labels[order]
            weights = _dealt(weights[order], labels, starts) if len(weights) else weights
            return cls(_dealt(values[order], labels, starts), weights, starts)
        values = _dealt(values, labels, starts)
        for span in spans_of(starts):
            values[span].sort()
        return cls(values, UNWEIGHTED, starts)

    @cached_property
    def sizes(self) -> Indices:
        return np.diff(self.starts)

    @cached_property
    def masses(self) -> Floats:
        if len(self.weights):
            return sum_runs(self.weights, self.starts)
        return self.sizes.astype(np.float64)

    @cached_property
    def lows(self) -> Floats:
        return self._at(self.starts[:-1])

    @cached_property
    def highs(self) -> Floats:
        return self._at(self.starts[1:] - 1)

    @cached_property
    def means(self) -> Floats:
        if len(self.weights) or np.nanmax(abs(np.append(self.lows, self.highs)), initial=0) > 1e290:
            means = sum_runs(self.values * self._shares, self.starts)
        else:
            means = ratio(sum_runs(self.values, self.starts), self.masses)
        # So equal values give exactly their value.
        return np.clip(means, self.lows, self.highs)

    @cached_property
    def medians(self) -> Floats:
        """Midway between the middle two, where the weight divides evenly."""
        if len(self.weights):
            running, middles = np.cumsum(self._shares), np.cumsum(self.sizes > 0) - 0.5
            places = [running.searchsorted(middles + shift) for shift in (-_TIE, _TIE)]
        else:
            places = [self.starts[:-1] + (self.sizes - shift) // 2 for shift in (1, 0)]
        return self._at(places[0]) / 2 + self._at(places[1]) / 2

    def joint_medians(self, starts: Indices) -> Floats:
        """Of the runs from each of these starts on, taken together."""
        if len(starts) == 2 and not len(self.weights) and self.sizes.mean() > 16 * _STRIDE:
            return np.array([self._median_of_all()])
        bounds = self.starts[starts]
        groups = owners_of(bounds).astype(np.int32)
        return Runs.of(self.values, groups, np.diff(bounds), self.weights).medians

    def contrasts(self, starts: Indices) -> Floats:
        """Cliff's delta of each run against the rest of its group: the chance that a value of it
        is the larger, less the chance that it is the smaller."""
        counts = self.sizes if len(self.weights) else np.minimum(self.sizes, _QUANTILES)
        firsts, groups = starts_of(counts), owners_of(starts)
        runs, totals = owners_of(firsts), sum_runs(self.masses, starts)[groups]
        values, weights = self.values, self.weights
        if not len(weights):
            steps = (self.sizes / np.maximum(counts, 1))[runs]
            places = ((np.arange(len(runs)) - firsts[runs] + 0.5) * steps).astype(np.int64)
            values, weights = values[self.starts[runs] + places], steps
        order = np.argsort(values)
        if len(starts) > 2:
            order = order[np.argsort(groups[runs[order]], kind="stable")]
        runs, values = runs[order], values[order]
        shares, own = weights[order] / totals[runs], groups[runs]
        opens = np.append(True, (values[1:] != values[:-1]) | (own[1:] != own[:-1]))[: len(own)]
        ties = np.cumsum(opens) - 1
        tied = sum_by(ties, shares)
        ranks = ((np.cumsum(tied) - tied / 2) % 1)[ties]
        leads = sum_by(runs, shares * (2 * ranks - 1), len(counts))
        share = ratio(self.masses, totals)
        return np.clip(ratio(leads, share * ratio(totals - self.masses, totals)), -1, 1)

    def _median_of_all(self) -> float:
        """Every so many values bracket it, since each run shifts a rank among them by 1 at most."""
        marks, slack = np.sort(self.values[::_STRIDE]), len(self.sizes) + 2
        ends = marks[[len(marks) // 2 - slack, len(marks) // 2 + slack]]
        below, inside = 0, []
        for span in spans_of(self.starts):
            run = self.values[span]
            below += (first := int(run.searchsorted(ends[0])))
            inside.append(run[first : run.searchsorted(ends[1], "right")])
        ranks = (len(self.values) - np.array([1, 0])) // 2 - below
        return float((np.sort(np.concatenate(inside))[ranks] / 2).sum())

    @cached_property
    def _shares(self) -> Floats:
        weights = self.weights if len(self.weights) else 1.0
        return weights / self.masses.repeat(self.sizes)

    def _at(self, places: Indices) -> Floats:
        if not len(self.values):
            return np.full(len(places), np.nan)
        return np.where(self.sizes > 0, self.values.take(places, mode="clip"), np.nan)


def _dealt(values: Floats, labels: Codes, starts: Indices) -> Floats:
    out = np.empty(len(values))
    _deal(read_only(values), labels, starts[:-1].copy(), out)
    return out


@kernel
def _deal(values: Floats, labels: Codes, places: Indices, out: Floats) -> None:
    """Overwrite `out` with the values by label, using up each label's first place."""
    for row in range(labels.shape[0]):
        place = item(places, item(labels, row))
        put(out, place, item(values, row))
        put(places, item(labels, row), place + 1)
