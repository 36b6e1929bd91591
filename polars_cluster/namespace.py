"""`df.cluster`: each public function as a method, with the frame as its first argument."""

import functools
from collections.abc import Callable
from typing import Any

import polars as pl

from polars_cluster.methods.divisive import divisive
from polars_cluster.methods.encode import encode
from polars_cluster.methods.hierarchical import hierarchical
from polars_cluster.methods.kmeans import kmeans
from polars_cluster.methods.pairwise import distances, neighbors, similarities
from polars_cluster.methods.variables import variables


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def method(self: "ClusterNamespace", /, *arguments: Any, **keywords: Any) -> Any:
        return function(self._frame, *arguments, **keywords)

    return method


class ClusterNamespace:
    """Cluster analysis of this frame's rows."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self._frame = frame

    distances = _method(distances)
    divisive = _method(divisive)
    encode = _method(encode)
    hierarchical = _method(hierarchical)
    kmeans = _method(kmeans)
    neighbors = _method(neighbors)
    similarities = _method(similarities)
    variables = _method(variables)


pl.api.register_dataframe_namespace("cluster")(ClusterNamespace)
