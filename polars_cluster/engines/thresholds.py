"""The two one-pass rules that find their own number of clusters. Both follow the order of the rows.

Each measures a row against each centre at most a few times, and with many centres uses a tree.
"""

import sys

import numpy as np

from polars_cluster.distances.exemplars import nearest_exemplars
from polars_cluster.distances.pairs import all_pairs
from polars_cluster.distances.space import SPAN, Targets, measure, scratch_for
from polars_cluster.distances.ties import TIE, clearly_below, first_least
from polars_cluster.engines.partitions import Partitions, Task
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Floats, Indices
from polars_cluster.runtime.compilation import kernel
from polars_cluster.runtime.scalars import item, lowest_bit, put

# Leaders that a row is measured against one by one.
_MOST_AT_HAND = 512
_POOL, _AHEAD = 8192, 16


def leader(threshold: float, task: Task) -> Partitions:
    """Each row joins the nearest leader so far if that is within the threshold, or else leads."""
    limit = task.geometry.in_table_units(threshold) * (1 + TIE)
    # It must be finite, so that the first row is beyond it.
    pass_ = _LeaderPass(task, min(limit, sys.float_info.max))
    task.progress.stage("leader", len(task.table))
    leaders = pass_.cover(0, len(task.table))
    places = np.empty(len(task.table), np.int64)
    places[leaders] = np.arange(len(leaders))
    return Partitions.of_exemplars(places[pass_.followed], leaders, pass_.distances)


class _LeaderPass:
    def __init__(self, task: Task, limit: float) -> None:
        self._task, self._limit, self._space = task, limit, task.geometry.space(task.table)
        # Per row: the nearest leader that it has been shown, and how far that is.
        self.followed = np.zeros(len(task.table), np.int64)
        self.distances = np.full(len(task.table), np.inf)

    def cover(self, start: int, stop: int) -> Indices:
        """The new leaders among these rows, which have been shown all earlier ones."""
        geometry, table = self._task.geometry, self._task.table
        leaders, done = self._one_by_one(start, stop)
        while done < stop:
            rows = np.arange(done, min(2 * done - start, stop))
            places, distances = nearest_exemplars(geometry, table.take(leaders), table.take(rows))
            closer = distances < self.distances[rows] * (1 - TIE)
            self.followed[rows[closer]] = leaders[places[closer]]
            self.distances[rows[closer]] = distances[closer]
            leaders, done = np.append(leaders, self.cover(done, done + len(rows))), done + len(rows)
        return leaders

    def _one_by_one(self, start: int, stop: int) -> tuple[Indices, int]:
        """The leaders, until there are too many; and the row that comes next."""
        leaders, count = np.zeros(_MOST_AT_HAND, np.int64), 0
        work = self._space.tile(leaders), self._space.words, self._limit, scratch_for(len(leaders))
        # Ctrl-C waits for a call.
        step = int(4e8 / (_MOST_AT_HAND * self._space.pair_cost)) + 1
        while start < stop and count < _MOST_AT_HAND:
            state = leaders, self.followed, self.distances
            done, count = _follow(*work, *state, count, start, min(start + step, stop))
            self._task.progress.advance(done - start)
            start = done
        return leaders[:count], start


@kernel
def _follow(
    targets: Targets,
    words: Floats,
    limit: float,
    scratch: Floats,
    leaders: Indices,
    followed: Indices,
    distances: Floats,
    count: int,
    start: int,
    stop: int,
) -> tuple[int, int]:
    for row in range(start, stop):
        if count:
            measure(targets, words, row, 0, count, scratch)
            lanes = vec.load(scratch, 0, SPAN)
            for at in range(SPAN, count, SPAN):
                lanes = vec.minimum(vec.load(scratch, at, SPAN), lanes)
            least = vec.least(lanes)
            if clearly_below(least, item(distances, row)):
                at, near = -SPAN, 0
                while not near:
                    at += SPAN
                    near = vec.mask_bits(vec.load(scratch, at, SPAN) <= least * (1 + TIE))
                at += lowest_bit(near)
                put(followed, row, item(leaders, at))
                put(distances, row, item(scratch, at))
        if item(distances, row) > limit:
            put(leaders, count, row)
            put(followed, row, row)
            put(distances, row, 0.0)
            # The rest of its tile repeats it, so that no spare lane can be nearer.
            for word in range(words.shape[1]):
                for lane in range(count % SPAN, SPAN):
                    put(targets.tiles, (count // SPAN, word, lane), item(words, (row, word)))
            count += 1
            if count == leaders.shape[0]:
                return row + 1, count
    return stop, count


def maxmin(theta: float, task: Task) -> Partitions:
    """The farthest row from all centres is the next, while it is farther than `theta` times the
    distance between the first two (Batchelor and Wilkins, 1969)."""
    geometry, table = task.geometry, task.table
    centres, rows = [0], np.arange(len(table))
    nearest = nearest_exemplars(geometry, table.take(rows[:1]), table)[1]
    task.progress.stage("maxmin: centres")
    if farthest := nearest.max():
        new, limit = [first_least(-nearest)], theta * farthest * (1 + TIE)
        # A row within the limit of a centre is settled for good.
        while new:
            centres += new
            kept = np.flatnonzero(nearest > limit)
            if len(kept) < 0.6 * len(rows):
                rows, nearest = rows[kept], nearest[kept]
            open_ = table if len(rows) == len(table) else table.take(rows)
            distances = nearest_exemplars(geometry, task.table.take(np.array(new)), open_)[1]
            new = _farthest_first(task, rows, np.minimum(nearest, distances, out=nearest), limit)
    chosen = np.array(centres)
    labels, distances = nearest_exemplars(geometry, table.take(chosen), table)
    return Partitions.of_exemplars(labels, chosen, distances)


def _farthest_first(task: Task, rows: Indices, nearest: Floats, limit: float) -> list[int]:
    """The next centres, for as long as the farthest rows alone are sure to hold them."""
    top = nearest.max(initial=0.0)
    if top <= limit:
        return []
    glimpse = nearest[:: len(nearest) // (4 * _POOL) + 1]
    rank = max(len(glimpse) - 1 - len(glimpse) * _POOL // len(nearest), 0)
    floor = np.partition(glimpse, rank)[rank] * (len(nearest) > _POOL)
    floor = max(min(floor, top * (1 - 8 * TIE)), limit / (1 + 4 * TIE))
    pool = np.flatnonzero(nearest > floor)
    space, nearest, found = (
        task.geometry.space(task.table.take(rows[pool])),
        nearest[pool],
        list[int](),
    )
    ahead = dict[int, Floats]()
    while nearest[place := first_least(-nearest)] > floor * (1 + 4 * TIE) or not found:
        if place not in ahead:
            likely = np.array([place])
            if space.head_start and len(found) >= _AHEAD:
                # Wide rows are quicker to measure together, and the farthest tend to stay so.
                likely = np.union1d(likely, np.argsort(-nearest)[: _AHEAD - 1])
            ahead = dict(zip(likely.tolist(), all_pairs(space.take(likely), space), strict=True))
        found.append(int(rows[pool[place]]))
        np.minimum(nearest, ahead.pop(place), out=nearest)
        task.progress.advance()
    return found
