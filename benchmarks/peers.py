"""The same jobs in other libraries, from a polars frame to labels."""

import importlib.util

import numpy as np
import polars as pl
import polars.selectors as cs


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


def sklearn_pipeline(frame, k, seed):
    from sklearn.cluster import KMeans
    from sklearn.compose import make_column_transformer
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    encoder = make_column_transformer(
        (StandardScaler(), frame.select(cs.numeric()).columns),
        (OneHotEncoder(sparse_output=False), frame.select(cs.string()).columns),
    )
    return KMeans(k, random_state=seed, copy_x=False).fit(encoder.fit_transform(frame))


def fastcluster_ward(frame, k):
    """The linkage matrix, and labels from it."""
    import fastcluster
    from scipy.cluster.hierarchy import fcluster

    tree = fastcluster.linkage_vector(zscores(frame), "ward")
    return np.asarray(tree), fcluster(tree, k, "maxclust")
