"""Models written in Python: functions of a state, and objects with `step`."""

import copy
import inspect
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias

import casadi as ca
import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.errors import InputError
from pidnn_kernel.signals import Signals, ranges
from pidnn_tuner.plants.graph import function
from pidnn_tuner.plants.models.nonlinear import EquationModel, StateModel
from pidnn_tuner.plants.models.opaque import Advance, OpaqueModel, SteppedPlant
from pidnn_tuner.plants.rest.point import OperatingPoint, put

StateFunction: TypeAlias = Callable[..., Any]


def _by_kind(inputs: Any, signals: Signals) -> list[Any]:
    """The actuators, and the disturbances if the plant has any."""
    count = len(signals.actuators)
    return [inputs[:count], inputs[count:]] if signals.disturbances else [inputs]


def _numbers(values: Any, count: int, what: str) -> Floats:
    result = np.empty(count)
    with suppress(ValueError):  # Rows of unequal lengths, which `put` reports.
        values = np.ravel(values.full() if isinstance(values, ca.DM) else values)
    put(result, values, what)
    return result


def _takes_no_arguments(function: Any) -> bool:
    try:
        inspect.signature(function).bind()
    except (TypeError, ValueError):
        return False
    return True


class ObjectModel(OpaqueModel):
    """Each run steps a new object if `stepper` makes them, else the one object after its `reset`, else a copy."""

    discrete = True

    def __init__(self, signals: Signals, source: str, stepper: Any) -> None:
        super().__init__(signals, source)
        if not (hasattr(stepper, "step") or _takes_no_arguments(stepper)):
            raise InputError(
                f"{source}: stepper: give an object with step(u), its class, or a function of no arguments that "
                f"makes one, not {stepper!r:.80}"
            )
        self._stepper = stepper

    def begin(self, inputs: Floats, p: Floats, sample_time: float) -> Advance:
        plant = self._stepper
        if isinstance(plant, type) or not hasattr(plant, "step"):
            plant = plant()
        elif not hasattr(plant, "reset"):
            plant = copy.deepcopy(plant)
        if hasattr(plant, "reset"):
            plant.reset()
        what = f"{self.source}: the sensors that step() returns"
        return lambda inputs: _numbers(plant.step(*_by_kind(inputs.copy(), self.signals)), self.shape[0], what)


