"""Each index by the number of clusters."""

from collections.abc import Sequence

import altair as alt
import polars as pl

from polars_cluster.plots.palette import colour_of
from polars_cluster.plots.style import GREY, heading

_PANELS = {
    "silhouette": "silhouette (higher is better)",
    "objective": "sum of squares within clusters",
    "calinski_harabasz": "Calinski-Harabasz (higher is better)",
    "davies_bouldin": "Davies-Bouldin (lower is better)",
    "dunn": "Dunn (higher is better)",
    "gap": "gap (higher is better)",
    "elbow": "bend of the sum of squares",
    "aic": "AIC (lower is better)",
    "bic": "BIC (lower is better)",
}
_STATES = {"picked": colour_of(3), "tried": colour_of(0), "has a tiny cluster": "#c8ced4"}


def candidates(frame: pl.DataFrame, criterion: str, notes: Sequence[str]) -> alt.FacetChart:
    """From a result's frame of that name. The criterion's panel comes first."""
    names = sorted((n for n in _PANELS if n in frame), key=lambda name: name != criterion)
    picked, tried, aside = map(pl.lit, _STATES)
    state = pl.when("picked").then(picked).when("set_aside").then(aside).otherwise(tried)
    long = pl.concat(
        frame.select("k", state=state, panel=pl.lit(_PANELS[name]), value=name) for name in names
    )
    states = [each for each in _STATES if each in long["state"]]
    scale = alt.Scale(domain=states, range=[_STATES[each] for each in states])
    line = alt.Chart().mark_line(color=GREY, strokeWidth=1.2)
    dots = (
        alt.Chart()
        .mark_circle(opacity=1)
        .encode(
            color=alt.Color("state:N", scale=scale, title=None, legend=alt.Legend(orient="bottom")),
            size=alt.condition("datum.state == 'picked'", alt.value(130), alt.value(40)),
            tooltip=["k:Q", "value:Q"],
        )
    )
    free = alt.Scale(zero=False, nice=False, padding=12)
    encoding = alt.SharedEncoding(
        x=alt.X("k:Q", scale=free, axis=alt.Axis(tickMinStep=1, format="d", grid=False)),  # type: ignore[arg-type]
        y=alt.Y("value:Q", scale=free, title=None, axis=alt.Axis(tickCount=4)),  # type: ignore[arg-type]
    )
    header = alt.Header(title=None, labelFontSize=12, labelAnchor="start", labelPadding=2)
    return alt.FacetChart(
        long,
        alt.LayerChart(layer=[line, dots], encoding=encoding, width=280, height=130),
        alt.Facet("panel:N", sort=[_PANELS[name] for name in names], header=header),
        columns=2,
        resolve=alt.Resolve(scale={"x": "independent", "y": "independent"}),
        title=heading("Choosing k", *notes),
    )
