"""Lloyd's algorithm (1982), skipping rows whose label provably stands (Hamerly, 2010).

Each step summarises fixed blocks of rows, merges the summaries in order, and moves the
centres, so the answer is the same on any number of threads. A step takes O(n k p) time at
worst, and the run O(n + k p) memory per block of rows. Ties go to the first centre.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polars_cluster.distances.centres import (
    EXACT_LANES,
    Centres,
    centres_at,
    means_of_rows,
    price_levels,
    squared_distances_to_own,
    squared_gap,
)
from polars_cluster.distances.content import content_keys
from polars_cluster.distances.nearest_centre import (
    Lanes,
    Screen,
    ScreenArrays,
    list_members,
    nearest_in_tile,
)
from polars_cluster.distances.table import Levels, Rows, Table, prefetch_row, weight_of
from polars_cluster.distances.tiles import TILE, Tiles
from polars_cluster.exceptions import ClusterValueError
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Codes, Floats, Indices, Singles, aligned_empty, round_up
from polars_cluster.runtime.compilation import inlined, kernel
from polars_cluster.runtime.progress import Progress
from polars_cluster.runtime.scalars import (
    add_to,
    as_index,
    count_bits,
    item,
    lowest_bit,
    prefetch,
    put,
    smaller,
)
from polars_cluster.runtime.threads import run_ranges, thread_count

# A cluster's summary: these five, the summed offsets from its anchor, the weight per level.
_COUNT, _WEIGHT, _SQUARES, _TRAFFIC, _WEIGHT_TRAFFIC = range(5)
_OFFSETS = EXACT_LANES
# Sums are updated as rows come and go. Once the squares that passed through outweigh those
# that remain by this much, the rounding left behind could show, and sums start afresh.
_MOST_TRAFFIC = 1e6
_LEAST_BLOCK = 4096
_LOOKAHEAD = 4
# Float32 expiries must not round up, nor outlast a travel that has overflowed.
_ROUND_DOWN, _LATEST = np.float32(1.0 - 2.0**-21), np.float32(1e37)


@dataclass(frozen=True)
class Partition:
    centres: Centres
    labels: Codes  # (n,), the nearest centre
    weights: Floats  # (k,)
    spreads: Floats  # (k,), the sum of squares about each cluster's mean
    iterations: int
    converged: bool

    @property
    def objective(self) -> float:
        return float(self.spreads.sum())


class _Ledger(NamedTuple):
    labels: Codes  # (n rounded up to TILE,), k until the row is in the sums
    # A label stands while its cluster's `travel` is below the row's `expiry`. Travel adds up,
    # step by step, the most that the centres' moves can have taken from a margin.
    expiry: Singles  # (n,)
    travel: Singles  # (k + 1,)
    anchors: Floats  # (k, p padded): sums are of offsets from here, so they keep small digits
    sums: Floats  # (blocks, k, summary)
    block_rows: int
    crowd: int  # from this many expired rows, it is quicker to score their whole tile


class _Queue(NamedTuple):
    """One thread's scratch space."""

    tile: Singles  # (1, words + 1, TILE), the stragglers
    members: Codes  # (TILE,), their rows
    tile_members: Codes  # (TILE,), the rows of a whole tile
    travel: Singles  # (block tiles, TILE), of each row's cluster
    expired: Indices  # (block tiles,), a bit per lane
    moves: Codes  # (block rows + 1, 2), each row that moved and the label that it left


def lloyd(
    table: Table,
    tiles: Tiles,
    means: Floats,
    *,
    max_iter: int,
    tol: float,
    progress: Progress | None = None,
) -> Partition:
    """Improve `means` until a step gains at most `tol` of the objective. No cluster is empty."""
    run = _Run(table, tiles, centres_at(means.copy(), table.levels))
    run.assign()
    iterations, converged = 0, False
    while iterations < max_iter and not converged:
        iterations += 1
        gain, objective = run.move_centres()
        converged = gain <= tol * objective
        if gain > 0 and run.assign():
            converged = False
        if progress:
            progress.advance()
    weights = run.totals[:, _WEIGHT].copy()
    return Partition(run.centres, run.labels, weights, run.spreads, iterations, converged)


def lloyd_memory(table: Table, k: int) -> float:
    """Bytes that a run needs beside the table."""
    blocks = len(table) / _block_rows(table, k) + 1
    return 16 * len(table) + 8 * k * (table.axes + 2 * _OFFSETS) * (blocks + 8)


