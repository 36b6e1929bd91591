import itertools
import warnings
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from polars.testing import assert_frame_equal

import polars_cluster
from polars_cluster import ClusterError, ClusterMemoryError, ClusterValueError
from polars_cluster.namespace import LABELLING_METHODS
from polars_cluster.runtime import memory
from polars_cluster.sources.encoded import EncodedBlocks
from tests.models import samples
from tests.tables import assert_same_fit, blobs, first_argument, in_chunks, mixed, same_partition

pytestmark = pytest.mark.usefixtures("short_blocks")

FITS = {
    "kmeans": ("kmeans", {}),
    "cosine": ("kmeans", {"metric": "cosine"}),
    "random start": ("kmeans", {"init": "random", "max_iter": 3}),
    "given start": ("kmeans", {"init": mixed(4, seed=5)}),
    "kprototypes": ("kprototypes", {}),
    "fuzzy": ("fuzzy", {}),
    "given fuzziness": ("fuzzy", {"fuzziness": 1.1, "init": "maxmin", "max_iter": 5}),
    "mixture": ("gaussian_mixture", {}),
    "given mixture": ("gaussian_mixture", {"init": mixed(4, seed=5), "covariance": "diagonal"}),
    "ward": ("hierarchical", {"summarize": 12}),
    "gower tree": ("hierarchical", {"summarize": 12, "metric": "gower", "linkage": "average"}),
    "divisive": ("divisive", {"summarize": 12, "metric": "hamming"}),
}


def both(frame, method="kmeans", k=4, **options):
    fit = getattr(polars_cluster, method)
    return fit(frame.lazy(), k, engine="streaming", **options), fit(frame, k, **options)


def awkward(rows):
    """A column for each decision of the encoder. The last batch holds what the others lack."""
    rng, last = np.random.default_rng(0), np.arange(rows) == rows - 1
    return samples.rows(rows, 0).with_columns(
        customer_id=rng.permutation(rows) * 3,
        numbered=rng.permutation(rows) + 7,
        nearly=np.where(last, 5, np.arange(rows)) + np.where(np.arange(rows) == 9, rows - 10, 0),
        rate_id=np.where(last, 0.5, 1.0 * (np.arange(rows) % 9)),
        id_type=np.arange(rows) % 5,
        sort_key=np.arange(rows) // 40,
        flag01=rng.integers(2, size=rows),
        share=np.where(last, 0.5, rng.integers(2, size=rows)),
        note=pl.format("note {}", pl.int_range(rows)),
        amount=pl.format("{},5", pl.int_range(rows) % 50),
        late=np.where(last, "new", "old"),
        empty=pl.lit(None, pl.Float64),
        first_only=pl.Series(rng.normal(size=rows)).scatter(np.arange(500, rows), None),
        nan=np.where(np.arange(rows) % 7, rng.normal(size=rows), np.nan),
        huge=2**62 + rng.integers(1000, size=rows),
        offset=1e9 + rng.normal(size=rows),
        day=pl.Series([date(2024, 1, 1) + timedelta(int(d)) for d in rng.integers(400, size=rows)]),
        wait=pl.Series(rng.integers(10**9, size=rows)).cast(pl.Duration("ms")),
        money=pl.Series(rng.integers(10**4, size=rows) / 100).cast(pl.Decimal(10, 2)),
        grade=pl.Series(rng.choice(["low", "high"], rows), dtype=pl.Enum(["low", "mid", "high"])),
        kind=pl.Series(rng.choice(["p", "q"], rows), dtype=pl.Categorical),
        ragged=pl.Series([[1.0] * (2 + each) for each in last.tolist()]),
        raw=pl.lit(b"x"),
        east=(rng.uniform(150, 210, rows) + 180) % 360 - 180,
    )


