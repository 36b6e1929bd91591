"""The public `hierarchical`."""

from collections.abc import Mapping
from typing import Literal, TypeAlias, Unpack, get_args, overload

import numpy as np
import polars as pl

from polars_cluster.distances.content import distinct_rows
from polars_cluster.distances.nearest_point import nearest_rows
from polars_cluster.encoding.options import (
    Columns,
    EncodingOptions,
    Kind,
    NullPolicy,
    Scale,
    check_choice,
)
from polars_cluster.engines.dendrogram import Dendrogram
from polars_cluster.engines.ward import ward
from polars_cluster.methods.shared import SharedOptions, documented, encode_for_labelling
from polars_cluster.results.hierarchy import Hierarchy, HierarchyCut, check_cut
from polars_cluster.runtime.progress import Progress

Linkage: TypeAlias = Literal["ward"]


class _Options(SharedOptions, total=False):
    linkage: Linkage


@overload
def hierarchical(
    frame: pl.DataFrame, k: int, *, height: None = None, **options: Unpack[_Options]
) -> HierarchyCut: ...
@overload
def hierarchical(
    frame: pl.DataFrame, k: None = None, *, height: float, **options: Unpack[_Options]
) -> HierarchyCut: ...
@overload
def hierarchical(
    frame: pl.DataFrame, k: None = None, *, height: None = None, **options: Unpack[_Options]
) -> Hierarchy: ...
@documented
def hierarchical(
    frame: pl.DataFrame,
    k: int | None = None,
    *,
    height: float | None = None,
    linkage: Linkage = "ward",
    columns: Columns | None = None,
    id: Columns | None = None,
    kinds: Mapping[str, Kind] | None = None,
    scale: Scale | Mapping[str, Scale] = "auto",
    column_weights: Mapping[str, float] | None = None,
    row_weights: str | None = None,
    nulls: NullPolicy = "impute",
    name: str = "cluster",
    progress: bool | None = None,
) -> Hierarchy:
    """Build the exact tree that merges the closest clusters, from single rows up.

    Parameters
    ----------
    k
        Cut the tree into exactly this many clusters.
    height
        Instead of `k`: keep the merges up to and at this height.
    linkage
        'ward' merges the pair that adds least to the sum of squares.
    {shared}

    Returns
    -------
    Hierarchy
        With `k` or `height` a `HierarchyCut`, which is also a `Clustering`.

    See Also
    --------
    kmeans : Quicker on many rows, when one `k` is enough.

    Examples
    --------
    >>> tree = pl.DataFrame({"x": [1.0, 2, 3.5, 7, 9]}).cluster.hierarchical(scale=None)
    >>> tree.dendrogram["height"].round(2).to_list()
    [1.0, 2.0, 2.31, 9.04]
    >>> tree.cut(2).labels["cluster"].to_list()
    [0, 0, 0, 1, 1]
    """
    check_cut(k, height)
    check_choice("`linkage`", linkage, get_args(Linkage))
    options = EncodingOptions(columns, id, kinds, scale, column_weights, row_weights, nulls)
    with Progress(progress) as bar:
        encoded = encode_for_labelling(frame, options, name, progress, beside_ids=["node"])
        distinct = distinct_rows(encoded.table)
        encoded.require_distinct_rows(int(k or 1), len(distinct.firsts))
        table = distinct.collapse(encoded.table)
        children, costs = ward(table, bar)
    tree = Dendrogram.from_merges(children, table.in_true_units(np.sqrt(2 * costs)), distinct)
    rest = encoded.weightless
    attached = distinct.firsts[nearest_rows(table, rest)] if rest else None
    facts = {"method": "hierarchical", "linkage": linkage, "exact": True}
    hierarchy = Hierarchy(encoded, name, facts, tree, attached)
    return hierarchy if k is None and height is None else hierarchy.cut(k, height=height)
