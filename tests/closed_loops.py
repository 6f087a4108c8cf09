"""Scores of a controller from loops stepped here, one sample at a time, without the engine."""

import numpy as np

import pidnn

PUBLISHED_PI = {
    "quadruple-tank": ([3.0, 2.7], [30, 40], 600),
    "quadruple-tank-nmp": ([1.5, -0.12], [110, 220], 8000),
}
"""Johansson's gains and integral times, and a duration in which his loops settle."""
COUPLED_SETPOINTS = np.array([0.7, 0.5, 0.4])
COUPLED_CASES = (
    {},
    {"step": COUPLED_SETPOINTS / 2},
    {"step": [0.4, 0.7, 0.5]},
    {"load": [0.1, 0, 0]},
    {"gain": 0.8},
    {"gain": 1.2},
)


def respond(plant, controller, samples, step=0, load=0, gain=1):
    """Errors and outputs after a step from rest."""
    controller.reset()
    y, rest = plant.reset(), controller.outputs
    setpoints, errors, outputs = y + step, [], []
    for _ in range(samples):
        errors.append(setpoints - y), outputs.append(controller.step(setpoints, y))
        y = plant.step(rest + gain * (outputs[-1] - rest) + load)
    return np.array(errors), np.array(outputs)


def iae(plant, controller, duration, kind="step"):
    samples = round(duration / plant.sample_time)
    runs = (respond(plant, controller, samples, **{kind: unit})[0] for unit in np.eye(2))
    return sum(np.abs(errors).sum() for errors in runs) * plant.sample_time


def against_published_pi(name):
    """Our set-point IAE and the published PI's, when its peak sensitivity is our goal; and that peak."""
    plant, (kc, ti, duration) = pidnn.load_plant(name), PUBLISHED_PI[name]
    published = pidnn.Controller.from_gains(
        np.diag(kc), np.diag(np.divide(kc, ti)), sample_time=plant.sample_time, signals=plant.signals
    )
    peak = next(check.value for check in pidnn.analyze(plant, published).checks if check.name == "peak sensitivity")
    result = pidnn.tune(plant.replace(goals=pidnn.Goals(max_sensitivity=peak)))
    assert result.passed, result
    return iae(plant, result.controller, duration), iae(plant, published, duration), peak


def offset(plant, controller, case):
    """Of `coupled-3x3`, in the last 50 of 2,000 samples."""
    return np.abs(respond(plant, controller, 2000, **{"step": COUPLED_SETPOINTS, **case})[0][-50:]).max()


def cross_coupling(plant, controller):
    """Of `coupled-3x3`: the largest move of another sensor after a step of -0.2, as a share of the step."""
    peaks, r = [], COUPLED_SETPOINTS
    for s, unit in enumerate(np.eye(3)):
        y = r - respond(plant, controller, 300, r)[0][-1]
        moved = [y := plant.step(controller.step(r - 0.2 * unit, y)) for _ in range(100)]
        peaks.append(np.abs(np.delete(moved - r, s, axis=1)).max() / 0.2)
    return max(peaks)
