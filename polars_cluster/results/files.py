"""Writing a file whole, or not at all."""

import io
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from polars_cluster.exceptions import ClusterTypeError
from polars_cluster.messages import describe


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise ClusterTypeError(f"`path` is {describe(path)}, but it must be the path of a file")
    return Path(path).expanduser()


@contextmanager
def replacing(path: Path) -> Iterator[io.BufferedWriter]:
    """A new file that takes the path's place only once all of it is on disk."""
    target = path.resolve()
    draft = target.parent / f".{secrets.token_hex(8)}.partial"
    try:
        with draft.open("xb") as file:
            if target.is_file():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        if draft.exists():
            draft.unlink()
