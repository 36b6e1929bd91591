"""Writing the values of fitted features into one contiguous table."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from zlib import crc32

import numpy as np

from polars_cluster.distances.reading import Axes, Reading
from polars_cluster.distances.stack import Stack
from polars_cluster.distances.table import EVEN, MISSING, UNWEIGHTED, Levels, Rows, Table
from polars_cluster.encoding.features import Feature, LevelFeature, NumberFeature, Values
from polars_cluster.encoding.levels import LISTED, Coded
from polars_cluster.encoding.scalings import Figures
from polars_cluster.messages import STREAM_IT
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Codes, Floats, Indices, aligned_empty, starts_of
from polars_cluster.runtime.compilation import inlined, kernel
from polars_cluster.runtime.memory import require_memory
from polars_cluster.runtime.scalars import code_at, floats_at, item, larger, prefetch, put, smaller
from polars_cluster.runtime.threads import map_items, run_ranges

_FLOOR, _CEILING, _MEAN, _ANCHOR, _DIVISOR, _FACTOR = range(6)
_SIDE = 8
_BLOCK_ROWS = 512


class Layout:
    """Where each feature lies in the table. Features go by name, so column order is moot.

    A feature that adds no distance, and a constant dimension of an embedding, take no place,
    unless the reading asks for constants.
    """

    def __init__(
        self,
        features: Sequence[Feature],
        reading: Reading,
        groups: int,
        *,
        total_weight: float = 1.0,
        unit: float | None = None,
    ) -> None:
        """Without a `unit`, it is chosen so that sums over rows of this weight stay finite."""
        placed = (f for f in features if f.varies or (reading.constants and f.weight))
        self.features = sorted(placed, key=lambda f: f.name)
        self.level_features = [f for f in self.features if isinstance(f, LevelFeature)]
        # Each number of a row: its feature, and its dimension there.
        self.numbers = [
            (feature, dimension)
            for feature in self.features
            if isinstance(feature, NumberFeature)
            for dimension in (
                range(feature.width) if reading.constants else feature.scalings.varying
            )
        ]
        arrays = [feature.scalings.array[:, dimension] for feature, dimension in self.numbers]
        # Here each figure is (groups, numbers).
        figures = Figures._make(
            np.array(arrays).reshape(-1, len(Figures._fields), groups).transpose(1, 2, 0)
        )
        weights = np.array([feature.weight for feature, _ in self.numbers])
        anchors = figures.center if reading.origin else figures.anchor
        ends = (np.array([figures.low, figures.high, figures.mean]) - anchors) / figures.divisor
        factors = np.sqrt(weights)
        if unit is None:
            sizes = np.frexp(abs(ends[:2]).max(axis=(0, 1)))[1] + np.frexp(factors)[1]
            exponents = [
                *sizes.tolist(),
                *(math.frexp(f.weight)[1] // 2 for f in self.level_features),
            ]
            unit = _unit(max(exponents, default=0), total_weight * (len(exponents) + 1))
        self.unit, factors = unit, factors / unit
        self._lows, highs, self._means = np.ascontiguousarray(ends * factors)
        self._ranges = highs - self._lows

        self._steps = steps = np.empty((groups, len(self.numbers), 6))
        # A number that is constant in its group is held at that value, and adds no distance.
        free = figures.varies | reading.constants
        steps[..., _FLOOR] = np.where(free, figures.floor, figures.low)
        steps[..., _CEILING] = np.where(free, figures.ceiling, figures.low)
        steps[..., _MEAN] = np.inf if reading.gaps else figures.mean
        steps[..., _ANCHOR], steps[..., _DIVISOR] = anchors, figures.divisor
        steps[..., _FACTOR] = factors

        level_weights = [feature.axis_weights() for feature in self.level_features]
        self.levels = Levels(
            np.concatenate([np.empty(0), *level_weights]) / unit / unit,
            starts_of([len(each) for each in level_weights]),
            np.concatenate([np.empty(0, np.bool_), *(f.axis_leads() for f in self.level_features)]),
            np.array(
                [crc32(str(key).encode()) for f in self.level_features for key in f.axes], np.uint64
            ),
        )
        self._axes = Axes(
            weights,
            np.array([float(feature.width) for feature, _ in self.numbers]),
            self._means[0],
            tuple(feature.level_kind for feature in self.level_features),
            np.array([feature.weight for feature in self.level_features]),
        )

    def axes(self, group: int) -> Axes:
        return replace(self._axes, means=self._means[group])

    def axis_keys(self) -> list[tuple[str, str | int]]:
        """Per axis of a mean: its feature's name, and its dimension or level."""
        return [(feature.name, dimension) for feature, dimension in self.numbers] + [
            (feature.name, key) for feature in self.level_features for key in feature.axes
        ]

    def empty(self) -> Stack:
        numbers, codes = np.empty((0, len(self.numbers))), np.empty(0, np.int32)
        rows = Rows(numbers, codes, len(self.level_features), EVEN, UNWEIGHTED)
        return self._stack(rows, np.zeros(len(self._steps) + 1, np.int64))

    def _stack(self, rows: Rows, starts: Indices) -> Stack:
        table = Table(rows, self.levels, self._lows[0], self._ranges[0], self.unit)
        return Stack(table, starts, self._lows, self._ranges)

    def assemble(self, values: Mapping[str, Values], starts: Indices, weights: Floats) -> Stack:
        """The table of each group, from what each feature has read."""
        count = int(starts[-1])
        coded = {name: read for name, read in values.items() if isinstance(read, Coded)}
        raw = {name: read for name, read in values.items() if not isinstance(read, Coded)}
        held = [coded[feature.name] for feature in self.level_features]
        tag_count = sum(len(each.tags) for each in held)
        require_memory(
            # The table, and an engine's working copy of it.
            2 * count * (8 * len(self.numbers) + 4 * len(held)) + 32 * tag_count,
            f"a table of {count:,} rows and {len(self.numbers) + len(held):,} columns",
            STREAM_IT,
        )
        lookups = [
            feature.axes_of(each.texts) + np.int32(start)
            for feature, each, start in zip(
                self.level_features, held, self.levels.starts, strict=False
            )
        ]
        codes = (_ragged_codes if tag_count else _even_codes)(held, lookups, count)
        return self._stack(Rows(self._numbers(raw, starts), *codes, weights), starts)

    def _numbers(self, raw: dict[str, Floats], starts: Indices) -> Floats:
        count = int(starts[-1])
        columns = [raw[feature.name][dimension] for feature, dimension in self.numbers]
        warped = [place for place, (feature, _) in enumerate(self.numbers) if feature.warps]

        def warp(place: int) -> None:
            feature, dimension = self.numbers[place]
            columns[place] = feature.warp(dimension, columns[place], starts)

        map_items(warp, warped, 4 * count)
        addresses = np.array([column.ctypes.data for column in columns], np.int64)
        out = aligned_empty((count, len(columns)), np.float64)

        def fill(start: int, stop: int, worker: int) -> None:
            square = aligned_empty((_SIDE, _SIDE), np.float64)
            _scale_groups(addresses, self._steps, starts, square, out, start, stop)

        if columns:
            run_ranges(fill, count, out.size)
        return out


