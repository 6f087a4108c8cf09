"""Evaluate each generation across threads, processes or a Dask cluster."""

import copy
import os
import secrets
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, ProcessPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, Protocol, TypeAlias

import cloudpickle
import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.errors import InputError, LinkError
from pidnn_kernel.files.schema import whole
from pidnn_tuner.optimizers.driver import Evaluate

MAX_PROCESSES = 1024


class DaskClient(Protocol):
    def get_executor(self, **options: Any) -> Any: ...
    def nthreads(self) -> Any: ...


Map: TypeAlias = Callable[[Evaluate, list[Floats]], Iterable[Floats]]
Pool: TypeAlias = Executor | DaskClient | Map


def spread(evaluate: Evaluate, pool: Pool | None, pieces: int | None = None, *, copies: bool = False) -> Evaluate:
    """`evaluate`, with the rows of each batch shared among the workers of `pool`.

    Rows come back in order. So if each row's result depends on that row alone, neither the split
    nor the pool changes the result.

    Parameters
    ----------
    evaluate
        Maps rows to one cost, or one row of results, each. Threads of this process share it. Elsewhere
        each worker unpickles its own copy and keeps it, with whatever that copy compiles on first use.
    pool
        An executor, a Dask client or a function like `map`. None evaluates in this thread.
    pieces
        Tasks for each batch. By default one for each worker or, if their number is unknown, each row.
    copies
        Give threads their own copies too.

    Examples
    --------
    >>> with open_pool(2) as pool:
    ...     spread(lambda rows: rows.sum(axis=1), pool)(np.eye(3))
    array([1., 1., 1.])
    """
    if pool is None:
        return evaluate
    executor = as_executor(pool)
    run = executor.map if isinstance(executor, Executor) else executor
    if not callable(run):
        raise InputError(f"workers: {pool!r} is not allowed. Give a number, an executor, a Dask client or a map.")
    parcel = _Parcel(evaluate, secrets.token_hex(16))
    if copies:
        parcel = copy.copy(parcel)
    workers = sum(pool.nthreads().values()) if hasattr(pool, "nthreads") else getattr(pool, "_max_workers", 0)

    def evaluate_pieces(candidates: Floats) -> Floats:
        count = max(1, min(pieces or workers or len(candidates), len(candidates)))
        with _minding_workers():
            return np.concatenate(list(run(parcel, np.array_split(candidates, count))))

    return evaluate_pieces


def as_executor(pool: Pool | None) -> Executor | Map | None:
    return pool.get_executor(pure=False) if pool is not None and hasattr(pool, "get_executor") else pool


@contextmanager
def submit_each(function: Callable[[Any], Any], executor: Executor, items: Iterable[Any]) -> Iterator[Iterator[Any]]:
    """Start a copy of `function` on each item, and give the results in order. Leaving the block drops the rest."""
    parcel = copy.copy(_Parcel(function, secrets.token_hex(16)))
    with _minding_workers():
        futures = [executor.submit(parcel, item) for item in items]
        try:
            yield (future.result() for future in futures)
        finally:
            for future in futures:
                future.cancel()


@contextmanager
def _minding_workers() -> Iterator[None]:
    try:
        yield
    except (BrokenExecutor, CancelledError) as error:
        raise LinkError(f"lost the workers: {error} Check their logs and memory, then run again.") from error


@contextmanager
def open_pool(workers: int | Pool | None) -> Iterator[Pool | None]:
    """Start that many processes (-1: one for each core; 1: none) for the block. A pool passes through."""
    if not isinstance(workers, int | np.integer):
        yield workers
        return
    count = (os.cpu_count() or 1) if workers == -1 else whole(workers, "workers", 1)
    if count > MAX_PROCESSES:
        raise InputError(f"workers: {count} is above the limit of {MAX_PROCESSES} processes. Use a Dask cluster.")
    if count == 1:
        yield None
        return
    # On Ctrl-C the workers end at once and in silence; the parent reports it.
    with ProcessPoolExecutor(count, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_DFL)) as pool:
        yield pool


@contextmanager
def cluster(address: str | None, timeout: float = 30.0) -> Iterator[Pool | None]:
    """Connect to the Dask scheduler at `address` for the block. None gives None: no pool.

    The scheduler gives a lost worker's tasks to another, so a search outlives it.
    """
    if address is None:
        yield None
        return
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError("a scheduler needs the package dask. Run: pip install 'pidnn[dask]'") from None
    try:
        client = Client(address, timeout=timeout, set_as_default=False)
    except ValueError as error:
        raise InputError(f"scheduler '{address}': {error}. Give an address like tcp://HOST:8786.") from None
    except OSError:
        raise LinkError(f"{address}: no Dask scheduler answers. Start one with: dask scheduler") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=timeout)
        except TimeoutError:
            raise LinkError(f"{address}: it has no workers. Start some with: dask worker {address}") from None
        try:
            yield client
        except KilledWorker as error:
            raise LinkError(f"{address}: one task killed every worker that tried it. Check their logs.") from error


class _Parcel:
    """A function that is pickled at most once, and unpickled once by each worker that calls it.

    A copy of the parcel holds only the pickle.
    """

    def __init__(self, evaluate: Evaluate | None, key: str, pickled: bytes = b"") -> None:
        self.evaluate, self.key, self.pickled = evaluate, key, pickled

    def __call__(self, candidates: Floats) -> Floats:
        if self.evaluate is not None:
            return self.evaluate(candidates)
        # Dask hands over read-only arrays.
        return _unpickle(self.key, threading.get_ident(), self.pickled)(copy.copy(candidates))

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            self.pickled = self.pickled or cloudpickle.dumps(self.evaluate)
        except Exception as error:
            raise InputError(f"workers: cannot send the function to them: {error}. Run without them.") from error
        return _Parcel, (None, self.key, self.pickled)


@lru_cache(maxsize=64)
def _unpickle(key: str, thread: int, pickled: bytes) -> Evaluate:
    evaluate: Evaluate = cloudpickle.loads(pickled)
    return evaluate
