"""The local polish: sequential quadratic programming, with its differences and line search done in lanes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pidnn_kernel.arrays import Floats, Ints

SLACK = 1e-4
"""Constraints are aimed this far inside their limits."""
_STEPS = np.array([1.6, 1, 0.65, 0.4, 0.2, 0.08, 0.025, 0.005])
_ELASTIC = 1e-6
_RIDGE = 1e-9
_PATIENCE = 10


@dataclass(frozen=True, eq=False)
class Slopes:
    """The cost and the constraints that matter at one point, with their gradients."""

    gradient: Floats
    keys: Ints
    """Sorted. They name the constraints, so that the same ones can be asked for elsewhere."""
    values: Floats
    jacobian: Floats


class Problem(Protocol):
    def summary(self, vectors: Floats, /) -> Floats:
        """[candidate][faults, cost, worst constraint]. A candidate with a fault is unstable or diverges."""

    def slopes(self, vector: Floats, keys: Ints, /) -> Slopes:
        """With at least the constraints in `keys`."""

    def constraints(self, vectors: Floats, keys: Ints, /) -> Floats: ...


def polish(
    problem: Problem,
    x: Floats,
    low: Floats,
    high: Floats,
    iterations: int,
    on_step: Callable[[], None],
    tolerance: float = 3e-4,
) -> Floats:
    """Descend from `x`, which has no fault, until `_PATIENCE` steps together gain less than `tolerance`."""
    identity = np.eye(len(x))
    bounds = np.vstack([identity[np.isfinite(high)], -identity[np.isfinite(low)]])
    edges = np.concatenate([high[np.isfinite(high)], -low[np.isfinite(low)]])
    hessian, penalty, stiffness = identity, 1.0, 1.0
    keys, multipliers, move, slope = np.zeros(0, dtype=np.int64), np.zeros(0), None, np.zeros(len(x))
    path = [problem.summary(x[None])[0]]

    def merit(summary: Floats) -> Floats:
        merits = summary[..., 1] + penalty * np.maximum(summary[..., 2] + SLACK, 0)
        return np.where(summary[..., 0] == 0, merits, np.inf)

    for _ in range(iterations):
        here = problem.slopes(x, keys)
        if move is not None:
            change = here.gradient + multipliers @ here.jacobian[np.searchsorted(here.keys, keys)] - slope
            hessian = _update(hessian, move, change)
        solve = _quadratic_program(hessian, here, bounds, bounds @ x - edges)
        step, weights = solve(here.values)
        # Solving again with the constraints' values after the step bends the path along their curvature.
        curved = problem.constraints(np.clip(x + step, low, high)[None], here.keys)[0] - here.jacobian @ step
        bend = solve(np.clip(curved, here.values - 1, here.values + 1))[0] - step
        bend *= min(1, np.linalg.norm(step) / max(np.linalg.norm(bend), 1e-300))
        keys, multipliers = here.keys[weights > 0], weights[weights > 0]
        slope = here.gradient + weights @ here.jacobian
        penalty = max(1.5 * weights.sum(), 0.7 * penalty, 0.1)

        shrink = min(1, 0.5 / max(np.abs(step).max(), 1e-300))
        lengths = _STEPS[:, None] * shrink
        trials = np.clip(x + lengths * step + lengths**2 * bend, low, high)
        summaries = problem.summary(trials)
        best = int(merit(summaries).argmin())
        if merit(summaries[best]) < merit(path[-1]):
            move, x, stiffness = trials[best] - x, trials[best], max(stiffness / 2, 1)
            path.append(summaries[best])
        else:
            # The curvature learnt across a kink is wrong. Start again, with shorter steps.
            move, stiffness = None, stiffness * 30
            hessian = identity * stiffness
            path.append(path[-1])
        on_step()
        gain = merit(path[-_PATIENCE - 1]) - merit(path[-1]) if len(path) > _PATIENCE else np.inf
        if stiffness > 1e6 or gain < tolerance * (1 + penalty * max(path[-1][2], 0)):
            break
    return x


def _quadratic_program(
    hessian: Floats, here: Slopes, bounds: Floats, bound_values: Floats
) -> Callable[[Floats], tuple[Floats, Floats]]:
    """From the constraints' values to the step and their multipliers, through the dual: a non-negative least squares.

    All constraints may give way by the same amount, at a high price, so there is a step even if the goals conflict.
    """
    from scipy.linalg import solve_triangular
    from scipy.optimize import nnls

    factor = np.linalg.cholesky(hessian)
    normals = solve_triangular(factor, np.vstack([here.jacobian, bounds]).T, lower=True)
    gradient = solve_triangular(factor, here.gradient, lower=True)
    count, total = len(here.keys), normals.shape[1]
    elastic = np.sqrt(_ELASTIC) * (np.arange(total) < count)
    matrix = np.vstack([normals, elastic, np.sqrt(_RIDGE) * np.eye(total)])

    def solve(values: Floats) -> tuple[Floats, Floats]:
        excess = np.concatenate([values + SLACK, bound_values])
        weights = nnls(matrix, np.concatenate([-gradient, [0], excess / np.sqrt(_RIDGE)]), maxiter=50 * total)[0]
        return -solve_triangular(factor.T, gradient + normals @ weights), weights[:count]

    return solve


def _update(hessian: Floats, move: Floats, change: Floats) -> Floats:
    """BFGS, with Powell's damping to keep it positive definite."""
    expected = hessian @ move
    curvature, found = move @ expected, move @ change
    if found < 0.2 * curvature:
        share = 0.8 * curvature / (curvature - found)
        change = share * change + (1 - share) * expected
    updated = hessian - np.outer(expected, expected) / curvature + np.outer(change, change) / (move @ change)
    return np.asarray(updated + 1e-11 * np.trace(updated) * np.eye(len(move)))
