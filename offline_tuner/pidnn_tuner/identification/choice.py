"""Choose one sensor's model among the families, by its simulation error on held-out samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_tuner.identification.evidence import FOLDS, blocks, gain_deviations, only_noise
from pidnn_tuner.identification.families import Family, Mode, family
from pidnn_tuner.identification.fitting import Fit, Problem, Run, effective_noise, refine
from pidnn_tuner.identification.guesses import drift_memory, lags_and_delays, subspace_modes

SEARCH_SAMPLES = 3000
"""Families are compared on about this many samples. The chosen one is then fitted to all."""
_PRICE = 1.03
"""Each further parameter must lower the held-out error by this factor."""
_LINEARITY = 0.05
_DEVIATIONS = 3.0
_LEAST_ERROR = 0.05


class Candidate:
    """A fit, and the mean square of its simulation error on each quarter of the log when that is held out."""

    def __init__(self, fit: Fit) -> None:
        quarters, restore = blocks(len(fit.errors), FOLDS), fit.problem.with_drift
        errors = [np.var(restore(fit.errors - fit.noise * fit.without(out) @ fit.slopes)[out]) for out in quarters]
        # Where a model leaves more than noise, as on any nonlinear plant, its last few percent mean nothing.
        self.fit, self.errors = fit, np.array(errors) + (1e-4 if only_noise(fit.errors) else _LINEARITY) ** 2
        self.error = float(self.errors.mean())

    def beats(self, simpler: "Candidate") -> bool:
        """By enough to pay for its parameters, and by more than the quarters disagree."""
        gains = np.log(simpler.errors / self.errors)
        price = _PRICE ** (self.fit.family.size - simpler.fit.family.size)
        return self.error * price < simpler.error and gains.mean() > gains.std(ddof=1) / np.sqrt(FOLDS)


@dataclass(frozen=True)
class Choice:
    fit: Fit
    margins: Floats
    """Half the width of each gain's range."""
    lag: float
    scores: dict[str, float]
    """Each family's held-out error, as a root mean square relative to the chosen one's."""


def choose(runs: Sequence[Run]) -> Choice:
    excerpt, stride = _excerpt(runs)
    candidates, lag, lags, delays = _candidates(excerpt)
    best = reduce(lambda held, richer: richer if richer.beats(held) else held, candidates)
    fit = best.fit
    # A family that does about as well, and is sure of another gain, widens the range.
    rivals = [
        c.fit for c in candidates if c.error < 1.1 * best.error and c.fit.family.integrating == fit.family.integrating
    ]
    doubt = np.max([np.abs(rival.gains - fit.gains) - gain_deviations(rival) for rival in rivals], axis=0).clip(0)
    if excerpt is not runs:
        lag, doubt = lag * stride, doubt / stride**fit.family.integrating
        fit = _refit(runs, fit, stride, lag, lags * stride, delays * stride)
    errors = np.maximum(_DEVIATIONS * gain_deviations(fit) + doubt, _LEAST_ERROR * np.abs(fit.gains))
    return Choice(fit, errors, lag, {c.fit.family.name: (c.error / best.error) ** 0.5 for c in candidates})


