"""QPSO with a growing step and Cauchy mutation: Wu, equations 9 to 12."""

import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.files.schema import NonNegative, Table
from pidnn_tuner.optimizers.methods.interface import Probability, Swarm
from pidnn_tuner.optimizers.methods.qpso import attractors, jump


class IqpsoOptions(Table, frozen=True):
    alpha_start: NonNegative = 0.01
    mutation_probability: Probability = 0.5


class Iqpso(Swarm):
    Options = IqpsoOptions
    options: IqpsoOptions

    def move(self) -> Floats:
        x, rng = self.candidates, self.rng
        alpha = self.options.alpha_start + rng.random() * (self.generation / self.setup.generations) ** 2
        mean_best = self.pbest.mean(axis=0)
        centre, distance = attractors(self), mean_best - x

        # One draw a particle, not a coordinate: only this reading solves the paper's Zakharov problems.
        mutants = rng.random(len(x)) < self.options.mutation_probability
        p = centre[mutants]
        cauchy = np.tan(np.pi * (rng.random(p.shape, np.float32) - 0.5))
        centre[mutants] = p + (mean_best - p) * cauchy
        distance[mutants] = p - x[mutants]
        return jump(self, centre, distance, alpha)
