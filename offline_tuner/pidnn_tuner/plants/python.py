"""Plants from models that Python already holds."""

import hashlib
import inspect
import warnings
from collections.abc import Mapping
from typing import Any, TypeAlias

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from pidnn_kernel.errors import InputError
from pidnn_kernel.files.schema import checked, find_name
from pidnn_kernel.signals import Signals, names, nominals
from pidnn_tuner.brief.goals import Goals, ModelError, Structure
from pidnn_tuner.plants.file import PlantFile
from pidnn_tuner.plants.models.matrices import Element, StateSpace, state_space_model, transfer_model
from pidnn_tuner.plants.models.model import Model
from pidnn_tuner.plants.models.python import FunctionModel, ObjectModel, StateFunction
from pidnn_tuner.plants.plant import LoadedPlant

SignalsLike: TypeAlias = Signals | dict[str, Any]


def make_plant(
    signals: SignalsLike,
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
        The sensors, actuators and disturbances. Or a dict of those tables as a plant file has them, in which a
        `nominal` that is left out is found.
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
    motion = next if derivatives is None else derivatives
    signals, nominal = _declared(signals, name)
    if sum(given is not None for given in (derivatives, next, stepper)) != 1:
        raise InputError(f"{name}: give exactly one of derivatives, next and stepper")
    if motion is None:
        return _finish(ObjectModel(signals, name, stepper), sample_time, nominal, operating_points)
    if states is None or not np.size(states):
        raise InputError(f"{name}: states: give the initial value of each state, as finite numbers")
    initial = np.array(checked(np.ravel(states), tuple[float, ...], name, "states"))
    for key, function in (("derivatives", derivatives), ("next", next), ("outputs", outputs)):
        if function is not None:
            _check_arguments(function, ("x", "u", "d") if signals.disturbances else ("x", "u"), f"{name}: {key}")
    model = FunctionModel(signals, name, initial, motion, outputs, discrete=next is not None)
    return _finish(_compiled(model), sample_time, nominal, operating_points)


def _declared(signals: SignalsLike, name: str) -> tuple[Signals, Mapping[str, float]]:
    """The signals, and the nominal values that are given."""
    if not isinstance(signals, dict):
        signals = checked(signals, Signals, name, "signals")
        return signals, {signal.name: signal.nominal for signal in signals.all}
    for key in signals:
        find_name(key, Signals.__struct_fields__, f"{name}: signals", "key")
    file = checked(signals, PlantFile, name, "signals")
    return file.signals(name), file.nominal


def _check_arguments(function: StateFunction, wanted: tuple[str, ...], where: str) -> None:
    """SciPy's `f(t, x)` could be called as `f(x, u)`, and would then be another plant."""
    cure = f"It must be a function of ({', '.join(wanted)}), without the time."
    try:
        signature = inspect.signature(function)
        signature.bind(*wanted)
    except TypeError as error:
        raise InputError(f"{where}: {error}. {cure}") from None
    except ValueError:  # A compiled function may not show its arguments.
        return
    if list(signature.parameters)[0] in ("t", "time"):  # noqa: RUF015
        raise InputError(f"{where}: its arguments are {signature}. {cure}")


def _compiled(model: FunctionModel) -> Model:
    if traced := model.traced():
        return traced
    warnings.warn(
        f"{model.source}: its functions cannot be compiled, so tuning will be far slower. For speed, use NumPy's or "
        "CasADi's functions in place of `math`, and casadi.if_else, fmin and fmax in place of `if`, min and max.",
        stacklevel=3,
    )
    return model


def from_control(
    system: Any, signals: SignalsLike | None, sample_time: float | None, delays: ArrayLike | None = None
) -> LoadedPlant:
    """A python-control system. Its inputs are the actuators, then the disturbances."""
    name, discrete = system.name, system.isdtime(strict=True)
    signals, nominal = _signals_of(system, signals)
    if discrete and system.dt is not True:
        if sample_time not in (None, system.dt):
            raise InputError(f"{name}: sample_time: the system is discrete, and holds only at {system.dt:g}")
        sample_time = system.dt
    if hasattr(system, "num_list") or hasattr(system, "A"):
        return _finish(_linear_model(system, signals, 0 if delays is None else delays), sample_time, nominal)
    if not system.nstates:
        raise InputError(f"{name}: needs a transfer function, a state-space model or a nonlinear system with states")
    if delays is not None:
        raise InputError(f"{name}: delays: only for linear systems. Write this one in a plant file, with delay().")
    _check_time_invariant(system, signals)
    motion, outputs = (lambda x, *v, f=f: f(0, x, np.concatenate(v)) for f in (system.dynamics, system.output))
    model = FunctionModel(signals, name, np.zeros(system.nstates), motion, outputs, discrete=discrete)
    return _finish(_compiled(model), sample_time, nominal)


def _check_time_invariant(system: Any, signals: Signals) -> None:
    """The plant is the system at time 0, so any other time must give the same."""
    x, u = np.linspace(0.1, 0.2, system.nstates), nominals((*signals.actuators, *signals.disturbances))
    with np.errstate(all="ignore"):
        try:
            first, *later = (np.append(system.dynamics(t, x, u), system.output(t, x, u)) for t in (0, 1, 10**6))
        except (ArithmeticError, ValueError):  # It need not be defined at these states.
            return
    if not all(np.array_equal(first, other, equal_nan=True) for other in later):
        raise InputError(f"{system.name}: it depends on the time. Make what changes a disturbance input.")


def _signals_of(system: Any, given: SignalsLike | None) -> tuple[Signals, Mapping[str, float]]:
    labels = system.output_labels, system.input_labels
    guess = [{label: {"min": -1, "max": 1, "nominal": 0, "guessed": True} for label in row} for row in labels]
    signals, nominal = _declared(given or {"sensors": guess[0], "actuators": guess[1]}, system.name)
    sensors, inputs = names(signals.sensors), names((*signals.actuators, *signals.disturbances))
    if (system.noutputs, system.ninputs) != (len(sensors), len(inputs)):
        raise InputError(
            f"{system.name}: the system has {system.noutputs} output(s) and {system.ninputs} input(s), but the signals "
            f"have {len(sensors)} sensor(s) and {len(inputs)} actuator(s) and disturbance(s)"
        )
    for own, ours in zip(labels, (sensors, inputs), strict=True):
        if any(label != name and label in ours for label, name in zip(own, ours, strict=True)):
            raise InputError(
                f"{system.name}: the system has the order {', '.join(own)}, but the signals have {', '.join(ours)}. "
                "Reorder one of them; actuators come before disturbances."
            )
    return signals, nominal


def _linear_model(system: Any, signals: Signals, delays: ArrayLike) -> Model:
    name, discrete, shape = system.name, system.isdtime(strict=True), (system.noutputs, system.ninputs)
    try:
        times = np.broadcast_to(np.asarray(delays, dtype=np.float64), shape)
    except (TypeError, ValueError):
        raise InputError(f"{name}: delays: give one number, one for each input, or {shape[0]} rows of those") from None
    if hasattr(system, "A"):
        if not np.array_equal(times, np.broadcast_to(times[0], shape), equal_nan=True):
            raise InputError(f"{name}: delays: a state-space model takes one for each input. Use control.tf(system).")
        keys = dict(a=system.A, b=system.B, c=system.C, d=system.D, delays=times[0], discrete=discrete)  # noqa: C408
        return state_space_model(checked(keys, StateSpace, name), signals, name)
    inputs = names((*signals.actuators, *signals.disturbances))
    table = {
        sensor.name: {
            key: {"num": system.num_list[i][j], "den": system.den_list[i][j], "delay": times[i, j]}
            for j, key in enumerate(inputs)
        }
        for i, sensor in enumerate(signals.sensors)
    }
    return transfer_model(checked(table, dict[str, dict[str, Element]], name), signals, name, discrete=discrete)


def _finish(
    model: Model, sample_time: float | None, nominal: Mapping[str, float], points: object = None
) -> LoadedPlant:
    plant = LoadedPlant(
        model,
        name=model.source,
        hash="",
        sample_time=sample_time,
        nominal=nominal,
        operating_points=checked(points or {}, dict[str, dict[str, float]], model.source, "operating_points"),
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
