"""Laws from bare numbers: the paper's weights, or the gains of an existing PID."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from pidnn_kernel.arrays import Floats
from pidnn_kernel.errors import InputError
from pidnn_kernel.law.antiwindup import choose_pairing, tracking_matrix
from pidnn_kernel.law.law import Law, Precision
from pidnn_kernel.law.weights import Weights
from pidnn_kernel.signals import Actuator, Sensor, Signals


def law_from_weights(
    input_weights: ArrayLike,
    output_weights: ArrayLike,
    sample_time: float,
    precision: Precision,
    sensor_filter: ArrayLike = 0.0,
    derivative_filter: ArrayLike = 0.0,
) -> Law:
    output = _numbers("output_weights", output_weights)
    if output.ndim != 3:
        raise InputError(f"output_weights: needs the shape [sensor][P, I, D][actuator], not {output.shape}")
    sensors, _, actuators = output.shape
    weights = Weights(
        input=_numbers("input_weights", input_weights),
        output=output,
        feedforward=np.zeros((0, actuators)),
        tracking=np.zeros((actuators, actuators)),
        sensor_filter=_for_each_sensor("sensor_filter", sensor_filter, sensors),
        derivative_filter=_for_each_sensor("derivative_filter", derivative_filter, sensors),
        disturbance_filter=np.zeros(0),
    )
    try:
        signals = Signals(
            sensors=tuple(Sensor(name=f"y{s + 1}", min=-0.5, max=0.5, nominal=0) for s in range(sensors)),
            actuators=tuple(Actuator(name=f"u{h + 1}", min=-0.5, max=0.5, nominal=0) for h in range(actuators)),
        )
        law = Law(signals, float(sample_time), weights, (0,) * actuators, precision, limited=False)
        law.check()
    except ValueError as error:
        raise InputError(str(error)) from None
    gains = weights.feedback_gains()
    pairing = choose_pairing(gains)
    tracked = replace(weights, tracking=tracking_matrix(gains, pairing))
    return replace(law, weights=tracked, pairing=tuple(pairing.loops.tolist()))


def weights_from_gains(
    kp: ArrayLike, ki: ArrayLike, kd: ArrayLike, sample_time: float, p_weight: ArrayLike, d_weight: ArrayLike
) -> tuple[Floats, Floats]:
    """The input and output weights of a backward-difference PID."""
    if not sample_time > 0:
        raise InputError(f"sample_time: must be above 0, not {sample_time}")
    gains = {name: _numbers(name, gain) for name, gain in (("kp", kp), ("ki", ki), ("kd", kd))}
    shape = max((np.atleast_2d(gain).shape for gain in gains.values()), key=np.prod)
    for name, gain in gains.items():
        if len(shape) != 2 or (gain.shape != shape and (gain.size > 1 or (gain.any() and shape != (1, 1)))):
            raise InputError(
                f"{name}: has shape {gain.shape}, but the gains must be matrices of one shape, "
                "[actuator][sensor]. For separate loops, use numpy.diag."
            )
    p, i, d = (np.broadcast_to(gain, shape).T for gain in gains.values())
    inputs = np.tile([1.0, -1.0], (shape[1], 3, 1))
    inputs[:, 0, 0] = _for_each_sensor("p_setpoint_weight", p_weight, shape[1])
    inputs[:, 2, 0] = _for_each_sensor("d_setpoint_weight", d_weight, shape[1])
    return inputs, np.stack([p, i * sample_time, d / sample_time], axis=1)


def _numbers(name: str, values: ArrayLike) -> Floats:
    try:
        array = np.array(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name}: must be numbers, in rows of one length") from None
    if not np.isfinite(array).all():
        raise InputError(f"{name}: must be finite")
    return array


def _for_each_sensor(name: str, values: ArrayLike, sensors: int) -> Floats:
    array = _numbers(name, values)
    if array.shape not in ((), (sensors,)):
        raise InputError(f"{name}: needs one number, or one for each of the {sensors} sensors")
    return np.full(sensors, array)
