"""The families of models for one sensor. Each is a weighted sum of terms, with a dead time for each input."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_tuner.identification.terms import Kind, Response

SHORTEST_LAG = 0.1
DAMPING = (0.02, 30.0)
_SPREAD = 0.8
"""The prior's standard deviation, on the logarithm of a lag or a damping ratio."""


@dataclass(frozen=True)
class Term:
    input: int
    kind: Kind
    shape: tuple[int, ...]
    """Where its shape is among the parameters. Parameter j is the dead time of input j."""
    weights: slice
    """Where its weights are. The first is its gain, and a lead has a second."""


@dataclass(frozen=True)
class Family:
    """Terms, and for each parameter a first guess, bounds, and a weak prior that settles what data leave open."""

    name: str
    terms: tuple[Term, ...]
    guess: Floats
    lower: Floats
    upper: Floats
    spread: Floats

    @property
    def integrating(self) -> bool:
        return self.terms[0].kind in ("integrator", "ramp")

    @property
    def size(self) -> int:
        return int(self.terms[-1].weights.stop) + len(self.guess)

    @cached_property
    def gain_map(self) -> Floats:
        """[input][weight]: takes the weights to the gains."""
        gain_map = np.zeros((self.terms[-1].input + 1, self.terms[-1].weights.stop))
        for term in self.terms:
            gain_map[term.input, term.weights.start] = 1
        return gain_map

    def within(self, parameters: Floats) -> Floats:
        return np.minimum(np.maximum(parameters, self.lower), self.upper)

    def respond(self, parameters: Floats, inputs: Floats) -> list[Response]:
        """Each term's response to `inputs` [input][sample]."""
        values = parameters.tolist()
        return [Response(t.kind, values[t.input], [values[i] for i in t.shape], inputs[t.input]) for t in self.terms]

    def responses(self, parameters: Floats, inputs: Floats) -> Floats:
        """[weight][sample]."""
        return np.array([row for response in self.respond(parameters, inputs) for row in response.rows])

    def stretched(self, parameters: Floats, factor: float) -> Floats:
        """The same dynamics, for samples that are `factor` times as frequent."""
        lags = list({term.shape[0] for term in self.terms if term.shape})
        stretched = parameters.copy()
        stretched[: len(self.gain_map)] *= factor
        stretched[lags] += math.log(factor)
        return stretched

    def slowest(self, parameters: Floats) -> Floats:
        """For each input, the time constant with which its slowest term dies away."""
        lags = np.zeros(len(self.gain_map))
        for term in (term for term in self.terms if term.shape):
            lag, damping = np.exp([*parameters[list(term.shape)], 0.0][:2])
            decay = lag / damping if damping < 1 else lag * (damping + math.sqrt(damping**2 - 1))
            lags[term.input] = max(lags[term.input], decay)
        return lags


@dataclass(frozen=True)
class Mode:
    """One or two poles: a time constant, and for two a damping ratio."""

    kind: Kind
    shape: tuple[float, ...]


def family(name: str, delays: Floats, modes: Sequence[Sequence[Mode]], length: int) -> Family:
    """`modes` has one list for each input, or a single list that all inputs share."""
    slowest = max([mode.shape[0] for own in modes for mode in own if mode.shape], default=length / 20)
    rows = [(delay, 0.0, length / 3, 2 + delay + min(slowest, length) / 2) for delay in delays]
    placed = []
    for own in modes:
        pieces = []
        for mode in own:
            shape = tuple(range(len(rows), len(rows) + len(mode.shape)))
            for value, (low, high) in zip(mode.shape, ((SHORTEST_LAG, 3.0 * length), DAMPING), strict=False):
                rows.append((math.log(value), math.log(low), math.log(high), _SPREAD))
            pieces.append((mode.kind, shape))
        placed.append(pieces)
    terms: list[Term] = []
    for j in range(len(delays)):
        for kind, shape in placed[j % len(placed)]:
            first = terms[-1].weights.stop if terms else 0
            terms.append(Term(j, kind, shape, slice(first, first + 1 + (kind == "lead"))))
    guess, lower, upper, spread = np.array(rows).T
    return Family(name, tuple(terms), np.clip(guess, lower, upper), lower, upper, spread)
