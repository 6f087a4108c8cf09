"""A scenario as the engine runs it: counted in samples, with one schedule for every signal."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from pidnn_kernel.arrays import Floats, Ints
from pidnn_kernel.errors import InputError
from pidnn_kernel.files.schema import find_name, whole
from pidnn_kernel.signals import names
from pidnn_tuner.brief.scenarios import Scenario
from pidnn_tuner.engine.series import scenario_series
from pidnn_tuner.plants.plant import LoadedPlant, OperatingPoint

MAX_SAMPLES = 20_000_000


@dataclass(frozen=True, eq=False)
class Run:
    """From sample `starts[j]` on, the channels are `values[j] + slopes[j] * elapsed samples`.

    The channels are the set points, the loads on the actuators, and the disturbances.
    """

    point: OperatingPoint
    samples: int
    starts: Ints
    values: Floats
    slopes: Floats
    score_from: int = 0
    noise_seed: int | None = None
    constants: Floats = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def of(
        cls,
        plant: LoadedPlant,
        scenario: Scenario,
        setpoints: Floats | None = None,
        seed: int = 0,
        point: OperatingPoint | None = None,
    ) -> Self:
        """`setpoints` hold until an event changes them; by default, the plant's.

        A scenario that names an operating point has that point's values as its set points, biases aside.
        """
        signals, sample_time = plant.signals, plant.sample_time
        if not scenario.duration / sample_time <= MAX_SAMPLES:
            raise InputError(
                f"{plant.source}: duration: {scenario.duration:g} is more than {MAX_SAMPLES:,} samples. "
                "Shorten it, or use a longer sample_time."
            )
        samples = max(1, round(scenario.duration / sample_time))
        setpoints = signals.setpoints if setpoints is None else setpoints
        if scenario.operating_point:
            points = {known.name: known for known in plant.points}
            point = points[find_name(scenario.operating_point, points, plant.source, "operating point")]
            biased = np.isin(names(signals.sensors), list(plant.structure.biases))
            setpoints = np.where(biased, setpoints, point.measurements)
        point = point or plant.points[0]
        series = scenario_series(plant, scenario)

        def first_sample(times: Floats | float) -> Ints:
            return np.asarray(np.clip(np.ceil(np.divide(times, sample_time) - 1e-6), 0, samples - 1), dtype=np.int64)

        knots: list[ArrayLike] = [
            [0.0],
            [event.at for event in scenario.events],
            *(time for time, _ in series.values()),
        ]
        starts = np.unique(first_sample(np.concatenate(knots)))
        rest = np.concatenate([setpoints, np.zeros(len(signals.actuators)), point.disturbances])
        values, slopes = np.tile(rest, (len(starts), 1)), np.zeros((len(starts), len(rest)))
        channels = names(signals.all)
        last = np.append(starts[1:], samples) - 1
        for name, (time, value) in series.items():
            first_value, last_value = (np.interp(k * sample_time, time, value) for k in (starts, last))
            values[:, channels.index(name)] = first_value
            slopes[:, channels.index(name)] = (last_value - first_value) / np.maximum(last - starts, 1)
        for event in sorted(scenario.events, key=lambda event: event.at):
            since = np.searchsorted(starts, first_sample(event.at))
            for key, changes, allowed in (
                ("sensor", event.setpoint, signals.sensors),
                ("actuator", event.load, signals.actuators),
                ("disturbance", event.disturbance, signals.disturbances),
            ):
                for name, level in changes.items():
                    channel = channels.index(find_name(name, names(allowed), f"{plant.source}: events", key))
                    values[since:, channel], slopes[since:, channel] = level, 0
        score_from = int(first_sample(scenario.score_from))
        return cls(
            point, samples, starts, values, slopes, score_from, whole(seed, "seed", 0) if scenario.noise else None
        )

    def shifted(self, shifts: Floats) -> Self:
        """With every set point moved by its shift."""
        return replace(self, values=self.values + np.append(shifts, np.zeros(self.values.shape[1] - len(shifts))))

    def channels(self) -> Floats:
        """[sample][channel], for a loop that runs outside the engine."""
        k = np.arange(self.samples)
        knot = np.searchsorted(self.starts, k, side="right") - 1
        return np.asarray(self.values[knot] + self.slopes[knot] * (k - self.starts[knot])[:, None])
