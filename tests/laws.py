"""Small controllers and loops for tests."""

from dataclasses import replace

import numpy as np

from pidnn import Controller
from pidnn_kernel.signals import Actuator, Disturbance, Sensor, Signals


def signals(sensors, actuators, measured=0, spans=(4, 2), max_rate=None, safe=None):
    y, u = spans[0] / 2, spans[1] / 2
    safe = safe or [None] * actuators
    return Signals(
        sensors=tuple(Sensor(name=f"y{s}", min=-y, max=y, nominal=0) for s in range(sensors)),
        actuators=tuple(
            Actuator(name=f"u{h}", min=-u, max=u, nominal=0, max_rate=max_rate, safe=safe[h]) for h in range(actuators)
        ),
        disturbances=tuple(Disturbance(name=f"d{k}", min=-y, max=y, nominal=0, measured=True) for k in range(measured)),
    )


def pid(sensors, actuators, measured=0, limit=1, seed=0, size=1, sample_time=0.1, precision="float64", **limits):
    """A random controller that uses every part of the law."""
    rng = np.random.default_rng(seed)
    kp, ki, kd = size * (np.eye(actuators, sensors) + 0.2 * rng.normal(size=(3, actuators, sensors)))
    law = Controller.from_gains(
        kp, ki, 0.2 * kd, sample_time, derivative_filter=0.2, sensor_filter=0.1, p_setpoint_weight=0.7,
        d_setpoint_weight=0.2, precision=precision,
        signals=signals(sensors, actuators, measured, (max(4, limit / 100), 2 * limit), **limits),
    ).law  # fmt: skip
    feedforward = rng.normal(size=(measured, actuators)) / limit
    weights = replace(law.weights, feedforward=feedforward, disturbance_filter=np.full(measured, 0.3))
    return Controller(replace(law, weights=weights))


def close_loop(controller, gain, setpoints, samples):
    """Against first-order lags with this steady gain. Returns the sensors and the actuators."""
    y, history = np.zeros(len(gain)), []
    for _ in range(samples):
        u = controller.step(setpoints, y)
        y = y + 0.2 * (np.asarray(gain) @ u - y)
        history.append((y, u))
    return map(np.array, zip(*history, strict=True))