def _candidates(runs: Sequence[Run]) -> tuple[list[Candidate], float, Floats, Floats]:
    length, count = max(len(run.sensor) for run in runs), len(runs[0].inputs)
    memory = max(length / 30, 3)
    lag, lags, delays, errors = lags_and_delays([run.without_drift(memory) for run in runs], length)

    def first_order(lag: float) -> Family:
        # The prior pulls a weak path's lag towards the strongest one's.
        return family("first order", delays, [[Mode(("lag",), (lag,))]] * count, length)

    rough = Problem(runs, memory, lag, lags, delays)
    fit = refine(Fit(rough, first_order(lag), np.append(delays, np.log(lags)), effective_noise(errors)), steps=4)
    delays, lags = fit.parameters[:count], np.exp(fit.parameters[count:])
    lag = float(np.exp(np.average(np.log(lags), weights=fit.weights**2 * fit.curvature.diagonal()[:count] + 1e-30)))
    problem = _problem(runs, fit.family, fit.parameters, fit.weights, lag, lags, delays)
    first = refine(_start(problem, first_order(lag), fit.parameters))
    delays, lags = first.parameters[:count], np.exp(first.parameters[count:])
    fits = [first]

    def attempt(name: str, delays: Floats, modes: list[list[Mode]], steps: int = 12) -> Fit:
        kind = family(name, delays, modes, length)
        fits.append(refine(Fit(problem, kind, kind.guess, min(fit.noise for fit in fits)), steps))
        return fits[-1]

    # Part of what looked like dead time may be a second lag.
    short = np.clip(delays / 2, np.maximum(0.3, lags / 20), np.maximum(0.3, lags))
    shapes = np.column_stack((np.sqrt(lags * short), (lags + short) / 2 / np.sqrt(lags * short)))
    second = attempt("second order", delays / 2, [[Mode(("pair",), tuple(shape))] for shape in shapes])
    early, shapes = second.parameters[:count], np.exp(second.parameters[count:]).reshape(-1, 2)
    if lag > length / 20:
        attempt("integrating", delays, [[Mode(("integrator",), ())]])
        attempt("integrating with a lag", delays / 2, [[Mode(("ramp",), (max(delay / 2, 1),))] for delay in delays])
    if not any(only_noise(fit.errors) for fit in fits):
        attempt("second order with a lead", early, [[Mode(("pair", "rate"), tuple(shape))] for shape in shapes])
    if not any(only_noise(fit.errors) for fit in fits):
        run = max(problem.runs, key=lambda run: len(run.sensor))
        if modes := subspace_modes(run, early, int(max(1, min(lag / 4, length / 60 / (count + 1))))):
            space = attempt("state space", early, [modes], steps=6)
            # With so much freedom, a mode that the log never shows settling is drift.
            if space.family.slowest(space.parameters).max() > length / 8:
                fits.pop()
    return [Candidate(fit) for fit in sorted(fits, key=lambda fit: fit.family.size)], lag, lags, delays


def _problem(
    runs: Sequence[Run], kind: Family, parameters: Floats, weights: Floats, lag: float, lags: Floats, delays: Floats
) -> Problem:
    """Measure the drift in what a model leaves of the longest run."""
    run = max(runs, key=lambda run: len(run.sensor))
    plain = Problem([run], np.inf, lag, lags, delays)
    errors = plain.sensor - plain.reduce([weights @ kind.responses(parameters, run.inputs)])
    return Problem(runs, drift_memory(errors, min(run.hold, len(errors) / 10)), lag, lags, delays)


def _start(problem: Problem, kind: Family, parameters: Floats) -> Fit:
    return Fit(problem, kind, parameters, effective_noise(Fit(problem, kind, parameters, 1e-2).errors))


def _refit(runs: Sequence[Run], fit: Fit, stride: int, lag: float, lags: Floats, delays: Floats) -> Fit:
    kind, count = fit.family, len(lags)
    guess, upper, parameters = (kind.stretched(values, stride) for values in (kind.guess, kind.upper, fit.parameters))
    spread = np.append(kind.spread[:count] * stride, kind.spread[count:])
    kind = replace(kind, guess=guess, upper=upper, spread=spread)
    problem = _problem(runs, kind, parameters, fit.weights / stride**kind.integrating, lag, lags, delays)
    return refine(_start(problem, kind, parameters), steps=4)


def _excerpt(runs: Sequence[Run]) -> tuple[Sequence[Run], int]:
    """Of a long log: averages over as many samples as the inputs' pace allows, where the inputs move most."""
    total, count = sum(len(run.sensor) for run in runs), len(runs[0].inputs)
    budget = SEARCH_SAMPLES * max(1, count // 2)
    if total <= 1.5 * budget:
        return runs, 1
    longest = sorted(runs, key=lambda run: -len(run.sensor))[:20]
    stride = int(max(1, min(np.ceil(total / budget), longest[0].hold / 16, len(longest[0].sensor) / 100)))
    excerpt = []
    for run in longest:
        length = len(run.sensor) // stride
        if length < 20 or budget < 20:
            break
        signals = np.vstack((run.inputs, run.sensor))[:, : length * stride].reshape(-1, length, stride).mean(axis=2)
        windows = [signals[:, start : start + budget] for start in range(0, max(length - budget, 0) + 1, budget // 2)]
        window = max(windows, key=lambda window: np.log(np.var(window[:-1], axis=1) + 1e-6).sum())
        window = window - window[:, :1]
        excerpt.append(Run(window[:-1], window[-1]))
        budget -= window.shape[1]
    return excerpt, stride
