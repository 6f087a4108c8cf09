"""The closed-loop responses that a tuning report shows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.controller import Controller
from pidnn_kernel.signals import spans
from pidnn_tuner.analysis.plant_set import Case
from pidnn_tuner.analysis.response import Loop, feedback_response
from pidnn_tuner.engine.closed_loop import ClosedLoop, Outcome
from pidnn_tuner.scoring.scores import scenario_runs, settle, trial_run
from pidnn_tuner.scoring.trials import Trial

_MOST_FREQUENCIES = 1024


@dataclass(frozen=True, eq=False)
class Response:
    """A trial on the deployed kernel. Arrays are [sample][signal]: deviations in spans, per span of the change."""

    trial: Trial
    time: Floats
    sensors: Floats
    actuators: Floats
    errors: Floats
    hold: float
    """How long it takes to settle."""

    @classmethod
    def of(cls, loop: ClosedLoop, controller: Controller, trial: Trial, hold: float, duration: float) -> Self:
        signals, point = loop.plant.signals, trial.case.point
        run = trial_run(loop.plant, trial, duration, controller.setpoints)
        outcome = loop.run(controller, run, full_trace=True)
        trace, sound = outcome.trace, max(round(outcome.figures[0] * run.samples), 1)
        per_sensor, per_actuator = (trial.change * spans(kind) for kind in (signals.sensors, signals.actuators))
        return cls(
            trial,
            trace.time[:sound],
            (trace.measurements - point.measurements)[:sound] / per_sensor,
            (trace.outputs - point.actuators)[:sound] / per_actuator,
            (trace.setpoints - trace.measurements)[:sound] / per_sensor,
            hold,
        )


@dataclass(frozen=True, eq=False)
class Contender:
    """A controller with all that the report draws of it."""

    name: str
    colour: str
    controller: Controller
    loops: tuple[Loop, ...]
    """One for each plant of the set."""
    responses: tuple[Response, ...]
    scenarios: dict[str, Outcome]
    """The runs that the goals name."""

    @classmethod
    def of(
        cls,
        name: str,
        colour: str,
        controller: Controller,
        loop: ClosedLoop,
        cases: Sequence[Case],
        trials: list[Trial],
    ) -> Self:
        loops = tuple(Loop(case.linear, controller.law) for case in cases)
        holds = [settle(loop, controller, trial).hold for trial in trials]
        # All run as long as the slowest needs, since they share a time axis.
        responses = (Response.of(loop, controller, *pair, 3 * max(holds)) for pair in zip(trials, holds, strict=True))
        runs = scenario_runs(loop.plant, controller.setpoints)
        scenarios = {title: loop.run(controller, run, full_trace=True) for title, run in runs.items()}
        return cls(name, colour, controller, loops, tuple(responses), scenarios)

    def of_kind(self, kind: str) -> list[Response]:
        return [response for response in self.responses if response.trial.kind == kind]


def linear_steps(loop: Loop, duration: float) -> tuple[Floats, Floats]:
    """Times, and each sensor's response to a unit step on its own set point, for a stable linear loop.

    It inverts the z-transform on a circle just outside the unit circle, so dead times cost nothing.
    """
    law, weights = loop.law, loop.law.weights
    period = 4 * max(round(duration / law.sample_time), 8)
    bins = min(period // 2, _MOST_FREQUENCIES)
    damping = 8 / period
    z = np.exp(damping + 2j * np.pi * np.arange(bins + 1) / period)
    # The set point's path is the feedback path with a in place of -b, and no sensor filter.
    ahead = replace(weights, input=-weights.input[..., ::-1], sensor_filter=0 * weights.sensor_filter)
    plant = loop.linear.response(z)[..., : len(law.pairing)]
    difference = np.eye(plant.shape[1]) + plant @ feedback_response(law, z)
    closed = np.linalg.solve(difference, plant @ feedback_response(replace(law, weights=ahead), z))
    spectrum = np.diagonal(closed, axis1=1, axis2=2) / (1 - 1 / z)[:, None]
    stride = period / (2 * bins)
    samples = stride * np.arange(bins // 2 + 1)
    steps = np.fft.irfft(spectrum, axis=0)[: len(samples)] * np.exp(damping * samples)[:, None] / stride
    return samples * law.sample_time, steps
