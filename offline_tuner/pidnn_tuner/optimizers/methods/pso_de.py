"""PSO that takes one generation of DE whenever it stagnates: Ye and Li, section 3.2."""

from typing import Annotated

import msgspec

from pidnn_kernel.arrays import Floats
from pidnn_kernel.files.schema import Positive
from pidnn_tuner.optimizers.methods.de import DeOptions, trials
from pidnn_tuner.optimizers.methods.interface import Probability
from pidnn_tuner.optimizers.methods.pso import Pso, PsoOptions


class PsoDeOptions(PsoOptions, frozen=True):
    mutation: Positive = DeOptions().mutation
    recombination: Probability = DeOptions().recombination
    stagnation: Annotated[int, msgspec.Meta(ge=0)] = 10


class PsoDe(Pso):
    Options = PsoDeOptions
    options: PsoDeOptions
    stagnant = 0

    def move(self) -> Floats:
        if self.stagnant <= self.options.stagnation:
            return super().move()
        # DE works on the personal bests: the positions would forget its gain at their next move.
        return trials(self.pbest, self.setup, self.options.mutation, self.options.recombination)

    def tell(self, costs: Floats) -> None:
        was_de = self.stagnant > self.options.stagnation
        # On a small array, argmin takes a fraction of the time of min.
        gained = costs[costs.argmin()] < self.pbest_costs[self.pbest_costs.argmin()]
        self.stagnant = 0 if was_de or gained else self.stagnant + 1
        super().tell(costs)
