"""The lowest modes of a connected graph's normalised Laplacian, by SciPy's eigensolvers.

A long, thin graph has tiny gaps between its eigenvalues but a sparse factorisation, so it is
shifted and inverted. In most others, a Chebyshev filter widens the gaps enough for Lanczos
iterations. What is left, such as a cloud with a long tail, is inverted by steps that factor only
its thin stretches.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias, cast

import numpy as np

from polars_cluster.exceptions import ClusterValueError
from polars_cluster.runtime.arrays import Codes, Floats, Indices, Mask
from polars_cluster.runtime.compilation import kernel
from polars_cluster.runtime.memory import require_memory
from polars_cluster.runtime.progress import Progress
from polars_cluster.runtime.scalars import item, put
from polars_cluster.runtime.threads import run_ranges

_DENSE_ROWS = 200
# Under a looser one, barely linked clusters would pass for a single eigenvalue.
_TOLERANCE, _INVERTED_TOLERANCE = 1e-10, 1e-6
_SHIFT = 1e-9
# A graph is thin if the square of its width is within this many times its rows.
_THIN = 100
# In any other, so are the stretches up to this width.
_NARROW = 300
_LONG = 200
_MOST_RESTARTS, _MOST_STEPS = 300, 5000
_UNSETTLED = "the eigenvectors of the neighbour graph do not settle"
_REMEDY = "raise `neighbors`, even out any `row_weights`, or use `hdbscan`."
# A rough solution need only show where the wanted eigenvalues end.
_ROUGH_TOLERANCE, _ROUGH_DEGREE, _ROUGH_CUT = 0.05, 5, 0.5
_MOST_DEGREE = 61
_RUN = 2048

# A function of the graph that keeps its eigenvectors, and makes the wanted ones the largest.
Amplifier: TypeAlias = Callable[[Floats], Floats]
# From an amplifier, a tolerance and the most restarts to the wanted eigenvectors.
Solver: TypeAlias = Callable[[Amplifier, float, int], Floats]


def lowest_modes(graph: Any, count: int, seed: int, progress: Progress) -> tuple[Floats, Floats]:
    """So many eigenvalues after the first, which is 0, in ascending order; and per row, its
    values in their generalised eigenvectors. `graph` is a symmetric CSR array of weights."""
    from scipy.sparse import csgraph, diags_array

    size = graph.shape[0]
    dense = size <= max(_DENSE_ROWS, 4 * count)
    require_memory(
        8 * size * (3 * size if dense else 5 * count + 200),
        f"a spectral embedding of {size:,} rows in {count:,} dimensions",
        "lower `k`.",
    )
    roots = np.sqrt(graph.sum(axis=1))
    walk = diags_array(1 / roots) @ graph @ diags_array(1 / roots)
    if dense:
        vectors = np.linalg.eigh(walk.toarray())[1][:, ::-1][:, 1 : count + 1]
    else:
        # From a far row, the layers of a search show its width, and keep neighbours together.
        far = csgraph.breadth_first_order(graph, 0, return_predecessors=False)[-1]
        order, before = csgraph.breadth_first_order(graph, far)
        depths = np.empty(size, np.int32)
        _count_steps(order, before, depths)
        # Runs of equally long rows make a product's loops predictable, and so quicker.
        order = order[np.lexsort((np.diff(graph.indptr)[order], np.arange(size) // _RUN))]
        widths = np.bincount(depths)[depths[order]]
        narrow = widths <= (_NARROW if widths.max() ** 2 > _THIN * size else size)
        solve = partial(_iterate, roots[order], count, seed, progress)
        vectors = np.empty((size, count))
        vectors[order] = _solve(walk[order][:, order], narrow, int(depths.max()), solve)
    values = 1 - np.einsum("rc,rc->c", vectors, walk @ vectors)
    rank = np.argsort(values, kind="stable")
    return values[rank], vectors[:, rank] / roots[:, None]


def _solve(walk: Any, narrow: Mask, length: int, solve: Solver) -> Floats:
    """`narrow` marks the rows in the thin stretches of a graph that is so many steps long."""
    from scipy.sparse.linalg import ArpackError

    try:
        if length <= _LONG and not narrow.all():
            with suppress(ArpackError):
                return _solve_filtered(walk, solve)
        return solve(_inverse(walk, narrow), _INVERTED_TOLERANCE, _MOST_RESTARTS)
    except ArpackError:
        raise ClusterValueError(_UNSETTLED, _REMEDY) from None


def _inverse(walk: Any, narrow: Mask) -> Amplifier:
    from scipy.sparse import diags_array, eye_array, linalg

    size, kept = len(narrow), diags_array(narrow.astype(np.float64))
    require_memory(
        3000 * narrow.sum(), f"factoring a graph of {size:,} rows", "fit a sample, and predict."
    )
    diagonal = eye_array(size) * (1 + _SHIFT)
    thin = diagonal - (walk if narrow.all() else kept @ walk @ kept)
    factors = linalg.splu(thin.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    if narrow.all():
        return cast(Amplifier, factors.solve)
    whole, rough = (diagonal - walk).tocsr(), linalg.LinearOperator(walk.shape, factors.solve)

    def solve(vector: Floats) -> Floats:
        solution, failed = linalg.cg(whole, vector, rtol=1e-7, maxiter=_MOST_STEPS, M=rough)
        if failed:
            raise ClusterValueError(_UNSETTLED, _REMEDY)
        return cast(Floats, solution)

    return solve


def _solve_filtered(walk: Any, solve: Solver) -> Floats:
    """No eigenvalue within a subspace exceeds the true one of its rank, so the cut is safe."""
    rough = solve(_chebyshev(walk, _ROUGH_CUT, _ROUGH_DEGREE), _ROUGH_TOLERANCE, _MOST_RESTARTS)
    lowest = np.linalg.eigvalsh(np.einsum("ri,rj->ij", rough, walk @ rough))[0]
    gap = min(max(1.2 * (1 - lowest), 1e-4), 1.5 - lowest / 2)
    degree = min(int(2.5 / math.sqrt(gap)) | 1, _MOST_DEGREE)
    return solve(_chebyshev(walk, 1 - gap, degree), _TOLERANCE, 5 * _MOST_RESTARTS // degree)


def _chebyshev(walk: Any, cut: float, degree: int) -> Amplifier:
    """A polynomial that stays within 1 on the eigenvalues below `cut`, and then rises steeply."""
    links = walk.indptr.astype(np.int64), walk.indices.astype(np.int32), walk.data
    middle, half = (cut - 1) / 2, (cut + 1) / 2

    def step(factor: float, latest: Floats, older: Floats) -> None:
        run_ranges(
            lambda start, stop, _: _recur(*links, middle, factor, latest, older, start, stop),
            len(latest),
            walk.nnz / 2,
        )

    def amplify(vector: Floats) -> Floats:
        latest, older = vector.copy(), np.zeros(len(vector))
        for order in range(degree):
            step((2 if order else 1) / half, latest, older)
            latest, older = older, latest
        return latest

    return amplify


def _iterate(
    roots: Floats,
    count: int,
    seed: int,
    progress: Progress,
    amplify: Amplifier,
    tolerance: float,
    restarts: int,
) -> Floats:
    from scipy.sparse import linalg

    size, first = len(roots), roots / np.sqrt((roots * roots).sum())

    def without_first(vector: Floats) -> Floats:
        rest: Floats = vector - first * np.einsum("r,r->", first, vector)
        return rest

    def product(vector: Floats) -> Floats:
        progress.advance()
        return without_first(amplify(without_first(vector)))

    rng = np.random.default_rng(seed)
    vectors: Floats = linalg.eigsh(
        linalg.LinearOperator((size, size), product, dtype=np.float64),
        count,
        which="LA",
        v0=without_first(rng.normal(size=size)),
        ncv=2 * count + 8,
        tol=tolerance,
        maxiter=restarts,
    )[1]
    return vectors


@kernel
def _count_steps(order: Codes, before: Codes, depths: Codes) -> None:
    put(depths, item(order, 0), 0)
    for at in range(1, order.shape[0]):
        put(depths, item(order, at), item(depths, item(before, item(order, at))) + 1)


@kernel
def _recur(
    starts: Indices,
    others: Codes,
    weights: Floats,
    shift: float,
    factor: float,
    latest: Floats,
    older: Floats,
    start: int,
    stop: int,
) -> None:
    """Overwrite these rows of `older` with `factor * (walk - shift) @ latest - older`."""
    for row in range(start, stop):
        total = -shift * item(latest, row)
        for link in range(item(starts, row), item(starts, row + 1)):
            total += item(weights, link) * item(latest, item(others, link))
        put(older, row, factor * total - item(older, row))
