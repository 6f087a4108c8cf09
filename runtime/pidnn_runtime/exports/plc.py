"""The function block for PLCs: IEC 61131-3 Structured Text, PLCopen XML, and Siemens SCL."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from pidnn_kernel import __version__
from pidnn_runtime.exports.design import Design, Files, Port
from pidnn_runtime.exports.text import decimal

# Stands for "not a number", which Structured Text cannot write: outside every valid range, and not finite.
NO_VALUE = 3.4e38
# Allows for a PLC that fuses operations, or keeps intermediate results in more bits.
_ROUNDINGS_ALLOWED = 32


@dataclass(frozen=True)
class Variable:
    name: str
    type: str
    initial: str = ""
    meaning: str = ""
    is_instance: bool = False


@dataclass(frozen=True)
class Unit:
    """A program organisation unit. Only signals' variables have underscores, so no two names can clash."""

    name: str
    is_program: bool
    sections: dict[str, list[Variable]]
    body: str


def st_files(design: Design) -> Files:
    return _text_files(design, "st")


def scl_files(design: Design) -> Files:
    return _text_files(design, "scl")


def plcopen_files(design: Design) -> Files:
    block, selftest = _Writer(design, siemens=False).units()
    return {
        f"{design.name}.xml": design.render("plc/project.xml", block=block, selftest=selftest, version=__version__),
        "README.md": design.render("plc/README.md", target="plcopen", block=block, selftest=selftest),
    }


def _text_files(design: Design, target: str) -> Files:
    block, selftest = _Writer(design, siemens=target == "scl").units()
    return {
        f"{design.name}.{target}": design.render(f"plc/unit.{target}", unit=block),
        f"{design.name}_selftest.{target}": design.render(f"plc/unit.{target}", unit=selftest),
        "README.md": design.render("plc/README.md", target=target, block=block, selftest=selftest),
    }


