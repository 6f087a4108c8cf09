"""How far a fit can be trusted: its free run on held-out samples, and the spread of its gains."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_tuner.identification.families import Family
from pidnn_tuner.identification.fitting import Fit, effective_noise, solve
from pidnn_tuner.identification.problem import Run

FOLDS, BLOCKS = 4, 16


def blocks(length: int, count: int) -> list[slice]:
    return [slice(*ends) for ends in pairwise(k * length // count for k in range(count + 1))]


@dataclass(frozen=True)
class FreeRun:
    """A model's response to a run's inputs alone, from an estimated offset and initial state."""

    values: Floats
    offset: float
    earlier: Floats
    """For each input, the step at the run's start that explains the initial state."""


def free_run(family: Family, parameters: Floats, weights: Floats, run: Run, lag: float) -> FreeRun:
    forced = weights @ family.responses(parameters, run.inputs)
    left, count = run.sensor - forced, len(run.inputs)
    shapes = np.zeros((1 + count, len(forced)))
    shapes[0] = 1
    for term, step in zip(family.terms, family.respond(parameters, np.ones(run.inputs.shape)), strict=True):
        shapes[1 + term.input] += weights[term.weights] @ step.rows
    if run.starts_at_rest(lag, left, shapes):
        return FreeRun(forced + left.mean(), float(left.mean()), np.zeros(count))
    gram, pull = shapes @ shapes.T, shapes @ left
    gram += np.diag(1e-9 + 1e-12 * gram.diagonal())
    # Before the log, an input was within about two standard deviations of its first value.
    prior = (effective_noise(left - solve(gram, pull) @ shapes) / 2) ** 2
    amounts = solve(gram + np.diag([0.0] + [prior] * count), pull)
    return FreeRun(forced + amounts @ shapes, float(amounts[0]), amounts[1:])


def held_out_runs(fit: Fit, runs: Sequence[Run], lag: float) -> list[Floats]:
    """The free run, pieced together from four models, each over the blocks that it was fitted without."""
    folds = np.arange(len(fit.errors)) * BLOCKS // len(fit.errors) % FOLDS
    parts = np.split(folds, np.cumsum([len(run.sensor) for run in runs[:-1]], dtype=int))
    pieced = [np.empty(len(run.sensor)) for run in runs]
    for fold in range(FOLDS):
        parameters, weights = fit.refitted(folds != fold)
        for run, part, values in zip(runs, parts, pieced, strict=True):
            np.copyto(values, free_run(fit.family, parameters, weights, run, lag).values, where=part == fold)
    return pieced


def fit_percent(measured: Floats, modelled: Floats) -> float:
    """100 for a perfect model, and 0 for one that is as good as the mean."""
    spread = np.linalg.norm(measured - measured.mean())
    return float(100 * (1 - np.linalg.norm(measured - modelled) / spread)) if np.ptp(measured) > 0 else 0.0


def only_noise(errors: Floats) -> bool:
    """Whether the errors are white, by Box and Pierce at 20 lags and 0.1 %."""
    power = errors @ errors
    likeness = np.correlate(np.append(errors[1:], np.zeros(20)), errors) / (power + 1e-30)
    return bool(len(errors) * likeness @ likeness < 45 or power < 1e-8 * len(errors))


def gain_deviations(fit: Fit) -> Floats:
    """Each gain's standard deviation, by two routes, of which the larger counts.

    One weighs the errors' power at the frequencies that the gain depends on. The other leaves out blocks.
    """
    count, gain_map = len(fit.weights), fit.family.gain_map
    reach = gain_map @ np.linalg.inv(fit.curvature)[:count]
    influence = reach @ fit.slopes
    # What the priors settled is not known from the data.
    unsettled = np.diag(reach[:, :count] @ gain_map.T) - np.sum(influence**2, axis=1)
    powers, widths = _octaves(np.vstack((fit.errors / fit.noise, influence)))
    spectral = powers[1:] @ (powers[0] / widths) + unsettled.clip(0)
    shifts = np.array([fit.without(block)[:count] for block in blocks(len(fit.errors), BLOCKS)]) @ gain_map.T
    deviations: Floats = np.sqrt(np.maximum(spectral, (BLOCKS - 1) * np.var(shifts, axis=0)))
    return deviations


def _octaves(signals: Floats) -> tuple[Floats, Floats]:
    """Each signal's power in each octave from eight half-cycles a log upwards, and the number of lines in it."""
    length = signals.shape[1]
    size = 1 << (2 * length - 1).bit_length()
    lines = 2 ** np.arange(3, np.log2(length) - 0.5)
    edges = np.append(0, lines * size / 2 / length).astype(int)
    powers = [np.add.reduceat(np.abs(np.fft.rfft(signal, size)[:-1]) ** 2, edges) for signal in signals]
    return np.array(powers) * (2 / size), np.diff(edges, append=size // 2) * length / (size / 2)
