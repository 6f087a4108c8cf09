"""Everything that decides a controller's outputs, and the constants that the C kernel gets from it."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pidnn_kernel.arrays import Floats
from pidnn_kernel.errors import InputError
from pidnn_kernel.law.weights import Weights, filter_pole
from pidnn_kernel.signals import (
    MAX_MAGNITUDE,
    Disturbance,
    Sensor,
    Signals,
    names,
    nominals,
    ranges,
    spans,
)

Precision: TypeAlias = Literal["float32", "float64"]
_MAX_TRIP_SAMPLES = 2**24


@dataclass(frozen=True, eq=False)
class Law:
    """A controller's parameters. With a batch of weights it stands for a batch of controllers."""

    signals: Signals
    sample_time: float
    weights: Weights
    pairing: tuple[int, ...]
    """For each actuator, the sensor whose loop it serves."""
    precision: Precision = "float64"
    trip_time: float | None = None
    """How long bad samples may last. By default the longer of 3 samples and 1 s."""
    limited: bool = True
    """False for bare gains or weights, whose signals are placeholders without limits."""
    biases: tuple[str, ...] = ()
    """Sensors whose set point was tuned for a cost, and is not meant to be reached."""

    @property
    def period(self) -> float:
        """The sample time in seconds."""
        return self.sample_time * self.signals.seconds

    @property
    def trip_samples(self) -> int:
        time = self.trip_time or max(3 * self.sample_time, 1 / self.signals.seconds)
        return max(math.ceil(min(time / self.sample_time, _MAX_TRIP_SAMPLES) - 1e-9), 1)

    @property
    def has_safe(self) -> tuple[bool, ...]:
        return tuple(isinstance(actuator.safe, int | float) for actuator in self.signals.actuators)

    def constants(self) -> dict[str, NDArray[Any]]:
        """The arrays of `pidnn_params` by name, in the law's precision. A struct is a row of its members."""
        weights, signals = self.weights, self.signals
        pole = filter_pole(weights.derivative_filter, self.sample_time)[..., None]
        arrays = {
            "sensor": self._readings(signals.sensors, weights.sensor_filter),
            "disturbance": self._readings(signals.measured, weights.disturbance_filter),
            "neurons": np.concatenate([weights.input[..., 0], weights.input[..., 1], pole], axis=-1),
            "actuator": np.broadcast_to(self._actuators(), (*weights.tracking.shape[:-1], 7)),
            "weights": weights.output,
            "feedforward": weights.feedforward,
            "tracking": weights.tracking,
        }
        return {name: array.astype(self.precision, copy=False) for name, array in arrays.items()}

    def table(self) -> NDArray[Any]:
        """The constants as the flat array that `table.h` reads: one row for each controller of a batch."""
        batch = self.weights.tracking.shape[:-2]
        return np.concatenate([array.reshape(*batch, -1) for array in self.constants().values()], axis=-1)

    def on(self, signals: Signals) -> Self:
        """The same gains, in engineering units, with the ranges, limits and safe values of `signals`."""
        self.check_fits(signals)
        old, weights = self.signals, self.weights
        actuator = spans(old.actuators) / spans(signals.actuators)
        sensor = spans(signals.sensors) / spans(old.sensors)
        time = old.seconds / signals.seconds if self.limited else 1.0
        feedforward = np.zeros((len(signals.measured), len(actuator)))
        lag = np.zeros(len(signals.measured))
        for k, before in enumerate(old.measured):
            row = names(signals.measured).index(before.name)
            feedforward[row] = weights.feedforward[k] * actuator * signals.measured[row].span / before.span
            lag[row] = weights.disturbance_filter[k]
        rescaled = Weights(
            input=weights.input,
            output=weights.output * sensor[:, None, None] * actuator,
            feedforward=feedforward,
            tracking=weights.tracking * actuator[:, None] / actuator,
            sensor_filter=weights.sensor_filter * time,
            derivative_filter=weights.derivative_filter * time,
            disturbance_filter=lag * time,
        )
        return replace(
            self,
            signals=signals,
            sample_time=self.sample_time * time,
            weights=rescaled,
            trip_time=self.trip_time and self.trip_time * time,
            limited=True,
        )

    def check_fits(self, signals: Signals) -> None:
        """Refuse signals that are not the ones this controller reads and writes."""
        for kind in ("sensors", "actuators"):
            ours, theirs = names(getattr(self.signals, kind)), names(getattr(signals, kind))
            if len(ours) != len(theirs) or (self.limited and ours != theirs):
                raise InputError(
                    f"the controller has the {kind} {', '.join(ours)}, but {', '.join(theirs)} are needed, "
                    "in that order. Is it the controller of another plant?"
                )
        if missing := set(names(self.signals.measured)) - set(names(signals.measured)):
            raise InputError(f"the controller reads the disturbance {min(missing)}, which is not measured here")

    def check(self) -> None:
        """Raise ValueError, starting with the key at fault, unless the kernel can run this."""
        sensors, actuators = len(self.signals.sensors), len(self.signals.actuators)
        measured = len(self.signals.measured)
        shapes = [(sensors, 3, 2), (sensors, 3, actuators), (measured, actuators), (actuators, actuators)]
        for field, shape in zip(fields(Weights), [*shapes, (sensors,), (sensors,), (measured,)], strict=True):
            array = getattr(self.weights, field.name)
            if array.shape != shape:
                raise ValueError(f"weights.{field.name}: has shape {array.shape}, but needs {shape}")
            if not (np.abs(array) <= MAX_MAGNITUDE).all():
                raise ValueError(f"weights.{field.name}: must be finite, and within {MAX_MAGNITUDE:g}")
            if field.name.endswith("filter") and (array < 0).any():
                raise ValueError(f"weights.{field.name}: a time constant cannot be negative")
        if not 0 < self.sample_time < math.inf:
            raise ValueError(f"sample_time: must be above 0, not {self.sample_time}")
        if len(self.pairing) != actuators or not all(0 <= s < sensors for s in self.pairing):
            raise ValueError(f"pairing: needs a sensor's index, from 0, for each of the {actuators} actuators")
        if self.precision not in ("float32", "float64"):
            raise ValueError(f"precision: must be float32 or float64, not {self.precision}")

    def _readings(self, signals: tuple[Sensor | Disturbance, ...], lag: Floats) -> Floats:
        unlimited = (-MAX_MAGNITUDE, MAX_MAGNITUDE)
        rows = [(s.nominal, 1 / s.span, *(s.valid_range if self.limited else unlimited)) for s in signals]
        table = np.empty((*lag.shape, 5))
        table[..., :4] = np.clip(np.reshape(rows, (-1, 4)), -3 * MAX_MAGNITUDE, 3 * MAX_MAGNITUDE)
        table[..., 4] = filter_pole(lag, self.sample_time)
        return table

    def _actuators(self) -> Floats:
        actuators = self.signals.actuators
        low, high = ranges(actuators) if self.limited else np.outer([-1, 1], [MAX_MAGNITUDE] * len(actuators))
        rates = np.array([(self.limited and actuator.max_rate) or math.inf for actuator in actuators])
        move = np.minimum(rates * self.sample_time, 2 * (high - low))
        # Rounding to float32 must not widen a limit.
        low, high, move = -self._at_most(-low), self._at_most(high), self._at_most(move)
        safe = [a.safe if isinstance(a.safe, int | float) else a.nominal for a in actuators]
        span = spans(actuators)
        return np.column_stack([nominals(actuators), span, 1 / span, low, high, move, np.clip(safe, low, high)])

    def _at_most(self, values: Floats) -> Floats:
        rounded = values.astype(self.precision)
        return np.where(rounded > values, np.nextafter(rounded, -np.inf), rounded).astype(np.float64)
