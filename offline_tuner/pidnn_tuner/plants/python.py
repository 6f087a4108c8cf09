"""Plants from models that Python already holds."""

import hashlib
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from pidnn_kernel.errors import InputError
from pidnn_kernel.signals import Actuator, Sensor, Signals, names
from pidnn_tuner.brief.goals import Goals, ModelError, Structure
from pidnn_tuner.plants.models.matrices import Element, StateSpace, state_space_model, transfer_model
from pidnn_tuner.plants.models.model import Model
from pidnn_tuner.plants.models.python import FunctionModel, ObjectModel, StateFunction
from pidnn_tuner.plants.plant import LoadedPlant


def make_plant(
    signals: Signals,
    *,
    derivatives: StateFunction | None = None,
    next: StateFunction | None = None,
    outputs: StateFunction | None = None,
    states: ArrayLike | None = None,
    stepper: object = None,
    sample_time: float | None = None,
    name: str = "plant",
    operating_points: Mapping[str, Mapping[str, float]] | None = None,
) -> LoadedPlant:
    """Make a plant from Python or CasADi functions, or from an object with `step`.

    Parameters
    ----------
    signals
        The sensors, actuators and disturbances.
    derivatives, next, stepper
        Give one. `derivatives(x, u)` returns dx/dt and `next(x, u)` the state a sample later. A `stepper` has
        `step(u)`, which returns the sensors a sample later; it may also be a class or function that makes one.
        If the plant has disturbances, all of them take `d` after `u`.
    outputs
        `outputs(x, u)` returns the sensors. By default they are the first states.
    states
        The initial state, near the rest point.
    sample_time
        In the signals' time unit. For `derivatives` it is chosen from the dynamics if absent.
    name
        Names the plant in errors and reports.
    operating_points
        Further points, each with the values of some signals.

    Examples
    --------
    >>> signals = pidnn.Signals(
    ...     sensors=(pidnn.Sensor(name="level", min=0, max=4, nominal=1),),
    ...     actuators=(pidnn.Actuator(name="pump", min=0, max=2, nominal=1),),
    ... )
    >>> plant = pidnn.make_plant(signals, derivatives=lambda x, u: [u[0] - x[0] ** 0.5], states=[1])
    """
    motion = derivatives or next
    if sum(given is not None for given in (derivatives, next, stepper)) != 1:
        raise InputError(f"{name}: give exactly one of derivatives, next and stepper")
    if motion is None:
        return _finish(ObjectModel(signals, name, stepper), sample_time, operating_points or {})
    initial = np.ravel(np.asarray([] if states is None else states, dtype=np.float64))
    if not (len(initial) and np.isfinite(initial).all()):
        raise InputError(f"{name}: states: give the initial value of each state, as finite numbers")
    model = FunctionModel(signals, name, initial, motion, outputs, discrete=next is not None)
    return _finish(model.traced() or model, sample_time, operating_points or {})


def from_control(system: Any, signals: Signals | None, sample_time: float | None) -> LoadedPlant:
    """A python-control system. Its inputs are the actuators, then the disturbances."""
    name, discrete = system.name, system.isdtime(strict=True)
    signals = signals or Signals(
        sensors=tuple(Sensor(name=label, min=-1, max=1, nominal=0, guessed=True) for label in system.output_labels),
        actuators=tuple(Actuator(name=label, min=-1, max=1, nominal=0, guessed=True) for label in system.input_labels),
    )
    sensors, inputs = names(signals.sensors), names((*signals.actuators, *signals.disturbances))
    if (system.noutputs, system.ninputs) != (len(sensors), len(inputs)):
        raise InputError(
            f"{name}: the system has {system.noutputs} output(s) and {system.ninputs} input(s), but the signals "
            f"have {len(sensors)} sensor(s) and {len(inputs)} actuator(s) and disturbance(s)"
        )
    if discrete and system.dt is not True:
        if sample_time not in (None, system.dt):
            raise InputError(f"{name}: sample_time: the system is discrete, and holds only at {system.dt:g}")
        sample_time = system.dt
    if hasattr(system, "num_list"):
        try:
            table = {
                sensor: {key: Element(num=tuple(n), den=tuple(d)) for key, n, d in zip(inputs, nums, dens, strict=True)}
                for sensor, nums, dens in zip(sensors, system.num_list, system.den_list, strict=True)
            }
        except ValueError as error:
            raise InputError(f"{name}: {error}") from None
        return _finish(transfer_model(table, signals, name, discrete=discrete), sample_time, {})
    if hasattr(system, "A"):
        matrices = StateSpace(a=system.A, b=system.B, c=system.C, d=system.D, discrete=discrete)
        return _finish(state_space_model(matrices, signals, name), sample_time, {})
    if not system.nstates:
        raise InputError(f"{name}: needs a transfer function, a state-space model or a nonlinear system with states")
    motion, outputs = (lambda x, *v, f=f: f(0, x, np.concatenate(v)) for f in (system.dynamics, system.output))
    model = FunctionModel(signals, name, np.zeros(system.nstates), motion, outputs, discrete=discrete)
    return _finish(model.traced() or model, sample_time, {})


def _finish(model: Model, sample_time: float | None, points: Mapping[str, Mapping[str, float]]) -> LoadedPlant:
    plant = LoadedPlant(
        model,
        name=model.source,
        hash="",
        sample_time=sample_time,
        nominal={signal.name: signal.nominal for signal in model.signals.all},
        operating_points=points,
        goals=Goals(),
        model_error=ModelError(),
        structure=Structure(),
        scenarios={},
    )
    # There is no file to hash, so the plant is known by what it does.
    digest = hashlib.sha256(msgspec.json.encode((repr(plant.signals), plant.sample_time)))
    digest.update(plant.linearise().response(np.array([1.001, 1 + 0.1j, 2j])).tobytes())
    point, running = plant.points[0], plant.start()
    for k in range(8):
        digest.update(
            running.step(point.actuators + 0.01 * np.sin(k) * model.input_spans[: len(point.actuators)]).tobytes()
        )
    plant.hash = digest.hexdigest()
    return plant
