"""Each distance formula, once: from one row to the rows of a tile, one in each vector lane.

Levels count as one-hot axes: a code that differs is two of them, a packed flag is one.
Swapping the two rows never changes a result, and equal rows are at exactly 0.
"""

import math
from typing import Any

from polars_cluster.distances.space import FOUR, SPAN, Targets
from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.arrays import Floats
from polars_cluster.runtime.compilation import inlined, kernel
from polars_cluster.runtime.elementary import arcsine, exp, log
from polars_cluster.runtime.scalars import as_index, item

# The mean radius of the Earth, in kilometres.
EARTH_RADIUS = 6371.0088
# How a distance follows from a squared Euclidean one. The last two are for unit vectors.
ROOT, SQUARE, HALF_SQUARE, ARC = range(4)
_HALF = SPAN // 2
# So a squared distance loses at most five bits, and ties still survive.
_LEAST_LEFT = 2.0**-5


@inlined
def _both(targets: Targets, tile: int, words: Floats, row: int, word: int) -> tuple[Any, float]:
    return vec.load(targets.tiles, (tile, word, 0), SPAN), item(words, (row, word))


@inlined
def _gap(targets: Targets, tile: int, words: Floats, row: int, word: int) -> Any:
    theirs, ours = _both(targets, tile, words, row, word)
    return theirs - ours


@inlined
def _differing_axes(targets: Targets, tile: int, words: Floats, row: int, word: int) -> Any:
    theirs, ours = _both(targets, tile, words, row, word)
    if word < targets.recipe.codes_end:
        return vec.select(theirs == ours, 0.0, vec.splat(2.0, SPAN))
    return vec.count_ones(vec.bits_xor(theirs, ours))


@inlined
def _mismatch(targets: Targets, tile: int, words: Floats, row: int) -> Any:
    total, recipe = vec.splat(0.0, SPAN), targets.recipe
    for word in range(recipe.numbers_end, recipe.flags_end):
        axes = _differing_axes(targets, tile, words, row, word)
        total = vec.fma(axes, item(recipe.terms, word), total)
    return total


@inlined
def _squares(targets: Targets, tile: int, words: Floats, row: int) -> Any:
    total = _mismatch(targets, tile, words, row)
    for word in range(targets.recipe.numbers_end):
        gap = _gap(targets, tile, words, row, word)
        total = vec.fma(gap, gap, total)
    return total


@inlined
def _bend(squares: Any, curve: int) -> Any:
    if curve == ROOT:
        return vec.sqrt(squares)
    if curve == SQUARE:
        return squares
    half = vec.minimum(squares * 0.5, 2.0)
    return half if curve == HALF_SQUARE else arcsine(vec.sqrt(half * 0.5)) * (2 * EARTH_RADIUS)


def unbend(distance: float, curve: int) -> float:
    """The greatest squared Euclidean distance that bends to no more than this."""
    if curve in (ROOT, SQUARE):
        return distance * distance if curve == ROOT else distance
    if distance >= (2.0 if curve == HALF_SQUARE else math.pi * EARTH_RADIUS):
        return math.inf
    return 2 * distance if curve == HALF_SQUARE else 4 * math.sin(distance / 2 / EARTH_RADIUS) ** 2


@kernel
def bend_squares(squares: Floats, curve: int) -> None:
    """Overwrite squared Euclidean distances with the distances that follow from them."""
    for at in range(0, squares.shape[0], 8):
        left = squares.shape[0] - at
        vec.store_first(squares, at, left, _bend(vec.load_first(squares, at, left, 8), curve))


@inlined
def bent_squares(targets: Targets, tile: int, words: Floats, row: int) -> Any:
    """Settings: the curve."""
    return _bend(_squares(targets, tile, words, row), as_index(item(targets.recipe.settings, 0)))


@inlined
def _from_products(targets: Targets, tile: int, words: Floats, row: int, products: Any) -> Any:
    """Where the products would cancel too many digits of the lengths, the gaps decide."""
    theirs, ours = _both(targets, tile, words, row, targets.recipe.flags_end)
    lengths = theirs + ours
    squares = vec.fma(products, -2.0, lengths) + _mismatch(targets, tile, words, row)
    sound = squares > lengths * _LEAST_LEFT
    if vec.mask_bits(sound) != (1 << SPAN) - 1:
        squares = vec.select(sound, squares, _squares(targets, tile, words, row))
    return _bend(squares, as_index(item(targets.recipe.settings, 0)))


