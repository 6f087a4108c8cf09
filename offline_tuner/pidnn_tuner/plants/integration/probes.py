"""Short runs across a plant's operating range, solved by CVODES, to test an integration method against."""

import contextlib
import io
from collections.abc import Sequence
from typing import NamedTuple

import casadi as ca
import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.signals import Signals, ranges
from pidnn_tuner.plants.rest.point import OperatingPoint

SAMPLES = 16


class Probe(NamedTuple):
    """Constant inputs from a state. `states` and `sensors` are [sample][...], while the sensors stay in range."""

    start: Floats
    inputs: Floats
    parameters: Floats
    states: Floats
    sensors: Floats


def make_probes(
    values: ca.Function,
    channels: Sequence[int],
    signals: Signals,
    points: Sequence[OperatingPoint],
    parameters: tuple[Floats, Floats, Floats],
    sample_time: float,
) -> list[Probe]:
    """Step to the corners of the actuators' range, and step back from where each corner leads.

    `values` is (x, channels, p) -> derivatives and sensors. `parameters` are nominal, lowest and highest.
    """
    order = len(points[0].state)
    x, v, p = values.sx_in()
    scale = np.where(np.abs(points[0].state) > 1e-12, np.abs(points[0].state), 1e-3)
    interval = ca.SX.sym("interval")
    problem = {"x": x, "p": ca.vertcat(v, p, interval), "ode": interval * values(x * scale, v, p)[:order] / scale}
    options = {"reltol": 1e-7, "abstol": 1e-8, "max_num_steps": 2000, "disable_internal_warnings": True}
    solver = ca.integrator("probe", "cvodes", problem, 0, list(range(1, SAMPLES + 1)), options)
    low, high = ranges(signals.sensors)
    margin = 0.1 * (high - low)

    def run(start: Floats, inputs: Floats, p: Floats, interval: float) -> Probe | None:
        try:
            with contextlib.redirect_stderr(io.StringIO()):
                states = solver(x0=start / scale, p=np.concatenate([inputs[channels], p, [interval]]))["xf"]
        except RuntimeError:  # The model runs away, or leaves the domain of its equations.
            return None
        states = states.full().T * scale
        sensors = values(states.T, inputs[channels], p).full().T[:, order:]
        inside = np.logical_and.accumulate(((low - margin <= sensors) & (sensors <= high + margin)).all(1))
        return Probe(start, inputs, p, states[inside], sensors[inside]) if inside[0] else None

    def step(start: Floats, inputs: Floats, towards: Floats, p: Floats) -> list[Probe]:
        """As large a step as leaves the plant in its range for a sample."""
        tries = (run(start, inputs + share * (towards - inputs), p, sample_time) for share in (1, 0.3, 0.03, 1e-3))
        return next(([probe] for probe in tries if probe), [])

    probes = []
    for number, (corner, values_p) in enumerate(_corners(signals, points[0], parameters)):
        point = points[number % len(points)]
        for first in step(point.state, point.inputs, corner, values_p):
            probes.append(first)
            far = first
            for stretch in (4, 32):
                if len(far.states) == SAMPLES:
                    far = run(far.states[-1], far.inputs, values_p, stretch * sample_time) or far
            probes += step(far.states[-1], far.inputs, point.inputs, values_p)
    return probes


def _corners(
    signals: Signals, point: OperatingPoint, parameters: tuple[Floats, Floats, Floats]
) -> list[tuple[Floats, Floats]]:
    """Actuators and parameters at their limits. Disturbances seldom peak together, so each corner has one."""
    low, high = ranges((*signals.actuators, *signals.disturbances))
    count, random = len(signals.actuators), np.random.default_rng(0)
    patterns = [np.ones(count, dtype=bool), np.arange(count) % 2 == 0]
    patterns += [random.random(count) < 0.5 for _ in range(count // 3 > 0)]
    corners = []
    for number, upper in enumerate(side for pattern in patterns for side in (pattern, ~pattern)):
        inputs = point.inputs
        inputs[:count] = np.where(upper, high[:count], low[:count])
        if number % 2 == 0:
            raised = random.random(len(parameters[0])) < 0.5 if number else np.ones(len(parameters[0]), dtype=bool)
        if signals.disturbances:
            j = count + number // 2 % len(signals.disturbances)
            inputs[j] = (high, low)[number % 2][j]
        corners.append((inputs, np.where(raised ^ bool(number % 2), parameters[2], parameters[1])))
    return corners
