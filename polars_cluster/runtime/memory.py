"""Refusing a job that cannot fit, before it allocates."""

import contextlib
import math
import os
import sys
from pathlib import Path

from polars_cluster.exceptions import ClusterMemoryError

_ALWAYS_FITS = 2**26
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_limit() -> float:
    """The least of the machine's memory, the container's limit and the process's own."""
    limits = [math.inf]
    if sys.platform != "win32":
        import resource

        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        if (address_space := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            limits.append(address_space)
        for path in _CONTAINER_LIMITS:
            with contextlib.suppress(OSError, ValueError):
                limits.append(int(Path(path).read_text()))
    return min(limits)


def require_memory(size: float, job: str, way_out: str) -> None:
    """Raise unless `size` bytes can fit."""
    if size > _ALWAYS_FITS and size > (limit := memory_limit()):
        raise ClusterMemoryError(
            f"{job} needs about {size / 1e9:,.1f} GB, "
            f"but this process may use {limit / 1e9:,.1f} GB",
            way_out,
        )