@inlined
def bent_products(targets: Targets, tile: int, words: Floats, row: int) -> Any:
    """`bent_squares` in half the arithmetic. Extra: the squared length of the numbers."""
    products = vec.splat(0.0, SPAN)
    for word in range(targets.recipe.numbers_end):
        theirs, ours = _both(targets, tile, words, row, word)
        products = vec.fma(theirs, ours, products)
    return _from_products(targets, tile, words, row, products)


@inlined
def bent_products_by_four(
    targets: Targets, words: Floats, start: int, stop: int, first: int, last: int, out: Floats
) -> int:
    """A wide tile does not stay in the nearest cache, so each load of it serves four rows."""
    recipe, step, done = targets.recipe, (last - first) * SPAN, stop - (stop - start) % FOUR
    for top in range(start, done, FOUR):
        for tile in range(first, last):
            place = (top - start) * step + (tile - first) * SPAN
            for lane in range(0, SPAN, _HALF):
                a = b = c = d = vec.splat(0.0, _HALF)
                for word in range(recipe.numbers_end):
                    theirs = vec.load(targets.tiles, (tile, word, lane), _HALF)
                    a = vec.fma(theirs, item(words, (top, word)), a)
                    b = vec.fma(theirs, item(words, (top + 1, word)), b)
                    c = vec.fma(theirs, item(words, (top + 2, word)), c)
                    d = vec.fma(theirs, item(words, (top + 3, word)), d)
                vec.store(out, place + lane, a)
                vec.store(out, place + lane + step, b)
                vec.store(out, place + lane + 2 * step, c)
                vec.store(out, place + lane + 3 * step, d)
            for row in range(top, top + FOUR):
                value = _from_products(targets, tile, words, row, vec.load(out, place, SPAN))
                vec.store(out, place, 1.0 - value if recipe.complement else value)
                place += step
    return done


@inlined
def manhattan(targets: Targets, tile: int, words: Floats, row: int) -> Any:
    total = _mismatch(targets, tile, words, row)
    for word in range(targets.recipe.numbers_end):
        total += vec.absolute(_gap(targets, tile, words, row, word))
    return total


@inlined
def chebyshev(targets: Targets, tile: int, words: Floats, row: int) -> Any:
    most, recipe = vec.splat(0.0, SPAN), targets.recipe
    for word in range(recipe.numbers_end):
        most = vec.maximum(vec.absolute(_gap(targets, tile, words, row, word)), most)
    for word in range(recipe.numbers_end, recipe.flags_end):
        differs = vec.minimum(_differing_axes(targets, tile, words, row, word), 1.0)
        most = vec.maximum(differs * item(recipe.terms, word), most)
    return most


@inlined
def _raised(base: Any, power: float) -> Any:
    """For bases from 0 to 1."""
    whole = as_index(power) if power <= 64 else 0
    if whole != power:
        return exp(log(base) * power)
    result = base if whole & 1 else vec.splat(1.0, SPAN)
    while whole > 1:
        whole, base = whole >> 1, base * base
        result = result * base if whole & 1 else result
    return result


@inlined
def minkowski(targets: Targets, tile: int, words: Floats, row: int) -> Any:
    """Settings: the power. Gaps are taken as shares of the largest, so no power overflows."""
    recipe, power = targets.recipe, item(targets.recipe.settings, 0)
    most = chebyshev(targets, tile, words, row)
    shrink, total = 1.0 / vec.maximum(most, 1e-300), vec.splat(0.0, SPAN)
    for word in range(recipe.flags_end):
        if word < recipe.numbers_end:
            axes, size = vec.splat(1.0, SPAN), vec.absolute(_gap(targets, tile, words, row, word))
        else:
            axes = _differing_axes(targets, tile, words, row, word)
            size = vec.splat(item(recipe.terms, word), SPAN)
        total = vec.fma(_raised(vec.minimum(size * shrink, 1.0), power), axes, total)
    return most * exp(log(total) * (1.0 / power))


