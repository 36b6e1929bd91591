"""Rows laid out for one metric's formula, which measures a row against a tile of others."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Floats, Indices, aligned_empty, round_up
from polars_cluster.runtime.caching import cached_property
from polars_cluster.runtime.compilation import call_at, entry_point, inlined, kernel
from polars_cluster.runtime.scalars import as_index, item, put
from polars_cluster.runtime.threads import run_ranges

# Rows in a tile: four registers of float64.
SPAN = 2 * vec.LANES
# Rows that stay in the first-level cache while several others are measured against them.
BLOCK = 256
_BLOCK_WORDS = 4096
NO_MATRIX: Floats = np.empty((0, 0))

# From (targets, tile, the queries' words, row) to a vector of distances.
Formula: TypeAlias = Callable[[Any, int, Floats, int], Any]
# A quicker way through most of a run of rows, with the same results. It takes the arguments of a
# sweep, and gives the first row that it has left.
HeadStart: TypeAlias = Callable[[Any, Floats, int, int, int, int, Floats], int]
# It takes so many rows at a time.
FOUR = 4
# From so many words, it pays to measure several rows at once, and each pair only once.
WIDE = 48


class Recipe(NamedTuple):
    """What a row's words mean. In order, they are numbers, codes, packed flags and extras."""

    numbers_end: int
    codes_end: int
    flags_end: int
    terms: Floats  # a weight per word
    settings: Floats  # the formula's constants
    matrix: Floats = NO_MATRIX
    complement: bool = False  # whether to give 1 less the formula's value


class Targets(NamedTuple):
    tiles: Floats  # (tiles, words, SPAN); spare lanes hold any row
    recipe: Recipe
    entry: int  # of the compiled formula


NO_TARGETS = Targets(np.empty((0, 0, 0)), Recipe(0, 0, 0, np.empty(0), np.empty(0)), 0)


@dataclass(frozen=True)
class Space:
    words: Floats  # (n, words)
    recipe: Recipe
    formula: Formula
    # The Euclidean distance between two rows' numbers is at most this times the formula's.
    stretch: float = np.inf
    head_start: HeadStart | None = None

    def __post_init__(self) -> None:
        # The formula is called by address, so nothing else would notice another layout.
        object.__setattr__(self, "words", np.ascontiguousarray(self.words))

    def __len__(self) -> int:
        return len(self.words)

    @property
    def pair_cost(self) -> float:
        """Rough nanoseconds to measure one pair."""
        return 1 + 0.1 * (words := int(self.words.shape[1])) + 0.3 * min(words, 32)

    @property
    def block_length(self) -> int:
        """So many targets, in whole tiles, stay in the cache while a batch of rows is measured."""
        return max(_BLOCK_WORDS // max(int(self.words.shape[1]), 1) // SPAN, 1) * SPAN

    def take(self, rows: Indices) -> Self:
        return replace(self, words=self.words.take(rows, axis=0))

    def split(self, count: int) -> tuple[Self, Self]:
        """The first so many rows, and the rest."""
        return replace(self, words=self.words[:count]), replace(self, words=self.words[count:])

    def empty_targets(self, count: int) -> Targets:
        tiles = aligned_empty((-(-count // SPAN), self.words.shape[1], SPAN), np.float64)
        return Targets(tiles, self.recipe, _entry_of(self.formula, self.head_start))

    def tile(self, rows: Indices) -> Targets:
        """These rows as targets."""
        targets = self.empty_targets(len(rows))
        rows = np.append(rows, np.zeros(round_up(len(rows), SPAN) - len(rows), np.int64))
        run_ranges(
            lambda start, stop, _: tile_words(self.words, rows, targets.tiles, start, stop),
            len(rows),
            2 * targets.tiles.size,
        )
        return targets

    @cached_property
    def targets(self) -> Targets:
        return self.tile(np.arange(len(self)))


def scratch_for(count: int) -> Floats:
    """Room for `measure` to write the distances to this many rows."""
    return aligned_empty((count + 2 * SPAN,), np.float64)


@inlined
def measure(targets: Targets, words: Floats, row: int, start: int, stop: int, out: Floats) -> int:
    """Measure `words[row]` against targets `start` to `stop`. Gives where they begin in `out`."""
    return measure_rows(targets, words, as_index(row), as_index(row) + 1, start, stop, out)[0]


@inlined
def measure_rows(
    targets: Targets, words: Floats, top: int, bottom: int, start: int, stop: int, out: Floats
) -> tuple[int, int]:
    """The same for a run of rows. Also gives the step in `out` from one row's to the next's."""
    first, last = as_index(start) // SPAN, (as_index(stop) + SPAN - 1) // SPAN
    call_at(targets.entry, (targets, words, top, bottom, first, last, out))
    return start - first * SPAN, (last - first) * SPAN


@inlined
def measure_run(targets: Targets, words: Floats, start: int, stop: int, out: Floats) -> None:
    """Measure a run of rows against the first tile, and write SPAN distances for each."""
    first, last = as_index(0), as_index(1)
    call_at(targets.entry, (targets, words, as_index(start), as_index(stop), first, last, out))


@kernel
def tile_words(words: Floats, rows: Indices, tiles: Floats, start: int, stop: int) -> None:
    """Overwrite targets `start` to `stop` with the words of `rows[start:stop]`."""
    for place in range(start, stop):
        row = item(rows, place)
        for word in range(words.shape[1]):
            put(tiles, (place // SPAN, word, place % SPAN), item(words, (row, word)))


@inlined
def _no_head_start(
    targets: Targets, words: Floats, start: int, stop: int, first: int, last: int, out: Floats
) -> int:
    return start


@functools.cache
def _sweep_with(formula: Formula, head_start: HeadStart = _no_head_start) -> Any:
    def sweep(
        targets: Targets, words: Floats, start: int, stop: int, first: int, last: int, out: Floats
    ) -> None:
        done = head_start(targets, words, start, stop, first, last, out)
        place = (done - start) * (last - first) * SPAN
        for row in range(done, stop):
            for tile in range(first, last):
                value = formula(targets, tile, words, row)
                vec.store(out, place, 1.0 - value if targets.recipe.complement else value)
                place += SPAN

    # Numba names machine code after its function, and two from the disk cache must not clash.
    sweep.__qualname__ = f"sweep_{formula.__name__}_{head_start.__name__}"
    return kernel(sweep)


@functools.cache
def _entry_of(formula: Formula, head_start: HeadStart | None) -> int:
    sweep = _sweep_with(formula, head_start) if head_start else _sweep_with(formula)
    return entry_point(sweep, NO_TARGETS, NO_MATRIX, 0, 0, 0, 0, np.empty(0))
