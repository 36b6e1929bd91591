"""From a table to the words that each formula reads."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from polars_cluster.distances import formulas
from polars_cluster.distances.content import content_keys
from polars_cluster.distances.reading import FIRST_TAG_AXIS, NULL_AXIS, TRUE_AXIS, Axes, LevelKind
from polars_cluster.distances.space import WIDE, Formula, Recipe, Space
from polars_cluster.distances.table import MISSING, Rows, Table, code_span
from polars_cluster.runtime.arrays import Floats, Indices, Mask, Words, sum_by
from polars_cluster.runtime.compilation import kernel
from polars_cluster.runtime.memory import require_memory
from polars_cluster.runtime.scalars import item, put

# Up to this many levels, one bit each is quicker to compare than a code.
_FEW_LEVELS = 24


class _Marks(NamedTuple):
    """Bits that a row sets in one of its words for a level that it holds."""

    levels: Indices
    words: Indices
    bits: Words


def _level_columns(table: Table, axes: Axes) -> Iterator[tuple[LevelKind, float, Indices]]:
    spans = itertools.starmap(np.arange, itertools.pairwise(table.levels.starts))
    return zip(axes.level_kinds, axes.level_weights, spans, strict=True)


def _as_values(levels: Indices, word: int, values: Floats) -> _Marks:
    return _Marks(levels, np.full(len(levels), word), values.view(np.uint64))


def _as_flags(levels: Indices, weights: Floats) -> tuple[_Marks, Floats]:
    """A bit for each level, in words of one weight each; and the weights of those words."""
    distinct, groups, counts = np.unique(weights, return_inverse=True, return_counts=True)
    lengths, places = -(-counts // 64), np.empty(len(levels), np.int64)
    places[np.argsort(groups, kind="stable")] = np.arange(len(levels))
    places += (64 * (np.cumsum(lengths) - lengths) - (np.cumsum(counts) - counts))[groups]
    bits = np.uint64(1) << (places % 64).astype(np.uint64)
    return _Marks(levels, places // 64, bits), distinct.repeat(lengths)


def _words(table: Table, count: int, marks: list[_Marks]) -> Floats:
    """(n, count): zeros, but for the marks."""
    require_memory(
        24 * len(table) * count,
        f"a table of {len(table):,} rows and {count:,} numbers or words of flags",
        "use a sample of the rows, or leave out the columns with the most tags.",
    )
    words = np.zeros((len(table), count))
    levels, places, bits = map(np.concatenate, zip(*marks, strict=True))
    if len(levels):
        keys, merged = np.unique(levels * count + places, return_inverse=True)
        joined = np.zeros(len(keys), np.uint64)
        np.bitwise_or.at(joined, merged, bits)
        starts = keys.searchsorted(np.arange(len(table.levels.weights) + 1) * count)
        _mark(table.rows, starts, keys % count, joined, words.view(np.uint64))
    return words


@kernel
def _mark(rows: Rows, starts: Indices, places: Indices, bits: Words, words: Words) -> None:
    for row in range(words.shape[0]):
        first, last = code_span(rows, row)
        for slot in range(first, last):
            level = item(rows.codes, slot)
            for mark in range(item(starts, level), item(starts, level + 1)):
                place = (row, item(places, mark))
                put(words, place, item(words, place) | item(bits, mark))


def one_hot_space(
    formula: Formula,
    table: Table,
    numbers: Floats,
    level_terms: Floats,
    *,
    terms: Floats | None = None,
    settings: tuple[float, ...] = (),
    extra: Floats | None = None,
) -> Space:
    """The numbers with their `terms`, then the levels whose term is not zero."""
    width, holders = numbers.shape[1], table.holders()
    flagged, marks, code_terms = (holders > 0) & (level_terms > 0), [], list[float]()
    for start, stop in itertools.pairwise(table.levels.starts):
        held = start + np.flatnonzero(holders[start:stop])
        alike = len(held) > _FEW_LEVELS and np.ptp(level_terms[held]) == 0
        if alike and table.levels.leads[start:stop].all():
            marks.append(_as_values(held, width + len(code_terms), held.astype(np.float64)))
            code_terms.append(level_terms[held[0]])
            flagged[held] = False
    codes_end = width + len(code_terms)
    flags, flag_terms = _as_flags(np.flatnonzero(flagged), level_terms[flagged])
    flags_end = codes_end + len(flag_terms)
    if flags_end == width and extra is None:
        words = numbers
    else:
        marks.append(flags._replace(words=flags.words + codes_end))
        words = _words(table, flags_end + (extra is not None), marks)
        words[:, :width] = numbers
    if extra is not None:
        words[:, -1] = extra
    terms = np.concatenate([np.ones(width) if terms is None else terms, code_terms, flag_terms])
    recipe = Recipe(width, codes_end, flags_end, terms, np.array(settings, np.float64))
    return Space(words, recipe, formula)


def level_terms(table: Table, axes: Axes) -> Floats:
    """(L,): the weight of each one-hot axis, whatever the table's unit."""
    terms = axes.level_weights.repeat(np.diff(table.levels.starts))
    for kind, _, levels in _level_columns(table, axes):
        # A false asymmetric flag, and having a list of tags, lie on no axis.
        if kind in ("asymmetric", "tags"):
            terms[levels[TRUE_AXIS - 1]] = 0.0
    return terms


