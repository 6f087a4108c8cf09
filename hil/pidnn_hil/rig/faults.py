"""A scenario's faults, counted in samples: what they do to signals, and which exchanges they hit."""

import math
import random
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, get_args

from pidnn_kernel.errors import InputError
from pidnn_kernel.files.schema import find_name
from pidnn_kernel.signals import names
from pidnn_tuner.brief.scenarios import LinkFault, Scenario
from pidnn_tuner.plants.plant import LoadedPlant

MAX_FAULTS = 1000


def first_sample(time: float, sample_time: float) -> int:
    """The first sample at or after `time`."""
    return math.ceil(min(time / sample_time, 2.0**53) - 1e-6)


@dataclass(frozen=True)
class Window:
    """One fault on one signal, in the samples from `start` up to `end`."""

    kind: str
    start: int
    end: int
    size: float
    """A delay's is in samples."""
    index: int = 0


@dataclass(frozen=True)
class Faults:
    readings: tuple[Window, ...] = ()
    """On sensors, then measured disturbances."""
    actuators: tuple[Window, ...] = ()
    link: tuple[Window, ...] = ()

    @classmethod
    def of(cls, plant: LoadedPlant, scenario: Scenario) -> Self:
        signals, sample_time = plant.signals, plant.sample_time
        if len(scenario.faults) > MAX_FAULTS:
            raise InputError(f"{plant.source}: faults: more than {MAX_FAULTS}. Give one a share of frames as its size.")
        read, moved = names(signals.readings), names(signals.actuators)
        readings, actuators, link = [], [], []
        for number, fault in enumerate(scenario.faults):
            where = f"{plant.source}: faults[{number}]"
            start = first_sample(fault.at, sample_time)
            end = max(first_sample(fault.until or math.inf, sample_time), start + 1)
            size = fault.size or 1.0
            if fault.kind == "delay":
                size = max(1, first_sample(min(size, scenario.duration), sample_time))
            if fault.kind in get_args(LinkFault):
                link.append(Window(fault.kind, start, end, size))
            elif fault.signal is None:
                readings += [Window(fault.kind, start, end, size, s) for s in range(len(signals.sensors))]
            elif (name := find_name(fault.signal, read + moved, where, "signal")) in read:
                readings.append(Window(fault.kind, start, end, size, read.index(name)))
            elif fault.kind == "dead":
                raise InputError(f'{where}: only a sensor can be dead, and {name} is an actuator. Use kind = "stuck".')
            else:
                actuators.append(Window(fault.kind, start, end, size, moved.index(name)))
        return cls(tuple(readings), tuple(actuators), tuple(link))

    @property
    def all(self) -> tuple[Window, ...]:
        return (*self.readings, *self.actuators, *self.link)


class Spoiler:
    """Applies faults to a group of signals. Call it once for each sample, in order."""

    def __init__(self, windows: Sequence[Window], rest: Sequence[float], seed: int) -> None:
        # A delay acts on the true signal, and nothing is seen of a dead one.
        self._windows = sorted(windows, key=lambda window: ("delay", "noise", "stuck", "dead").index(window.kind))
        longest = max((int(window.size) for window in windows if window.kind == "delay"), default=0)
        self._history = deque([rest], maxlen=longest + 1)
        self._last = rest
        self._end = max((window.end for window in windows), default=0)
        self._random = random.Random(seed)

    def __call__(self, tick: int, values: Sequence[float]) -> Sequence[float]:
        if tick >= self._end:
            return values
        self._history.append(values)
        spoiled = list(values)
        for window in self._windows:
            if not window.start <= tick < window.end:
                continue
            index = window.index
            if window.kind == "delay":
                spoiled[index] = self._history[max(len(self._history) - 1 - int(window.size), 0)][index]
            elif window.kind == "noise":
                spoiled[index] += self._random.gauss(0, window.size)
            else:
                spoiled[index] = self._last[index] if window.kind == "stuck" else math.nan
        self._last = spoiled
        return spoiled


class Weather:
    """Decides which exchanges a link fault hits."""

    def __init__(self, windows: Sequence[Window], seed: int) -> None:
        self._windows = windows
        self._random = random.Random(seed)
        self.injected = 0

    def draw(self, tick: int) -> str | None:
        """The kind of fault that hits the next exchange, if any."""
        for window in self._windows:
            if window.start <= tick < window.end and self._random.random() < window.size:
                self.injected += 1
                return window.kind
        return None
