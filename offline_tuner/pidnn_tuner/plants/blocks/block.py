"""A linear model as a sum of small state-space blocks, each with dead time on its inputs.

A transfer matrix has one block for each element, so the work grows with the number of elements and no faster.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.linalg

from pidnn_kernel.arrays import Complexes, Floats, Ints


@dataclass(frozen=True, eq=False)
class Block:
    """x' (or the next x) = a x + b v and y = c x + d v, where column k of v is `inputs[k]`, `delays[k]` ago."""

    a: Floats
    b: Floats
    c: Floats
    d: Floats
    sensors: Ints
    inputs: Ints
    delays: Floats
    """In time units if the block is continuous, and in whole samples if it is sampled."""

    def scaled(self, by_sensor: Floats, by_input: Floats) -> Self:
        """The factors are for the block's own rows and columns."""
        rows = by_sensor[:, None]
        return replace(self, b=self.b * by_input, c=rows * self.c, d=rows * self.d * by_input)

    def balanced(self) -> Self:
        """The same block with states of like size, whatever their units."""
        order = len(self.a)
        system = np.zeros((order + 1, order + 1))
        system[:order, :order] = self.a - np.diag(np.diag(self.a))
        system[:order, order], system[order, :order] = np.abs(self.b).sum(1), np.abs(self.c).sum(0)
        scale = scipy.linalg.lapack.dgebal(system, scale=1)[3]
        return self.rescaled(scale[:order] / scale[order])

    def rescaled(self, scale: Floats) -> Self:
        """With each state divided by `scale`."""
        return replace(self, a=self.a * scale / scale[:, None], b=self.b / scale[:, None], c=self.c * scale)


def split_delay(delay: float, sample_time: float) -> tuple[int, float]:
    """Whole samples, and the fraction of one that is left. 0.3 / 0.1 is three samples."""
    samples = delay / sample_time
    if math.isclose(samples, round(samples), rel_tol=1e-12, abs_tol=1e-9):
        return round(samples), 0.0
    return math.floor(samples), samples % 1


def sample(block: Block, sample_time: float, *, discrete: bool = False) -> Block:
    """The exact zero-order-hold equivalent. A `discrete` block only has its dead times turned into samples.

    Sensors are read before actuators are written, so no input shows in less than one sample.
    """
    order, width = block.b.shape
    whole, fraction = np.array([split_delay(delay, sample_time) for delay in block.delays]).T
    if discrete:
        a, recent = block.a, block.b * (1 - fraction)
        older = block.b * fraction
    else:
        generator = np.zeros((order + width, order + width))
        generator[:order] = np.hstack([block.a, block.b]) * sample_time
        held = scipy.linalg.expm(generator)[:order]
        a, recent = held[:, :order], held[:, order:].copy()
        for part in set(fraction.tolist()) - {0.0}:
            columns = np.flatnonzero(fraction == part)
            recent[:, columns] = scipy.linalg.expm(generator * (1 - part))[:order, order + columns]
        older = held[:, order:] - recent
    late = (fraction > 0) | (whole == 0)
    b, d = np.hstack([recent, older]), np.hstack([block.d * ~late, block.d * late])
    used = b.any(0) | d.any(0)
    inputs, delays = np.tile(block.inputs, 2), np.concatenate([whole, whole + 1])
    return Block(a, b[:, used], block.c, d[:, used], block.sensors, inputs[used], delays[used])


def join(blocks: Sequence[Block], sensors: Ints | None = None) -> Block:
    """One block for the sum of several, with one column for each input and delay."""
    if sensors is None:
        sensors = np.unique(np.concatenate([block.sensors for block in blocks]))
    taps = sorted({tap for block in blocks for tap in zip(block.inputs, block.delays, strict=True)})
    column = {tap: index for index, tap in enumerate(taps)}
    order = sum(len(block.a) for block in blocks)
    a, b = np.zeros((order, order)), np.zeros((order, len(taps)))
    c, d = np.zeros((len(sensors), order)), np.zeros((len(sensors), len(taps)))
    first = 0
    for block in blocks:
        states, rows = slice(first, first + len(block.a)), np.searchsorted(sensors, block.sensors)
        a[states, states], c[rows, states], first = block.a, block.c, states.stop
        for k, tap in enumerate(zip(block.inputs, block.delays, strict=True)):
            b[states, column[tap]] += block.b[:, k]
            d[rows, column[tap]] += block.d[:, k]
    inputs, delays = np.array(taps, dtype=np.float64).reshape(-1, 2).T
    return Block(a, b, c, d, sensors, inputs.astype(np.int64), delays)


class Response:
    """The frequency response of a sum of blocks. Triangular forms keep it exact at repeated poles."""

    def __init__(self, blocks: Sequence[Block], shape: tuple[int, int]) -> None:
        self._shape = shape
        alike = defaultdict(list)
        for block in blocks:
            a, basis = block.a, np.eye(len(block.a))
            if np.tril(a, -1).any():
                a, basis = scipy.linalg.schur(a, output="complex")
            cells = block.sensors[:, None] * shape[1] + block.inputs
            parts = (a, basis.conj().T @ block.b, block.c @ basis, block.d, cells, block.delays)
            alike[len(a), *block.d.shape].append(parts)
        self._stacks = [[np.array(part) for part in zip(*group, strict=True)] for group in alike.values()]

    def __call__(self, z: Complexes, *, delayed: bool = True) -> Complexes:
        """[len(z)][sensor][input]. Leave `delayed` off for continuous blocks, where z is s."""
        total = np.zeros((self._shape[0] * self._shape[1], len(z)), dtype=np.complex128)
        for a, b, c, d, cells, delays in self._stacks:
            count, rows, order = c.shape
            # Solve w (z - a) = c for every block, sensor and z at once.
            w = np.empty((count, order, rows * len(z)), dtype=np.complex128)
            for k in range(order):
                known = (a[:, None, :k, k] @ w[:, :k]).reshape(count, rows, len(z)) if k else 0
                w[:, k] = ((c[:, :, k, None] + known) / (z - a[:, k, k, None, None])).reshape(count, -1)
            gains = (b.transpose(0, 2, 1) @ w).reshape(count, -1, rows, len(z)) + d.transpose(0, 2, 1)[..., None]
            if delayed:
                distinct, which = np.unique(delays, return_inverse=True)
                gains *= np.exp(-distinct[:, None] * np.log(z))[which][:, :, None]
            for cell, gain in zip(cells.transpose(0, 2, 1).ravel(), gains.reshape(-1, len(z)), strict=True):
                total[cell] += gain
        return np.ascontiguousarray(total.T).reshape(len(z), *self._shape)