def points_space(points: Table, curve: int) -> Space:
    numbers, terms = points.rows.numbers, points.levels.weights
    if points.width < WIDE:
        return one_hot_space(formulas.bent_squares, points, numbers, terms, settings=(curve,))
    lengths = np.einsum("rc,rc->r", numbers, numbers)
    space = one_hot_space(
        formulas.bent_products, points, numbers, terms, settings=(curve,), extra=lengths
    )
    return replace(space, head_start=formulas.bent_products_by_four)


def power_space(table: Table, axes: Axes, formula: Formula, power: float) -> Space:
    """For a sum of gaps to this power or, if that is infinite, their maximum."""
    # A weight multiplies a gap's power, and in a maximum the gap itself.
    root = 1 / power or 1.0
    numbers = table.rows.numbers * axes.weights ** (root - 0.5)
    sizes = level_terms(table, axes) ** root / table.unit
    space = one_hot_space(formula, table, numbers, sizes, settings=(power,))
    return replace(space, stretch=max(table.width, 1) ** max(0.5 - 1 / power, 0.0))


def canberra_space(table: Table, axes: Axes) -> Space:
    terms = level_terms(table, axes)
    return one_hot_space(formulas.canberra, table, table.rows.numbers, terms, terms=axes.weights)


def _held_sum(table: Table, terms: Floats) -> Floats:
    return sum_by(table.code_owners(), terms[table.rows.codes], len(table))


def tanimoto_space(table: Table) -> Space:
    numbers, terms = table.rows.numbers, table.levels.weights
    squares = np.einsum("rc,rc->r", numbers, numbers) + _held_sum(table, terms)
    return one_hot_space(formulas.tanimoto, table, numbers, terms, extra=squares)


def unlike_space(table: Table, axes: Axes, known: Mask, share: bool) -> Space:
    """Counts the columns that differ. Each tag is a column, and so is having a list at all."""
    terms, columns = level_terms(table, axes), axes.weights.sum()
    for kind, weight, levels in _level_columns(table, axes):
        if kind == "tags":
            columns += terms[levels][known[levels]].sum()
        else:
            terms[levels] = weight / 2
            columns += weight
    settings = ((columns or 1.0) if share else 1.0,)
    space = one_hot_space(
        formulas.unlike, table, table.rows.numbers, terms, terms=axes.weights / 2, settings=settings
    )
    # Here a number is only a code.
    return replace(space, recipe=space.recipe._replace(numbers_end=0))


