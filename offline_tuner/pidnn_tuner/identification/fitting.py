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
        self._responses = [family.respond(parameters, run.inputs) for run in problem.runs]
        self._reduced = rows = problem.reduce(
            [np.array([row for r in own for row in r.rows]) for own in self._responses]
        )
        self.weights = self._weigh(rows, problem.sensor)
        self.errors: Floats = problem.sensor - self.weights @ rows
        pull = (parameters - family.guess) / family.spread
        misfit = self.errors @ self.errors / noise**2
        self.cost = float(misfit + pull @ pull + _RIDGE * self.weights @ self.weights)

    def _weigh(self, rows: Floats, sensor: Floats) -> Floats:
        gram = rows @ rows.T
        gram.flat[:: len(gram) + 1] = gram.diagonal() * (1 + 1e-12) + _RIDGE * self.noise**2
        return solve(gram, rows @ sensor)

    def refitted(self, kept: Bools) -> tuple[Floats, Floats]:
        """Parameters and weights from the `kept` samples alone."""
        step, sensor = self.without(~kept)[len(self.weights) :], self.problem.sensor[kept]
        # Where a lead stands in for dead time, the step overshoots, and fits even the kept samples worse.
        for share in (1, 1 / 4, 1 / 16):
            parameters = self.family.within(self.parameters + share * step)
            responses = [self.family.responses(parameters, run.inputs) for run in self.problem.runs]
            rows = self.problem.reduce(responses)[:, kept]
            weights = self._weigh(rows, sensor)
            if np.linalg.norm(sensor - weights @ rows) < 1.1 * np.linalg.norm(self.errors[kept]):
                break
        return parameters, weights

    @property
    def gains(self) -> Floats:
        return self.family.gain_map @ self.weights

    @cached_property
    def slopes(self) -> Floats:
        """[weights, then parameters][sample]: how the model moves with each, in units of the noise."""
        parts = [np.zeros((len(self.parameters), len(run.sensor))) for run in self.problem.runs]
        for slopes, responses in zip(parts, self._responses, strict=True):
            for term, response in zip(self.family.terms, responses, strict=True):
                own = response.slopes(self.weights[term.weights])
                for k, place in enumerate((term.input, *term.shape)):
                    slopes[place] += own[k]
        return np.concatenate((self._reduced, self.problem.reduce(parts))) / self.noise

    @cached_property
    def curvature(self) -> Floats:
        gram = self.slopes @ self.slopes.T
        gram.flat[:: len(gram) + 1] = gram.diagonal() * (1 + 1e-12) + self._precisions
        return gram

    @cached_property
    def descent(self) -> Floats:
        offsets = np.concatenate((self.weights, self.parameters - self.family.guess))
        return self.slopes @ self.errors / self.noise - self._precisions * offsets

    @cached_property
    def _precisions(self) -> Floats:
        return np.concatenate(([_RIDGE] * len(self.weights), self.family.spread**-2))

    def without(self, samples: Bools | slice) -> Floats:
        """The change in weights and parameters when `samples` are left out of the fit, by one Newton step."""
        own = self.slopes[:, samples]
        return solve(own @ own.T - self.curvature, own @ self.errors[samples] / self.noise)


def refine(fit: Fit, steps: int = 20) -> Fit:
    family, count, damping = fit.family, len(fit.weights), 1e-4
    for _ in range(steps):
        descent = fit.descent
        pinned = np.where(descent[count:] < 0, fit.parameters <= family.lower, fit.parameters >= family.upper)
        stiffness = np.diag(fit.curvature.diagonal() * ([0.0] * count + [1e12 if held else 1.0 for held in pinned]))
        while True:
            step = solve(fit.curvature + damping * stiffness, descent)
            # The cost is in units of chi-squared, so a gain well below one is no gain.
            if step @ descent < 0.3 or damping > 1e2:
                return fit
            step = step[count:] / max(1.0, np.abs(step[count:] / family.spread).max())
            trial = Fit(fit.problem, family, family.within(fit.parameters + step), fit.noise)
            if trial.cost < fit.cost:
                break
            damping = max(10 * damping, 1e-2)
        fit, damping = trial, damping / 10
        if (noise := effective_noise(fit.errors)) < 0.7 * fit.noise:
            fit = Fit(fit.problem, family, fit.parameters, noise)
    return fit


def solve(matrix: Floats, right: Floats) -> Floats:
    # The priors keep every matrix regular, and NumPy's checks would take longer than so small a solve.
    return cast(Floats, dgesv(matrix, right)[2])