@pytest.mark.parametrize("rows", [300, 2500, 6000])
@pytest.mark.parametrize("name", FITS)
def test_the_answer_is_that_in_memory(name, rows):
    method, options = FITS[name]
    spread, held = both(mixed(rows).with_row_index("key"), method, id="key", **options)
    assert isinstance(spread.frame, pl.LazyFrame)
    assert_same_fit(spread, held)
    assert_frame_equal(spread.features.filter("used"), held.features.filter("used"), abs_tol=1e-9)
    new = mixed(50, seed=1)
    assert_frame_equal(spread.model.drift(new).columns, held.model.drift(new).columns, abs_tol=1e-9)
    assert repr(spread).partition(":")[2] == repr(held).partition(":")[2]


@pytest.mark.parametrize("name", ["kmeans", "mixture", "fuzzy", "ward"])
@pytest.mark.parametrize("nulls", ["impute", "exclude"])
@pytest.mark.parametrize("unit", [1, 1e-3])
def test_weights_and_dropped_rows(name, nulls, unit):
    frame = mixed(9000).with_columns(w=(pl.int_range(9000) % 4) * (pl.int_range(9000) > 800) * unit)
    assert_same_fit(*both(frame, FITS[name][0], row_weights="w", nulls=nulls, **FITS[name][1]))


def test_rows_with_no_value_shape_nothing():
    frame = (
        mixed(5000)
        .select("spend", "word")[[*range(5000)] * 2]
        .vstack(mixed(1)["spend", "word"].clear(900))
    )
    assert_same_fit(*both(frame))


@pytest.mark.parametrize(
    "options",
    [
        {},
        *({"scale": each} for each in (None, "zscore", "minmax", "maxabs", 2.0)),
        *(
            {"scale": each, "columns": pl.exclude("vector", "ragged", "raw", "note")}
            for each in ("robust", "meanabs", "rank")
        ),
        {
            "kinds": {
                "size": ["S", "M", "L"],
                "count": "ordinal",
                "x001": "binary",
                "grade": "ordinal",
            }
            | {
                "flag": "asymmetric",
                "id_type": "nominal",
                "rare": "asymmetric",
                "flag01": "numeric",
            },
            "scale": {"price": "log"},
            "column_weights": {"word": 2, "vector": 0.5, "typo": 0},
        },
        {"columns": ["day", "seen", "wait", "note", "point.u"]},
        {"columns": ["lat", "east"], "metric": "haversine"},
    ],
    ids=lambda options: str(options)[:40],
)
def test_columns_are_chosen_and_scaled_as_in_memory(options):
    frame, caught = awkward(2500), []
    for engine in ("streaming", "in-memory"):
        with warnings.catch_warnings(record=True, action="always") as said:
            caught.append((frame.lazy().cluster.kmeans(3, engine=engine, **options), said))
    (spread, ours), (held, theirs) = caught
    assert [str(each.message) for each in ours] == [str(each.message) for each in theirs]
    assert_frame_equal(spread.features.drop("nulls"), held.features.drop("nulls"), abs_tol=1e-7)
    assert_frame_equal(spread.labels.collect(), held.labels.collect(), rel_tol=1e-6)
    assert_frame_equal(spread.centers, held.centers, rel_tol=1e-9)


@pytest.mark.parametrize("scale", ["auto", "robust", "rank"])
@pytest.mark.parametrize("weighted", [False, True])
def test_order_statistics_are_exact(scale, weighted, monkeypatch):
    monkeypatch.setattr(polars_cluster.sources.stream, "BATCH_ROWS", 9000)
    rng, rows = np.random.default_rng(0), 30_000
    frame = pl.DataFrame(
        {
            "signed": rng.standard_cauchy(rows) * 1e-200,
            "zeros": rng.lognormal(0, 2, rows) * (rng.random(rows) < 0.05),
            "sentinel": np.where(rng.random(rows) < 0.001, -1e300, rng.normal(50, 1, rows)),
            "steps": rng.geometric(0.002, rows) ** 2,
            "w": rng.integers(1, 4, rows) if weighted else 1,
        }
    )
    fits = both(
        frame if weighted else frame.drop("w"),
        k=1,
        scale=scale,
        row_weights="w" if weighted else None,
    )
    assert fits[0].features["scale"].equals(fits[1].features["scale"])
    scalings = [[f.scalings.array for f in fit._encoded.features] for fit in fits]
    assert_array_equal(*scalings)


