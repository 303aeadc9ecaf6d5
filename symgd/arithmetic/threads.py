"""Threads, for native code, which runs without Python's lock."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any


def cores() -> int:
    """The threads to use: SYMGD_THREADS, or one for each core that this process may run on."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, int(os.environ.get("SYMGD_THREADS") or usable or 1))


def in_parallel(work: Callable[[int], object], count: int, threads: int) -> None:
    """Do `work(k)` for each k below `count`. This thread takes its share."""
    jobs = iter(range(count))

    def take_jobs() -> None:
        for job in jobs:
            work(job)

    others = [pool().submit(take_jobs) for _ in range(min(threads, count) - 1)]
    try:
        take_jobs()
    finally:
        for _ in jobs:  # after Ctrl-C, leave the others nothing to start
            pass
        for other in others:
            other.cancel() or other.result()


def in_parallel_with_blas(work: Callable[[int], object], count: int) -> None:
    """The same on every core, for work that calls BLAS, whose own threads would be in the way.

    Those belong to the process, so only its main thread may stand them down.
    """
    if cores() == 1 or threading.current_thread() is not threading.main_thread():
        return in_parallel(work, count, 1)
    with without_blas_threads():
        return in_parallel(work, count, cores())


def without_blas_threads() -> AbstractContextManager[Any]:
    """For short work, after which they would spin for far longer than they had helped."""
    is_main = threading.current_thread() is threading.main_thread()
    return _blas().limit(limits=1) if is_main else nullcontext()


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def pool() -> ThreadPoolExecutor:
    return _pool(os.getpid())


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(64, thread_name_prefix="symgd")
