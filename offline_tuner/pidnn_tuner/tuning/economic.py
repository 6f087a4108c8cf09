"""Where to search when the set points are biases of an economic cost.

Such loops spend little time at rest, so the plant's gain there says little about good weights, and the fastest
loop is seldom the cheapest. The scenarios themselves give the scale.
"""

from dataclasses import replace

import numpy as np

from pidnn_kernel.controller import Controller
from pidnn_kernel.law.weights import D
from pidnn_kernel.signals import spans
from pidnn_tuner.engine.closed_loop import ClosedLoop
from pidnn_tuner.tuning.margins import Margins
from pidnn_tuner.tuning.scores import has_error_cost, scenario_runs
from pidnn_tuner.tuning.starts import Start

_USUAL_MOVE = 0.15
"""Of an actuator's span: what a weight of 1 in the search makes of a signal's usual swing."""
_SMALLEST_SWING = 0.01
_SHARE = 0.25
"""Of the proportional action: what the integral and the derivative add at the usual frequency."""
_STARTS = 8


def is_economic(margins: Margins) -> bool:
    plant = margins.plant
    stable = all(case.linear.stable for case in margins.cases)
    return bool(plant.structure.biases and plant.goals.scenarios and not has_error_cost(plant) and stable)


def rescale(start: Start, loop: ClosedLoop) -> Start:
    """The same starts, in a space around no control at all, scaled by how the signals swing without control."""
    plant, space = loop.plant, start.space
    signals = plant.signals
    sensors, actuators = len(signals.sensors), len(signals.actuators)
    still = Controller.from_gains(np.zeros((actuators, sensors)), 0.0, sample_time=plant.sample_time, signals=signals)
    measured = [disturbance.measured for disturbance in signals.disturbances]
    swings, changes = [], []
    for run in scenario_runs(plant, signals.setpoints).values():
        trace = loop.run(still, replace(run, noise_seed=None), full_trace=True).trace
        readings = np.hstack([trace.measurements, trace.disturbances[:, measured]])[run.score_from :]
        scaled = np.clip(np.nan_to_num(readings / spans((*signals.sensors, *signals.measured))), -1e6, 1e6)
        swings.append(scaled.std(0))
        changes.append(np.diff(scaled, axis=0, prepend=scaled[:1]).std(0))
    swing, change = np.max(swings, axis=0), np.max(changes, axis=0)
    if swing[:sensors].max() < _SMALLEST_SWING:
        return start
    speed = float(np.linalg.norm(change[:sensors]) / np.linalg.norm(swing[:sensors]))
    gains = _USUAL_MOVE / np.maximum(swing, _SMALLEST_SWING)
    sizes = np.outer(gains[:sensors], [1, _SHARE * speed, _SHARE / speed])

    directions = np.zeros_like(space.directions)
    for s, n in np.ndindex(sensors, 3):
        free = space.directions[s, n].any(1)
        directions[s, n, :, : free.sum()] = np.eye(actuators)[:, free] * sizes[s, n]
    scaled_space = replace(
        space,
        centre=np.zeros_like(space.centre),
        directions=directions,
        feedforward_directions=gains[sensors:, None, None] * np.eye(actuators),
    )
    outputs = space.laws(start.vectors)[0].weights.output
    outputs[:, :, D] = 0
    size = np.abs(outputs / sizes[..., None]).max((1, 2, 3))
    nearest = np.argsort(np.abs(np.log(size + 1e-12)), kind="stable")[:_STARTS]
    return Start(scaled_space, scaled_space.vectors(outputs[nearest], np.full(len(nearest), _SHARE / speed)), speed)
