"""The one loop around every optimizer: budgets, stopping, progress, history and checkpoints."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from pidnn_kernel.arrays import Floats
from pidnn_kernel.errors import InputError
from pidnn_kernel.files.schema import find_name, whole
from pidnn_tuner.optimizers.arguments import MIN_POPULATION, Builder, Seed, make_optimizer
from pidnn_tuner.optimizers.checkpoint import MAX_EVALUATIONS, Journal
from pidnn_tuner.optimizers.checkpoint import Checkpoint as Checkpoint
from pidnn_tuner.optimizers.methods import OPTIMIZERS

METHODS = tuple(OPTIMIZERS)
Evaluate: TypeAlias = Callable[[Floats], Floats]
Stop: TypeAlias = Literal["generations", "evaluations", "target", "patience", "callback", "interrupted"]
_LARGEST, _INFINITY = np.array(np.finfo(np.float64).max), np.array(np.inf)


class Progress(NamedTuple):
    """The best point so far, after a generation. Generation 0 is the starting population."""

    generation: int
    evaluations: int
    x: Floats
    cost: float
    replayed: bool  # this generation's costs came from a checkpoint


@dataclass(frozen=True)
class SearchResult:
    x: Floats
    cost: float
    evaluations: int
    history: list[tuple[int, float]]  # evaluations and the best cost so far, after each generation
    stop: Stop

    @property
    def generations(self) -> int:
        return len(self.history) - 1

    @property
    def interrupted(self) -> bool:
        return self.stop == "interrupted"


def search(
    evaluate: Evaluate,
    lower: ArrayLike,
    upper: ArrayLike,
    *,
    method: str | Builder = "pso-de",
    seed: Seed = 0,
    population: int = 30,
    generations: int = 500,
    initial: ArrayLike | None = None,
    on_generation: Callable[[Progress], bool | None] | None = None,
    checkpoint: Checkpoint | None = None,
    max_evaluations: int | None = None,
    target: float | None = None,
    patience: int | None = None,
    options: Mapping[str, float] | None = None,
) -> SearchResult:
    """Search the box from `lower` to `upper` for the lowest cost.

    Ctrl-C ends the search with the best point so far, once there is one. The parameters not listed
    here are those of `pidnn.minimize`.

    Parameters
    ----------
    evaluate
        Maps [candidate][dimension] to a cost for each candidate. NaN ranks last.
    method
        A name, or a function that builds an optimizer of the caller's own.
    initial
        Rows that start the population; the rest is drawn uniformly.
    on_generation
        Returns True to stop. It also sees the generations replayed from a checkpoint, so a stopping
        rule with a memory decides as it would have without the break.

    Examples
    --------
    >>> result = search(lambda x: ((x - 0.5) ** 2).sum(axis=1), [-1, -1], [1, 1])
    >>> result.x.round(6), result.evaluations
    (array([0.5, 0.5]), 15030)
    """
    method = method if callable(method) else find_name(str(method), METHODS, "method", "optimizer")
    population = whole(population, "population", MIN_POPULATION)
    planned = budget = population * (whole(generations, "generations", 0) + 1)
    if max_evaluations is not None:
        budget = min(planned, whole(max_evaluations, "max_evaluations", 1))
    last = (budget - 1) // population
    patience = last + 1 if patience is None else whole(patience, "patience", 1)
    optimizer = make_optimizer(method, lower, upper, population, last, initial, seed, options or {})

    evaluate, journal = partial(_costs, evaluate), None
    if checkpoint is not None:
        if seed is None or budget > MAX_EVALUATIONS:
            raise InputError(f"checkpoint: needs a seed, and a budget of at most {MAX_EVALUATIONS:,} evaluations")
        journal = Journal(
            checkpoint,
            method=method,
            seed=None if isinstance(seed, np.random.Generator) else int(seed),
            population=population,
            dimension=len(optimizer.setup.lower),
            options=optimizer.options,
        )
        evaluate = partial(journal, evaluate)

    history: list[tuple[int, float]] = []
    x, cost, rank, improved, evaluations = np.empty(0), math.nan, math.inf, 0, 0
    stop: Stop = "generations" if budget == planned else "evaluations"
    try:
        for generation in range(last + 1):
            candidates = optimizer.ask()[: budget - evaluations]
            costs = evaluate(candidates)
            ranks = np.fmin(np.minimum(costs, _LARGEST), _INFINITY)  # NaN comes after infinity
            best = ranks.argmin()
            if ranks[best] < rank or not generation:
                x, cost, rank, improved = candidates[best].copy(), float(costs[best]), ranks[best], generation
            evaluations += len(costs)
            history.append((evaluations, cost))

            replayed = journal is not None and generation < journal.stored
            if on_generation and on_generation(Progress(generation, evaluations, x.copy(), cost, replayed)):
                stop = "callback"
            elif target is not None and cost <= target:
                stop = "target"
            elif generation - improved >= patience:
                stop = "patience"
            elif generation < last:
                optimizer.tell(ranks)
                continue
            break
    except KeyboardInterrupt:
        if not history:
            raise
        stop = "interrupted"
    finally:
        if journal is not None:
            journal.save()
    return SearchResult(x, cost, evaluations, history, stop)


def _costs(evaluate: Evaluate, candidates: Floats) -> Floats:
    # The copy lets `evaluate` keep or change its argument.
    return as_costs(evaluate(candidates.copy()), len(candidates))


def as_costs(returned: ArrayLike, count: int) -> Floats:
    """What a cost function returned for `count` candidates, as one number each."""
    if type(returned) is np.ndarray and returned.shape == (count,) and returned.dtype == np.float64:
        return returned
    try:
        costs = np.asarray(returned).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise InputError(f"the function must return real numbers, but gave {returned!r:.60}") from None
    if costs.size != count or costs.squeeze().ndim > 1:
        raise InputError(
            f"the function must return one number for each point, but gave shape {costs.shape} for {count}"
        )
    return costs.ravel()
