"""Keeping each row at its nearest centre while the centres move.

A row is looked at again only once the centres have moved enough to use up the margin by which
its centre won (Hamerly, 2010). Sums change only for the rows that change cluster.
"""

import math
from typing import NamedTuple

import numpy as np

from polars_cluster.distances.centres import Centres
from polars_cluster.distances.nearest_centre import (
    Lanes,
    Screen,
    ScreenArrays,
    list_members,
    nearest_in_tile,
)
from polars_cluster.distances.table import Rows, Table, prefetch_row
from polars_cluster.distances.tiles import TILE, Tiles
from polars_cluster.engines.cluster_sums import Summaries, empty_summaries, sums_length, tally
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Codes, Floats, Indices, Singles, round_up
from polars_cluster.runtime.compilation import inlined, kernel
from polars_cluster.runtime.scalars import (
    as_index,
    count_bits,
    item,
    larger,
    lowest_bit,
    prefetch,
    put,
    smaller,
)
from polars_cluster.runtime.threads import run_ranges, thread_count

_LEAST_BLOCK = 4096
_LOOKAHEAD = 4
# Up to here, trying each centre on a whole tile is quicker than a lookup per row.
_FEW_CENTRES = vec.LANES
# Float32 expiries must not round up, nor outlast a travel that has overflowed.
_ROUND_DOWN, _LATEST = np.float32(1.0 - 2.0**-21), np.float32(1e37)


class _Ledger(NamedTuple):
    labels: Codes  # (n rounded up to TILE,), k until the row is in the sums
    # A label stands while its cluster's `travel` is below the row's `expiry`. Travel adds up,
    # step by step, the most that the centres' moves can have taken from a margin.
    expiry: Singles  # like labels
    travel: Singles  # (k + 1,)
    summaries: Summaries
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


def rows_per_block(table: Table, k: int) -> int:
    """Fixed by the table, not the threads; long enough that merging a block's sums is cheap.

    But where merging is dear, so is scoring, and there are still blocks to share among threads.
    """
    merge_cost = 0.4 * k * sums_length(table)
    rows = max(len(table) // 64, int(16 * merge_cost / table.row_cost))
    if rows > _LEAST_BLOCK:
        return round_up(min(rows, max(len(table) // 4, _LEAST_BLOCK // 2)), _LEAST_BLOCK // 16)
    return _LEAST_BLOCK


class Assignment:
    """The labels of a table's rows, and their sums per block and cluster."""

    def __init__(self, table: Table, tiles: Tiles, means: Floats) -> None:
        n, k = len(table), len(means)
        self._table, self._tiles, self._screen = table, tiles, Screen(table, tiles, k)
        block_rows = rows_per_block(table, k)
        blocks = -(-n // block_rows)
        score_cost, gather_cost = self._screen.row_cost, 1 + 0.4 * tiles.values.shape[1]
        self.summaries = empty_summaries(table, k, blocks)
        self._ledger = _Ledger(
            np.empty(round_up(n, TILE), np.int32),
            np.empty(round_up(n, TILE), np.float32),
            np.empty(k + 1, np.float32),
            self.summaries,
            block_rows,
            math.ceil(TILE * score_cost / (score_cost + gather_cost)),
        )
        self.labels = self._ledger.labels[:n]
        self._cost = n * score_cost
        self._scratch = [
            (self._screen.lanes(), _empty_queue(tiles, min(block_rows, round_up(n, TILE))))
            for _ in range(min(thread_count(), blocks))
        ]
        self.restart(means)

    def restart(self, anchors: Floats) -> None:
        """Forget every label, and sum from these means on."""
        width = self._table.width
        self._ledger.labels.fill(len(anchors))
        self._ledger.expiry.fill(-1.0)
        self._ledger.travel.fill(0.0)
        self.summaries.sums.fill(0.0)
        self.summaries.anchors[:, :width] = anchors[:, :width]

    def update(self, centres: Centres, shifts: Floats) -> None:
        """Follow centres that have each moved by at most their shift since the last update."""
        _add_travel(self._ledger.travel, shifts, self._tiles.viewpoint.zoom)
        self._screen.focus(centres)
        work = self._table.rows, self._tiles.values, centres, self._screen.arrays, self._ledger
        run_ranges(
            lambda start, stop, worker: _reassign(*work, *self._scratch[worker], start, stop),
            len(self.summaries.sums),
            self._cost,
        )

    def first_margins(self) -> Floats:
        """After one update with no shifts: any other centre is at least so much farther."""
        expiry = self._ledger.expiry[: len(self._table)]
        return expiry.astype(np.float64) / self._tiles.viewpoint.zoom


def _empty_queue(tiles: Tiles, rows: int) -> _Queue:
    return _Queue(
        np.zeros((1, *tiles.values.shape[1:]), np.float32),
        np.zeros(TILE, np.int32),
        np.empty(TILE, np.int32),
        np.empty((rows // TILE, TILE), np.float32),
        np.empty(rows // TILE, np.int64),
        np.empty((rows + 1, 2), np.int32),
    )


@kernel
def _add_travel(travel: Singles, shifts: Floats, zoom: float) -> None:
    """A margin loses at most its own centre's shift plus the largest of the others."""
    largest = second = 0.0
    for cluster in range(shifts.shape[0]):
        second = larger(second, smaller(largest, item(shifts, cluster)))
        largest = larger(largest, item(shifts, cluster))
    for cluster in range(shifts.shape[0]):
        step = item(shifts, cluster) + (second if item(shifts, cluster) == largest else largest)
        put(travel, cluster, (item(travel, cluster) + step * zoom) / _ROUND_DOWN)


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
    k = ledger.travel.shape[0] - 1
    for tile in range(first, end):
        if k <= _FEW_CENTRES:
            labels, lanes = (
                vec.load(ledger.labels, tile * TILE, TILE),
                vec.splat(np.float32(0.0), TILE),
            )
            for cluster in range(k):
                lanes = vec.select(labels == cluster, item(ledger.travel, cluster), lanes)
            vec.store(queue.travel, (tile - first, 0), lanes)
        else:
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
        tally(rows, row, ledger.summaries, block, as_index(item(ledger.labels, row)), 1.0)
        if old < ledger.travel.shape[0] - 1:
            tally(rows, row, ledger.summaries, block, old, -1.0)
