"""Charts that are tables with shaded cells."""

from typing import Any

import altair as alt
import polars as pl

from polars_cluster.plots.style import INK, heading, inert, inert_frame

_ROW, _LETTER = 24, 6.4


def profile(cells: pl.DataFrame, name: str, note: str | None) -> alt.LayerChart:
    """`cells` are in drawing order: `across`, `down`, `text`, `value` (the effect) and `tip`."""
    colours = alt.Color(
        "value:Q",
        scale=alt.Scale(domain=[-1, 0, 1], range=["#a98fd0", "#f7f7f7", "#62b876"]),
        title=["against the", "other rows"],
        legend=alt.Legend(
            values=[-1, 0, 1],
            labelExpr="['lower, rarer', 'the same', 'higher, commoner'][datum.value + 1]",
            gradientLength=90,
        ),
    )
    title = heading("Profile", "Medians of numbers, and the most telling level of others.", note)
    return _grid(cells, colours, name, None, title)


def migration(cells: pl.DataFrame, titles: tuple[str, str], note: str | None) -> alt.LayerChart:
    """As for `profile`; `value` is the share of its row."""
    colours = alt.Color(
        "value:Q",
        scale=alt.Scale(domain=[0, 1], range=["#f4f8fc", "#5b9bd1"]),
        title="share of its row",
        legend=alt.Legend(format="%", gradientLength=90),
    )
    title = heading("Migration", "Rows by their label on each side.", note)
    return _grid(cells, colours, titles[1], titles[0], title)


def _grid(
    cells: pl.DataFrame, colours: alt.Color, across: str, down: str | None, title: alt.TitleParams
) -> alt.LayerChart:
    def order(field: str) -> alt.EncodingSortField:
        return alt.EncodingSortField(f"{field}_place", op="min")

    longest: Any = pl.concat([cells["text"], cells["across"]]).str.len_chars().max()
    bare: dict[str, Any] = {"ticks": False, "domain": False, "labelPadding": 6, "labelFontSize": 11}
    places = {
        "x": alt.X(
            "across:N",
            sort=order("across"),
            title=inert(across),
            axis=alt.Axis(orient="top", labelAngle=0, **bare),
        ),
        "y": alt.Y(
            "down:N",
            sort=order("down"),
            title=down and inert(down),
            axis=alt.Axis(labelLimit=260, **bare),
        ),
    }
    shades = alt.Chart().mark_rect(stroke="white", aria=False)
    texts = alt.Chart().mark_text(fontSize=11, color=INK, aria=False)
    return alt.LayerChart(
        data=inert_frame(cells),
        layer=[shades.encode(color=colours), texts.encode(text="text:N")],
        encoding=alt.SharedEncoding(**places, tooltip=alt.Tooltip("tip:N")),  # type: ignore[arg-type]
        width=alt.Step(max(_LETTER * (longest or 0) + 12, 48)),
        height=alt.Step(_ROW),
        title=title,
        view=alt.ViewBackground(stroke=None),
    )
