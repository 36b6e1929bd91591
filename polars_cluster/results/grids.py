"""The cells of the charts that are shaded tables."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from polars_cluster.encoding.levels import as_shown
from polars_cluster.messages import counted
from polars_cluster.results.drawings import MOST_CLUSTERS, left_out
from polars_cluster.results.phrases import level_text, percent, shortened, told_apart

_MOST_COLUMNS = 40
_CELL_TEXT, _HEADING = 24, 20


class Grid(NamedTuple):
    cells: pl.DataFrame
    note: str | None  # on what is not shown


class _Side(NamedTuple):
    keys: Sequence[Any]  # of each cell
    headings: Mapping[Any, str]  # of the keys that are shown, in order


def profile_grid(profile: pl.DataFrame, clusters: pl.DataFrame) -> Grid:
    """Of one group, with the most telling columns on top."""
    strength = profile.group_by("column").agg(pl.col("effect").abs().mean().round(9))
    ranked = strength.sort("effect", "column", descending=[True, False], nulls_last=True)["column"]
    shown = clusters.head(MOST_CLUSTERS).select("cluster", "share").rows()
    overall = profile.unique("column", maintain_order=True).with_columns(
        cluster=None, effect=None, shown="shown_overall", trait="shown_overall"
    )
    cells = pl.concat([profile, overall], how="vertical_relaxed")
    across = {number: f"{number} ({percent(share)})" for number, share in shown}
    grid = _cells(
        _Side(cells["cluster"].to_list(), across | {None: "all rows"}),
        _Side(cells["column"].to_list(), {n: shortened(n, 40) for n in ranked[:_MOST_COLUMNS]}),
        text=[_cell_text(each) for each in cells["shown"]],
        value=cells["effect"].fill_null(0.0),
        tip=cells["trait"].fill_null(""),
    )
    hidden = clusters.height - len(shown), max(len(ranked) - _MOST_COLUMNS, 0)
    return Grid(grid, left_out(cluster=hidden[0], column=hidden[1]))


def migration_grid(labels: pl.DataFrame, figures: pl.DataFrame) -> Grid:
    """From one group's two columns of labels, and the rest of its `migration`."""
    down, across = (
        _labels_side(side.alias("label"), figures, status)
        for side, status in zip(labels, ("added", "dropped"), strict=True)
    )
    counts = figures.select("rows", "share").rows()
    grid = _cells(
        across,
        down,
        text=[f"{rows:,}" for rows, _ in counts],
        value=figures["share"],
        tip=[f"{counted(rows, 'row')}, {percent(share)}" for rows, share in counts],
    )
    return Grid(grid, left_out(label=sum(len({*s.keys}) - len(s.headings) for s in (down, across))))


def _labels_side(labels: pl.Series, figures: pl.DataFrame, status: str) -> _Side:
    """The rows with this status are absent on this side."""
    texts = as_shown(labels)
    side = figures.select("rows", absent=pl.col("status") == status, label=labels, text=texts)
    totals = side.group_by("absent", "label", "text").agg(pl.col("rows").sum())
    kept = totals.sort("rows", "text", descending=[True, False]).head(MOST_CLUSTERS)
    headings = {}
    for absent, _, text, _ in kept.sort("absent", "label", nulls_last=True).rows():
        own = "(none)" if text is None else shortened(level_text(text), _HEADING)
        headings[absent, text] = f"({status})" if absent else own
    return _Side(side.select("absent", "text").rows(), headings)


def _cells(across: _Side, down: _Side, **fields: Any) -> pl.DataFrame:
    columns = {}
    for direction, (keys, headings) in (("across", across), ("down", down)):
        texts, places = told_apart(headings), {key: at for at, key in enumerate(headings)}
        columns[direction] = pl.Series(list(map(texts.get, keys)), dtype=pl.String)
        columns[f"{direction}_place"] = pl.Series(list(map(places.get, keys)), dtype=pl.Int64)
    return pl.DataFrame(columns | fields).drop_nulls(list(columns))


def _cell_text(shown: str | None) -> str:
    """Cut short, but with the share at its end."""
    if shown is None or len(shown) <= _CELL_TEXT or not shown.endswith("%"):
        return shown or ""
    level, _, share = shown.rpartition(" ")
    return f"{shortened(level, _CELL_TEXT - len(share) - 1)} {share}"
