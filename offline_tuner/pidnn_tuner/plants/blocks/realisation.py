"""A linear model from noise-free step responses, for plants whose state is hidden."""

import numpy as np
import scipy.linalg

from pidnn_kernel.arrays import Floats
from pidnn_tuner.plants.blocks.block import Block


def realise(steps: Floats, sample_time: float, *, settled: bool) -> tuple[list[Block], float]:
    """Discrete blocks for `steps` [sample][sensor][input], which start one sample after the step, and their misfit.

    A plant that has `settled` is fitted element by element, each with its dead time. Any other is fitted whole,
    so that its elements share their unstable and integrating modes.
    """
    _, rows, columns = steps.shape
    sizes = np.maximum(np.abs(steps).max((0, 2)), 1e-300)
    moved = np.abs(steps) > 1e-9 * sizes[:, None]
    groups = [([i], [j]) for i, j in np.argwhere(moved.any(0))] if settled else [(range(rows), range(columns))]
    blocks, worst = [], 0.0
    for sensors, inputs in ((np.array(i), np.array(j)) for i, j in groups):
        waits = moved[:, sensors][:, :, inputs].any(1).argmax(0)
        length = len(steps) - waits.max()
        own = np.stack([steps[wait : wait + length, sensors, j] for wait, j in zip(waits, inputs, strict=True)], 2)
        a, b, c, misfit = _ho_kalman(own / sizes[sensors, None], settled)
        d = np.zeros((len(sensors), len(inputs)))
        blocks.append(Block(a, b, c * sizes[sensors, None], d, sensors, inputs, waits * sample_time).balanced())
        worst = max(worst, misfit)
    return blocks, worst


def _ho_kalman(steps: Floats, settled: bool) -> tuple[Floats, Floats, Floats, float]:
    """The lowest order that fits. The Hankel matrix skips ever more samples, so a long response costs no more."""
    count, rows, columns = steps.shape
    pulses = np.diff(np.concatenate([0 * steps[:1], steps, steps[-1:]]), axis=0)
    last = max(count // 2 - 1, 0)
    times = np.union1d(np.arange(min(last + 1, 30 if settled else 150)), np.geomspace(1, last + 1, 30).astype(int) - 1)
    weights = np.sqrt(np.diff(times, prepend=-1))

    def hankel(shift: int) -> Floats:
        cells = pulses[times[:, None] + times + shift] * np.outer(weights, weights)[:, :, None, None]
        return np.asarray(cells.transpose(0, 2, 1, 3).reshape(len(times) * rows, -1))

    left, sizes, right = np.linalg.svd(hankel(0), full_matrices=False)
    shifted, checked = hankel(1), np.unique(np.geomspace(1, count, 25).astype(int))
    best = (np.zeros((0, 0)), np.zeros((0, columns)), np.zeros((rows, 0)), np.inf)
    for order in np.unique([np.count_nonzero(sizes > share * sizes[0]) for share in np.logspace(-1, -10, 19)]):
        root = np.sqrt(sizes[:order])
        a = left[:, :order].T @ shifted @ right[:order].T / np.outer(root, root)
        b, c = root[:, None] * right[:order, :columns], left[:rows, :order] * root
        if not settled:
            a, b, c = _with_exact_integrators(a, b, c, 0.02 / count)
        elif np.abs(np.linalg.eigvals(a)).max() >= 1:
            continue
        held = np.block([[a, b], [np.zeros((columns, order)), np.eye(columns)]])
        with np.errstate(all="ignore"):
            fitted = np.array([c @ np.linalg.matrix_power(held, k)[:order, order:] for k in checked])
        misfit = np.abs(fitted - steps[checked - 1]).max()
        if misfit < best[3] / 2:
            best = (a, b, c, misfit)
        if misfit < (1e-5 if settled else 1e-8):
            break
    return best


def _with_exact_integrators(a: Floats, b: Floats, c: Floats, reach: float) -> tuple[Floats, Floats, Floats]:
    """A pole that the response cannot tell from 1 is an integrator."""
    a, basis, count = scipy.linalg.schur(a, sort=lambda real, imaginary: abs(real + 1j * imaginary - 1) < reach)
    drift = a[:count, :count] - np.eye(count)
    if count and np.abs(drift).max() > reach:  # A chain of integrators: make its weak side the lower triangle.
        turn = np.eye(len(a))
        turn[:count, :count] = np.linalg.svd(drift)[2][::-1].T
        a, basis = turn.T @ a @ turn, basis @ turn
        drift = a[:count, :count] - np.eye(count)
    a[:count, :count] = np.eye(count) + np.triu(np.where(np.abs(drift) > reach, drift, 0), 1)
    return a, basis.T @ b, c @ basis
