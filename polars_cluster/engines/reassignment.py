"""An `Assignment` for rows that are not held, where an update takes a pass.

A pass can keep the rows that are nearest to changing cluster. Until the centres have moved enough
to change any other, later updates need only those, and give the same sums as a pass would.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from polars_cluster.distances.blocks import Blocks
from polars_cluster.distances.centres import Centres
from polars_cluster.distances.pool import pool_size
from polars_cluster.distances.table import Table
from polars_cluster.distances.tiles import tile_rows, viewpoint_of
from polars_cluster.engines.assignment import Assignment
from polars_cluster.engines.cluster_sums import empty_summaries
from polars_cluster.runtime.arrays import Codes, Floats


class _Pass(NamedTuple):
    sums: Floats
    kept: list[Table]
    margin: float  # the least of any row that is not kept

    def merge(self, other: "_Pass") -> "_Pass":
        return _Pass(self.sums + other.sums, self.kept + other.kept, min(self.margin, other.margin))


class _Doubtful:
    """The rows that a pass has kept."""

    def __init__(self, found: _Pass, centres: Centres, anchors: Floats) -> None:
        table = found.kept[0].followed_by(*found.kept[1:], weighted=True)
        self._assignment = _assigned(centres, anchors, table)
        self._all, self._own = found.sums, self._assignment.summaries.sums.sum(axis=0)
        self._means, self._margin = centres.means.copy(), found.margin
        self._axis_weights = table.axis_weights()

    def suffice_for(self, centres: Centres) -> bool:
        shifts = np.sqrt(np.square(centres.means - self._means) @ self._axis_weights)
        return bool(np.sort(shifts)[-2:].sum() < self._margin)

    def sums_for(self, centres: Centres, shifts: Floats) -> Floats:
        self._assignment.update(centres, shifts)
        sums: Floats = self._all + (self._assignment.summaries.sums.sum(axis=0) - self._own)
        return sums


class Reassignment:
    labels: Codes = np.empty(0, np.int32)

    def __init__(self, rows: Blocks, means: Floats, *, moves: bool) -> None:
        self._rows, self.summaries = rows, empty_summaries(rows.table, len(means), 1)
        room = 2 * pool_size(rows.table, len(means)) if moves and rows.is_local else 0
        self._share = room / len(rows)
        self.restart(means)

    def restart(self, anchors: Floats) -> None:
        width = self._rows.table.width
        self.summaries.anchors[:, :width] = anchors[:, :width]
        self._doubtful: _Doubtful | None = None

    def update(self, centres: Centres, shifts: Floats) -> None:
        if self._doubtful and self._doubtful.suffice_for(centres):
            self.summaries.sums[0] = self._doubtful.sums_for(centres, shifts)
            return
        anchors, self._doubtful = self.summaries.anchors, None
        found = self._rows.fold(partial(_visit, centres, anchors, self._share), _Pass.merge)
        self.summaries.sums[0] = found.sums
        self._doubtful = _Doubtful(found, centres, anchors) if found.kept else None


def _assigned(centres: Centres, anchors: Floats, table: Table) -> Assignment:
    assignment = Assignment(table, tile_rows(table, viewpoint_of(table)), anchors)
    assignment.update(centres, np.zeros(len(anchors)))
    return assignment


def _visit(centres: Centres, anchors: Floats, share: float, table: Table) -> _Pass:
    assignment = _assigned(centres, anchors, table)
    sums = assignment.summaries.sums.sum(axis=0)
    if not share:
        return _Pass(sums, [], 0.0)
    margins, rank = assignment.first_margins(), min(int(share * len(table)), len(table) - 1)
    least = np.partition(margins, rank)[rank]
    kept = np.flatnonzero(margins < least)
    return _Pass(sums, [table.subset(kept)] if len(kept) else [], float(least))
