"""Charts, the notebook repr and the report, as drawn."""

import re
import sys
from datetime import date, timedelta
from html.parser import HTMLParser
from typing import get_args

import altair as alt
import numpy as np
import polars as pl
import pytest
import vl_convert
from numpy.testing import assert_allclose
from scipy.cluster.hierarchy import dendrogram
from sklearn.decomposition import PCA

import polars_cluster
from polars_cluster import ClusterError
from polars_cluster.distances.metrics import MetricName
from tests.tables import blobs, mixed, suited_to

PLOTS = "scatter", "profile", "silhouette", "candidates", "dendrogram"
ODD_TEXTS = [
    "<b id=x>bold</b>",
    "</script><i>",
    'a "quote", a \' and a \\',
    "a.b[0]",
    "__proto__",
    "&amp; {x}",
    "^a*$",
    "two\nlines",
]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.texts.append(data)


def drawn(chart):
    """The texts of a valid chart."""
    return Page(vl_convert.vegalite_to_svg(chart.to_dict(), allowed_base_urls=[])).texts


def layer_data(chart):
    frames = [each.data for each in chart.layer]
    return pl.concat([each for each in frames if "to_height" in each])


def test_the_dendrogram_is_scipys_with_names_and_colours():
    frame = blobs(25, 2, 3)[0].with_columns(key=pl.format("k{}", pl.int_range(25)))
    cut = frame.cluster.hierarchical(3, id="key")
    chart, expected = cut.plot.dendrogram(), dendrogram(cut.to_scipy(), no_plot=True)
    assert chart.layer[0].data["label"].to_list() == [f"k{leaf}" for leaf in expected["leaves"]]
    lines = layer_data(chart)
    joints = lines.filter(pl.col("place") != pl.col("to_place")).select(
        "height", "place", "to_place"
    )
    theirs = [
        (d[1], (i[0] - 5) / 10, (i[3] - 5) / 10)
        for i, d in zip(expected["icoord"], expected["dcoord"], strict=True)
    ]
    assert_allclose(sorted(joints.rows()), sorted(theirs))
    twigs = lines.filter(height=0).sort("place")["cluster"]
    assert twigs.equals(cut.labels["cluster"].gather(expected["leaves"]))
    assert lines.filter(pl.col("height") > 0, pl.col("rows") == 25)["cluster"].to_list() == [None]
    assert "k24" in drawn(chart)


@pytest.mark.parametrize("summarize", [None, 30])
def test_a_large_tree_is_cut_short_with_counts(summarize):
    tree = blobs(3000, 2, 3)[0].cluster.hierarchical(summarize=summarize)
    labels = tree.plot.dendrogram(12).layer[0].data["label"]
    counts = sorted(int(re.sub(r"\D", "", label)) for label in labels)
    assert counts == sorted(tree.cut(12).centers["cluster_size"])
    assert layer_data(tree.cut(20).plot.dendrogram(12))["cluster"].null_count() > 0
    assert drawn(pl.DataFrame({"x": [1]}).cluster.hierarchical(1).plot.dendrogram())


def test_the_scatter_shows_principal_components_or_the_columns():
    frame = mixed(300)
    result = frame.cluster.kmeans(3)
    points = result.plot.scatter().data.sort(pl.col("row").str.slice(4).cast(int))
    fit = PCA(2).fit(values := frame.cluster.encode().to_numpy())
    assert_allclose(abs(points.select("x", "y").to_numpy()), abs(fit.transform(values)), atol=1e-9)
    assert points["cluster"].to_list() == result.labels["cluster"].to_list()
    share = f"component 1 ({fit.explained_variance_ratio_[0]:.0%} of the variance)"
    assert any(text.startswith(share) for text in drawn(result.plot.scatter()))
    assert set(result.plot.scatter("x000", "x001").data["x"]) == set(frame["x000"])
    assert {"word", "level 0", "missing", "spend"} <= set(
        drawn(result.plot.scatter("word", "spend"))
    )


