"""A running plant behind its instruments, going through a scenario."""

import math
import time
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import repeat
from typing import Any, NamedTuple

import msgspec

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
        self._run, self._starts = run, run.starts.tolist()
        self._values, self._slopes = run.values.tolist(), run.slopes.tolist()
        self._plant: Any = plant.start(run.point)
        if plant.graph and substeps:
            self._plant = GraphPlant(replace(plant.graph, substeps=substeps), run.point, plant.graph.parameters, None)
        self._sensors, self._inputs = len(signals.sensors), len(signals.sensors) + len(signals.actuators)
        self._measured = [self._inputs + k for k, signal in enumerate(signals.disturbances) if signal.measured]
        scales = noise_scales(plant, run)
        self._noise = stream(run.noise_seed or 0, scales) if scales.any() else repeat(scales.tolist())
        truth = self._truth(self._plant.reset())
        rest = [*truth[: self._sensors], *(run.point.disturbances[k - self._inputs] for k in self._measured)]
        self._spoil_readings = Spoiler(faults.readings, rest, 3 * seed)
        self._spoil_outputs = Spoiler(faults.actuators, self.outputs, 3 * seed + 1)
        self._observe(0, truth, self.outputs)

    def command(self, outputs: Mapping[int, float], *, beat: bool = True) -> bool:
        """Set some actuators, by index. Sets none and returns False if a value is not finite."""
        if not all(map(math.isfinite, outputs.values())):
            return False
        self.outputs = [outputs.get(h, value) for h, value in enumerate(self.outputs)]
        self.written.update(outputs)
        if beat:
            self.last_beat = time.monotonic()
        return True

    def advance(self) -> None:
        """Let one sample pass."""
        tick, channels = self.sample.tick, self._channels
        self.written = set()
        wanted = zip(self._spoil_outputs(tick, self.outputs), self.signals.actuators, strict=True)
        positions = [min(max(value, actuator.min), actuator.max) for value, actuator in wanted]
        loaded = zip(positions, self.strengths, channels[self._sensors : self._inputs], strict=True)
        inputs = [position * strength + load for position, strength, load in loaded]
        model_noise = self._draws[len(self.sample.readings) :]
        sensors = self._plant.step(inputs, channels[self._inputs :], *([model_noise] if model_noise else []))
        self._observe(tick + 1, self._truth(sensors), positions)

    def _truth(self, sensors: Floats) -> list[float]:
        return [*sensors.tolist(), *self._plant.outputs.tolist()]

    def _observe(self, tick: int, truth: list[float], positions: Sequence[float]) -> None:
        k = min(tick, self._run.samples - 1)
        knot = bisect_right(self._starts, k) - 1
        elapsed = k - self._starts[knot]
        self._channels = [v + slope * elapsed for v, slope in zip(self._values[knot], self._slopes[knot], strict=True)]
        self._draws = next(self._noise)
        clean = truth[: self._sensors] + [self._channels[k] for k in self._measured]
        noisy = [value + noise for value, noise in zip(clean, self._draws, strict=False)]
        self.sample = Sample(tick, self._channels[: self._sensors], truth, self._spoil_readings(tick, noisy), positions)
