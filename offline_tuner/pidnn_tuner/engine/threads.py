"""Share a batch's jobs among threads. Each job writes its own results, so the count never changes them."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from pidnn_kernel.errors import InputError
from pidnn_tuner.engine.interface import doubles

_WORTH_A_THREAD = 2e6  # vector operations, about half a millisecond


def thread_count() -> int:
    """`PIDNN_THREADS`, or the cores that this process may use."""
    chosen = os.environ.get("PIDNN_THREADS")
    if not chosen:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not chosen.isdecimal() or not 1 <= int(chosen) <= 1024:
        raise InputError(f"PIDNN_THREADS: '{chosen}' is not a number of threads from 1 to 1024")
    return int(chosen)


def one_blas_thread() -> AbstractContextManager[object]:
    """The matrices are small, so BLAS's threads only get in the way, and they would change the rounding."""
    limit: AbstractContextManager[object] = _blas().limit(limits=1)
    return limit


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  # It has a BLAS of its own, and only loaded ones are found.

    return ThreadpoolController()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Keyed by process, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(1024, thread_name_prefix="pidnn")


def pool() -> ThreadPoolExecutor:
    return _pool(os.getpid())


def run_jobs(library: Any, function: Callable[..., None], task: Any, work: float) -> None:
    """Call `function(task, first job, stride, workspace)` so that every job runs once. `work` is in operations."""
    lanes = library.lane_count()
    worth, size = work / lanes / _WORTH_A_THREAD, library.workspace_lanes(task.width) * lanes + 8
    count = 1 if worth < 1 else min(thread_count(), int(2 * worth))

    def share(first: int) -> None:
        function(task, first, count, doubles(np.empty(size)))

    if count == 1:
        share(0)
        return
    others = [pool().submit(share, first) for first in range(1, count)]
    try:
        share(0)
    finally:
        wait(others)  # even after Ctrl-C: they write into the caller's arrays
    for other in others:
        other.result()