def _block_rows(table: Table, k: int) -> int:
    # Long enough that a block's summaries are small beside its rows.
    summary_cost = 0.4 * k * (table.axes + _OFFSETS)
    return round_up(max(len(table) // 64, int(16 * summary_cost / table.row_cost)), _LEAST_BLOCK)


class _Run:
    """The state of one run: what is known of each row, and the merged summaries."""

    def __init__(self, table: Table, tiles: Tiles, centres: Centres) -> None:
        n, k = len(table), len(centres.means)
        self.table, self.tiles, self.centres = table, tiles, centres
        self.screen = Screen(table, tiles, k)
        gather_cost = 1 + 0.4 * tiles.values.shape[1]
        padded = round_up(table.width, EXACT_LANES)
        summary = _OFFSETS + padded + round_up(len(table.levels.weights), EXACT_LANES)
        block_rows = _block_rows(table, k)
        self.ledger = _Ledger(
            np.empty(round_up(n, TILE), np.int32),
            np.empty(round_up(n, TILE), np.float32),
            np.empty(k + 1, np.float32),
            np.zeros((k, padded)),
            aligned_empty((-(-n // block_rows), k, summary), np.float64),
            block_rows,
            math.ceil(TILE * self.screen.row_cost / (self.screen.row_cost + gather_cost)),
        )
        self.labels = self.ledger.labels[:n]
        self.totals = np.empty((k, summary))
        self.means = np.empty_like(centres.means)
        self.spreads = np.empty(k)
        self._shifts = np.empty(k)
        self._scratch = [
            (
                self.screen.lanes(),
                _Queue(
                    np.zeros((1, *tiles.values.shape[1:]), np.float32),
                    np.zeros(TILE, np.int32),
                    np.empty(TILE, np.int32),
                    np.empty((block_rows // TILE, TILE), np.float32),
                    np.empty(block_rows // TILE, np.int64),
                    np.empty((min(n, block_rows) + 1, 2), np.int32),
                ),
            )
            for _ in range(thread_count() if len(self.ledger.sums) > 1 else 1)
        ]
        self._cost = n * self.screen.row_cost
        self._forget()

    def assign(self) -> bool:
        """Bring labels and summaries up to date. Says whether a cluster needed repair."""
        repaired = False
        while True:
            empty, blurred = self._summarise()
            if not empty:
                break
            self._relocate_empty_centres()
            self._forget()
            repaired = True
        if blurred:
            self._forget(anchors=self.means)
            self._summarise()
        return repaired

    def move_centres(self) -> tuple[float, float]:
        """Move each centre to its mean; give the gain and the objective that results."""
        return _move(
            self.centres,
            self.table.levels,
            self.means,
            self.totals,
            self.spreads,
            self._shifts,
            self.ledger.travel,
            self.tiles.viewpoint.zoom,
        )

    def _summarise(self) -> tuple[bool, bool]:
        rows, levels = self.table.rows, self.table.levels
        if len(levels.weights):
            price_levels(self.centres, levels, 0, len(self.means))
        self.screen.focus(self.centres)
        run_ranges(
            lambda start, stop, worker: _reassign(
                rows,
                self.tiles.values,
                self.centres,
                self.screen.arrays,
                self.ledger,
                *self._scratch[worker],
                start,
                stop,
            ),
            len(self.ledger.sums),
            self._cost,
        )
        ledger = self.ledger
        return _merge(
            ledger.sums, ledger.anchors, levels.weights, self.totals, self.means, self.spreads
        )

    def _forget(self, anchors: Floats | None = None) -> None:
        width = self.table.width
        self.ledger.labels.fill(len(self.means))
        self.ledger.expiry.fill(-1.0)
        self.ledger.travel.fill(0.0)
        self.ledger.sums.fill(0.0)
        anchors = self.centres.means if anchors is None else anchors
        self.ledger.anchors[:, :width] = anchors[:, :width]

    def _relocate_empty_centres(self) -> None:
        """Put each on one of the rows that lie farthest from their own centre."""
        empty = np.flatnonzero(self.totals[:, _COUNT] == 0)
        squared = squared_distances_to_own(self.table, self.centres, self.labels)
        cutoff = np.partition(squared, -len(empty))[-len(empty)]
        far = np.flatnonzero((squared >= cutoff) & (squared > 0))
        # Equal rows count once, and content, not position, breaks ties.
        far = far[np.unique(content_keys(self.table.take(far)), return_index=True)[1]]
        far = far[np.argsort(-squared[far], kind="stable")][: len(empty)]
        moved = means_of_rows(self.table, far)
        if np.array_equal(moved, self.centres.means[empty[: len(far)]]):
            raise ClusterValueError(
                f"`k` is {len(self.means)}, but some rows differ by too little, "
                "beside the other columns, for float64 to form that many clusters",
                "lower `k`, or bring the columns to like sizes with `scale`.",
            )
        self.centres.means[empty[: len(far)]] = moved


@kernel
def _reassign(
    rows: Rows,
    tiles: Singles,
    centres: Centres,
    screen: ScreenArrays,
    ledger: _Ledger,
    lanes: Lanes,
    queue: _Queue,
    start: int,
    stop: int,
) -> None:
    """Relabel the rows of blocks `start` to `stop` whose label has expired, and update sums.

    A tile with many such rows is scored whole. Stragglers are gathered into a tile of their own.
    """
    labels, expiry, travel = ledger.labels, ledger.expiry, ledger.travel
    n, words = rows.numbers.shape[0], tiles.shape[1]
    for block in range(start, stop):
        first = tile = block * ledger.block_rows // TILE
        end = smaller(first + ledger.block_rows // TILE, tiles.shape[0])
        _find_expired(ledger, n, first, end, queue)
        waiting = expired = moves = 0
        while tile < end or expired or waiting:
            whole = False
            if not expired and tile < end:
                if tile + _LOOKAHEAD < end:
                    coming = item(queue.expired, tile + _LOOKAHEAD - first)
                    _prefetch_lanes(tiles, tile + _LOOKAHEAD, coming)
                expired = item(queue.expired, tile - first)
                whole = count_bits(expired) >= ledger.crowd
                tile += 1
            if whole:
                members, source, at = queue.tile_members, tiles, tile - 1
                list_members(rows, at, members)
                count, expired = smaller(n - at * TILE, TILE), 0
            else:
                members, source, at = queue.members, queue.tile, 0
                while expired and waiting < TILE:
                    lane = lowest_bit(expired)
                    expired &= expired - 1
                    for word in range(words):
                        put(source, (0, word, waiting), item(tiles, (tile - 1, word, lane)))
                    put(members, waiting, (tile - 1) * TILE + lane)
                    waiting += 1
                if waiting < TILE and (tile < end or not waiting):
                    continue
                count, waiting = waiting, 0

            nearest_in_tile(rows, source, at, members, centres, screen, lanes)

            unsettled = vec.mask_bits(vec.first_lanes(count, TILE))
            if whole:
                until = vec.load(queue.travel, (at - first, 0), TILE) + vec.load(
                    lanes.margins, 0, TILE
                )
                vec.store(expiry, at * TILE, vec.minimum(until * _ROUND_DOWN, _LATEST))
                same = vec.load(lanes.labels, 0, TILE) == vec.load(labels, at * TILE, TILE)
                unsettled &= ~vec.mask_bits(same)
            while unsettled:
                lane = lowest_bit(unsettled)
                unsettled &= unsettled - 1
                row, new = item(members, lane), item(lanes.labels, lane)
                due = item(travel, new) + item(lanes.margins, lane)
                put(expiry, row, smaller(due * _ROUND_DOWN, _LATEST))
                put(queue.moves, (moves, 0), row)
                put(queue.moves, (moves, 1), item(labels, row))
                moves += new != item(labels, row)
                put(labels, row, new)
        _tally_moves(rows, ledger, block, queue.moves, moves)


@inlined
def _find_expired(ledger: _Ledger, n: int, first: int, end: int, queue: _Queue) -> None:
    for tile in range(first, end):
        for lane in range(TILE):
            label = item(ledger.labels, tile * TILE + lane)
            put(queue.travel, (tile - first, lane), item(ledger.travel, label))
    for tile in range(first, end):
        travelled = vec.load(queue.travel, (tile - first, 0), TILE)
        stands = vec.mask_bits(travelled < vec.load(ledger.expiry, tile * TILE, TILE))
        real = vec.mask_bits(vec.first_lanes(n - tile * TILE, TILE))
        put(queue.expired, tile - first, real & ~stands)


@inlined
def _prefetch_lanes(tiles: Singles, tile: int, wanted: int) -> None:
    for lane in range(0, TILE, 16):
        if wanted >> lane & 0xFFFF:
            for word in range(tiles.shape[1]):
                prefetch(tiles, (tile, word, lane))


@inlined
def _tally_moves(rows: Rows, ledger: _Ledger, block: int, moves: Codes, count: int) -> None:
    for move in range(count):
        prefetch_row(rows, as_index(item(moves, (smaller(move + 32, count - 1), 0))))
        row, old = as_index(item(moves, (move, 0))), as_index(item(moves, (move, 1)))
        _tally(rows, row, ledger, block, as_index(item(ledger.labels, row)), 1.0)
        if old < ledger.anchors.shape[0]:
            _tally(rows, row, ledger, block, old, -1.0)


@inlined
def _tally(rows: Rows, row: int, ledger: _Ledger, block: int, cluster: int, sign: float) -> None:
    """Add the row to a cluster's summary, or with `sign` -1 take it out."""
    numbers, codes, _ = rows
    sums, width = ledger.sums, numbers.shape[1]
    weight = sign * weight_of(rows, row)
    squares = vec.splat(0.0, EXACT_LANES)
    for at in range(0, width, EXACT_LANES):
        values = vec.load_first(numbers, (row, at), width - at, EXACT_LANES)
        offset = values - vec.load(ledger.anchors, (cluster, at), EXACT_LANES)
        squares = vec.fma(offset, offset, squares)
        place = (block, cluster, _OFFSETS + at)
        vec.store(sums, place, vec.fma(offset, weight, vec.load(sums, place, EXACT_LANES)))
    square = weight * vec.total(squares)
    add_to(sums, (block, cluster, _COUNT), sign)
    add_to(sums, (block, cluster, _WEIGHT), weight)
    add_to(sums, (block, cluster, _SQUARES), square)
    add_to(sums, (block, cluster, _TRAFFIC), sign * square)
    add_to(sums, (block, cluster, _WEIGHT_TRAFFIC), sign * weight)
    shares = _OFFSETS + ledger.anchors.shape[1]
    for slot in range(codes.shape[1]):
        add_to(sums, (block, cluster, shares + item(codes, (row, slot))), weight)


@kernel
def _merge(
    sums: Floats,
    anchors: Floats,
    level_weights: Floats,
    totals: Floats,
    means: Floats,
    spreads: Floats,
) -> tuple[bool, bool]:
    """Overwrite totals, means and spreads. Says if a cluster is empty, and if one is blurred."""
    width = means.shape[1] - level_weights.shape[0]
    empty = blurred = False
    for cluster in range(totals.shape[0]):
        for at in range(0, totals.shape[1], EXACT_LANES):
            merged = vec.splat(0.0, EXACT_LANES)
            for block in range(sums.shape[0]):
                merged += vec.load(sums, (block, cluster, at), EXACT_LANES)
            vec.store(totals, (cluster, at), merged)
        weight = totals[cluster, _WEIGHT]
        empty |= totals[cluster, _COUNT] == 0
        if not weight * _MOST_TRAFFIC > totals[cluster, _WEIGHT_TRAFFIC]:
            # Heavy rows have left, and what remains of the weight is mostly rounding.
            blurred, weight = True, np.inf
        spread = totals[cluster, _SQUARES]
        for axis in range(width):
            offset = item(totals, (cluster, _OFFSETS + axis))
            put(means, (cluster, axis), item(anchors, (cluster, axis)) + offset / weight)
            spread -= offset * (offset / weight)
        for level in range(level_weights.shape[0]):
            held = item(totals, (cluster, _OFFSETS + anchors.shape[1] + level))
            put(means, (cluster, width + level), held / weight)
            spread += item(level_weights, level) * held * (1.0 - held / weight)
        spreads[cluster] = spread if spread > 0.0 else 0.0
        blurred |= totals[cluster, _TRAFFIC] > _MOST_TRAFFIC * spreads[cluster]
    return empty, blurred


@kernel
def _move(
    centres: Centres,
    levels: Levels,
    means: Floats,
    totals: Floats,
    spreads: Floats,
    shifts: Floats,
    travel: Singles,
    zoom: float,
) -> tuple[float, float]:
    gain = objective = largest = second = 0.0
    for cluster in range(means.shape[0]):
        squared = squared_gap(means, cluster, centres.means, cluster, levels.weights)
        for axis in range(means.shape[1]):
            put(centres.means, (cluster, axis), item(means, (cluster, axis)))
        gain += squared * totals[cluster, _WEIGHT]
        objective += spreads[cluster]
        shifts[cluster] = shift = math.sqrt(squared) * zoom
        if shift > largest:
            largest, second = shift, largest
        elif shift > second:
            second = shift
    for cluster in range(means.shape[0]):
        step = shifts[cluster] + (second if shifts[cluster] == largest else largest)
        travel[cluster] = (travel[cluster] + step) / _ROUND_DOWN
    return gain, objective
