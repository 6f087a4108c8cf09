"""The pieces that models are summed from, sampled exactly. Time is counted in samples."""

import cmath
import math
from typing import Literal, TypeAlias, cast

import numpy as np
from scipy.linalg.blas import dtbsv

from pidnn_kernel.arrays import Floats

Kind: TypeAlias = Literal["lag", "pair", "rate", "integrator", "ramp"]
"""With shape (log T, log z): 1/(Ts + 1); 1/(T²s² + 2zTs + 1); Ts times that; 1/s; 1/(s(Ts + 1))."""


def polynomials(kind: Kind, shape: list[float]) -> tuple[list[float], list[float]]:
    """Numerator and denominator in s."""
    if kind == "integrator":
        return [1.0], [1.0, 0.0]
    lag = math.exp(shape[0])
    if kind in ("lag", "ramp"):
        return [1.0], [lag, 1.0] if kind == "lag" else [lag, 1.0, 0.0]
    return [1.0] if kind == "pair" else [lag, 0.0], [lag * lag, 2 * math.exp(shape[1]) * lag, 1.0]


def respond(kind: Kind, delay: float, shape: list[float], inputs: Floats) -> Floats:
    """The response from rest to inputs that are held for a sample each."""
    whole = int(delay)
    numerator, denominator = _sampled(kind, 1 - (delay - whole), shape)
    response = np.zeros(len(inputs))
    if (length := len(inputs) - whole - 1) > 0:
        response[-length:] = filtered(numerator, denominator, inputs[:length])
    return response


def filtered(numerator: tuple[float, ...], denominator: tuple[float, ...], signal: Floats) -> Floats:
    """As `scipy.signal.lfilter`, whose import alone takes longer than most fits. A recursion is a banded solve."""
    band = np.empty((len(denominator), len(signal)), order="F")
    for k in range(1, len(denominator)):
        band[k] = denominator[k]
    driven = np.correlate(signal, numerator[::-1], "full")[: len(signal)]
    return cast(Floats, dtbsv(len(denominator) - 1, band, driven, lower=1, diag=1, overwrite_x=1))


def _sampled(kind: Kind, first: float, shape: list[float]) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The filter with the same step response, whose first sample comes `first` after the step."""
    if kind == "integrator":
        return (first, 1 - first), (1.0, -1.0)
    lag = math.exp(shape[0])
    if kind == "lag":
        pole, left = math.exp(-1 / lag), math.exp(-first / lag)
        return (1 - left, left - pole), (1.0, -pole)
    times = (first, first + 1, first + 2)
    if kind == "ramp":
        a2 = math.exp(-1 / lag)
        a1 = -1 - a2
        s0, s1, s2 = (t + lag * math.expm1(-t / lag) for t in times)
    else:
        damping = math.exp(shape[1])
        root = cmath.sqrt(damping * damping - 1) or 1e-6  # the formulas need two distinct poles
        p, q = (root - damping) / lag, (-root - damping) / lag
        a1, a2 = -(cmath.exp(p) + cmath.exp(q)).real, math.exp(-2 * damping / lag)
        final, c, d = (1, q / (p - q), -p / (p - q)) if kind == "pair" else (0, 0.5 / root, -0.5 / root)
        s0, s1, s2 = (final + (c * cmath.exp(p * t) + d * cmath.exp(q * t)).real for t in times)
    return (s0, s1 - s0 + a1 * s0, s2 - s1 + a1 * (s1 - s0) + a2 * s0), (1.0, a1, a2)
