"""Particle swarm optimization with a constriction factor: Ye and Li, equations 2 and 3."""

from collections.abc import Iterator

import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.files.schema import NonNegative, Positive, Table
from pidnn_tuner.optimizers.methods.interface import Probability, Setup, Swarm


class PsoOptions(Table, frozen=True):
    chi: Positive = 0.72984
    c1: NonNegative = 2.05
    c2: NonNegative = 2.05
    rebound: Probability = 0.5


class Pso(Swarm):
    Options = PsoOptions
    options: PsoOptions

    def __init__(self, setup: Setup, options: PsoOptions) -> None:
        super().__init__(setup, options)
        self.x = self.candidates.copy()
        self.v = np.zeros_like(self.x)
        self.scratch = np.empty_like(self.x)
        self.factors = _factors(self.rng, options, self.x.shape)

    def move(self) -> Floats:
        x, v, scratch = self.x, self.v, self.scratch
        c1_r1, c2_r2 = next(self.factors)

        # v = chi (v + c1 r1 (pbest - x) + c2 r2 (gbest - x)), without a temporary array for each term
        v += np.multiply(np.subtract(self.pbest, x, scratch), c1_r1, scratch)
        v += np.multiply(np.subtract(self.gbest, x, scratch), c2_r2, scratch)
        v *= self.options.chi
        unbounded = np.add(x, v, scratch)

        # If walls only stopped particles, the whole swarm could land on one and never leave it.
        self.setup.clip(unbounded, x)
        np.multiply(v, -self.options.rebound, v, where=x != unbounded)
        return x


def _factors(rng: np.random.Generator, options: PsoOptions, shape: tuple[int, ...]) -> Iterator[tuple[Floats, Floats]]:
    """c1 r1 and c2 r2 for each generation. A small swarm draws many at once: its time goes on calls."""
    block = (1 + 8192 // (shape[0] * shape[1]), *shape)
    while True:
        r1, r2 = rng.random(block), rng.random(block)
        r1 *= options.c1
        r2 *= options.c2
        yield from zip(r1, r2, strict=True)
