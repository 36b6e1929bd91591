"""A chart as a picture that needs no script."""

import altair as alt
import vl_convert


def svg(chart: alt.TopLevelMixin) -> str:
    return vl_convert.vegalite_to_svg(chart.to_dict(validate=False), allowed_base_urls=[])
