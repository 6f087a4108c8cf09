"""Nonlinear models that are written in a plant file."""

import graphlib
from collections.abc import Callable, Mapping

import casadi as ca

from pidnn_kernel.errors import InputError
from pidnn_kernel.files.schema import find_name
from pidnn_kernel.signals import Signals, names
from pidnn_tuner.plants.expressions import mentioned, parse
from pidnn_tuner.plants.graph import function
from pidnn_tuner.plants.models.nonlinear import EquationModel
from pidnn_tuner.plants.models.table import Formulas, ModelTable


def equation_model(table: ModelTable, signals: Signals, source: str) -> EquationModel:
    kind = "derivatives" if table.next is None else "next"
    model = EquationModel(signals, source, table.states, discrete=kind == "next")
    model.parameters = dict(table.parameters)
    scope = _Scope(table, model)
    scope.define(table.equations, table.outputs)
    motion = _by_name(table.derivatives or table.next or {}, tuple(table.states), f"{source}: model.{kind}", "state")
    rates = []
    for state in table.states:
        if state not in motion:
            raise InputError(f"{source}: model.{kind}.{state}: missing. Every state needs its equation.")
        rates.append(scope.parse(motion[state], f"model.{kind}.{state}"))
    sensors, unmeasured = [], dict(scope.outputs)
    for sensor in names(signals.sensors):
        for pool in (unmeasured, scope.values):
            matches = [name for name in pool if name == sensor] or [
                n for n in pool if n.casefold() == sensor.casefold()
            ]
            if len(matches) == 1:
                sensors.append(pool[matches[0]])
                unmeasured.pop(matches[0], None)
                break
        else:
            raise InputError(f"{source}: model.outputs.{sensor}: missing. Every sensor needs its equation.")
    model.output_names, model.fixed_parameters = tuple(unmeasured), frozenset(scope.in_delays)
    groups = (scope.states, scope.channels, scope.parameters, scope.noise, rates, sensors, unmeasured.values())
    vectors = [ca.vertcat(ca.SX(0, 1), *group) for group in groups]
    model.equations = function("equations", vectors[:4], vectors[4:])
    return model


def _by_name(formulas: Formulas, known: tuple[str, ...], where: str, what: str) -> Formulas:
    found: Formulas = {}
    for key, text in formulas.items():
        name = key if key in known else find_name(key, known, f"{where}.{key}", what)
        if name in found:
            raise InputError(f"{where}.{key}: given twice. Keep one.")
        found[name] = text
    return found


class _Scope:
    """The names that formulas can use, and the functions that only a plant has."""

    def __init__(self, table: ModelTable, model: EquationModel) -> None:
        self.model = model
        self.values: dict[str, ca.SX] = {}
        self.outputs: dict[str, ca.SX] = {}
        self.homes: dict[str, str] = {}
        self.in_delays: set[str] = set()
        self.channels = self._symbols(names(model.signals.actuators), "actuators")
        self.channels += self._symbols(names(model.signals.disturbances), "disturbances")
        self.parameters = self._symbols(tuple(table.parameters), "model.parameters")
        self.states = self._symbols(tuple(table.states), "model.states")
        self.noise = self._symbols(table.noise, "model.noise")
        self.functions: Mapping[str, Callable[..., ca.SX]] = {"delay": self._delay, "sqrt": self._sqrt}

    def _claim(self, name: str, home: str) -> None:
        if name in self.homes:
            raise InputError(
                f"{self.model.source}: {home}.{name}: this name is also in {self.homes[name]}. Rename one."
            )
        self.homes[name] = home

    def _symbols(self, new: tuple[str, ...], home: str) -> list[ca.SX]:
        for name in new:
            self._claim(name, home)
            self.values[name] = ca.SX.sym(name)
        return [self.values[name] for name in new]

    def parse(self, text: str | float, key: str) -> ca.SX:
        return parse(str(text), self.values, f"{self.model.source}: {key}", self.functions)

    def define(self, equations: Formulas, outputs: Formulas) -> None:
        """Equations and outputs may use each other, in any order. An output may repeat another thing's name."""
        for name in equations:
            self._claim(name, "model.equations")
        fresh = {name: text for name, text in outputs.items() if name not in self.homes}
        self.homes |= dict.fromkeys(fresh, "model.outputs")
        formulas = equations | fresh
        folded = {name.casefold(): name for name in formulas}
        needs = {
            name: {word if word in self.homes else folded.get(word.casefold()) for word in mentioned(str(text))}
            for name, text in formulas.items()
        }
        try:
            ordered = list(
                graphlib.TopologicalSorter({k: sorted(filter(None, v)) for k, v in needs.items()}).static_order()
            )
        except graphlib.CycleError as error:
            loop = error.args[1]
            raise InputError(
                f"{self.model.source}: {self.homes[loop[0]]}.{loop[0]}: it depends on itself "
                f"({' -> '.join(loop[:12])}). Solve for it, or make it a state."
            ) from None
        for name in ordered:
            if name in formulas:
                self.values[name] = self.parse(formulas[name], f"{self.homes[name]}.{name}")
        for name, text in outputs.items():
            self.outputs[name] = self.values[name] if name in fresh else self.parse(text, f"model.outputs.{name}")

    def _delay(self, input: ca.SX, time: ca.SX) -> ca.SX:
        index = next((k for k, channel in enumerate(self.channels) if ca.is_equal(channel, input)), None)
        if index is None:
            raise ValueError("only an actuator or a disturbance can be delayed. Give its name alone.")
        used = ca.symvar(time)
        if any(self.homes.get(symbol.name()) != "model.parameters" for symbol in used):
            raise ValueError("the time must be made of numbers and parameters")
        self.in_delays |= {symbol.name() for symbol in used}
        for symbol in used:
            time = ca.substitute(time, symbol, self.model.parameters[symbol.name()])
        if not 0 <= float(time) < float("inf"):
            raise ValueError(f"the time is {float(time):g}, but must be zero or more")
        source, earlier = self.model.channels[index]
        channel = (source, earlier + float(time))
        if channel not in self.model.channels:
            self.model.channels.append(channel)
            self.channels.append(ca.SX.sym("delayed"))
        return self.channels[self.model.channels.index(channel)]

    def _sqrt(self, x: ca.SX) -> ca.SX:
        """A tank that runs empty overshoots zero by a rounding error, which must not end the run."""
        varying = [symbol for symbol in ca.symvar(x) if self.homes.get(symbol.name()) != "model.parameters"]
        if len(varying) == 1 and self.homes.get(varying[0].name()) == "model.states":
            return ca.sqrt(ca.fmax(x, 1e-30) if ca.substitute(x, varying[0], 0).is_zero() else x)
        return ca.sqrt(x)
