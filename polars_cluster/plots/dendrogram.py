"""A tree on its side, so that its leaves' names can be read."""

from typing import cast

import altair as alt
import polars as pl

from polars_cluster.plots.style import GREY, INK, WIDTH, by_cluster, heading, inert_frame

_ROW = 14


def dendrogram(
    branches: pl.DataFrame, leaves: pl.DataFrame, name: str, note: str | None
) -> alt.LayerChart:
    """`branches` run from `height`, `place` to `to_height`, `to_place`, and have a `cluster` and
    `rows`. `leaves` have a `place` and a `label`."""
    places = alt.Scale(domain=[leaves.height - 0.5, -0.5], nice=False, zero=False)
    y = alt.Y("place:Q", scale=places, axis=None)
    x = alt.X("height:Q", title="height", axis=alt.Axis(orient="top", grid=False, tickCount=8))
    lines = {"x": x, "y": y, "x2": "to_height:Q", "y2": "to_place:Q"}

    def rules(frame: pl.DataFrame) -> alt.Chart:
        chart = alt.Chart(frame).mark_rule(strokeWidth=1.6, strokeCap="square", color=GREY)
        tips = [alt.Tooltip("to_height:Q", title="height"), alt.Tooltip("rows:Q")]
        return cast(alt.Chart, chart.encode(**lines, tooltip=tips))

    names = alt.Chart(inert_frame(leaves)).mark_text(align="right", dx=-6, fontSize=11, color=INK)
    layers = [
        names.encode(x=alt.value(0), y=y, text="label:N"),
        rules(branches.filter(pl.col("cluster").is_null())),
    ]
    if (cut := branches.drop_nulls("cluster")).height:
        colours = by_cluster(cut["cluster"].unique().sort().to_list(), name)
        layers.append(rules(cut).encode(color=colours))
    return alt.LayerChart(
        layer=layers,
        width=WIDTH,
        height=max(_ROW * leaves.height, 60),
        title=heading("Dendrogram", note),
        view=alt.ViewBackground(stroke=None),
    )
