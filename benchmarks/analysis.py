"""The linear verdict on the Wood-Berry column, beside the same stability test and peaks in python-control."""

import control
import numpy as np
from table import best_time, row
from threadpoolctl import threadpool_limits

import pidnn
from pidnn_tuner.analysis.loop import check_loop
from pidnn_tuner.analysis.plant_set import nominal_cases

ELEMENTS = [[(12.8, 16.7, 1), (-18.9, 21.0, 3)], [(6.6, 10.9, 7), (-19.4, 14.4, 3)]]
KP = np.diag([0.375, -0.075])
KI = KP / [8.29, 23.6]


def peer(controller):
    """Poles with a state for each sample of delay, and the peak of S on 500 frequencies."""
    step = controller.sample_time
    parts = [
        control.ss(control.c2d(control.tf(gain, [lag, 1]), step))
        * control.ss(control.tf(1, [1] + [0] * round(delay / step), step))
        for line in ELEMENTS
        for gain, lag, delay in line
    ]
    plant = np.kron(np.eye(2), [[1, 1]]) * control.append(*parts) * np.vstack([np.eye(2)] * 2)
    gain = plant * -controller.to_control()[:, 2:4]
    stable = np.abs(control.feedback(gain, np.eye(2)).poles()).max() < 1
    response = np.moveaxis(gain(np.exp(1j * np.geomspace(1e-4, np.pi, 500))), -1, 0)
    return stable, np.linalg.norm(np.linalg.inv(np.eye(2) + response), 2, axis=(1, 2)).max()


def main():
    plant = pidnn.load_plant("wood-berry").resampled(0.1)
    controller = pidnn.Controller.from_gains(KP, KI, sample_time=0.1, signals=plant.signals)
    cases = nominal_cases(plant)
    peak, (stable, their_peak) = check_loop(plant, controller.law, cases).peaks[0], peer(controller)
    assert peak.stable == stable and abs(peak.value - their_peak) < 0.01
    ours, theirs = best_time(lambda: check_loop(plant, controller.law, cases)), best_time(lambda: peer(controller), 3)
    what = "Stability and peaks, Wood-Berry, nominal plant"
    row(what, f"{1e3 * ours:.1f} ms", f"python-control {1e3 * theirs:.0f} ms", theirs / ours, "2x")

    for step in (0.1, 0.007):
        sampled = plant.resampled(step)
        law = pidnn.Controller.from_gains(KP, KI, sample_time=step, signals=plant.signals).law
        seconds = best_time(lambda sampled=sampled, law=law: check_loop(sampled, law))
        row(f"Linear verdict, Wood-Berry's plant set, dead time of {7 / step:,.0f} samples", f"{1e3 * seconds:.0f} ms")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
