"""Charts of a sample of the rows."""

from collections.abc import Sequence
from typing import Any, cast

import altair as alt
import polars as pl

from polars_cluster.plots.style import INK, WIDTH, by_cluster, heading, inert, inert_frame


def scatter(
    points: pl.DataFrame,
    titles: Sequence[str],
    logarithmic: Sequence[bool],
    name: str,
    note: str | None,
) -> alt.Chart:
    """`points` have `x`, `y`, `cluster` and a `row` that names them."""
    channels: list[Any] = []
    for channel, field, title, log in zip(
        (alt.X, alt.Y), "xy", map(inert, titles), logarithmic, strict=True
    ):
        dtype = points[field].dtype
        if dtype.is_numeric():
            scale = alt.Scale(zero=False, type="log" if log else "linear", nice=not log, padding=8)
            axis = alt.Axis(tickCount=6, gridOpacity=0.4)
            channels.append(channel(f"{field}:Q", title=title, scale=scale, axis=axis))
        elif dtype.is_temporal():
            channels.append(channel(f"{field}:T", title=title, scale=alt.Scale(type="utc")))
        else:
            order = [inert(level) for level in points[field].unique().sort()]
            axis = alt.Axis(labelAngle=-30 * (field == "x" and len("".join(order)) > 70))
            channels.append(channel(f"{field}:N", title=title, axis=axis, sort=order))
            points = points.cast({field: pl.String})
            # Rows of one level would hide each other.
            offset = (alt.XOffset if field == "x" else alt.YOffset)(f"{field}_jitter:Q")
            channels.append(offset.scale(domain=[-0.15, 1.15]))
    few = points.height < 500
    chart = alt.Chart(
        inert_frame(points), width=WIDTH, height=400, title=heading("Rows by cluster", note)
    )
    # Spoken descriptions would paste the titles into an expression.
    marks = chart.mark_circle(size=50 if few else 14, opacity=0.8 if few else 0.55, aria=False)
    colours = by_cluster(points["cluster"].unique().sort().to_list(), name)
    return cast(alt.Chart, marks.encode(*channels, colours, tooltip=["row:N", "cluster:N"]))


def silhouette(
    widths: pl.DataFrame, names: pl.DataFrame, mean: float, name: str, note: str | None
) -> alt.LayerChart:
    """`widths` trace each `cluster` from the top down: `place`, from 0 to 1, and `silhouette`.
    `names` have a `place` and a `label`."""
    y = alt.Y("place:Q", scale=alt.Scale(domain=[1, 0]), axis=None)
    lowest = min(widths["silhouette"].to_numpy().min() - 0.02, 0.0)
    x = alt.X("silhouette:Q", title="silhouette", scale=alt.Scale(domain=[lowest, 1], nice=False))
    colours = by_cluster(widths["cluster"].unique().sort().to_list(), name, legend=False)
    areas = alt.Chart(widths).mark_area(orient="horizontal", aria=False)
    rule = alt.Chart(pl.DataFrame({"silhouette": [mean]})).mark_rule(strokeDash=[4, 4], color=INK)
    texts = alt.Chart(names).mark_text(align="right", dx=-6, fontSize=11, color=INK)
    return alt.LayerChart(
        layer=[
            areas.encode(x=x.stack(None), y=y, color=colours, tooltip="cluster:N"),
            rule.encode(x="silhouette:Q"),
            texts.encode(x=alt.value(0), y=y, text="label:N"),
        ],
        width=WIDTH,
        height=min(max(320, 28 * names.height), 1000),
        title=heading(
            "Silhouettes",
            "Near 1, a row sits well in its cluster. Under 0, another is nearer on average.",
            note,
        ),
    )