def test_distances_alone_are_laid_out_truly():
    frame = blobs(50, 2, 3)[0]
    matrix = frame.cluster.distances(form="matrix")
    points = matrix.cluster.divisive(3, metric="precomputed").plot.scatter().data
    laid_out = points.select("x", "y").cluster.distances(scale=None)["distance"]
    assert_allclose(laid_out.sort(), frame.cluster.distances()["distance"].sort(), atol=1e-9)


def test_times_are_drawn():
    frame = blobs(30, 1, 2)[0].with_columns(
        day=pl.Series([date(2020, 1, 1) + timedelta(30 * n) for n in range(30)]),
        span=pl.Series([timedelta(n) for n in range(30)]),
    )
    chart = frame.cluster.kmeans(2, columns="x000").plot.scatter("day", "span")
    assert {"2021", "span (days)"} <= set(drawn(chart))


def test_levels_keep_their_order_and_stay_apart():
    order = ["low", "medium", "high"]
    frame = pl.DataFrame({"x": [1, 2, 9], "size": pl.Series(order, dtype=pl.Enum(order))})
    frame = frame.with_columns(long=pl.format("{}{}{}", pl.lit("a" * 50), "x", pl.lit("z" * 50)))
    chart = frame.cluster.kmeans(2, columns="x").plot.scatter("size", "long")
    assert ([text for text in drawn(chart) if text in order], chart.data["y"].n_unique()) == (
        order,
        3,
    )


def test_large_results_draw_within_altairs_limit_and_keep_small_clusters():
    frame = pl.concat([blobs(60_000, 45, 3)[0], blobs(4, 45, 1)[0] + 500])
    result = frame.cluster.kmeans(60, scale=None, max_iter=2)
    assert result.plot.scatter().data["cluster"].n_unique() == 60
    assert "Not shown: 20 more clusters and 5 more columns." in drawn(result.plot.profile())
    assert any("from a sample" in text for text in drawn(result.plot.silhouette()))


def test_charts_carry_the_figures():
    frame = pl.DataFrame({"spend": [5, 6, 7, 80, 90], "plan": list("aaabb")})
    result = frame.cluster.kmeans(range(2, 4))
    assert {"6", "85", "7", "a 100%", "0 (60%)", "all rows"} <= set(drawn(result.plot.profile()))
    mean = result.silhouettes().filter(cluster=1)["silhouette"].mean()
    assert f"1: mean {mean:.2f}" in drawn(result.plot.silhouette())
    assert "k = 2, by silhouette" in drawn(result.plot.candidates())
    before = pl.DataFrame({"key": [1, 2, 3, 4], "cluster": [0, 0, 1, None]})
    after = pl.DataFrame({"key": [1, 2, 4, 5], "cluster": [0, 0, 0, 1]})
    cells = polars_cluster.compare(before, after, id="key").plot.migration().data
    assert sorted(cells.select("down", "across", "text").rows()) == [
        ("(added)", "1", "1"),
        ("(none)", "0", "1"),
        ("0", "0", "2"),
        ("1", "(dropped)", "1"),
    ]
    found = mixed(99).drop("tags").cluster.variables(3)
    assert (
        "spend" in drawn(found.plot.dendrogram()),
        "picked" in drawn(found.plot.candidates()),
    ) == (True, True)


@pytest.mark.parametrize("metric", get_args(MetricName))
def test_every_metric_has_every_chart(metric):
    frame, options = suited_to(metric, 40)
    cut = frame.cluster.hierarchical(3, linkage="average", **options)
    assert cut.plot.scatter().data.select(pl.col("x", "y").std()).min_horizontal().item() > 0
    for name in PLOTS[2:]:
        assert isinstance(getattr(cut.plot, name)(), alt.TopLevelMixin)


