"""Values from R's `daisy`, `dist`, `mahalanobis`, `agnes`, `hclust` and `diana`."""

import json

import polars as pl
import pytest
from numpy.testing import assert_allclose

from tests.tables import same_partition

METRICS = {"maximum": "chebyshev", "binary": "jaccard"}
KINDS = {"A": "asymmetric", "S": "binary", "N": "nominal", "T": "ordinal", "I": "numeric"}
LINKAGES = {"gaverage": "flexible_average"}


def cases(data, function):
    paths = sorted((data / "reference").glob(f"{function}_*.json"))
    assert paths
    for path in paths:
        case = json.loads(path.read_text())
        yield case, pl.read_csv(data / "reference" / case["data"])


def test_daisy(data):
    for case, frame in cases(data, "daisy"):
        columns = {column["name"]: column for column in case["columns"]}
        found = frame.cluster.distances(
            metric="gower",
            kinds={n: KINDS.get(c["gower_type"]) or c["levels"] for n, c in columns.items()},
            scale={name: "log" if column["log10"] else None for name, column in columns.items()},
            column_weights={name: column["weight"] for name, column in columns.items()},
        )
        assert_allclose(found["distance"], case["values"]["condensed"], 1e-9, err_msg=case["case"])


def test_dist(data):
    for case, frame in cases(data, "dist"):
        given = case["parameters"]
        metric = METRICS.get(given["metric"], given["metric"])
        options = {"columns": given["use_columns"], "p": given.get("p"), "scale": None}
        found = frame.cluster.distances(metric=metric, **options)
        assert_allclose(found["distance"], case["values"]["condensed"], 1e-9, err_msg=case["case"])


def test_mahalanobis(data):
    for case, frame in cases(data, "mahalanobis"):
        found = frame.cluster.distances(metric="mahalanobis")["distance"]
        assert_allclose(found**2, case["values"]["squared_condensed"], 1e-9)


@pytest.mark.parametrize("function", ["agnes", "hclust", "diana"])
def test_trees(data, function):
    for case, frame in cases(data, function):
        given, values, stable = case["parameters"], case["values"], case["values"]["stable"]
        options = {"scale": "meanabs" if given["stand"] else None}
        if function == "diana":
            tree = frame.cluster.divisive(**options)
        else:
            options["linkage"] = LINKAGES.get(given["method"], given["method"])
            if given["method"] == "gaverage":
                options["beta"] = given["par.method"]
            tree = frame.cluster.hierarchical(**options)
        heights = tree.dendrogram["height"] ** (2 if function == "hclust" else 1)
        if stable["heights"]:
            expected = values.get("heights_in_merge_order", values["heights_sorted"])
            assert_allclose(heights, expected, 1e-9, err_msg=case["case"])
        if stable.get("coefficient"):
            expected = values.get("agglomerative_coefficient", values.get("divisive_coefficient"))
            assert tree.coefficient == pytest.approx(expected, rel=1e-9), case["case"]
        for k in (k for k, same in stable["cutree"].items() if same):
            assert same_partition(tree.cut(int(k)).labels["cluster"], values["cutree"][k]), case[
                "case"
            ]
