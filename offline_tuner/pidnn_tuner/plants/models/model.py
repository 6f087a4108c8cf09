"""What every kind of model offers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from pidnn_kernel.arrays import Floats
from pidnn_kernel.errors import InputError
from pidnn_kernel.signals import Signals, spans
from pidnn_tuner.plants.blocks.block import Block
from pidnn_tuner.plants.graph import PlantGraph
from pidnn_tuner.plants.rest.point import OperatingPoint, Request, Rest

MAX_STATES = 2000
MAX_DELAY_SAMPLES = 100_000


class RunningPlant(Protocol):
    """A plant that also shows its unmeasured outputs."""

    @property
    def outputs(self) -> Floats: ...
    def reset(self) -> Floats: ...
    def step(self, actuators: ArrayLike, disturbances: ArrayLike | None = None) -> Floats: ...


class Model(ABC):
    """The dynamics between a plant's inputs and its sensors. `p` is always the parameters' values, in order."""

    discrete = False
    """It holds at one sample time only."""
    deviations = False
    """It is written in deviations from the nominal values, so these need no trim."""
    merges_modes = False
    """Its states are our own making, so a hidden one is a duplicate and not a fault of the plant."""
    output_names: tuple[str, ...] = ()
    fixed_parameters: frozenset[str] = frozenset()
    """Those that set a dead time, and so the layout of the delay lines."""

    def __init__(self, signals: Signals, source: str) -> None:
        self.signals, self.source = signals, source
        self.parameters: dict[str, float] = {}
        self.input_spans = spans((*signals.actuators, *signals.disturbances))
        self.sensor_spans = spans(signals.sensors)
        self.shape = (len(self.sensor_spans), len(self.input_spans))
        self.gain_errors: Floats = np.zeros((len(signals.sensors), len(signals.actuators)))

    @abstractmethod
    def rest(self, request: Request, p: Floats, sample_time: float | None) -> Rest | None:
        """The rest point that comes nearest to the request, if there is one."""

    @abstractmethod
    def blocks(self, point: OperatingPoint, p: Floats, sample_time: float | None) -> Sequence[Block]:
        """The linear model at a point, in scaled units, with dead times in time units."""

    def check_start(self, inputs: Floats, p: Floats) -> None:  # noqa: B027
        """Refuse a model that cannot be evaluated where its trim starts."""

    @property
    def discrete_blocks(self) -> bool:
        return self.discrete

    def graph(
        self, points: Sequence[OperatingPoint], ranges: Mapping[str, tuple[float, float]], sample_time: float
    ) -> PlantGraph | None:
        """The graph, good around `points` and for parameters in `ranges`. None if the model is opaque."""
        return None

    def start(self, point: OperatingPoint, p: Floats, sample_time: float) -> RunningPlant:
        """Run a model that has no graph."""
        raise NotImplementedError

    def scaled(self, block: Block) -> Block:
        """From engineering units."""
        return block.scaled(1 / self.sensor_spans[block.sensors], self.input_spans[block.inputs]).balanced()

    def check_delay(self, delay: float, sample_time: float) -> None:
        if delay > MAX_DELAY_SAMPLES * sample_time:
            raise InputError(
                f"{self.source}: sample_time: the dead time of {delay:g} is more than {MAX_DELAY_SAMPLES:,} "
                f"samples of {sample_time:g}. Use a longer sample time."
            )
