"""Two labellings side by side: how well they agree, and where each cluster's rows went."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_cluster.encoding.groups import Groups, check_apart
from polars_cluster.encoding.levels import as_text
from polars_cluster.results.plotting import ComparisonPlots
from polars_cluster.results.scores import joined_reasons
from polars_cluster.runtime.arrays import Floats, Indices, Mask, sum_by
from polars_cluster.validity.agreement import Crossing, agreement

_FIGURES = "status", "rows", "share"
_STATUSES = pl.Series(["same", "moved", "dropped", "added"])
_SAME, _MOVED, _DROPPED, _ADDED = range(4)


@dataclass(frozen=True)
class Comparison:
    """What `polars_cluster.compare` gives. With groups, both frames begin with the keys.

    Attributes
    ----------
    scores
        One row: the counts of `rows` that both labelled, and of those `unlabelled` in either,
        `dropped` or `added`; the share that `kept` its label; and indices of agreement.
    migration
        Per pair of labels: its `status`, its `rows`, and their `share` of the first label's.
    """

    scores: pl.DataFrame
    migration: pl.DataFrame

    @property
    def plot(self) -> ComparisonPlots:
        """Altair charts: `migration`."""
        return ComparisonPlots(self.migration)

    def __repr__(self) -> str:
        return f"Comparison\nscores: {self.scores}\nmigration: {self.migration}"


def comparison_of(
    keys: pl.DataFrame, labels: tuple[pl.Series, pl.Series], held: tuple[Mask, Mask], name: str
) -> Comparison:
    """Per row: its group's keys, its label on each side, and whether that side holds it."""
    # Labels that are called like another column of `migration` go by the usual name.
    name = "cluster" if name in _FIGURES else name
    pair = [name, f"{name}_right"]
    check_apart(keys.columns, [*pair, *_FIGURES])
    sides = pl.Series(np.where(held[0], np.where(held[1], _SAME, _DROPPED), _ADDED))
    rows = pl.DataFrame(keys.to_dict() | dict(zip(pair, labels, strict=True)) | {"status": sides})
    found = Groups.of(rows, rows.columns)
    cells, counts = found.keys.frame, found.sizes()

    left, right = (as_text(cells[each].alias("value")) for each in pair)
    statuses = cells["status"].to_numpy()
    statuses = np.where((statuses == _SAME) & left.ne_missing(right).to_numpy(), _MOVED, statuses)
    sources, targets = (_numbers(cells, [*keys.columns, each]) for each in pair)
    origins = 2 * sources + (statuses == _ADDED)
    figures = {
        "status": _STATUSES.gather(statuses),
        "rows": pl.Series(counts),
        "share": pl.Series(counts / np.bincount(origins, counts)[origins]),
    }

    groups, owners = Groups.of(cells, keys.columns).keys, _numbers(cells, keys.columns)
    both = (left.is_not_null() & right.is_not_null()).to_numpy()

    def count(where: Mask) -> Floats:
        return sum_by(owners[where], counts[where].astype(np.float64), len(groups))

    tallies = {
        "rows": count(both),
        "unlabelled": count(~both & (statuses <= _MOVED)),
        "dropped": count(statuses == _DROPPED),
        "added": count(statuses == _ADDED),
    }
    crossing = Crossing(owners[both], sources[both], targets[both], counts[both].astype(np.float64))
    with np.errstate(invalid="ignore"):
        kept = count(both & (statuses == _SAME)) / tallies["rows"]
    indices = {"kept": kept} | agreement(crossing, len(groups))
    scores = {key: pl.Series(values.astype(np.int64)) for key, values in tallies.items()} | {
        key: pl.Series(values, nan_to_null=True) for key, values in indices.items()
    }
    lacking = {"no row has a label on both sides": tallies["rows"] == 0}
    scores["reason"] = joined_reasons(lacking, len(groups))
    migration = pl.DataFrame(cells.to_dict() | figures)
    return Comparison(groups.beside(np.arange(len(groups)), scores), migration)


def _numbers(cells: pl.DataFrame, names: list[str]) -> Indices:
    numbers = Groups.of(cells, names).numbers
    return np.zeros(cells.height, np.int64) if numbers is None else numbers