def test_sorted_rows_chunks_and_threads_change_nothing(use_threads):
    frame = mixed(6000)
    frame = frame[frame.cluster.kmeans(4).labels["cluster"].arg_sort()]
    spread, held = both(frame)
    assert_same_fit(spread, held)
    use_threads(3)
    again = in_chunks(frame, 97).lazy().cluster.kmeans(4, engine="streaming")
    assert_frame_equal(again.labels.collect(), spread.labels.collect(), check_exact=True)


@pytest.mark.parametrize("name", ["kmeans", "kprototypes", "ward"])
def test_many_copies_of_few_rows_and_clusters_of_equal_size(name):
    frame = pl.DataFrame({"x": [30, 10, 20, 40] * 2000, "t": list("abab") * 2000})
    assert_same_fit(*both(frame, FITS[name][0], **FITS[name][1]))
    with pytest.raises(ClusterValueError, match="only 4 distinct rows"):
        both(frame, FITS[name][0], 5, **FITS[name][1])


def test_a_few_far_rows_get_their_centre_though_the_pool_misses_them():
    frame, blob = blobs(60_000, 2, 2, separation=20)
    frame[[5, 6], "x000"], blob[[5, 6]] = 1e4, 2
    spread, held = both(frame, k=3, scale=None)
    assert_same_fit(spread, held)
    assert same_partition(held.labels["cluster"], blob)


def test_a_start_that_leaves_a_cluster_empty():
    frame = blobs(6000, 2, 3)[0]
    assert_same_fit(*both(frame, k=3, init=frame[[0, 0, 1]]))


def test_a_refit_keeps_the_numbers():
    model = mixed(500, seed=0).cluster.kmeans(4).model
    assert_same_fit(*both(mixed(6000, levels=7), previous=model))


def test_a_tree_is_cut_again_without_the_rows():
    spread, held = both(mixed(6000), "hierarchical", None, summarize=12)
    for member in ("dendrogram", "leaves", "merges"):
        assert_frame_equal(getattr(spread, member), getattr(held, member))
    assert spread.summary.equals(held.summary)
    assert_same_fit(spread.cut(height=30), held.cut(height=30))


def test_figures_per_row_are_lazy():
    spread, held = both(mixed(900).with_row_index("key"), "fuzzy", id="key")
    assert_frame_equal(spread.memberships.collect(), held.memberships)
    assert_frame_equal(spread.distances().collect(), held.distances())
    eager = mixed(900).cluster.fuzzy(4, engine="streaming")
    assert_frame_equal(eager.labels, held.labels.drop("key"))


@pytest.mark.parametrize("weights", [None, "flag01"])
@pytest.mark.filterwarnings("ignore::polars_cluster.ClusterWarning")
def test_profiles_are_those_in_memory(weights):
    spread, held = both(awkward(2500), row_weights=weights, columns=mixed(1).columns)
    for columns in (None, pl.exclude("note", "huge")):
        ours, theirs = (each.profile(columns).sort("cluster", "column") for each in (spread, held))
        assert_frame_equal(ours, theirs, abs_tol=2e-3)
    assert spread.describe().equals(held.describe())


def test_medians_of_many_values_are_within_a_thousandth_in_rank(monkeypatch):
    monkeypatch.setattr(polars_cluster.sources.stream, "BATCH_ROWS", 20_000)
    frame = blobs(200_000, 2, 40)[0].with_columns(pl.col("x001").exp()).sort("x000")
    spread, held = both(frame, k=2)
    ours, theirs = (each.profile().sort("cluster", "column") for each in (spread, held))
    assert_frame_equal(ours["mean", "total_share"], theirs["mean", "total_share"], rel_tol=1e-10)
    for cluster, column, median in ours["cluster", "column", "median"].rows():
        assert abs((held.frame.filter(cluster=cluster)[column] < median).mean() - 0.5) < 1e-3


