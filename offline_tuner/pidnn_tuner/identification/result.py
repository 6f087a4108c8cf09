"""What `identify` returns."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from pidnn_kernel.arrays import Floats
from pidnn_kernel.errors import CheckError, InputError
from pidnn_kernel.files.disk import PathLike, set_aside, write_file
from pidnn_kernel.signals import Signal, Signals, names
from pidnn_kernel.verdict import Check
from pidnn_tuner.identification.logs import Record
from pidnn_tuner.identification.model import Element, SensorModel
from pidnn_tuner.identification.plant_file import element_keys, plant_text

if TYPE_CHECKING:
    from pidnn_tuner.plants.plant import LoadedPlant


@dataclass(frozen=True)
class Comparison:
    """A stretch of log, and the model's free run over it as [sensor][sample]."""

    record: Record
    modelled: Floats
    validation: bool


@dataclass(frozen=True)
class Identification:
    """A model, the evidence for it, and whether it can be trusted. A refused one gives no plant and no file."""

    name: str
    signals: Signals = field(repr=False)
    sample_time: float | None
    fit: dict[str, float]
    """For each sensor, the free-run fit on held-out data, in percent."""
    checks: tuple[Check, ...] = field(repr=False)
    next_test: str
    """For a refused model, the plant test to run."""
    repairs: tuple[str, ...]
    notes: tuple[str, ...]
    models: tuple[SensorModel, ...] = field(repr=False)
    comparisons: tuple[Comparison, ...] = field(repr=False)

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    @property
    def inputs(self) -> tuple[Signal, ...]:
        return (*self.signals.actuators, *self.signals.disturbances)

    @property
    def families(self) -> dict[str, str]:
        return {sensor.name: model.family.name for sensor, model in zip(self.signals.sensors, self.models, strict=True)}

    @cached_property
    def elements(self) -> dict[str, dict[str, Element]]:
        """By sensor, then by actuator or disturbance."""
        inputs = names(self.inputs)
        return {
            sensor.name: dict(zip(inputs, model.elements, strict=True))
            for sensor, model in zip(self.signals.sensors, self.models, strict=True)
        }

    @cached_property
    def plant(self) -> "LoadedPlant":
        """The plant that the saved file describes, ready for `tune`."""
        from pidnn_tuner.plants.file import build_plant, parse_plant

        return build_plant(parse_plant(self._accepted_text(), self.name), self.name)

    def save(self, path: PathLike) -> Path | None:
        """Write the plant file. An earlier one may hold limits and goals, so it is renamed; returns its new name."""
        content = self._accepted_text().encode()
        older = set_aside(path) if Path(path).is_file() and Path(path).read_bytes() != content else None
        write_file(path, content)
        return older

    def save_report(self, path: PathLike) -> None:
        """Write an HTML page of the model over the data, and its step responses."""
        from pidnn_tuner.identification.report import write_report

        write_report(self, path)

    def simulate(self, inputs: ArrayLike, sample_time: float) -> Floats:
        """The sensors' deviations [sample][sensor] from rest, for the inputs' deviations [sample][input]."""
        moves = np.asarray(inputs, dtype=np.float64)
        if moves.shape[1:] != self.models[0].input_scales.shape or not sample_time > 0:
            raise InputError(f"give inputs as [sample][{len(self.models[0].input_scales)}], and a sample time above 0")
        return np.column_stack([model.from_rest(moves.T, sample_time) for model in self.models])

    def summary(self) -> dict[str, object]:
        """What `pidnn identify --json` prints."""

        def keys(element: Element) -> dict[str, object]:
            given = {key: value for key, value in element_keys(element).items() if value is not None}
            ends = [element.gain - element.margin, element.gain + element.margin]
            return {"gain": element.gain, "gain_range": ends, "delay": 0.0} | given

        return {
            "passed": self.passed,
            "fit": self.fit,
            "families": self.families,
            "model": {sensor: {name: keys(e) for name, e in row.items()} for sensor, row in self.elements.items()},
            "noise": {sensor.name: sensor.noise for sensor in self.signals.sensors},
            "time_unit": self.signals.time_unit,
            "sample_time": self.sample_time,
            "guessed": [signal.name for signal in self.signals.all if signal.guessed],
            "checks": self.checks,
            "next_test": self.next_test,
            "repairs": self.repairs,
            "notes": self.notes,
        }

    def _accepted_text(self) -> str:
        if not self.passed:
            reasons = "; ".join(str(check) for check in self.checks if not check.passed)
            raise CheckError(f"the model is refused: {reasons}. {self.next_test}")
        return plant_text(self)
