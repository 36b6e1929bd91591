"""The public `compare`."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_cluster.encoding.columns import check_name, resolve_names
from polars_cluster.encoding.families import belongs_to, family_of
from polars_cluster.encoding.groups import Groups
from polars_cluster.encoding.inputs import AnyTable, collected
from polars_cluster.encoding.labels import as_labels, is_values
from polars_cluster.encoding.levels import as_text
from polars_cluster.encoding.options import Columns
from polars_cluster.exceptions import ClusterTypeError, ClusterValueError
from polars_cluster.messages import counted
from polars_cluster.results.clustering import Clustering
from polars_cluster.results.comparison import Comparison, comparison_of
from polars_cluster.results.result import Result
from polars_cluster.runtime.arrays import Indices

Labelling: TypeAlias = Clustering[Any] | AnyTable | pl.Series | Sequence[Any] | NDArray[Any]


class _Side(NamedTuple):
    argument: str
    labels: pl.Series
    frame: pl.DataFrame  # where its keys are looked for
    ids: Sequence[str] = ()
    group_by: Sequence[str] = ()


def compare(
    a: Labelling,
    b: Labelling,
    *,
    id: Columns | None = None,
    group_by: Columns | None = None,
    name: str | None = None,
) -> Comparison:
    """Score how well two labellings agree, and count the rows that moved between clusters.

    Parameters
    ----------
    a, b
        Each a `Clustering`, a frame with a column of labels, or the labels themselves.
    id
        Key column(s) by which rows are matched; by default, those of the results. With none,
        rows are matched by position.
    group_by
        Key column(s) within which labels are compared; by default, those of the results.
    name
        The column of labels in a frame; by default, that of a result, or "cluster".

    Returns
    -------
    Comparison
        `scores` has one row, or one per group. `migration` has one per pair of labels.

    Examples
    --------
    >>> comparison = polars_cluster.compare([0, 0, 1, 1], [0, 1, 1, 1])
    >>> comparison.scores["kept"].item()
    0.75
    >>> comparison.migration.rows()
    [(0, 0, 'same', 1, 0.5), (0, 1, 'moved', 1, 0.5), (1, 1, 'same', 2, 1.0)]
    """
    names = [each._job.name for each in (a, b) if isinstance(each, Clustering)]
    name = [*names, "cluster"][0] if name is None else check_name(name)
    sides = _side("a", a, name), _side("b", b, name)
    ids = _keys(sides, "id", id, [side.ids for side in sides])
    groups = _keys(sides, "group_by", group_by, [side.group_by for side in sides])
    if id is None and not all(side.frame.width for side in sides):
        ids = []
    shared = [key for key in groups if all(key in side.frame for side in sides)]
    rows = [pl.Series(each).cast(pl.UInt32, strict=False) for each in _match(sides, ids, shared)]

    def keys_of(key: str) -> pl.Series:
        parts = [s.frame[key].gather(r) for s, r in zip(sides, rows, strict=True) if key in s.frame]
        return parts[0] if len(parts) == 1 else _either(*parts)

    ours, theirs = (side.labels.gather(each) for side, each in zip(sides, rows, strict=True))
    in_a, in_b = (each.is_not_null().to_numpy() for each in rows)
    keys = pl.DataFrame({key: keys_of(key) for key in groups})
    return comparison_of(keys, (ours, theirs), (in_a, in_b), name)


def _side(argument: str, given: object, name: str) -> _Side:
    if isinstance(given, Clustering):
        encoded = given._encoded
        keys = encoded.ids, encoded.groups.keys.names
        return _Side(argument, given._labelled.numbers(), encoded.frame, *keys)
    if isinstance(given, Result):
        raise ClusterTypeError(f"`{argument}` is a tree, which has no labels", "`cut` it first.")
    if is_values(given):
        return _Side(argument, as_labels(argument, given), pl.DataFrame())
    if name not in (frame := collected(argument, given)):
        raise ClusterValueError(
            f"`{argument}` has no column of labels called {name!r}", "pass its `name`."
        )
    return _Side(argument, as_labels(argument, frame[name]), frame)


def _keys(
    sides: Sequence[_Side], argument: str, given: Columns | None, own: Sequence[Sequence[str]]
) -> list[str]:
    if given is not None:
        return list(
            resolve_names(max(sides, key=lambda s: s.frame.width > 0).frame, argument, given)
        )
    if all(own) and set(own[0]) != set(own[1]):
        raise ClusterValueError(
            f"`{argument}` is {list(own[0])} in `a`, but {list(own[1])} in `b`",
            f"pass the `{argument}` to use for both.",
        )
    return list(own[0] or own[1])


def _match(sides: Sequence[_Side], ids: list[str], groups: list[str]) -> list[Indices]:
    """For everything that either side holds, its row on each, or -1."""
    ours, theirs = (len(side.labels) for side in sides)
    if not ids and ours != theirs:
        raise ClusterValueError(
            f"`a` has {counted(ours, 'row')} and `b` has {theirs:,}, and there is no `id`",
            "pass the `id` by which to match them.",
        )
    if not ids and not groups:
        return [np.arange(ours)] * 2
    keys = [_joined(sides, key) for key in dict.fromkeys([*groups, *ids])]
    keys += [] if ids else [pl.Series(np.tile(np.arange(ours), 2))]
    frame = pl.DataFrame({str(place): key for place, key in enumerate(keys)})
    units = Groups.of(frame, frame.columns)
    assert units.numbers is not None
    found = []
    for side, numbers in zip(sides, np.split(units.numbers, [ours]), strict=True):
        found.append(rows := np.full(units.count, -1))
        rows[numbers] = np.arange(len(numbers))
        if len(twice := np.flatnonzero(rows[numbers] != np.arange(len(numbers)))):
            key = {name: side.frame[name][int(twice[0])] for name in ids}
            raise ClusterValueError(
                f"`{side.argument}` has several rows whose `id` is {key}",
                "rows are matched one to one, so pass an `id` that tells them apart.",
            )
    return found


def _joined(sides: Sequence[_Side], key: str) -> pl.Series:
    for side in sides:
        if key not in side.frame:
            raise ClusterValueError(
                f"`{side.argument}` lacks the `id` column {key!r}",
                "add it, or pass id=[] to match rows by position.",
            )
    ours, theirs = (side.frame[key].alias("value") for side in sides)
    if not belongs_to(theirs.dtype, family_of(ours.dtype)) or ours.dtype.is_nested():
        raise ClusterTypeError(
            f"the key {key!r} is {ours.dtype} in `a` and {theirs.dtype} in `b`",
            "cast both to one dtype of single values.",
        )
    return pl.concat([ours, theirs] if ours.dtype == theirs.dtype else map(as_text, [ours, theirs]))


def _either(ours: pl.Series, theirs: pl.Series) -> pl.Series:
    ours, theirs = ours.alias("value"), theirs.alias("value")
    if ours.dtype != theirs.dtype:
        ours, theirs = as_text(ours), as_text(theirs)
    return ours.zip_with(ours.is_not_null(), theirs)
