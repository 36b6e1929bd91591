"""Fast cluster analysis on polars frames. Importing it registers `df.cluster`."""

import polars as pl

from polars_cluster import namespace as namespace
from polars_cluster.exceptions import (
    ClusterError,
    ClusterMemoryError,
    ClusterTypeError,
    ClusterValueError,
    ClusterWarning,
)
from polars_cluster.methods.divisive import divisive
from polars_cluster.methods.encode import encode
from polars_cluster.methods.hierarchical import hierarchical
from polars_cluster.methods.kmeans import kmeans
from polars_cluster.methods.pairwise import distances, neighbors, similarities
from polars_cluster.methods.variables import variables
from polars_cluster.results.clustering import Clustering
from polars_cluster.results.hierarchy import Hierarchy, HierarchyCut
from polars_cluster.results.variables import VariableClusters
from polars_cluster.runtime import threads

__all__ = [
    "ClusterError",
    "ClusterMemoryError",
    "ClusterTypeError",
    "ClusterValueError",
    "ClusterWarning",
    "Clustering",
    "Hierarchy",
    "HierarchyCut",
    "VariableClusters",
    "distances",
    "divisive",
    "encode",
    "hierarchical",
    "kmeans",
    "neighbors",
    "similarities",
    "variables",
]

# Asked at each use: asking at import would start polars' pool, and fix its size, too early.
threads.follow(pl.thread_pool_size)
