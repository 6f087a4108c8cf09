"""Choose one sensor's model among the families, by its simulation error on held-out samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_tuner.identification.evidence import FOLDS, blocks, gain_deviations, only_noise
from pidnn_tuner.identification.families import Family, Mode, family
from pidnn_tuner.identification.fitting import Fit, effective_noise, refine
from pidnn_tuner.identification.guesses import drift_memory, grid_search, subspace_modes
from pidnn_tuner.identification.problem import Pace, Problem, Run
from pidnn_tuner.identification.terms import Kind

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
        quarters = blocks(len(fit.errors), FOLDS)
        shifts = fit.noise * np.array([fit.without(out) for out in quarters])
        left = fit.problem.with_drift(fit.errors - shifts @ fit.slopes)
        errors = [own[out].var() for own, out in zip(left, quarters, strict=True)]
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
    first, pace = _first_order(excerpt)
    # The inputs were quick but the plant is slow: look at more of the log, less finely.
    while excerpt is not runs and pace.lag > len(first.errors) / 60:
        wider, coarser = _excerpt(runs, 8 * stride)
        if coarser == stride:
            break
        excerpt, stride = wider, coarser
        first, pace = _first_order(excerpt)
    candidates = [Candidate(fit) for fit in sorted(_fits(first, pace.lag), key=lambda fit: fit.family.size)]
    best = reduce(lambda held, richer: richer if richer.beats(held) else held, candidates)
    fit, integrating = best.fit, best.fit.family.integrating
    # A family that does about as well, and is sure of another gain, widens the range.
    rivals = [c.fit for c in candidates if c.error < 1.1 * best.error and c.fit.family.integrating == integrating]
    doubts = [np.abs(rival.gains - fit.gains) - gain_deviations(rival) for rival in rivals if rival is not fit]
    doubt = np.max([np.zeros(len(fit.gains)), *doubts], axis=0) / stride**integrating
    if excerpt is not runs:
        pace = pace.stretched(stride)
        fit = _refit(runs, fit, stride, pace)
    margins = np.maximum(_DEVIATIONS * gain_deviations(fit) + doubt, _LEAST_ERROR * np.abs(fit.gains))
    return Choice(fit, margins, pace.lag, {c.fit.family.name: (c.error / best.error) ** 0.5 for c in candidates})


def _first_order(runs: Sequence[Run]) -> tuple[Fit, Pace]:
    """A rough fit shows the drift and the initial states, and a second one allows for them."""
    length, count = max(len(run.sensor) for run in runs), len(runs[0].inputs)
    memory = max(length / 30, 3)
    pace, errors = grid_search([run.without_drift(memory) for run in runs], length, runs[0].starts_at_rest(memory))

    def around(pace: Pace) -> Family:
        # The prior pulls a weak path's lag towards the strongest one's.
        return family("first order", pace.delays, [[Mode("lag", (pace.lag,))]] * count, length)

    rough = Problem(runs, memory, pace, [run.starts_at_rest(pace.lag) for run in runs])
    fit = refine(Fit(rough, around(pace), np.append(pace.delays, np.log(pace.lags)), effective_noise(errors)), steps=4)
    shares = fit.weights**2 * fit.curvature.diagonal()[:count] + 1e-30
    lag = float(np.exp(np.average(fit.parameters[count:], weights=shares)))
    pace = Pace(lag, np.exp(fit.parameters[count:]), fit.parameters[:count])
    return refine(_restart(runs, around(pace), fit.parameters, fit.weights, pace)), pace


def _fits(first: Fit, lag: float) -> list[Fit]:
    """Each further family, started from a simpler one, until only noise is left to explain."""
    problem, count, fits = first.problem, len(first.gains), [first]
    delays, lags = first.parameters[:count], np.exp(first.parameters[count:])
    length = max(len(run.sensor) for run in problem.runs)

    def attempt(name: str, *starts: tuple[Floats, list[list[Mode]]]) -> Fit:
        """Later starts are tried only while the errors are more than noise."""
        noise, tried = min(fit.noise for fit in fits), list[Fit]()
        for start in starts:
            if not any(only_noise(fit.errors) for fit in tried):
                kind = family(name, *start, length)
                fit = refine(Fit(problem, kind, kind.guess, noise), steps=3)
                promising = all(fit.errors @ fit.errors < other.errors @ other.errors for other in (first, *tried))
                tried.append(refine(fit, steps=9) if promising else fit)
        # A later start must do clearly better: its priors are centred on a mere guess.
        fits.append(reduce(lambda a, b: b if b.errors @ b.errors < 0.7 * a.errors @ a.errors else a, tried))
        return fits[-1]

    def pairs(kind: Kind, slow: Floats, quick: Floats) -> list[list[Mode]]:
        means = np.sqrt(slow * quick)
        return [[Mode(kind, shape)] for shape in zip(means, (slow + quick) / 2 / means, strict=True)]

    # Part of what looked like dead time may be a second lag, ringing, or an inverse response.
    short = np.clip(delays / 2, np.maximum(0.3, lags / 20), np.maximum(0.3, lags))
    ringing = [[Mode("pair", (own, 0.4))] for own in lags / 2 + delays / 2]
    second = attempt("second order", (delays / 2, pairs("pair", lags, short)), (delays / 3, ringing))
    early, shapes = second.parameters[:count], np.exp(second.parameters[count:]).reshape(-1, 2)
    if lag > length / 20:
        ramps = [[Mode("ramp", (max(delay / 2, 1),))] for delay in delays]
        errors = attempt("integrating with a lag", (delays / 2, ramps)).errors
        if errors @ errors < 3 * first.errors @ first.errors:
            attempt("integrating", (delays, [[Mode("integrator", ())]]))
    if lag < length / 4 and not any(only_noise(fit.errors) for fit in fits):
        leads = [[Mode("lead", tuple(shape))] for shape in shapes]
        attempt("second order with a lead", (early, leads), (0 * delays, pairs("lead", lags, short)))
    if lag < length / 8 and not any(only_noise(fit.errors) for fit in fits):
        run = max(problem.runs, key=lambda run: len(run.sensor))
        if modes := subspace_modes(run, early, int(max(1, min(lag / 4, length / 60 / (count + 1))))):
            attempt("state space", (early, [modes]))
    return [fit for fit in fits if fit is first or _settles(fit, length)]


def _settles(fit: Fit, length: int) -> bool:
    """A richer family can turn drift or nonlinearity into a mode that the log never shows settling."""
    slowest = fit.family.slowest(fit.parameters).max()
    if fit.family.name == "state space":
        return bool(slowest < length / 8)
    return slowest < length / 2 or only_noise(fit.errors)


def _restart(runs: Sequence[Run], kind: Family, parameters: Floats, weights: Floats, pace: Pace) -> Fit:
    """A model again, with the initial states and the drift that show in what it leaves."""
    responses = [kind.responses(parameters, run.inputs) for run in runs]

    def rests(run: Run, own: Floats) -> bool:
        # With the run's own best gains, so that a wrong gain does not pass for an initial state.
        left = run.sensor - np.linalg.lstsq(own @ own.T, own @ run.sensor)[0] @ own
        return run.starts_at_rest(pace.lag, left, pace.shapes(len(left)))

    resting, k = list(map(rests, runs, responses)), int(np.argmax([len(run.sensor) for run in runs]))
    plain = Problem([runs[k]], np.inf, pace, [resting[k]])
    errors = plain.sensor - plain.reduce([weights @ responses[k]])
    # The filter leaves the frequencies alone at which the test put its energy.
    problem = Problem(runs, drift_memory(errors, min(runs[k].hold, len(errors) / 10)), pace, resting)
    return Fit(problem, kind, parameters, effective_noise(Fit(problem, kind, parameters, 1e-2).errors))


def _refit(runs: Sequence[Run], fit: Fit, stride: int, pace: Pace) -> Fit:
    kind, count = fit.family, len(pace.lags)
    guess, upper, parameters = (kind.stretched(values, stride) for values in (kind.guess, kind.upper, fit.parameters))
    kind = replace(kind, guess=guess, upper=upper, spread=np.append(kind.spread[:count] * stride, kind.spread[count:]))
    return refine(_restart(runs, kind, parameters, fit.weights / stride**kind.integrating, pace), steps=2)


def _excerpt(runs: Sequence[Run], least: int = 1) -> tuple[Sequence[Run], int]:
    """Of a long log: averages over as many samples as the inputs' pace allows, where the inputs move most."""
    total, count = sum(len(run.sensor) for run in runs), len(runs[0].inputs)
    budget = SEARCH_SAMPLES * max(1, count // 2)
    if total <= 1.5 * budget:
        return runs, 1
    longest = sorted(runs, key=lambda run: -len(run.sensor))[:20]
    stride = int(max(1, min(np.ceil(total / budget), max(longest[0].hold / 16, least), len(longest[0].sensor) / 100)))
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
