"""Whole tunes: their quality over seeds, and their time beside python-control with SciPy's differential evolution."""

import sys
import tempfile
import time
from pathlib import Path

import control
import numpy as np
from scipy.optimize import differential_evolution
from table import best_time, row

import pidnn

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from closed_loops import COUPLED_CASES, PUBLISHED_PI, against_published_pi, cross_coupling, iae, offset
from loops import transfer_plant
from random_plants import random_plant

GAINS, LAGS, DELAYS = [[12.8, -18.9], [6.6, -19.4]], [[16.7, 21.0], [10.9, 14.2]], [[1, 3], [7, 3]]
LIMITS = 1.4, 1.4, 0.738
DT = 0.1


def boyds_column():
    rows = [
        [f"gain = {k}, lags = [{lag}], delay = {delay}" for k, lag, delay in zip(*line, strict=True)]
        for line in zip(GAINS, LAGS, DELAYS, strict=True)
    ]
    goals = "[goals]\nmax_sensitivity = {}\nmax_complementary_sensitivity = {}\nmax_noise_gain = {}".format(*LIMITS)
    return transfer_plant(rows, goals, DT)


def peer_tune():
    """The job as it is usually scripted: Padé delays, 12 gains, the nominal plant only, penalties on the peaks."""
    elements = [
        [control.tf(k, [lag, 1]) * control.tf(*control.pade(delay, 3)) for k, lag, delay in zip(*line, strict=True)]
        for line in zip(GAINS, LAGS, DELAYS, strict=True)
    ]
    separate = control.append(*(control.ss(element) for line in elements for element in line))
    plant = np.kron(np.eye(2), [1, 1]) * separate * np.tile(np.eye(2), (2, 1))
    s, times, eye = 1j * np.geomspace(1e-3, 30, 120), np.arange(0, 150, DT), np.eye(2)
    response = np.moveaxis(plant(s), -1, 0)

    def cost(x):
        kp, ki, kd = x.reshape(3, 2, 2)
        a, b = np.diag([0, 0, -1 / 0.3, -1 / 0.3]), np.vstack([eye, eye / 0.3])
        pid = control.ss(a, b, np.hstack([ki, -kd / 0.3]), kp + kd / 0.3)
        loads = control.feedback(plant, pid)
        if (worst := loads.poles().real.max()) >= 0:
            return 1e4 * (1 + worst)
        k = np.moveaxis(pid(s), -1, 0)
        sensitivity = np.linalg.inv(eye + response @ k)
        peaks = [np.linalg.norm(m, 2, axis=(1, 2)).max() for m in (sensitivity, eye - sensitivity, k @ sensitivity)]
        errors = control.step_response(control.feedback(control.ss([], [], [], eye), plant * pid), times).outputs
        moved = control.step_response(loads, times).outputs
        penalty = 200 * np.maximum(np.divide(peaks, LIMITS) - 1, 0).sum()
        return (np.abs(errors).sum() + 0.1 * np.abs(moved).sum()) * DT + penalty

    bounds = [(-0.3, 0.3)] * 4 + [(-0.1, 0.1)] * 4 + [(-0.2, 0.2)] * 4
    return differential_evolution(cost, bounds, popsize=4, maxiter=82, tol=0, polish=False, seed=0)


def wood_berry():
    plant = boyds_column()
    results = [pidnn.tune(plant, seed=seed) for seed in range(10)]
    scores = np.array([[iae(plant, r.controller, 150, kind) for kind in ("step", "load")] for r in results])
    met = sum(result.passed and (score <= [15, 150]).all() for result, score in zip(results, scores, strict=True))
    worst = "{:.1f} and {:.0f}".format(*scores.max(0))
    row("Wood-Berry under Boyd's limits: set-point and load IAE, worst of 10 seeds", worst, "Boyd 17.1 and 168")
    row("The same: seeds that pass with IAE at most 15.0 and 150", f"{met} of 10", target="9")
    ours, start = best_time(lambda: pidnn.tune(plant), 3), time.perf_counter()
    peer = peer_tune()
    elapsed = time.perf_counter() - start
    what = f"python-control and SciPy {elapsed:.0f} s for {peer.nfev:,} evaluations"
    row("The same: a whole tune, warm", f"{ours:.2f} s", what, elapsed / ours, "20x; 2 s")


def coupled():
    plant = pidnn.load_plant("coupled-3x3")
    results = [pidnn.tune(plant, seed=seed) for seed in range(30)]
    exact = sum(r.passed and all(offset(plant, r.controller, case) < 1e-3 for case in COUPLED_CASES) for r in results)
    row("`coupled-3x3`: seeds with no offset at other set points, a load or gain ±20 %", f"{exact} of 30", target="30")
    worst = max(cross_coupling(plant, result.controller) for result in results)
    row(
        "The same: worst cross-coupling",
        f"{worst:.0%}".replace("%", " %"),
        "the paper's objective 103 %",
        target="15 %",
    )


def quadruple_tanks():
    for name in PUBLISHED_PI:
        ours, published, peak = against_published_pi(name)
        row(
            f"`{name}`: set-point IAE at peak S {peak:.3f}",
            f"{ours:.4g}",
            f"published PI {published:.4g}",
            published / ours,
        )


def large():
    with tempfile.TemporaryDirectory() as folder:
        plants = {
            "A tune with 1,000 samples of dead time": (transfer_plant([["gain = 2, lags = [100], delay = 1000"]]), ""),
            "A tune of a random 10x10 plant": (random_plant(200, 10).write(Path(folder) / "plant.toml"), "60 s"),
        }
        for what, (plant, target) in plants.items():
            start = time.perf_counter()
            outcome = "passed" if pidnn.tune(plant).passed else "FAILED"
            row(what, f"{time.perf_counter() - start:.1f} s, {outcome}", target=target)


if __name__ == "__main__":
    wood_berry()
    coupled()
    quadruple_tanks()
    large()
