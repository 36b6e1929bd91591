"""A source's rows as blocks of points, for an engine."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from polars_cluster.distances.blocks import Part, add_parts, unchanged
from polars_cluster.distances.table import UNWEIGHTED, Table
from polars_cluster.encoding.fitted import Batch, Encoding, Placed
from polars_cluster.encoding.rows import weights_in
from polars_cluster.encoding.streamed import Streamed
from polars_cluster.runtime.arrays import Floats
from polars_cluster.sources.source import Source, merge_present


@dataclass(frozen=True)
class _Block:
    points: Table  # of the rows that shape the fit
    census: Any

    def __sizeof__(self) -> int:
        """By this, Dask knows when to spill."""
        return sum(each.nbytes for each in self.points.rows if isinstance(each, np.ndarray))


class EncodedBlocks:
    """The first pass also takes a `census`: sums over what the features read from all rows."""

    census: Any = None

    def __init__(
        self, source: Source, streamed: Streamed, take_census: Callable[[Batch], Any]
    ) -> None:
        encoding = streamed.encoded.encoding
        self.table, self.weight = streamed.encoded.points[0].table, streamed.weight
        self._count, columns = streamed.rows, columns_of(encoding, source.blank)
        self._first = self._later = source.open(
            columns, partial(_encode, encoding, take_census), True
        )
        self.is_local = source.is_local
        if source.is_local:
            self._later = source.open(columns, partial(_encode, encoding, None))

    def __len__(self) -> int:
        return self._count

    def fold(
        self,
        visit: Callable[[Table], Part],
        merge: Callable[[Part, Part], Part],
        finish: Callable[[Part], Any] = unchanged,
    ) -> Any:
        if self.census is not None:
            return self._later(partial(_visit, visit), merge, finish)
        steps = partial(_visit_with_census, visit), partial(_merge_with_census, merge)
        result, self.census = self._first(*steps, partial(_finish_with_census, finish))
        return result


def columns_of(encoding: Encoding, blank: pl.DataFrame) -> list[str]:
    return [name for name in (*encoding.columns, encoding.row_weights) if name in blank.columns]


def weights_of(encoding: Encoding, frame: pl.DataFrame, placed: Placed) -> Floats:
    if encoding.row_weights is None:
        return UNWEIGHTED
    weights = weights_in(frame, encoding.row_weights)
    return weights if placed.rows is None else weights[placed.rows]


def _encode(
    encoding: Encoding, take_census: Callable[[Batch], Any] | None, frame: pl.DataFrame
) -> _Block:
    placed = encoding.place(batch := encoding.read(frame))
    points, weights = encoding.points(placed.stack).table, weights_of(encoding, frame, placed)
    points = replace(points, rows=points.rows._replace(weights=weights))
    points = points if weights.all() else points.subset(np.flatnonzero(weights))
    return _Block(points, take_census and take_census(batch))


def _visit(visit: Callable[[Table], Part], block: _Block) -> Part | None:
    return visit(block.points) if len(block.points) else None


def _visit_with_census(visit: Callable[[Table], Part], block: _Block) -> tuple[Part | None, Any]:
    return _visit(visit, block), block.census


def _merge_with_census(merge: Any, one: tuple[Any, Any], other: tuple[Any, Any]) -> Any:
    return merge_present(merge, one[0], other[0]), add_parts(one[1], other[1])


def _finish_with_census(finish: Any, total: tuple[Any, Any]) -> Any:
    return finish(total[0]), total[1]
