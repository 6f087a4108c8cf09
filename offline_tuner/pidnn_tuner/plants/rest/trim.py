"""Turn what the user declared into operating points at which the model truly rests."""

from collections.abc import Mapping
from dataclasses import replace

import msgspec
import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.errors import InputError
from pidnn_kernel.signals import Signal, Signals, names, nominals, ranges
from pidnn_tuner.plants.models.model import Model
from pidnn_tuner.plants.references import rekey
from pidnn_tuner.plants.rest.point import OperatingPoint, Request, Rest

SLACK = 0.05
"""The share of its span by which a declared value may miss the rest point: real readings never balance."""


def trim(
    model: Model,
    name: str,
    declared: Mapping[str, float],
    p: Floats,
    sample_time: float | None,
    near: OperatingPoint | None = None,
) -> OperatingPoint:
    """The rest point with the `declared` values. Other inputs stay as at `near`, or move if they have to."""
    signals = model.signals
    where = f"{model.source}: " + ("nominal point" if near is None else f"operating_points.{name}")
    given = rekey(declared, names(signals.all), where, "signal")
    for signal in signals.all:
        if not signal.min <= given.get(signal.name, signal.min) <= signal.max:
            raise InputError(f"{where}.{signal.name}: must lie between min ({signal.min:g}) and max ({signal.max:g})")
    inputs: tuple[Signal, ...] = (*signals.actuators, *signals.disturbances)
    usual = nominals(inputs) if near is None else near.inputs
    start = np.array([given.get(signal.name, value) for signal, value in zip(inputs, usual, strict=True)], np.float64)
    sensors = np.array([given.get(sensor.name, np.nan) for sensor in signals.sensors], np.float64)
    actuators = np.arange(len(inputs)) < len(signals.actuators)
    unnamed = actuators & np.array([signal.name not in given for signal in inputs])
    request = Request(start, unnamed & np.isfinite(sensors).any(), sensors, None if near is None else near.state)
    model.check_start(start, p)

    # First as declared; then with the undeclared actuators free; then with the declared ones allowed their slack.
    misses = []
    for free in dict.fromkeys(tuple(free) for free in (request.free, unnamed, actuators)):
        found = model.rest(replace(request, free=np.array(free)), p, sample_time)
        if found is not None:
            if not (miss := _miss(signals, given, found)):
                return as_point(name, found, len(signals.actuators))
            misses.append(miss)
    if misses:
        raise InputError(f"{where}: {misses[0]}")
    raise InputError(
        f"{where}: the model has no rest point here, or none that could be found from its initial states. "
        "Check the signs, balance the flows into any integrator, and give initial states near the steady ones."
    )


def _miss(signals: Signals, given: Mapping[str, float], found: Rest) -> str:
    values = np.concatenate([found.sensors, found.inputs])
    for signal, value in zip(signals.all, values, strict=True):
        key = f"{type(signal).__name__.lower()}s.{signal.name}"
        if abs(value - given.get(signal.name, value)) > SLACK * signal.span:
            return (
                f"{key} is given as {given[signal.name]:g}, but the model rests with it at {value:.6g}. "
                "Correct the value or the model, or leave the value out to have it found."
            )
        if not signal.min - 1e-9 * signal.span <= value <= signal.max + 1e-9 * signal.span:
            return (
                f"the model rests with {key} at {value:.6g}, outside min ({signal.min:g}) and max ({signal.max:g}). "
                "Widen the range, or choose other values."
            )
    return ""


def as_point(name: str, rest: Rest, actuators: int) -> OperatingPoint:
    return OperatingPoint(name, rest.state, rest.inputs[:actuators], rest.inputs[actuators:], rest.sensors)


def with_nominals(signals: Signals, point: OperatingPoint) -> Signals:
    """The signals with the point as their nominal values, so that a controller starts there without a bump."""
    groups = {"sensors": point.measurements, "actuators": point.actuators, "disturbances": point.disturbances}
    changed = {}
    for group, values in groups.items():
        old = getattr(signals, group)
        changed[group] = tuple(
            signal
            if abs(value - signal.nominal) <= 1e-12 * signal.span
            else msgspec.structs.replace(signal, nominal=value)
            for signal, value in zip(old, np.clip(values, *ranges(old)).tolist(), strict=True)
        )
    return msgspec.structs.replace(signals, **changed)
