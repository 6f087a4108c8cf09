"""Disturbances over time."""

from pathlib import Path

import msgspec
import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.errors import InputError
from pidnn_kernel.files.disk import PathLike
from pidnn_kernel.signals import names
from pidnn_tuner.brief.scenarios import Scenario
from pidnn_tuner.plants.plant import LoadedPlant


def scenario_series(plant: LoadedPlant, scenario: Scenario) -> dict[str, tuple[Floats, Floats]]:
    """Times and values, for each disturbance that the scenario's table has. Runs interpolate between them."""
    if scenario.disturbances is None:
        return {}
    from pidnn_tuner.tables.table import read_table

    path = (plant.folder or Path()) / scenario.disturbances
    wanted = names(plant.signals.disturbances)
    table = read_table(path, wanted, time_unit=plant.signals.time_unit)
    for column in table.columns:
        if np.isnan(column.values).any():
            raise InputError(f"{path}: {column.name} has cells that are not numbers")
    return {name: (column.time, column.values) for name, column in zip(wanted, table.columns, strict=True)}


def scenario_for(plant: LoadedPlant, path: PathLike) -> Scenario:
    """The scenario that plays a table of disturbances: the plant's first that has any, or one as long as the table."""
    table = str(Path(path).absolute())
    for name in (*plant.goals.scenarios, *plant.scenarios):
        if plant.scenarios[name].disturbances:
            return msgspec.structs.replace(plant.scenarios[name], disturbances=table)
    series = scenario_series(plant, Scenario(duration=1, disturbances=table))
    return Scenario(duration=max(time[-1] for time, _ in series.values()) + plant.sample_time, disturbances=table)
