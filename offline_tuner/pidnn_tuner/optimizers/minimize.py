"""The optimizers as one function with SciPy's conventions."""

import inspect
import math
import numbers
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import Bounds, OptimizeResult

from pidnn_kernel.arrays import Floats
from pidnn_kernel.errors import InputError
from pidnn_kernel.files.disk import PathLike
from pidnn_tuner.optimizers.arguments import Seed, floats
from pidnn_tuner.optimizers.driver import Checkpoint, Progress, Stop, as_costs, search
from pidnn_tuner.optimizers.executors import Pool, open_pool, spread

_MESSAGES: dict[Stop, str] = {
    "generations": "Ran all generations.",
    "evaluations": "Used all evaluations.",
    "target": "Reached the target.",
    "patience": "The best value stopped improving.",
    "callback": "The callback asked to stop.",
}


def minimize(
    fun: Callable[..., Any],
    bounds: ArrayLike | Bounds,
    args: Any = (),
    *,
    method: str = "pso-de",
    seed: Seed = 0,
    population: int = 30,
    generations: int = 500,
    x0: ArrayLike | None = None,
    callback: Callable[..., bool | None] | None = None,
    vectorized: bool = False,
    workers: int | Pool | None = 1,
    max_evaluations: int | None = None,
    target: float | None = None,
    patience: int | None = None,
    options: Mapping[str, float] | None = None,
    checkpoint: PathLike | Checkpoint | None = None,
) -> OptimizeResult:
    """Find the global minimum of a function within bounds, without derivatives.

    Parameters
    ----------
    fun
        ``fun(x, *args)`` returns a number. NaN ranks last. Its exceptions pass through, as does Ctrl-C.
    bounds
        A finite ``(min, max)`` for each variable, or a `scipy.optimize.Bounds`. Equal bounds fix a variable.
    args
        Further arguments of `fun`.
    method
        "pso", "de", "pso-de", "qpso", "iqpso", "evomlpnn" or "cma-es".
    seed
        The same seed gives the same result. Also takes a NumPy generator, or None for a new seed.
    population, generations
        The search costs ``population * (generations + 1)`` evaluations, unless it stops early.
    x0
        A point, or rows of points, to include in the starting population.
    callback
        Called after each generation as ``callback(intermediate_result)`` if its parameter has that
        name, and otherwise as ``callback(x)``. It stops the search by returning True or raising
        StopIteration.
    vectorized
        `fun` takes an array of shape (variables, points) and returns a value for each point.
    workers
        A number of processes (-1 for all cores), a `concurrent.futures` executor, a Dask client or a
        function like `map`. With `vectorized`, each worker gets a share of the points.
    max_evaluations
        Never evaluate more points than this.
    target
        Stop at a value this low.
    patience
        Stop after this many generations without a better value.
    options
        The method's own constants, such as ``{"mutation": 0.7}``.
    checkpoint
        A file that keeps the progress. If it exists, the search resumes from it, to the same result.

    Returns
    -------
    scipy.optimize.OptimizeResult
        With `x`, `fun`, `nfev` (points evaluated by the search), `nit`, `success`, `message`, and
        `history`: a row of `nfev` and the best value after each generation. `success` is False if the
        callback stopped the search, `target` was missed, or `fun` only gave NaN and infinity.

    Examples
    --------
    >>> from scipy.optimize import rosen
    >>> minimize(rosen, [(-2, 2), (-2, 2)]).x.round(3)
    array([1., 1.])
    """
    if not callable(fun) or not (callback is None or callable(callback)):
        raise InputError("fun and callback must be functions. Call it as minimize(fun, bounds).")
    if target is not None and (not isinstance(target, numbers.Real) or math.isnan(target)):
        raise InputError(f"target: {target!r} is not allowed. Give a number.")
    lower, upper = _split(bounds, x0)
    evaluate = partial(_by_column if vectorized else _one_by_one, fun, args if isinstance(args, tuple) else (args,))
    with open_pool(workers) as pool:
        found = search(
            spread(evaluate, pool),
            lower,
            upper,
            method=str(method),
            seed=seed,
            population=population,
            generations=generations,
            initial=x0,
            on_generation=None if callback is None else _reporter(callback),
            checkpoint=checkpoint if isinstance(checkpoint, Checkpoint | None) else Checkpoint(checkpoint),
            max_evaluations=max_evaluations,
            target=target,
            patience=patience,
            options=options,
        )
    if found.interrupted:
        raise KeyboardInterrupt

    fault = ""
    if not found.cost < math.inf:
        fault = " The function gave only NaN or infinity."
    elif target is not None and found.cost > target:
        fault = " The target was not reached."
    return OptimizeResult(
        x=found.x,
        fun=found.cost,
        nfev=found.evaluations,
        nit=found.generations,
        success=not fault and found.stop != "callback",
        message=_MESSAGES[found.stop] + fault,
        history=np.array(found.history),
    )


def _split(bounds: ArrayLike | Bounds, x0: ArrayLike | None) -> tuple[Floats, Floats]:
    if isinstance(bounds, Bounds):
        bounds = np.column_stack([bounds.lb, bounds.ub])
        if len(bounds) == 1 and x0 is not None:  # as in SciPy, scalar bounds hold for all of x0
            bounds = bounds.repeat(np.atleast_1d(floats(x0, "x0")).shape[-1], axis=0)
    pairs = floats(list(bounds) if isinstance(bounds, zip) else bounds, "bounds")
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise InputError("bounds: give a (min, max) pair for each variable, such as [(-1, 1), (0, 5)]")
    return pairs[:, 0], pairs[:, 1]


def _one_by_one(fun: Callable[..., Any], args: tuple[Any, ...], points: Floats) -> Floats:
    values = [fun(x, *args) for x in points]
    return np.array([value if isinstance(value, float) else as_costs(value, 1)[0] for value in values])


def _by_column(fun: Callable[..., Any], args: tuple[Any, ...], points: Floats) -> Floats:
    return as_costs(fun(points.T, *args), len(points)).copy()  # `fun` may reuse its array


def _reporter(callback: Callable[..., bool | None]) -> Callable[[Progress], bool | None]:
    try:
        wants_result = set(inspect.signature(callback).parameters) == {"intermediate_result"}
    except ValueError:  # some built-in functions have no signature
        wants_result = False

    def report(now: Progress) -> bool | None:
        if now.replayed or now.generation == 0:
            return False
        try:
            if not wants_result:
                return callback(now.x)
            result = OptimizeResult(x=now.x, fun=now.cost, nfev=now.evaluations, nit=now.generation)
            return callback(intermediate_result=result)
        except StopIteration:
            return True

    return report
