"""A plant as one CasADi expression graph, and the way to run it without a compiler."""

from dataclasses import dataclass
from functools import cached_property

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from pidnn_kernel.arrays import Floats
from pidnn_tuner.plants.rest.point import OperatingPoint, put


@dataclass(frozen=True, eq=False)
class PlantGraph:
    """One sample of a plant. Inputs are the actuators, then the disturbances, in engineering units."""

    taps: tuple[tuple[int, int], ...]
    """(input, whole samples of delay). The caller keeps the delay lines, filled with the inputs at rest."""
    advance: ca.Function
    """(x, taps, p, noise, i, n) -> x: substep i, from 0, of n. Any multiple of `substeps` will do for n."""
    measure: ca.Function
    """(x, taps, p, noise) -> (sensors, unmeasured outputs), at the end of the sample that had those taps."""
    substeps: int
    exact: bool
    """There is no integration error."""
    parameters: Floats
    noise_count: int
    """Unit normal draws in each sample."""
    method: str = "exact"

    @cached_property
    def sample(self) -> ca.Function:
        """(x, taps, p, noise) -> (x, sensors, unmeasured outputs), over a whole sample."""
        x, *rest = (ca.MX.sym("v", self.measure.size1_in(k)) for k in range(4))
        after = x
        for i in range(self.substeps):
            after = self.advance(after, *rest, i, self.substeps)
        return ca.Function("sample", [x, *rest], [after, *self.measure(after, *rest)])


def function(name: str, arguments: list[ca.SX], results: list[ca.SX]) -> ca.Function:
    """A function with dense results, which can be read straight from a buffer."""
    return ca.Function(name, arguments, [ca.densify(result) for result in results], {"cse": True})


class GraphPlant:
    """A running copy of a graph."""

    def __init__(self, graph: PlantGraph, point: OperatingPoint, parameters: Floats, noise_seed: int | None) -> None:
        self._graph, self._point, self._seed = graph, point, noise_seed
        self._inputs = point.inputs
        self._actuators, self._disturbances = np.split(self._inputs, [len(point.actuators)])
        index, delay = np.array(graph.taps, dtype=np.int64).reshape(-1, 2).T
        self._history = np.empty((delay.max(initial=0) + 1, len(self._inputs)))
        self._offsets = index - delay * len(self._inputs)
        self._arguments = [np.empty(len(point.state)), np.empty(len(index)), parameters.copy()]
        self._arguments.append(np.empty(graph.noise_count))
        self._results = [np.empty(graph.sample.size1_out(k)) for k in range(3)]
        self._buffer, self._evaluate = graph.sample.buffer()
        for k, array in enumerate(self._arguments):
            self._buffer.set_arg(k, array.data)
        for k, array in enumerate(self._results):
            self._buffer.set_res(k, array.data)
        self.reset()

    @property
    def outputs(self) -> Floats:
        """The unmeasured outputs."""
        return self._results[2].copy()

    @property
    def state(self) -> Floats:
        return self._arguments[0].copy()

    def reset(self) -> Floats:
        state, taps, _, noise = self._arguments
        self._history[:], self._row = self._point.inputs, 0
        state[:], noise[:] = self._point.state, 0.0
        self._history.take(self._offsets, out=taps, mode="wrap")
        self._random = None if self._seed is None or not len(noise) else np.random.default_rng(self._seed)
        self._results[2][:] = self._graph.measure(*self._arguments)[1].full().ravel()
        return self._point.measurements.copy()

    def step(self, actuators: ArrayLike, disturbances: ArrayLike | None = None, noise: Floats | None = None) -> Floats:
        """`noise` gives this sample's unit draws, in place of the plant's own."""
        state, taps, _, draws = self._arguments
        put(self._actuators, actuators, "actuators")
        if disturbances is None:
            self._disturbances[:] = self._point.disturbances
        else:
            put(self._disturbances, disturbances, "disturbances")
        row = self._row = (self._row + 1) % len(self._history)
        self._history[row] = self._inputs
        self._history.take(self._offsets + row * len(self._inputs), out=taps, mode="wrap")
        if noise is not None:
            draws[:] = noise
        elif self._random is not None:
            self._random.standard_normal(out=draws)
        self._evaluate()
        state[:] = self._results[0]
        return self._results[1].copy()
