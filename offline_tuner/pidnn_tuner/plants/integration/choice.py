"""Choose the cheapest fixed-step method, and number of substeps, that follows an accurate solver."""

import heapq
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import casadi as ca
import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_tuner.plants.graph import function
from pidnn_tuner.plants.integration.midpoint import damped_midpoint
from pidnn_tuner.plants.integration.probes import Probe

MAX_SUBSTEPS = 1000
MAX_IMPLICIT_STATES = 40
SENSOR_TOLERANCE = 1e-3
"""Of a sensor's movement in a probe, with a floor of 2 % of its span."""
STATE_TOLERANCE = 0.05
"""Of a state's size. It is there to catch an instability that has not reached a sensor yet."""

_HEUN_REACH = 1.8
_DAMPED_TRIES = 2

_Rates: TypeAlias = Callable[[ca.SX], ca.SX]


def _heun(f: _Rates, x: ca.SX, h: ca.SX) -> ca.SX:
    k1 = f(x)
    return x + h / 2 * (k1 + f(x + h * k1))


def _runge_kutta(f: _Rates, x: ca.SX, h: ca.SX) -> ca.SX:
    k1 = f(x)
    k2 = f(x + h / 2 * k1)
    k3 = f(x + h / 2 * k2)
    return x + h / 6 * (k1 + 2 * (k2 + k3) + f(x + h * k3))


def _sdirk(f: _Rates, x: ca.SX, h: ca.SX) -> ca.SX:
    """Alexander's two implicit stages: second order, L-stable, and exact for states that settle at once."""
    gamma = 1 - math.sqrt(0.5)
    jacobian = ca.jacobian(f(x), x, {"allow_reverse": False})

    def stage(known: ca.SX, z: ca.SX) -> ca.SX:
        for _ in range(4):  # Newton's method, with a fixed count so that all lanes do the same work.
            matrix = ca.SX.eye(x.numel()) - gamma * h * ca.substitute(jacobian, x, z)
            z = z - ca.solve(matrix, z - known - gamma * h * f(z))
        return z

    first = stage(x, x)
    return stage(x + (1 - gamma) / gamma * (first - x), first)


# Each with the longest stable step, in fastest time constants, less a margin.
_METHODS = {"Heun": (_heun, _HEUN_REACH), "Runge-Kutta": (_runge_kutta, 2.5), "SDIRK": (_sdirk, math.inf)}


def choose_integration(
    arguments: list[ca.SX],
    rates: ca.SX,
    interval: ca.SX,
    measure: ca.Function,
    tap_inputs: Sequence[int],
    probes: Sequence[Probe],
    *,
    pieces: int,
    stiffness: float,
    spans: Floats,
) -> tuple[str, ca.Function, int] | None:
    """The method's name, its `advance` function of `arguments`, and the substeps. None if no method passes.

    A sample has `pieces`, with the same number of substeps in each. `stiffness` is the longest piece in
    fastest time constants. `interval` is the length of a substep.
    """
    x = arguments[0]
    evaluate = function("rates", arguments, [rates])
    queue = []
    for name, (method, reach) in _METHODS.items():
        if math.isfinite(reach) or (x.numel() <= MAX_IMPLICIT_STATES and stiffness > 2):
            after = method(lambda state: evaluate(state, *arguments[1:]), x, interval)
            advance, substeps = function("advance", arguments, [after]), max(1, math.ceil(stiffness / reach))
            queue.append((advance.n_instructions() * substeps, name, substeps, advance))
    plain = all(evaluate.instruction_id(k) != ca.OP_CALL for k in range(evaluate.n_instructions()))
    if probes and plain and stiffness > 2 * _HEUN_REACH:
        # Setting the fastest few states aside, the next one decides the step.
        decays = _decays(arguments, rates, interval, tap_inputs, probes, pieces)
        for substeps in sorted({max(1, math.ceil(decay / _HEUN_REACH)) for decay in decays})[:-1][:_DAMPED_TRIES]:
            stiff = np.flatnonzero(decays > _HEUN_REACH * substeps).tolist()
            after = damped_midpoint(evaluate, arguments, interval, stiff)
            advance = function("advance", arguments, [after])
            queue.append(
                (advance.n_instructions() * substeps, f"midpoint, implicit in {len(stiff)}", substeps, advance)
            )
    heapq.heapify(queue)
    sizes = np.abs(np.vstack([np.zeros(x.numel()), *(probe.states for probe in probes)])).max(0)
    ordered = list(probes)
    while queue and probes:
        _, name, substeps, advance = heapq.heappop(queue)
        if substeps * pieces > MAX_SUBSTEPS:
            continue
        run = partial(_run, advance, measure, substeps * pieces)
        failed = next(
            (k for k, probe in enumerate(ordered) if not _follows(run, probe, tap_inputs, spans, sizes)), None
        )
        if failed is None:
            return name, advance, substeps * pieces
        ordered.insert(0, ordered.pop(failed))
        substeps = max(substeps + 1, round(1.25 * substeps))
        heapq.heappush(queue, (advance.n_instructions() * substeps, name, substeps, advance))
    return None


def _decays(
    arguments: list[ca.SX],
    rates: ca.SX,
    interval: ca.SX,
    tap_inputs: Sequence[int],
    probes: Sequence[Probe],
    pieces: int,
) -> Floats:
    """For each state, a piece of a sample in the shortest time constant that it has by itself on the probes."""
    own = -interval * ca.diag(ca.jacobian(rates, arguments[0], {"allow_reverse": False}))
    decay = ca.Function("decay", arguments, [ca.densify(own)])
    found = [decay(probe.states.T, probe.inputs[tap_inputs], probe.parameters, 0, 0, pieces).full() for probe in probes]
    return np.asarray(np.nan_to_num(np.hstack(found), posinf=0).max(1))


def _run(
    advance: ca.Function, measure: ca.Function, substeps: int, probe: Probe, taps: Floats
) -> tuple[Floats, Floats]:
    samples, fixed = len(probe.states), (taps, probe.parameters, np.zeros(advance.size1_in(3)))
    counter = np.tile(np.arange(substeps), samples)[None]
    states = advance.mapaccum(samples * substeps)(probe.start, *fixed, counter, substeps)[:, substeps - 1 :: substeps]
    return states.full().T, measure(states, *fixed)[0].full().T


def _follows(
    run: Callable[..., tuple[Floats, Floats]], probe: Probe, tap_inputs: Sequence[int], spans: Floats, sizes: Floats
) -> bool:
    states, sensors = run(probe, probe.inputs[tap_inputs])
    movement = np.maximum(np.ptp(probe.sensors, axis=0), 0.02 * spans)
    return bool(
        (np.abs(sensors - probe.sensors) <= SENSOR_TOLERANCE * movement).all()
        and (np.abs(states - probe.states) <= STATE_TOLERANCE * sizes + 1e-12).all()
    )
