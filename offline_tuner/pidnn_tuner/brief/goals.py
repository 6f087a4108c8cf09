"""The `[goals]`, `[model_error]`, `[operating_points]` and `[structure]` tables of a plant file."""

from typing import Annotated, Literal, TypeAlias

import msgspec

from pidnn_kernel.files.schema import NonNegative, Positive, Table

Share: TypeAlias = Annotated[float, msgspec.Meta(ge=0, lt=1)]


class Limit(Table, frozen=True, kw_only=True):
    """A hard goal on an expression of the plant's signals, such as `mean(pump**2)`."""

    of: str
    max: float | None = None
    min: float | None = None

    def __post_init__(self) -> None:
        if self.max is None and self.min is None:
            raise ValueError("give max, min or both")
        if self.max is not None and self.min is not None and self.min > self.max:
            raise ValueError(f"min ({self.min:g}) is above max ({self.max:g})")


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