class FunctionModel(StateModel):
    """Functions that are called with numbers. Finite differences give the slopes, and LSODA the steps."""

    def __init__(
        self,
        signals: Signals,
        source: str,
        states: Floats,
        motion: StateFunction,
        outputs: StateFunction | None,
        *,
        discrete: bool,
    ) -> None:
        super().__init__(signals, source, {f"x[{k}]": value for k, value in enumerate(states)}, discrete=discrete)
        self._motion, self._outputs = motion, outputs

    def _call(self, user: StateFunction | None, x: Floats, v: Floats, count: int, what: str) -> Floats:
        try:
            values = x[:count] if user is None else user(x.copy(), *_by_kind(v.copy(), self.signals))
        except (ArithmeticError, ValueError) as error:
            if isinstance(error, ValueError) and "domain" not in str(error) and "expected a" not in str(error):
                raise
            return np.full(count, np.nan)  # The math module raises where NumPy gives NaN.
        return _numbers(values, count, f"{self.source}: {what}")

    def _moves(self, x: Floats, v: Floats) -> Floats:
        return self._call(self._motion, x, v, len(x), "next" if self.discrete else "derivatives")

    def _reads(self, x: Floats, v: Floats) -> Floats:
        return self._call(self._outputs, x, v, self.shape[0], "outputs")

    def values(self, x: Floats, v: Floats, p: Floats) -> Floats:
        return np.concatenate([self._moves(x, v), self._reads(x, v)])

    def _sizes(self, x: Floats) -> Floats:
        return np.maximum(np.abs(x), np.where(self.initial == 0, 1.0, np.abs(self.initial)))

    def slopes(self, x: Floats, v: Floats, p: Floats) -> Floats:
        z, steps = np.concatenate([x, v]), 1e-6 * np.concatenate([self._sizes(x), self.input_spans])

        def at(z: Floats) -> Floats:
            return self.values(z[: len(x)], z[len(x) :], p)

        return np.column_stack([(at(z + step) - at(z - step)) / (2 * step.sum()) for step in np.diag(steps)])

    def start(self, point: OperatingPoint, p: Floats, sample_time: float) -> SteppedPlant:
        from scipy.integrate import solve_ivp

        def restart() -> Advance:
            x = point.state.copy()

            def advance(v: Floats) -> Floats:
                if self.discrete:
                    x[:] = self._moves(x, v)
                elif np.isfinite(x).all():
                    tolerance = 1e-10 * self._sizes(point.state)
                    run = solve_ivp(
                        lambda _, x: self._moves(x, v), (0, sample_time), x, "LSODA", rtol=1e-8, atol=tolerance
                    )
                    x[:] = run.y[:, -1] if run.success else np.nan
                return self._reads(x, v)

            return advance

        return SteppedPlant(restart, point)

    def traced(self) -> EquationModel | None:
        """The same model as a graph, if the functions take symbols and the graph then gives their numbers."""
        x, v, none = ca.SX.sym("x", len(self.initial)), ca.SX.sym("v", self.shape[1]), ca.SX.sym("none", 0)
        model = EquationModel(
            self.signals, self.source, dict(zip(self.state_names, self.initial, strict=True)), discrete=self.discrete
        )
        for as_arrays in (True, False):
            try:
                with warnings.catch_warnings(action="ignore"):
                    results = [self._trace(user, x, v, as_arrays) for user in (self._motion, self._outputs)]
                    results[0] = self._emptying(results[0], x, v)
                    model.equations = function("equations", [x, v, none, none], [*results, ca.SX(0, 1)])
            except Exception:  # Whatever it is, the function cannot take symbols.
                continue
            return model if self._agrees(model) else None
        return None

    def _trace(self, user: StateFunction | None, x: ca.SX, v: ca.SX, as_arrays: bool) -> ca.SX:
        if user is None:
            return x[: self.shape[0]]
        arguments = [x, *_by_kind(v, self.signals)]
        if as_arrays:
            arguments = [np.fromiter(ca.vertsplit(vector), dtype=object) for vector in arguments]
        result = user(*arguments)
        return ca.vec(result) if isinstance(result, ca.SX) else ca.SX(ca.vertcat(*result))

    def _emptying(self, motion: ca.SX, x: ca.SX, v: ca.SX) -> ca.SX:
        """A state under a root, such as a level, overshoots zero by a rounding error, which must not end the run."""
        moves, middle = ca.Function("moves", [x, v], [motion]), np.mean(ranges(self.signals.all), 0)[self.shape[0] :]

        def defined(k: int, value: float) -> bool:
            return bool(moves(np.where(np.arange(len(self.initial)) == k, value, self.initial), middle).is_regular())

        held = [
            ca.fmax(state, 1e-30) if defined(k, 1e-30) and not defined(k, -1e-30) else state
            for k, state in enumerate(ca.vertsplit(x))
        ]
        return ca.substitute(motion, x, ca.vertcat(*held))

    def _agrees(self, model: EquationModel) -> bool:
        """A symbol turns into NaN in the math module, without an error, so a trace can be silently wrong."""
        random, p = np.random.default_rng(0), np.zeros(0)
        limits = ranges((*self.signals.actuators, *self.signals.disturbances))
        for spread in np.geomspace(1e-3, 100, 100):
            x = self.initial + spread * self._sizes(self.initial) * random.uniform(-1, 1, len(self.initial))
            v = random.uniform(*limits)
            with np.errstate(all="ignore"):
                wanted, got = self.values(x, v, p), model.values(x, v, p)
            known = np.isfinite(wanted) & np.isfinite(wanted[: len(x)]).all()
            if got.shape != wanted.shape or not np.allclose(got[known], wanted[known], rtol=1e-9, atol=0):
                return False
        return True
