"""Operating points: where a plant rests, and what the user asked of it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pidnn_kernel.arrays import Bools, Floats
from pidnn_kernel.errors import InputError


@dataclass(frozen=True, eq=False)
class OperatingPoint:
    """A plant at rest, in engineering units."""

    name: str
    state: Floats
    actuators: Floats
    disturbances: Floats
    measurements: Floats

    @property
    def inputs(self) -> Floats:
        return np.concatenate([self.actuators, self.disturbances])


@dataclass(frozen=True, eq=False)
class Request:
    """What is known of a rest point before it is found."""

    inputs: Floats
    """Actuators, then disturbances."""
    free: Bools
    """The inputs whose value is only a first guess."""
    sensors: Floats
    """Wanted values, and NaN where any will do."""
    state: Floats | None = None
    """A first guess, in place of the model's initial values."""


@dataclass(frozen=True, eq=False)
class Rest:
    state: Floats
    inputs: Floats
    sensors: Floats


def put(target: Floats, values: ArrayLike, what: str) -> None:
    """Copy one value for each signal, and refuse what NumPy would quietly repeat."""
    try:
        count = len(values)  # type: ignore[arg-type]
    except TypeError:
        count = 1
    try:
        if count == len(target):
            target[:] = values
            return
    except (TypeError, ValueError):
        pass
    raise InputError(f"{what}: expected {len(target)} number(s), in the plant's order, but got {values!r:.80}")
