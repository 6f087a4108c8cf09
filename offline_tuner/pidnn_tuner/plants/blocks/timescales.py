"""Which modes of a linear model matter, and the sample time that they call for."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy.linalg

from pidnn_kernel.arrays import Complexes, Floats
from pidnn_tuner.plants.blocks.block import Block, Response
from pidnn_tuner.plants.blocks.minimal import EDGE

_MOST_SAMPLES = 20_000
"""In the slowest lag or dead time, at a sample time that is chosen here."""


def rates(blocks: Sequence[Block], shape: tuple[int, int], share: float, sample_time: float | None) -> Complexes:
    """The continuous poles that carry at least `share` of some sensor's response, without integrators.

    The blocks are continuous if `sample_time` is None.
    """
    found, weights = [], []
    with np.errstate(all="ignore"):
        for block in (block for block in blocks if block.b.size):
            poles, left, right = scipy.linalg.eig(block.a, left=True)
            distance = np.abs(poles - (0 if sample_time is None else 1))
            moving = distance > (EDGE * distance.max() if sample_time is None else EDGE)
            reach = np.abs(left.conj().T @ block.b).max(1) / np.abs((left.conj() * right).sum(0))
            weight = np.zeros((len(poles), shape[0]))
            weight[:, block.sensors] = (np.abs(block.c @ right) * reach / distance).T
            if sample_time is not None:
                moving &= np.abs(poles) > 1e-12
                poles = np.log(poles) / sample_time
            found.extend(poles[moving])
            weights.extend(weight[moving])
        if not found:
            return np.zeros(0, dtype=np.complex128)
        # Repeated poles have huge weights that cancel, so compare with the response and not with the weights.
        s = (0.5 + 1j) * np.geomspace(np.abs(found).min(), np.abs(found).max(), 12)
        gains = Response(blocks, shape)(s if sample_time is None else np.exp(s * sample_time), delayed=False)
        matters = (np.array(weights) > share * np.nanmax(np.abs(gains), (0, 2))).any(1)
    return np.asarray(np.array(found)[matters], dtype=np.complex128)


def dead_times(blocks: Sequence[Block], shape: tuple[int, int]) -> Floats:
    """[sensor][input]: the shortest dead time on the way, and 0 where there is no way."""
    shortest = np.full(shape, np.inf)
    for block in blocks:
        reaches, linked = (block.b != 0).astype(float), (block.a != 0) + np.eye(len(block.a))
        while ((wider := np.sign(linked @ reaches)) != reaches).any():
            reaches = wider
        rows, columns = np.nonzero(np.abs(block.c) @ reaches + np.abs(block.d))
        np.minimum.at(shortest, (block.sensors[rows], block.inputs[columns]), block.delays[columns])
    return np.where(np.isfinite(shortest), shortest, 0.0)


def choose_sample_time(blocks: Sequence[Block], shape: tuple[int, int], actuators: int) -> float | None:
    """A round time well below the main lags and dead times of continuous blocks in scaled units.

    The paths from the actuators decide, since they set the loop's speed. Only a static loop goes by the disturbances.
    """
    driven = [replace(block, b=block.b * (own := block.inputs < actuators), d=block.d * own) for block in blocks]
    time = _time_to_resolve(driven, shape) or _time_to_resolve(blocks, shape)
    if time is None:
        return None
    exponent = math.floor(math.log10(time) + 1e-9)
    return max(even for digit in (1, 2, 5) if (even := float(f"{digit}e{exponent}")) <= time * (1 + 1e-8))


def _time_to_resolve(blocks: Sequence[Block], shape: tuple[int, int]) -> float | None:
    lags = 1 / np.abs(rates(blocks, shape, 0.1, None))
    delays = dead_times(blocks, shape)
    times = list(lags / 20)
    if delays.any():
        times.append(max(float(np.median(delays[delays > 0])) / 8, min(times, default=0.0) / 10))
    if not times:  # Integrators alone: go by the time in which a full input moves a sensor over its span.
        for block in blocks:
            for power in range(len(block.a)):
                speed = np.abs(block.c @ np.linalg.matrix_power(block.a, power) @ block.b).max()
                times.extend([speed ** (-1 / (power + 1)) / 100] if speed else [])
    if not times:
        return None
    # No loop is faster than its dead time, and one far faster than the rest does well enough as a plain gain.
    time = max(min(times), _quickest_path(blocks, delays) / 100, max([*lags, delays.max()]) / _MOST_SAMPLES)
    # An unstable mode must be caught in time, however small its share of the response.
    poles = np.concatenate([np.linalg.eigvals(block.a) for block in blocks])
    unstable = poles[poles.real > EDGE * np.abs(poles).max(initial=0)]
    return float(min([time, *(1 / np.abs(unstable) / 20)]))


def _quickest_path(blocks: Sequence[Block], delays: Floats) -> float:
    """The shortest dead time from an input that acts."""
    return float(min(block.delays[block.b.any(0) | block.d.any(0)].min(initial=delays.max()) for block in blocks))
