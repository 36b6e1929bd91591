"""K-medoids by eager swaps: FasterPAM (Schubert and Rousseeuw, 2021), from several starts.

A table with few distinct rows is searched whole, on its matrix. In a larger one, a sample is; then
swaps are scored on a larger batch, as in OneBatchPAM (de Mathelin et al., 2025), for the rows
nearest to each medoid and the farthest from all. A pass takes O(candidates x members) time. Rows
go in content order.
"""

from typing import Any, NamedTuple

import numpy as np

from polars_cluster.distances.content import content_keys
from polars_cluster.distances.exemplars import nearest_exemplars
from polars_cluster.distances.pairs import all_pairs, pairs_by_tile
from polars_cluster.distances.sampling import Picked, pick_rows
from polars_cluster.distances.space import SPAN
from polars_cluster.distances.ties import ascending, clearly_below, first_least
from polars_cluster.engines.partitions import Partitions, Task
from polars_cluster.engines.seeding import SeedingRule, draw
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Floats, Indices, Words, round_up
from polars_cluster.runtime.compilation import inlined, kernel
from polars_cluster.runtime.memory import require_memory
from polars_cluster.runtime.scalars import as_index, item, lowest_bit, put, smaller
from polars_cluster.runtime.threads import map_items

MOST_EXACT = 4096
_SAMPLE, _SAMPLE_PER_MEDOID = 2048, 8
_BATCH, _BATCH_PER_MEDOID = 20_000, 16
_CANDIDATES, _FAR_CANDIDATES, _ROUNDS = 1536, 128, 3
_FEW_MEDOIDS = 128
# The starts between are plain random rows, which are much quicker to draw.
_SPREAD_EVERY = 4
_LANES = 16
_BLOCK_PAIRS = 2**21
# A swap must gain this share of the loss, so that rounding decides nothing.
_WORTHWHILE = 1e-10


class _State(NamedTuple):
    """Arrays of length m go by member."""

    medoids: Indices  # (k,), members
    to_medoids: Floats  # (k, m)
    weights: Floats  # (m,)
    nearest: Floats  # (m,), the place of its medoid
    first: Floats  # (m,), the distance to that
    second: Floats  # (m,), to the next
    new: Floats  # (m,), to the candidate that is let in
    extras: Floats  # (k, _LANES), what each medoid's removal would add, beside each candidate


class _Found(NamedTuple):
    rows: Indices
    loss: float
    passes: int
    converged: bool


def kmedoids(max_iter: int, task: Task) -> Partitions:
    geometry, table, k = task.geometry, task.table, task.k
    keys, rng = content_keys(table), np.random.default_rng(task.seed)
    given = task.start if isinstance(task.start, np.ndarray) else np.empty(0, np.int64)
    batch = pick_rows(table, keys, size := max(_BATCH, _BATCH_PER_MEDOID * k), rng.random())
    exact = batch.complete and len(batch.rows) <= MOST_EXACT
    sample = batch if exact else _thinned(task, keys, batch, rng)
    task.progress.stage("k-medoids: searching")
    found = _search(task, sample, given, max_iter, rng)
    if not batch.complete:
        # An even batch misses a few far rows that deserve a medoid.
        distances = nearest_exemplars(geometry, table.take(found.rows), table)[1]
        importance = 1 + distances / (np.average(distances, weights=table.row_weights()) or 1.0)
        batch = pick_rows(table, keys, size, rng.random(), importance, 1)
    for _ in range(0 if exact else _ROUNDS):
        before, found = found, _refine(task, batch, found.rows, max_iter)
        if np.array_equal(before.rows, found.rows):
            break
    labels, distances = nearest_exemplars(geometry, table.take(found.rows), table)
    # Of equal rows, the first is the medoid.
    copies = np.flatnonzero(distances == 0)
    copies = copies[keys[copies] == keys[found.rows][labels[copies]]]
    np.minimum.at(medoids := found.rows.copy(), labels[copies], copies)
    objective = geometry.in_true_units(np.array([distances @ table.row_weights()])).item()
    figures = {"iterations": found.passes, "converged": found.converged, "exact": exact}
    return Partitions.of_exemplars(labels, medoids, distances, objective=objective, **figures)


def _thinned(task: Task, keys: Words, batch: Picked, rng: np.random.Generator) -> Picked:
    size = max(_SAMPLE, _SAMPLE_PER_MEDOID * task.k)
    rows = task.table.take(batch.rows, batch.weights)
    sample = pick_rows(rows, keys[batch.rows], size, rng.random())
    return sample._replace(rows=batch.rows[sample.rows])


