"""Fit one family to one sensor by least squares on its simulation error.

The terms' weights, and each run's offset and initial state, are linear and solved exactly. Only dead times
and shapes are searched, by Levenberg-Marquardt (variable projection).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from pidnn_kernel.arrays import Bools, Floats
from pidnn_tuner.identification.families import Family
from pidnn_tuner.identification.terms import filtered, respond

_STEP = 1e-4
_RIDGE = 1e-4
"""The prior precision of a weight, in scaled units: next to none."""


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
        return Run(np.array([high_pass(row, memory) for row in self.inputs]), high_pass(self.sensor, memory))

    def starts_at_rest(self, lag: float) -> bool:
        """Whether the sensor shows that it is steady before any input first moves."""
        moved = np.abs(self.inputs).max(axis=0) > 0.02
        quiet = self.sensor[: moved.argmax() + 1]
        if len(quiet) < 6:
            return False
        time = np.arange(len(quiet)) - (len(quiet) - 1) / 2
        slope = time @ quiet / (time @ time)
        doubt = np.std(quiet - slope * time, ddof=2) / np.sqrt(time @ time)
        return bool(abs(slope) <= 3 * doubt + 0.01 / lag and doubt * lag < 0.25)


def high_pass(signal: Floats, memory: float) -> Floats:
    """Whitens noise plus a random walk. `memory` is the filter's time constant."""
    return filtered((1.0, -1.0), (1.0, -float(np.exp(-1 / memory))), signal)


def effective_noise(errors: Floats) -> float:
    """Errors that are alike from sample to sample count as fewer, larger ones."""
    power = float(errors @ errors) + 1e-30
    likeness = min(max(float(errors[1:] @ errors[:-1]) / power, 0.0), 0.99)
    return max((power / len(errors) * (1 + likeness) / (1 - likeness)) ** 0.5, 1e-5)


class Problem:
    """The runs without their drift, offsets and initial states.

    The initial state is a sum of decays as slow as `lags`, each after its dead time, and a ramp. It is the
    same for every family, or a family could pass off a disturbance as the ringing of its own initial state.
    """

    def __init__(self, runs: Sequence[Run], memory: float, lag: float, lags: Floats, delays: Floats) -> None:
        self.memory, self.runs = memory, [run.without_drift(memory) for run in runs]
        self._bases = []
        for run in runs:
            time = np.arange(len(run.sensor))
            shapes = [np.ones(len(time))]
            if not run.starts_at_rest(lag):
                decays = [(lag / 3, 0), (lag, 0), *zip(lags, delays, strict=True)]
                shapes += [np.exp(-np.clip((time - delay) / own, 0, 40)) for own, delay in decays]
                shapes += [time / len(time)] * bool(lag > len(time) / 10)
            rows = np.array([high_pass(shape, memory) for shape in shapes])
            sizes, directions = np.linalg.eigh(rows @ rows.T)
            kept = sizes > 1e-7 * sizes[-1]
            self._bases.append((directions[:, kept] / np.sqrt(sizes[kept])).T @ rows)
        self.sensor = self.reduce([run.sensor for run in self.runs])

    def with_drift(self, errors: Floats) -> Floats:
        """Undo the high-pass."""
        return filtered((1.0, -float(np.exp(-1 / self.memory))), (1.0, -1.0), errors)

    def reduce(self, parts: list[Floats]) -> Floats:
        """Join one array for each run, less what an offset and an initial state explain."""
        return np.hstack([part - part @ basis.T @ basis for part, basis in zip(parts, self._bases, strict=True)])


