"""One sensor's model, in engineering units."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_tuner.identification.choice import choose
from pidnn_tuner.identification.evidence import FreeRun, free_run, held_out_runs
from pidnn_tuner.identification.families import Family
from pidnn_tuner.identification.logs import Record
from pidnn_tuner.identification.problem import Run
from pidnn_tuner.identification.terms import polynomials


@dataclass(frozen=True)
class Element:
    """The path from one input to one sensor: `num`(s) / `den`(s) after a dead time.

    The true gain lies within `gain` ± `margin`. An integrating path's gain is a rate, per time unit.
    """

    gain: float
    margin: float
    delay: float
    num: Floats
    den: Floats

    @property
    def integrating(self) -> bool:
        return bool(self.den[-1] == 0)

    @property
    def lag(self) -> float:
        """The longest time constant."""
        return float(np.max(1 / np.abs(np.roots(np.trim_zeros(self.den, "b"))), initial=0.0))


@dataclass(frozen=True)
class SensorModel:
    """A family's parameters and weights, with the scales that turn them into engineering units."""

    index: int
    family: Family
    parameters: Floats
    weights: Floats
    margins: Floats
    lag: float
    """The main time constant, in samples."""
    scores: dict[str, float]
    sample_time: float
    input_scales: Floats
    scale: float

    @cached_property
    def elements(self) -> tuple[Element, ...]:
        elements = []
        for j, input_scale in enumerate(self.input_scales):
            num: Floats = np.zeros(1)
            den: Floats = np.ones(1)
            for term in (term for term in self.family.terms if term.input == j):
                shape, weights = self.parameters[list(term.shape)], self.weights[term.weights]
                top, bottom = polynomials(term.kind, shape.tolist(), weights.tolist())
                num = np.polyadd(np.convolve(num, bottom), np.convolve(top, den)).astype(np.float64)
                den = np.convolve(den, bottom)
            rate = self.sample_time**self.family.integrating
            num, den = (p * self.sample_time ** np.arange(len(p))[::-1] / rate for p in (num, den))
            factor = self.scale / input_scale
            margin, delay = self.margins[j] * factor / rate, round(self.parameters[j], 3) * self.sample_time
            elements.append(Element(float(num[-1] * factor), float(margin), float(delay), num * factor, den))
        return tuple(elements)

    def from_rest(self, inputs: Floats, sample_time: float) -> Floats:
        """The sensor's deviation, for the deviations `inputs` [input][sample]."""
        parameters, weights = self._sampled(sample_time)
        return self.scale * weights @ self.family.responses(parameters, inputs / self.input_scales[:, None])

    def follow(self, record: Record) -> Floats:
        """The free run over a record."""
        return float(record.sensors[self.index, 0]) + self.scale * self._free_run(record).values

    def balance(self, record: Record, inputs: Floats) -> float:
        """With `inputs` held, where the sensor settles; or, if it integrates, how fast it moves."""
        run = self._free_run(record)
        gains = np.array([element.gain for element in self.elements])
        moved = float(gains @ (inputs - record.inputs[:, 0] + run.earlier * self.input_scales))
        return moved if self.family.integrating else record.sensors[self.index, 0] + self.scale * run.offset + moved

    def _free_run(self, record: Record) -> FreeRun:
        run = _run(record, self.index, self.input_scales, self.scale)
        lag = self.lag * self.sample_time / record.sample_time
        return free_run(self.family, *self._sampled(record.sample_time), run, lag)

    def _sampled(self, sample_time: float) -> tuple[Floats, Floats]:
        factor = self.sample_time / sample_time
        return self.family.stretched(self.parameters, factor), self.weights / factor**self.family.integrating


def fit_sensor(records: Sequence[Record], index: int) -> tuple[SensorModel, list[Floats]]:
    """The model, and its held-out free run over each record."""
    input_scales = _spread([record.inputs for record in records])
    scale = float(_spread([record.sensors[index : index + 1] for record in records])[0])
    runs = [_run(record, index, input_scales, scale) for record in records]
    choice = choose(runs)
    fit, step = choice.fit, records[0].sample_time
    model = SensorModel(
        index,
        fit.family,
        fit.parameters,
        fit.weights,
        choice.margins,
        choice.lag,
        choice.scores,
        step,
        input_scales,
        scale,
    )
    held_out = held_out_runs(fit, runs, choice.lag)
    return model, [record.sensors[index, 0] + scale * run for record, run in zip(records, held_out, strict=True)]


def _spread(parts: list[Floats]) -> Floats:
    """Each signal's standard deviation within the records, or 1 if it is constant."""
    variances = [np.var(part - part[:, :1], axis=1) for part in parts]
    spread = np.sqrt(np.average(variances, axis=0, weights=[part.shape[1] for part in parts]))
    return np.where(spread > 0, spread, 1.0)


def _run(record: Record, index: int, input_scales: Floats, scale: float) -> Run:
    sensor = record.sensors[index]
    return Run((record.inputs - record.inputs[:, :1]) / input_scales[:, None], (sensor - sensor[0]) / scale)