@inlined
def canberra(targets: Targets, tile: int, words: Floats, row: int) -> Any:
    total = _mismatch(targets, tile, words, row)
    for word in range(targets.recipe.numbers_end):
        theirs, ours = _both(targets, tile, words, row, word)
        sizes = vec.maximum(vec.absolute(theirs) + abs(ours), 5e-324)
        total = vec.fma(
            vec.absolute(theirs - ours) / sizes, item(targets.recipe.terms, word), total
        )
    return total


@inlined
def exponential(targets: Targets, tile: int, words: Floats, row: int) -> Any:
    total = vec.splat(0.0, SPAN)
    for word in range(targets.recipe.numbers_end):
        gap = _gap(targets, tile, words, row, word)
        total = vec.fma(1.0 - exp(gap * gap * -0.75), item(targets.recipe.terms, word), total)
    return vec.minimum(total, 1.0)


@inlined
def tanimoto(targets: Targets, tile: int, words: Floats, row: int) -> Any:
    """The extra word is the squared length. Unlike a dot product, this form does not cancel."""
    squares = _squares(targets, tile, words, row)
    theirs, ours = _both(targets, tile, words, row, targets.recipe.flags_end)
    return (squares + squares) / vec.maximum((theirs + ours) + squares, 5e-324)


@inlined
def unlike(targets: Targets, tile: int, words: Floats, row: int) -> Any:
    """Settings: the divisor."""
    return _mismatch(targets, tile, words, row) / item(targets.recipe.settings, 0)


@inlined
def flag_ratio(targets: Targets, tile: int, words: Floats, row: int) -> Any:
    """A ratio of two sums over the flags that are true in both rows, in one, and in neither.

    Settings: three weights for each sum, the number of flags, and the value of 0/0. The extra
    word counts a row's true flags.
    """
    settings, one = targets.recipe.settings, _mismatch(targets, tile, words, row)
    theirs, ours = _both(targets, tile, words, row, targets.recipe.flags_end)
    both = (theirs + ours - one) * 0.5
    neither = item(settings, 6) - both - one
    above = both * item(settings, 0) + one * item(settings, 1) + neither * item(settings, 2)
    below = both * item(settings, 3) + one * item(settings, 4) + neither * item(settings, 5)
    ratio = above / below
    return vec.select(ratio == ratio, ratio, item(settings, 7))


@inlined
def gower(targets: Targets, tile: int, words: Floats, row: int) -> Any:
    """A word's gap counts up to its term, which is how levels count too.

    The numbers here are the columns without nulls, and the codes those with NaN for null. Flags
    come as two words, true and null. The extra word is a hash of the row. Settings: the weight
    of the columns without nulls.
    """
    recipe = targets.recipe
    total, weight = vec.splat(0.0, SPAN), vec.splat(item(recipe.settings, 0), SPAN)
    for word in range(recipe.numbers_end):
        gap = vec.absolute(_gap(targets, tile, words, row, word))
        total += vec.minimum(gap, item(recipe.terms, word))
    for word in range(recipe.numbers_end, recipe.codes_end):
        gap = vec.absolute(_gap(targets, tile, words, row, word))
        term = vec.select(gap == gap, vec.splat(item(recipe.terms, word), SPAN), 0.0)
        total += vec.minimum(gap, term)
        weight += term
    for word in range(recipe.codes_end, recipe.flags_end, 2):
        theirs, ours = _both(targets, tile, words, row, word)
        their_nulls, our_nulls = _both(targets, tile, words, row, word + 1)
        nulls, term_each = vec.bits_or(their_nulls, our_nulls), item(recipe.terms, word)
        total += vec.count_ones(vec.bits_without(vec.bits_xor(theirs, ours), nulls)) * term_each
        weight += vec.count_ones(vec.bits_without(vec.bits_or(theirs, ours), nulls)) * term_each
    theirs, ours = _both(targets, tile, words, row, recipe.flags_end)
    return vec.select(theirs == ours, 0.0, vec.minimum(total / weight, 1.0))


@inlined
def looked_up(targets: Targets, tile: int, words: Floats, row: int) -> Any:
    """The one word is the row's place in the recipe's matrix."""
    places, ours = _both(targets, tile, words, row, as_index(0))
    return vec.gather(targets.recipe.matrix, (as_index(ours), 0), places)
