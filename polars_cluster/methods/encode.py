"""The public `encode`."""

from collections.abc import Mapping

import polars as pl

from polars_cluster.encoding.encoder import encode_frame
from polars_cluster.encoding.expansion import expand
from polars_cluster.encoding.options import Columns, EncodingOptions, Kind, NullPolicy, Scale
from polars_cluster.methods.shared import check_frame, documented


@documented
def encode(
    frame: pl.DataFrame,
    *,
    columns: Columns | None = None,
    id: Columns | None = None,
    kinds: Mapping[str, Kind] | None = None,
    scale: Scale | Mapping[str, Scale] = "auto",
    column_weights: Mapping[str, float] | None = None,
    row_weights: str | None = None,
    nulls: NullPolicy = "impute",
) -> pl.DataFrame:
    """Show the table as the methods see it: its Euclidean distances are theirs.

    Parameters
    ----------
    {shared}

    Returns
    -------
    DataFrame
        Per input row: the `id` columns, then a Float64 column for each number and level.

    See Also
    --------
    Clustering.features : What was done to each column.

    Examples
    --------
    >>> pl.DataFrame({"spend": [10, 30], "plan": ["a", "b"]}).cluster.encode().to_dicts()[0]
    {'spend': -1.0, 'plan=a': 1.0, 'plan=b': 0.0}
    """
    check_frame("frame", frame)
    options = EncodingOptions(columns, id, kinds, scale, column_weights, row_weights, nulls)
    return expand(encode_frame(frame, options))
