"""Threads over all cores. The kernels release the GIL, so no data is copied between workers."""

import threading
from collections.abc import Callable, Collection, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from joblib import cpu_count
from threadpoolctl import threadpool_limits

from zipline_statarb.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORKER_NAME = "statarb-worker"


def thread_map(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> Generator[Result, None, None]:
    """Yield `function(item)` in order. A call from inside a worker runs in that worker.

    BLAS is held to one thread, which avoids oversubscription and makes results independent of
    the number of cores. `LOKY_MAX_CPU_COUNT` lowers that number.
    """
    if threading.current_thread().name.startswith(_WORKER_NAME):
        yield from map(function, items)
        return
    with threadpool_limits(1):
        pool = ThreadPoolExecutor(threads or cpu_count(), _WORKER_NAME)
        try:
            yield from pool.map(function, items)
        finally:
            pool.shutdown(cancel_futures=True)


def each(
    function: Callable[[Item], Result],
    items: Collection[Item],
    description: str,
    threads: int | None = None,
) -> list[Result]:
    """`thread_map` to its end, with progress."""
    return list(track(thread_map(function, items, threads), description, len(items)))


def for_each_day(function: Callable[[int], None], days: int, run_length: int = 16) -> None:
    """Call `function(day)` for every day, in runs shared among the cores."""

    def run(first: int) -> None:
        for day in range(first, min(first + run_length, days)):
            function(day)

    list(thread_map(run, range(0, days, run_length)))
