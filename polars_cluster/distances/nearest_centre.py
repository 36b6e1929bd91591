"""The exact nearest centre of each row, screened in low precision.

A tile of rows is scored against four centres at a time. A bound on the rounding error says
when the winner is certain; float64 decides the rest, and a tie goes to the first
centre. So no answer depends on the screen.
"""

from typing import NamedTuple

import numpy as np

from polars_cluster.distances.centres import Centres, squared_distance
from polars_cluster.distances.table import Rows, Table, code_span, prefetch_row
from polars_cluster.distances.ties import clearly_below
from polars_cluster.distances.tiles import (
    PACKED_LENGTH,
    TILE,
    Tiles,
    empty_tiles,
    fill_tiles,
    packing_error,
    staging,
)
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Codes, Singles, aligned_empty, round_up
from polars_cluster.runtime.compilation import inlined, kernel
from polars_cluster.runtime.scalars import as_index, item, larger, lowest_bit, put, smaller
from polars_cluster.runtime.threads import run_ranges
from polars_cluster.runtime.vectors import LANES

ALL_LANES = -1 if TILE == 64 else 2**TILE - 1
# Past this, float32 squares may have overflowed, and a score only says "at least so far".
_FAR = 1e30


class ScreenArrays(NamedTuple):
    """The centres in the precision of the tiles."""

    values: Singles  # (k / TILE, words + 1, TILE), laid out like the rows
    # Two per centre, padded to four centres: a score is the first times a product plus the second
    terms: Singles
    level_costs: Singles  # (L, k rounded up to LANES)
    limits: Singles  # the longest centre, and a bound on the terms of a row's level costs
    packed: bool


class Lanes(NamedTuple):
    """One thread's scratch space, and the answers for the last tile."""

    labels: Codes  # (TILE,)
    margins: Singles  # (TILE,): any other centre is at least this much farther, times the zoom
    scores: Singles  # (k rounded up to LANES, TILE)
    square: Singles  # (LANES, LANES)


class Screen:
    """Holds the centres that tiles are scored against."""

    def __init__(self, table: Table, tiles: Tiles, k: int) -> None:
        self._viewpoint = viewpoint = tiles.viewpoint
        self._width, self._k = table.width, k
        self._staging = staging(viewpoint)
        slots, held = table.rows.slots, table.codes_per_row
        level_terms = 2 * slots * table.levels.weights.max(initial=0.0) * viewpoint.zoom**2
        self.arrays = ScreenArrays(
            empty_tiles(k, table.width, viewpoint),
            np.full((round_up(k, 4), 2), [0.0, np.inf], np.float32).reshape(-1),
            np.zeros((len(table.levels.weights), round_up(k, LANES)), np.float32),
            np.array([0.0, level_terms], np.float32),
            viewpoint.packed,
        )
        # Rough nanoseconds to score one row.
        self.row_cost = 0.5 + 0.3 * held + 0.01 * k * (tiles.values.shape[1] + 3 + 2 * held)

    def focus(self, centres: Centres) -> None:
        values = self.arrays.values
        fill_tiles(
            centres.means, self._width, self._viewpoint, values, *self._staging, 0, len(values)
        )
        _finish_screen(self.arrays, centres, self._viewpoint.zoom)

    def lanes(self) -> Lanes:
        return Lanes(
            np.empty(TILE, np.int32),
            np.empty(TILE, np.float32),
            aligned_empty((round_up(self._k, LANES), TILE), np.float32),
            np.empty((LANES, LANES), np.float32),
        )


def nearest_centres(table: Table, tiles: Tiles, centres: Centres) -> Codes:
    """(n,): the nearest centre of each row."""
    screen = Screen(table, tiles, len(centres.means))
    screen.focus(centres)
    labels = np.empty((len(tiles.values), TILE), np.int32)

    def label_range(start: int, stop: int, worker: int) -> None:
        members = np.empty(TILE, np.int32)
        work = (table.rows, tiles.values, centres, screen.arrays, screen.lanes())
        _label_tiles(*work, members, labels, start, stop)

    run_ranges(label_range, len(labels), len(table) * screen.row_cost)
    return labels.reshape(-1)[: len(table)]


@kernel
def _label_tiles(
    rows: Rows,
    tiles: Singles,
    centres: Centres,
    screen: ScreenArrays,
    lanes: Lanes,
    members: Codes,
    labels: Codes,
    start: int,
    stop: int,
) -> None:
    for tile in range(start, stop):
        list_members(rows, tile, members)
        nearest_in_tile(rows, tiles, tile, members, centres, screen, lanes)
        vec.store(labels, (tile, 0), vec.load(lanes.labels, 0, TILE))


