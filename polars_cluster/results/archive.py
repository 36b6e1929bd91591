"""The container of a model file: a ZIP archive of one JSON document and three Arrow tables."""

import json
import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_cluster.exceptions import ClusterError, ClusterValueError
from polars_cluster.results.files import as_path, replacing

FORMAT, VERSION = "polars_cluster model", 1
_DOCUMENT = "model.json"
_POOLS = {"floats": np.float64, "integers": np.int64}


class Writer:
    """Gathers the arrays that a document refers to."""

    def __init__(self) -> None:
        self._pools = {pool: [np.empty(0, dtype)] for pool, dtype in _POOLS.items()}
        self._lengths = dict.fromkeys(_POOLS, 0)

    def __call__(self, array: NDArray[Any] | None) -> dict[str, Any] | None:
        """A reference to the array."""
        if array is None:
            return None
        pool = "floats" if array.dtype.kind == "f" else "integers"
        self._pools[pool].append(array.reshape(-1))
        self._lengths[pool] += array.size
        return {pool: self._lengths[pool] - array.size, "shape": array.shape}

    def save(self, path: object, document: dict[str, Any], groups: pl.DataFrame) -> None:
        pools = {n: pl.DataFrame({"value": np.concatenate(p)}) for n, p in self._pools.items()}
        text = json.dumps({"format": FORMAT, "version": VERSION} | document, allow_nan=False)
        with replacing(as_path(path)) as file, zipfile.ZipFile(file, "w") as archive:
            # A bare ZipInfo has a fixed date, so equal models give equal files.
            archive.writestr(zipfile.ZipInfo(_DOCUMENT), text)
            for name, frame in (pools | {"groups": groups}).items():
                content = frame.write_ipc(None, compat_level=pl.CompatLevel.oldest()).getvalue()
                archive.writestr(zipfile.ZipInfo(f"{name}.arrow"), content)


class Reader:
    """Kernels check no bounds, so each array is held to the shape and range that they rely on."""

    def __init__(self, archive: zipfile.ZipFile, document: dict[str, Any]) -> None:
        tables = {n: pl.read_ipc(archive.read(f"{n}.arrow")) for n in (*_POOLS, "groups")}
        self.document, self.groups = document, tables["groups"]
        self._pools = {pool: tables[pool]["value"].to_numpy() for pool in _POOLS}

    def floats(self, reference: Any, *shape: int | None, finite: bool = True) -> NDArray[Any]:
        array = self._array("floats", reference, shape)
        require(not finite or np.isfinite(array).all(), "a number is not finite")
        return array

    def integers(self, reference: Any, below: float, *shape: int | None) -> NDArray[Any]:
        array = self._array("integers", reference, shape)
        require(((array >= 0) & (array < below)).all(), "an index is out of range")
        return array

    def _array(self, pool: str, reference: Any, shape: tuple[int | None, ...]) -> NDArray[Any]:
        start, found = reference[pool], reference["shape"]
        fits = all(ours in (None, theirs) for ours, theirs in zip(shape, found, strict=True))
        require(fits and min(start, *found) >= 0, "an array has the wrong shape")
        values = self._pools[pool][start : start + math.prod(found)]
        return values.reshape(found).astype(_POOLS[pool], casting="equiv")


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


@contextmanager
def opened(path: object) -> Iterator[Reader]:
    """Whatever goes wrong while its content is in use is put down to the file."""
    name = repr(str(path := as_path(path)))
    foreign = ClusterValueError(
        f"{name} is not a polars_cluster model file", "write one with `result.model.save(path)`."
    )
    with path.open("rb") as file:
        if not b"PK\x03\x04".startswith(file.read(4)):
            raise foreign
        try:
            archive = zipfile.ZipFile(file)
            document = json.loads(archive.read(_DOCUMENT)) if _DOCUMENT in archive.NameToInfo else 0
            if not isinstance(document, dict) or document.get("format") != FORMAT:
                raise foreign
            if document["version"] > VERSION:
                raise ClusterValueError(
                    f"{name} has format version {document['version']}, "
                    f"but this polars_cluster reads up to version {VERSION}",
                    "upgrade polars_cluster.",
                )
            require(document["version"] == VERSION, "its version is unknown")
            yield Reader(archive, document)
        except (Exception, pl.exceptions.PanicException) as error:
            if isinstance(error, ClusterError | MemoryError):
                raise
            raise ClusterValueError(
                f"the model file {name} is truncated or damaged ({type(error).__name__}: {error})",
                "copy it again from where it was saved, or save the model again.",
            ) from error
