"""Fit one family to one sensor by least squares on its simulation error.

The terms' weights, and each run's offset and initial state, are linear and solved exactly. Only dead times
and shapes are searched, by Levenberg-Marquardt (variable projection).
"""

from functools import cached_property
from typing import cast

import numpy as np
from scipy.linalg.lapack import dgesv

from pidnn_kernel.arrays import Bools, Floats
from pidnn_tuner.identification.families import Family
from pidnn_tuner.identification.problem import Problem
from pidnn_tuner.identification.terms import respond

_STEP = 1e-4
_RIDGE = 1e-4
"""The prior precision of a weight, in scaled units: next to none."""


def effective_noise(errors: Floats) -> float:
    """Errors that are alike from sample to sample count as fewer, larger ones."""
    power = float(errors @ errors) + 1e-30
    likeness = min(max(float(errors[1:] @ errors[:-1]) / power, 0.0), 0.99)
    return max((power / len(errors) * (1 + likeness) / (1 - likeness)) ** 0.5, 1e-5)


class Fit:
    """A family with given parameters, and the best weights for those. `noise` weighs data against priors."""

    def __init__(self, problem: Problem, family: Family, parameters: Floats, noise: float) -> None:
        self.problem, self.family, self.parameters, self.noise = problem, family, parameters, noise
        self._responses = [family.responses(parameters, run.inputs) for run in problem.runs]
        self._reduced = rows = problem.reduce(self._responses)
        self.weights = self._weigh(rows, problem.sensor)
        self.errors: Floats = problem.sensor - self.weights @ rows
        self._pull = (parameters - family.guess) / family.spread
        misfit = self.errors @ self.errors / noise**2
        self.cost = float(misfit + self._pull @ self._pull + _RIDGE * self.weights @ self.weights)

    def _weigh(self, rows: Floats, sensor: Floats) -> Floats:
        gram = rows @ rows.T
        gram.flat[:: len(gram) + 1] = gram.diagonal() * (1 + 1e-12) + _RIDGE * self.noise**2
        return _solve(gram, rows @ sensor)

    def weights_at(self, parameters: Floats, samples: Bools) -> Floats:
        """The best weights for other parameters, from `samples` alone."""
        rows = self.problem.reduce([self.family.responses(parameters, run.inputs) for run in self.problem.runs])
        return self._weigh(rows[:, samples], self.problem.sensor[samples])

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
        return _solve(own @ own.T - self.curvature, own @ self.errors[samples] / self.noise)


def refine(fit: Fit, steps: int = 20) -> Fit:
    family, count, damping = fit.family, len(fit.weights), 1e-4
    for _ in range(steps):
        descent = fit.descent
        pinned = np.where(descent[count:] < 0, fit.parameters <= family.lower, fit.parameters >= family.upper)
        stiffness = np.append(np.zeros(count), fit.curvature.diagonal()[count:] * np.where(pinned, 1e12, 1.0))
        while True:
            step = _solve(fit.curvature + np.diag(damping * stiffness), descent)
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


def _solve(matrix: Floats, right: Floats) -> Floats:
    # The priors keep every matrix regular, and NumPy's checks would take longer than so small a solve.
    return cast(Floats, dgesv(matrix, right)[2])
