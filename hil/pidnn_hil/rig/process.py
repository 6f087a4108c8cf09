"""A running plant behind its instruments, going through a scenario."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count, repeat
from operator import add, mul
from typing import Any, NamedTuple

import msgspec
import numpy as np

from pidnn_hil.rig.faults import Faults, Spoiler
from pidnn_hil.rig.noise import noise_scales, stream
from pidnn_kernel.arrays import Floats
from pidnn_kernel.signals import Actuator
from pidnn_tuner.engine.runs import Run
from pidnn_tuner.plants.graph import GraphPlant
from pidnn_tuner.plants.plant import LoadedPlant


class Sample(NamedTuple):
    """The plant at one instant, in engineering units."""

    tick: int
    setpoints: Sequence[float]
    truth: Sequence[float]
    """The sensors' true values, then the unmeasured outputs."""
    readings: Sequence[float]
    """Sensors, then measured disturbances, with their noise and faults."""
    positions: Sequence[float]
    """Where the actuators stood during the sample before."""


class Process:
    """`sample` and `outputs` are only ever replaced whole, so another thread never sees half of either.

    `actuators` gives the end stops; by default the plant's. `substeps` refines the model's integration.
    """

    def __init__(
        self,
        plant: LoadedPlant,
        run: Run,
        faults: Faults,
        seed: int = 0,
        actuators: tuple[Actuator, ...] | None = None,
        substeps: int | None = None,
    ) -> None:
        self.signals = signals = msgspec.structs.replace(plant.signals, actuators=actuators or plant.signals.actuators)
        self.outputs: Sequence[float] = run.point.actuators.tolist()
        """As they were written, which may be beyond the end stops."""
        self.strengths = [1.0] * len(self.outputs)
        self.written: set[int] = set()
        """The actuators that were written since the last sample."""
        self.last_beat: float | None = None
        self._schedule, self._has_outputs = _schedule(run), bool(plant.output_names)
        self._stops = [(actuator.min, actuator.max) for actuator in signals.actuators]
        self._plant: Any = plant.start(run.point)
        if plant.graph and substeps:
            self._plant = GraphPlant(replace(plant.graph, substeps=substeps), run.point, plant.graph.parameters, None)
        self._sensors, self._inputs = len(signals.sensors), len(signals.sensors) + len(signals.actuators)
        self._measured = [self._inputs + k for k, signal in enumerate(signals.disturbances) if signal.measured]
        scales = noise_scales(plant, run)
        self._noise = stream(run.noise_seed or 0, scales) if scales.any() else None
        self._draws: list[float] = scales.tolist()
        truth = self._truth(self._plant.reset())
        rest = [*truth[: self._sensors], *(run.point.disturbances[k - self._inputs] for k in self._measured)]
        self._spoil_readings = Spoiler(faults.readings, rest, 3 * seed)
        self._spoil_outputs = Spoiler(faults.actuators, self.outputs, 3 * seed + 1)
        self._observe(0, truth, self.outputs)

    def command(self, outputs: Mapping[int, float], *, beat: bool = True) -> bool:
        """Set some actuators, by index. Sets none and returns False if a value is not finite."""
        if not all(map(math.isfinite, outputs.values())):
            return False
        self.outputs = [*map(outputs.get, count(), self.outputs)]
        self.written.update(outputs)
        if beat:
            self.last_beat = time.monotonic()
        return True

    def advance(self) -> None:
        """Let one sample pass."""
        tick, channels = self.sample.tick, self._channels
        self.written = set()
        wanted = zip(self._spoil_outputs(tick, self.outputs), self._stops, strict=False)
        positions = [low if value < low else high if value > high else value for value, (low, high) in wanted]
        inputs = [*map(add, map(mul, positions, self.strengths), channels[self._sensors : self._inputs])]
        if model_noise := self._draws[len(self.sample.readings) :]:
            sensors = self._plant.step(inputs, channels[self._inputs :], model_noise)
        else:
            sensors = self._plant.step(inputs, channels[self._inputs :])
        self._observe(tick + 1, self._truth(sensors), positions)

    def _truth(self, sensors: Floats) -> list[float]:
        return [*sensors.tolist(), *self._plant.outputs.tolist()] if self._has_outputs else sensors.tolist()

    def _observe(self, tick: int, truth: list[float], positions: Sequence[float]) -> None:
        self._channels = channels = next(self._schedule)
        readings = [*truth[: self._sensors], *map(channels.__getitem__, self._measured)]
        if self._noise:
            self._draws = next(self._noise)
            readings = [*map(add, readings, self._draws)]
        self.sample = Sample(tick, channels[: self._sensors], truth, self._spoil_readings(tick, readings), positions)


def _schedule(run: Run) -> Iterator[list[float]]:
    """The run's channels at each sample. After its end the last values hold."""
    lengths = np.diff(run.starts, append=run.samples).tolist()
    for length, values, slopes in zip(lengths, run.values.tolist(), run.slopes.tolist(), strict=True):
        if any(slopes):
            for elapsed in range(length):
                yield (last := [value + slope * elapsed for value, slope in zip(values, slopes, strict=True)])
        else:
            yield from repeat(last := values, length)
    yield from repeat(last)
