"""Starting points: PID gains fitted by least squares to invert the plant, at a range of speeds."""

from itertools import product

import numpy as np

from pidnn_kernel.arrays import Bools, Complexes, Floats
from pidnn_kernel.law.weights import D, I
from pidnn_tuner.analysis.gains import response_time
from pidnn_tuner.tuning.margins import Margins

DERIVATIVE_FILTER = 0.1
"""Of a start, in units of one over its crossover frequency."""


def fit_starts(margins: Margins, free: Bools) -> tuple[Floats, Floats]:
    """Output weights, [start][sensor][P, I, D][actuator], and each start's crossover in radians per sample.

    Each aims at the same loop for every sensor, an integrator behind that sensor's dead time, with no coupling.
    A second integrator suits plants that are slow or integrate. Fitting only around the crossover suits
    unstable ones.
    """
    plant, linear = margins.plant, margins.cases[0].linear
    sensors, _, actuators = free.shape
    rows = np.flatnonzero(free[:, I].any(-1))
    delays = linear.delays[rows, :actuators].mean(1) / plant.sample_time + 0.5
    slowest = 0.02 * plant.sample_time / response_time(linear, actuators)
    fastest = min(0.7, 2 / max(linear.delays[:, :actuators].min(1).max() / plant.sample_time, 1e-9))
    speeds = np.geomspace(slowest, fastest, round(5 * np.log10(fastest / slowest)) + 2)
    nominal = [index for index, case in enumerate(margins.cases) if case.nominal]
    groups: dict[bytes, list[int]] = {}
    for s in rows:
        groups.setdefault(free[s].tobytes(), []).append(s)

    starts, crossovers = [], []
    shapes = product(speeds, ((0, 30), (0.25, 30), (0.2, 3)), sorted({False, bool(free[:, D].any())}))
    for speed, (second, width), derivative in shapes:
        band = np.flatnonzero((margins.angles > speed / width) & (margins.angles < 3 * speed))[::2]
        s_values = 1j * margins.angles[band]
        change = -np.expm1(-s_values)
        pole = DERIVATIVE_FILTER / (DERIVATIVE_FILTER + speed)
        neurons = np.column_stack([change**0, 1 / change, derivative * change * (1 - pole) / (1 - pole * (1 - change))])
        wanted = (speed / s_values * (1 + second * speed / s_values))[:, None] * np.exp(-np.outer(s_values, delays))
        weight = 1 / (1 + np.abs(wanted[:, :1]))
        responses = np.stack([margins.responses(case)[band][:, rows] for case in nominal])
        # [case][frequency][row][neuron][actuator]
        design = responses[..., None, :] * (neurons * weight)[:, None, :, None]
        start = np.zeros((sensors, 3, actuators))
        for members in groups.values():
            own = rows[:, None] == members
            # A controller that cannot decouple should not be slowed down by the attempt.
            heed = np.where(own.any(1) | free[members[0], I].all(), 1, 0.2)
            matrix = (design * heed[:, None, None])[..., free[members[0]]]
            target = np.broadcast_to((wanted * weight)[..., None] * own, (*design.shape[:3], len(members)))
            solution = _solve(matrix.reshape(-1, matrix.shape[-1]), target.reshape(-1, len(members)), free[members[0]])
            for s, column in zip(members, solution.T, strict=True):
                start[s][free[s]] = column
        starts.append(start)
        crossovers.append(speed)
    return np.array(starts), np.array(crossovers)


def _solve(matrix: Complexes, target: Complexes, free: Bools) -> Floats:
    """Real least squares. One scale for each neuron makes redundant actuators share the work evenly."""
    neuron = np.nonzero(free)[0]
    sizes = np.sqrt(np.bincount(neuron, (np.abs(matrix) ** 2).sum(0)))[neuron]
    scaled = matrix / np.maximum(sizes, 1e-300)
    solution = np.linalg.lstsq(np.vstack([scaled.real, scaled.imag]), np.vstack([target.real, target.imag]), 1e-7)[0]
    return np.asarray(solution / np.where(sizes > 0, sizes, np.inf)[:, None])
