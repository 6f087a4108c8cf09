"""The search where the set points are biases of an economic cost.

Such loops spend little time at rest, so the plant's gain there says little about good weights, and the fastest
loop is seldom the cheapest. The scenarios give the scale, and an evolution strategy follows the long curved
valleys along the limits, where slopes mislead.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.controller import Controller
from pidnn_kernel.law.weights import D
from pidnn_kernel.signals import names, spans
from pidnn_tuner.engine.closed_loop import ClosedLoop
from pidnn_tuner.optimizers.driver import Progress, search
from pidnn_tuner.scoring.scores import has_error_cost, scenario_runs
from pidnn_tuner.tuning.margins import Margins
from pidnn_tuner.tuning.problem import TuningProblem
from pidnn_tuner.tuning.starts import Start

_USUAL_MOVE = 0.15
"""Of an actuator's span: what a gain of 1 in the search makes of a signal's usual swing."""
_SHARE = 0.25
"""Of the proportional action: what the integral and the derivative add at the usual frequency."""
_SMALLEST_SWING = 0.01
_STARTS = 8
_REACH, _SPREAD = 4.0, 0.5
"""How far the evolution may take a gain and how widely it starts, in the inverse hyperbolic sine of the gain."""


def is_economic(margins: Margins) -> bool:
    plant = margins.plant
    stable = all(case.linear.stable for case in margins.cases)
    return bool(plant.structure.biases and plant.goals.scenarios and not has_error_cost(plant) and stable)


def rescale(start: Start, loop: ClosedLoop) -> Start:
    """The gentler starts, in a space around no control at all that is scaled by how the signals swing without it."""
    plant, space = loop.plant, start.space
    sensors, actuators = len(plant.signals.sensors), len(plant.signals.actuators)
    swings, changes = _swings(loop)
    if swings[:sensors].max() < _SMALLEST_SWING:
        return start
    speed = float(np.linalg.norm(changes[:sensors]) / np.linalg.norm(swings[:sensors]))
    gains = _USUAL_MOVE / np.maximum(swings, _SMALLEST_SWING)
    sizes = np.outer(gains[:sensors], [1, _SHARE * speed, _SHARE / speed])
    directions = np.zeros_like(space.directions)
    for s, n in np.ndindex(sensors, 3):
        free = space.directions[s, n].any(1)
        directions[s, n, :, : free.sum()] = np.eye(actuators)[:, free] * sizes[s, n]

    # A bias never steps, so nothing could tune its set-point weights. These spare an operator the derivative's kick.
    weights = space.groups["setpoint weights"]
    biased = np.isin(names(plant.signals.sensors), list(plant.structure.biases))[:, None] & weights.free
    weights = replace(weights, start=np.where(biased, [1, 0], weights.start), free=weights.free & ~biased)
    scaled = replace(
        space,
        centre=np.zeros_like(space.centre),
        directions=directions,
        feedforward_directions=gains[sensors:, None, None] * np.eye(actuators),
        longest_filter=float(np.log1p(1 / (_SHARE * speed))),
        groups=space.groups | {"setpoint weights": weights},
    )
    outputs = space.laws(start.vectors)[0].weights.output
    outputs[:, :, D] = 0
    size = np.abs(outputs / sizes[..., None]).max((1, 2, 3))
    nearest = np.argsort(np.abs(np.log(size + 1e-12)), kind="stable")[:_STARTS]
    vectors = scaled.vectors(outputs[nearest], np.full(len(nearest), _SHARE / speed))
    return replace(start, space=scaled, vectors=vectors, speed=speed)


def _swings(loop: ClosedLoop) -> tuple[Floats, Floats]:
    """The standard deviation of each reading and of its change in a sample, in spans, with the actuators still."""
    plant, signals = loop.plant, loop.plant.signals
    gains = np.zeros((len(signals.actuators), len(signals.sensors)))
    still = Controller.from_gains(gains, 0.0, sample_time=plant.sample_time, signals=signals)
    measured = [disturbance.measured for disturbance in signals.disturbances]
    found = []
    for run in scenario_runs(plant, signals.setpoints).values():
        trace = loop.run(still, replace(run, noise_seed=None), full_trace=True).trace
        readings = np.hstack([trace.measurements, trace.disturbances[:, measured]])[run.score_from :]
        scaled = np.clip(np.nan_to_num(readings / spans((*signals.sensors, *signals.measured))), -1e6, 1e6)
        found.append([scaled.std(0), np.diff(scaled, axis=0, prepend=scaled[:1]).std(0)])
    swings, changes = np.max(found, axis=0)
    return swings, changes


def evolve(
    problem: TuningProblem,
    start: Floats,
    population: int,
    generations: int,
    seed: int,
    on_generation: Callable[[Progress], None],
) -> Floats:
    """CMA-ES from `start`. Returns the best candidate so far."""
    space, penalty = problem.objective.space, 2.0
    bounded = np.isfinite(space.low)

    def fitness(points: Floats) -> Floats:
        nonlocal penalty
        faults, cost, worst = problem.summary(np.where(bounded, points, np.sinh(points))).T
        # Limits differ widely in how easily they are broken, so a large breach must not outweigh all else.
        breach = 0.005 * np.log1p(np.clip(worst, 0, 1e3) / 0.005)
        merits = np.where(faults > 0, 1e6 * (1 + faults) + breach, np.minimum(cost + penalty * breach, 1e6))
        # The least penalty that keeps the leaders astride the limits makes the widest valley.
        leaders = worst[np.argsort(merits, kind="stable")[: len(merits) // 4]]
        penalty = float(np.clip(penalty * 1.1 ** ((leaders > 0).mean() * 2 - 1.2), 0.1, 1e3))
        return np.asarray(merits)

    low, high = np.where(bounded, space.low, -_REACH), np.where(bounded, space.high, _REACH)
    steps = np.where(bounded, 0.4 * (high - low), 1) * np.random.default_rng(seed).normal(size=(population, len(low)))
    steps[0] = 0
    initial = np.clip(np.where(bounded, start, np.arcsinh(start)) + _SPREAD * steps, low, high)
    result = search(
        fitness, low, high, method="cma-es", seed=seed, population=population, generations=generations,
        initial=initial, on_generation=on_generation,
    )  # fmt: skip
    if result.interrupted:
        raise KeyboardInterrupt
    return problem.best
