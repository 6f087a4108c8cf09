"""Plant files, and the built-in plants that are written as such."""

import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from pidnn_kernel.errors import InputError
from pidnn_kernel.files.disk import PathLike, read_text
from pidnn_kernel.files.schema import Positive, Table, parse_toml, suggest
from pidnn_kernel.signals import (
    Actuator,
    ActuatorKeys,
    Disturbance,
    DisturbanceKeys,
    Sensor,
    SensorKeys,
    SignalKeys,
    Signals,
    TimeUnit,
)
from pidnn_tuner.brief.goals import Goals, ModelError, Structure
from pidnn_tuner.brief.scenarios import Scenario
from pidnn_tuner.plants.catalogue import builtin_paths
from pidnn_tuner.plants.models.equations import equation_model
from pidnn_tuner.plants.models.matrices import state_space_model, transfer_model
from pidnn_tuner.plants.models.model import Model
from pidnn_tuner.plants.models.table import ModelTable
from pidnn_tuner.plants.plant import LoadedPlant

FORMAT = 1
S = TypeVar("S", Sensor, Actuator, Disturbance)


class PlantFile(Table, frozen=True, kw_only=True):
    format: int = FORMAT
    name: str = ""
    description: str = ""
    time_unit: TimeUnit = "s"
    sample_time: Positive | None = None
    actuators: dict[str, ActuatorKeys]
    sensors: dict[str, SensorKeys]
    disturbances: dict[str, DisturbanceKeys] = {}
    model: ModelTable | None = None
    operating_points: dict[str, dict[str, float]] = {}
    goals: Goals = Goals()
    model_error: ModelError = ModelError()
    structure: Structure = Structure()
    scenarios: dict[str, Scenario] = {}

    def signals(self, source: str) -> Signals:
        """With the midpoint for each nominal value that is not given."""
        try:
            return Signals(
                sensors=_named(self.sensors, Sensor),
                actuators=_named(self.actuators, Actuator),
                disturbances=_named(self.disturbances, Disturbance),
                time_unit=self.time_unit,
            )
        except ValueError as error:
            raise InputError(f"{source}: sensors, actuators and disturbances: {error}") from None

    @property
    def nominal(self) -> dict[str, float]:
        """The nominal values that are given."""
        tables: dict[str, SignalKeys] = {**self.sensors, **self.actuators, **self.disturbances}
        return {name: keys.nominal for name, keys in tables.items() if keys.nominal is not None}


def _named(tables: Mapping[str, SignalKeys], kind: type[S]) -> tuple[S, ...]:
    signals = []
    for name, keys in tables.items():
        nominal = (keys.min + keys.max) / 2 if keys.nominal is None else keys.nominal
        given: dict[str, Any] = {"name": name, "nominal": nominal}
        signals.append(kind(**msgspec.structs.asdict(keys) | given))
    return tuple(signals)


class Declaration(NamedTuple):
    """What a plant file says even before it has a model."""

    name: str
    signals: Signals
    sample_time: float | None


def locate(plant: PathLike) -> Path:
    """The file of a built-in name, or else the path itself."""
    builtins = builtin_paths()
    if isinstance(plant, str) and plant.casefold() in builtins:
        return builtins[plant.casefold()]
    path = Path(plant)
    if path.suffix.casefold() == ".fmu":
        raise InputError(f'{plant}: an FMU needs a plant file with its signals and, under [model], fmu = "{path.name}"')
    if not path.suffix and len(path.parts) <= 1 and not os.path.exists(path):  # noqa: PTH110 - never raises
        raise InputError(f"{plant}: no such file or built-in plant. {suggest(str(plant), builtins)}")
    return path


def parse_plant(text: str, source: str) -> PlantFile:
    # A newer file has keys that we do not know, and its version says more than the first of them would.
    if (version := re.search(r"(?im)^\s*format\s*=\s*(\d{1,9})\s*(#.*)?$", text)) and int(version[1]) > FORMAT:
        raise InputError(f"{source}: format: {version[1]} is newer than this pidnn reads ({FORMAT}). Upgrade pidnn.")
    return parse_toml(text, PlantFile, source)


def read_plant(plant: PathLike) -> tuple[PlantFile, Path]:
    path = locate(plant)
    text = path.read_text("utf-8") if path in builtin_paths().values() else read_text(path)
    file = parse_plant(text, str(plant))
    return msgspec.structs.replace(file, name=file.name or path.stem), path


def build_plant(file: PlantFile, source: str, folder: Path | None = None, *, allow_fmu: bool = False) -> LoadedPlant:
    """The plant that a parsed file describes. `source` names it in errors, and `folder` is where it lives."""
    signals, table = file.signals(source), file.model
    digest = hashlib.sha256(msgspec.json.encode(file))
    model: Model
    if table is None:
        raise InputError(f"{source}: model: missing. Add one, or fit one to logged data with `pidnn identify`.")
    if table.transfer is not None:
        model = transfer_model(table.transfer, signals, source)
    elif table.state_space is not None:
        model = state_space_model(table.state_space, signals, source)
    elif table.fmu is not None:
        from pidnn_tuner.plants.models.fmu import fmu_model

        model = fmu_model((folder or Path()) / table.fmu, table.parameters, signals, source, allowed=allow_fmu)
        digest.update(model.digest)
    else:
        model = equation_model(table, signals, source)
    return LoadedPlant(
        model,
        name=file.name,
        hash=digest.hexdigest(),
        sample_time=file.sample_time,
        nominal=file.nominal,
        operating_points=file.operating_points,
        goals=file.goals,
        model_error=file.model_error,
        structure=file.structure,
        scenarios=file.scenarios,
        folder=folder,
    )
