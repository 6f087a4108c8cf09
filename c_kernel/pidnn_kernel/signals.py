"""Sensors, actuators and disturbances: names, ranges and units."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, TypeAlias

import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.files.schema import NonNegative, Positive, Table

MAX_SIGNALS = 64
"""The most sensors, the most actuators and the most disturbances of a plant or controller."""
MAX_MAGNITUDE = 1e30

TimeUnit: TypeAlias = Literal["ms", "s", "min", "h", "d"]
SECONDS: dict[TimeUnit, float] = {"ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": 86400.0}


class SignalKeys(Table, frozen=True, kw_only=True):
    """What a plant file says of any signal."""

    min: float
    max: float
    nominal: float | None = None
    unit: str = ""
    guessed: bool = False
    """The range came from logged data, and nobody has confirmed it."""

    def __post_init__(self) -> None:
        if not self.min < self.max:
            raise ValueError(f"min ({self.min:g}) must be below max ({self.max:g})")
        if not (self.min >= -MAX_MAGNITUDE and self.max <= MAX_MAGNITUDE and self.span >= 1 / MAX_MAGNITUDE):
            raise ValueError(f"min and max must be within {MAX_MAGNITUDE:g}, and apart. Use another unit.")
        self._check_inside("nominal", self.nominal)

    def _check_inside(self, key: str, value: float | str | None) -> None:
        if isinstance(value, int | float) and not self.min <= value <= self.max:
            raise ValueError(f"{key} ({value:g}) must lie between min ({self.min:g}) and max ({self.max:g})")

    @property
    def span(self) -> float:
        return self.max - self.min


class ActuatorKeys(SignalKeys, frozen=True, kw_only=True):
    max_rate: Positive | None = None
    """In the signal's unit per time unit."""
    safe: float | Literal["hold"] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_inside("safe", self.safe)


class ReadingKeys(SignalKeys, frozen=True, kw_only=True):
    """What a plant file says of a signal that the controller can read."""

    noise: NonNegative = 0.0
    """Standard deviation, in the signal's unit."""
    valid: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.valid and not self.valid[0] <= self.min < self.max <= self.valid[1]:
            raise ValueError(f"valid ({list(self.valid)}) must be [low, high] and contain min and max")

    @property
    def valid_range(self) -> tuple[float, float]:
        """Outside it a sample is bad. The default is wide: an upset must not look like a dead sensor."""
        return self.valid or (self.min - self.span, self.max + self.span)


class SensorKeys(ReadingKeys, frozen=True, kw_only=True):
    setpoint: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_inside("setpoint", self.setpoint)


class DisturbanceKeys(ReadingKeys, frozen=True, kw_only=True):
    measured: bool = False


class Actuator(ActuatorKeys, frozen=True, kw_only=True):
    """What the controller moves. It takes the keys of `[actuators.NAME]`, with `name` and `nominal`."""

    name: str
    nominal: float


class Sensor(SensorKeys, frozen=True, kw_only=True):
    """What the controller holds at a set point. It takes the keys of `[sensors.NAME]`, with `name` and `nominal`."""

    name: str
    nominal: float

    @property
    def target(self) -> float:
        """The set point, which is the nominal value unless one is given."""
        return self.nominal if self.setpoint is None else self.setpoint


class Disturbance(DisturbanceKeys, frozen=True, kw_only=True):
    """Any other input of the plant. It takes the keys of `[disturbances.NAME]`, with `name` and `nominal`."""

    name: str
    nominal: float


Signal: TypeAlias = Actuator | Sensor | Disturbance


class Signals(Table, frozen=True, kw_only=True, omit_defaults=False):
    """The signals of a plant or a controller, in the order they have in every array."""

    sensors: tuple[Sensor, ...]
    actuators: tuple[Actuator, ...]
    disturbances: tuple[Disturbance, ...] = ()
    time_unit: TimeUnit = "s"

    def __post_init__(self) -> None:
        for key, kind in (("sensors", Sensor), ("actuators", Actuator), ("disturbances", Disturbance)):
            group = getattr(self, key)
            if not (isinstance(group, tuple | list) and all(isinstance(signal, kind) for signal in group)):
                raise ValueError(f"{key} must be a tuple of {kind.__name__}(name=..., min=..., max=..., nominal=...)")
        if not self.sensors or not self.actuators:
            raise ValueError("at least one sensor and one actuator are needed")
        if max(len(self.sensors), len(self.actuators), len(self.disturbances)) > MAX_SIGNALS:
            raise ValueError(f"at most {MAX_SIGNALS} each of sensors, actuators and disturbances are allowed")
        for name, count in Counter(names(self.all)).items():
            if count > 1:
                raise ValueError(f"two signals are named '{name}'. Rename one.")
            if not (name.strip() and name.isprintable() and len(name) <= 200):
                raise ValueError(f"signal name {name[:40]!r} must be 1 to 200 printable characters")

    @property
    def all(self) -> tuple[Signal, ...]:
        return (*self.sensors, *self.actuators, *self.disturbances)

    @property
    def measured(self) -> tuple[Disturbance, ...]:
        return tuple(disturbance for disturbance in self.disturbances if disturbance.measured)

    @property
    def readings(self) -> tuple[Sensor | Disturbance, ...]:
        """What a controller reads: the sensors, then the measured disturbances."""
        return (*self.sensors, *self.measured)

    @property
    def setpoints(self) -> Floats:
        return np.array([sensor.target for sensor in self.sensors], dtype=np.float64)

    @property
    def seconds(self) -> float:
        """The length of the time unit."""
        return SECONDS[self.time_unit]


def names(signals: Iterable[Signal]) -> tuple[str, ...]:
    return tuple(signal.name for signal in signals)


def nominals(signals: Iterable[Signal]) -> Floats:
    return np.array([signal.nominal for signal in signals], dtype=np.float64)


def spans(signals: Iterable[Signal]) -> Floats:
    return np.array([signal.span for signal in signals], dtype=np.float64)


def ranges(signals: Iterable[Signal]) -> tuple[Floats, Floats]:
    """Every `min`, and every `max`."""
    low, high = np.array([(signal.min, signal.max) for signal in signals], dtype=np.float64).reshape(-1, 2).T
    return low, high
