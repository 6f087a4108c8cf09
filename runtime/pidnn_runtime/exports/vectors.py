"""Test vectors: a short run of the Python controller that shows every constant and every mode at work."""

import math
import random
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from pidnn_kernel.controller import MODES, Controller
from pidnn_kernel.law.law import Law
from pidnn_kernel.signals import Signal

Command: TypeAlias = Literal["", "trip", "resume"]
AUTO, MANUAL, TRACKING = range(3)


@dataclass(frozen=True)
class Inputs:
    """One sample's inputs. The command comes before the step. A run starts from the first sample's `values`."""

    setpoints: list[float]
    measurements: list[float]
    disturbances: list[float]
    modes: list[int]
    values: list[float]
    command: Command = ""


@dataclass(frozen=True)
class Vector:
    inputs: Inputs
    outputs: list[float]
    status: int
    excess: list[float]
    """u - v in spans. It shows the weights even while an output is at a limit."""
    digest: int
    """CRC-32 of the state, little-endian."""


def apply(controller: Controller, inputs: Inputs) -> Vector:
    """Take one sample, and record all that an export must reproduce."""
    if inputs.command:
        getattr(controller, inputs.command)()
    for h, (mode, value) in enumerate(zip(inputs.modes, inputs.values, strict=True)):
        controller.set_mode(h, MODES[mode], value)
    outputs = controller.step(inputs.setpoints, inputs.measurements, inputs.disturbances).tolist()
    state = controller.state.astype(np.dtype(controller.law.precision).newbyteorder("<"))
    excess = state[5 * len(inputs.setpoints) + 2 * len(outputs) :][: len(outputs)]
    return Vector(inputs, outputs, int(controller.status), excess.tolist(), zlib.crc32(state.tobytes()))


def make_vectors(law: Law) -> list[Vector]:
    script = list(_script(law))
    controller = Controller(law)
    controller.start(script[0].values)
    return [apply(controller, inputs) for inputs in script]


def _script(law: Law) -> Iterator[Inputs]:
    signals = law.signals
    count = len(signals.actuators)
    draw = random.Random(0).random  # The one generator that Python promises never to change.

    def around_middle(group: tuple[Signal, ...], width: float) -> list[float]:
        # Few digits keep the vectors readable.
        values = [round(s.min + s.span * (0.5 + width * (draw() - 0.5)), 4 - int(math.log10(s.span))) for s in group]
        return np.array(values, dtype=law.precision).tolist()  # type: ignore[no-any-return]

    def sample(width: float, *modes: int) -> Inputs:
        """The actuators take the `modes` in turn."""
        readings = (around_middle(group, width) for group in (signals.sensors, signals.sensors, signals.measured))
        setpoints, measurements, disturbances = readings
        in_turn = [modes[h % len(modes)] for h in range(count)]
        return Inputs(setpoints, measurements, disturbances, in_turn, around_middle(signals.actuators, 0.8))

    def blind(inputs: Inputs) -> Inputs:
        return replace(inputs, measurements=[math.nan, *inputs.measurements[1:]])

    yield from (sample(0.01, AUTO) for _ in range(5))
    # Large errors of one sign for long enough to show the integral weights, and to reach the limits.
    for _ in range(3):
        yield from [sample(0.9, AUTO)] * 4
    for modes in ((MANUAL, AUTO), (AUTO, TRACKING), (TRACKING, MANUAL), (AUTO,)):
        yield from (sample(0.5, *modes) for _ in range(3))
    yield blind(sample(0.1, AUTO))
    yield sample(0.1, AUTO)
    yield blind(sample(0.1, MANUAL, AUTO))
    yield replace(sample(0.1, AUTO), command="trip")
    yield sample(0.1, AUTO)
    yield replace(sample(0.1, AUTO), command="resume")
    yield sample(0.1, AUTO)
