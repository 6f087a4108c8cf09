"""What the driver gives every optimizer, and what it asks of one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, ClassVar, TypeAlias

import msgspec
import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.files.schema import Table

Probability: TypeAlias = Annotated[float, msgspec.Meta(ge=0, le=1)]


@dataclass(frozen=True)
class Setup:
    lower: Floats
    upper: Floats
    population: int
    generations: int
    initial: Floats  # the caller's rows of generation 0; there may be none
    rng: np.random.Generator

    def first_generation(self) -> Floats:
        drawn = self.rng.uniform(self.lower, self.upper, (self.population - len(self.initial), len(self.lower)))
        return np.concatenate([self.initial, drawn])

    def clip(self, generation: Floats, out: Floats | None = None) -> Floats:
        """Move a generation into the bounds, in place unless `out` is given."""
        lower, upper = self._walls
        out = generation if out is None else out
        np.minimum(np.maximum(generation, lower, out=out), upper, out=out)
        return out

    @cached_property
    def _walls(self) -> tuple[Floats, Floats]:
        # NumPy broadcasts slowly along short rows.
        rows = (self.population if len(self.lower) < 256 else 1, 1)
        return np.tile(self.lower, rows), np.tile(self.upper, rows)


class Optimizer(ABC):
    """Its candidates follow from its setup and the costs told, and nothing else: checkpoints rely on it."""

    Options: ClassVar[type[Table]] = Table

    def __init__(self, setup: Setup, options: Any) -> None:
        self.setup = setup
        self.options = options
        self.rng = setup.rng

    @abstractmethod
    def ask(self) -> Floats:
        """The next generation, [candidate][dimension], within the bounds."""

    @abstractmethod
    def tell(self, costs: Floats) -> None:
        """Take the costs of the generation last asked for. None is NaN."""


class Swarm(Optimizer):
    """An optimizer whose members each remember the best point that they have tried."""

    def __init__(self, setup: Setup, options: Any) -> None:
        super().__init__(setup, options)
        self.generation = 0
        self.scatter()

    def scatter(self) -> None:
        """Draw a new population, with no memory."""
        self.candidates = self.setup.first_generation()
        self.pbest = self.candidates.copy()
        self.pbest_costs = np.full(self.setup.population, np.inf)

    @property
    def gbest(self) -> Floats:
        best: Floats = self.pbest[self.pbest_costs.argmin()]
        return best

    @abstractmethod
    def move(self) -> Floats:
        """The candidates of a generation after the first."""

    def ask(self) -> Floats:
        if self.generation:
            self.candidates = self.move()
        return self.candidates

    def tell(self, costs: Floats) -> None:
        # A tie moves the member, so that a swarm can cross a plateau.
        kept = (costs <= self.pbest_costs).nonzero()[0]
        self.pbest[kept] = self.candidates.take(kept, axis=0)
        self.pbest_costs = np.minimum(costs, self.pbest_costs)
        self.generation += 1