def test_passes_are_few_and_labels_take_none(monkeypatch):
    passes, collect = [], pl.LazyFrame.collect_batches
    monkeypatch.setattr(
        pl.LazyFrame, "collect_batches", lambda *a, **k: passes.append(1) or collect(*a, **k)
    )
    result = blobs(20_000, 3, 4)[0].lazy().cluster.kmeans(4, init="maxmin", engine="streaming")
    _ = result.labels, result.frame, result.model, repr(result)
    assert len(passes) == 5 < result.summary["iterations"].item()


@pytest.mark.parametrize("name", LABELLING_METHODS)
def test_other_methods_say_that_they_need_memory(name):
    fit, first = LABELLING_METHODS[name], first_argument(name, 3)
    with pytest.raises(ClusterValueError, match="did you mean 'streaming'"):
        fit(mixed(9), first, engine="stream")
    if name not in ("kmeans", "kprototypes", "fuzzy", "gaussian_mixture"):
        with pytest.raises(ClusterValueError, match=r"(?s)in memory.*sample.*predict"):
            fit(mixed(9).lazy(), first, engine="streaming")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": range(2, 5)}, "a range of `k`"),
        ({"group_by": "flag"}, "`group_by` needs"),
        ({"max_size": 900}, "a size limit"),
        ({"metric": "mahalanobis"}, "'mahalanobis' needs"),
        ({"nulls": "error"}, r"1\d\d in 'count'"),
        ({"columns": "wild"}, "2 infinite values"),
        ({"scale": {"below": "log"}}, "2,000 of its values"),
        ({"row_weights": "below"}, "negative"),
        ({"row_weights": "zero"}, "is 0"),
        ({"row_weights": "absent"}, "no such column"),
        ({"columns": "nothing"}, "no rows remain"),
        ({"k": 5000}, "only 2,000 distinct rows"),
    ],
)
def test_errors_name_the_cause(options, message):
    frame = mixed(2000).with_columns(
        below=-1 - pl.int_range(2000) * 2, zero=0, nothing=pl.lit(None, pl.Int8)
    )
    if options.get("columns") == "wild":
        frame = frame.with_columns(wild=frame["x000"].scatter([0, 1999], np.inf))
    with warnings.catch_warnings(action="ignore"), pytest.raises(ClusterError, match=message):
        frame.lazy().cluster.kmeans(**{"k": 3} | options, engine="streaming")


def test_an_empty_source_and_members_that_need_the_rows():
    with pytest.raises(ClusterValueError, match="empty"):
        mixed(9).lazy().head(0).cluster.kmeans(2, engine="streaming")
    result = mixed(90).lazy().cluster.kmeans(2, engine="streaming")
    for member in ("scores", "explain", "outliers", "silhouettes", "stability"):
        with pytest.raises(ClusterValueError, match="the fit streamed"):
            getattr(result, member)()
    for member in (result.plot.scatter, result.plot.silhouette, lambda: result.candidates):
        with pytest.raises(ClusterValueError, match="the fit streamed"):
            member()
    assert result.plot.profile().to_dict()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.head(4999), "there were 5,000, and now there are 4,999"),
        (lambda frame: frame.with_columns(frame["x001"].scatter(7, 0.0)), "'x001' holds other"),
        (lambda frame: frame.with_columns(pl.col("word").str.to_uppercase()), "'word' holds other"),
    ],
)
@pytest.mark.parametrize("after", [1, 4])
def test_rows_that_change_between_passes(change, message, after):
    frame, runs = mixed(5000).drop("spend"), itertools.count()
    plan = pl.defer(lambda: frame if next(runs) < after else change(frame), schema=frame.schema)
    with pytest.raises(ClusterValueError, match=f"changed between passes.*{message}"):
        plan.cluster.kmeans(3, engine="streaming")


