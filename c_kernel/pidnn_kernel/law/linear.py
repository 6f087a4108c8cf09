"""The law between its limits, as a linear system."""

from typing import Any

import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.errors import InputError
from pidnn_kernel.law.law import Law
from pidnn_kernel.law.weights import D, I, P, filter_pole
from pidnn_kernel.signals import names, spans


def state_space(law: Law) -> tuple[Floats, Floats, Floats, Floats]:
    """A, B, C, D from deviations of (set points, sensors, measured disturbances) to those of the actuators.

    All are in engineering units. Each I-neuron that is in use has one integrator.
    """
    weights, signals = law.weights, law.signals
    sensors, measured = len(signals.sensors), len(signals.measured)
    sizes = [sensors] * 4 + [measured, sensors, sensors, measured]
    states = 4 * sensors + measured
    # Every quantity is a row of coefficients on (states, inputs).
    y, d_input, d, integral, w, r, raw, raw_w = np.split(np.eye(sum(sizes)), np.cumsum(sizes)[:-1])

    def low_pass(last: Floats, new: Floats, lag: Floats) -> Floats:
        return new + filter_pole(lag, law.sample_time)[:, None] * (last - new)

    y = low_pass(y, raw, weights.sensor_filter)
    w = low_pass(w, raw_w, weights.disturbance_filter)
    p, i, new_d_input = (weights.input[:, n, :1] * r + weights.input[:, n, 1:] * y for n in (P, I, D))
    d = low_pass(d, new_d_input - d_input, weights.derivative_filter)
    integral = (integral + i) * weights.output[:, I].any(-1, keepdims=True)
    u = weights.feedforward.T @ w + sum(weights.output[:, n].T @ x for n, x in enumerate((p, integral, d)))
    u = u * spans(signals.actuators)[:, None]
    following = np.vstack([y, new_d_input, d, integral, w])
    scale = spans((*signals.sensors, *signals.sensors, *signals.measured))
    return following[:, :states], following[:, states:] / scale, u[:, :states], u[:, states:] / scale


def to_control(law: Law) -> Any:
    try:
        import control
    except ImportError:
        raise InputError("python-control is not installed. Install it with `pip install control`.") from None
    signals = law.signals
    inputs = [
        *(f"{name}_setpoint" for name in names(signals.sensors)),
        *names(signals.sensors + signals.measured),
    ]

    def labels(words: list[str]) -> list[str]:
        return [word.replace(".", "_") for word in words]  # python-control keeps the dot for itself

    outputs = list(names(signals.actuators))
    return control.ss(*state_space(law), law.sample_time, inputs=labels(inputs), outputs=labels(outputs))
