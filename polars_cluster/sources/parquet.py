"""Parquet files that Dask's workers read, a few row groups at a time."""

import functools
import itertools
import os
import shutil
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, cast

import polars as pl
import polars.selectors as cs
import pyarrow.parquet as pq

from polars_cluster.exceptions import ClusterValueError
from polars_cluster.messages import counted
from polars_cluster.runtime.threads import unshared
from polars_cluster.sources.source import Fold, Source
from polars_cluster.sources.stream import batch_rows, reading

Step: TypeAlias = Callable[[pl.LazyFrame], pl.LazyFrame]

# A partition is as long as so many batches of a stream, unless a single row group is longer.
_BATCHES = 2
_FAN_IN = 8


class Partition(NamedTuple):
    path: str
    offset: int
    length: int
    file_rows: int


class _File(NamedTuple):
    partitions: list[Partition]
    blank: pl.DataFrame


@dataclass(frozen=True)
class _Held:
    frame: pl.DataFrame

    def select(self, columns: Sequence[str]) -> pl.DataFrame:
        return self.frame[list(columns)]

    def __sizeof__(self) -> int:
        """By this, Dask knows when to spill."""
        return int(self.frame.estimated_size())


class ParquetSource(Source):
    """Rows that stay on a Dask cluster. It comes from `polars_cluster.dask.scan_parquet`."""

    is_local = False
    _may_hold = False
    _held: tuple[set[str], list[Any]] | None = None

    def __init__(
        self,
        client: Any,
        partitions: Sequence[Partition],
        blank: pl.DataFrame,
        steps: Sequence[Step],
    ) -> None:
        self._client, self._partitions, self._blank, self._steps = client, partitions, blank, steps

    @classmethod
    def of(cls, client: Any, paths: Sequence[str], steps: Sequence[Step]) -> "ParquetSource":
        inspect = _share(client, functools.partial(_inspect, steps))
        files = client.gather([client.submit(_call, inspect, path, pure=False) for path in paths])
        # A writer may have guessed the dtypes of a file with no rows.
        held = [(path, file) for path, file in zip(paths, files, strict=True) if file.partitions]
        for path, file in held[1:]:
            _check_alike(held[0][0], held[0][1].blank.schema, path, file.blank.schema)
        blank = (held[0][1] if held else files[0]).blank
        return cls(client, [each for _, file in held for each in file.partitions], blank, steps)

    @property
    def blank(self) -> pl.DataFrame:
        return self._blank

    def pipe(self, step: Step) -> "ParquetSource":
        """Add a step to the plan of every partition. It must treat each row by itself."""
        blank = step(self._blank.lazy()).collect_schema().to_frame()
        return ParquetSource(self._client, self._partitions, blank, [*self._steps, step])

    def sink_parquet(self, folder: str | os.PathLike[str]) -> None:
        """Have the workers write the rows to a new folder, whose files sort in input order.

        The folder appears in one step once all are written, so the workers must share its disk.
        """
        from distributed import wait

        target = Path(folder).absolute()
        if "://" in str(folder) or target.exists():
            raise ClusterValueError(
                f"{str(folder)!r} is not a new folder on a shared disk", "give the path of one."
            )
        (hidden := target.with_name(f".{target.name}.{uuid.uuid4().hex}.partial")).mkdir()
        write = _share(
            self._client, functools.partial(_write, self._steps, self._blank.columns, hidden)
        )
        digits = len(str(len(self._partitions)))
        futures = [
            self._client.submit(_call, write, f"part-{at:0{digits}}.parquet", each, pure=False)
            for at, each in enumerate(self._partitions)
        ]
        try:
            # All must have stopped before their folder can be removed.
            wait(futures)
            self._client.gather(futures)
            for stray in hidden.glob("*.parquet.*"):
                stray.unlink()
            hidden.rename(target)
        finally:
            self._client.cancel(futures)
            shutil.rmtree(hidden, ignore_errors=True)

    def __repr__(self) -> str:
        files = len({each.path for each in self._partitions})
        partitions = counted(len(self._partitions), "partition")
        return f"ParquetSource: {counted(files, 'file')} in {partitions}"

    def for_fit(self) -> Source:
        fresh = cast(ParquetSource, super().for_fit())
        fresh._may_hold = True
        return fresh

    def _frames_of(self, columns: Sequence[str]) -> tuple[Sequence[Any], Callable[[Any], Any]]:
        """What a pass goes through, and how each of those gives its frame.

        Until a fit keeps its blocks, the workers hold numbers, which take about as much room.
        """
        collect = functools.partial(_collect, self._steps, columns)
        numeric = all(self._blank.schema[name].is_numeric() for name in columns)
        if self._may_hold and numeric and not self._held:
            hold = _share(self._client, functools.partial(_chain, collect, _Held))
            tasks = [hold] * len(self._partitions), self._partitions
            self._held = set(columns), self._client.map(_call, *tasks, pure=False)
        if self._held and self._held[0].issuperset(columns):
            return self._held[1], functools.partial(_Held.select, columns=columns)
        return self._partitions, collect

    def _open(
        self, columns: Sequence[str], load: Callable[[pl.DataFrame], Any], keep: bool
    ) -> Fold:
        client, (blocks, collect) = self._client, self._frames_of(columns)
        read = functools.partial(_chain, collect, load)
        if keep:
            # Each frame is let go as soon as its block is made.
            self._may_hold, self._held = False, None
            shared = _share(client, read)
            blocks = client.map(_call, [shared] * len(blocks), blocks, pure=False)

        def fold(visit: Any, merge: Any, finish: Any) -> Any:
            if not blocks:
                return finish(None)
            task = _share(client, visit if keep else functools.partial(_chain, read, visit))
            parts = client.map(_call, [task] * len(blocks), blocks, pure=False)
            merging = _share(client, functools.partial(_merge_all, merge))
            while len(parts) > 1:
                parts = [
                    client.submit(_call, merging, *parts[at : at + _FAN_IN], pure=False)
                    for at in range(0, len(parts), _FAN_IN)
                ]
            return client.submit(_call, _share(client, finish), parts[0], pure=False).result()

        return fold


