"""One thread pool for kernels that release the GIL.

The caller works too, and takes over whatever the pool has not started. So nested use, and
use from many threads at once, cannot deadlock. Results never depend on who ran what.
"""

import functools
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Costs are rough nanoseconds on one core. Waking a thread takes tens of microseconds.
_WORTH_SHARING = 200_000
# Ctrl-C waits for the running piece, so pieces stay short.
_LONGEST_PIECE = 20_000_000

_ask_thread_count: Callable[[], int] = functools.partial(int, 1)
_local = threading.local()


def follow(setting: Callable[[], int]) -> None:
    """Take the number of threads from this function."""
    global _ask_thread_count
    _ask_thread_count = setting


@contextmanager
def unshared() -> Iterator[None]:
    """Keep this thread's work to itself, where every core is known to have work of its own."""
    before, _local.unshared = getattr(_local, "unshared", False), True
    try:
        yield
    finally:
        _local.unshared = before


def thread_count() -> int:
    return _ask_thread_count()


@functools.cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    # Keyed on the process, since a pool inherited through fork has no threads.
    return ThreadPoolExecutor(threads - 1, thread_name_prefix="polars_cluster")


def _share(task: Callable[[int, int], object], count: int, workers: int) -> None:
    """Call `task(index, worker)` for each index; a failure stops the rest."""
    pending = list(range(count - 1, -1, -1))
    failures: dict[int, Exception] = {}

    def work(worker: int) -> None:
        while True:
            try:
                index = pending.pop()
            except IndexError:
                return
            try:
                task(index, worker)
            except Exception as failure:
                failures[index] = failure
                pending.clear()

    helpers = [
        _pool(os.getpid(), thread_count()).submit(work, worker) for worker in range(1, workers)
    ]
    try:
        work(0)
    finally:
        pending.clear()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    if failures:
        # The earliest, so that the error does not depend on timing.
        raise failures[min(failures)]


def _workers(count: int, cost: float) -> int:
    if getattr(_local, "unshared", False):
        return 1
    return max(1, min(thread_count(), count, int(2 * cost / _WORTH_SHARING)))


def run_ranges(task: Callable[[int, int, int], object], count: int, cost: float) -> None:
    """Cover `range(count)` with calls of `task(start, stop, worker)`.

    `cost` is that of the whole range. No two calls with one `worker`, a number below
    `thread_count()`, run at once, so it can pick scratch space.
    """
    if cost < _WORTH_SHARING:
        task(0, count, 0)
        return
    workers = _workers(count, cost)
    # Spare pieces even out uneven work, once they are long enough to pay for the calls.
    each = max(min(4, int(cost / (5 * _WORTH_SHARING * workers))), 1)
    pieces = min(count, workers * max(each, int(cost / (_LONGEST_PIECE * workers))))

    def run_piece(piece: int, worker: int) -> None:
        task(count * piece // pieces, count * (piece + 1) // pieces, worker)

    _share(run_piece, pieces, workers)


def map_items(task: Callable[[Item], Result], items: Sequence[Item], cost: float) -> list[Result]:
    """`task` of each item, in order; `cost` is that of one item."""
    results: dict[int, Result] = {}

    def run_item(index: int, worker: int) -> None:
        results[index] = task(items[index])

    # Short items hold the GIL for most of their time, and threads would only contend.
    workers = _workers(len(items), cost * len(items)) if 2 * cost >= _WORTH_SHARING else 1
    _share(run_item, len(items), workers)
    return [results[index] for index in range(len(items))]


def map_groups(task: Callable[[int], Result], costs: Mapping[int, float]) -> list[Result]:
    """A whole fit for each group. Long ones go one by one, and share out their own work.

    That keeps the memory to that of one fit, and Ctrl-C from waiting for a helper's.
    """
    short = [group for group, cost in costs.items() if cost < _LONGEST_PIECE]
    typical = sum(costs[group] for group in short) / max(len(short), 1)
    done = dict(zip(short, map_items(task, short, typical), strict=True))
    return [done[group] if group in done else task(group) for group in costs]