@kernel
def _finish_screen(screen: ScreenArrays, centres: Centres, zoom: float) -> None:
    values, terms, level_costs, limits, packed = screen
    k, words = centres.means.shape[0], values.shape[1] - 1
    limits[0] = 0.0
    for centre in range(k):
        reach = item(values, (centre // TILE, words, centre % TILE))
        limits[0] = larger(reach, limits[0])
        put(terms, 2 * centre, reach * (-2.0 / (PACKED_LENGTH * PACKED_LENGTH)) if packed else -2.0)
        put(terms, 2 * centre + 1, reach * reach)
        for level in range(level_costs.shape[0]):
            cost = item(centres.level_costs, (centre, level))
            put(level_costs, (level, centre), cost * zoom * zoom)


@inlined
def list_members(rows: Rows, tile: int, members: Codes) -> None:
    """Overwrite `members` with the row in each lane of a tile."""
    first, last = np.int32(tile * TILE), np.int32(rows.numbers.shape[0] - 1)
    for lane in range(TILE):
        put(members, lane, smaller(np.int32(first + lane), last))


@inlined
def nearest_in_tile(
    rows: Rows,
    tiles: Singles,
    tile: int,
    members: Codes,
    centres: Centres,
    screen: ScreenArrays,
    lanes: Lanes,
) -> None:
    """Overwrite the labels and margins in `lanes` for `tiles[tile]`, whose rows are `members`."""
    codes, values, scores = rows.codes, screen.values, lanes.scores
    k, width, slots = centres.means.shape[0], rows.numbers.shape[1], rows.slots
    words = values.shape[1] - 1

    # Level costs add up with centres in the lanes, then turn into starting scores.
    for at in range(0, k if slots else 0, LANES):
        for corner in range(0, TILE, LANES):
            for lane in range(LANES):
                begin, end = code_span(rows, as_index(item(members, corner + lane)))
                cost = vec.splat(np.float32(0.0), LANES)
                for slot in range(begin, end):
                    cost += vec.load(screen.level_costs, (item(codes, slot), at), LANES)
                vec.store(lanes.square, (lane, 0), cost)
            vec.transpose(scores, (at, corner), lanes.square, LANES)

    # A score is the squared distance less the row's own squared length.
    length = vec.load(tiles, (tile, words, 0), TILE)
    zero = vec.splat(np.float32(0.0), TILE)
    best = second = zero + np.inf
    label = none = vec.splat(np.int32(0), TILE)
    for first in range(0, k, 4):
        group, at = first // TILE, first % TILE
        a = b = c = d = zero
        if screen.packed:
            e = f = g = h = none
            for word in range(words):
                pairs = vec.load(tiles, (tile, word, 0), TILE)
                e = vec.add_pair_products(pairs, item(values, (group, word, at)), e)
                f = vec.add_pair_products(pairs, item(values, (group, word, at + 1)), f)
                g = vec.add_pair_products(pairs, item(values, (group, word, at + 2)), g)
                h = vec.add_pair_products(pairs, item(values, (group, word, at + 3)), h)
            a, b = vec.to_float32(e) * length, vec.to_float32(f) * length
            c, d = vec.to_float32(g) * length, vec.to_float32(h) * length
        else:
            for word in range(words):
                numbers = vec.load(tiles, (tile, word, 0), TILE)
                a = vec.fma(numbers, item(values, (group, word, at)), a)
                b = vec.fma(numbers, item(values, (group, word, at + 1)), b)
                c = vec.fma(numbers, item(values, (group, word, at + 2)), c)
                d = vec.fma(numbers, item(values, (group, word, at + 3)), d)
        centre = first
        for product in (a, b, c, d):
            slope, base = item(screen.terms, 2 * centre), item(screen.terms, 2 * centre + 1)
            score = vec.fma(product, slope, base)
            if slots:
                score += vec.load(scores, (centre, 0), TILE)
            vec.store(scores, (centre, 0), score)
            label = vec.select(score < best, centre, label)
            second = vec.minimum(vec.maximum(best, score), second)
            best = vec.minimum(score, best)
            centre += 1
    vec.store(lanes.labels, 0, label)

    # The error grows with a centre's length. One much longer than the row plus the runner-up's
    # distance is out of the race anyway, so a far-off centre does not loosen the bound.
    squared_length = length * length
    runner_up = vec.maximum(vec.minimum(second + squared_length, _FAR), 0.0)
    longest = vec.minimum((length + vec.sqrt(runner_up)) * 1.5, screen.limits[0])
    terms = (length + longest) * (length + longest) + runner_up + screen.limits[1]
    packing = packing_error(width) if screen.packed else 0.0
    error = terms * ((width + slots + 16) * 2.0**-24) + length * longest * packing + 1.0 / _FAR
    upper = best + squared_length + error
    certain = (upper < runner_up - error) & (upper > 0.0)
    margins = vec.select(certain, vec.sqrt(runner_up - error) - vec.sqrt(upper), 0.0)

    doubtful = ~vec.mask_bits(certain) & ALL_LANES
    if doubtful:
        # The margins' place holds, for now, the score above which a centre cannot be nearest.
        ceiling = vec.select(upper + error < _FAR, best + error * 2.0, np.inf)
        vec.store(lanes.margins, 0, ceiling)
        _decide_exactly(rows, members, doubtful, centres, lanes)
    vec.store(lanes.margins, 0, margins)


@inlined
def _decide_exactly(
    rows: Rows, members: Codes, doubtful: int, centres: Centres, lanes: Lanes
) -> None:
    while doubtful:
        lane = lowest_bit(doubtful)
        doubtful &= doubtful - 1
        row = as_index(item(members, lane))
        prefetch_row(rows, row)
        ceiling = item(lanes.margins, lane)
        nearest = np.inf
        for centre in range(centres.means.shape[0]):
            if not item(lanes.scores, (centre, lane)) > ceiling:
                squared = squared_distance(rows, row, centres, centre)
                if clearly_below(squared, nearest):
                    nearest = squared
                    put(lanes.labels, lane, centre)
