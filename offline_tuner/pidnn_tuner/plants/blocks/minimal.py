"""Keep one copy of each unstable or integrating mode.

Realised element by element, a pole that two elements share appears twice. No controller can hold the
difference between the copies, which would grow from rounding error until it swamped the run.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.linalg

from pidnn_kernel.arrays import Floats
from pidnn_tuner.plants.blocks.block import Block, join

EDGE = 1e-7
"""A pole this near the unit circle is on it: rounding moves a double integrator almost as far."""
_NEGLIGIBLE = 1e-9


class Parts(NamedTuple):
    """Sampled blocks, by where their poles are."""

    stable: list[Block]
    marginal: list[Block]
    unstable: list[Block]

    @property
    def all(self) -> list[Block]:
        return [*self.stable, *self.marginal, *self.unstable]


def order(blocks: Sequence[Block]) -> int:
    return sum(len(block.a) for block in blocks)


def separate(blocks: Sequence[Block]) -> Parts:
    parts = Parts([], [], [])
    for block in blocks:
        stable, rest = _split(block, lambda radius: radius < 1 - EDGE)
        parts.stable.append(stable)
        if len(rest.a):
            for kind, part in zip(parts[1:], _split(rest, lambda radius: radius <= 1 + EDGE), strict=True):
                kind.extend([part] if len(part.a) else [])
    return parts


def merge_by_sensor(blocks: Sequence[Block]) -> list[Block]:
    """Share the modes of blocks that add up in the same sensors. This keeps a large matrix sparse."""
    rows = defaultdict(list)
    for block in blocks:
        rows[tuple(block.sensors)].append(block)
    return [_observable(group) for group in rows.values()]


def merge(blocks: Sequence[Block]) -> list[Block]:
    """The blocks with the fewest states."""
    by_sensor = merge_by_sensor(blocks)
    if not order(by_sensor):
        return by_sensor
    whole = _controllable(_observable(by_sensor))
    return [whole] if len(whole.a) < order(by_sensor) else by_sensor


def _split(block: Block, first: Callable[[float], bool]) -> tuple[Block, Block]:
    """Two blocks that add up to this one. The first has the direct term, and the poles whose radius is `first`."""
    none = replace(block, a=block.a[:0, :0], b=block.b[:0], c=block.c[:, :0])
    poles = np.linalg.eigvals(block.a) if np.tril(block.a, -1).any() else np.diag(block.a)
    chosen = [first(abs(pole)) for pole in poles]
    if all(chosen):
        return block, replace(none, d=0 * block.d)
    if not any(chosen):
        return none, replace(block, d=0 * block.d)
    a, basis, k = scipy.linalg.schur(block.a, sort=lambda real, imaginary: first(abs(real + 1j * imaginary)))
    coupling = scipy.linalg.solve_sylvester(a[:k, :k], -a[k:, k:], -a[:k, k:])
    b, c = basis.T @ block.b, block.c @ basis
    b_rest = _without_rounding(b[k:], np.abs(b).max(0))
    c_rest = _without_rounding(c[:, k:] + c[:, :k] @ coupling, np.abs(c).max(1, keepdims=True))
    return (
        replace(block, a=a[:k, :k], b=b[:k] - coupling @ b[k:], c=c[:, :k]),
        replace(block, a=a[k:, k:], b=b_rest, c=c_rest, d=0 * block.d),
    )


def _without_rounding(values: Floats, size: Floats) -> Floats:
    return np.where(np.abs(values) > 1e-12 * size, values, 0.0)


def _sizes(matrix: Floats, axis: int) -> Floats:
    largest = np.abs(matrix).max(axis, initial=0.0)
    return np.where(largest > 0, largest, 1.0)


def _reached(a: Floats, b: Floats) -> Floats:
    """An orthonormal basis of b, a b, a a b and so on. The columns of `b` are of size 1."""
    # At a short sample time the poles differ only in their distance from 1.
    motion = a - np.eye(len(a))
    motion /= max(np.abs(motion).max(initial=0.0), 1e-5)
    basis, fresh = np.zeros((len(a), 0)), b
    while fresh.size and basis.shape[1] < len(a):
        for _ in range(2):
            fresh = fresh - basis @ (basis.T @ fresh)
        directions, sizes, _ = np.linalg.svd(fresh, full_matrices=False)
        directions = directions[:, sizes > _NEGLIGIBLE]
        basis, fresh = np.hstack([basis, directions]), motion @ directions
    return basis


def _observable(blocks: Sequence[Block]) -> Block:
    block = join([b.rescaled(np.full(len(b.a), 1 / (np.abs(b.c).max(initial=0.0) or 1))) for b in blocks])
    seen = _reached(block.a.T, block.c.T / _sizes(block.c, 1))
    if seen.shape[1] == len(block.a):
        return block
    return replace(block, a=seen.T @ block.a @ seen, b=seen.T @ block.b, c=block.c @ seen)


def _controllable(block: Block) -> Block:
    """A mode that the inputs cannot steer is a finite sum of past inputs, and is replaced by that sum.

    The test is Artstein's: an input delayed by n samples steers as a^-n b would without delay.
    """
    if not block.b.size:
        return replace(block, a=block.a[:0, :0], b=block.b[:0], c=block.c[:, :0])
    block = block.rescaled(_sizes(block.b / _sizes(block.b, 0), 1))
    back = np.linalg.inv(block.a)
    delays = block.delays.astype(np.int64)
    undelayed = np.column_stack([np.linalg.matrix_power(back, n) @ b for n, b in zip(delays, block.b.T, strict=True)])
    inputs, column = np.unique(block.inputs, return_inverse=True)
    of_input = np.eye(len(inputs))[column]
    kept = _reached(block.a, undelayed @ of_input / _sizes(np.abs(undelayed) @ of_input, 0))
    if kept.shape[1] == len(block.a):
        return block
    hidden = scipy.linalg.null_space(kept.T) if kept.size else np.eye(len(block.a))
    past = np.zeros((delays.max() + 1, len(block.a), len(inputs)))
    past[delays, :, column] = block.b.T
    carried = np.zeros_like(past[0])
    for n in range(len(past) - 1, 0, -1):
        past[n] = carried = back @ (carried + past[n])
    past = _without_rounding(-hidden @ (hidden.T @ past), 1e3 * np.abs(past).max((0, 1)))
    lag, which = np.nonzero(past[1:].any(1))
    sums = past[lag + 1, :, which].T
    return Block(
        kept.T @ block.a @ kept,
        kept.T @ np.hstack([block.b, block.a @ sums]),
        block.c @ kept,
        np.hstack([block.d, block.c @ sums]),
        block.sensors,
        np.concatenate([block.inputs, inputs[which]]),
        np.concatenate([block.delays, lag + 1.0]),
    )
