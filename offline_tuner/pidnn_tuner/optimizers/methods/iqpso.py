"""QPSO with a growing step and Cauchy mutation: Wu, equations 9 to 12."""

import math

import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.files.schema import NonNegative, Table
from pidnn_tuner.optimizers.methods.interface import Probability, Swarm
from pidnn_tuner.optimizers.methods.qpso import attractors, jump

_DRIFT_GENERATIONS = 50


class IqpsoOptions(Table, frozen=True):
    alpha_start: NonNegative = 0.01
    mutation_probability: Probability = 0.5
    scouts: Probability = 0.0


class Iqpso(Swarm):
    Options = IqpsoOptions
    options: IqpsoOptions
    trail: tuple[Floats, ...] = ()  # the best point at two earlier times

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
        moved = jump(self, centre, distance, alpha)
        return self._send_scouts(moved) if self.options.scouts else moved

    def _send_scouts(self, x: Floats) -> Floats:
        """Not in the paper. Steps shrink with the swarm's spread, so a swarm that loses it early only creeps.

        Some particles move one variable by a step borrowed from another. As many follow the best point's drift.
        """
        rng, best, span = self.rng, self.gbest, self.setup.upper - self.setup.lower
        if self.generation % _DRIFT_GENERATIONS == 1:
            self.trail = (*self.trail[-1:], best.copy())
        count = math.ceil(self.options.scouts * len(x))
        borrowers, followers = rng.integers(len(x), size=(2, count))
        moved, lent = rng.integers(len(span), size=(2, count))
        share = (self.pbest[borrowers, lent] - best[lent]) / np.where(span > 0, span, 1)[lent]
        x[borrowers, moved] += share * span[moved] * rng.standard_cauchy(count)
        x[followers] = self.pbest[followers] + np.abs(rng.standard_cauchy((count, 1))) * (best - self.trail[0])
        return self.setup.clip(x)
