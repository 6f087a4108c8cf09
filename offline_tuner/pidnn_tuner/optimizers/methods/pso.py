"""Particle swarm optimization with a constriction factor: Ye and Li, equations 2 and 3."""

import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.files.schema import NonNegative, Positive, Table
from pidnn_tuner.optimizers.methods.interface import Setup, Swarm


class PsoOptions(Table):
    chi: Positive = 0.72984
    c1: NonNegative = 2.05
    c2: NonNegative = 2.05


class Pso(Swarm):
    Options = PsoOptions
    options: PsoOptions

    def __init__(self, setup: Setup, options: PsoOptions) -> None:
        super().__init__(setup, options)
        self.x = self.candidates.copy()
        self.v = np.zeros_like(self.x)
        self.pull = np.empty_like(self.x)

    def move(self) -> Floats:
        x, v, pull = self.x, self.v, self.pull
        r1, r2 = self.rng.random((2, *x.shape), np.float32)

        # v = chi (v + c1 r1 (pbest - x) + c2 r2 (gbest - x)), without a temporary array for each term
        v += np.multiply(np.subtract(self.pbest, x, out=pull), self.options.c1 * r1, out=pull)
        v += np.multiply(np.subtract(self.gbest, x, out=pull), self.options.c2 * r2, out=pull)
        v *= self.options.chi
        x += v

        # A particle that kept its speed at a wall would stick to it.
        inside = (x >= self.setup.lower) & (x <= self.setup.upper)
        v *= inside
        return self.setup.clip(x)
