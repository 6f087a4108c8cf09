"""The tunable part of a controller, in scaled units."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from pidnn_kernel.arrays import Floats

P, I, D = range(3)  # noqa: E741


@dataclass(frozen=True, eq=False)
class Weights:
    """The weights of one controller or, with one more leading axis on every array, of a batch.

    Filters are time constants in the controller's time unit; 0 is off. Disturbances are the measured ones.
    """

    input: Floats
    """a and b: [sensor][P, I, D][set point, measurement]."""
    output: Floats
    """W: [sensor][P, I, D][actuator]."""
    feedforward: Floats
    """[disturbance][actuator]."""
    tracking: Floats
    """A: [actuator][actuator]."""
    sensor_filter: Floats
    derivative_filter: Floats
    disturbance_filter: Floats

    def feedback_gains(self) -> Floats:
        """[P, I, D][actuator][sensor], per sample, acting on minus the measurement."""
        return np.moveaxis(-self.output * self.input[..., 1:], -3, -1)

    def setpoint_gains(self) -> Floats:
        """[P, I, D][actuator][sensor], per sample, acting on the set point."""
        return np.moveaxis(self.output * self.input[..., :1], -3, -1)

    def __getitem__(self, index: int | slice | None) -> Self:
        """Part of a batch. `weights[None]` is a batch of one."""
        return type(self)(*(getattr(self, field.name)[index] for field in fields(self)))


def filter_pole(time_constant: Floats, sample_time: float) -> Floats:
    """The backward-difference pole of a first-order filter."""
    return time_constant / (time_constant + sample_time)