def _search(
    task: Task, sample: Picked, given: Indices, max_iter: int, rng: np.random.Generator
) -> _Found:
    count = len(sample.rows)
    members = _Members(task, sample.rows, sample.weights, given, stored=count <= MOST_EXACT)
    rule = task.start if isinstance(task.start, str) else None
    starts = int(np.clip(4e6 / count**2, 2, 8)) if task.start is None and count <= MOST_EXACT else 1

    def descend(start: tuple[int, np.random.Generator]) -> _Found:
        turn, rng = start
        if turn % _SPREAD_EVERY == 0:
            seeds = _seeds(members, task.k, np.arange(count, count + len(given)), rule, rng)
        else:
            seeds = np.argsort(rng.exponential(size=count) / sample.weights)[: task.k]
        return members.improve(seeds, np.arange(count), max_iter)

    # Ctrl-C would wait for a helper's whole descent, so long ones take turns.
    cost = 0.2 * count * count * (count <= MOST_EXACT and task.k <= _FEW_MEDOIDS)
    best, *others = map_items(descend, list(enumerate(rng.spawn(starts))), cost)
    for each in others:
        best = each if clearly_below(each.loss, best.loss) else best
    return best


def _refine(task: Task, batch: Picked, medoids: Indices, max_iter: int) -> _Found:
    table = task.table
    labels, distances = nearest_exemplars(
        task.geometry, table.take(medoids), table.take(batch.rows)
    )
    order = ascending(distances)
    order = order[np.argsort(labels[order], kind="stable")]
    ranks = np.arange(len(order)) - labels[order].searchsorted(labels[order])
    candidates = np.flatnonzero(ranks < max(_CANDIDATES // len(medoids), _SAMPLE_PER_MEDOID))
    candidates = np.union1d(
        candidates, ascending(-(distances * batch.weights)[order])[:_FAR_CANDIDATES]
    )
    members = _Members(task, batch.rows[order], batch.weights[order], medoids, stored=False)
    return members.improve(len(order) + np.arange(len(medoids)), candidates, max_iter)


def _seeds(
    members: "_Members", k: int, given: Indices, rule: SeedingRule | None, rng: np.random.Generator
) -> Indices:
    """The given members and then others, no two of them equal."""
    weights, seeds, nearest = (
        members.weights.copy(),
        list[int](),
        np.full(len(members.keys), np.inf),
    )
    waiting = given.tolist() or draw(weights, 1, rng).tolist()
    while len(seeds) < k and (waiting or weights.any()):
        if not waiting:
            far = nearest * (weights > 0)
            chances = weights if rule or not far.any() else weights * (far / far.max())
            farthest = rule == "maxmin" and far.any()
            waiting = [first_least(-far)] if farthest else draw(chances, 1, rng).tolist()
        if members.keys[seed := waiting.pop(0)] not in members.keys[seeds]:
            seeds.append(seed)
            weights[members.keys == members.keys[seed]] = 0.0
            np.minimum(nearest, members.distances(np.array([seed]))[0], out=nearest)
    return np.array(seeds)


class _Members:
    """Weighted rows, then some that may be medoids but weigh nothing, then padding."""

    def __init__(
        self, task: Task, rows: Indices, weights: Floats, extra: Indices, *, stored: bool
    ) -> None:
        count = round_up(len(rows) + len(extra), _LANES)
        require_memory(
            8 * count * (2 * task.k + count * stored),
            f"k-medoids with {task.k:,} medoids",
            "lower `k`.",
        )
        self._rows, self._progress = np.resize(np.append(rows, extra), count), task.progress
        self.weights = np.append(weights / weights.sum(), np.zeros(count - len(rows)))
        self.keys = content_keys(table := task.table.take(self._rows))
        self._space = space = task.geometry.space(table)
        self._tiles = pairs_by_tile(space, space) if stored else None

    def distances(self, members: Indices) -> Floats:
        """(these, all)."""
        if self._tiles is None:
            return all_pairs(self._space.take(members), self._space)
        return np.ascontiguousarray(self._tiles[members // SPAN, :, members % SPAN])

    def improve(self, medoids: Indices, candidates: Indices, max_iter: int) -> _Found:
        k, count = len(medoids), len(self._rows)
        nearest, first, second, new = np.full((4, count), np.inf)
        to_medoids, extras = self.distances(medoids), np.empty((k, _LANES))
        state = _State(medoids, to_medoids, self.weights, nearest, first, second, new, extras)
        # Ctrl-C waits for a block.
        length = round_up(_BLOCK_PAIRS // count + 1, SPAN)
        blocks = [candidates[at : at + length] for at in range(0, len(candidates), length)]
        idle, loss = 0, _reassigned(state, 0, to_medoids[0])
        for turn in range(max_iter):
            for block in blocks:
                idle, loss = _swap(self._tiles_of(block), block, state, len(candidates), idle, loss)
                self._progress.advance()
                if idle == len(candidates):
                    return _Found(self._rows[medoids], loss, turn + 1, converged=True)
        return _Found(self._rows[medoids], loss, max_iter, converged=False)

    def _tiles_of(self, block: Indices) -> Floats:
        """With stored tiles, the members of a block follow each other."""
        if self._tiles is None:
            return pairs_by_tile(self._space, self._space.take(block))
        return self._tiles[block[0] // SPAN :]


@kernel
def _swap(
    tiles: Floats, candidates: Indices, state: _State, enough: int, idle: int, loss: float
) -> tuple[int, float]:
    """Try each candidate in turn, until `enough` in a row have failed. `idle` counts those so far.

    A vector of candidates is scored at once, and again after each swap.
    """
    at = 0
    while at < candidates.shape[0] and idle < enough and loss > 0.0:
        tile, start, margin = at // SPAN, at // _LANES * _LANES, _WORTHWHILE * loss
        stop = smaller(smaller(start + _LANES, candidates.shape[0]), at + enough - idle)
        changes = _losses_with_all(tiles, tile, start % SPAN, state) - loss
        best, bars = vec.splat(-1.0, _LANES), vec.splat(0.0, _LANES)
        for place in range(state.medoids.shape[0]):
            change = changes + vec.load(state.extras, (place, 0), _LANES)
            better = change < bars - margin
            best, bars = (
                vec.select(better, np.float64(place), best),
                vec.select(better, change, bars),
            )
        gaining = vec.mask_bits(best > -1.0) >> (at - start) & ((1 << (stop - at)) - 1)
        if gaining:
            at += lowest_bit(gaining)
            vec.store(state.extras, (0, 0), best)
            replaced = as_index(item(state.extras, (0, at - start)))
            put(state.medoids, replaced, item(candidates, at))
            for member in range(state.new.shape[0]):
                put(state.new, member, item(tiles, (tile, member, at % SPAN)))
            at, idle, loss = at + 1, 1, _reassigned(state, replaced, state.new)
        else:
            at, idle = stop, idle + stop - at
    return idle if loss > 0.0 else enough, loss


@inlined
def _losses_with_all(tiles: Floats, tile: int, lane: int, state: _State) -> Any:
    """With each candidate as one more medoid. Also overwrites `extras`."""
    losses = vec.splat(0.0, _LANES)
    for place in range(state.extras.shape[0]):
        vec.store(state.extras, (place, 0), losses)
    for member in range(state.weights.shape[0]):
        new, weight = vec.load(tiles, (tile, member, lane), _LANES), item(state.weights, member)
        kept = vec.minimum(new, item(state.first, member))
        extra = vec.minimum(new, item(state.second, member)) - kept
        spot = as_index(item(state.nearest, member)), 0
        vec.store(state.extras, spot, vec.fma(extra, weight, vec.load(state.extras, spot, _LANES)))
        losses = vec.fma(kept, weight, losses)
    return losses


@kernel
def _reassigned(state: _State, changed: int, new: Floats) -> float:
    """Give the medoid at this place new distances, and let the state follow. Gives the loss."""
    k, count = state.to_medoids.shape
    loss = vec.splat(0.0, _LANES)
    for at in range(0, count, _LANES):
        ours, theirs = vec.load(new, at, _LANES), vec.load(state.to_medoids, (changed, at), _LANES)
        vec.store(state.to_medoids, (changed, at), ours)
        first = vec.load(state.first, at, _LANES)
        if vec.mask_bits(vec.minimum(ours, theirs) <= vec.load(state.second, at, _LANES)):
            first = second = vec.splat(np.inf, _LANES)
            nearest = vec.splat(0.0, _LANES)
            for place in range(k):
                distances = vec.load(state.to_medoids, (place, at), _LANES)
                second = vec.minimum(vec.maximum(distances, first), second)
                nearest = vec.select(distances < first, np.float64(place), nearest)
                first = vec.minimum(distances, first)
            vec.store(state.nearest, at, nearest)
            vec.store(state.first, at, first)
            vec.store(state.second, at, second)
        loss = vec.fma(first, vec.load(state.weights, at, _LANES), loss)
    total: float = vec.total(loss)
    return total
