"""The frequency response of one loop: a controller around one linear plant, in scaled units."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from pidnn_kernel.arrays import Complexes, Floats
from pidnn_kernel.errors import InputError
from pidnn_kernel.law.law import Law
from pidnn_kernel.law.weights import D, I, P, filter_pole
from pidnn_tuner.analysis.stability import NYQUIST, Sweep, pole_grid, rank, sweep
from pidnn_tuner.plants.linear import LinearPlant

Kind: TypeAlias = Literal["S", "T", "KS"]
_DELAY_STEP = 0.6
"""The most that a dead time turns the phase between neighbouring angles."""
_MOST_ENTRIES = 2e7


def feedback_response(law: Law, z: Complexes) -> Complexes:
    """K, from minus the sensors to the actuators, scaled: [..., z][actuator][sensor]. `law` may be a batch."""
    weights = law.weights
    back = 1 / np.asarray(z)[:, None]

    def low_pass(lag: Floats) -> Complexes:
        pole = filter_pole(lag, law.sample_time)[..., None, :]
        return (1 - pole) / (1 - pole * back)

    gains, sensed = weights.feedback_gains()[..., None, :, :, :], low_pass(weights.sensor_filter)
    neurons = {P: sensed, I: sensed / (1 - back), D: sensed * (1 - back) * low_pass(weights.derivative_filter)}
    return np.asarray(sum(gains[..., n, :, :] * neuron[..., None, :] for n, neuron in neurons.items()))


def largest_gain(matrices: Complexes) -> Floats:
    """The largest singular value of each matrix."""
    if min(matrices.shape[-2:]) == 1 or matrices.shape[-2:] == (2, 2):
        total = (matrices.real**2 + matrices.imag**2).sum((-2, -1))
        if min(matrices.shape[-2:]) == 1:
            return np.asarray(np.sqrt(total))
        area = 2 * np.abs(matrices[..., 0, 0] * matrices[..., 1, 1] - matrices[..., 0, 1] * matrices[..., 1, 0])
        return np.asarray((np.sqrt(total + area) + np.sqrt(np.abs(total - area))) / 2)
    return np.asarray(np.sqrt(np.linalg.eigvalsh(matrices @ matrices.conj().swapaxes(-2, -1))[..., -1]))


@dataclass(frozen=True, eq=False)
class Loop:
    """Frequencies are angles, in radians per sample."""

    linear: LinearPlant
    law: Law

    def parts(self, angles: Floats) -> tuple[Complexes, Complexes]:
        """P and K."""
        z = np.exp(1j * angles)
        return self.linear.response(z)[..., : len(self.law.pairing)], feedback_response(self.law, z)

    def difference(self, angles: Floats) -> Complexes:
        """I + P K."""
        plant, controller = self.parts(angles)
        return np.asarray(np.eye(plant.shape[1]) + plant @ controller)

    def gain(self, kind: Kind, angles: Floats, difference: Complexes | None = None) -> Floats:
        """The largest singular value of S, T or K S.

        The loop is cut at the sensors or, if they are fewer, at the actuators. At the sensors, those that no
        actuator is left for would put a floor under S and T that no controller lowers.
        """
        sensors, actuators = self.law.weights.output.shape[::2]
        if at_actuators := actuators < sensors:
            difference = np.eye(actuators) + self._forward(angles)
        closed = np.linalg.inv(self.difference(angles) if difference is None else difference)
        if kind == "T":
            closed = np.eye(closed.shape[-1]) - closed
        elif kind == "KS":
            controller = feedback_response(self.law, np.exp(1j * angles))
            closed = closed @ controller if at_actuators else controller @ closed
        return largest_gain(np.asarray(closed, dtype=np.complex128))

    @cached_property
    def grid(self) -> Floats:
        """Angles that resolve the open loop: its poles, and its dead times wherever it has any gain left."""
        weights, linear = self.law.weights, self.linear
        delay = linear.delays[:, : len(self.law.pairing)].max() / linear.sample_time + 2
        lag = max(weights.sensor_filter.max(), weights.derivative_filter.max()) / linear.sample_time
        angles = pole_grid(linear, 1 / max(delay, lag))
        step = _DELAY_STEP / delay
        end = NYQUIST
        if end / step > 1000:
            plant, controller = self.parts(angles)
            envelope = np.linalg.norm(np.abs(plant) @ np.abs(controller), axis=(1, 2))
            # Below either gain the loop cannot encircle anything. The lower one also finds the peaks to 0.2 %.
            for negligible in (0.002, 0.1):
                end = min(1.3 * angles[envelope > negligible].max(initial=0), NYQUIST)
                if end / step < 20_000:
                    break
            if end / step * max(plant.shape[1:]) ** 2 > _MOST_ENTRIES:
                raise InputError(f"a dead time of {delay:.0f} samples is too long to check. Use a longer sample_time.")
        return np.union1d(angles, np.arange(5 * step, end, step))

    @cached_property
    def closed(self) -> Sweep:
        """The return difference at the sensors, with every actuator in auto."""
        integrators = rank(self.law.weights.feedback_gains()[I])
        return sweep(self.difference, self.grid, self.difference(self.grid), self.linear, integrators)

    def peak(self, kind: Kind) -> tuple[float, float]:
        """The peak of S, T or K S, and its angle."""
        angles = self.closed.angles
        if not np.isfinite(self.closed.log_size).all():
            return np.inf, float(angles[np.argmin(np.isfinite(self.closed.log_size))])
        gains = self.gain(kind, angles, self.closed.matrices)
        # A tuned loop has several humps of nearly one height, and any of them may be the top.
        edged = np.concatenate([[0], gains, [0]])
        humps = np.flatnonzero((gains >= edged[:-2]) & (gains >= edged[2:]) & (gains >= 0.9 * gains.max()))
        humps = humps[np.argsort(-gains[humps])[:16]]
        around = angles[np.clip(humps[:, None] + [-1, 0, 1], 0, len(angles) - 1)]
        for _ in range(2):
            share = np.arange(6) / 6
            between = around[:, :2, None] + np.diff(around)[:, :, None] * share
            angles = np.column_stack([between.reshape(len(around), -1), around[:, 2]])
            gains = self.gain(kind, angles.ravel()).reshape(angles.shape)
            around = np.take_along_axis(angles, np.clip(gains.argmax(1)[:, None] + [-1, 0, 1], 0, 12), 1)
        return float(gains.max()), float(angles.flat[gains.argmax()])

    def limited(self, actuators: tuple[int, ...]) -> Sweep:
        """The return difference at the actuators, with these ones saturated or in manual."""
        held = np.isin(np.arange(len(self.law.pairing)), actuators)
        tracking, ki = self.law.weights.tracking, self.law.weights.feedback_gains()[I]

        def difference(angles: Floats, forward: Complexes | None = None) -> Complexes:
            forward = self._forward(angles) if forward is None else forward
            paths = np.where(held, tracking / np.expm1(1j * angles)[:, None, None], forward)
            return np.asarray(np.eye(len(held)) + paths, dtype=np.complex128)

        # Integrators that nothing drives, or that act on nothing, are redundant.
        if self.linear.stable:
            integrators = rank(np.where(held, tracking, ki @ self._steady_gain))
        else:
            integrators = rank(np.hstack([ki, tracking * held]))
        return sweep(difference, self.grid, difference(self.grid, self._forward_on_grid), self.linear, integrators)

    def _forward(self, angles: Floats) -> Complexes:
        plant, controller = self.parts(angles)
        return controller @ plant

    @cached_property
    def _forward_on_grid(self) -> Complexes:
        return self._forward(self.grid)

    @cached_property
    def _steady_gain(self) -> Floats:
        return self.linear.response(np.ones(1, dtype=np.complex128))[0, :, : len(self.law.pairing)].real
