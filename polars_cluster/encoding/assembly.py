"""Writing the values of fitted features into one contiguous table."""

import math
from collections.abc import Sequence

import numpy as np

from polars_cluster.distances.reading import Axes, Reading
from polars_cluster.distances.table import EVEN, MISSING, Levels, Rows, Table
from polars_cluster.encoding.features import Feature, LevelFeature, NumberFeature, Values
from polars_cluster.encoding.levels import Coded
from polars_cluster.encoding.scaling import Scaling
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Codes, Floats, Indices, aligned_empty
from polars_cluster.runtime.compilation import kernel
from polars_cluster.runtime.memory import require_memory
from polars_cluster.runtime.scalars import floats_at, item, prefetch, smaller
from polars_cluster.runtime.threads import map_items, run_ranges

_FLOOR, _CEILING, _MEAN, _ANCHOR, _DIVISOR, _FACTOR = range(6)
_SIDE = 8
_BLOCK_ROWS = 512


class Layout:
    """Where each feature lies in the table. Features go by name, so column order is moot.

    A feature that adds no distance, and a constant dimension of an embedding, take no place,
    unless the reading asks for constants.
    """

    def __init__(self, features: Sequence[Feature], total_weight: float, reading: Reading) -> None:
        placed = (f for f in features if f.varies or (reading.constants and f.weight))
        self.features = sorted(placed, key=lambda f: f.name)
        # Each number of a row: its feature, its dimension there, and its scaling.
        self.numbers: list[tuple[NumberFeature, int, Scaling]] = [
            (feature, dimension, scaling)
            for feature in self.features
            if isinstance(feature, NumberFeature)
            for dimension, scaling in enumerate(feature.scalings)
            if scaling.varies or reading.constants
        ]
        self.level_features = [f for f in self.features if isinstance(f, LevelFeature)]
        self._steps = np.array(
            [
                (s.floor, s.ceiling, s.moments.mean, s.anchor, s.divisor, math.sqrt(f.weight))
                for f, _, s in self.numbers
            ]
        ).reshape(-1, 6)
        if reading.origin:
            self._steps[:, _ANCHOR] = [scaling.center for _, _, scaling in self.numbers]
        ends = np.array([(s.moments.low, s.moments.high) for _, _, s in self.numbers])
        ends = (ends.reshape(-1, 2).T - self._steps[:, _ANCHOR]) / self._steps[:, _DIVISOR]

        weights = [feature.axis_weights() for feature in self.level_features]
        sizes = np.frexp(abs(ends).max(axis=0))[1] + np.frexp(self._steps[:, _FACTOR])[1]
        exponents = [*sizes.tolist(), *(math.frexp(f.weight)[1] // 2 for f in self.level_features)]
        self.unit = _unit(max(exponents, default=0), total_weight * (len(exponents) + 1))
        self._steps[:, _FACTOR] /= self.unit
        self._lows, highs = np.ascontiguousarray(ends * self._steps[:, _FACTOR])
        self._ranges = highs - self._lows
        self.levels = Levels(
            np.concatenate([np.empty(0), *weights]) / self.unit / self.unit,
            np.cumsum([0, *map(len, weights)]),
            np.concatenate([np.empty(0, np.bool_), *(f.axis_leads() for f in self.level_features)]),
        )
        means, anchors, divisors, factors = self._steps[:, _MEAN:].T
        self.axes = Axes(
            np.array([feature.weight for feature, _, _ in self.numbers]),
            np.array([float(len(feature.scalings)) for feature, _, _ in self.numbers]),
            (means - anchors) / divisors * factors,
            tuple(feature.level_kind for feature in self.level_features),
            np.array([feature.weight for feature in self.level_features]),
        )
        if reading.gaps:
            self._steps[:, _MEAN] = np.inf

    def owners(self) -> list[str]:
        """The feature behind each axis of a mean."""
        counts = np.diff(self.levels.starts).tolist()
        return [feature.name for feature, _, _ in self.numbers] + [
            feature.name
            for feature, count in zip(self.level_features, counts, strict=True)
            for _ in range(count)
        ]

    def assemble(self, values: dict[str, Values], count: int, weights: Floats) -> Table:
        """A table of `count` rows from what each feature has read."""
        coded = {name: read for name, read in values.items() if isinstance(read, Coded)}
        raw = {name: read for name, read in values.items() if not isinstance(read, Coded)}
        held = [coded[feature.name] for feature in self.level_features]
        tag_count = sum(len(each.tags) for each in held)
        require_memory(
            # The table, and an engine's working copy of it.
            2 * count * (8 * len(self.numbers) + 4 * len(held)) + 32 * tag_count,
            f"a table of {count:,} rows and {len(self.numbers) + len(held):,} columns",
            "cluster a sample of the rows, or fewer `columns`.",
        )
        lookups = [
            feature.axes_of(each.texts) + np.int32(start)
            for feature, each, start in zip(
                self.level_features, held, self.levels.starts, strict=False
            )
        ]
        codes = (_ragged_codes if tag_count else _even_codes)(held, lookups, count)
        rows = Rows(self._numbers(raw, count), *codes, weights)
        return Table(rows, self.levels, self._lows, self._ranges, self.unit)

    def _numbers(self, raw: dict[str, Floats], count: int) -> Floats:
        warping = any(scaling.warps for _, _, scaling in self.numbers)
        columns = map_items(
            lambda number: number[2].warp(raw[number[0].name][number[1]]),
            self.numbers,
            4 * count * warping,
        )
        addresses = np.array([column.ctypes.data for column in columns], np.int64)
        out = aligned_empty((count, len(columns)), np.float64)

        def fill(start: int, stop: int, worker: int) -> None:
            square = aligned_empty((_SIDE, _SIDE), np.float64)
            _scale_into_rows(addresses, self._steps, square, out, start, stop)

        if columns:
            run_ranges(fill, count, out.size)
        return out


def _even_codes(held: list[Coded], lookups: list[Codes], count: int) -> tuple[Codes, int, Indices]:
    out = np.empty((count, len(held)), np.int32)

    def fill(start: int, stop: int, worker: int) -> None:
        for first in range(start, stop, 32768):
            block = slice(first, min(first + 32768, stop))
            for place, (coded, axes) in enumerate(zip(held, lookups, strict=True)):
                out[block, place] = axes.take(coded.codes[block])

    run_ranges(fill, count, 2 * out.size)
    return out.reshape(-1), len(held), EVEN


def _ragged_codes(
    held: list[Coded], lookups: list[Codes], count: int
) -> tuple[Codes, int, Indices]:
    tag_counts = [np.bincount(coded.tag_rows, minlength=count) for coded in held]
    lengths = len(held) + np.sum(tag_counts, axis=0)
    starts = np.append(0, np.cumsum(lengths))
    out, places = np.empty(starts[-1], np.int32), starts[:-1]
    for coded, axes, counts in zip(held, lookups, tag_counts, strict=True):
        out[places] = axes[coded.codes]
        shifts = places + 1 - (np.cumsum(counts) - counts)
        out[np.arange(len(coded.tags)) + shifts[coded.tag_rows]] = axes[coded.tags]
        places = places + 1 + counts
    return out, int(lengths.max()), starts


def _unit(exponent: int, terms: float) -> float:
    """A power of two that keeps a sum of so many squares of 2**exponent within float64."""
    room = int(1005 - max(math.log2(terms), 0)) // 2
    if exponent > room:
        return math.ldexp(1.0, min(exponent - room, 1023))
    return math.ldexp(1.0, max(exponent, -1000)) if exponent < -100 else 1.0


@kernel
def _scale_into_rows(
    addresses: Indices, steps: Floats, square: Floats, out: Floats, start: int, stop: int
) -> None:
    """Scale the columns at `addresses` and turn them, square by square, into rows of `out`."""
    width = out.shape[1]
    for block in range(start, stop, _BLOCK_ROWS):
        for left in range(0, width, _SIDE):
            for top in range(block, smaller(block + _BLOCK_ROWS, stop), _SIDE):
                for axis in range(left, smaller(left + _SIDE, width)):
                    column = floats_at(item(addresses, axis))
                    prefetch(column, top + _BLOCK_ROWS // 4)
                    raw = vec.load_first(column, top, stop - top, _SIDE)
                    value = vec.select(raw == raw, raw, item(steps, (axis, _MEAN)))
                    value = vec.maximum(value, item(steps, (axis, _FLOOR)))
                    value = vec.minimum(value, item(steps, (axis, _CEILING)))
                    value = (value - item(steps, (axis, _ANCHOR))) / item(steps, (axis, _DIVISOR))
                    # Adding zero turns -0.0 into 0.0, so that equal rows have equal bits.
                    value = value * item(steps, (axis, _FACTOR)) + 0.0
                    # This also keeps the square of a value far outside the fitted range finite.
                    value = vec.maximum(vec.minimum(value, MISSING), -MISSING)
                    vec.store(square, (axis - left, 0), value)
                vec.transpose(square, (0, 0), square, _SIDE)
                for row in range(top, smaller(top + _SIDE, stop)):
                    lanes = vec.load(square, (row - top, 0), _SIDE)
                    vec.store_first(out, (row, left), width - left, lanes)
