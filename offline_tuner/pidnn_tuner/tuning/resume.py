"""What a tune's checkpoint must match. One journal runs through the swarm, the polish and every restart."""

import hashlib

import msgspec

from pidnn_kernel import __version__
from pidnn_kernel.files.disk import PathLike
from pidnn_tuner.engine.series import scenario_series
from pidnn_tuner.optimizers.checkpoint import Checkpoint, Journal
from pidnn_tuner.plants.plant import LoadedPlant
from pidnn_tuner.tuning.result import Settings


def open_journal(checkpoint: PathLike | Checkpoint, plant: LoadedPlant, settings: Settings) -> Journal:
    """Refuses the file of another plant, other goals, other disturbances or other settings."""
    brief = (plant.sample_time, plant.goals, plant.model_error, plant.structure, plant.scenarios)
    disturbances = hashlib.sha256()
    for name in plant.goals.scenarios:
        for time, values in scenario_series(plant, plant.scenarios[name]).values():
            disturbances.update(time.tobytes() + values.tobytes())
    identity = {
        "version": __version__,
        "plant's hash": plant.hash[:16],
        "goals' hash": hashlib.sha256(msgspec.json.encode(brief, enc_hook=repr)).hexdigest()[:16],
        "disturbances' hash": disturbances.hexdigest()[:16],
        **{name: getattr(settings, name) for name in ("preset", "optimizer", "seed", "precision", "effort")},
    }
    return Journal(checkpoint if isinstance(checkpoint, Checkpoint) else Checkpoint(checkpoint), **identity)
