"""The ways in: a built-in name, a file, or a model that Python already holds."""

import os
from typing import Any, TypeAlias

from msgspec.structs import replace
from numpy.typing import ArrayLike

from pidnn_kernel.errors import InputError
from pidnn_kernel.files.disk import PathLike
from pidnn_tuner.plants.file import Declaration, build_plant, read_plant
from pidnn_tuner.plants.plant import LoadedPlant
from pidnn_tuner.plants.python import SignalsLike, from_control, make_plant

PlantLike: TypeAlias = PathLike | LoadedPlant


def load_plant(
    plant: PlantLike | Any,
    *,
    signals: SignalsLike | None = None,
    sample_time: float | None = None,
    delays: ArrayLike | None = None,
    allow_fmu: bool = False,
) -> LoadedPlant:
    """Load a plant, find its rest point, and choose how to integrate it.

    Parameters
    ----------
    plant
        A built-in name, a plant file, a python-control system, or an object with `step`.
        For functions, see `make_plant`.
    signals
        For a system or an object, as `make_plant` takes them. A system without them gets ranges of -1 to 1, marked
        as guessed.
    sample_time
        In place of the plant's own.
    delays
        The dead times of a linear python-control system, which has none of its own: one for all, one for each
        input, or [output][input]. They are exact, so leave out any Padé approximation.
    allow_fmu
        Run the FMU that the file names. An FMU is a program: allow only one that you trust.

    Examples
    --------
    >>> plant = pidnn.load_plant("wood-berry")
    >>> plant.reset()
    array([0., 0.])
    """
    if hasattr(plant, "isdtime"):
        return from_control(plant, signals, sample_time, delays)
    if delays is not None:
        raise InputError("delays: only a python-control system takes them here. Put them in the model.")
    if isinstance(plant, str | os.PathLike | LoadedPlant):
        if signals is not None:
            raise InputError(f"{plant}: signals: this plant has its own. Leave them out.")
        if not isinstance(plant, LoadedPlant):
            file, path = read_plant(plant)
            file = replace(file, sample_time=file.sample_time or sample_time)
            plant = build_plant(file, str(plant), path.absolute().parent, allow_fmu=allow_fmu)
        return plant if sample_time is None else plant.resampled(sample_time)
    if hasattr(plant, "step") and signals is not None:
        return make_plant(signals, stepper=plant, sample_time=sample_time)
    raise InputError(
        f"plant: a {type(plant).__name__} does not say what its signals and states are. "
        "Pass it to pidnn.make_plant, or give a built-in name, a plant file or a python-control system."
    )


def load_signals(plant: PlantLike) -> Declaration:
    """The name, signals and sample time of a plant, which may be a file that has no model yet.

    Examples
    --------
    >>> name, signals, sample_time = pidnn.load_signals("wood-berry")
    """
    if not isinstance(plant, LoadedPlant):
        file, path = read_plant(plant)
        signals = file.signals(str(plant))
        if file.model is None or (file.sample_time and len(file.nominal) == len(signals.all)):
            return Declaration(file.name, signals, file.sample_time)
        plant = build_plant(file, str(plant), path.absolute().parent)
    return Declaration(plant.name, plant.signals, plant.sample_time)
