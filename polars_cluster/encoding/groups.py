"""The groups of `group_by`: which rows share their keys, in this frame and in later ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from polars_cluster.encoding.levels import as_text, is_text
from polars_cluster.exceptions import ClusterTypeError, ClusterValueError
from polars_cluster.messages import describe
from polars_cluster.runtime.arrays import Floats, Indices, owners_of, starts_of
from polars_cluster.runtime.caching import cached_property
from polars_cluster.runtime.compilation import kernel
from polars_cluster.runtime.scalars import item, put

UNKNOWN = -1


class Arranged(NamedTuple):
    """Some of a frame's rows, group after group, and within a group in input order."""

    rows: Indices | None  # None if they are all of the frame, as they stand
    starts: Indices  # (groups + 1,)

    def pick(self, series: pl.Series) -> pl.Series:
        return series if self.rows is None else series.gather(self.rows)

    def weights(self, all_weights: Floats) -> Floats:
        return all_weights if self.rows is None or not len(all_weights) else all_weights[self.rows]

    def all_rows(self) -> Indices:
        return np.arange(self.starts[-1]) if self.rows is None else self.rows

    def among(self, places: Indices) -> Indices:
        """The frame's rows at these places."""
        return places if self.rows is None else self.rows[places]


@dataclass(frozen=True)
class GroupKeys:
    """A row of keys per group. Without `group_by` there are no columns, and one group."""

    frame: pl.DataFrame

    @property
    def names(self) -> list[str]:
        return self.frame.columns

    def __len__(self) -> int:
        return self.frame.height if self.frame.width else 1

    def take(self, groups: Indices) -> Self:
        return type(self)(self.frame[groups]) if self.frame.width else self

    def plain(self) -> Self:
        """With text for a Categorical or an Enum, whose dtype knows of other values too."""
        keys = (key.cast(pl.String) if is_text(key.dtype) else key for key in self.frame)
        return type(self)(pl.DataFrame(list(keys))) if self.frame.width else self

    def beside(self, groups: Indices, columns: Mapping[str, pl.Series]) -> pl.DataFrame:
        """A frame of these groups' keys, and then the columns."""
        check_apart(self.names, columns)
        return pl.DataFrame({key.name: key for key in self.take(groups).frame} | dict(columns))

    def find(self, others: "GroupKeys") -> Indices:
        """The place here of each of the other groups, or UNKNOWN. Keys agree by their text."""
        if not self.frame.width:
            return np.zeros(len(others), np.int64)
        return np.array([self._places.get(key, UNKNOWN) for key in others._texts()], np.int64)

    def place_of(self, group: object) -> int:
        """Of the group that a user names by its key, or a tuple of keys; `...` names none."""
        if not self.frame.width and group is not ...:
            raise ClusterValueError("`group` is given, but the fit had no `group_by`")
        if not self.frame.width:
            return 0
        values = [] if group is ... else group if isinstance(group, tuple | list) else [group]
        place = UNKNOWN
        if len(values) == self.frame.width:
            # A narrow float has other digits once it is a Python float.
            keys = [
                pl.Series(
                    key.name,
                    [value],
                    key.dtype if key.dtype.is_float() and isinstance(value, float) else None,
                )
                for key, value in zip(self.frame, values, strict=True)
            ]
            place = int(self.find(GroupKeys(pl.DataFrame(keys)))[0])
        if place == UNKNOWN:
            example = self.frame.row(0) if self.frame.width > 1 else self.frame.item(0, 0)
            raise ClusterValueError(
                "there are several groups, so `group` must name one"
                if group is ...
                else f"`group` is {describe(group)}, but no such group has a fit",
                f"give its {' and '.join(map(repr, self.names))}, as in group={example!r}.",
            )
        return place

    def _texts(self) -> list[tuple[str | None, ...]]:
        texts = [as_text(key.alias("value")).to_list() for key in self.frame]
        return list(zip(*texts, strict=True))

    @cached_property
    def _places(self) -> dict[tuple[str | None, ...], int]:
        return {key: place for place, key in enumerate(self._texts())}


