"""The `[model.transfer]` and `[model.state_space]` tables."""

from itertools import zip_longest
from typing import TypeAlias

import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.errors import InputError
from pidnn_kernel.files.schema import NonNegative, Table, find_name
from pidnn_kernel.signals import Signals, names
from pidnn_tuner.plants.blocks.block import Block
from pidnn_tuner.plants.models.linear import LinearModel
from pidnn_tuner.plants.models.model import MAX_STATES
from pidnn_tuner.plants.references import rekey

MAX_ELEMENT_ORDER = 30
Matrix: TypeAlias = tuple[tuple[float, ...], ...]
_System: TypeAlias = tuple[Floats, Floats, Floats, float]


class Element(Table, frozen=True, kw_only=True):
    """gain (lead s + 1)... exp(-delay s) / ((lag s + 1)...), times 1/s if integrating. Or num(s) / den(s)."""

    gain: float | None = None
    lags: tuple[float, ...] = ()
    leads: tuple[float, ...] = ()
    integrating: bool = False
    num: tuple[float, ...] = ()
    den: tuple[float, ...] = ()
    delay: NonNegative = 0.0
    gain_error: NonNegative = 0.0
    """How far the gain may be off, as a share of it."""

    def __post_init__(self) -> None:
        if self.num or self.den:
            if self.gain is not None or self.lags or self.leads or self.integrating:
                raise ValueError("give either num and den, or gain with lags and leads")
            if not (self.num and any(self.den)):
                raise ValueError("give both num and den, highest power first; den cannot be zero")
            zeros, poles = (len(np.trim_zeros(np.array(part), "f")) - 1 for part in (self.num, self.den))
        elif self.gain is None:
            raise ValueError("give gain, or num and den")
        else:
            zeros, poles = int(np.count_nonzero(self.leads)), int(np.count_nonzero(self.lags)) + self.integrating
        if zeros > poles:
            raise ValueError(f"more zeros ({zeros}) than poles ({poles}), which no real plant has. Add a lag.")
        if poles > MAX_ELEMENT_ORDER:
            raise ValueError(f"its order is above the limit of {MAX_ELEMENT_ORDER}. Use [model.state_space].")

    def realise(self) -> _System:
        if self.gain is None:
            return _companion(*(np.trim_zeros(np.array(part), "f") for part in (self.num, self.den)))
        a, b, c, d = np.zeros((0, 0)), np.zeros(0), np.zeros(0), self.gain
        # A chain of first-order sections, with 0 standing for the integrator. Its poles are exact.
        lags = [0.0] * self.integrating + sorted(filter(None, self.lags), key=abs, reverse=True)
        for lag, lead in zip_longest(lags, sorted(filter(None, self.leads), key=abs, reverse=True), fillvalue=0.0):
            pole, entry, direct = (-1 / lag, 1 / lag, lead / lag) if lag else (0.0, 1.0, lead)
            a = np.block([[np.array([[pole]]), entry * c[None]], [np.zeros((len(a), 1)), a]])
            b, c, d = np.append(entry * d, b), np.append(1 + pole * lead, direct * c), direct * d
        return a, b, c, d


def _companion(num: Floats, den: Floats) -> _System:
    order = len(den) - 1
    num, den = np.pad(num, (order + 1 - len(num), 0)) / den[0], den / den[0]
    a = np.eye(order, k=-1)
    a[:1] = -den[1:]
    return a, np.eye(order, 1).ravel(), num[1:] - num[0] * den[1:], float(num[0])


class StateSpace(Table, frozen=True, kw_only=True):
    """Columns of b and d are the actuators, then the disturbances. Rows of c and d are the sensors."""

    a: Matrix
    b: Matrix
    c: Matrix
    d: Matrix | None = None
    delays: dict[str, NonNegative] | tuple[NonNegative, ...] = ()
    """Of each input, in time units: by name, or a list in order."""
    discrete: bool = False
    gain_errors: tuple[tuple[NonNegative, ...], ...] | None = None
    """[sensor][actuator]: how far each gain may be off, as a share of it."""


def transfer_model(
    table: dict[str, dict[str, Element]], signals: Signals, source: str, *, discrete: bool = False
) -> LinearModel:
    sensors, inputs = names(signals.sensors), names((*signals.actuators, *signals.disturbances))
    elements: dict[tuple[int, int], Element] = {}
    for sensor, row in table.items():
        i = sensors.index(find_name(sensor, sensors, f"{source}: model.transfer.{sensor}", "sensor"))
        for name, element in row.items():
            where = f"{source}: model.transfer.{sensor}.{name}"
            j = inputs.index(find_name(name, inputs, where, "actuator or disturbance"))
            if elements.setdefault((i, j), element) is not element:
                raise InputError(f"{where}: given twice. Keep one.")
    for i in sorted(set(range(len(sensors))) - {i for i, _ in elements}):
        raise InputError(
            f"{source}: model.transfer.{sensors[i]}: missing, so nothing moves this sensor. "
            "Add its elements. Was the file cut off?"
        )
    blocks = []
    with np.errstate(all="ignore"):
        for (i, j), element in sorted(elements.items()):
            a, b, c, d = element.realise()
            place = (np.array([i]), np.array([j]), np.array([element.delay]))
            blocks.append(Block(a, b[:, None], c[None], np.array([[d]]), *place))
        model = LinearModel(signals, source, blocks, discrete=discrete)
    model.merges_modes = True
    for (i, j), element in elements.items():
        model.gain_errors[i, j : j + 1] = element.gain_error
    return model


def state_space_model(table: StateSpace, signals: Signals, source: str) -> LinearModel:
    where = f"{source}: model.state_space"
    inputs = names((*signals.actuators, *signals.disturbances))
    if len(table.a) > MAX_STATES:
        raise InputError(f"{where}.a: more than the limit of {MAX_STATES} states. Reduce the model.")
    counts = {"state": len(table.a), "sensor": len(signals.sensors), "actuator and disturbance": len(inputs)}

    def matrix(key: str, rows: str, columns: str) -> Floats:
        given, shape = getattr(table, key), (counts[rows], counts[columns])
        if given is not None and (len(given) != shape[0] or any(len(row) != shape[1] for row in given)):
            raise InputError(
                f"{where}.{key}: must have {shape[0]} row(s), one for each {rows}, "
                f"of {shape[1]} number(s), one for each {columns}"
            )
        return np.zeros(shape) if given is None else np.array(given, dtype=np.float64).reshape(shape)

    delays = np.zeros(len(inputs))
    if isinstance(table.delays, dict):
        for name, delay in rekey(table.delays, inputs, f"{where}.delays", "actuator or disturbance").items():
            delays[inputs.index(name)] = delay
    elif len(table.delays) not in (0, len(inputs)):
        raise InputError(f"{where}.delays: must have {len(inputs)} number(s), for {', '.join(inputs)}")
    elif table.delays:
        delays[:] = table.delays
    state, sensor, each_input = counts
    counts["actuator"] = len(signals.actuators)
    block = Block(
        matrix("a", state, state), matrix("b", state, each_input), matrix("c", sensor, state),
        matrix("d", sensor, each_input), np.arange(counts[sensor]), np.arange(len(inputs)), delays,
    )  # fmt: skip
    model = LinearModel(signals, source, [block], discrete=table.discrete)
    model.gain_errors = matrix("gain_errors", sensor, "actuator")
    return model