class Fit:
    """A family with given parameters, and the best weights for those. `noise` weighs data against priors."""

    def __init__(self, problem: Problem, family: Family, parameters: Floats, noise: float) -> None:
        self.problem, self.family, self.parameters, self.noise = problem, family, parameters, noise
        self._responses = [family.responses(parameters, run.inputs) for run in problem.runs]
        self._reduced = rows = problem.reduce(self._responses)
        self.weights = self._solve(rows, problem.sensor)
        self.errors: Floats = problem.sensor - self.weights @ rows
        self._pull = (parameters - family.guess) / family.spread
        misfit = self.errors @ self.errors / noise**2
        self.cost = float(misfit + self._pull @ self._pull + _RIDGE * self.weights @ self.weights)

    def _solve(self, rows: Floats, sensor: Floats) -> Floats:
        gram = rows @ rows.T
        gram.flat[:: len(gram) + 1] = gram.diagonal() * (1 + 1e-12) + _RIDGE * self.noise**2
        return cast(Floats, np.linalg.solve(gram, rows @ sensor))

    def weights_at(self, parameters: Floats, samples: Bools) -> Floats:
        """The best weights for other parameters, from `samples` alone."""
        rows = self.problem.reduce([self.family.responses(parameters, run.inputs) for run in self.problem.runs])
        return self._solve(rows[:, samples], self.problem.sensor[samples])

    @property
    def gains(self) -> Floats:
        return self.family.gain_map @ self.weights

    @cached_property
    def slopes(self) -> Floats:
        """[weights, then parameters][sample]: how the model moves with each, in units of the noise."""
        values, parts = self.parameters.tolist(), []
        for run, responses in zip(self.problem.runs, self._responses, strict=True):
            slopes = np.zeros((len(values), len(run.sensor)))
            for term, weight, response in zip(self.family.terms, self.weights, responses, strict=True):
                places = (term.input, *term.shape)
                for moved in places:
                    delay, *shape = (values[place] + _STEP * (place == moved) for place in places)
                    moved_response = respond(term.kind, delay, shape, run.inputs[term.input])
                    slopes[moved] += weight / _STEP * (moved_response - response)
            parts.append(slopes)
        return np.vstack((self._reduced, self.problem.reduce(parts))) / self.noise

    @cached_property
    def curvature(self) -> Floats:
        gram = self.slopes @ self.slopes.T
        prior = np.append(np.full(len(self.weights), _RIDGE), self.family.spread**-2)
        return gram + np.diag(prior + 1e-12 * gram.diagonal())

    @property
    def descent(self) -> Floats:
        prior = np.append(_RIDGE * self.weights, self._pull / self.family.spread)
        return self.slopes @ self.errors / self.noise - prior

    def without(self, samples: Bools | slice) -> Floats:
        """The change in weights and parameters when `samples` are left out of the fit, by one Newton step."""
        own = self.slopes[:, samples]
        return cast(Floats, np.linalg.solve(own @ own.T - self.curvature, own @ self.errors[samples] / self.noise))


def refine(fit: Fit, steps: int = 20) -> Fit:
    family, count, damping = fit.family, len(fit.weights), 1e-4
    for _ in range(steps):
        descent = fit.descent
        pinned = np.where(descent[count:] < 0, fit.parameters <= family.lower, fit.parameters >= family.upper)
        stiffness = np.append(np.zeros(count), fit.curvature.diagonal()[count:] * np.where(pinned, 1e12, 1.0))
        while True:
            step = np.linalg.solve(fit.curvature + np.diag(damping * stiffness), descent)
            # The cost is in units of chi-squared, so a gain well below one is no gain.
            if step @ descent < 0.3 or damping > 1e2:
                return fit
            step = step[count:] / max(1.0, np.abs(step[count:] / family.spread).max())
            trial = Fit(fit.problem, family, np.clip(fit.parameters + step, family.lower, family.upper), fit.noise)
            if trial.cost < fit.cost:
                break
            damping = max(10 * damping, 1e-2)
        fit, damping = trial, damping / 10
        if (noise := effective_noise(fit.errors)) < 0.7 * fit.noise:
            fit = Fit(fit.problem, family, fit.parameters, noise)
    return fit
