"""The same jobs in other libraries, from a polars frame to labels."""

import importlib.util
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs

from benchmarks.race import SelfTimed


def zscores(frame, dtype=pl.Float64):
    """Through polars, which is quicker than NumPy or StandardScaler."""
    scaled = (pl.all() - pl.all().mean()) / pl.all().std(ddof=0)
    return frame.select(scaled.cast(dtype)).to_numpy(order="c", writable=True)


def lloyd_peers(frame, k, steps):
    """Each runs Lloyd's algorithm from the first `k` rows."""

    def estimator(module, dtype, **options):
        def fit(seed):
            values = zscores(frame, dtype)
            model = importlib.import_module(module).KMeans(
                k, init=values[:k].copy(), n_init=1, max_iter=steps, tol=0, copy_x=False, **options
            )
            return model.fit(values).labels_

        return fit

    def with_faiss(seed):
        import faiss

        values = zscores(frame, pl.Float32)
        model = faiss.Kmeans(frame.width, k, niter=steps, max_points_per_centroid=frame.height)
        model.train(values, init_centroids=values[:k])
        return model.assign(values)[1]

    peers = {
        "scikit-learn float64": estimator("sklearn.cluster", pl.Float64),
        "scikit-learn float32": estimator("sklearn.cluster", pl.Float32),
        "scikit-learn float32 elkan": estimator("sklearn.cluster", pl.Float32, algorithm="elkan"),
        "faiss": with_faiss,
    }
    # It is built for x86 only.
    if importlib.util.find_spec("sklearnex"):
        peers["scikit-learn-intelex float32"] = estimator("sklearnex.cluster", pl.Float32)
    return peers


def sklearn_default(frame, k, seed, starts=1):
    from sklearn.cluster import KMeans

    return KMeans(k, n_init=starts, random_state=seed, copy_x=False).fit(zscores(frame))


def sklearn_encoder(frame, sparse=False):
    from sklearn.compose import make_column_transformer
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    return make_column_transformer(
        (StandardScaler(), frame.select(cs.numeric()).columns),
        (OneHotEncoder(sparse_output=sparse), frame.select(cs.string()).columns),
        sparse_threshold=float(sparse),
    )


def sklearn_pipeline(frame, k, seed):
    from sklearn.cluster import KMeans

    return KMeans(k, random_state=seed, copy_x=False).fit(
        sklearn_encoder(frame).fit_transform(frame)
    )


def linkage_peers(frame, linkage, k):
    """Each gives the heights, and the labels of `k` clusters."""

    def with_fastcluster(seed):
        import fastcluster
        from scipy.cluster.hierarchy import fcluster

        matrix_free = linkage in ("ward", "centroid", "median")
        tree = (fastcluster.linkage_vector if matrix_free else fastcluster.linkage)(
            zscores(frame), linkage
        )
        heights, tree = np.array(tree)[:, 2], np.array(tree)
        # So that the cut goes by the order of the merges, inversions or not.
        tree[:, 2] = np.arange(len(tree))
        return heights, fcluster(tree, k, "maxclust")

    def with_quitefastmst(algorithm, seed):
        from quitefastmst import mst_euclid
        from scipy.sparse import coo_array, csgraph

        heights, edges = mst_euclid(zscores(frame), algorithm=algorithm)
        kept = coo_array((np.ones(len(edges) + 1 - k), edges[: 1 - k].T), (frame.height,) * 2)
        return heights, csgraph.connected_components(kept, directed=False)[1]

    def with_r(call, seed):
        scaled = pl.DataFrame(zscores(frame))
        work = f"tree <- {call}; labels <- cutree(as.hclust(tree), {k})"
        timed = _in_r(scaled, work, "c(tree$height, labels)")
        return SelfTimed(np.split(timed.answer, [frame.height - 1]), timed.seconds)

    lean = "keep.diss = FALSE, keep.data = FALSE"
    calls = {
        "flexible": f"agnes(x, method = 'flexible', par.method = 0.625, {lean})",
        "flexible_average": f"agnes(x, method = 'gaverage', par.method = -0.25, {lean})",
        "divisive": f"diana(x, {lean})",
    }
    if linkage in calls:
        return {"R cluster": partial(with_r, calls[linkage])}
    if linkage == "single":
        trees = ("single_kd_tree", "sesqui_kd_tree")
        return {f"quitefastmst {each}": partial(with_quitefastmst, each) for each in trees}
    return {"fastcluster": with_fastcluster}


def birch(frame, k, threshold):
    from sklearn.cluster import Birch

    return Birch(threshold=threshold, n_clusters=k).fit(zscores(frame))


def r_daisy(frame):
    return _in_r(frame, "pairs <- daisy(x, metric = 'gower')", "as.vector(pairs)")


def gower_package(frame, *, coded):
    import gower

    texts = np.array([dtype == pl.String for dtype in frame.dtypes])
    # It needs values from zero up, and is much quicker with levels as numbers than as text.
    values = frame.with_columns(cs.numeric() - cs.numeric().min())
    values = values.with_columns(cs.string().rank("dense")) if coded else values
    return gower.gower_matrix(values.to_numpy(), cat_features=texts)


def neighbour_peers(frame, n):
    """Each gives every row itself, and then its neighbours."""

    def with_scipy(seed):
        from scipy.spatial import KDTree

        values = zscores(frame)
        return KDTree(values, balanced_tree=False, compact_nodes=False).query(
            values, n + 1, workers=-1
        )[1]

    def with_sklearn(dtype, seed):
        from sklearn.neighbors import NearestNeighbors

        values = zscores(frame, dtype)
        return NearestNeighbors(n_neighbors=n + 1, n_jobs=-1).fit(values).kneighbors(values)[1]

    peers = {"scikit-learn float64": partial(with_sklearn, pl.Float64)}
    # With many columns, SciPy's tree takes minutes, and scikit-learn compares all pairs.
    if frame.width > 15:
        return peers | {"scikit-learn float32": partial(with_sklearn, pl.Float32)}
    return peers | {"SciPy KDTree": with_scipy}


def _in_r(frame, work, answer):
    """Time `work` on the data frame `x`, and fetch the numbers that `answer` names."""
    script = (
        "library(cluster); x <- read.csv('x.csv', stringsAsFactors = TRUE);"
        f"seconds <- system.time({{{work}}})[['elapsed']]; writeBin(c(seconds, {answer}), 'out')"
    )
    with tempfile.TemporaryDirectory() as folder:
        frame.write_csv(Path(folder) / "x.csv")
        subprocess.run(["Rscript", "-e", script], cwd=folder, check=True)
        numbers = np.fromfile(Path(folder) / "out")
    return SelfTimed(numbers[1:], numbers[0])
