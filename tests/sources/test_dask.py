import os
import pickle
import signal

import numpy as np
import polars as pl
import pytest
from distributed import Client, Future, LocalCluster
from polars.testing import assert_frame_equal

import polars_cluster
from polars_cluster import ClusterError, ClusterValueError
from polars_cluster.dask import scan_parquet
from polars_cluster.engines.reassignment import Reassignment
from tests.tables import assert_same_fit, mixed

pytestmark = pytest.mark.usefixtures("short_blocks")
FRAME = mixed(6000).with_row_index("key")


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "processes": True, "host": "127.0.0.1"}
    hidden = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(**options, **hidden) as cluster, Client(cluster) as client:
        yield client


def write(folder, *parts):
    folder.mkdir(exist_ok=True)
    for number, part in enumerate(parts):
        part.write_parquet(folder / f"{number:02}.parquet")
    return folder


def written(source, folder):
    source.sink_parquet(folder)
    return pl.read_parquet(folder)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("kmeans", {}),
        ("kprototypes", {}),
        ("fuzzy", {"max_iter": 4}),
        ("gaussian_mixture", {"max_iter": 4}),
        ("hierarchical", {"summarize": 12}),
    ],
)
def test_the_answer_is_that_in_memory(client, tmp_path, method, options):
    fit = getattr(polars_cluster, method)
    source = scan_parquet(write(tmp_path / "in", *FRAME.iter_slices(550)), client=client)
    spread, held = (fit(each, 4, id="key", **options) for each in (source, FRAME))
    assert_same_fit(spread, held, written(spread.labels, tmp_path / "labels"))
    spread.model.save(tmp_path / "model")
    model = polars_cluster.load(tmp_path / "model")
    assert_frame_equal(written(model.predict(source), tmp_path / "out"), held.frame)
    if method == "kmeans":
        assert spread.describe().equals(held.describe())


def test_empty_and_sorted_files_and_a_level_in_the_last_alone(client, tmp_path):
    frame = FRAME.cluster.kmeans(4, id="key").frame.sort("cluster").select(FRAME.columns)
    last = frame.tail(5).with_columns(word=pl.lit("last"))
    parts = [
        pl.DataFrame(schema={"key": pl.Null}),
        frame[:3000],
        frame.clear(),
        frame[3000:],
        last.select(reversed(last.columns)),
    ]
    spread = polars_cluster.kmeans(
        scan_parquet(write(tmp_path / "in", *parts), client=client), 4, id="key"
    )
    held = frame.vstack(last).cluster.kmeans(4, id="key")
    assert_same_fit(spread, held, written(spread.labels, tmp_path / "out"))
    assert_frame_equal(written(spread.frame, tmp_path / "frame"), held.frame)


def test_row_groups_of_one_file_and_prepare(client, tmp_path):
    rows = 2_400_000
    frame = pl.select(
        x=pl.int_range(rows) % 1000 / 7, text=(pl.int_range(rows) % 3).cast(pl.String)
    )
    frame.write_parquet(path := tmp_path / "one[1].parquet", row_group_size=500_000)

    def prepare(plan):
        return plan.filter(pl.col("x") > 1).with_columns(pl.col("text").cast(pl.Int8) * 9)

    source = scan_parquet(path, client=client, prepare=prepare)
    assert repr(source) == "ParquetSource: 1 file in 3 partitions"
    spread = polars_cluster.kmeans(source, 3)
    assert_same_fit(
        spread, prepare(frame).cluster.kmeans(3), written(spread.labels, tmp_path / "out")
    )


def test_only_summaries_reach_the_client(client, tmp_path, monkeypatch):
    sizes, result = [], Future.result

    def measured(future):
        sizes.append(len(pickle.dumps(value := result(future))))
        return value

    monkeypatch.setattr(Future, "result", measured)
    frame = pl.DataFrame(np.random.default_rng(0).normal(size=(2500, 8)))
    polars_cluster.kmeans(scan_parquet(write(tmp_path, *frame.iter_slices(900)), client=client), 3)
    assert 0 < max(sizes) < frame.estimated_size() / 10


