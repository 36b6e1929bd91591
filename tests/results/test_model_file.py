import json
import os
import pickle
import random
import signal
import sys
import zipfile

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from polars_cluster import ClusterError, ClusterTypeError, ClusterValueError, load
from polars_cluster.results.archive import VERSION
from tests.models import samples
from tests.tables import mixed, run_python

SAMPLES = sorted(samples.FOLDER.glob("format*/*.model"))
NEW_ROWS = samples.rows(30, seed=1)


@pytest.fixture
def saved(tmp_path):
    mixed(100).cluster.kmeans(3).model.save(path := tmp_path / "segments.model")
    return path


def rewrite(source, target, change):
    with zipfile.ZipFile(source) as old:
        members = {name: old.read(name) for name in old.namelist()}
    change(document := json.loads(members["model.json"]))
    with zipfile.ZipFile(target, "w") as new:
        for name, content in (members | {"model.json": json.dumps(document)}).items():
            new.writestr(name, content)


def test_the_current_format_has_a_sample_of_each_kind():
    assert {path.stem for path in SAMPLES if path.parent.name == f"format{VERSION}"} == set(
        samples.KINDS
    )


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_every_sample_loads_and_scores_as_it_did(path):
    found = samples.outputs(load(path), pl.read_parquet(path.with_name("rows.parquet")))
    expected = pl.read_parquet(path.with_suffix(".parquet"))
    assert_frame_equal(found.select(expected.columns), expected, rel_tol=1e-11, abs_tol=1e-11)


@pytest.mark.parametrize("kind", samples.KINDS)
def test_a_file_holds_the_whole_model(kind, tmp_path):
    model = samples.KINDS[kind](samples.rows(70, seed=0)).model
    model.save(str(tmp_path / "one"))
    loaded = load(tmp_path / "one")
    assert_frame_equal(
        samples.outputs(loaded, NEW_ROWS), samples.outputs(model, NEW_ROWS), check_exact=True
    )
    assert repr(loaded) == repr(model)
    pickle.loads(pickle.dumps(loaded)).save(tmp_path / "two")
    assert (tmp_path / "one").read_bytes() == (tmp_path / "two").read_bytes()


def test_another_process_with_other_categorical_codes_scores_alike(tmp_path):
    other = pl.Series(["held by this process alone"], dtype=pl.Categorical)
    frame = mixed(300).with_columns(g=pl.format("g{}", pl.int_range(300) % 3))
    result = frame.cast({"word": pl.Categorical, "g": pl.Categorical}).cluster.kmeans(
        3, group_by="g"
    )
    result.model.save(tmp_path / "m")
    frame.write_parquet(tmp_path / "rows")
    script = """
import polars as pl, polars_cluster
others = pl.Series(["z", "g2", "level 4", "y", "level 2"], dtype=pl.Categorical)
rows = pl.read_parquet("rows").cast({"word": pl.Categorical, "g": pl.Categorical})
polars_cluster.load("m").predict(rows).select("^cluster.*$").write_parquet("scored")
"""
    assert not run_python("-c", script, cwd=tmp_path).stderr
    assert_frame_equal(
        pl.read_parquet(tmp_path / "scored"), result.labels.drop("g"), check_exact=True
    )
    assert other.item().encode() not in (tmp_path / "m").read_bytes()


def test_a_truncated_or_corrupted_file_is_refused(saved):
    whole, expected = saved.read_bytes(), load(saved).predict(mixed(20))
    for length in [0, 1, 3, *range(4, len(whole), 211), len(whole) - 1]:
        saved.write_bytes(whole[:length])
        with pytest.raises(ClusterValueError, match=r"segments\.model.* is truncated or damaged"):
            load(saved)
    refused = 0
    for place in range(0, len(whole), 37):
        saved.write_bytes(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
        try:
            assert load(saved).predict(mixed(20)).equals(expected)
        except ClusterValueError:
            refused += 1
    assert refused > len(whole) / 40


def test_a_foreign_file_is_refused_and_runs_no_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "pickle").write_bytes(pickle.dumps(Payload()))
    mixed(3).write_parquet(tmp_path / "parquet")
    for name, member in [("zip", "data.pkl"), ("keras", "model.json")]:
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr(member, "[]")
    for name in ("pickle", "parquet", "zip", "keras"):
        with pytest.raises(ClusterValueError, match="not a polars_cluster model"):
            load(tmp_path / name)
    assert not (tmp_path / "ran").exists()
    with pytest.raises(FileNotFoundError, match="absent"):
        load(tmp_path / "absent")
    with pytest.raises(ClusterTypeError, match="`path` is 3"):
        load(3)


def test_a_newer_file_asks_for_an_upgrade(saved):
    rewrite(saved, saved, lambda document: document.update(version=VERSION + 1, features=None))
    with pytest.raises(ClusterValueError, match=rf"(?s)format version {VERSION + 1}.*upgrade"):
        load(saved)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", samples.KINDS)
def test_an_edited_document_is_refused_or_still_scores(kind, tmp_path):
    rng, refused = random.Random(0), 0

    def edit(node):
        key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if isinstance(node[key], dict | list) and node[key] and rng.random() < 0.9:
            edit(node[key])
        else:
            node[key] = rng.choice([None, 0, 1, 2, 7, -1, 10**6, "cosine", "tags", [], True])

    for _ in range(150):
        rewrite(samples.FOLDER / f"format{VERSION}" / f"{kind}.model", tmp_path / "m", edit)
        try:
            assert load(tmp_path / "m").predict(NEW_ROWS).height == 30
        except ClusterError:
            refused += 1
    assert refused > 75


def test_a_failed_save_leaves_the_old_file_and_no_other(saved, monkeypatch):
    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    before, model = saved.read_bytes(), mixed(50).cluster.kmeans(2).model
    with pytest.raises(FileNotFoundError, match=r"absent.m'"):
        model.save(saved.parent / "absent" / "m")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match=r"No space.*segments\.model"):
        model.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGKILL")
def test_a_killed_save_leaves_the_old_file(saved):
    script = """
import os, sys, zipfile, polars_cluster
model, write = polars_cluster.load(sys.argv[1]), zipfile.ZipFile.writestr
def killed(archive, *member):
    write(archive, *member), archive.fp.flush(), os.kill(os.getpid(), 9)
zipfile.ZipFile.writestr = killed
model.save(sys.argv[1])
"""
    before = saved.read_bytes()
    assert run_python("-c", script, saved).returncode == -signal.SIGKILL
    assert saved.read_bytes() == before


@pytest.mark.skipif(sys.platform == "win32", reason="needs links and modes")
def test_saving_over_a_file_keeps_its_mode_and_links(saved):
    saved.chmod(0o640)
    (link := saved.with_name("current")).symlink_to(saved)
    mixed(50).cluster.kmeans(2).model.save(link)
    assert (link.is_symlink(), load(saved).k, saved.stat().st_mode & 0o777) == (True, 2, 0o640)
