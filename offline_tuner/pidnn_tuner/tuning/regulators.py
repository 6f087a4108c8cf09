"""Starts for an unstable plant that needs its spare sensors, such as the angle of a pendulum on a cart."""

from contextlib import suppress

import numpy as np
import scipy.linalg

from pidnn_kernel.arrays import Bools, Floats
from pidnn_kernel.law.weights import I
from pidnn_tuner.plants.linear import LinearPlant

_MAX_STATES = 100


def imitate_regulators(linear: LinearPlant, free: Bools, speeds: Floats) -> tuple[Floats, Floats]:
    """For each speed that has one, the PID that best gives the loop of an LQ regulator with integral action.

    Returns output weights, [start][sensor][P, I, D][actuator], and their speeds. Dead times are left out.
    """
    a, taps_b, c, _, taps = linear.state_space()
    actuators, exact = free.shape[-1], np.asarray(free[:, I].any(-1))
    b = taps_b @ (np.array([j for j, _ in taps])[:, None] == np.arange(actuators))
    found = {}
    for speed in speeds if len(a) <= _MAX_STATES else ():
        with suppress(np.linalg.LinAlgError, ValueError):  # No regulator of this speed exists.
            found[speed] = _imitate(a, b, c, exact, free, speed)
    return np.array(list(found.values())).reshape(-1, *free.shape), np.array(list(found))


def _imitate(a: Floats, b: Floats, c: Floats, exact: Bools, free: Bools, speed: float) -> Floats:
    order, count, actuators = len(a), exact.sum(), b.shape[1]
    a = np.block([[a, np.zeros((order, count))], [c[exact], np.eye(count)]])
    b, c = np.pad(b, ((0, count), (0, 0))), np.pad(c, ((0, 0), (0, count)))
    z = np.exp(1j * np.minimum(speed * np.geomspace(1 / 30, 3, 19), 3))
    states = np.linalg.solve(z[:, None, None] * np.eye(len(a)) - a, b[None])
    plant = c @ states
    # The loop crosses over about where the plant's gain has fallen to the actuators' weight.
    effort = np.linalg.norm(plant[np.abs(np.angle(z) - speed).argmin()], 2) ** 2 * np.eye(actuators)
    errors = c.T @ c + np.diag(np.repeat([0, (0.2 * speed) ** 2], [order, count]))
    cost = scipy.linalg.solve_discrete_are(a, b, errors, effort)
    loop = np.linalg.solve(effort + b.T @ cost @ b, b.T @ cost @ a) @ states
    weight = np.linalg.inv(np.eye(actuators) + loop)
    change = 1 - 1 / z
    # [frequency][actuator][sensor][P, I, D]
    design = (plant @ weight).mT[..., None] * np.column_stack([change**0, 1 / change, change])[:, None, None]
    weights = np.zeros(free.shape)
    for h in range(actuators):
        matrix, target = design[:, :, free[..., h]].reshape(len(z) * actuators, -1), (loop @ weight)[:, h].ravel()
        solution = np.linalg.lstsq(np.vstack([matrix.real, matrix.imag]), np.concatenate([target.real, target.imag]))[0]
        weights[..., h][free[..., h]] = solution
    return weights
