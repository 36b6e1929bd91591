"""Rows that an engine reaches block by block, whether they are in memory, in a stream or afar."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from polars_cluster.distances.table import Table

Part = TypeVar("Part")


def unchanged(part: Any) -> Any:
    return part


class Blocks(Protocol):
    @property
    def table(self) -> Table:
        """It has the rows only if they are `Held`, and else just their levels, ends and unit."""

    @property
    def weight(self) -> float: ...

    @property
    def is_local(self) -> bool:
        """Whether the rows pass through this process."""

    def __len__(self) -> int: ...

    def fold(
        self,
        visit: Callable[[Table], Part],
        merge: Callable[[Part, Part], Part],
        finish: Callable[[Part], Any] = unchanged,
    ) -> Any:
        """One pass: summarise each block that has rows, merge in order, and finish.

        All three may run in other processes, and again after a failure. So they must pickle, and
        change nothing that they did not make.
        """


@dataclass(frozen=True)
class Held:
    """A table in memory, as one block."""

    table: Table
    is_local = True

    @property
    def weight(self) -> float:
        return float(self.table.rows.weights.sum()) or float(len(self))

    def __len__(self) -> int:
        return len(self.table)

    def fold(
        self,
        visit: Callable[[Table], Part],
        merge: Callable[[Part, Part], Part],
        finish: Callable[[Part], Any] = unchanged,
    ) -> Any:
        return finish(visit(self.table))


def add_parts(one: Any, other: Any) -> Any:
    """A `merge` for numbers and arrays, and for tuples of them."""
    if not isinstance(one, tuple):
        return one + other
    return getattr(one, "_make", tuple)(map(add_parts, one, other))