UNGROUPED = GroupKeys(pl.DataFrame())


@dataclass(frozen=True)
class Groups:
    keys: GroupKeys
    count: int  # of the first groups, which have a fit
    numbers: Indices | None  # per row of the frame, its group or UNKNOWN; None without keys
    height: int

    @classmethod
    def of(cls, frame: pl.DataFrame, names: Sequence[str]) -> Self:
        """In the order of their keys, with null last."""
        if not names:
            return cls(UNGROUPED, 1, None, frame.height)
        # Expressions read a name such as "*" as a pattern.
        keys = {f"key{place}": _as_key(frame[name]) for place, name in enumerate(names)}
        lists = pl.DataFrame(keys).with_row_index().group_by(list(keys)).agg("index")
        lists = lists.sort(list(keys), nulls_last=True)
        owners = owners_of(starts_of(lists["index"].list.len().to_numpy()))
        numbers = np.empty(frame.height, np.int64)
        numbers[lists["index"].explode(empty_as_null=False).to_numpy()] = owners
        found = pl.DataFrame({name: lists[key] for name, key in zip(names, keys, strict=True)})
        return cls(GroupKeys(found), lists.height, numbers, frame.height)

    def sizes(self) -> Indices:
        """The rows of each group."""
        if self.numbers is None:
            return np.array([self.height])
        return np.bincount(self.numbers, minlength=len(self.keys))

    def renumbered_by(self, keys: GroupKeys) -> Self:
        """The same rows among other groups."""
        numbers = None if self.numbers is None else keys.find(self.keys)[self.numbers]
        return type(self)(keys, len(keys), numbers, self.height)

    def fitted_on(self, rows: Indices | None) -> Self:
        """With the groups that have none of these rows moved to the end."""
        if rows is None or self.numbers is None:
            return self
        empty = np.bincount(self.numbers[rows], minlength=len(self.keys)) == 0
        order = np.argsort(empty, kind="stable")
        numbers = np.argsort(order)[self.numbers]
        return type(self)(self.keys.take(order), int((~empty).sum()), numbers, self.height)

    def arrange(self, rows: Indices | None = None) -> Arranged:
        """Those of these rows, or of all, whose group has a fit."""
        if self.numbers is None:
            return Arranged(rows, np.array([0, self.height if rows is None else len(rows)]))
        numbers = self.numbers if rows is None else self.numbers[rows]
        starts = starts_of(np.bincount(numbers + 1, minlength=self.count + 1)[1 : self.count + 1])
        order = np.empty(starts[-1], np.int64)
        in_place = _sort_by_group(numbers, starts[:-1].copy(), order)
        return Arranged(rows if in_place else order if rows is None else rows[order], starts)


def check_apart(keys: Sequence[str], outputs: Sequence[str] | Mapping[str, object]) -> None:
    for name in keys:
        if name in outputs:
            raise ClusterValueError(
                f"the `group_by` column {name!r} clashes with an output column of that name",
                "rename it.",
            )


def _as_key(series: pl.Series) -> pl.Series:
    name, series = series.name, series.alias("value")
    if isinstance(series.dtype, pl.BaseExtension):
        series = series.ext.storage()
    if series.dtype.is_nested() or series.dtype.is_object():
        raise ClusterTypeError(
            f"`group_by` names {name!r}, which is {series.dtype} and cannot be a key",
            "group by columns of single values.",
        )
    return series.fill_nan(None) if series.dtype.is_float() else series


@kernel
def _sort_by_group(numbers: Indices, places: Indices, order: Indices) -> bool:
    """Overwrite `order`, using up each group's first place. Says if every row stays as it is."""
    in_place: bool = order.shape[0] == numbers.shape[0]
    for row in range(numbers.shape[0]):
        group = item(numbers, row)
        if 0 <= group < places.shape[0]:
            place = item(places, group)
            put(order, place, row)
            put(places, group, place + 1)
            in_place &= place == row
    return in_place
