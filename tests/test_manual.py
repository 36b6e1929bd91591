"""The docs, docstrings and examples run as written."""

import doctest
import inspect
import re
import warnings

import polars as pl
import pytest

import polars_cluster
from polars_cluster.methods.hierarchical import _Options
from polars_cluster.methods.trees import TreeOptions
from tests.tables import ROOT, run_python

EXAMPLE = ROOT / "examples" / "segment_customers.py"
PAGES = [
    page
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    if "```python" in page.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets_run_and_print_what_the_page_shows(page, capsys):
    names = {}
    blocks = re.findall(
        r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", page.read_text(), re.DOTALL
    )
    for code, shown in blocks:
        with warnings.catch_warnings(action="ignore", category=polars_cluster.ClusterWarning):
            exec(code, names)
        printed = capsys.readouterr().out
        assert not shown or printed == shown


@pytest.mark.parametrize("name", [name for name in polars_cluster.__all__ if name.islower()])
def test_docstring_examples(name):
    text = getattr(polars_cluster, name).__doc__
    examples = doctest.DocTestParser().get_doctest(text, {"pl": pl}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted
    assert not failed


def test_the_example_finds_the_four_kinds_of_customer():
    printed = run_python("-W", "error", EXAMPLE).stdout
    sizes = re.search(r"sizes: (.*)", printed)[1].replace(",", "").split()
    assert [round(int(size) / 20_000, 1) for size in sizes] == [0.4, 0.3, 0.2, 0.1]


def test_the_example_reads_files(tmp_path):
    frame = pl.DataFrame({"spend": [1.5, 2.5, 2.0, 90.5, 91.5], "plan": list("aaabb")})
    frame.write_parquet(tmp_path / "a.parquet")
    frame.write_csv(tmp_path / "a.csv", separator=";", decimal_comma=True)
    parquet = run_python(EXAMPLE, tmp_path / "a.parquet", "-k2")
    assert "sizes: 3, 2" in parquet.stdout
    csv = run_python(EXAMPLE, tmp_path / "a.csv", "-k2", "--separator", ";", "--decimal-comma")
    assert csv.stdout == parquet.stdout
    assert "--separator" in run_python(EXAMPLE, tmp_path / "a.csv").stderr


def test_the_overloads_take_every_keyword():
    for name, options in {"hierarchical": _Options, "divisive": TreeOptions}.items():
        keywords = set(getattr(polars_cluster, name).__kwdefaults__) - {"height"}
        assert set(options.__annotations__) == keywords


@pytest.mark.parametrize("name", [name for name in polars_cluster.__all__ if name.islower()])
def test_each_function_is_on_the_namespace_with_its_parameters_described(name):
    function, bound = getattr(polars_cluster, name), getattr(pl.DataFrame().cluster, name)
    parameters = list(inspect.signature(function).parameters.values())
    assert list(inspect.signature(bound).parameters.values()) == parameters[1:]
    assert bound.__doc__ == function.__doc__
    assert all(function.__doc__.count(f"\n{each.name}\n") == 1 for each in parameters[1:])
    assert all(parameter.kind == parameter.KEYWORD_ONLY for parameter in parameters[2:])
    shared = inspect.signature(polars_cluster.encode).parameters
    assert all(each == shared.get(each.name, each) for each in parameters)
