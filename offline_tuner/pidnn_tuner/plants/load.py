"""The ways in: a built-in name, a file, or a model that Python already holds."""

from pidnn_kernel.files.disk import PathLike
from pidnn_tuner.plants.file import Declaration, build_plant, read_plant
from pidnn_tuner.plants.plant import LoadedPlant


def load_plant(plant: PathLike | LoadedPlant) -> LoadedPlant:
    if isinstance(plant, LoadedPlant):
        return plant
    file, path = read_plant(plant)
    return build_plant(file, str(plant), path.absolute().parent)


def load_signals(plant: PathLike | LoadedPlant) -> Declaration:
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
