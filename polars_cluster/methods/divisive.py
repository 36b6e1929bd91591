"""The public `divisive`."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack, overload

from polars_cluster.distances.geometry import Geometry
from polars_cluster.distances.metrics import MetricName
from polars_cluster.distances.table import Table
from polars_cluster.encoding.inputs import AnyTable, ArrowStream, Frame
from polars_cluster.encoding.options import (
    CLUSTER,
    IMPUTE,
    Columns,
    EncodingOptions,
    EngineName,
    Kind,
    NullPolicy,
    Scale,
)
from polars_cluster.engines.divisive import divide
from polars_cluster.engines.linkages import map_tables
from polars_cluster.engines.merges import Merges
from polars_cluster.methods.keywords import documented
from polars_cluster.methods.shared import check_metric
from polars_cluster.methods.trees import TreeOptions, TreeRequest, grow_tree
from polars_cluster.results.candidates import K
from polars_cluster.results.hierarchy import Hierarchy, HierarchyCut
from polars_cluster.results.model import Model
from polars_cluster.runtime.progress import Progress
from polars_cluster.validity.choice import Criterion


@overload
def divisive(
    frame: Frame, k: K, *, height: None = None, **options: Unpack[TreeOptions]
) -> HierarchyCut[Frame]: ...
@overload
def divisive(
    frame: Frame, k: None = None, *, height: float, **options: Unpack[TreeOptions]
) -> HierarchyCut[Frame]: ...
@overload
def divisive(
    frame: Frame, k: None = None, *, height: None = None, **options: Unpack[TreeOptions]
) -> Hierarchy[Frame]: ...
@overload
def divisive(
    frame: ArrowStream, k: K, *, height: None = None, **options: Unpack[TreeOptions]
) -> HierarchyCut: ...
@overload
def divisive(
    frame: ArrowStream, k: None = None, *, height: float, **options: Unpack[TreeOptions]
) -> HierarchyCut: ...
@overload
def divisive(
    frame: ArrowStream, k: None = None, *, height: None = None, **options: Unpack[TreeOptions]
) -> Hierarchy: ...
@documented
def divisive(
    frame: AnyTable,
    k: K | None = None,
    *,
    height: float | None = None,
    criterion: Criterion = "silhouette",
    summarize: int | None = None,
    metric: MetricName = "euclidean",
    p: float | None = None,
    columns: Columns | None = None,
    id: Columns | None = None,
    kinds: Mapping[str, Kind] | None = None,
    scale: Scale | Mapping[str, Scale] = "auto",
    column_weights: Mapping[str, float] | None = None,
    row_weights: str | None = None,
    nulls: NullPolicy = IMPUTE,
    group_by: Columns | None = None,
    engine: EngineName = "in-memory",
    previous: Model | None = None,
    name: str = CLUSTER,
    seed: int = 0,
    progress: bool | None = None,
) -> Hierarchy[Any]:
    """Build the tree that splits the widest cluster, from all rows down (DIANA).

    Parameters
    ----------
    k
        Cut the tree into exactly this many clusters, or into the best number in a range.
    height
        Instead of `k`: split until no cluster's diameter is above this.
    {shared}

    Returns
    -------
    Hierarchy
        With `k` or `height` a `HierarchyCut`, which is also a `Clustering`.

    See Also
    --------
    hierarchical : From single rows up.

    Examples
    --------
    >>> tree = pl.DataFrame({"x": [1.0, 2, 3.5, 7, 9]}).cluster.divisive(scale=None)
    >>> tree.dendrogram["height"].to_list()
    [1.0, 2.0, 2.5, 8.0]
    """
    check_metric(metric)
    options = EncodingOptions(
        columns, id, kinds, scale, column_weights, row_weights, nulls, metric, p, group_by
    )
    request = TreeRequest(k, height, criterion, summarize, previous, name, seed, progress, engine)
    return grow_tree(frame, _engine, {"method": "divisive"}, options, request)


def _engine(geometry: Geometry, tables: Sequence[Table], progress: Progress) -> list[Merges]:
    return map_tables(lambda t: divide(geometry.space(t), t.row_weights(), progress), tables)
