"""The errors and warnings that the package raises."""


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


class ClusterWarning(UserWarning):
    """Columns were left out of the automatic choice."""
