"""Figures of a run, worked out as it goes, so that no trace is kept."""

from collections.abc import Callable
from functools import cached_property

import casadi as ca

from pidnn_kernel.errors import InputError
from pidnn_kernel.signals import names
from pidnn_tuner.engine.printer import print_defines, print_function
from pidnn_tuner.plants.expressions import parse
from pidnn_tuner.plants.plant import LoadedPlant


class Tally:
    """A builder. Reduce expressions of one sample with `total` or `peak`, then `add` figures made of those.

    A sample pairs the set points and outputs of step k with the plant's true readings at k + 1.
    """

    def __init__(self, plant: LoadedPlant, constants: int = 0) -> None:
        signals = plant.signals
        self.plant = plant
        self.setpoints = ca.SX.sym("r", len(signals.sensors))
        self.readings = ca.SX.sym("y", len(signals.sensors) + len(plant.output_names))
        self.outputs = ca.SX.sym("u", len(signals.actuators))
        self.last_outputs = ca.SX.sym("last", len(signals.actuators))
        self.disturbances = ca.SX.sym("d", len(signals.disturbances))
        self.constants = ca.SX.sym("c", constants)
        """Given by each run."""
        self._clock = ca.SX.sym("clock", 2)
        self.time = self._clock[0] * plant.sample_time
        self.count = self._clock[1]
        """Samples scored so far, this one included."""
        self.figures: dict[str, ca.SX] = {}
        self._memory: list[tuple[ca.SX, float, ca.SX]] = []

    def remember(self, update: Callable[[ca.SX], ca.SX], start: float = 0.0) -> ca.SX:
        """A new memory. In an update it is the value so far; in a figure, the last one."""
        memory = ca.SX.sym(f"m{len(self._memory)}")
        self._memory.append((memory, start, update(memory)))
        return memory

    def total(self, value: ca.SX) -> ca.SX:
        return self.remember(lambda memory: memory + value)

    def mean(self, value: ca.SX) -> ca.SX:
        return self.total(value) / self.count

    def peak(self, value: ca.SX) -> ca.SX:
        return self.remember(lambda memory: ca.fmax(memory, value), -ca.inf)

    def add(self, name: str, figure: ca.SX) -> None:
        self.figures[name] = figure

    def column(self, name: str) -> int:
        """Where a figure is in the engine's results. Column 0 is the share of the run before it diverged."""
        return 1 + list(self.figures).index(name)

    def parse(self, text: str, where: str) -> ca.SX:
        """A user's expression as a figure. One without any reduction is averaged."""
        plant, signals = self.plant, self.plant.signals
        sample = ca.vertcat(self.setpoints, self.readings, self.outputs, self.disturbances)
        words = (
            *(f"{name}.setpoint" for name in names(signals.sensors)),
            *names(signals.sensors),
            *plant.output_names,
            *names(signals.actuators + signals.disturbances),
        )
        known = {"time": self.time, **{name: ca.SX(value) for name, value in plant.parameters.items()}}
        known.update(zip(words, ca.vertsplit(sample), strict=True))

        def reduced(expression: ca.SX) -> bool:
            return any(ca.depends_on(expression, memory) for memory, _, _ in self._memory)

        def over_time(
            reduce: Callable[..., ca.SX], pairwise: Callable[..., ca.SX] | None = None
        ) -> Callable[..., ca.SX]:
            def call(*arguments: ca.SX) -> ca.SX:
                if pairwise and len(arguments) > 1:
                    return pairwise(ca.vertcat(*arguments))
                if any(map(reduced, arguments)):
                    raise InputError(f"{where}: one reduction over time cannot be inside another")
                try:
                    return reduce(*arguments)
                except (TypeError, ValueError):
                    raise InputError(
                        f"{where}: a reduction takes one signal; moves takes a signal and a time"
                    ) from None

            return call

        functions = {
            "mean": over_time(self.mean),
            "integral": over_time(lambda x: self.total(x) * plant.sample_time),
            "rms": over_time(lambda x: ca.sqrt(self.mean(x * x))),
            "std": over_time(lambda x: self._deviation(x - self._first(x), ca.SX(1))),
            "max": over_time(self.peak, ca.mmax),
            "min": over_time(lambda x: -self.peak(-x), ca.mmin),
            "initial": over_time(self._initial),
            "final": over_time(lambda x: self.remember(lambda _: x)),
            "travel": over_time(lambda x: self.total((self.count > 1) * ca.fabs(x - self.remember(lambda _: x)))),
            "moves": over_time(self._moves),
        }
        figure = parse(text, known, where, functions)
        if not reduced(figure):
            return self.mean(figure)
        if ca.depends_on(figure, sample):
            raise InputError(f"{where}: put every signal inside a reduction over time, such as mean() or max()")
        return figure

    @cached_property
    def source(self) -> tuple[str, int]:
        """The tally's part of model.h, and its instructions for each sample."""
        memory, start, update = (ca.vertcat(ca.SX(0, 1), *(row[k] for row in self._memory)) for k in range(3))
        sample = [self.setpoints, self.readings, self.outputs, self.last_outputs, self.disturbances]
        updating, work = print_function("tally_update", [memory, *sample, self._clock, self.constants], update)
        figures = ca.vertcat(ca.SX(0, 1), *self.figures.values())
        finishing, _ = print_function("tally_finish", [memory, self._clock, self.constants], figures)
        head = print_defines(TALLIES=memory.numel(), FIGURES=len(self.figures), CONSTANTS=self.constants.numel())
        return head + print_function("tally_start", [], start)[0] + updating + finishing, work

    def _initial(self, value: ca.SX) -> ca.SX:
        return self.remember(lambda memory: ca.if_else(self.count == 1, value, memory))

    def _first(self, value: ca.SX) -> ca.SX:
        """The value at the first scored sample, for use in an update."""
        return ca.if_else(self.count == 1, value, self._initial(value))

    def _deviation(self, value: ca.SX, counts: ca.SX) -> ca.SX:
        """The standard deviation of `value` over the samples at which `counts` is 1."""
        size = ca.fmax(self.total(counts), 1)
        mean = self.total(counts * value) / size
        return ca.sqrt(ca.fmax(self.total(counts * value * value) / size - mean * mean, 0))

    def _moves(self, value: ca.SX, interval: ca.SX) -> ca.SX:
        if not interval.is_constant():
            raise ValueError
        samples = max(1, round(float(interval) / self.plant.sample_time))
        due = self.remember(lambda wait: ca.if_else(wait == 0, samples - 1, wait - 1)) == 0
        before = self.remember(lambda memory: ca.if_else(due, value, memory))
        return self._deviation(value - before, due * (self.count > 1))
