"""Check the arguments of a search, and build its optimizer."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from pidnn_kernel.arrays import Floats
from pidnn_kernel.errors import InputError
from pidnn_kernel.files.schema import convert, whole
from pidnn_tuner.optimizers.methods import OPTIMIZERS
from pidnn_tuner.optimizers.methods.interface import Optimizer, Setup

Seed: TypeAlias = int | np.random.Generator | None
Builder: TypeAlias = Callable[[Setup], Optimizer]
MIN_POPULATION = 4  # DE needs three donors beside each member
MAX_GENERATION_SIZE = 20_000_000  # population times dimensions
MAX_BOUND = 1e100


def make_optimizer(
    method: str | Builder,
    lower: ArrayLike,
    upper: ArrayLike,
    population: int,
    generations: int,
    initial: ArrayLike | None,
    seed: Seed,
    options: Mapping[str, float],
) -> Optimizer:
    low, high = _bounds(lower, upper)
    if population * len(low) > MAX_GENERATION_SIZE:
        raise InputError(
            f"population: {population:,} members of {len(low):,} variables exceed the limit of "
            f"{MAX_GENERATION_SIZE:,} numbers a generation. Use fewer members."
        )
    if not isinstance(seed, np.random.Generator):
        seed = np.random.Generator(np.random.SFC64(None if seed is None else whole(seed, "seed", 0)))
    setup = Setup(low, high, population, generations, _initial(initial, low, high, population), seed)
    if callable(method):
        return method(setup)
    kind = OPTIMIZERS[method]
    plain = {key: value.item() if isinstance(value, np.generic) else value for key, value in options.items()}
    return kind(setup, convert(plain, kind.Options, f"options of {method}"))


def floats(values: object, name: str) -> Floats:
    try:
        return np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}: not an array of numbers: {error}") from None


def _bounds(lower: ArrayLike, upper: ArrayLike) -> tuple[Floats, Floats]:
    low, high = floats(lower, "bounds"), floats(upper, "bounds")
    if low.ndim != 1 or low.shape != high.shape or not low.size:
        raise InputError("bounds: give one lower and one upper bound for each variable")
    for i in np.flatnonzero(~((low >= -MAX_BOUND) & (low <= high) & (high <= MAX_BOUND))):
        raise InputError(
            f"bounds[{i}]: ({low[i]:g}, {high[i]:g}) is not allowed. "
            f"Give finite bounds, the lower first, of at most {MAX_BOUND:g} in size."
        )
    return low, high


def _initial(initial: ArrayLike | None, low: Floats, high: Floats, population: int) -> Floats:
    rows = np.empty((0, len(low))) if initial is None else np.atleast_2d(floats(initial, "starting points"))
    if rows.shape[1:] != low.shape or len(rows) > population:
        raise InputError(
            f"starting points: their shape is {rows.shape}. Give up to {population} points (the population), "
            f"each with {len(low)} values (one for each pair of bounds)."
        )
    for row, i in np.argwhere(~((rows >= low) & (rows <= high))):
        raise InputError(
            f"starting point {row}: variable {i} is {rows[row, i]:g}, outside its bounds "
            f"({low[i]:g}, {high[i]:g}). Move the point or widen the bounds."
        )
    return rows
