"""Progress bars that cost nothing until a fit turns out to be slow."""

import sys
import threading
import time
from typing import Any, Self

from polars_cluster.exceptions import ClusterTypeError
from polars_cluster.messages import describe

PATIENCE_SECONDS = 2.0


def _someone_is_watching() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class Progress:
    """Counts the steps of each stage of a fit. `show=None` leaves it to the situation."""

    def __init__(self, show: bool | None = False) -> None:
        if show is None:
            wait = PATIENCE_SECONDS if _someone_is_watching() else float("inf")
        else:
            wait = 0.0 if show else float("inf")
        self._show_from = time.monotonic() + wait
        self._lock = threading.Lock()
        self._bar: Any = None
        self._title = ""
        self._total: int | None = None
        self._done = 0

    @classmethod
    def checked(cls, show: object) -> Self:
        """From a caller's argument."""
        if not isinstance(show, bool | None):
            raise ClusterTypeError(f"`progress` is {describe(show)}, not True, False or None")
        return cls(show)

    def stage(self, title: str, total: int | None = None) -> None:
        self._close()
        self._title, self._total, self._done = title, total, 0

    def advance(self, steps: int = 1) -> None:
        with self._lock:
            self._done += steps
            if self._bar is not None:
                self._bar.update(steps)
            elif time.monotonic() >= self._show_from:
                from tqdm import tqdm

                self._bar = tqdm(
                    desc=self._title, total=self._total, initial=self._done, leave=False
                )

    def _close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._close()
