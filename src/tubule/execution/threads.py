"""Threads over classes, components or cases. Pools last one call, so forking is always safe."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from typing import ParamSpec, TypeVar

from tubule.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")


def thread_count(threads: int | None) -> int:
    """Resolve a `threads` option: by default every usable core, but one in a data-loader worker."""
    if threads is not None:
        if threads < 1:
            raise InputError(f"threads is {threads}, but must be at least 1.")
        return threads
    if multiprocessing.current_process().daemon:
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_threads(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None
) -> Iterator[Result]:
    """Yield `function(item)` for each item, in order."""
    count = thread_count(threads)
    if count == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(count) as pool:
        yield from pool.map(function, items)


@contextmanager
def blas_in_one_thread() -> Iterator[None]:
    """Keep NumPy's matrix products to one thread, since its threads spin when a core is busy.

    The setting belongs to the process, so only the main thread changes it. It holds for that thread's pools too.
    """
    from threadpoolctl import threadpool_limits

    is_main = threading.current_thread() is threading.main_thread()
    with threadpool_limits(1, "blas") if is_main else nullcontext():
        yield


def one_blas_thread(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run a public function within `blas_in_one_thread`. A job needs none: `Workers` does it for its pool."""
    return blas_in_one_thread()(function)