class _Writer:
    def __init__(self, design: Design, *, siemens: bool) -> None:
        self.design, self.siemens = design, siemens
        self.limits = np.finfo(design.law.precision)
        self.real = "REAL" if design.law.precision == "float32" else "LREAL"

    def units(self) -> tuple[Unit, Unit]:
        block = Unit(f"PIDNN_{self.design.name}", False, self._block_variables(), self._body("law"))
        variables = self._selftest_variables(block)
        body = self._body("selftest", tolerances=self._tolerances())
        return block, Unit(f"{block.name}_SelfTest", not self.siemens, variables, body)

    def number(self, value: float) -> str:
        # Siemens refuses literals below the normal range.
        value = NO_VALUE if math.isnan(value) else 0.0 if abs(value) < self.limits.tiny else value
        return decimal(value, self.design.law.precision).upper()

    def total(self, factors: Iterable[float], names: Iterable[str], start: str = "") -> str:
        """A weighted sum as a person writes it. Dropping factors of 0 and 1 changes no rounding."""
        terms = [start] if start else []
        for factor, name in zip(factors, names, strict=True):
            if (size := self.number(abs(factor))) != "0.0":
                sign = ("- " if terms else "-") if factor < 0 else "+ " if terms else ""
                terms.append(sign + (name if size == "1.0" else f"{size} * {name}"))
        return "\n        ".join(" ".join(terms[k : k + 4]) for k in range(0, len(terms), 4)) or "0.0"

    def offset(self, name: str, value: float) -> str:
        return f"({name} {'-' if value > 0 else '+'} {self.number(abs(value))})" if value else name

    def names(self, ports: list[Port], suffix: str = "") -> list[str]:
        return [f"#{port.stem}{suffix}" for port in ports]

    def limit(self, low: str, value: str, high: str) -> str:
        return f"LIMIT(MN := {low}, IN := {value}, MX := {high})" if self.siemens else f"LIMIT({low}, {value}, {high})"

    def _body(self, template: str, **extra: object) -> str:
        helpers = {name: getattr(self, name) for name in ("number", "total", "offset", "names", "limit")}
        body = self.design.render(f"plc/{template}.st", no_value=self.number(NO_VALUE), **helpers, **extra)
        # The templates mark local names as Siemens does.
        return body if self.siemens else re.sub("#(?=[A-Za-z])", "", body)

    def _reals(self, ports: list[Port], *suffixes: str) -> list[Variable]:
        return [Variable(f"{port.stem}_{suffix}", self.real, "0.0") for port in ports for suffix in suffixes]

    def _block_variables(self) -> dict[str, list[Variable]]:
        sensors, actuators, disturbances = self.design.ports.values()
        real, unset = self.real, self.number(NO_VALUE)

        def each(ports: list[Port], suffix: str, kind: str, initial: str, meaning: str = "") -> list[Variable]:
            return [Variable(f"{p.stem}_{suffix}", kind, initial, meaning and f"{p.label}: {meaning}") for p in ports]

        def flags(**meanings: str) -> list[Variable]:
            return [Variable(name, "BOOL", "FALSE", meaning) for name, meaning in meanings.items()]

        setpoints = zip(sensors, self.design.law.signals.setpoints, strict=True)
        return {
            "VAR_INPUT": [
                *(
                    Variable(f"{p.stem}_sp", real, self.number(value), f"{p.label}: set point")
                    for p, value in setpoints
                ),
                *each(sensors + disturbances, "pv", real, unset, "measurement; bad until it is wired"),
                *each(actuators, "mode", "INT", "0", "0 auto, 1 manual, 2 tracking"),
                *each(actuators, "value", real, unset, "manual value or read-back; it holds until this is wired"),
                *flags(
                    trip="go to the safe values",
                    resume="a rising edge leaves a trip, without a bump",
                    restart="TRUE for one call takes over from the commands again, as the first call does",
                ),
            ],
            "VAR_OUTPUT": [
                *flags(
                    badSample="the actuators in auto hold",
                    tripped="at the safe values until resumed",
                    limited="an actuator in auto is at a range or rate limit",
                    ignored="a bad value that no actuator in auto depends on",
                ),
                *each(actuators, "excess", real, "0.0", "command minus the law's demand, in spans"),
            ],
            "VAR_IN_OUT": each(actuators, "mv", real, "", "the command, which the first call takes over"),
            "VAR": [
                *self._reals(sensors, "y", "p", "i", "d", "last"),
                *self._reals(disturbances, "y"),
                *self._reals(actuators, "sum", "carry", "v", "u", "old"),
                *each(sensors + disturbances, "good", "BOOL", "FALSE"),
                *each(actuators, "auto", "BOOL", "TRUE"),
                *each(actuators, "stale", "BOOL", "FALSE"),
                *flags(align="", prime="", anyAuto="", wasResume=""),
                *(Variable(name, "DINT", "0") for name in ("startedAs", "badRun", "badNow", "badBefore")),
                *(Variable(name, real, "0.0") for name in ("rNow", "yNow", "dNow", "direct", "change", "newSum")),
            ],
        }

    def _selftest_variables(self, block: Unit) -> dict[str, list[Variable]]:
        actuators = self.design.ports["actuators"]
        results = [Variable("testPassed", "BOOL", "FALSE"), Variable("failedAt", "INT", "0")]
        own = [
            Variable("underTest", block.name, is_instance=True),
            *(Variable(name, "INT", "0") for name in ("vectorNumber", "wantedStatus", "gotStatus")),
            *(Variable(variable.name, variable.type, variable.initial) for variable in block.sections["VAR_INPUT"]),
            *self._reals(actuators, "mv", "u", "excess"),
        ]
        return {"VAR_OUTPUT": results, "VAR": own} if self.siemens else {"VAR": results + own}

    def _tolerances(self) -> list[float]:
        """For each actuator, in spans: some roundings of the largest numbers that its sums hold."""
        law = self.design.law
        largest = np.abs([vector.excess for vector in self.design.vectors]).max(0)
        offsets = np.array([abs(actuator.nominal) / actuator.span for actuator in law.signals.actuators])
        sizes = np.abs(law.weights.output).sum((0, 1)) + largest + offsets + 1
        return [float(_ROUNDINGS_ALLOWED * self.limits.eps / 2 * size) for size in sizes]
