"""Models that can only be reset and stepped. They are trimmed and linearised by experiment."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from pidnn_kernel.arrays import Floats
from pidnn_kernel.errors import InputError
from pidnn_kernel.signals import ranges
from pidnn_tuner.plants.blocks.block import Block
from pidnn_tuner.plants.blocks.realisation import realise
from pidnn_tuner.plants.models.model import Model
from pidnn_tuner.plants.rest.point import OperatingPoint, Request, Rest, put

MAX_SETTLING_SAMPLES = 2**17
_FIRST_LOOK = 512
"""Samples in which a plant must show that it moves."""
_NUDGE = 1e-3
_STILL = 1e-7

Advance: TypeAlias = Callable[[Floats], Floats]
"""Inputs to the sensors one sample later."""


class SteppedPlant:
    """A running copy of a model without a graph. `restart` gives a new run, at rest at the point."""

    def __init__(self, restart: Callable[[], Advance], point: OperatingPoint) -> None:
        self._restart, self._point = restart, point
        self._advance: Advance | None = None
        self.outputs: Floats = np.zeros(0)

    def reset(self) -> Floats:
        self._advance = None
        return self._point.measurements.copy()

    def step(self, actuators: ArrayLike, disturbances: ArrayLike | None = None) -> Floats:
        inputs, count = self._point.inputs, len(self._point.actuators)
        put(inputs[:count], actuators, "actuators")
        if disturbances is not None:
            put(inputs[count:], disturbances, "disturbances")
        self._advance = self._advance or self._restart()
        return self._advance(inputs)


class OpaqueModel(Model):
    """The state of its operating points is the number of samples that it takes to get there from its start."""

    merges_modes = True
    _slowest = 0

    @abstractmethod
    def begin(self, inputs: Floats, p: Floats, sample_time: float) -> Advance:
        """A new run from the model's own initial state."""

    @property
    def discrete_blocks(self) -> bool:
        return True

    def start(self, point: OperatingPoint, p: Floats, sample_time: float) -> SteppedPlant:
        def restart() -> Advance:
            advance = self.begin(point.inputs, p, sample_time)
            for _ in range(int(point.state[0])):
                advance(point.inputs)
            return advance

        return SteppedPlant(restart, point)

    def _settle(self, inputs: Floats, p: Floats, sample_time: float) -> Rest | None:
        advance, low, high = self.begin(inputs, p, sample_time), *ranges(self.signals.sensors)
        seen: list[Floats] = []
        while len(seen) < MAX_SETTLING_SAMPLES:
            for _ in range(len(seen) or max(_FIRST_LOOK, self._slowest)):
                seen.append(advance(inputs))
                if not (np.abs(seen[-1] - low) < 100 * (high - low)).all():
                    return None
            away = np.abs((np.array(seen) - seen[-1]) / self.sensor_spans).max(1)
            if away[len(seen) // 2 :].max() < _STILL:
                samples = np.flatnonzero(away > _STILL / 100).max(initial=-2) + 2
                return Rest(np.array([float(samples)]), inputs, seen[-1])
        return None

    def rest(self, request: Request, p: Floats, sample_time: float | None) -> Rest | None:
        assert sample_time is not None
        found = self._settle(request.inputs, p, sample_time)
        wanted, free = np.isfinite(request.sensors), np.flatnonzero(request.free)
        for _ in range(8 if wanted.any() and len(free) else 0):
            if (
                found is None
                or np.abs(errors := ((found.sensors - request.sensors) / self.sensor_spans)[wanted]).max() < 1e-5
            ):
                break
            nudges = np.diag(_NUDGE * self.input_spans)[free]
            nearby = [self._settle(found.inputs + nudge, p, sample_time) for nudge in nudges]
            slopes = [((other or found).sensors - found.sensors) / self.sensor_spans for other in nearby]
            move = np.linalg.lstsq(np.array(slopes).T[wanted], errors)[0] @ nudges
            found = self._settle(np.clip(found.inputs - move, *self._input_ranges), p, sample_time)
        return found

    @property
    def _input_ranges(self) -> tuple[Floats, Floats]:
        return ranges((*self.signals.actuators, *self.signals.disturbances))

    def blocks(self, point: OperatingPoint, p: Floats, sample_time: float | None) -> Sequence[Block]:
        assert sample_time is not None
        length = _FIRST_LOOK
        while True:
            columns = [self._step_response(point, p, sample_time, j, length) for j in range(self.shape[1])]
            steps = np.stack([column[: min(map(len, columns))] for column in columns], 2)
            late, sizes = steps[len(steps) // 2 :], np.abs(steps).max((0, 2))[:, None]
            settled = len(steps) == length and bool((np.ptp(late, axis=0) <= 1e-5 * sizes).all())
            ramps = len(steps) == length and (np.ptp(np.diff(late, axis=0), axis=0) * length <= 1e-6 * sizes).all()
            # An actuator that has done nothing yet may have a long dead time.
            waiting = not steps[:, :, : len(point.actuators)].any((0, 1)).all() and length < 16 * _FIRST_LOOK
            if len(steps) < length or length >= MAX_SETTLING_SAMPLES or ((settled or ramps) and not waiting):
                break
            length *= 4
        self._slowest = length // 2 if settled else 0
        blocks, misfit = (
            realise(steps, sample_time, settled=settled) if steps.any() and len(steps) > 5 else ([], np.inf)
        )
        if not misfit < 0.02:
            raise InputError(
                f"{self.source}: model: no linear model follows its response to small steps at '{point.name}'. "
                "It must react to small steps, without noise, and stay in its range for some samples."
            )
        return blocks

    def _step_response(self, point: OperatingPoint, p: Floats, sample_time: float, j: int, length: int) -> Floats:
        """By central differences, in scaled units. It ends early if the plant strays too far to be linear."""
        runs, levels = [], []
        for sign in (1, -1):
            inputs = point.inputs
            inputs[j] += sign * _NUDGE * self.input_spans[j]
            inputs = np.clip(inputs, *self._input_ranges)
            plant, run = self.start(point, p, sample_time), []
            actuators, disturbances = np.split(inputs, [len(point.actuators)])
            for _ in range(length):
                run.append((plant.step(actuators, disturbances) - point.measurements) / self.sensor_spans)
                if not np.abs(run[-1]).max() < 0.5:
                    run.pop()
                    break
            runs.append(np.array(run).reshape(-1, self.shape[0]))
            levels.append(inputs[j] / self.input_spans[j])
        count = min(map(len, runs))
        if count < length:  # Keep to where the two runs mirror each other.
            bent = np.abs(runs[0][:count] + runs[1][:count]).max(1) > 0.02 * np.abs(runs[0][:count]).max(1) + _STILL
            count = (
                max(int(bent.argmax()), min(count, 16))
                if bent.any() and levels[0] - levels[1] > 1.5 * _NUDGE
                else count
            )
        return np.asarray((runs[0][:count] - runs[1][:count]) / (levels[0] - levels[1]))
