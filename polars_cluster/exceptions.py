"""The errors and warnings that the package raises."""

import sys
import warnings


class ClusterError(Exception):
    """Base of every error raised by polars_cluster: a cause, then a remedy."""

    def __init__(self, cause: str, hint: str | None = None) -> None:
        super().__init__(cause if hint is None else f"{cause}\n\nHint: {hint}")


class ClusterValueError(ClusterError, ValueError):
    """An argument or a column holds a value that cannot be used."""


class TooFewRowsError(ClusterValueError):
    """There are no rows to fit on, or fewer distinct ones than clusters."""


class ClusterTypeError(ClusterError, TypeError):
    """An argument or a column has a type that cannot be used."""


class ClusterMemoryError(ClusterError, MemoryError):
    """The job would need more memory than this process may use."""


class ClusterImportError(ClusterError, ImportError):
    """An optional package is needed."""


class ClusterWarning(UserWarning):
    """An automatic choice, of columns or of `k`, deserves a look."""


def warn(message: str) -> None:
    """At the caller's own line, however many of our and polars' frames lie between."""
    frame, level, ours = sys._getframe(), 1, ("polars_cluster", "polars")
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in ours:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ClusterWarning, stacklevel=level)
