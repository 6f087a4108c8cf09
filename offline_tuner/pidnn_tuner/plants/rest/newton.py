"""Find where a model rests: Newton's method, started from a coarse simulation where it needs one."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_tuner.plants.rest.point import Request, Rest

_TOLERANCE = 1e-10


@dataclass(frozen=True)
class Balance:
    """The equations of rest. Both functions take the states followed by the inputs."""

    values: Callable[[Floats], Floats]
    """The states' rates of change, followed by the sensors."""
    jacobian: Callable[[Floats], Floats]
    initial: Floats
    input_spans: Floats
    sensor_spans: Floats

    def sizes(self, z: Floats) -> Floats:
        """What counts as a large change in each state and input."""
        typical = np.where(self.initial == 0, 1.0, np.abs(self.initial))
        return np.concatenate([np.maximum(typical, np.abs(z[: len(typical)])), self.input_spans])


def find_rest(balance: Balance, request: Request) -> Rest | None:
    """The rest point at the fixed inputs. Free inputs and integrators bring the sensors near the wanted values."""
    order = len(balance.initial)
    start = np.concatenate([balance.initial if request.state is None else request.state, request.inputs])
    with np.errstate(all="ignore"):
        z = _newton(balance, request, start)
        if z is None or not _plausible(balance, start, z):
            settled = _newton(balance, request, _settle(balance, start))
            z = z if settled is None else settled
        return None if z is None else Rest(z[:order], z[order:], balance.values(z)[order:])


def _plausible(balance: Balance, start: Floats, z: Floats) -> bool:
    """Newton's method can land on a root that the plant never reaches, such as a washed-out reactor."""
    order = len(balance.initial)
    if (np.abs(z - start) <= 0.5 * balance.sizes(start))[:order].all():
        return True
    sizes = balance.sizes(start)
    slopes = np.nan_to_num(balance.jacobian(z)[:order] * sizes / sizes[:order, None], posinf=0, neginf=0)
    poles, modes = np.linalg.eig(slopes[:, :order].T)
    if poles.real.max() <= 0:
        return bool((z * start >= 0)[:order].all())
    # An unstable root is the one that the user means if it is near by the sensors, and the inputs can hold it.
    grip = np.abs(modes[:, poles.real > 0].T @ slopes[:, order:]).max(1)
    moved = (balance.values(z) - balance.values(start))[order:] / balance.sensor_spans
    return bool(np.abs(moved).max() <= 0.1 and grip.min() > 1e-6 * np.abs(slopes[:, order:]).max())


def _newton(balance: Balance, request: Request, z: Floats) -> Floats | None:
    order = len(balance.initial)
    unknown = np.concatenate([np.ones(order, dtype=bool), request.free])
    wanted = np.flatnonzero(np.isfinite(request.sensors))
    rows = np.concatenate([np.arange(order), order + wanted])
    target = np.concatenate([np.zeros(order), request.sensors[wanted]])
    values = balance.values(z)
    for _ in range(40):
        sizes = balance.sizes(z)
        slopes = np.nan_to_num(balance.jacobian(z)[rows] * sizes, posinf=0, neginf=0)
        if not np.isfinite(values).all():
            return None
        norms = np.concatenate([np.abs(slopes[:order]).max(1, initial=1e-300), balance.sensor_spans[wanted]])
        errors = (values[rows] - target) / norms
        correction = _corrector((slopes / norms[:, None])[:, unknown], order) / norms
        step = correction @ (values[rows] - target)
        length = np.abs(step).max(initial=0.0)
        if length < _TOLERANCE:
            z = z.copy()
            z[unknown] -= np.where(length > 1e-15, step, 0) * sizes[unknown]
            return z if np.abs(errors[:order]).max(initial=0.0) < 100 * _TOLERANCE else None
        # Deuflhard's test: go only as far as makes the next correction smaller.
        for damping in 0.5 ** np.arange(12):
            trial = z.copy()
            trial[unknown] -= damping * step * sizes[unknown]
            values = balance.values(trial)
            if np.linalg.norm(correction @ (values[rows] - target)) < np.linalg.norm(step):
                break
        else:
            return z if length < 1e-7 and np.abs(errors[:order]).max(initial=0.0) < _TOLERANCE else None
        z = trial
    return None


def _corrector(slopes: Floats, order: int) -> Floats:
    """Errors to the least step that zeroes the first `order` of them, and then does its best for the others."""
    motion, sensors = slopes[:order], slopes[order:]
    if motion.shape == (order, order) and order:
        try:
            inverse = np.linalg.inv(motion)
            if np.abs(inverse).max() < 1e10:
                return np.hstack([inverse, np.zeros((order, len(sensors)))])
        except np.linalg.LinAlgError:
            pass
    inverse, slack = _pseudo_inverse(motion, 1e-12)
    steer = slack @ _pseudo_inverse(sensors @ slack, 1e-10)[0]
    return np.hstack([inverse - steer @ sensors @ inverse, steer])


def _pseudo_inverse(matrix: Floats, floor: float) -> tuple[Floats, Floats]:
    """Also returns the null space."""
    left, sizes, right = np.linalg.svd(matrix)
    rank = np.count_nonzero(sizes > floor)
    return right[:rank].T / sizes[:rank] @ left[:, :rank].T, right[rank:].T


def _settle(balance: Balance, z: Floats) -> Floats:
    """Pseudo-transient continuation: implicit Euler steps that lengthen as the plant calms down."""
    order = len(balance.initial)
    rates, interval = balance.values(z)[:order], 0.0
    for _ in range(400):
        sizes = balance.sizes(z)[:order]
        slopes = np.nan_to_num(balance.jacobian(z)[:order, :order], posinf=0, neginf=0)
        interval = interval or 0.01 / np.abs(rates / sizes).max(initial=1e-300)
        for _ in range(30):
            try:
                step = np.linalg.solve(np.eye(order) / interval - slopes, rates)
            except np.linalg.LinAlgError:
                return z
            trial = np.concatenate([z[:order] + step, z[order:]])
            after = balance.values(trial)[:order]
            # Staying below 1 keeps a concentration from jumping past zero.
            change = np.abs(step / (np.abs(z[:order]) + 0.01 * sizes)).max(initial=0.0)
            if change < 0.7 and np.isfinite(after).all():
                break
            interval /= 3
        else:
            return z
        z, rates = trial, after
        if change < 1e-9 or np.abs(z).max() > 1e30:
            break
        interval *= min(3.0, max(0.4 / change, 0.7))
    return z
