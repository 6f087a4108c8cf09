"""Quantum-behaved particle swarm optimization: Wu, equations 3 to 6."""

import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.files.schema import Positive, Table
from pidnn_tuner.optimizers.methods.interface import Swarm


class QpsoOptions(Table, frozen=True):
    alpha_start: Positive = 1.0
    alpha_end: Positive = 0.5


class Qpso(Swarm):
    Options = QpsoOptions
    options: QpsoOptions

    def move(self) -> Floats:
        start, end = self.options.alpha_start, self.options.alpha_end
        alpha = start + (end - start) * self.generation / self.setup.generations
        mean_best = self.pbest.mean(axis=0)
        return jump(self, attractors(self), mean_best - self.candidates, alpha)


def attractors(swarm: Swarm) -> Floats:
    """p = phi pbest + (1 - phi) gbest"""
    p = swarm.pbest - swarm.gbest
    p *= swarm.rng.random(p.shape, np.float32)
    p += swarm.gbest
    return p


def jump(swarm: Swarm, centre: Floats, distance: Floats, alpha: float) -> Floats:
    """x = centre +- alpha |distance| ln(1/u), written over `distance`."""
    # One draw in (-1, 1), never 0, gives both u and the sign. A random sign makes |.| needless.
    u = swarm.rng.random(centre.shape, np.float32)
    u *= 2
    u -= 1 - 2.0**-24
    distance *= np.copysign(alpha * np.log(np.abs(u)), u)
    distance += centre
    return swarm.setup.clip(distance)