def _share(client: Any, function: Callable[..., Any]) -> Any:
    """A task, so that it travels once and outlives a worker; and bytes, which Dask leaves alone."""
    import cloudpickle

    return client.submit(cloudpickle.loads, cloudpickle.dumps(function), pure=False)


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    # Dask has a task for each core already.
    with unshared():
        return function(*arguments)


def _chain(first: Callable[[Any], Any], second: Callable[[Any], Any], argument: Any) -> Any:
    return second(first(argument))


def _merge_all(merge: Callable[[Any, Any], Any], *parts: Any) -> Any:
    return functools.reduce(merge, parts)


def _inspect(steps: Sequence[Step], path: str) -> _File:
    with reading(path.__repr__):
        metadata, plan = pq.read_metadata(path), pl.scan_parquet(path, glob=False)
        longest = _BATCHES * batch_rows(plan.collect_schema().to_frame())
        blank = functools.reduce(pl.LazyFrame.pipe, steps, plan).collect_schema().to_frame()
    ends = [0, 0]
    for group in range(metadata.num_row_groups):
        rows = metadata.row_group(group).num_rows
        if ends[-1] - ends[-2] + rows > longest:
            ends.append(ends[-1])
        ends[-1] += rows
    spans = [(start, stop - start) for start, stop in itertools.pairwise(ends) if stop > start]
    return _File([Partition(path, *span, metadata.num_rows) for span in spans], blank)


def _check_alike(first: str, ours: pl.Schema, path: str, theirs: pl.Schema) -> None:
    for name in (*ours, *theirs):
        if ours.get(name) != theirs.get(name):
            raise ClusterValueError(
                f"the files' schemas differ: column {name!r} is {ours.get(name, 'absent')} "
                f"in {first!r}, but {theirs.get(name, 'absent')} in {path!r}",
                "select and cast the columns in `prepare`.",
            )


def _collect(steps: Sequence[Step], columns: Sequence[str], partition: Partition) -> pl.DataFrame:
    path, offset, length, file_rows = partition
    with reading(path.__repr__):
        if (rows := pq.read_metadata(path).num_rows) != file_rows:
            raise ClusterValueError(
                f"the rows of {path!r} changed from {file_rows:,} to {rows:,}",
                "scan the files again.",
            )
        plan = pl.scan_parquet(path, glob=False).slice(offset, length)
        return (
            functools.reduce(pl.LazyFrame.pipe, steps, plan).select(cs.by_name(columns)).collect()
        )


def _write(
    steps: Sequence[Step], columns: Sequence[str], folder: Path, name: str, partition: Partition
) -> None:
    # A worker that was given up for dead may still be writing its own copy.
    own = folder / f"{name}.{uuid.uuid4().hex}"
    _collect(steps, columns, partition).write_parquet(own)
    own.replace(folder / name)
