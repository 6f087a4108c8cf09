"""Differential evolution, DE/rand/1/bin: Ye and Li, equations 5 to 7."""

import numpy as np

from pidnn_kernel.arrays import Floats, Ints
from pidnn_kernel.files.schema import Positive, Table
from pidnn_tuner.optimizers.methods.interface import Probability, Setup, Swarm


class DeOptions(Table, frozen=True):
    mutation: Positive = 0.5
    recombination: Probability = 0.9


class De(Swarm):
    Options = DeOptions
    options: DeOptions

    def move(self) -> Floats:
        return trials(self.pbest, self.setup, self.options.mutation, self.options.recombination)


def trials(x: Floats, setup: Setup, mutation: float, recombination: float) -> Floats:
    """One trial vector for each row of `x`."""
    size, dimensions = x.shape
    r1, r2, r3 = donors(size, setup.rng)
    u = x[r2]
    u -= x[r3]
    u *= mutation
    u += x[r1]

    inherited = setup.rng.random(x.shape, np.float32) >= recombination
    inherited[np.arange(size), setup.rng.integers(dimensions, size=size)] = False
    np.putmask(u, inherited, x)
    return setup.clip(u)


def donors(size: int, rng: np.random.Generator) -> Ints:
    """[3][member]: three distinct other members for each, uniformly, in time linear in `size`."""
    a, b, c = (rng.random((3, size)) * [[size - 1], [size - 2], [size - 3]]).astype(np.int64)
    # Each draw counts among the members still free, so it steps over those already taken.
    c += c >= b
    b += b >= a
    c += c >= a
    members: Ints = (np.array([a, b, c]) + np.arange(1, size + 1)) % size
    return members
