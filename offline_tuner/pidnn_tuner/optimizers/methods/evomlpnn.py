"""EvoMLPNN: IQPSO trains a perceptron that maps the best point so far to a candidate. Wu, section III."""

from dataclasses import replace
from typing import Annotated

import msgspec
import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_tuner.optimizers.methods.interface import Optimizer, Probability, Setup
from pidnn_tuner.optimizers.methods.iqpso import Iqpso, IqpsoOptions

E_MIN, E_MAX = 0.2, 0.8
WEIGHTS = (0.0001, 0.5)
BIASES = (0.0, 0.1)


class EvoMlpnnOptions(IqpsoOptions, frozen=True):
    scouts: Probability = 0.1
    pull_back: Probability = 1.0
    hidden: Annotated[int, msgspec.Meta(ge=2, le=16)] = 2
    max_input_weight: Annotated[float, msgspec.Meta(gt=WEIGHTS[0])] | None = None
    stagnation: Annotated[int, msgspec.Meta(ge=0)] | None = None


class EvoMlpnn(Optimizer):
    """A particle is [input weights, hidden biases, output weights, output biases]."""

    Options = EvoMlpnnOptions
    options: EvoMlpnnOptions

    def __init__(self, setup: Setup, options: EvoMlpnnOptions) -> None:
        super().__init__(setup, options)
        n, hidden = len(setup.lower), options.hidden
        self.span = setup.upper - setup.lower
        self.best = setup.initial[0] if len(setup.initial) else self.rng.uniform(setup.lower, setup.upper)
        self.best_cost = np.inf
        self.stagnation = 5 * max(n, 2) if options.stagnation is None else options.stagnation
        self.stagnant = 0

        # With the paper's 0.5 and few inputs, the hidden units are too weak to reach the top of the bounds.
        input_weights = (WEIGHTS[0], options.max_input_weight or max(WEIGHTS[1], 5 / n))
        sizes = [hidden * n, hidden, hidden * n, n]
        self.cuts = np.cumsum(sizes)[:-1]
        lower, upper = np.repeat(np.transpose([input_weights, BIASES, WEIGHTS, BIASES]), sizes, axis=1)
        weights = replace(setup, lower=lower, upper=upper, initial=self._weights_for(setup.initial, upper))
        self.swarm = Iqpso(weights, options)

    def ask(self) -> Floats:
        weights = self.swarm.ask()
        _, _, output_weights, output_biases = self._layers(weights)
        hidden = self._hidden(weights)
        y = np.einsum("jp,jpn->jn", hidden, output_weights) + output_biases
        if self.options.pull_back:
            self._pull_back(weights, hidden, y)
        self.candidates = self.setup.clip(self.setup.lower + (y - E_MIN) * (self.span / (E_MAX - E_MIN)))
        if self.swarm.generation == 0:
            self.candidates[: len(self.setup.initial)] = self.setup.initial
        return self.candidates

    def tell(self, costs: Floats) -> None:
        self.stagnant = 0 if costs.min() < self.swarm.pbest_costs.min() else self.stagnant + 1
        self.swarm.tell(costs)
        if costs.min() < self.best_cost:
            self.best, self.best_cost = self.candidates[costs.argmin()], costs.min()
        if self.stagnation:
            self._unstick()

    def _pull_back(self, weights: Floats, hidden: Floats, y: Floats) -> None:
        """Not in the paper. Beyond the box all weights give one point, and a swarm gets lost on that plateau.

        So the weights of an output that is outside move towards their far bounds, until it is on the edge.
        """
        j, n = ((y < E_MIN) | (y > E_MAX)).nonzero()
        if not len(j):
            return
        _, _, output_weights, output_biases = self._layers(weights)
        outside = y[j, n]
        edge, weight, bias = np.array([(E_MAX, E_MIN), WEIGHTS, BIASES])[:, (outside < E_MIN).astype(int)]
        needed, reach = np.abs(edge - outside), np.abs(hidden[j].sum(axis=1) * weight + bias - outside)
        share = self.options.pull_back * needed / np.maximum(reach, needed)
        output_weights[j, :, n] += share[:, None] * (weight[:, None] - output_weights[j, :, n])
        output_biases[j, n] += share * (bias - output_biases[j, n])

    def _unstick(self) -> None:
        """Not in the paper. A swarm spread over equal minima settles in none: gather it, then restart."""
        swarm = self.swarm
        if self.stagnant == self.stagnation:
            swarm.pbest[:], swarm.pbest_costs[:] = swarm.gbest, swarm.pbest_costs.min()
        elif self.stagnant == 2 * self.stagnation:
            swarm.scatter()
            swarm.generation, self.best_cost = 1, np.inf

    def _normalise(self, x: Floats) -> Floats:
        return (x - self.setup.lower) / np.where(self.span > 0, self.span, 1) * (E_MAX - E_MIN) + E_MIN

    def _layers(self, weights: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        a, b, c = self.cuts
        shape = (len(weights), self.options.hidden, len(self.span))
        return weights[:, :a].reshape(shape), weights[:, a:b], weights[:, b:c].reshape(shape), weights[:, c:]

    def _hidden(self, weights: Floats) -> Floats:
        input_weights, hidden_biases, _, _ = self._layers(weights)
        hidden: Floats = np.tanh(np.einsum("jpn,n->jp", input_weights, self._normalise(self.best)) + hidden_biases)
        return hidden

    def _weights_for(self, points: Floats, upper: Floats) -> Floats:
        """Networks that give `points`: the largest weights, with the output layer scaled down to fit."""
        weights = np.tile(upper, (len(points), 1))
        reach = self._hidden(weights).sum(axis=1, keepdims=True) * WEIGHTS[1] + BIASES[1]
        weights[:, self.cuts[1] :] *= np.tile(self._normalise(points) / reach, self.options.hidden + 1)
        return np.minimum(weights, upper)