def _even_codes(held: list[Coded], lookups: list[Codes], count: int) -> tuple[Codes, int, Indices]:
    out = np.empty((count, len(held)), np.int32)
    if held:
        # Rolled, so that the special codes, which are negative, index it like the others.
        axes = np.concatenate([part for each in lookups for part in (each[LISTED:], each[:LISTED])])
        zeros = starts_of([len(each) for each in lookups])[:-1] - LISTED
        work = np.array([coded.codes.ctypes.data for coded in held], np.int64), axes, zeros, out
        run_ranges(lambda start, stop, _: _look_up_axes(*work, start, stop), count, out.size)
    return out.reshape(-1), len(held), EVEN


@kernel
def _look_up_axes(
    addresses: Indices, axes: Codes, zeros: Indices, out: Codes, start: int, stop: int
) -> None:
    for block in range(start, stop, _BLOCK_ROWS):
        for place in range(addresses.shape[0]):
            address, zero = item(addresses, place), item(zeros, place)
            for row in range(block, smaller(block + _BLOCK_ROWS, stop)):
                put(out, (row, place), item(axes, zero + code_at(address + 4 * row)))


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
    return out, int(lengths.max(initial=0)), starts


def _unit(exponent: int, terms: float) -> float:
    """A power of two that keeps a sum of so many squares of 2**exponent within float64."""
    room = int(1005 - max(math.log2(terms), 0)) // 2
    if exponent > room:
        return math.ldexp(1.0, min(exponent - room, 1023))
    return math.ldexp(1.0, max(exponent, -1000)) if exponent < -100 else 1.0


@kernel
def _scale_groups(
    addresses: Indices,
    steps: Floats,
    starts: Indices,
    square: Floats,
    out: Floats,
    start: int,
    stop: int,
) -> None:
    for group in range(steps.shape[0]):
        first, last = larger(item(starts, group), start), smaller(item(starts, group + 1), stop)
        _scale_into_rows(addresses, steps[group], square, out, first, last)


@inlined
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
                    # A masked store is slow on some processors.
                    if width - left >= _SIDE:
                        vec.store(out, (row, left), lanes)
                    else:
                        vec.store_first(out, (row, left), width - left, lanes)
