"""Classical margins, with one loop broken at a time at its actuator and the others closed."""

from dataclasses import dataclass

import numpy as np

from pidnn_kernel.arrays import Complexes, Floats
from pidnn_tuner.analysis.response import Loop


@dataclass(frozen=True)
class Margins:
    """How much may change at one actuator before the nominal loop goes unstable. None is no limit."""

    actuator: str
    gain: float | None
    """The factor by which its gain may rise."""
    lower_gain: float | None
    """The factor, below 1, to which its gain may fall."""
    phase: float | None
    """In degrees."""
    delay: float | None
    """Further dead time, in the time unit."""
    crossover: float | None
    """Where the phase margin is taken, in radians per time unit."""


def margins(loop: Loop) -> tuple[Margins, ...]:
    """The margins at each actuator. An unstable loop has none."""
    if not loop.closed.stable:
        return ()
    coarse = loop.closed.angles
    angles = np.interp(np.arange(4 * len(coarse) - 3) / 4, np.arange(len(coarse)), coarse)
    plant, controller = loop.parts(angles)
    sensitivity = np.linalg.inv(np.eye(controller.shape[1]) + controller @ plant)
    broken = 1 / np.diagonal(sensitivity, axis1=1, axis2=2) - 1
    frequencies = angles / loop.law.sample_time
    return tuple(_read(a.name, frequencies, gain) for a, gain in zip(loop.law.signals.actuators, broken.T, strict=True))


def _read(actuator: str, frequencies: Floats, gain: Complexes) -> Margins:
    def at_zeros_of(level: Floats) -> tuple[Floats, Complexes]:
        k = np.flatnonzero(level[:-1] * level[1:] < 0)
        share = level[k] / (level[k] - level[k + 1])
        return frequencies[k] + share * np.diff(frequencies)[k], gain[k] + share * np.diff(gain)[k]

    # The curve also meets the real axis at the Nyquist frequency and, unless it integrates, at rest.
    ends = gain[[0, -1] if abs(gain[0]) < 1.01 * abs(gain[1]) else [-1]]
    real = np.concatenate([at_zeros_of(gain.imag)[1], ends]).real
    factors = -1 / real[real < -1e-6]
    crossovers, crossing = at_zeros_of(np.abs(gain) - 1)
    turn = np.angle(-crossing)
    up, down = factors[factors > 1], factors[(factors < 1) & (factors > 1e-4)]
    return Margins(
        actuator=actuator,
        gain=float(up.min()) if len(up) else None,
        lower_gain=float(down.max()) if len(down) else None,
        phase=float(np.degrees(np.abs(turn).min())) if len(turn) else None,
        delay=float((turn % (2 * np.pi) / crossovers).min()) if len(turn) else None,
        crossover=float(crossovers[np.abs(turn).argmin()]) if len(turn) else None,
    )
