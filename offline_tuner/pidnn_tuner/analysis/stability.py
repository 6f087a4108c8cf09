"""Closed-loop stability with exact delays, by the argument principle.

The determinant of the return difference is multiplied by (1 - p/z) for each open-loop pole p that is outside, on
or near the unit circle. What is left, chi, is 1 at infinity and has no pole on or outside the circle, and its zeros
are closed-loop poles. So the loop is stable if chi has no zero on the circle and does not wind round the origin.
Frequencies here are angles: radians per sample.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from pidnn_kernel.arrays import Complexes, Floats
from pidnn_tuner.plants.linear import LinearPlant

ReturnDifference: TypeAlias = Callable[[Floats], Complexes]
"""From angles to [angle][row][column]."""

NYQUIST = np.pi * (1 - 1e-9)
LOWEST = 1e-12
"""A closed-loop pole nearer than this to z = 1 counts as on it."""
_PER_DECADE = 16
_LARGEST_STEP = 0.7
"""Of log chi, between neighbouring angles."""
_LIGHT_DAMPING = 0.3
_ROUNDS = 20
_MOST_ADDED = 100_000


@dataclass(frozen=True, eq=False)
class Sweep:
    """A return difference on a grid that resolves it."""

    angles: Floats
    matrices: Complexes
    log_size: Floats
    """Of its determinant."""
    stable: bool


def moving_poles(linear: LinearPlant) -> Complexes:
    """The poles other than integrators and pure delays."""
    poles = np.asarray(linear.poles, dtype=np.complex128)
    poles = poles[np.argsort(np.abs(poles - 1))[linear.integrators :]]
    return poles[np.abs(poles) > 1e-9]


def pole_grid(linear: LinearPlant, slowest: float) -> Floats:
    """Angles from far below every pole, and below `slowest`, to the Nyquist frequency; closer at resonances."""
    roots = np.log(moving_poles(linear))
    low = max(1e-3 * np.abs(roots).min(initial=slowest), 100 * LOWEST)
    ringing = roots[roots.imag > np.abs(roots.real) / _LIGHT_DAMPING]
    widths = np.maximum(np.abs(ringing.real), 1e-4 * ringing.imag)
    near = (ringing.imag + np.outer([-4, -2, -1, -0.3, 0.3, 1, 2, 4], widths)).ravel()
    spread = np.geomspace(low, NYQUIST, int(_PER_DECADE * np.log10(NYQUIST / low)))
    return np.unique(np.concatenate([[low / 10], spread, near[(near > low) & (near < NYQUIST)]]))


def sweep(
    difference: ReturnDifference, angles: Floats, matrices: Complexes, linear: LinearPlant, integrators: int
) -> Sweep:
    """Refine the grid until the winding of chi is certain. Whatever stays in doubt counts as unstable.

    `matrices` is `difference(angles)`, and `integrators` are those of the controller that the loop must move.
    """
    poles = moving_poles(linear)
    roots = np.log(poles)
    poles = poles[roots.real > -_LIGHT_DAMPING * np.abs(roots.imag)]
    order = integrators + linear.integrators

    def logarithms(at: Floats, values: Complexes) -> Complexes:
        with np.errstate(all="ignore"):
            sign, size = np.linalg.slogdet(values)
            factors = np.log(1 - np.outer(np.exp(-1j * at), poles)).sum(-1) + order * np.log(-np.expm1(-1j * at))
            return np.column_stack([size + 1j * np.angle(sign) + factors, size])

    logs = logarithms(angles, matrices)
    stable, budget = False, len(angles) + _MOST_ADDED
    for _ in range(_ROUNDS):
        if not np.isfinite(logs).all() or len(angles) > budget:
            break
        steps = np.diff(logs[:, 0])
        turns = _wrapped(steps.imag)
        coarse = np.hypot(steps.real, turns) > _LARGEST_STEP
        # Below all open-loop poles, each closed-loop pole that is slower still adds 1 to the slope of log chi.
        decade = min(int(np.searchsorted(angles, 9.99 * angles[0])), len(angles) - 1)
        settled = np.hypot(steps.real[:decade].sum(), turns[:decade].sum()) < 0.2
        if settled and not coarse.any():
            # Each unstable pole takes half a turn off the way from z = 1 to z = -1.
            stable = bool(abs(turns.sum()) < 1 and abs(_wrapped(logs[0, 0].imag)) < 1)
            break
        # Two poles in one interval turn the phase full circle, which only the size at the neighbours shows.
        split = np.flatnonzero(np.convolve(coarse, [1, 1, 1], "same"))
        added = (angles[split] * (angles[split + 1] / angles[split]) ** np.c_[[0.25, 0.5, 0.75]]).ravel()
        if not settled:
            if angles[0] < LOWEST:
                break
            added = np.concatenate([angles[0] * np.logspace(-1, 0, 4, endpoint=False), added])
        if (angles[split + 1] < angles[split] * (1 + 1e-9)).any():
            break
        more = difference(added)
        angles, keep = np.unique(np.concatenate([angles, added]), return_index=True)
        matrices = np.concatenate([matrices, more])[keep]
        logs = np.concatenate([logs, logarithms(added, more)])[keep]
    return Sweep(angles, matrices, logs[:, 1].real, stable)


def rank(matrix: Floats) -> int:
    """The rank, whatever the scale of each row and column."""
    for axis in (0, 1):
        matrix = matrix / np.maximum(np.abs(matrix).max(axis, keepdims=True), 1e-300)
    return int(np.linalg.matrix_rank(matrix, tol=1e-11))


def _wrapped(phase: Floats) -> Floats:
    return (phase + np.pi) % (2 * np.pi) - np.pi
