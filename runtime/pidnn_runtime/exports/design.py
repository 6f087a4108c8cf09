"""A controller as the templates see it, and their rendering."""

import csv
import io
import textwrap
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, Self, TypeAlias

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from pidnn_kernel import __version__
from pidnn_kernel.controller import Controller
from pidnn_kernel.errors import CheckError
from pidnn_kernel.law.law import Law, Precision
from pidnn_kernel.signals import Signal, names
from pidnn_runtime.exports import text
from pidnn_runtime.exports.vectors import Vector, make_vectors

Files: TypeAlias = dict[str, str | bytes]
"""Contents by relative path."""
_COARSEST = 1e-3


@dataclass(frozen=True)
class Port:
    """A signal, its place in the arrays, and the stem of its names in code."""

    signal: Signal
    index: int
    stem: str

    @property
    def label(self) -> str:
        return text.one_line(self.signal.name + (f" [{self.signal.unit}]" if self.signal.unit else ""))


@dataclass(frozen=True)
class Design:
    controller: Controller
    law: Law
    """The controller's law, in the export's precision."""
    name: str

    @classmethod
    def of(cls, controller: Controller, name: str, precision: Precision | None) -> Self:
        law = replace(controller.law, precision=precision or controller.law.precision)
        if law.precision == "float32" != controller.law.precision and (loss := _lost_in_float32(law)):
            raise CheckError(f"{controller.source}: float32 is too coarse for {loss}. Use --precision float64.")
        return cls(controller, law, text.export_name(name))

    @cached_property
    def ports(self) -> dict[str, list[Port]]:
        signals = self.law.signals
        groups: dict[str, tuple[Signal, ...]] = {
            "sensors": signals.sensors,
            "actuators": signals.actuators,
            "disturbances": signals.measured,
        }
        stems = iter(text.stems(name for group in groups.values() for name in names(group)))
        return {kind: [Port(s, k, next(stems)) for k, s in enumerate(group)] for kind, group in groups.items()}

    @cached_property
    def vectors(self) -> list[Vector]:
        return make_vectors(self.law)

    @property
    def provenance(self) -> list[str]:
        """The lines that head every file."""
        lines = [f"Written by pidnn {__version__}. Controller SHA-256:", self.controller.hash]
        if self.controller.passed:
            lines.append("The controller passed its checks.")
        else:
            lines.append("UNCHECKED: exported with --unchecked, without a passed verdict.")
        if self.law.precision != self.controller.law.precision:
            lines.append(f"It is a {self.controller.law.precision} controller, converted to {self.law.precision}.")
        return lines

    def render(self, template: str, **extra: Any) -> str:
        context = {
            "name": self.name,
            "NAME": self.name.upper(),
            "law": self.law,
            "hash": self.controller.hash,
            "provenance": self.provenance,
            "period": f"{self.law.period:.9g}",
            "constants": {key: array.tolist() for key, array in self.law.constants().items()},
            "vectors": self.vectors,
            "decimal": partial(text.decimal, precision=self.law.precision),
        }
        return _environment().get_template(f"{template}.j2").render(context | self.ports | extra)

    def vector_table(self) -> Files:
        """The test vectors as CSV, under the names that the function block and the FMU use."""
        sensors, actuators, disturbances = self.ports.values()
        columns = {"sp": sensors, "pv": sensors + disturbances, "value": actuators, "mv": actuators, "mode": actuators}
        header = [f"{port.stem}_{suffix}" for suffix, ports in columns.items() for port in ports]
        table = io.StringIO()
        writer = csv.writer(table, lineterminator="\n")
        writer.writerow(["time", *header, "trip", "resume", "status"])
        for k, vector in enumerate(self.vectors):
            given = vector.inputs
            reals = (*given.setpoints, *given.measurements, *given.disturbances, *given.values, *vector.outputs)
            integers = (*given.modes, int(given.command == "trip"), int(given.command == "resume"), vector.status)
            digits = (text.decimal(value, self.law.precision) for value in reals)
            writer.writerow([f"{k * self.law.period:.12g}", *digits, *integers])
        return {f"{self.name}_vectors.csv": table.getvalue()}


def _lost_in_float32(law: Law) -> str:
    """What rounding would change by enough that the verdict of the float64 law says nothing about it."""
    signals, constants = law.signals, law.constants()
    epsilon = float(np.finfo(np.float32).eps) / 2
    steps = {s.name: epsilon * max(abs(s.min), abs(s.max)) for s in signals.all}
    used: tuple[Signal, ...] = (*signals.sensors, *signals.actuators, *signals.measured)
    for signal in used:
        if steps[signal.name] > _COARSEST * signal.span:
            return f"the range of {signal.name}, which is narrow and far from 0"
    for actuator in signals.actuators:
        if actuator.max_rate and steps[actuator.name] > 0.05 * actuator.max_rate * law.sample_time:
            return f"the rate limit of {actuator.name}, which allows a tiny move in one sample"
    for group, key in ((signals.sensors, "sensor"), (signals.sensors, "neurons"), (signals.measured, "disturbance")):
        for name, pole in zip(names(group), constants[key][:, -1], strict=True):
            if epsilon > _COARSEST * (1 - pole):
                return f"a filter of {name}, which is very slow for the sample time"
    return ""


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=select_autoescape(["xml.j2"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    wrap = partial(textwrap.fill, width=100, break_on_hyphens=False, break_long_words=False)
    environment.filters |= {"comment": text.comment, "markdown": text.markdown, "one_line": text.one_line, "wrap": wrap}
    environment.globals["zip"] = zip
    return environment