def test_rows_may_come_in_another_order_in_each_pass():
    frame, seeds = mixed(5000), itertools.count()
    plan = pl.defer(
        lambda: frame.sample(fraction=1, shuffle=True, seed=next(seeds)), schema=frame.schema
    )
    assert_frame_equal(
        plan.cluster.kmeans(3, engine="streaming").centers, frame.cluster.kmeans(3).centers
    )


def test_files_that_are_empty_unreadable_or_unlike(tmp_path):
    frame = mixed(5000)
    for name, part in enumerate([frame.clear(), frame[:4000], frame.clear(), frame[4000:]]):
        part.write_parquet(tmp_path / f"{name}.parquet")

    def fit():
        return pl.scan_parquet(tmp_path / "*.parquet").cluster.kmeans(4, engine="streaming")

    assert_same_fit(fit(), frame.cluster.kmeans(4))
    frame.cast({"count": pl.String}).write_parquet(tmp_path / "odd.parquet")
    with pytest.raises(ClusterValueError, match="count"):
        fit()
    (tmp_path / "odd.parquet").write_text("not Parquet at all")
    with pytest.raises(ClusterValueError, match=r"odd\.parquet"):
        fit()


def test_a_fit_that_cannot_fit_in_memory_points_to_streaming(monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 10**6)
    monkeypatch.setattr(memory, "_ALWAYS_FITS", 0)
    frame = blobs(50_000, 4, 2)[0]
    for table in (frame, frame.lazy()):
        with pytest.raises(ClusterMemoryError, match="engine='streaming'"):
            table.cluster.kmeans(2)
    assert frame.lazy().cluster.kmeans(2, engine="streaming").summary["rows"].item() == 50_000


@pytest.mark.parametrize("dtype", [pl.List(pl.Float64), pl.Array(pl.Float64, 2)])
def test_blank_vectors_first_and_tags_that_never_differ(dtype):
    vectors = [None, [None, None]] * 400 + [[0.0, 0.0], [9.0, 9.0]] * 300
    frame = pl.DataFrame(
        {"a": np.arange(1400) % 7, "v": pl.Series(vectors, dtype=dtype), "t": [["p", "q"]] * 1400}
    )
    spread, held = both(frame, k=2)
    assert_same_fit(spread, held)
    assert_frame_equal(spread.features, held.features)


def test_nulls_in_rows_of_weight_zero_are_counted():
    frame = pl.DataFrame({"x": [None] * 800 + [1.5, 2.5] * 300, "w": [0] * 800 + [1] * 600})
    with pytest.raises(ClusterValueError, match="800 in 'x'"):
        frame.cluster.kmeans(2, engine="streaming", row_weights="w", nulls="error")


def test_a_huge_outlier_does_not_blur_a_soft_centre():
    frame = blobs(1500, 1, 1)[0]
    frame[1499, "x000"] = 1e200
    for result in both(frame, "gaussian_mixture", 2, scale=None):
        assert result.centers["x000"].to_list() == pytest.approx([frame["x000"][:-1].mean(), 1e200])


@pytest.mark.parametrize("tied", [False, True])
def test_steps_on_the_doubtful_rows_spare_passes_and_change_nothing(tied, monkeypatch):
    frame = mixed(12_000).with_columns(w=pl.int_range(pl.len()) % 3 + 0.5)
    frame = frame.with_columns(pl.col(pl.Float64).round(0)) if tied else frame
    passes, fold = [], EncodedBlocks.fold
    monkeypatch.setattr(EncodedBlocks, "fold", lambda *given: passes.append(0) or fold(*given))
    spread, held = both(frame, k=6, init=frame[:6], tol=0, row_weights="w")
    assert 1 < len(passes) < spread.summary["iterations"].item() / 2
    assert_same_fit(spread, held)
