"""The engine's noise, for a plant that is stepped outside it."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_tuner.engine.runs import Run
from pidnn_tuner.plants.plant import LoadedPlant

_BLOCK = 512


def noise_scales(plant: LoadedPlant, run: Run) -> Floats:
    """The deviation of each channel: sensors, measured disturbances, then the model's noise inputs."""
    read = [signal.noise for signal in plant.signals.readings]
    scales = np.append(read, np.ones(plant.graph.noise_count if plant.graph else 0))
    return np.zeros(len(scales)) if run.noise_seed is None else scales


def draws(seed: int, first: int, samples: int, width: int) -> Floats:
    """[sample][channel] of unit normals from sample `first` on, as `normal` in the engine's loop.c gives them."""
    z = np.arange(first * width, (first + samples) * width, dtype=np.uint64)
    z = (z + np.uint64((seed * 0xD1342543DE82EF95 + 1) % 2**64)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> 27) * np.uint64(0x94D049BB133111EB)
    z ^= z >> 31
    radius = np.sqrt(-2 * np.log(((z >> 32) + 0.5) * 2.0**-32))
    return np.reshape(radius * np.cos((z & 0xFFFFFFFF) * (2 * np.pi * 2.0**-32)), (samples, width))


def stream(seed: int, scales: Floats) -> Iterator[list[float]]:
    """One row of draws for each sample, times `scales`, without end."""
    for first in count(0, _BLOCK):
        yield from (draws(seed, first, _BLOCK, len(scales)) * scales).tolist()
