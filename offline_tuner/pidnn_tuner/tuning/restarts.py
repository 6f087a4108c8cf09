"""Tune from several seeds, here or on workers, and keep the best controller."""

from collections.abc import Callable, Generator
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from pidnn_tuner.engine.threads import one_blas_thread
from pidnn_tuner.optimizers.executors import as_executor, submit_each
from pidnn_tuner.tuning.result import Settings, TuneProgress, TuneResult, silent

MAX_RESTARTS = 10_000


def best_of(tune_once: Callable[[Settings], TuneResult], settings: Settings, restarts: int) -> TuneResult:
    """The passed result of least cost or, if none passes, the nearest miss. Its evaluations are those of all."""
    if restarts == 1:
        return tune_once(settings)
    results: list[TuneResult] = []
    interrupted = False
    try:
        with closing(_each_seed(tune_once, settings, restarts)) as finished:
            for result in finished:
                results.append(result)
                if interrupted := result.interrupted:
                    break
    except KeyboardInterrupt:
        if not results:
            raise
        interrupted = True
    best = min(results, key=lambda result: (len(result.verdict.failures), result.cost))
    evaluations = sum(result.evaluations for result in results)
    return replace(best, evaluations=evaluations, interrupted=interrupted)


def _each_seed(
    tune_once: Callable[[Settings], TuneResult], settings: Settings, count: int
) -> Generator[TuneResult, None, None]:
    def report(k: int, progress: TuneProgress) -> None:
        settings.on_progress(progress._replace(done=(k + progress.done) / count))

    seeds = [replace(settings, seed=settings.seed + k, on_progress=partial(report, k)) for k in range(count)]
    executor = as_executor(settings.pool)
    if settings.journal is not None or not isinstance(executor, Executor):
        yield from map(tune_once, seeds)
        return
    # A whole tune is a far better task than one batch. The first stays here, so that Ctrl-C has a result to keep.
    task = partial(_tune_there, tune_once, replace(settings, pool=None, on_progress=silent))
    with submit_each(task, executor, range(1, count)) as others:
        yield (first := tune_once(replace(seeds[0], pool=None)))
        for k, fields in enumerate(others, 1):
            result = replace(first, **fields)
            report(k, TuneProgress("restarts", 1.0, result.evaluations, result.cost))
            yield result


def _tune_there(tune_once: Callable[[Settings], TuneResult], settings: Settings, k: int) -> dict[str, Any]:
    """All but the plant, which an executor's own pickling may not manage."""
    with one_blas_thread():
        result = tune_once(replace(settings, seed=settings.seed + k))
    return {name: value for name, value in vars(result).items() if name != "plant"}
