"""The matrix A of `I += A (u - v)`, which makes a limited actuator give up only its own loop."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations, groupby

import numpy as np

from pidnn_kernel.arrays import Bools, Floats, Ints
from pidnn_kernel.law.weights import I, P

MAX_RATE = 0.5
_SMALLEST_PIVOT = 0.05
_PAIRINGS_TRIED = 24


@dataclass(frozen=True, eq=False)
class Pairing:
    loops: Ints
    """For each actuator, its sensor."""
    paired: Bools
    """For each actuator, whether its column of A is its loop's. Otherwise the column is diagonal."""


@cache
def limited_sets(actuators: int) -> tuple[tuple[int, ...], ...]:
    """The sets of limited actuators that are checked: all up to 6 actuators, then ones, pairs and the lot."""
    sizes = range(1, actuators + 1) if actuators <= 6 else (1, 2, actuators)
    return tuple(subset for size in sizes for subset in combinations(range(actuators), size))


def tracking_matrix(gains: Floats, pairing: Pairing) -> Floats:
    """A, for one controller's `feedback_gains` or a batch of them."""
    kp, ki = gains[..., P, :, :], gains[..., I, :, :]
    own = np.arange(len(pairing.loops))
    pivot = ki[..., own, pairing.loops]
    integral = np.where(pairing.paired, np.abs(pivot), np.abs(ki).sum(-1))
    proportional = np.where(pairing.paired, np.abs(kp[..., own, pairing.loops]), np.abs(kp).sum(-1))
    # Sample time over integral time.
    rate = integral / np.maximum(np.maximum(proportional, integral / MAX_RATE), 1e-300)
    columns = ki[..., pairing.loops] / np.where(pivot == 0, 1, pivot)[..., None, :]
    return np.where(pairing.paired, columns, np.eye(len(own))) * rate[..., None, :]


def tracking_margins(tracking: Floats, sets: Sequence[tuple[int, ...]]) -> Floats:
    """For each set S, how far the eigenvalues of 1 - A[S,S] are inside the unit circle.

    A margin is relative to the slowest rate in S: 1 for a diagonal A, and negative where the state diverges.
    """
    # An actuator without integral action has a zero row and column, and nothing to wind up.
    idle = ~(tracking.any(-1) | tracking.any(-2))
    tracking = tracking + MAX_RATE * np.expand_dims(idle, -1) * np.eye(tracking.shape[-1])
    margins = [np.empty((*tracking.shape[:-2], 0))]
    for _, same_size in groupby(sets, key=len):
        index = np.array(list(same_size))
        blocks = tracking[..., index[:, :, None], index[:, None, :]]
        roots = np.linalg.eigvals(blocks)
        inside = (2 * roots.real - np.abs(roots) ** 2) / (1 + np.abs(1 - roots))
        slowest = np.abs(np.diagonal(blocks, axis1=-2, axis2=-1)).min(-1)
        margins.append(inside.min(-1) / np.maximum(slowest, 1e-100))
    return np.concatenate(margins, axis=-1)


def choose_pairing(gains: Floats, fixed: Mapping[int, int] | None = None, margin: float = 0.05) -> Pairing:
    """The pairing nearest the relative gain of Ki whose A has `margin`; failing that, a diagonal A.

    `fixed` gives the sensor of any actuators that the user has paired.
    """
    ki = gains[I]
    own = np.arange(len(ki))
    candidates = list(_assignments(ki * np.linalg.pinv(ki).T, fixed or {}))
    for loops in candidates:
        alone = np.bincount(loops)[loops] == 1
        pivots = np.abs(ki[own, loops]) > _SMALLEST_PIVOT * np.abs(ki[:, loops]).max(0)
        pairing = Pairing(loops, alone & pivots)
        if tracking_margins(tracking_matrix(gains, pairing), limited_sets(len(ki))).min() > margin:
            return pairing
    return Pairing(candidates[0], np.zeros(len(ki), dtype=bool))


def _assignments(relative_gain: Floats, fixed: Mapping[int, int]) -> Iterator[Ints]:
    """Sensors for the actuators, best first, by beam search. A loop is shared only where it must be."""
    distance = np.where(relative_gain > 0, np.abs(np.log(np.abs(relative_gain) + 1e-9)), 50 - relative_gain)
    sensors = range(relative_gain.shape[1])
    beam: list[tuple[float, tuple[int, ...]]] = [(0.0, ())]
    for h, row in enumerate(distance.tolist()):
        beam = sorted(
            (cost + row[s] + 100 * (s in loops), (*loops, s))
            for cost, loops in beam
            for s in ((fixed[h],) if h in fixed else sensors)
        )[:_PAIRINGS_TRIED]
    served = len(set(beam[0][1]))
    return (np.array(loops) for cost, loops in beam if len(set(loops)) == served and cost < beam[0][0] + 40)
