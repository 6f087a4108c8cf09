"""The `[goals]`, `[model_error]`, `[operating_points]` and `[structure]` tables of a plant file."""

from typing import Annotated, Literal, TypeAlias

import msgspec

from pidnn_kernel.files.schema import NonNegative, Positive, Table

Share: TypeAlias = Annotated[float, msgspec.Meta(ge=0, lt=1)]

# The name of each goal's check in a verdict, and its key under [goals].
PEAK_GOALS = {
    "peak sensitivity": "max_sensitivity",
    "peak complementary sensitivity": "max_complementary_sensitivity",
    "noise gain": "max_noise_gain",
    "peak sensitivity under model error": "max_perturbed_sensitivity",
}
STEP_GOALS = {
    "overshoot": "max_overshoot",
    "settling time": "max_settling_time",
    "cross-coupling": "max_cross_coupling",
    "actuator travel": "max_travel",
}


class Limit(Table, frozen=True, kw_only=True):
    """A hard goal on an expression of the plant's signals, such as `mean(pump**2)`."""

    of: str
    max: float | None = None
    min: float | None = None
    baseline: str | None = None
    """One of the goals' baselines. `max` and `min` are then factors on its figure in the same run."""
    margin: Share = 0.0
    """The share of the limit that the search leaves unused, so that it also holds under other noise."""

    def __post_init__(self) -> None:
        if self.max is None and self.min is None:
            raise ValueError("give max, min or both")
        if self.max is not None and self.min is not None and self.min > self.max:
            raise ValueError(f"min ({self.min:g}) is above max ({self.max:g})")


class BaselineLoop(Table, frozen=True, kw_only=True):
    """One actuator of a controller to compare with: `offset + gain * (error + its integral / integral_time)`."""

    offset: float | None = None
    """By default, the actuator's value at the start of the run."""
    sensor: str | None = None
    setpoint: float | None = None
    gain: float = 0.0
    integral_time: Positive | None = None
    tracking_time: Positive | None = None
    """Of the anti-windup. By default, the integral time."""

    def __post_init__(self) -> None:
        if (self.sensor is None) != (self.gain == 0):
            raise ValueError("give sensor and gain together, or only the offset for a fixed value")
        if self.sensor is None and (self.setpoint is not None or self.integral_time):
            raise ValueError("setpoint and integral_time need a sensor and a gain")
        if self.tracking_time and not self.integral_time:
            raise ValueError("tracking_time needs an integral_time")


class Goals(Table, frozen=True, kw_only=True):
    """The cost is minimised under the hard goals. Peaks are singular values, in scaled units."""

    max_sensitivity: Positive = 1.6
    max_complementary_sensitivity: Positive = 1.6
    max_noise_gain: Positive | None = None
    """Chosen from the plant's gain if absent."""
    max_perturbed_sensitivity: Positive = 2.5
    max_overshoot: NonNegative | None = None
    """As a share of the set-point step."""
    max_settling_time: Positive | None = None
    max_cross_coupling: NonNegative | None = None
    """As a share of the set-point step, in scaled units."""
    max_travel: Positive | None = None
    """Total movement of an actuator, in spans, per span of set-point step."""
    cost: str = "iae"
    """`iae`, `ise`, `itae`, or an expression."""
    weights: dict[str, NonNegative] = {}
    """Of each sensor's error in the cost."""
    scenarios: tuple[str, ...] = ()
    """The file's scenarios that the cost and the limits are scored on. By default, steps and loads."""
    limits: dict[str, Limit] = {}
    baselines: dict[str, dict[str, BaselineLoop]] = {}
    """Controllers that limits can be relative to, by name and actuator."""

    def __post_init__(self) -> None:
        for key in ("max_sensitivity", "max_perturbed_sensitivity"):
            if getattr(self, key) <= 1:
                raise ValueError(f"{key} must be above 1, as the peak of every loop is. It is a factor, not in dB")
        if (overshoot := self.max_overshoot or 0) >= 1:
            raise ValueError(f"max_overshoot is a share of the step: for {overshoot:g} %, write {overshoot / 100:g}")
        for name, limit in self.limits.items():
            if limit.baseline is not None and not self.scenarios:
                raise ValueError(f"limits.{name} has a baseline, so name the scenarios to compare them on")


class ModelError(Table, frozen=True, kw_only=True):
    """How far the real plant may be from the model."""

    gain: Share = 0.2
    delay: Share = 0.2
    parameters: dict[str, tuple[float, float]] = {}


class Structure(Table, frozen=True, kw_only=True):
    """Which weights the tuner may use."""

    coupling: Literal["full", "diagonal"] = "full"
    terms: Literal["pid", "pi"] = "pid"
    mask: dict[str, tuple[str, ...]] = {}
    """For an actuator, the only sensors that may drive it."""
    pairing: dict[str, str] = {}
    """For an actuator, the sensor whose loop it gives up when it is limited."""
    exact: tuple[str, ...] | None = None
    """The sensors that get integral action. Needed where sensors outnumber actuators."""
    filters: bool = True
    setpoint_weights: bool = True
    feedforward: bool = True
    biases: dict[str, tuple[float, float]] = {}
    """Sensors whose set point is tuned for an economic cost, each with the range to search."""
    trip_time: Positive | None = None
    """How long bad samples may last before the actuators go to their safe values."""