def test_a_worker_killed_mid_fit(client, tmp_path, monkeypatch):
    source = scan_parquet(write(tmp_path / "in", *FRAME.iter_slices(550)), client=client)
    update, killed = Reassignment.update, []

    def after_a_kill(*arguments):
        if not killed:
            held = client.has_what()
            victim = max(held, key=lambda worker: len(held[worker]))
            killed.append(client.run(os.getpid, workers=[victim])[victim])
            os.kill(killed[0], signal.SIGKILL)
        update(*arguments)

    monkeypatch.setattr(Reassignment, "update", after_a_kill)
    spread = polars_cluster.kmeans(source, 4, id="key")
    assert killed
    assert_same_fit(
        spread, FRAME.cluster.kmeans(4, id="key"), written(spread.labels, tmp_path / "out")
    )
    client.wait_for_workers(2)


def test_files_at_fault_are_named(client, tmp_path):
    write(tmp_path, FRAME, FRAME.cast({"count": pl.String}))
    with pytest.raises(
        ClusterValueError, match=r"'count' is Int64 in .*00.parquet.*String in .*01"
    ):
        scan_parquet(tmp_path, client=client)
    source = scan_parquet(
        tmp_path / "0*", client=client, prepare=lambda plan: plan.cast({"count": pl.Int64})
    )
    FRAME.head(9).write_parquet(tmp_path / "01.parquet")
    with pytest.raises(ClusterValueError, match=r"01.parquet' changed from 6,000 to 9"):
        polars_cluster.kmeans(source, 2, id="key")
    for content in ("", "not Parquet at all"):
        (tmp_path / "01.parquet").write_text(content)
        with pytest.raises(ClusterValueError, match=r"01.parquet' cannot be read"):
            scan_parquet(tmp_path, client=client)
    with pytest.raises(ClusterValueError, match=r"no Parquet file at .*absent"):
        scan_parquet([tmp_path / "00.parquet", tmp_path / "absent"], client=client)
    with pytest.raises(ClusterError, match="`client` is None"):
        scan_parquet(tmp_path, client=None)


def test_values_that_change_between_passes(client, tmp_path):
    def shaken(plan):
        return plan.with_columns(pl.col("x000") + np.random.default_rng().random())

    source = scan_parquet(write(tmp_path, FRAME), client=client, prepare=shaken)
    with pytest.raises(ClusterValueError, match="changed between passes: column 'x000'"):
        polars_cluster.kmeans(source, 2, id="key")


def test_numbers_are_read_once_and_let_go(client, tmp_path):
    frame, log = FRAME.select("x000", "x001"), tmp_path / "reads"

    def noted(plan):
        with log.open("a") as file:
            file.write("x")
        return plan

    source = scan_parquet(write(tmp_path / "in", frame), client=client, prepare=noted)
    log.unlink()
    spread = polars_cluster.kmeans(source, 3)
    assert log.read_text() == "x"
    assert spread._job.stream.source._held is None
    assert_same_fit(spread, frame.cluster.kmeans(3), written(spread.labels, tmp_path / "labels"))


def test_a_failed_write_leaves_nothing_and_replaces_nothing(client, tmp_path):
    folder = write(tmp_path / "in", *FRAME.iter_slices(550))
    result = polars_cluster.kmeans(scan_parquet(folder, client=client), 2, id="key")
    with pytest.raises(ClusterValueError, match="not a new folder"):
        result.frame.sink_parquet(folder)
    (folder / "09.parquet").unlink()
    with pytest.raises(ClusterValueError, match=r"09.parquet"):
        result.frame.sink_parquet(tmp_path / "out")
    assert list(tmp_path.iterdir()) == [folder]


def test_other_methods_say_that_they_need_memory(client, tmp_path):
    source = scan_parquet(write(tmp_path, FRAME), client=client)
    for method in (polars_cluster.dbscan, polars_cluster.encode, polars_cluster.hierarchical):
        with pytest.raises(ClusterValueError, match=r"(?s)in memory.*sample"):
            method(source)
