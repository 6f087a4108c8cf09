"""Right-half-plane zeros of a square plant, with its dead times."""

import numpy as np

from pidnn_kernel.arrays import Complexes
from pidnn_tuner.analysis.gains import response_time
from pidnn_tuner.analysis.stability import moving_poles
from pidnn_tuner.plants.linear import LinearPlant

_MOST_ZEROS = 6


def right_half_plane_zeros(linear: LinearPlant, sensors: list[int], actuators: int) -> Complexes:
    """The slowest ones, in 1 / time unit; one of each conjugate pair. A plant that is not square has none.

    Dead times can give the determinant endless zeros, so they are sought by Newton's method from a fan of starts,
    up to where dead time or sampling limits the loop anyway.
    """
    if len(sensors) != actuators:
        return np.zeros(0, dtype=np.complex128)
    delays = linear.delays[sensors, :actuators] / linear.sample_time
    slowest = 0.01 * linear.sample_time / response_time(linear, actuators)
    fastest = min(1.0, 20 / max(delays.max(), 1))
    poles = moving_poles(linear)
    unstable = poles[np.abs(poles) > 1]

    def log_det(s: Complexes) -> Complexes:
        sign, size = np.linalg.slogdet(linear.response(np.exp(s))[:, sensors, :actuators])
        # Without its unstable poles and its common delay, the determinant draws Newton's method to its zeros.
        smooth = np.log(np.exp(s)[:, None] - unstable).sum(-1) + s * delays.min(1).sum()
        return np.asarray(size + np.log(sign) + smooth)

    s = np.outer(np.geomspace(slowest, fastest, 14), np.exp(1j * np.array([0, 0.8, 1.4]))).ravel()
    found = []
    with np.errstate(all="ignore"):
        for _ in range(25):
            here, beside = log_det(np.concatenate([s, s * (1 + 1e-6)])).reshape(2, -1)
            step = np.where(here.real == -np.inf, 0, -1e-6 / np.expm1(beside - here))
            s = s * (1 + step / np.maximum(1, 2 * np.abs(step)))
            inside = (s.real > 0) & (np.abs(s) > slowest / 100) & (np.abs(s) < fastest)
            done = np.abs(step) < 1e-5
            found += s[inside & done].tolist()
            s = s[inside & ~done]
            if not len(s):
                break
    zeros: list[complex] = []
    for zero in sorted(found, key=abs):
        zero = complex(zero.real, abs(zero.imag) if abs(zero.imag) > 1e-3 * abs(zero) else 0)
        if all(abs(zero - known) > 1e-2 * abs(zero) for known in zeros):
            zeros.append(zero)
    return np.array(zeros[:_MOST_ZEROS], dtype=np.complex128) / linear.sample_time
