"""The classic learning rule of a PIDNN: back-propagation, with a sign in place of the plant's unknown Jacobian."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.controller import Controller
from pidnn_kernel.law.law import Law
from pidnn_kernel.law.weights import I, P
from pidnn_kernel.signals import nominals, spans
from pidnn_tuner.engine.closed_loop import ClosedLoop
from pidnn_tuner.engine.runs import Run
from pidnn_tuner.optimizers.methods.interface import Optimizer, Setup
from pidnn_tuner.tuning.objective import Objective

BACKPROP = "backprop"
RATES = np.array([0.003, 0.01, 0.03, 0.1, 0.3])
"""No one rate suits every plant, so a learner runs at each."""


class Backprop(Optimizer):
    """One step down `gradient` an epoch. It gives None for a loop that diverges: that learner steps back and slows."""

    def __init__(self, setup: Setup, gradient: Callable[[Floats], Floats | None]) -> None:
        super().__init__(setup, None)
        self.gradient, self.rates = gradient, RATES.copy()
        self.x = setup.first_generation()
        self.slopes = np.zeros_like(self.x)

    def ask(self) -> Floats:
        return self.setup.clip(self.x - self.rates[:, None] * self.slopes)

    def tell(self, costs: Floats) -> None:
        for learner, x in enumerate(self.ask()):
            if (slope := self.gradient(x)) is None:
                self.rates[learner] /= 2
            else:
                self.x[learner], self.slopes[learner] = x, slope


class Gradient(NamedTuple):
    """Of the mean squared error in scaled units, shaped as the `Weights` of the same names."""

    input: Floats
    output: Floats


def backpropagate(loop: ClosedLoop, law: Law, runs: Sequence[Run]) -> Gradient | None:
    """Summed over `runs`, or None if one diverges. The neurons' outputs are those of the C kernel."""
    signals, weights = law.signals, law.weights
    total = Gradient(np.zeros_like(weights.input), np.zeros_like(weights.output))
    for run in runs:
        outcome = loop.run(Controller(law), run, full_trace=True)
        if outcome.figures[0] < 1:
            return None
        trace = outcome.trace
        readings = np.stack([trace.setpoints, trace.measurements], axis=-1)
        inputs = (readings - nominals(signals.sensors)[:, None]) / spans(signals.sensors)[:, None]
        neurons = _neurons(law, run, trace.setpoints, trace.measurements)[:-1]
        errors = inputs[:-1, :, 0] - inputs[1:, :, 1]
        # dy(k+1)/du(k) is taken as the sign of the change in y over the change in u.
        answers, moves = (
            _trend(trace.measurements[1:], trace.measurements[0]),
            _trend(trace.outputs[:-1], run.point.actuators),
        )
        by_output = -2 / len(errors) * (errors * answers).sum(1, keepdims=True) * moves
        total.output[:] += np.einsum("ksn,kh->snh", neurons, by_output)
        # So is the slope of each neuron.
        net = np.einsum("snj,ksj->ksn", weights.input, inputs[:-1])
        by_net = np.einsum("snh,kh->ksn", weights.output, by_output) * _trend(neurons, 0) * _trend(net, 0)
        total.input[:] += np.einsum("ksn,ksj->snj", by_net, inputs[:-1])
    return total


def along_gains(objective: Objective, vector: Floats) -> Floats | None:
    """The gradient in the default recipe's space. Only the gains learn: the rest is left to the polish."""
    space = objective.space
    law = space.law(vector)
    shifts = law.signals.setpoints - objective.plant.signals.setpoints
    slopes = backpropagate(objective.loop, law, [run.shifted(shifts) for run in objective.training.runs])
    if slopes is None:
        return None
    gains = np.einsum("snh,snhd->snd", slopes.output, space.directions)[space.groups["gains"].free]
    # The error's scale is arbitrary here, so the rates set the length of a step.
    return np.append(gains / (np.linalg.norm(gains) or 1), np.zeros(len(vector) - len(gains)))


def _neurons(law: Law, run: Run, setpoints: Floats, measurements: Floats) -> Floats:
    """[sample][sensor][P, I, D], from the kernel's state as it reads the trace again."""
    controller, sensors = Controller(law), setpoints.shape[1]
    controller.start(run.point.actuators)
    states = []
    for r, y in ((run.point.measurements,) * 2, *zip(setpoints, measurements, strict=True)):
        controller.step(r, y)
        states.append(controller.state)
    outputs = np.array(states)[:, sensors : 4 * sensors].reshape(-1, 3, sensors).swapaxes(1, 2)
    # The start cancels what the neurons give at rest, and the kernel sums the I-neuron only after its weights.
    outputs[1:, :, P] -= outputs[0, :, P]
    outputs[1:, :, I] = outputs[1:, :, I].cumsum(0)
    return outputs[1:]


def _trend(series: Floats, before: Floats | float) -> Floats:
    """The sign of each sample's change."""
    return np.asarray(np.sign(np.diff(series, axis=0, prepend=np.broadcast_to(before, series[:1].shape))))
