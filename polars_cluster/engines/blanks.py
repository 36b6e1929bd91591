"""Grading rows that lack some numbers, as if those axes were not there (Little and Rubin, 1987).

An imputed value is the same in many rows, and a component would narrow onto it. So rows are graded
by their pattern of gaps, each under the components' marginals, and the sums get what the missing
numbers are expected to add.
"""

import numpy as np

from polars_cluster.distances.table import Table
from polars_cluster.engines.grades import Components, Grades, Sums, grade, require_degrees
from polars_cluster.runtime.arrays import Floats, Indices, Mask


class Grader:
    """Like `grade`, for one table. A number that equals its entry of `blanks` is missing."""

    def __init__(self, table: Table, blanks: Floats) -> None:
        self._table, self._patterns = table, list[tuple[Mask, Indices, Table]]()
        if np.isnan(blanks).all():
            return
        missing = abs(table.rows.numbers - blanks) <= 1e-14 * abs(blanks)
        if missing.any():
            order = np.lexsort(np.packbits(missing, axis=1).T)
            opens = np.flatnonzero(np.diff(missing[order], axis=0).any(axis=1)) + 1
            for rows in np.split(order, opens):
                self._patterns.append((missing[rows[0]], rows, table.subset(rows)))

    def __call__(
        self, components: Components, *, summed: bool = False, kept: bool = False
    ) -> Grades:
        if not self._patterns:
            return grade(self._table, components, summed=summed, kept=kept)
        count, k, factors = len(self._table), len(components.means), components.factors
        require_degrees(count * kept, k)
        labels, degrees, total = np.empty(count, np.int32), np.empty((k, count * kept)), None
        roots = 1 / factors if factors.shape[1] == 1 else np.linalg.inv(factors).astype(np.float64)
        for missing, rows, table in self._patterns:
            marginal = _Marginal(components, roots, missing)
            labels[rows], sums, found = grade(table, marginal.components, summed=summed, kept=kept)
            if kept:
                degrees[:, rows] = found
            sums = marginal.completed(sums)
            total = sums if total is None else Sums._make(map(np.add, total, sums))
        assert total is not None
        return Grades(labels, total, degrees)


class _Marginal:
    def __init__(self, whole: Components, roots: Floats, missing: Mask) -> None:
        """`roots` are the inverses of the factors."""
        self._missing, known = missing, np.flatnonzero(~missing)
        if roots.shape[1] == 1:
            factors, self._spreads = whole.factors * ~missing, roots * roots * missing
            gained = np.log(whole.factors[:, 0, missing]).sum(axis=1)
        else:
            bases, upper = np.linalg.qr(roots[:, known].transpose(0, 2, 1))
            inverse, factors = (
                np.tril(np.linalg.inv(upper.transpose(0, 2, 1))),
                np.zeros(roots.shape),
            )
            factors[:, known[:, None], known] = inverse
            # From the known gaps to the expected ones, and the covariance that is left.
            explained, self._expected = roots @ bases, np.zeros(roots.shape)
            self._expected[:, :, known] = explained @ inverse
            rest = (roots - explained @ bases.transpose(0, 2, 1)) * missing[:, None]
            self._spreads = rest @ rest.transpose(0, 2, 1)
            ours, theirs = (
                np.log(abs(np.einsum("kaa->ka", f))).sum(1) for f in (whole.factors, inverse)
            )
            gained = ours - theirs
        offsets = whole.offsets + 2 * gained - missing.sum() * np.log(2 * np.pi)
        self.components = whole._replace(factors=factors, offsets=offsets)

    def completed(self, sums: Sums) -> Sums:
        unseen = sums.masses[:, None, None] * self._spreads
        if self._spreads.shape[1] == 1:
            known = ~self._missing
            return sums._replace(gaps=sums.gaps * known, products=sums.products * known + unseen)
        products = sums.products + np.tril(sums.products, -1).transpose(0, 2, 1)
        products = self._expected @ products @ self._expected.transpose(0, 2, 1) + unseen
        gaps = np.einsum("kab,kb->ka", self._expected, sums.gaps)
        return sums._replace(gaps=gaps, products=np.tril(products))
