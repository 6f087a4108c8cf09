"""The pieces that models are summed from, sampled exactly. Time is counted in samples."""

import cmath
import math
from collections.abc import Sequence
from typing import Literal, TypeAlias, cast

import numpy as np
from scipy.linalg.blas import dtbsv

from pidnn_kernel.arrays import Floats

Kind: TypeAlias = Literal["lag", "pair", "lead", "integrator", "ramp"]
"""With shape (log T, log z): 1/(Ts + 1); 1/(T²s² + 2zTs + 1); that and Ts times that; 1/s; 1/(s(Ts + 1))."""
_STEP = 1e-4


def polynomials(kind: Kind, shape: list[float], weights: list[float]) -> tuple[list[float], list[float]]:
    """Numerator and denominator in s."""
    if kind == "integrator":
        return weights, [1.0, 0.0]
    lag = math.exp(shape[0])
    if kind in ("lag", "ramp"):
        return weights, [lag, 1.0] if kind == "lag" else [lag, 1.0, 0.0]
    return weights if kind == "pair" else [lag * weights[1], weights[0]], [lag * lag, 2 * math.exp(shape[1]) * lag, 1.0]


def divided(signal: Floats, denominator: Sequence[float]) -> Floats:
    """`signal` over 1 + a1/z + ..., in place, as a banded solve. Importing `scipy.signal` takes longer than a fit."""
    order = len(denominator) - 1
    band = np.empty((order + 1, len(signal)), order="F")
    for k in range(order):
        band[k] = denominator[order - k]
    # Upper and transposed is the quickest form. The last ones say: unit diagonal, overwrite.
    return cast(Floats, dtbsv(order, band, signal, 1, 0, 0, 1, 1, 1))


class Response:
    """One term's response from rest, to an input that is held for a sample each. `rows` has one for each weight."""

    def __init__(self, kind: Kind, delay: float, shape: list[float], inputs: Floats) -> None:
        whole = int(delay)
        self._kind, self._place = kind, [1 - (delay - whole), *shape]
        self._filters = _sampled(kind, *self._place)
        self._driven = self._divided(inputs, whole + 1)
        self.rows = [np.correlate(self._driven, numerator[::-1]) for numerator in self._filters[:-1]]

    def slopes(self, weights: Floats) -> Floats:
        """[dead time, then shape][sample]: how the weighted rows move with each.

        For y = (N/D) u, dy = dN (u/D) - dD (y/D). So one more recursion serves them all.
        """
        moved = []
        for k, step in enumerate((-_STEP, _STEP, _STEP)[: len(self._place)]):
            place = self._place.copy()
            place[k] += step
            moved.append(_sampled(self._kind, *place))
        changes = np.subtract(moved, self._filters) / _STEP
        length, fed_back = len(self.rows[0]), self._divided(np.dot(weights, self.rows), 0)
        taps = [own[k : k + length] for own in (self._driven, fed_back) for k in reversed(range(changes.shape[2]))]
        return cast(Floats, np.dot(np.concatenate((weights @ changes[:, :-1], -changes[:, -1]), axis=1), taps))

    def _divided(self, signal: Floats, delay: int) -> Floats:
        """The delayed `signal` over the denominator, after as many zeros as a numerator looks back."""
        order = len(self._filters[-1]) - 1
        padded = np.zeros(order + len(signal))
        padded[order + delay :] = signal[: max(len(signal) - delay, 0)]
        return divided(padded, self._filters[-1])


def _sampled(kind: Kind, first: float, log_lag: float = 0.0, log_damping: float = 0.0) -> list[tuple[float, ...]]:
    """Numerators, then the denominator, with the same step responses. Their first sample is `first` after the step."""
    if kind == "integrator":
        return [(first, 1 - first), (1.0, -1.0)]
    lag = math.exp(log_lag)
    if kind == "lag":
        pole, left = math.exp(-1 / lag), math.exp(-first / lag)
        return [(1 - left, left - pole), (1.0, -pole)]
    if kind == "ramp":
        a2 = math.exp(-1 / lag)
        s0, s1, s2 = (t + lag * math.expm1(-t / lag) for t in (first, first + 1, first + 2))
        return [_numerator(s0, s1, s2, -1 - a2, a2), (1.0, -1 - a2, a2)]
    damping = math.exp(log_damping)
    root = cmath.sqrt(damping * damping - 1) or 1e-6  # the formulas need two distinct poles
    p, q = (root - damping) / lag, (-root - damping) / lag
    zp, zq, p0, q0 = cmath.exp(p), cmath.exp(q), cmath.exp(p * first), cmath.exp(q * first)
    a1, a2 = -(zp + zq).real, (zp * zq).real

    def numerator(final: float, c: complex, d: complex) -> tuple[float, ...]:
        s0, s1, s2 = c + d, c * zp + d * zq, c * zp * zp + d * zq * zq
        return _numerator(final + s0.real, final + s1.real, final + s2.real, a1, a2)

    pair = numerator(1, p0 * q / (p - q), -q0 * p / (p - q))
    return (
        [pair, (1.0, a1, a2)] if kind == "pair" else [pair, numerator(0, p0 / 2 / root, -q0 / 2 / root), (1.0, a1, a2)]
    )


def _numerator(s0: float, s1: float, s2: float, a1: float, a2: float) -> tuple[float, ...]:
    """From the first three samples of the step response."""
    return s0, s1 - s0 + a1 * s0, s2 - s1 + a1 * (s1 - s0) + a2 * s0
