"""CMA-ES through the `cma` package, restarted from a random point whenever it has converged."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.files.schema import Table
from pidnn_tuner.optimizers.methods.interface import Optimizer, Setup

MAX_FULL_COVARIANCE = 500  # dimensions; beyond, only the diagonal adapts, in linear time and memory
RESTART_SIGMA = 0.3


class CmaEs(Optimizer):
    """Searches the unit cube. Generation 0 is as for any swarm: its best and spread start the strategy."""

    def __init__(self, setup: Setup, options: Table) -> None:
        super().__init__(setup, options)
        import cma
        from threadpoolctl import ThreadpoolController

        self.new_strategy = cma.CMAEvolutionStrategy
        self.libraries = ThreadpoolController()
        self.span = setup.upper - setup.lower
        self.first = setup.first_generation()
        self.strategy: Any = None

    def ask(self) -> Floats:
        if self.strategy is None:
            return self.first
        with self._repeatable():
            self.asked = self.strategy.ask()
        return self.setup.clip(self.setup.lower + np.array(self.asked)[:, : len(self.span)] * self.span)

    def tell(self, costs: Floats) -> None:
        with self._repeatable():
            if self.strategy is None:
                unit = (self.first - self.setup.lower) / np.where(self.span > 0, self.span, 1)
                self._start(unit[costs.argmin()], np.clip(unit.std(axis=0), 1e-3, RESTART_SIGMA))
                return
            # cma would rank an infinite cost as the median.
            self.strategy.tell(self.asked, np.clip(costs, -1e300, 1e300).tolist())
            if self.strategy.stop():
                self._start(self.rng.random(len(self.span)), np.full(len(self.span), RESTART_SIGMA))

    def _start(self, mean: Floats, spread: Floats) -> None:
        size = max(len(mean), 2)  # cma does not support one dimension, so add one that has no effect
        options = {
            "bounds": [0, 1],
            "popsize": self.setup.population,
            "CMA_stds": np.resize(spread, size),
            "CMA_diagonal": size > MAX_FULL_COVARIANCE,
            "randn": lambda *shape: self.rng.standard_normal(shape),
            "seed": np.nan,  # leaves NumPy's global generator alone
            "tolfun": 0,  # these two are absolute, and the cost's scale is unknown
            "tolfunhist": 0,
            "verbose": -10,  # prints nothing, and neither reads nor writes files
        }
        self.strategy = self.new_strategy(np.resize(mean, size), 1.0, options)

    @contextmanager
    def _repeatable(self) -> Iterator[None]:
        # The rounding of an eigendecomposition depends on the number of threads.
        with self.libraries.limit(limits=1, user_api="blas"), warnings.catch_warnings(action="ignore"):
            yield
