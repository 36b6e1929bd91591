"""The public `variables`."""

from collections.abc import Mapping
from typing import get_args

import numpy as np

from polars_cluster.distances.content import DistinctRows
from polars_cluster.distances.geometry import Geometry
from polars_cluster.encoding.columns import check_name
from polars_cluster.encoding.inputs import AnyTable, collected
from polars_cluster.encoding.options import (
    Columns,
    EncodingOptions,
    Kind,
    NullPolicy,
    Scale,
    check_choice,
)
from polars_cluster.encoding.variables import read_variables
from polars_cluster.engines.dendrogram import Dendrogram
from polars_cluster.engines.linkages import (
    DEFAULT_BETA,
    EuclideanLinkage,
    GeneralLinkage,
    agglomerate,
)
from polars_cluster.exceptions import ClusterValueError
from polars_cluster.methods.keywords import documented
from polars_cluster.results.candidates import K
from polars_cluster.results.tree import check_cut
from polars_cluster.results.variables import VariableClusters, Variables
from polars_cluster.runtime.progress import Progress
from polars_cluster.validity.associations import Association, associations
from polars_cluster.validity.choice import Criterion

# At an association of 0.7, one column accounts for about half of another's variance.
_DEFAULT_HEIGHT = 0.3


@documented
def variables(
    frame: AnyTable,
    k: K | None = None,
    *,
    height: float | None = None,
    criterion: Criterion = "silhouette",
    linkage: GeneralLinkage = "average",
    association: Association = "pearson",
    columns: Columns | None = None,
    id: Columns | None = None,
    kinds: Mapping[str, Kind] | None = None,
    scale: Scale | Mapping[str, Scale] = "auto",
    row_weights: str | None = None,
    nulls: NullPolicy = "impute",
    name: str = "cluster",
) -> VariableClusters:
    """Group the columns that say much the same, and name one to keep from each group.

    Parameters
    ----------
    k
        Cut the tree into exactly this many groups, or into the best number in a range.
    height
        Instead of `k`: join groups up to this distance, which is 1 less their association.
        With neither, 0.3.
    linkage
        Any of `hierarchical` but 'ward', 'centroid' and 'median'.
    association
        Between numbers: the absolute 'pearson' or 'spearman' correlation, or 'cosine'. A number
        and levels have their correlation ratio, and two columns of levels Cramér's V.
    id
        Key column(s), which are left out.
    scale
        Only 'log' and 'rank' change a correlation; 'auto' takes the values as they are.
    name
        The name of the column of cluster numbers.
    {shared}

    Returns
    -------
    VariableClusters

    See Also
    --------
    hierarchical : Clusters of rows.

    Examples
    --------
    >>> df = pl.DataFrame({"cm": [10, 20, 40, 30], "mm": [100, 200, 400, 300], "g": [5, 1, 5, 1]})
    >>> df.cluster.variables().representatives
    ['cm', 'g']
    """
    check_cut(k, height, criterion)
    check_name(name)
    if name in ("column", "representative", "association"):
        raise ClusterValueError(f"`name` is {name!r}, which is another column of `labels`")
    if linkage in get_args(EuclideanLinkage):
        raise ClusterValueError(
            f"`linkage` is {linkage!r}, which needs Euclidean distances, but columns are compared "
            "by their association",
            f"use one of: {', '.join(get_args(GeneralLinkage))}.",
        )
    check_choice("`linkage`", linkage, get_args(GeneralLinkage))
    check_choice("`association`", association, get_args(Association))
    options = EncodingOptions(columns, id, kinds, scale, None, row_weights, nulls)
    read = read_variables(collected("frame", frame), options, zero_matters=association == "cosine")
    matrix = associations(read.blocks, read.codes, read.weights, association)
    matrix = matrix[np.ix_(read.places, read.places)]

    # The engine takes the columns by name, so that their order cannot sway a tie.
    order = np.array(sorted(range(len(matrix)), key=read.names.__getitem__))
    geometry, places = Geometry.of_matrix(1 - matrix[np.ix_(order, order)])
    (merges,) = agglomerate(linkage, DEFAULT_BETA, geometry, [places], Progress())
    tree = Dendrogram.from_merges(merges, DistinctRows(order, np.argsort(order)))
    height = _DEFAULT_HEIGHT if k is None and height is None else height
    return VariableClusters(
        Variables(read.names, read.nulls, matrix), tree, name, k, height, criterion
    )
