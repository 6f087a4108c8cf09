"""One sensor's data, and what a fit must look past: drift, offsets and the state in which a log starts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_tuner.identification.terms import divided

_UNREST = 0.1
"""An initial state that explains more than this, in the sensor's standard deviations, is real."""


@dataclass(frozen=True)
class Run:
    """One sensor over a stretch of log: scaled changes since its first sample. `inputs` is [input][sample]."""

    inputs: Floats
    sensor: Floats

    @property
    def hold(self) -> float:
        """For how many samples the quickest input typically keeps a value."""
        changes = np.mean(np.diff(self.inputs) ** 2, axis=1)
        return float(np.min(4 * (np.var(self.inputs, axis=1) + 1e-9) / (changes + 1e-12)))

    def without_drift(self, memory: float) -> "Run":
        return Run(_high_pass(self.inputs, memory), _high_pass(self.sensor[None], memory)[0])

    def starts_at_rest(self, lag: float, left: Floats | None = None, shapes: Floats | None = None) -> bool:
        """Whether the sensor is steady before any input first moves.

        A dead time can hide an earlier move. So, given what a model has `left`, the `shapes` of an initial
        state must also explain little of that. They always explain some: a real plant is not linear.
        """
        quiet = self.sensor[: (np.abs(self.inputs).max(axis=0) > 0.02).argmax() + 1]
        if len(quiet) < 6:
            return False
        time = np.arange(len(quiet)) - (len(quiet) - 1) / 2
        slope = time @ quiet / (time @ time)
        doubt = np.std(quiet - slope * time, ddof=2) / np.sqrt(time @ time)
        if abs(slope) > 3 * doubt + 0.01 / lag or doubt * lag > 0.25:
            return False
        if left is None or shapes is None:
            return True
        return bool(np.sum((_orthonormal(shapes) @ (left - left.mean())) ** 2) < _UNREST**2 * len(left))


@dataclass(frozen=True)
class Pace:
    """The main time constant, and each input's own with its dead time, from a first-order fit."""

    lag: float
    lags: Floats
    delays: Floats

    def stretched(self, factor: float) -> "Pace":
        return Pace(self.lag * factor, self.lags * factor, self.delays * factor)

    def shapes(self, length: int) -> Floats:
        """An offset, then what an initial state may look like: a ramp, and decays after each dead time.

        They are the same for every family, or one could pass off a disturbance as its own initial ringing.
        """
        time = np.arange(length)
        lags, delays = np.append([self.lag / 3, self.lag], self.lags), np.append([0, 0], self.delays)
        ramp = np.maximum(time - self.delays.min(), 0) / length
        return np.vstack((np.ones(length), ramp, np.exp(((delays[:, None] - time) / lags[:, None]).clip(-40, 0))))


class Problem:
    """The runs without their drift, their offsets and, unless `resting`, their initial states."""

    def __init__(self, runs: Sequence[Run], memory: float, pace: Pace, resting: Sequence[bool]) -> None:
        self.memory, self.runs = memory, [run.without_drift(memory) for run in runs]
        shapes = (
            pace.shapes(len(run.sensor))[: 1 if rests else None] for run, rests in zip(runs, resting, strict=True)
        )
        self._bases = [_orthonormal(_high_pass(own, memory)) for own in shapes]
        self.sensor = self.reduce([run.sensor for run in self.runs])

    def with_drift(self, errors: Floats) -> Floats:
        """Undo the high-pass."""
        pole = math.exp(-1 / self.memory)
        return pole * errors + (1 - pole) * np.cumsum(errors, axis=-1)

    def reduce(self, parts: list[Floats]) -> Floats:
        """Join one array for each run, less what an offset and an initial state explain."""
        left = [part - np.dot(part @ basis.T, basis) for part, basis in zip(parts, self._bases, strict=True)]
        return left[0] if len(left) == 1 else np.hstack(left)


def _high_pass(rows: Floats, memory: float) -> Floats:
    """Whitens noise plus a random walk. `memory` is the filter's time constant."""
    if memory == np.inf:
        return rows
    changes, denominator = rows.copy(), (1.0, -math.exp(-1 / memory))
    changes[:, 1:] -= rows[:, :-1]
    return np.array([divided(row, denominator) for row in changes])


def _orthonormal(rows: Floats) -> Floats:
    gram = rows @ rows.T
    norms = np.sqrt(gram.diagonal()) + 1e-150
    sizes, directions = np.linalg.eigh(gram / norms / norms[:, None])
    kept = sizes > 1e-7
    basis: Floats = (directions[:, kept] / np.sqrt(sizes[kept]) / norms[:, None]).T @ rows
    return basis