def test_groups_are_drawn_one_at_a_time(tmp_path):
    frame = mixed(90).with_columns(g=pl.Series(["a"] * 60 + ["b"] * 29 + [None]))
    cut = frame.cluster.hierarchical(3, group_by="g")
    for name in PLOTS:
        assert drawn(getattr(cut.plot, name)(group="b"))
        with pytest.raises(ClusterError, match="group='a'"):
            getattr(cut.plot, name)()
    assert set(cut.plot.scatter(group="b").data["row"]) == {f"row {n}" for n in range(60, 89)}
    assert polars_cluster.compare(cut, cut).plot.migration(group="b").data.height == 3
    cut.report(tmp_path / "all.html")
    assert {"g: a", "g: b", "g: None"} <= set(Page((tmp_path / "all.html").read_text()).texts)
    many = frame.with_columns(g=pl.int_range(90) // 3).cluster.kmeans(2, group_by="g")
    with pytest.raises(ClusterError, match="30 groups"):
        many.report(tmp_path / "many.html")
    assert "30 groups" in many._repr_html_()


@pytest.mark.parametrize("text", ODD_TEXTS)
def test_names_and_values_stay_text(text, tmp_path):
    frame = pl.DataFrame(
        {text: [1.0, 2, 3, 9, 8, 9], "word": [text] * 3 + ["b"] * 3, "key": [text, *"abcde"]}
    )
    cut, shown = frame.cluster.hierarchical(2, id="key", name=f"{text}!"), text.replace("\n", " ")
    charts = [cut.plot.scatter(text, "word"), cut.plot.profile(), cut.plot.dendrogram()]
    charts.append(polars_cluster.compare(frame["word"], frame["key"]).plot.migration())
    for chart in charts:
        assert any(shown[:9] in each.replace("\u2060", "") for each in drawn(chart))
        assert not Page(chart.to_html()).tags & {"b", "i"}
    cut.report(tmp_path / "report.html")
    for html in ((tmp_path / "report.html").read_text(encoding="utf-8"), cut._repr_html_()):
        page = Page(html)
        assert not page.tags & {"script", "i", "img", "link", "a"}
        assert "<b id" not in html
        assert any(f"{shown}!" == each for each in page.texts)


def test_the_report_is_whole_and_self_contained(tmp_path):
    frame = mixed(300).with_columns(email=pl.format("{}@secret", pl.int_range(300)), revenue=1.0)
    cut = frame.cluster.hierarchical([3], columns=mixed(1).columns)
    cut.report(tmp_path / "r.html", columns="revenue")
    html = (tmp_path / "r.html").read_text(encoding="utf-8")
    page = Page(html)
    assert (html.count("<svg"), "secret" in html) == (5, False)
    assert not page.attributes & {"src", "href", "xlink:href"}
    for line in cut.describe()["description"]:
        assert line.partition(": ")[2] in page.texts
    assert {"left out: not in columns", "revenue (not clustered on)"} <= set(page.texts)
    cut.report(tmp_path / "r.html", columns=frame["revenue"].alias("spend"))
    assert "spend (added)" in (tmp_path / "r.html").read_text(encoding="utf-8")
    with pytest.raises(FileNotFoundError):
        cut.report(tmp_path / "no" / "r.html")
    frame.head(1).cluster.kmeans(1, columns="x000").report(tmp_path / "r.html")
    assert "there is only one cluster" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_without_the_extra_the_error_says_what_to_install(monkeypatch, tmp_path):
    for name in [each for each in sys.modules if re.match(r"polars_cluster\.plots\.(?!pal)", each)]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "altair", None)
    result = pl.DataFrame({"x": np.arange(9)}).cluster.kmeans(2)
    for call in (result.plot.scatter, lambda: result.report(tmp_path / "r.html")):
        with pytest.raises(ImportError, match="pip install altair") as caught:
            call()
        assert isinstance(caught.value, ClusterError)
    assert ("high x" in result._repr_html_(), list(tmp_path.iterdir())) == (True, [])


def test_errors_name_the_cause():
    result = mixed(20).cluster.kmeans(1)
    for call, message in (
        (lambda: result.plot.scatter("x000"), "`y` must be the name of a column"),
        (lambda: result.plot.scatter("x000", "tags"), "no single value"),
        (lambda: result.plot.scatter("x000", "spent"), "did you mean 'spend'"),
        (result.plot.silhouette, "only one cluster"),
    ):
        with pytest.raises(ClusterError, match=message):
            call()
