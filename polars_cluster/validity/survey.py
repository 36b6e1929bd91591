"""Figures that need pairs of rows, above all the silhouette (Rousseeuw, 1987).

A large group is stood for by a sample of members, and a fifth as many of those are scored. Half
of each sample goes evenly to the clusters, so that small ones are seen.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from polars_cluster.distances.content import content_keys
from polars_cluster.distances.sampling import pick_rows, thin
from polars_cluster.distances.stack import Stack
from polars_cluster.distances.ties import ascending
from polars_cluster.runtime.arrays import (
    Codes,
    Floats,
    Indices,
    Mask,
    ratio,
    sum_by,
)
from polars_cluster.runtime.caching import cached_property
from polars_cluster.runtime.progress import Progress
from polars_cluster.validity.division import Division
from polars_cluster.validity.mutual_reach import mutual_reach, pays
from polars_cluster.validity.reach import Reach, reach

SAMPLE = 20_000
_MEMBERS_PER_CLUSTER = 64
_MEMBERS_PER_SCORED = 5
# Below this, looking for equal rows costs more than it can save.
_FEW_ROWS = 2000


class Sample(NamedTuple):
    """Rows of a division, by cluster."""

    rows: Indices
    weights: Floats  # of all that each stands for
    own_weights: Floats  # of its copies alone


class Widths(NamedTuple):
    """Per row; NaN and -1 where its group has one cluster."""

    values: Floats
    errors: Floats
    neighbours: Indices


@dataclass(frozen=True)
class Survey:
    division: Division
    sample: int | None = SAMPLE  # the most distinct rows of a group for which figures are exact
    seed: int = 0
    progress: Progress | None = field(default=None, compare=False)

    @cached_property
    def members(self) -> Sample:
        division, sizes = self.division, self.division.points.sizes
        long = sizes > min(self.sample or _FEW_ROWS, _FEW_ROWS)
        rows = np.empty(0, np.int64) if long.all() else np.flatnonzero(~long.repeat(sizes))
        parts = [Sample(rows, division.weights[rows], division.weights[rows])]
        parts += [self._members_of(group) for group in np.flatnonzero(long).tolist()]
        rows, weights, own_weights = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(division.labels[rows], kind="stable")
        return Sample(rows[order], weights[order], own_weights[order])

    @cached_property
    def scored(self) -> Sample:
        rows, _, own_weights = self.members
        kept = np.flatnonzero(self._scored_weights)
        return Sample(rows[kept], self._scored_weights[kept], own_weights[kept])

    @cached_property
    def scored_labels(self) -> Codes:
        return self.division.labels[self.scored.rows]

    @cached_property
    def exact(self) -> Mask:
        """Per group."""
        exact: Mask = self.per_group(self.scored.weights != self.scored.own_weights) == 0
        return exact

    @cached_property
    def reach(self) -> Reach:
        """Of the scored rows."""
        rows, weights, _ = self.members
        if len(self.scored.rows) == len(rows) and pays(self.division, len(rows)):
            return mutual_reach(self.division, rows, weights, self.progress)
        return self._reach(self.division.points.take(self.scored.rows), self.scored_labels)

    @cached_property
    def widths(self) -> Floats:
        """The silhouettes of the scored rows."""
        weights = self.division.weights[self.scored.rows]
        return self._widths(self.reach, self.scored_labels, weights).values

    def per_group(self, values: Floats | Mask) -> Floats:
        """The weighted sum of a value per scored row."""
        groups = self.division.groups[self.scored_labels]
        return sum_by(groups, values * self.scored.weights, self.division.points.count)

    def silhouette(self) -> tuple[Floats, Floats]:
        """Per group: the mean, and its standard error."""
        (_, weights, own), widths = self.scored, self.widths
        totals = self.per_group(np.ones(len(widths)))
        groups = self.division.groups[self.scored_labels]
        # The sample is at even steps through the clusters, so neighbours show its variance.
        steps = np.where(np.diff(groups, prepend=-1), 0.0, np.diff(widths, prepend=0.0))
        # As a member, a row sways the mean about as much as by its own silhouette.
        as_member = self.members.weights[self._scored_weights > 0]
        unseen = np.maximum(weights - own + 3 * (as_member - own), 0) / totals[groups]
        variances = ratio(self.per_group(unseen * steps * steps / 2), totals)
        return ratio(self.per_group(widths), totals), np.sqrt(variances + self._bias**2)

    @cached_property
    def _bias(self) -> Floats:
        """Per group. The least of several sampled means is too low, and twice as much so with a
        quarter of the members."""
        division, labels = self.division, self.scored_labels
        groups, count = division.groups[labels], division.points.count
        places = np.flatnonzero(((division.counts > 2) & ~self.exact)[groups])[::4]
        if not len(places):
            return np.zeros(count)
        rows, weights, own = self.members
        held, sampled = division.labels[rows], weights > 1.5 * own
        kept = ~sampled | ((np.arange(len(held)) - held.searchsorted(held)) % 4 == 0)
        asked, fewer = self.scored.rows[places], (weights * (1 + 3 * sampled))[kept]
        found = reach(division, rows[kept], fewer, division.points.take(asked), labels[places])
        rough = self._widths(
            found._replace(own=self.reach.own[places]), labels[places], division.weights[asked]
        )
        shares = self.scored.weights[places]
        changes = sum_by(groups[places], shares * (rough.values - self.widths[places]), count)
        return np.nan_to_num(ratio(changes, sum_by(groups[places], shares, count)))

    def widths_of(self, rows: Stack, labels: Codes, weights: Floats) -> Widths:
        """The silhouettes of any points, which have these weights among the members."""
        return self._widths(self._reach(rows, labels), labels, weights)

    @cached_property
    def medoids(self) -> tuple[Indices, Floats]:
        """Per cluster that has rows: its most central member, and the mean distance to it."""
        rows = self.members.rows
        labels = self.division.labels[rows]
        means = self._reach(self.division.points.take(rows), labels, own_only=True).own
        order = ascending(means, content_keys(self.division.stack.table.take(rows)).view(np.int64))
        best = order[np.unique(labels[order], return_index=True)[1]]
        return rows[best], means[best]

    def _reach(self, rows: Stack, labels: Codes, *, own_only: bool = False) -> Reach:
        members = self.members[:2]
        return reach(
            self.division, *members, rows, labels, own_only=own_only, progress=self.progress
        )

    def _widths(self, found: Reach, labels: Codes, weights: Floats) -> Widths:
        division, neighbours = self.division, found.neighbour.astype(np.int64)
        masses = division.masses[labels]
        rest = masses - np.minimum(weights, division.row_worth[division.groups[labels]])
        alone = rest <= 1e-12 * masses
        with np.errstate(all="ignore"):
            own, other = found.own * (masses / rest), found.other
            larger = np.maximum(own, other)
            values = np.where(alone | (larger == 0), 0.0, (other - own) / larger)
            variances = [
                np.maximum(squares - mean * mean, 0) / larger**2 * self._unseen[clusters]
                for mean, squares, clusters in (
                    (found.own, found.own_squares, labels),
                    (other, found.other_squares, neighbours),
                )
            ]
            errors = np.sqrt(variances[0] * other**2 + variances[1] * own**2) / larger
        errors = np.where(np.isfinite(errors), errors, 0.0)
        values[neighbours < 0] = errors[neighbours < 0] = np.nan
        return Widths(values, errors, neighbours)

    @cached_property
    def _unseen(self) -> Floats:
        """Per cluster: the variance of a mean over its members, for values of variance 1."""
        (rows, weights, own), masses = self.members, self.division.masses
        labels = self.division.labels[rows]
        shares = weights / masses[labels]
        return sum_by(labels, shares * np.maximum(weights - own, 0) / masses[labels], len(masses))

    @cached_property
    def _importance(self) -> Floats:
        """Per cluster."""
        division = self.division
        with np.errstate(divide="ignore"):
            even = division.totals / np.maximum(division.counts, 1)
            return 1 + even[division.groups] / np.where(division.masses, division.masses, np.inf)

    @cached_property
    def _phase(self) -> float:
        return np.random.default_rng(self.seed).random()

    def _members_of(self, group: int) -> Sample:
        division, span = self.division, self.division.points.span(group)
        table, labels = division.stack[group], division.labels[span]
        size = max(self.sample or len(table), _MEMBERS_PER_CLUSTER * int(division.counts[group]))
        # Equal rows with different labels stay apart.
        keys = content_keys(table)
        keys ^= (labels - division.starts[group].item()).view(np.uint32)
        picked = pick_rows(table, keys, size, self._phase, self._importance[labels], 1)
        weights, held = picked.weights, labels[picked.rows]
        if not picked.complete:
            weights = weights * (division.masses[held] / sum_by(held, weights)[held])
        return Sample(picked.rows + span.start, weights, picked.own_weights)

    @cached_property
    def _scored_weights(self) -> Floats:
        """Per member; 0 if it is not scored."""
        labels, weights = self.division.labels[self.members.rows], self.members.weights.copy()
        starts = self.division.groups[labels].searchsorted(np.arange(len(self.division.starts)))
        for group in range(len(starts) - 1) if self.sample else ():
            span, sample = slice(*starts[group : group + 2]), self.sample or 0
            sampled = (weights[span] != self.members.own_weights[span]).any()
            if sampled or span.stop - span.start > sample:
                masses = weights[span] * self._importance[labels[span]]
                weights[span] *= thin(masses, sample // _MEMBERS_PER_SCORED, self._phase)
        return weights
