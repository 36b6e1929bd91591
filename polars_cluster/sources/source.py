"""What all sources share: passes that notice when the rows have changed since the last."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from polars_cluster.distances.blocks import unchanged
from polars_cluster.encoding.frames import Frames, Part
from polars_cluster.exceptions import ClusterValueError

# Per column a sum of hashes, and under None the count of rows. The order of the rows is moot.
Fingerprint: TypeAlias = dict[str | None, int]
# Given `visit`, `merge` and `finish`, it makes a pass. With no block at all, `finish` gets None.
Fold: TypeAlias = Callable[[Any, Any, Any], Any]


class Source(Frames):
    is_local = True  # or else afar, where the blocks are kept between passes
    _seen: Fingerprint

    @abstractmethod
    def pipe(self, step: Callable[[pl.LazyFrame], pl.LazyFrame]) -> Any:
        """The rows after a step that treats each by itself, as users get them."""

    @abstractmethod
    def _open(
        self, columns: Sequence[str], load: Callable[[pl.DataFrame], Any], keep: bool
    ) -> Fold:
        """For passes over what `load` makes of each frame. Where it can, `keep` stores that."""

    def for_fit(self) -> "Source":
        """A source that has seen no rows yet, since they may well change between fits."""
        fresh = copy.copy(self)
        fresh._seen = {}
        return fresh

    def open(
        self, columns: Sequence[str], load: Callable[[pl.DataFrame], Any], keep: bool = False
    ) -> Fold:
        """Like `_open`, but checked. A visit may give None, which is left out."""
        run = self._open(list(dict.fromkeys(columns)), partial(_load, load), keep)

        def fold(visit: Any, merge: Any, finish: Any) -> Any:
            steps = (
                partial(_visit, visit),
                partial(_merge, merge),
                partial(_finish, finish, dict(self._seen)),
            )
            seen, result = run(*steps)
            self._seen |= seen
            return result

        return fold

    def fold(
        self,
        columns: Sequence[str],
        visit: Callable[[pl.DataFrame], Part | None],
        merge: Callable[[Part, Part], Part],
    ) -> Any:
        return self.open(columns, unchanged)(visit, merge, unchanged)


def _checksum(series: pl.Series) -> int:
    if series.dtype.is_object():
        return 0
    if series.dtype in (pl.Float64, pl.Int64):
        # Several times quicker than hashing.
        chunks = (series.drop_nulls() if series.null_count() else series).get_chunks()
        return sum(int(chunk.to_numpy().view(np.uint64).sum()) for chunk in chunks) % 2**64
    return int(series.alias("value").hash().sum())


def _load(load: Callable[[pl.DataFrame], Any], frame: pl.DataFrame) -> tuple[Fingerprint, Any]:
    seen: Fingerprint = {None: frame.height, **{each.name: _checksum(each) for each in frame}}
    return seen, load(frame) if frame.height else None


def _visit(visit: Any, block: tuple[Fingerprint, Any]) -> tuple[Fingerprint, Any]:
    return block[0], None if block[1] is None else visit(block[1])


def _merge(merge: Any, one: tuple[Fingerprint, Any], other: tuple[Fingerprint, Any]) -> Any:
    seen = {key: (total + other[0][key]) % 2**64 for key, total in one[0].items()}
    return seen, merge_present(merge, one[1], other[1])


def merge_present(merge: Any, one: Any, other: Any) -> Any:
    return other if one is None else one if other is None else merge(one, other)


def _finish(finish: Any, before: Fingerprint, total: tuple[Fingerprint, Any] | None) -> Any:
    seen, part = total or ({None: 0}, None)
    for key, figure in seen.items():
        if before.get(key, figure) != figure:
            change = f"there were {before[None]:,}, and now there are {figure:,}"
            raise ClusterValueError(
                f"the source's rows changed between passes: "
                f"{change if key is None else f'column {key!r} holds other values'}",
                "a streaming fit reads its source several times, so write a plan that samples, "
                "or data that is still growing, to files first.",
            )
    return seen, finish(part)
