"""The local polish: sequential quadratic programming, with its differences and line search done in lanes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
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

    def slopes(self, vector: Floats, keys: Ints, of_cost: bool = True, /) -> Slopes:
        """With at least the constraints in `keys`. The cost's gradient may be left out unless `of_cost`."""

    def constraints(self, vectors: Floats, keys: Ints, /) -> Floats: ...


class Polish:
    """A descent from `x`, which has no fault. It keeps what it has learnt of the curvature between runs."""

    def __init__(self, problem: Problem, x: Floats, low: Floats, high: Floats) -> None:
        self.problem, self.x, self._low, self._high = problem, x, low, high
        self._hessian = identity = np.eye(len(x))
        self._bounds = np.vstack([identity[np.isfinite(high)], -identity[np.isfinite(low)]])
        self._edges = np.concatenate([high[np.isfinite(high)], -low[np.isfinite(low)]])
        self._penalty = 1.0

    def run(self, iterations: int, tolerance: float, on_step: Callable[[], bool]) -> None:
        """Until `_PATIENCE` steps together gain less than `tolerance`, or `on_step` returns True."""
        problem = self.problem
        keys, multipliers, move, slope = np.zeros(0, dtype=np.int64), np.zeros(0), None, np.zeros(len(self.x))
        path, stiffness = [problem.summary(self.x[None])[0]], 1.0
        for _ in range(iterations):
            here = problem.slopes(self.x, keys)
            if move is not None:
                change = here.gradient + multipliers @ here.jacobian[np.searchsorted(here.keys, keys)] - slope
                self._hessian = _update(self._hessian, move, change)
            trials, weights = self._trials(here, self._hessian)
            keys, multipliers = here.keys[weights > 0], weights[weights > 0]
            slope = here.gradient + weights @ here.jacobian
            self._penalty = max(1.5 * weights.sum(), 0.7 * self._penalty, 0.1)

            summaries = problem.summary(trials)
            best = int(self._merit(summaries).argmin())
            if self._merit(summaries[best]) < self._merit(path[-1]):
                move, self.x, stiffness = trials[best] - self.x, trials[best], max(stiffness / 2, 1)
                path.append(summaries[best])
            else:
                # The curvature learnt across a kink is wrong. Start again, with shorter steps.
                move, stiffness = None, stiffness * 30
                self._hessian = stiffness * np.eye(len(self.x))
                path.append(path[-1])
            gain = self._merit(path[-_PATIENCE - 1]) - self._merit(path[-1]) if len(path) > _PATIENCE else np.inf
            if on_step() or stiffness > 1e6 or gain < tolerance * (1 + self._penalty * max(path[-1][2], 0)):
                break
        if stiffness > 1e3:
            self._hessian = np.eye(len(self.x))

    def restore(self, iterations: int = 20) -> None:
        """A descent ends a little outside its constraints. Take the shortest way inside, whatever it costs."""
        here, stiffness = self.problem.summary(self.x[None])[0], 0.3
        for _ in range(iterations):
            if here[0] or here[2] <= 0 or stiffness > 1e4:
                return
            slopes = self.problem.slopes(self.x, np.zeros(0, dtype=np.int64), False)
            hessian = self._hessian + stiffness * np.eye(len(self.x))
            # Aim about as far inside each one. The same value would be a long way on one that hardly moves.
            steepness = np.linalg.norm(slopes.jacobian, axis=1) + 1e-300
            insets = min(here[2] / 4, 0.01) * np.minimum(steepness / steepness[slopes.values.argmax()], 1)
            trials, _ = self._trials(replace(slopes, gradient=0 * slopes.gradient), hessian, insets)
            summaries = self.problem.summary(trials)
            best = np.lexsort((summaries[:, 1], np.maximum(summaries[:, 2], 0), summaries[:, 0]))[0]
            if summaries[best, 0] or summaries[best, 2] > 0.97 * here[2]:
                stiffness *= 30
            if not summaries[best, 0] and summaries[best, 2] < here[2]:
                self.x, here = trials[best], summaries[best]

    def _trials(self, here: Slopes, hessian: Floats, inset: Floats | float = 0.0) -> tuple[Floats, Floats]:
        """Points along the path to the quadratic model's optimum, and the constraints' multipliers there."""
        solve = _quadratic_program(hessian, here, self._bounds, self._bounds @ self.x - self._edges)
        step, weights = solve(here.values + inset)
        # Solving again with the constraints' values after the step bends the path along their curvature.
        after = self.problem.constraints(np.clip(self.x + step, self._low, self._high)[None], here.keys)[0] + inset
        bend = solve(np.clip(after - here.jacobian @ step, here.values - 1, here.values + 1))[0] - step
        bend *= min(1, float(np.linalg.norm(step)) / max(float(np.linalg.norm(bend)), 1e-300))
        lengths = _STEPS[:, None] * min(1, 0.5 / max(np.abs(step).max(), 1e-300))
        return np.clip(self.x + lengths * step + lengths**2 * bend, self._low, self._high), weights

    def _merit(self, summary: Floats) -> Floats:
        merits = summary[..., 1] + self._penalty * np.maximum(summary[..., 2] + SLACK, 0)
        return np.where(summary[..., 0] == 0, merits, np.inf)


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