def flag_space(
    table: Table,
    axes: Axes,
    known: Mask,
    above: tuple[int, ...],
    below: tuple[int, ...],
    undefined: float,
) -> Space:
    """For `formulas.flag_ratio`. The numbers are 0, 1 or missing; a missing flag is false."""
    terms = known.astype(np.float64)
    for kind, _, levels in _level_columns(table, axes):
        if kind != "nominal":
            terms[levels[:TRUE_AXIS]] = 0.0
            terms[levels[TRUE_AXIS:]] = 1.0
    ones = table.rows.numbers == 1.0
    packed = np.zeros((len(table), 8 * -(-table.width // 64)), np.uint8)
    packed[:, : -(-table.width // 8)] = np.packbits(ones, axis=1)
    settings = (*above, *below, terms.sum() + table.width, undefined)
    trues = _held_sum(table, terms) + ones.sum(axis=1)
    rest = one_hot_space(
        formulas.flag_ratio, table, np.empty((len(table), 0)), terms, settings=settings, extra=trues
    )
    end, more = rest.recipe.flags_end, packed.view(np.float64)
    recipe = rest.recipe._replace(
        flags_end=end + more.shape[1], terms=np.append(rest.recipe.terms, np.ones(more.shape[1]))
    )
    return Space(np.hstack([rest.words[:, :end], more, rest.words[:, end:]]), recipe, rest.formula)


def gower_space(table: Table, axes: Axes) -> Space:
    holders, missing = table.holders(), table.rows.numbers == MISSING
    columns = list(_level_columns(table, axes))
    symmetric = [
        (weight, levels) for kind, weight, levels in columns if kind in ("nominal", "flag")
    ]
    heaviest = max(axes.weights.max(initial=0.0), axes.level_weights.max(initial=0.0)) or 1.0
    terms = (
        np.append(axes.weights / axes.dimensions, [weight for weight, _ in symmetric]) / heaviest
    )
    gappy = np.append(missing.any(axis=0), [holders[levels[NULL_AXIS]] for _, levels in symmetric])
    order = np.argsort(gappy > 0, kind="stable")
    places, complete = np.argsort(order), int((gappy == 0).sum())

    marks = []
    for at, (_, levels) in enumerate(symmetric, table.width):
        spaced = 2 * terms[at] * np.arange(len(levels))
        spaced[NULL_AXIS] = np.nan
        marks.append(_as_values(levels, places[at], spaced))
    # Each asymmetric flag and tag: its axis, the null axis of its column, and its weight.
    asymmetric = np.array(
        [
            (level, levels[NULL_AXIS], weight / heaviest)
            for kind, weight, levels in columns
            if kind in ("asymmetric", "tags")
            for level in levels[FIRST_TAG_AXIS:]
        ]
    ).reshape(-1, 3)
    trues, nulls = asymmetric[:, :2].T.astype(np.int64)
    flags, flag_terms = _as_flags(trues, asymmetric[:, 2])
    marks.append(_Marks(trues, len(terms) + 2 * flags.words, flags.bits))
    marks.append(_Marks(nulls, len(terms) + 2 * flags.words + 1, flags.bits))

    flags_end = len(terms) + 2 * len(flag_terms)
    words = _words(table, flags_end + 1, marks)
    # From the value nearest zero, since an outlier as the origin would blur the rest.
    origins = np.clip(0.0, table.lows, table.lows + table.ranges)
    shares = np.where(missing, np.nan, table.rows.numbers - origins)
    shares /= np.where(table.ranges > 0, table.ranges, 1.0)
    words[:, places[: table.width]] = shares * terms[: table.width]
    words[:, -1] = content_keys(table) & np.uint64(2**53 - 1)
    terms = np.append(terms[order], flag_terms.repeat(2))
    # Summed in the formula's order, so that rows that differ in everything are at exactly 1.
    settings = np.cumsum(np.append(0.0, terms[:complete]))[-1:]
    return Space(words, Recipe(complete, len(order), flags_end, terms, settings), formulas.gower)
