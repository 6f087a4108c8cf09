"""The signals of an identified plant: ranges from a plant file or from the data, and a point of rest."""

from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec
import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.errors import InputError
from pidnn_kernel.signals import Actuator, Disturbance, Sensor, Signals, TimeUnit
from pidnn_tuner.identification.logs import Record
from pidnn_tuner.identification.model import SensorModel

S = TypeVar("S", Actuator, Disturbance, Sensor)


def describe(
    labels: Sequence[tuple[str, str]],
    actuators: int,
    declared: Signals | None,
    records: Sequence[Record],
    models: Sequence[SensorModel],
    time_unit: TimeUnit,
) -> Signals:
    """`labels` has the name and unit of each actuator, disturbance and sensor, in that order."""
    known = {signal.name: signal for signal in declared.all} if declared else {}
    logged = np.hstack([np.vstack((record.inputs, record.sensors)) for record in records])
    low, high, count = logged.min(axis=1), logged.max(axis=1), len(records[0].inputs)
    nominal = logged.mean(axis=1)
    for j, (name, _) in enumerate(labels[:count]):
        given = known.get(name)
        # The middle of the range is only the default, and says nothing of where the plant runs.
        if given and low[j] <= given.nominal <= high[j] and given.nominal != (given.min + given.max) / 2:
            nominal[j] = given.nominal
    nominal = _at_rest(nominal, actuators, records, models)

    def signal(kind: type[S], i: int, room: float, **keys: Any) -> S:
        name, unit = labels[i]
        if isinstance(given := known.get(name), kind):
            if not given.min - given.span / 2 <= low[i] <= high[i] <= given.max + given.span / 2:
                raise InputError(
                    f"{name} runs from {low[i]:g} to {high[i]:g} in the log, far outside its declared range, "
                    f"{given.min:g} to {given.max:g}. Check its column and unit, or give --fault-codes."
                )
            if isinstance(given, Sensor):
                keys["noise"] = keys["noise"] or given.noise
            if isinstance(given, Disturbance):
                keys = {}
            inside = float(np.clip(_rounded(nominal[i], given.span), given.min, given.max))
            return msgspec.structs.replace(given, nominal=inside, unit=given.unit or unit, **keys)
        margin = room * (high[i] - low[i]) if high[i] > low[i] else max(abs(low[i]), 1.0)
        span = high[i] - low[i] + 2 * margin
        bottom, top, centre = (_rounded(value, span) for value in (low[i] - margin, high[i] + margin, nominal[i]))
        inside = min(max(centre, bottom), top)
        return kind(name=name, unit=unit, min=bottom, max=top, nominal=inside, guessed=True, **keys)

    try:
        return Signals(
            # An actuator's guessed range is no wider than what the plant has already been given.
            actuators=tuple(signal(Actuator, j, 0.0) for j in range(actuators)),
            disturbances=tuple(signal(Disturbance, j, 0.25, measured=True) for j in range(actuators, count)),
            sensors=tuple(signal(Sensor, count + m.index, 0.25, noise=_noise(records, m)) for m in models),
            time_unit=time_unit,
        )
    except ValueError as error:
        raise InputError(str(error)) from None


def _at_rest(nominal: Floats, actuators: int, records: Sequence[Record], models: Sequence[SensorModel]) -> Floats:
    """The nearest actuator values that hold every integrating sensor still, and where the others then settle."""
    longest = max(records, key=lambda record: record.inputs.shape[1])
    inputs, sensors = np.split(nominal, [len(longest.inputs)])
    if integrating := [model for model in models if model.family.integrating]:
        scales = models[0].input_scales[:actuators]
        gains = np.array([[element.gain for element in model.elements[:actuators]] for model in integrating])
        rates = [model.balance(longest, inputs) for model in integrating]
        inputs[:actuators] -= scales * np.linalg.lstsq(gains * scales, rates, rcond=1e-3)[0]
    settled = [sensors[m.index] if m.family.integrating else m.balance(longest, inputs) for m in models]
    return np.append(inputs, settled)


def _noise(records: Sequence[Record], model: SensorModel) -> float:
    """From the changes in what the model leaves, which drift hardly touches."""
    longest = max(records, key=lambda record: record.inputs.shape[1])
    return float(f"{np.std(np.diff(longest.sensors[model.index] - model.follow(longest))) / np.sqrt(2):.3g}")


def _rounded(value: float, span: float) -> float:
    return round(float(value), 4 - int(np.floor(np.log10(span))))
