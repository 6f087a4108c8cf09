"""Differential and difference equations, as one CasADi function."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import casadi as ca
import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.errors import InputError
from pidnn_kernel.signals import Signals
from pidnn_tuner.plants.blocks.block import Block, split_delay
from pidnn_tuner.plants.graph import PlantGraph, function
from pidnn_tuner.plants.integration.choice import choose_integration
from pidnn_tuner.plants.integration.probes import make_probes
from pidnn_tuner.plants.models.model import Model
from pidnn_tuner.plants.rest.newton import Balance, find_rest
from pidnn_tuner.plants.rest.point import OperatingPoint, Request, Rest


class StateModel(Model):
    """A model whose states can be seen and set, so that Jacobians trim and linearise it."""

    def __init__(self, signals: Signals, source: str, states: Mapping[str, float], *, discrete: bool) -> None:
        super().__init__(signals, source)
        self.discrete, self.state_names = discrete, tuple(states)
        self.initial = np.array(list(states.values()), dtype=np.float64)
        self.channels = [(j, 0.0) for j in range(self.shape[1])]
        """The inputs as the equations read them: (input, dead time)."""

    def values(self, x: Floats, v: Floats, p: Floats) -> Floats:
        """The derivatives or next states, then the sensors, with `v` on the channels."""
        raise NotImplementedError

    def slopes(self, x: Floats, v: Floats, p: Floats) -> Floats:
        """The Jacobian of `values` by the states, then the channels."""
        raise NotImplementedError

    def rest(self, request: Request, p: Floats, sample_time: float | None) -> Rest | None:
        order = len(self.initial)
        inputs = order + np.array([j for j, _ in self.channels])
        of_input = np.eye(self.shape[1])[inputs - order]
        itself = self.discrete * np.eye(order + self.shape[0], order + self.shape[1])
        itself[order:] = 0

        def jacobian(z: Floats) -> Floats:
            slopes = self.slopes(z[:order], z[inputs], p)
            return (
                np.hstack([slopes[:, :order], np.nan_to_num(slopes[:, order:], posinf=0, neginf=0) @ of_input]) - itself
            )

        def values(z: Floats) -> Floats:
            return self.values(z[:order], z[inputs], p) - itself @ z

        return find_rest(Balance(values, jacobian, self.initial, self.input_spans, self.sensor_spans), request)

    def check_start(self, inputs: Floats, p: Floats) -> None:
        with np.errstate(all="ignore"):
            values = self.values(self.initial, inputs[[j for j, _ in self.channels]], p)
        for row in np.flatnonzero(~np.isfinite(values)).tolist():
            raise InputError(
                f"{self.source}: {self._key(row)}: it is {values[row]} at the initial states and nominal inputs. "
                "Look for a division by zero, or a root or logarithm of a negative number."
            )

    def _key(self, row: int) -> str:
        if row < len(self.initial):
            return f"model.{'next' if self.discrete else 'derivatives'}.{self.state_names[row]}"
        return f"model.outputs.{self.signals.sensors[row - len(self.initial)].name}"

    def blocks(self, point: OperatingPoint, p: Floats, sample_time: float | None) -> Sequence[Block]:
        inputs, delays = (np.array(part) for part in zip(*self.channels, strict=True))
        slopes, order = self.slopes(point.state, point.inputs[inputs], p), len(self.initial)
        for row in np.flatnonzero(~np.isfinite(slopes).all(1)).tolist():
            raise InputError(
                f"{self.source}: {self._key(row)}: it has no finite slope at operating point '{point.name}', "
                "as a root has none at zero. Move the point, or smooth the equation there."
            )
        (a, b), (c, d) = (np.hsplit(rows, [order]) for rows in np.vsplit(slopes, [order]))
        return [self.scaled(Block(a, b, c, d, np.arange(self.shape[0]), inputs, delays))]


class EquationModel(StateModel):
    """`equations` is (x, channels, p, noise) -> (derivatives or next states, sensors, unmeasured outputs)."""

    equations: ca.Function

    def values(self, x: Floats, v: Floats, p: Floats) -> Floats:
        return _dense(self._quiet[0], x, v, p).ravel()

    def slopes(self, x: Floats, v: Floats, p: Floats) -> Floats:
        return _dense(self._quiet[1], x, v, p)

    @cached_property
    def _quiet(self) -> tuple[ca.Function, ca.Function]:
        x, v, p, noise = self.equations.sx_in()
        values = ca.vertcat(*self.equations(x, v, p, ca.DM.zeros(noise.shape))[:2])
        # Forward mode keeps a NaN in the unused branch of a `where` out of the slopes.
        slopes = ca.jacobian(values, ca.vertcat(x, v), {"allow_reverse": False})
        return function("values", [x, v, p], [values]), ca.Function("slopes", [x, v, p], [slopes])

    def graph(
        self, points: Sequence[OperatingPoint], ranges: Mapping[str, tuple[float, float]], sample_time: float
    ) -> PlantGraph:
        self.check_delay(max(delay for _, delay in self.channels), sample_time)
        ages = [(j, *split_delay(delay, sample_time)) for j, delay in self.channels]
        # A dead time that ends within a sample cuts the sample in pieces, each with constant inputs.
        cuts = sorted({0.0, 1.0, *(round(fraction, 9) for _, _, fraction in ages)})
        if self.discrete and len(cuts) > 2:
            raise InputError(f"{self.source}: model.next: each delay() must be a whole number of samples")
        taps = sorted({(j, whole + older) for j, whole, fraction in ages for older in (0, int(fraction > 0))})
        read = [(j, max(whole - (not fraction), 0)) for j, whole, fraction in ages]
        taps += sorted(set(read) - set(taps))
        x, _, p, noise = self.equations.sx_in()
        v, i, n = ca.SX.sym("taps", len(taps)), ca.SX.sym("i"), ca.SX.sym("n")
        tap = dict(zip(taps, ca.vertsplit(v), strict=True))
        pieces = len(cuts) - 1
        before = {cut: (i + 0.5) * pieces < k * n for k, cut in enumerate(cuts[1:-1], 1)}
        length = ca.SX(1 - cuts[-2])
        for k in range(pieces - 1, 0, -1):
            length = ca.if_else(before[cuts[k]], cuts[k] - cuts[k - 1], length)
        channels = ca.vertcat(
            *(
                ca.if_else(before[round(fraction, 9)], tap[j, whole + 1], tap[j, whole]) if fraction else tap[j, whole]
                for j, whole, fraction in ages
            )
        )
        _, sensors, outputs = self.equations(x, ca.vertcat(*(tap[key] for key in read)), p, noise)
        measure = function("measure", [x, v, p, noise], [sensors, outputs])
        parameters = np.array(list(self.parameters.values()), dtype=np.float64)
        motion = self.equations(x, channels, p, noise)[0]
        arguments = [x, v, p, noise, i, n]
        if self.discrete or not x.numel():
            advance = function("advance", arguments, [motion])
            return PlantGraph(tuple(taps), advance, measure, 1, True, parameters, noise.numel())
        low, high = (
            np.array([ranges.get(name, (value, value)) for name, value in self.parameters.items()]).reshape(-1, 2).T
        )
        probes = make_probes(
            self._quiet[0], [j for j, _ in self.channels], self.signals, points, (parameters, low, high), sample_time
        )
        stiffness = max(
            np.abs(np.linalg.eigvals(block.a)).max()
            for point in points
            for block in self.blocks(point, parameters, None)
        )
        chosen = choose_integration(
            arguments, motion, length * sample_time * pieces / n, measure, [j for j, _ in taps], probes,
            pieces=pieces, stiffness=stiffness * sample_time * np.diff(cuts).max(), spans=self.sensor_spans,
        )  # fmt: skip
        if chosen is None:
            unit = self.signals.time_unit
            raise InputError(
                f"{self.source}: model.derivatives: too stiff or too abrupt to integrate accurately at a "
                f"sample_time of {sample_time:g}; the fastest rate at rest is {stiffness:.3g} per {unit}. "
                f"Check that the derivatives are per {unit}, the time_unit. If they are, shorten sample_time, or "
                "replace the fastest states by equations for their steady values."
            )
        method, advance, substeps = chosen
        return PlantGraph(tuple(taps), advance, measure, substeps, False, parameters, noise.numel(), method)


def _dense(evaluate: ca.Function, *arguments: Floats) -> Floats:
    result: Floats = evaluate(*arguments).full()
    return result
