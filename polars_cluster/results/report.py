"""A clustering as HTML: a few lines for a notebook, and a whole page for a colleague."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from polars_cluster.exceptions import ClusterValueError
from polars_cluster.messages import counted
from polars_cluster.plots import charts
from polars_cluster.plots.palette import colour_of
from polars_cluster.results.drawings import MOST_CLUSTERS
from polars_cluster.results.files import as_path, replacing
from polars_cluster.results.markup import Markup, joined, table, tag
from polars_cluster.results.partitioned import Partitioned
from polars_cluster.results.phrases import figure, percent, shortened
from polars_cluster.results.plotting import ClusteringPlots, TreePlots
from polars_cluster.results.profile import Profiled, subjects_of
from polars_cluster.validity.indices import internal_indices

_CLUSTERS_IN_NOTEBOOK = 20
_MOST_GROUPS = 20
_TRAITS = 8
_HEAD = Markup("""<!DOCTYPE html>
<html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #24292f; background: #fff;
  max-width: 1080px; margin: 2em auto; padding: 0 1em; }
h2 { border-bottom: 1px solid #d0d7de; margin-top: 1.8em; }
h3 { margin-bottom: .2em; }
table { border-collapse: collapse; margin: .6em 0; font-variant-numeric: tabular-nums; }
th, td { padding: .25em .8em; border-bottom: 1px solid #e6e9ed; vertical-align: top;
  overflow-wrap: anywhere; }
th { white-space: nowrap; }
figure { margin: 1.6em 0; overflow-x: auto; break-inside: avoid; }
figure svg { max-width: 100%; height: auto; }
figure.wide svg { max-width: none; }
.note { color: #57606a; }
.remark { background: #fff8c5; padding: .4em .8em; }
</style>
""")
_INDICES = {
    "silhouette": (
        "Silhouette",
        "From -1 to 1. Over 0.5, the clusters are well apart; under 0.25, they overlap much.",
    ),
    "calinski_harabasz": ("Calinski-Harabasz", "Higher is better, among fits to the same rows."),
    "davies_bouldin": ("Davies-Bouldin", "Lower is better. Under 1, the clusters are well apart."),
}
_SCALES = {
    "zscore": "standardised",
    "asinh, zscore": "long tail compressed, then standardised",
    "asinh, range": "rare values compressed",
    "clipped zscore": "extreme values held back, then standardised",
    "none": "raw units",
}


def overview(result: Partitioned) -> str:
    # Describing the clusters of many groups takes too long for a repr.
    parts: list[object] = [tag("p", tag("b", result._title())), *_remarks(result)]
    if result._encoded.grouped:
        return tag("div", *parts, Markup(result.summary._repr_html_()))
    described = result._described(result._profiled(None))
    return tag("div", *parts, _sizes(result, described, _CLUSTERS_IN_NOTEBOOK))


def write(
    result: Partitioned,
    plots: ClusteringPlots,
    path: object,
    columns: Profiled | None,
    group: object,
) -> None:
    target, keys, svg = as_path(path), result._encoded.encoding.keys, charts("svg").svg
    places = range(len(keys)) if group is ... else [keys.place_of(group)]
    if len(places) > _MOST_GROUPS:
        raise ClusterValueError(
            f"there are {len(places):,} groups, and a report holds {_MOST_GROUPS} at most",
            "pass the `group` to report on.",
        )
    subjects = subjects_of(result._encoded, None)
    if columns is not None:
        known = {each.name for each in subjects}
        subjects += [
            each._replace(name=f"{each.name} (added)") if each.name in known else each
            for each in subjects_of(result._encoded, columns)
            if not each.feature
        ]
    page = _Page(
        result, plots, svg, result._profile if columns is None else result._profile_of(subjects)
    )
    body: list[object] = [tag("h1", "Cluster report"), tag("p", result._title().partition(": ")[2])]
    body += _remarks(result)
    for place in places:
        body += page.sections(place)
    text = joined([_HEAD, tag("title", "Cluster report"), tag("body", *body), Markup("</html>\n")])
    with replacing(target) as file:
        file.write(text.encode())


class _Page:
    def __init__(
        self, result: Partitioned, plots: ClusteringPlots, svg: Any, profile: pl.DataFrame
    ) -> None:
        self._result, self._plots, self._svg, self._profile = result, plots, svg, profile
        self._described = result._described(profile)
        self._scores = internal_indices(result._survey)

    def sections(self, place: int) -> Iterator[object]:
        result, plots, keys = self._result, self._plots, self._result._encoded.encoding.keys
        group = keys.frame.row(place) if keys.names else ...
        described, profile = (f.filter(group=place) for f in (self._described, self._profile))
        if group is not ...:
            pairs = zip(keys.names, group, strict=True)
            yield tag("h1", ", ".join(shortened(f"{name}: {key}") for name, key in pairs))
        yield tag("h2", "The clusters")
        yield _sizes(result, described, 25 * MOST_CLUSTERS)
        note = "A figure after “against” is that of all rows."
        if weights := result._encoded.encoding.row_weights:
            note += f" All figures but the counts of rows are weighted by {shortened(weights)}."
        yield tag("p", note, class_="note")
        yield self._figure(plots.scatter(group=group))
        if profile.height:
            yield tag("h2", "What sets each apart")
            yield self._figure(plots._profile(self._profile, place), wide=described.height > 7)
            for number, size, share in described.head(MOST_CLUSTERS)[
                "cluster", "cluster_size", "share"
            ].rows():
                yield tag(
                    "h3", _named(result, number), f": {counted(size, 'row')}, {percent(share)}"
                )
                yield _traits(profile.filter(cluster=number))
        yield tag("h2", "How distinct they are")
        yield self._indices(place)
        if described.height > 1:
            yield self._figure(plots.silhouette(group=group))
        if result._choice:
            yield self._figure(plots.candidates(group=group))
        if isinstance(plots, TreePlots):
            yield self._figure(plots.dendrogram(group=group))
        yield tag("h2", "How each column was treated")
        yield self._treatments(place)

    def _figure(self, chart: object, *, wide: bool = False) -> Markup:
        return tag("figure", Markup(self._svg(chart)), class_="wide" * wide)

    def _indices(self, place: int) -> Markup:
        values = {name: each[place] for name, each in self._scores.values.items()}
        texts = {
            name: "none" if np.isnan(values[name]) else figure(values[name]) for name in _INDICES
        }
        if values["silhouette_error"] > 0:
            texts["silhouette"] += f" ± {figure(values['silhouette_error'], 1)}"
        rows = [(title, texts[name], reading) for name, (title, reading) in _INDICES.items()]
        reasons = [text for text, mask in self._scores.reasons.items() if mask[place]]
        why = (
            tag("p", f"Some are missing because {reasons[0]}.")
            if "none" in texts.values() and reasons
            else None
        )
        return joined([table(["Index", "Value", "Reading"], rows, right=[1]), why])

    def _treatments(self, place: int) -> Markup:
        count, rows = len(self._result._encoded.treatments), []
        for each in self._result.features.slice(place * count, count).iter_rows(named=True):
            scale = _SCALES.get(each["scale"], each["scale"])
            weight = f"weight {each['weight']:g}" if each["weight"] not in (None, 1) else None
            parts = [each["kind"], scale, weight, each["reason"]]
            how = "; ".join(filter(None, parts)) if each["used"] else f"left out: {each['reason']}"
            importance = None if each["importance"] is None else percent(each["importance"])
            how = how.replace("`", "")
            rows.append((shortened(each["column"], 200), how, f"{each['nulls']:,}", importance))
        note = "Importance is a column's share of the differences between the clusters."
        headings = ["Column", "Treatment", "Missing", "Importance"]
        return joined([table(headings, rows, right=[2, 3]), tag("p", note, class_="note")])


def _remarks(result: Partitioned) -> list[Markup]:
    remarks = "; ".join(result._remarks())
    return [tag("p", f"Note: {remarks}.", class_="remark")] if remarks else []


def _named(result: Partitioned, number: int, *, short: bool = False) -> Markup:
    dot = tag("span", "● ", style=f"color:{colour_of(number)}")
    return joined([dot, number if short else f"{shortened(result._job.name)} {number}"])


def _sizes(result: Partitioned, described: pl.DataFrame, most: int) -> Markup:
    rows = [
        (_named(result, number, short=True), f"{size:,}", percent(share), text.partition(": ")[2])
        for _, number, size, share, text in described.head(most).rows()
    ]
    more = tag("p", f"and {described.height - most:,} more") if described.height > most else None
    headings = [shortened(result._job.name), "Rows", "Share", "Description"]
    return joined([table(headings, rows, right=[0, 1, 2]), more])


def _traits(profile: pl.DataFrame) -> Markup:
    """The most telling features, and every column that was added."""
    rows = []
    for each in profile.filter(~pl.col("used") | (pl.col("used").cum_sum() <= _TRAITS)).iter_rows(
        named=True
    ):
        name = shortened(each["column"]) + ("" if each["used"] else " (not clustered on)")
        effect = None if each["effect"] is None else f"{abs(each['effect']):.2f}"
        # A share of a total means something for amounts, and only the reader can tell which are.
        total = each["total_share"] if not each["used"] and each["total_share"] is not None else -1
        share = f"; {percent(total)} of its total" if 0 <= total <= 1 else ""
        rows.append((name, (each["trait"] or "") + share, effect))
    return table(["Column", "Beside all rows", "Strength, 0 to 1"], rows, right=[2])
